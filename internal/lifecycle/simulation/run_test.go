package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/gate"
	"github.com/tfagent/tfagent/internal/lifecycle"
)

// run is one run, with the steps of internal/run.
type run struct {
	agent   *agent
	world   *world
	member  *member
	machine *lifecycle.ActiveRun
	reading reading

	revision string
	inputs   inputs
	// state is the one that the engine has.
	state *state
}

// run makes the run that is due. causes is the witness's count when the workspace was read.
func (a *agent) run(record lifecycle.Record, request lifecycle.Request, read reading, causes int) lifecycle.Reason {
	w, m := a.world, a.member
	machine, _ := record.Begin(request, read.seen, "kubectl", w.now)
	machine.Locate(w.location(m))
	m.witness.runs[machine.Number()] = witnessedRun{causes: causes, revision: read.seen.Observed.Revision, asked: read.seen.Annotations[request.Annotation]}
	if request.Annotation == lifecycle.Run {
		m.witness.rejected, m.witness.failed = nil, nil
	}
	a.starting = machine
	published := a.publish(machine.Record())
	if a.starting = nil; published != nil {
		return ""
	}
	a.machine = machine
	r := &run{agent: a, world: w, member: m, machine: machine, reading: read}
	err := r.steps()
	failure, _ := errors.AsType[*lifecycle.Failure](err)
	if a.stop != nil && failure != nil && failure.Reason != lifecycle.StateUnsaved {
		failure, _ = errors.AsType[*lifecycle.Failure](a.stop)
	}
	ended := machine.End(lifecycle.Ending{Failure: failure, Signalled: a.signalled, Tidy: func(o lifecycle.Outcome) lifecycle.Outcome { return o }}, w.now)
	a.machine, a.stop = nil, nil
	if a.save(ended) == nil {
		if _, hasPlan := ended.Plan(); !hasPlan {
			m.stored.bundle = nil
		}
		_ = a.saveStatus(ended.Status()) // the next pass tries again
	}
	return ended.Latest().Outcome.Reason
}

func (r *run) steps() error {
	if r.registerDependencies(); r.machine.Concluded() {
		return nil
	}
	if err := r.fetch(); err != nil {
		return err
	}
	if err := r.loadState(); err != nil {
		return err
	}
	if r.machine.OnlyChecks() {
		if err := r.check(); err != nil {
			return err
		}
		r.machine.Checked(r.world.now)
		r.world.witnessRecheck(r.member, r.inputs)
		return r.publishOutputs()
	}
	p, err := r.plan()
	if err == nil && !r.machine.Concluded() {
		err = r.apply(p)
	}
	if err != nil {
		return err
	}
	return r.publishOutputs()
}

func (r *run) check() error {
	if err := cmp.Or(r.checkpoint(), r.agent.try(callCheck, lifecycle.HookFailed)); err != nil {
		return err
	}
	r.member.witness.unchecked = false
	return nil
}

func (r *run) checkpoint() error {
	if !r.machine.MustSave() {
		return nil
	}
	return r.agent.save(r.machine.Record())
}

func (r *run) registerDependencies() {
	switch d, missing := r.member.dependency, r.reading.upstream.Missing; {
	case d == nil || r.reading.seen.Problem != nil:
	case missing != "":
		r.machine.Hold(lifecycle.DependencyNotReady, missing)
	default:
		d.stored.dependants = []string{r.member.name.Workspace}
		r.machine.Registered([]string{d.name.Workspace})
	}
}

var errSourceDown = lifecycle.Fail(lifecycle.FetchFailed, "the source is down")

