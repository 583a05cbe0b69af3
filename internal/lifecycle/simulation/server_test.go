package simulation

import (
	"strconv"

	"github.com/tfagent/tfagent/internal/lifecycle"
)

// poll is what a server knows of the source. It holds for as long as writer is the record's.
type poll struct {
	lifecycle.Poll
	writer, revision string
	failures         int
}

// server is what one replica remembers of a workspace.
type server struct {
	poll     poll
	attempts lifecycle.Attempts
}

// job is a workspace's Job.
type job struct {
	state   lifecycle.Job
	account int
}

// pod is the index of a Job's or a CronJob's agent, after those of the servers.
const pod = 2

func (w *world) askSource(m *member, s *server) {
	s.catchUp(m)
	if !w.sourceDown {
		s.poll = poll{writer: s.poll.writer, revision: w.head(), Poll: lifecycle.Poll{Reachable: true, Inputs: w.scopeAt(w.head()).Digest, Forge: new("")}}
		return
	}
	s.poll.Reachable = false
	if s.poll.failures++; s.poll.failures == 2 {
		s.poll.Outage = lifecycle.Outage{Since: w.now, Error: "the source is down"}
		s.poll.Forge = new("the forge is down") // it is the same server
	}
}

// catchUp forgets a poll once the record is written, since a run may have seen a newer revision.
func (s *server) catchUp(m *member) {
	if writer := m.stored.record.Writer(); writer != s.poll.writer {
		s.poll = poll{writer: writer}
	}
}

// afterPass keeps a poll through the server's own writes. before is the record that it had.
func (s *server) afterPass(a *agent, before lifecycle.Record) {
	switch after := a.record; {
	case after.Writer() != a.lockID || a.overtaken:
	case after.Latest().Number > before.Latest().Number && after.Latest().Revision != "":
		s.poll = poll{writer: a.lockID, revision: after.Facts().Observed.Revision, Poll: lifecycle.Poll{Reachable: true}}
	case after.AwaitsRevision() && !before.AwaitsRevision():
	case s.poll.writer == before.Writer():
		s.poll.writer = a.lockID
	}
}

// reconcile is the controller's. It returns the pass that is called for, or nil.
func (w *world) reconcile(m *member, s *server) func(*agent) {
	s.catchUp(m)
	r, record, shown := w.read(m), m.stored.record, m.stored.status
	r.seen.AwaitsStart = shown.AwaitsStart()
	polled := s.poll
	if record.Suspended() || record.Destroyed() {
		polled = poll{writer: polled.writer}
	}
	if r.seen.Source != "" {
		r.seen.Observed.Revision, r.seen.Poll = polled.revision, polled.Poll
	}
	r.seen = w.release(m, r, record)
	_, decision := record.Decide(r.seen, w.now, false)
	due, urgent := decision.Run, decision.Save || shown.Number() > record.Latest().Number && !r.seen.Deleted
	pass := func(mode mode) func(*agent) {
		return func(a *agent) {
			a.pass(mode, polled)
			s.afterPass(a, record)
		}
	}
	if due != nil && r.needsEngine() {
		switch {
		case urgent:
			return pass(engineless)
		case w.scenario.Executor == servers:
			return pass(whenDue)
		}
		w.dispatch(m, s, due)
		return nil
	}
	jobWaits := m.job != nil && m.job.state.Waits(record)
	mayLackRevision := (jobWaits || shown.AwaitsStart()) && (w.sourceDown || s.poll.revision != w.head())
	if !urgent && due == nil && mayLackRevision && r.seen.Source != "" && !record.Suspended() && !record.Destroyed() {
		w.askSource(m, s) // another replica may have seen a commit first
		return nil
	}
	if w.scenario.Executor == jobs {
		w.dispatch(m, s, nil)
	}
	if urgent || due != nil || shown != record.Status() && record.Status().Phase != "" {
		return pass(engineless)
	}
	return nil
}

