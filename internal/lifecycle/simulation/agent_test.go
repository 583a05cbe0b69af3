package simulation

import (
	"encoding/json"
	"errors"
	"iter"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
)

// call is an outside call. An agent pauses before each.
type call string

const (
	callRead    call = "reading the workspace"
	callRecord  call = "writing the record"
	callStatus  call = "writing the status"
	callResolve call = "asking the source"
	callFetch   call = "fetching"
	callState   call = "reading the state"
	callPlan    call = "planning"
	callSave    call = "saving the plan"
	callConfirm call = "the last check"
	callFence   call = "fencing the state"
	callLock    call = "locking the backend"
	callChange  call = "changing a resource"
	callStore   call = "writing the state"
	callVerify  call = "reading the state back"
	callCheck   call = "the smoke test"
	callOutputs call = "publishing the outputs"
	itsEnd      call = "its end"
)

// fault is what happens to an agent's next call.
type fault int

const (
	noFault fault = iota
	refused
	// unanswered is a write that lands and seems to fail.
	unanswered
	// refusedByTheCloud waits for the agent to change a resource.
	refusedByTheCloud
)

var (
	errKilled    = errors.New("killed")
	errAPI       = lifecycle.Fail(lifecycle.APIError, "the API server failed")
	errOvertaken = lifecycle.Fail(lifecycle.LeaseLost, "another has written since")
	errSignalled = lifecycle.Fail(lifecycle.Interrupted, "the agent was told to stop")
)

const leaseDuration = 30 * time.Second

// agent is a process, or a server's worker, in the middle of its passes over one workspace.
type agent struct {
	world  *world
	member *member
	resume func() (call, bool)
	end    func()
	// yield is nil for one that nothing interrupts.
	yield func(call) bool
	// next is the call that it has paused before.
	next  call
	fault fault
	died  time.Time

	// job is set for a Job's pod.
	job *job
	// lockID, record and recordVersion are those of the pass under way.
	lockID        string
	record        lifecycle.Record
	recordVersion int
	// overtaken is set if another has written the record since its server read it.
	overtaken bool
	// starting is the run whose first record it is about to write.
	starting *lifecycle.ActiveRun
	// machine is set during a run, and stop is why that must end.
	machine   *lifecycle.ActiveRun
	stop      error
	signalled bool
	applying  bool
	// voided are the approvals that it has seen to be withdrawn, and has yet to record.
	voided []string
}

func (w *world) start(m *member, work func(*agent)) *agent {
	a := &agent{world: w, member: m}
	a.resume, a.end = iter.Pull(func(yield func(call) bool) {
		defer func() {
			if cause := recover(); cause != nil && !a.wasKilled() {
				panic(cause)
			}
		}()
		a.yield = yield
		work(a)
	})
	return a
}

func (a *agent) wasKilled() bool { return !a.died.IsZero() }

// step makes the next call, and reports false once the agent has ended.
func (a *agent) step() (alive bool) {
	a.next, alive = a.resume()
	return alive
}

func (a *agent) kill() {
	a.died, a.applying = a.world.now, false
	a.end()
}

// pause lets the rest of the world move, and returns the fault that the call meets.
func (a *agent) pause(before call) fault {
	if a.yield != nil && !a.yield(before) {
		panic(errKilled) // nothing of a killed process cleans up
	}
	if a.world.scenario.Prompt {
		a.notice()
	}
	met := a.fault
	if met == refusedByTheCloud {
		if met = refused; before != callChange {
			return noFault
		}
	}
	if a.fault = noFault; met != noFault {
		a.world.note(a.member, func() string { return string(before) + " fails" })
	}
	return met
}

// try is pause for a call of a run's steps, which does not start once the run must stop.
func (a *agent) try(c call, reason lifecycle.Reason) error {
	switch met := a.pause(c); {
	case a.stop != nil:
		return a.stop
	case met != noFault:
		return lifecycle.Fail(reason, "%s failed", c)
	}
	return nil
}

// notice is the watch that stops a run.
func (a *agent) notice() {
	if a.machine != nil && a.stop == nil {
		a.stop = a.machine.Record().StopCause(a.read().seen)
	}
}

func (a *agent) read() reading {
	r := a.world.read(a.member)
	r.seen.Reassigned = a.job != nil && r.seen.Problem == nil && a.job.account != a.member.effective().account
	return r
}

func (a *agent) takeLease() bool {
	s := &a.member.stored
	if holder := s.holder; holder != nil && (!holder.wasKilled() || a.world.now.Sub(holder.died) < leaseDuration) {
		return false
	}
	s.holder, a.lockID = a, a.world.newID("lock")
	return true
}

func (a *agent) freeLease() {
	if a.member.stored.holder == a {
		a.member.stored.holder = nil
	}
}

func (a *agent) markLease() {
	if a.member.stored.holder == a && (a.record.HasState() || a.record.Destroyed()) {
		a.member.stored.marked = a.record.HasState()
	}
}