func (r *run) fetch() error {
	w, m := r.world, r.member
	if err := r.reading.seen.Problem; err != nil {
		return err
	}
	if w.scenario.Remote {
		if err := r.agent.try(callResolve, lifecycle.FetchFailed); err != nil || w.sourceDown {
			return cmp.Or(err, errSourceDown)
		}
		r.revision = w.head()
		r.machine.Resolved(r.revision)
		if err := r.checkpoint(); err != nil {
			return err
		}
		m.witness.resolved(r.machine.Number(), r.revision)
	}
	if err := r.agent.try(callFetch, lifecycle.FetchFailed); err != nil {
		return err
	}
	fetched, c := w.inputsAt(m, r.revision), w.commitAt(r.revision)
	in := r.reading.inputs
	in.root, in.outside, in.hidden = fetched.root, fetched.outside, fetched.hidden
	r.inputs = in
	m.witness.fetched(in)
	r.machine.Fetched(lifecycle.Inputs{
		Digest: key(in.files, in.root, in.secret, in.upstream), Reach: key(in.outside), Bounded: !w.scenario.Unbounded,
		Source: key(c.root, c.outside, c.hidden, c.readme), Revision: r.revision, Scope: w.scopeAt(r.revision),
	})
	r.agent.voided = append(r.agent.voided, m.witness.outdated(r.machine.Number(), in)...)
	r.machine.Installed("Terraform 1.15.5", "1.15.5")
	return r.checkpoint()
}

func (r *run) loadState() error {
	w, m := r.world, r.member
	if err := r.agent.try(callState, lifecycle.InitFailed); err != nil {
		return err
	}
	r.state, m.stored.fence = m.stored.state, r.agent
	found := w.describe(m, r.state)
	adopted, err := r.machine.Vet(found, w.now)
	if err != nil {
		return withAdvice(err)
	}
	if adopted {
		w.personGoesOn(m, r.state)
	}
	r.keepSnapshot()
	if err := r.checkpoint(); err != nil {
		return err
	}
	r.machine.Verify(r.state.idsByAddress)
	r.lookForBackups()
	return nil
}

// withAdvice puts the command that accepts a loss into the message, where a person finds it.
func withAdvice(err error) error {
	if loss, isLoss := errors.AsType[*lifecycle.LossError](err); isLoss {
		return lifecycle.Fail(lifecycle.StateDamaged, "%s: %s", loss.What, loss.Accept)
	}
	return err
}

func (r *run) keepSnapshot() {
	if !r.world.scenario.Configured && r.state != nil && r.state.serial > 0 {
		r.member.stored.snapshot = r.state
	}
}

func (r *run) plan() (plan, error) {
	w, m := r.world, r.member
	if saved, toApply := r.machine.SavedPlan(); toApply && !r.isStored(saved) {
		r.machine.Refuse("it is gone")
	}
	if err := cmp.Or(r.checkpoint(), r.agent.try(callPlan, lifecycle.PlanFailed)); err != nil {
		return plan{}, err
	}
	p := m.plan(r.inputs, r.machine.Record().Destroying(), r.state)
	if operation, isOneOff := r.machine.Record().OneOff(); isOneOff {
		p = p.limitedTo(operation)
	}
	if w.scenario.Imports {
		p = p.importing(r.machine.Record().Lost(), m.cloud)
	}
	if saved, toApply := r.machine.SavedPlan(); toApply {
		p = m.witness.plans[saved.ID].plan
	}
	if len(p.actions) == 0 {
		if w.scenario.Checked && r.machine.OwesChecks() {
			if err := r.check(); err != nil {
				return p, err
			}
		}
		r.machine.NoChanges(w.now)
		m.witness.finished(p)
		return p, r.checkpoint()
	}
	summary := p.summary()
	r.machine.Planned(lifecycle.Proposal{Counts: summary.Counts, Digest: summary.Digest, Fingerprint: summary.Digest, Imports: p.imports, Recovers: p.imports != nil}, w.now)
	w.witnessRefusal(m, r.machine.Refusal(), p)
	if r.machine.Concluded() {
		return p, r.checkpoint()
	}
	err := r.judge(p)
	if err == nil && r.machine.SavesHeldPlan() {
		err = r.savePlan(p)
	}
	if err == nil {
		err = r.checkpoint()
	}
	return p, err
}

func (r *run) isStored(saved lifecycle.SavedPlan) bool {
	return r.member.stored.bundle != nil && r.member.stored.bundle.key == saved.Bundle.Key
}

