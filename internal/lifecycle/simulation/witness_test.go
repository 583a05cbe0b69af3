package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/workspace"
)

// The invariants of docs/architecture.md that the model can judge, and the order that gates promise.
const (
	consent         = "Consent"
	withdrawal      = "A withdrawal is final"
	earned          = "InSync is earned"
	nothingForgot   = "Nothing made is forgotten"
	lostMemory      = "Lost memory is not permission"
	warmEqualsCold  = "Warm equals cold"
	noSilentWait    = "No wait is silent"
	answeredOnce    = "Every request is answered, once"
	audited         = "Every apply is in the audit trail"
	orderOfApplying = "Dependencies and rollouts keep their order"
)

// witness knows what people have asked of a workspace and what was really done. It takes no decision
// of the state machine on trust.
type witness struct {
	// causes counts the events that may lead to an apply under Automatic.
	causes int
	runs   map[int]witnessedRun
	// cancelled is the latest run that a person has cancelled, if any.
	cancelled *cancellation

	plans map[string]witnessedPlan
	// approvals are the plans that a person has approved. Withdrawn or used, they become false.
	approvals map[string]bool
	// destroyWanted is set from a destroy annotation until a plan or run annotation.
	destroyWanted bool
	// lastSuperseded is the changes of the last plan that failed its last check.
	lastSuperseded string

	// overridden are the plans that a person has asked to be applied now.
	overridden map[string]bool
	// rejected and failed are the last such plans, until the inputs change or a person asks for a run.
	rejected, failed *plan
	// edited is set from a state edit until a whole plan is approved, and renamed from the start of a rename.
	edited, renamed bool
	// unrestored is set from the loss of a cluster, or a restore, until a whole plan is approved.
	unrestored bool
	// left is set while a person has chosen to leave changes unapplied.
	left bool
	// deletedAt is when its ConfigMap went, until an agent has seen it back. calledOff is set once a person has objected since.
	deletedAt time.Time
	calledOff bool
	// applies are the runs that have applied since the record was last lost.
	applies []int

	// synced is the last plan that was empty or applied whole, until another apply starts.
	synced *plan
	// unchecked is set from the start of an apply until the smoke test has passed. applied is the plan that awaits that.
	unchecked bool
	applied   *plan
	// recordLost and stateLost are set from a deletion until a person has gone on, or an engine has
	// written the state again.
	recordLost, stateLost bool
	// forgotten is set from the loss of every trace of its state until the next is stored.
	forgotten bool
	// answered are the values that the status has given back, each with the latest run at that time.
	answered map[string]int
}

type witnessedRun struct {
	causes int
	// revision is the one that it is known to have been for, and asked is its annotation's value.
	revision, asked string
}

type witnessedPlan struct {
	plan plan
	run  int
	// deleted is set once it has had to be stored again, which a kill can keep from the record.
	deleted bool
	// ofDeletion is set for the destroy of a workspace whose ConfigMap is gone.
	ofDeletion bool
}

// cancellation withdraws the work that a run had. One that had not started has that of the moment.
type cancellation struct {
	number  int
	pending *witnessedRun
	// queued are the requests that were open. If the run had started for another, they are for a later one.
	queued []string
}

func newWitness() witness {
	return witness{runs: map[int]witnessedRun{}, plans: map[string]witnessedPlan{}, approvals: map[string]bool{}, overridden: map[string]bool{}, answered: map[string]int{}}
}

func (t *witness) memoryLost() bool { return t.recordLost || t.stateLost }

func (t *witness) void(plans ...string) {
	for _, id := range plans {
		if t.approvals[id] {
			t.approvals[id] = false
		}
	}
}

func (t *witness) approved(holds func(witnessedPlan) bool) (ids []string) {
	for id, stands := range t.approvals {
		if stands && holds(t.plans[id]) {
			ids = append(ids, id)
		}
	}
	return ids
}