func (w *world) dispatch(m *member, s *server, due *lifecycle.Request) {
	var current lifecycle.Job
	if m.job != nil {
		if state := &m.job.state; state.Stage == lifecycle.JobStarting && w.noNodes {
			state.Stage, state.Cause = lifecycle.JobStuck, "its pod cannot be scheduled"
		}
		current = m.job.state
		current.Outdated = m.job.account != m.effective().account
	}
	record, occasion := m.stored.record, ""
	if m.configMap != nil {
		occasion = m.configMap.uid + "/" + strconv.Itoa(m.configMap.version) + "/" + s.poll.revision
	}
	var step lifecycle.JobStep
	if s.attempts, step = s.attempts.Dispatch(current, record, due, m.name, occasion, w.now); step.Show.Phase != "" {
		w.show(m, step.Show)
	}
	switch step.Action {
	case lifecycle.KeepJob:
		return
	case lifecycle.DeleteJob:
		w.note(m, func() string { return "its Job is deleted" })
		m.job = nil
	case lifecycle.ReplaceJob:
		w.note(m, func() string { return "a Job is created" })
		m.job = &job{account: m.effective().account, state: lifecycle.Job{
			Name: "job", UID: w.newID("job"), Stage: lifecycle.JobStarting, After: record.Latest().Number, Occasion: occasion,
		}}
	}
	w.writes++
}

// show is store.Store.ShowWithoutLease.
func (w *world) show(m *member, outcome lifecycle.Outcome) {
	if shown, allowed := m.stored.status.Showing(outcome, m.stored.record.Status()); allowed {
		w.storeStatus(m, shown)
	}
}

// podWork is that of a CronJob's pod, or of a Job's that is able to start. It is nil if there is none.
func (w *world) podWork(m *member) func(*agent) {
	if w.scenario.Executor == cronJob {
		m.witness.causes++
		return func(a *agent) { a.once(commanded) }
	}
	j := m.job
	if j == nil || w.noNodes || j.state.Stage != lifecycle.JobStarting && j.state.Stage != lifecycle.JobStuck {
		return nil
	}
	j.state.Stage = lifecycle.JobRunning
	w.writes++
	return func(a *agent) {
		a.job = j
		a.once(dispatched)
		j.state.Stage = lifecycle.JobSucceeded
	}
}

func (w *world) workFor(m *member, index int) func(*agent) {
	if index == pod {
		return w.podWork(m)
	}
	return w.reconcile(m, &m.servers[index])
}

// advance has an agent go on until it is about to make a call, or has ended. If there is no such agent,
// one starts if there is work for it.
func (w *world) advance(m *member, index int, until call) {
	if m.agents[index] == nil {
		work := w.workFor(m, index)
		if work == nil {
			return
		}
		if until == itsEnd {
			work(&agent{world: w, member: m})
			return
		}
		m.agents[index] = w.start(m, work)
	}
	for a := m.agents[index]; a.step(); {
		if a.next == until {
			return
		}
	}
	m.agents[index] = nil
}

// agentIndexes are those that the scenario has.
func (w *world) agentIndexes() []int {
	switch w.scenario.Executor {
	case servers:
		return []int{0, 1}
	case jobs:
		return []int{0, 1, pod}
	default:
		return []int{pod}
	}
}

func (w *world) kill(m *member, index int) {
	if index != pod {
		m.servers[index] = server{}
	}
	if a := m.agents[index]; a != nil {
		if a.kill(); a.job != nil {
			a.job.state.Stage, a.job.state.Cause = lifecycle.JobCrashed, "OOMKilled"
		}
		m.agents[index] = nil
	}
}

// work lets every agent go on without a fault until none has anything left to do at this time.
func (w *world) work() {
	const mostRounds = 40
	for range mostRounds {
		writes := w.writes
		for _, m := range w.members {
			for _, index := range w.agentIndexes() {
				if index != pod && w.scenario.Remote {
					w.askSource(m, &m.servers[index])
				}
				w.advance(m, index, itsEnd)
			}
		}
		if w.writes == writes || w.scenario.Executor == cronJob {
			return
		}
	}
	w.violate(w.members[0], noSilentWait, "and the others never come to rest")
}