func (r *run) judge(p plan) error {
	w, m := r.world, r.member
	proposal := gate.Proposal{Summary: p.summary(), Plan: "{}", Consent: r.machine.Consent(), Now: w.now}
	verdict := gate.Decide(proposal, gate.Gates(r.reading.seen.Settings)...)
	if err := r.machine.Judged(verdict); err != nil {
		return err
	}
	switch verdict.Action {
	case lifecycle.RequireApproval:
		return r.awaitApproval(p, verdict)
	case lifecycle.Allow:
		verdict, _ = w.turn(m, r.reading, r.machine.Record()).Take(context.Background()) // the model's reads do not fail
		if saved, _ := r.machine.Record().Plan(); verdict.Action == lifecycle.Allow && !m.witness.overridden[saved.ID] {
			w.witnessTurn(m, p)
		}
		return r.machine.Judged(verdict)
	default:
		return nil
	}
}

func (r *run) awaitApproval(p plan, verdict lifecycle.Verdict) error {
	err := r.savePlan(p)
	if err == nil {
		r.machine.AwaitApproval(verdict.Reason, verdict.Message, r.world.now)
	}
	return err
}

func (r *run) savePlan(p plan) error {
	w, m := r.world, r.member
	if saved, _ := r.machine.Record().Plan(); !r.isStored(saved) {
		if err := r.agent.try(callSave, lifecycle.APIError); err != nil {
			return err
		}
		p.key = w.newID("bundle")
		m.stored.bundle = &p
		r.machine.Saved(w.newID("plan"), lifecycle.Blob{Key: p.key}, "")
	}
	w.witnessProposal(m, r.machine.Record(), *m.stored.bundle)
	return nil
}

func (r *run) publishOutputs() error {
	if !r.machine.HasOutputs(r.state.output() != "") {
		return nil
	}
	err := r.agent.try(callOutputs, lifecycle.OutputsFailed)
	if err == nil {
		r.machine.StoredOutputs(lifecycle.Blob{Key: "outputs", Digest: r.state.output()})
	}
	return err
}

// confirm is the last check. Nothing can close the gap after it, so consent is judged here.
func (r *run) confirm(p plan) error {
	w := r.world
	if err := r.agent.try(callConfirm, lifecycle.APIError); err != nil || w.scenario.Remote && w.sourceDown {
		return cmp.Or(err, errSourceDown)
	}
	was, is, newer := w.commitAt(r.revision), w.commitAt(w.head()), lifecycle.Irrelevant
	if was.root != is.root || was.outside != is.outside {
		newer = lifecycle.Relevant
	} else if w.scenario.Unbounded && r.revision != w.head() {
		newer = lifecycle.InDoubt
	}
	fresh := r.agent.read()
	fresh.seen.Likeness = w.likeness(r.member, r.reading, r.machine.Record())
	if err := r.machine.Confirm(fresh.seen, newer, w.now); err != nil {
		r.member.witness.lastSuperseded = p.summary().Digest
		return err
	}
	if verdict := gate.Windows(fresh.seen.Settings).Check(gate.Proposal{Consent: r.machine.Consent(), Now: w.now}); verdict.Action != lifecycle.Allow {
		return r.machine.Judged(verdict)
	}
	return nil
}

func (r *run) apply(p plan) error {
	w, m, a := r.world, r.member, r.agent
	if err := r.confirm(p); err != nil || r.machine.Concluded() {
		return err
	}
	saved, _ := r.machine.Record().Plan()
	if !r.machine.Consent().Approved { // a plan that was only held has an ID too
		saved.ID = ""
	}
	objection := w.objectionTo(a, p, saved.ID)
	if saved.ID != "" { // what the plan imports is not given up
		w.personGoesOn(m, r.state, slices.Collect(maps.Values(p.imports))...)
	}
	if err := r.startApply(); err != nil {
		return err
	}
	if w.scenario.Configured && a.pause(callLock) != noFault {
		r.machine.ApplyNotStarted()
		return lifecycle.Fail(lifecycle.Locked, "another holds the backend's lock")
	}
	before := r.state
	if w.scenario.Configured && m.stored.state != before { // the engine checks that itself
		m.witness.edited = m.witness.edited && (saved.ID == "" || p.partial) // a person has approved a whole plan since
		err := lifecycle.Fail(lifecycle.ApplyFailed, "the saved plan is stale")
		r.machine.ApplyEnded(true)
		return cmp.Or(r.verify(p, before, true, err), err)
	}
	w.witnessApply(a, objection, p, saved.ID)
	a.applying = true
	orderly, err := r.runEngine(p)
	a.applying = false
	r.machine.ApplyEnded(orderly)
	if err = cmp.Or(err, r.verify(p, before, orderly, err)); err == nil && w.scenario.Checked && r.machine.AwaitChecks() {
		m.witness.applied = &p
		err = r.check()
	}
	if err == nil {
		r.machine.Applied(w.now)
		m.witness.finished(p)
	} else if a.stop == nil && !p.oneOff {
		m.witness.failed = &p
	}
	return err
}