// save writes the record, unless another agent has since this one read it.
func (a *agent) save(record lifecycle.Record) error {
	met, s := a.pause(callRecord), &a.member.stored
	switch {
	case met == refused:
		return errAPI
	case s.recordVersion != a.recordVersion && s.record.Writer() != a.lockID:
		return errOvertaken
	}
	record = record.WrittenBy(a.lockID)
	a.world.storeRecord(a.member, record)
	a.member.witness.void(a.voided...)
	if a.voided = nil; met == unanswered {
		return errAPI
	}
	a.record, a.recordVersion = record, s.recordVersion
	a.markLease()
	return nil
}

func (w *world) storeRecord(m *member, record lifecycle.Record) {
	if w.scenario.Serialised {
		text, err := json.Marshal(record)
		if err = errors.Join(err, json.Unmarshal(text, &record)); err != nil {
			panic(err)
		}
	}
	w.coverage.moved(m.stored.record.Stage(), record.Stage())
	if was := m.stored.record; w.scenario.Shape == chain && m.dependency == nil && (was.Facts().Outputs != record.Facts().Outputs || was.Destroyed() != record.Destroyed()) {
		w.member("b").witness.causes++
	}
	m.stored.record = record
	m.stored.recordVersion++
	w.writes++
	w.witnessRecord(m)
}

func (a *agent) saveStatus(status lifecycle.Status) error {
	met := a.pause(callStatus)
	if met != refused && status.Phase != "" {
		a.world.storeStatus(a.member, status)
	}
	if met != noFault {
		return errAPI
	}
	return nil
}

func (w *world) storeStatus(m *member, status lifecycle.Status) {
	if m.stored.status == status {
		return
	}
	m.stored.status = status
	w.writes++
	w.coverage.reasons[status.Reason]++
	w.note(m, func() string { return "run " + status.Run + " is " + status.Outcome().String() })
	w.witnessStatus(m)
}

func (a *agent) publish(record lifecycle.Record) error {
	if err := a.save(record); err != nil {
		return err
	}
	return a.saveStatus(record.Status())
}

// mode says which run a pass may make.
type mode int

const (
	whenDue mode = iota
	dispatched
	commanded
	engineless
)

// pass is run.Workspace.Pass. polled is what a server knew before it took the Lease. It returns the
// reason of the run that it has made, if any.
func (a *agent) pass(mode mode, polled poll) lifecycle.Reason {
	w, m := a.world, a.member
	if m.configMap == nil && m.stored.record.Latest().Number == 0 || !a.takeLease() {
		return ""
	}
	var reason lifecycle.Reason
	if a.pause(callRead) == noFault {
		r := a.read()
		a.record, a.recordVersion, a.voided = m.stored.record, m.stored.recordVersion, w.withdrawnApprovals(m)
		a.markLease()
		r.seen.AwaitsStart = m.stored.status.AwaitsStart()
		reason = a.decide(mode, r, polled)
	}
	a.freeLease()
	return reason
}

func (a *agent) decide(mode mode, r reading, polled poll) lifecycle.Reason {
	w, m := a.world, a.member
	causes := m.witness.causes
	if a.recoverRecord(r) != nil {
		return ""
	}
	r.seen.Likeness = w.likeness(m, r, a.record)
	if a.overtaken = polled.writer != a.record.Writer(); !a.overtaken && r.seen.Source != "" {
		r.seen.Observed.Revision, r.seen.Poll = polled.revision, polled.Poll
	}
	if _, decision := a.record.Decide(r.seen, w.now, mode == commanded); decision.Run == nil {
		if mode == dispatched && r.seen.Source != "" && !r.seen.Reassigned {
			if r.seen.Poll.Failed = w.sourceDown; !w.sourceDown {
				r.seen.Observed.Revision, r.seen.Poll.Inputs = w.head(), w.scopeAt(w.head()).Digest
			}
		}
		r.seen = w.release(m, r, a.record)
	}
	record, decision := a.record.Decide(r.seen, w.now, mode == commanded)
	if a.keepConfigMap(record, r); decision.Save && a.publish(record) != nil {
		return ""
	}
	if decision.Run == nil {
		_ = a.saveStatus(a.record.Status()) // the next pass tries again
	} else if mode != engineless || !r.needsEngine() {
		return a.run(record, *decision.Run, r, causes)
	}
	return ""
}

func (a *agent) keepConfigMap(record lifecycle.Record, r reading) {
	switch s := &a.member.stored; {
	case record.KeptFiles() == "" && a.record.KeptFiles() != "":
		s.kept = nil
	case record.KeptFiles() != "" && !r.seen.Deleted && !r.seen.Unreadable:
		s.kept = &r.spec
	}
}

func (a *agent) recoverRecord(r reading) error {
	s := a.member.stored
	traces := lifecycle.Traces{Status: s.status, StateStored: s.marked || a.record.Blank() && s.snapshot != nil}
	if record, wasLost := a.record.Recover(traces, r.seen, a.world.now); wasLost {
		return a.publish(record)
	}
	return nil
}

// once is `tfagent run`.
func (a *agent) once(mode mode) {
	const maxReplans = 3
	for replans := 0; a.pass(mode, poll{}) == lifecycle.Superseded && replans < maxReplans && !a.signalled; replans++ {
		mode = dispatched
	}
}