// outdated returns the approvals that a run sees to be for other inputs.
func (t *witness) outdated(number int, fetched inputs) []string {
	return t.approved(func(p witnessedPlan) bool { return p.run < number && p.plan.inputs.named() != fetched.named() })
}

// withdrawnApprovals returns the approvals that an agent who reads the workspace now sees to be forbidden.
func (w *world) withdrawnApprovals(m *member) []string {
	rejected := m.inbox()[lifecycle.Reject]
	never := m.configMap != nil && m.spec.policy == workspace.Never && !m.spec.typo
	return m.witness.approved(func(p witnessedPlan) bool {
		return never && !p.plan.destroy || p.ofDeletion && m.configMap != nil || rejected != "" && p.plan.key == m.witness.plans[rejected].plan.key
	})
}

// fetched notes the inputs of a run.
func (t *witness) fetched(in inputs) {
	if t.rejected != nil && t.rejected.inputs.named() != in.named() {
		t.rejected = nil
	}
}

// finished notes a plan that was empty or is applied.
func (t *witness) finished(p plan) {
	if t.left = p.partial; !p.partial {
		t.synced, t.rejected, t.failed = &p, nil, nil
	}
}

func (t *witness) resolved(number int, revision string) {
	run := t.runs[number]
	run.revision = revision
	t.runs[number] = run
}

// objectionTo says why a plan must not be applied now, or returns nil. id is set if it is a saved plan.
func (w *world) objectionTo(a *agent, p plan, id string) *violation {
	m, t := a.member, &a.member.witness
	object := func(invariant, why string) *violation {
		return &violation{invariant, fmt.Sprintf("applies %s, though %s", p, why)}
	}
	current := w.inputsAt(m, w.head())
	stands, wasApproved := t.approvals[id]
	overridden := stands && t.overridden[id]
	for saved, now := range t.overridden { // a new plan that repeats an approved one is that plan
		overridden = overridden || id == "" && now && t.approvals[saved] && slices.Equal(p.actions, t.plans[saved].plan.actions)
	}
	overridden = overridden && m.effective().overridable
	switch {
	case t.renamed:
		return object(consent, "it has been renamed")
	case id != "" && m.inbox()[lifecycle.Reject] == id:
		return object(withdrawal, "it was rejected")
	case m.effective().window && w.now.Hour() != 12 && !overridden:
		return object(consent, "its window is closed")
	case m.configMap == nil && p.destroy:
		return w.objectionToDeletion(m, p, id)
	case m.configMap == nil || m.spec.typo:
		return object(consent, "its settings cannot be read")
	case m.spec.suspend || m.configMap.annotations[lifecycle.Suspend] != "":
		return object(consent, "it is suspended")
	case m.spec.policy == workspace.Never && !p.destroy:
		return object(consent, "applyPolicy is Never")
	case a.job != nil && a.job.account != m.spec.account:
		return object(consent, "its Job has another account")
	case p.inputs.named() != current.named():
		return object(consent, "its inputs have changed")
	// A busy repository may not starve an apply, so a plan that a commit has left as it was goes ahead.
	// The only target is the root module's resource, which no hidden file changes.
	case !p.destroy && !p.partial && p.inputs != current && t.lastSuperseded != p.summary().Digest:
		return object(consent, "a file that it reads has changed")
	case p.destroy && !t.destroyWanted:
		return object(withdrawal, "the destroy was withdrawn")
	case wasApproved && !stands:
		return object(withdrawal, "its approval was withdrawn or used")
	case wasApproved && !slices.Equal(p.actions, t.plans[id].plan.actions):
		return object(consent, "another plan was approved")
	case wasApproved:
		return nil
	case m.spec.policy != workspace.Automatic || p.destroy || p.oneOff || m.spec.guarded && p.summary().Counts.Destroy > 0:
		return object(consent, "nobody has approved it")
	case w.isCancelled(m):
		return object(withdrawal, "that work was cancelled")
	case t.rejected != nil:
		return object(withdrawal, "a plan of the same inputs was rejected")
	case t.edited:
		return object(consent, "its state was edited")
	case m.spec.limited && t.failed != nil && t.failed.inputs.named() == p.inputs.named() && !t.failed.destroy:
		return object(consent, "applyRetryLimit is reached")
	case w.looksRenamed(m):
		return object(consent, "it looks like a deleted workspace")
	case t.unrestored:
		return object(lostMemory, "only its backups may have all of its state")
	case t.memoryLost():
		return object(lostMemory, "its record or state was lost")
	case slices.ContainsFunc(m.cloud, func(made thing) bool { return !made.accepted && !p.state.has(made) }):
		return object(nothingForgot, "its state lacks something that it made")
	}
	return nil
}