func (r *run) startApply() error {
	w, m, a := r.world, r.member, r.agent
	if err := a.try(callFence, lifecycle.APIError); err != nil {
		return err
	}
	if m.stored.holder != a || !w.scenario.Configured && m.stored.fence != a {
		return errOvertaken
	}
	if r.state == nil && !w.scenario.Configured {
		r.state = &state{lineage: w.newID("lineage")}
		m.stored.state = r.state
	}
	r.machine.StateStored(w.describe(m, r.state))
	if err := r.machine.StartApply(w.now); err != nil {
		return err
	}
	err := a.publish(r.machine.Record())
	if err = cmp.Or(err, a.stop); err != nil {
		r.machine.ApplyNotStarted()
	}
	return err
}

// runEngine applies a plan. orderly is as in pipeline.Result.
func (r *run) runEngine(p plan) (orderly bool, err error) {
	w, m, a := r.world, r.member, r.agent
	journal := lifecycle.Journal{Entries: slices.Clone(r.machine.Record().InFlight().Entries)}
	if p.imports != nil {
		r.state = p.withImports(cmp.Or(r.state, &state{lineage: w.newID("lineage")}))
	}
	for _, action := range p.actions {
		if strings.HasPrefix(action.verb, adopt) {
			continue
		}
		if err = a.try(callChange, lifecycle.ApplyFailed); err != nil {
			break
		}
		var id string
		r.state, id = w.perform(m, action, cmp.Or(r.state, &state{lineage: w.newID("lineage")}))
		journal.Note(lifecycle.Entry{Address: action.address, Action: action.verb, ID: id, Finished: true})
		r.machine.Progressed(slices.Clone(journal.Entries))
		_ = a.save(r.machine.Record()) // the apply goes on whatever becomes of these
		_ = r.storeState()
	}
	if saveErr := r.storeState(); saveErr != nil {
		return false, saveErr
	}
	r.keepSnapshot()
	return true, err
}

func (r *run) storeState() error {
	met, w, s := r.agent.pause(callStore), r.world, &r.member.stored
	if met == refused || !w.scenario.Configured && s.fence != r.agent {
		return lifecycle.Fail(lifecycle.StateUnsaved, "the state could not be saved")
	}
	if !w.scenario.Configured || !w.dropsWrites {
		s.state, r.member.witness.stateLost = r.state, false
	}
	return nil
}

func (r *run) verify(p plan, before *state, orderly bool, applyErr error) error {
	w, m := r.world, r.member
	if w.scenario.Configured {
		if r.agent.pause(callVerify) != noFault {
			r.state = nil
			return nil
		}
		r.state = m.stored.state
	} else if !orderly {
		return nil
	}
	r.machine.StateStored(w.describe(m, r.state))
	if !orderly {
		return nil
	}
	if missing := r.machine.Verify(r.state.idsByAddress).Own(); missing.Run != 0 {
		return lifecycle.Fail(lifecycle.StateUnsaved, "the state lacks %s", strings.Join(missing.Addresses(), ", "))
	}
	if applyErr == nil && r.state == before && p.summary().Counts.Destroy > 0 {
		r.machine.ApplyEnded(false)
		return lifecycle.Fail(lifecycle.StateUnsaved, "the state is as it was")
	}
	return nil
}

func (p plan) String() string { return fmt.Sprint(p.actions) }