// isCancelled reports that nothing has happened since the work that a person cancelled was taken up.
func (w *world) isCancelled(m *member) bool {
	t := &m.witness
	if t.cancelled == nil {
		return false
	}
	// A pod may have read the workspace before the status showed it, and then later edits are not that run's.
	run, started := t.runs[t.cancelled.number]
	if started && slices.ContainsFunc(t.cancelled.queued, func(asked string) bool { return asked != "" && asked != run.asked }) {
		return false
	}
	if pending := t.cancelled.pending; pending != nil && (!started || run.causes >= pending.causes) {
		run = *pending
	}
	return run.causes == t.causes && run.revision == w.head()
}

// witnessApply is called when the engine starts to apply.
func (w *world) witnessApply(a *agent, objection *violation, p plan, id string) {
	m, t := a.member, &a.member.witness
	if objection != nil {
		w.violate(m, objection.invariant, objection.detail)
	}
	if id != "" {
		w.coverage.approvedApplies++
		if t.cancelled != nil && t.cancelled.number < a.machine.Number() { // a person wants this after all, and so its retries
			t.cancelled = nil
		}
	}
	if id != "" && !p.partial {
		t.edited, t.rejected, t.unrestored = false, nil, false
	}
	if t.failed = nil; m.stored.record.Writer() == a.lockID {
		t.applies = append(t.applies, a.machine.Number())
	}
	t.void(id)
	if a.stop == nil { // else the engine is not even started
		t.synced, t.left, t.applied, t.unchecked = nil, false, nil, w.scenario.Checked && !p.destroy && m.stored.record.Writer() == a.lockID
	}
	w.coverage.applies++
}

// witnessRecheck is called when a run that has made no plan takes the workspace to be in sync.
func (w *world) witnessRecheck(m *member, current inputs) {
	if applied := m.witness.applied; applied == nil || applied.partial || applied.inputs != current {
		w.violate(m, earned, "is InSync by its smoke test alone")
	} else {
		m.witness.finished(*applied)
	}
}

func (m *member) isApplying() bool {
	return slices.ContainsFunc(m.agents[:], func(a *agent) bool { return a != nil && a.applying && m.stored.holder == a })
}

// personGoesOn notes that a person has taken a state as it is, but for the things to be imported into it.
func (w *world) personGoesOn(m *member, taken *state, imported ...string) {
	m.witness.recordLost, m.witness.stateLost = false, m.witness.stateLost && taken != m.stored.state
	for i, made := range m.cloud {
		m.cloud[i].accepted = made.accepted || !taken.has(made) && !slices.Contains(imported, made.id)
	}
}

// isDestroyed takes an empty destroy plan, which has changed nothing, to count from when it is recorded.
func (m *member) isDestroyed() bool {
	last := m.witness.synced
	return last.destroy && (len(last.actions) > 0 || m.stored.record.Destroyed())
}

// witnessTurn is called when the gates that ask about other workspaces have allowed a plan.
func (w *world) witnessTurn(m *member, p plan) {
	if d := m.dependency; d != nil && !p.destroy && (d.witness.synced == nil || d.isDestroyed()) && !d.witness.left {
		w.violate(m, orderOfApplying, "goes ahead of its dependency")
	}
	for _, other := range w.members {
		// One whose own apply did not complete has its place already.
		if len(w.rollouts) > 0 && other != m && other.isApplying() && !m.stored.record.Partial() && !other.witness.memoryLost() && other.stored.record.Unfinished() {
			w.violate(m, orderOfApplying, "applies at the same time as "+other.name.Workspace)
		}
		depends := other.dependency == m && other.configMap != nil && len(w.dependants(m)) > 0 &&
			(other.stored.record.Blank() || !other.witness.memoryLost() && !other.witness.forgotten)
		if depends && p.destroy && slices.ContainsFunc(other.cloud, func(made thing) bool { return !made.accepted && other.stored.state.has(made) }) {
			w.violate(m, orderOfApplying, "is destroyed ahead of its dependant")
		}
	}
}

// witnessProposal is called with a plan that is about to await approval.
func (w *world) witnessProposal(m *member, record lifecycle.Record, p plan) {
	saved, _ := record.Plan()
	known, repeats := m.witness.plans[saved.ID]
	if repeats && !slices.Equal(known.plan.actions, p.actions) {
		w.violate(m, consent, "gives one ID to two plans")
	}
	m.witness.plans[saved.ID] = witnessedPlan{p, saved.Run, known.deleted || repeats && known.plan.key != p.key, record.Deleting()}
	for _, made := range m.cloud {
		if made.named && !made.accepted && !p.state.has(made) && !slices.Contains(record.CutOff().Addresses(), made.address) && !m.witness.memoryLost() {
			w.violate(m, nothingForgot, "does not name "+made.address)
		}
	}
}

// witnessRefusal checks that an approved plan was only refused for a change that concerns it.
func (w *world) witnessRefusal(m *member, refusal string, instead plan) {
	if refusal == "" {
		return
	}
	id := strings.Fields(refusal)[1]
	refused := m.witness.plans[id].plan
	isStored := m.stored.bundle != nil && m.stored.bundle.key == refused.key && !m.witness.plans[id].deleted
	if isStored && refused.inputs == instead.inputs && refused.state == instead.state && slices.Equal(refused.actions, instead.actions) {
		w.violate(m, consent, "loses an approval with no cause: "+refusal)
	}
}

// witnessRecord is called after each write of the record.
func (w *world) witnessRecord(m *member) {
	record := m.stored.record
	m.witness.forgotten = m.witness.forgotten && !record.HasState()
	for _, entry := range record.InFlight().Entries {
		if i := slices.IndexFunc(m.cloud, func(made thing) bool { return made.id == entry.ID }); i >= 0 {
			m.cloud[i].named = true
		}
	}
	w.witnessDecisions(m)
	latest := record.Latest().Number
	asked := m.witness.runs[latest].asked
	if answeredAt, answered := m.witness.answered[asked]; answered && asked != "" && record.Unfinished() && latest != answeredAt {
		w.violate(m, answeredOnce, "runs again for "+asked)
	}
}

// witnessStatus is called after each change of the status.
func (w *world) witnessStatus(m *member) {
	status, t := m.stored.status, &m.witness
	for _, value := range []string{status.HandledPlan, status.HandledRun, status.HandledDestroy, status.HandledOneOff} {
		if _, known := t.answered[value]; !known {
			t.answered[value] = status.Number()
		}
	}
	if status.Phase != lifecycle.InSync || m.stored.record.Unfinished() || m.stored.record.Latest().Number != status.Number() {
		return
	}
	if t.synced == nil || t.synced.destroy {
		w.violate(m, earned, "is InSync with no plan that was empty or applied")
		return
	}
	if t.unchecked && status.Available == "true" {
		w.violate(m, earned, "is available with no smoke test since its apply")
	}
	claimed, made := w.inputsAt(m, status.Revision), t.synced.inputs
	sameFiles := strings.HasPrefix(status.ObservedDigest, fmt.Sprintf("# files %d,", made.files))
	if !sameFiles || claimed.root != made.root || claimed.outside != made.outside || claimed.hidden != made.hidden {
		w.violate(m, earned, fmt.Sprintf("is InSync at revision %q, and has applied %+v", status.Revision, made))
	}
}
