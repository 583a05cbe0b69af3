package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/workspace"
)

// The events and promises of one-off plans, decisions, state edits, renames and deletions.

const deletionDelay = 10 * time.Minute

// inbox is where a person's decisions go, or nil if there is no such place.
func (m *member) inbox() map[lifecycle.Annotation]string {
	switch {
	case m.configMap != nil:
		return m.configMap.annotations
	case m.stored.status.DeletedTime != "":
		return m.stored.annotations
	}
	return nil
}

// effective is what the agents go by: the ConfigMap, or what they have kept of it.
func (m *member) effective() spec {
	if m.configMap == nil && m.stored.kept != nil {
		return *m.stored.kept
	}
	return m.spec
}

func operationOf(request string) lifecycle.Operation {
	if strings.HasPrefix(request, "target") {
		return lifecycle.Operation{Targets: []string{"files"}}
	}
	return lifecycle.Operation{Replace: []string{"files"}}
}

func personAsksForAOneOff(w *world, m *member, choice int) string {
	if m.configMap == nil {
		return ""
	}
	kind, _ := pick(choice, "target", "replace")
	m.witness.destroyWanted = false
	return m.annotate(lifecycle.OneOff, w.newID(kind))
}

func (m *member) savedPlan() string {
	return cmp.Or(m.stored.status.Plan, m.stored.status.ApprovedPlan)
}

func personRejects(_ *world, m *member, _ int) string {
	if m.inbox() == nil || m.savedPlan() == "" {
		return ""
	}
	return m.annotate(lifecycle.Reject, m.savedPlan())
}

func personOverrides(w *world, m *member, _ int) string {
	id := m.savedPlan()
	if m.inbox() == nil || id == "" || m.witness.overridden[id] {
		return ""
	}
	m.witness.overridden[id] = true
	return strings.TrimPrefix(personApproves(w, m, 1)+"; "+m.annotate(lifecycle.Override, id), "; ")
}

// mayTakeLease reports that a command would get the Lease, and find a record that it trusts.
func (w *world) mayTakeLease(m *member) bool {
	s := m.stored
	return s.holder == nil && m.configMap != nil && !s.record.Blank() && !m.witness.memoryLost() && !m.witness.renamed &&
		!s.record.MayHaveUnsavedState() && s.status.Number() <= s.record.Latest().Number
}

func (w *world) publishAsPerson(m *member, record lifecycle.Record) {
	w.storeRecord(m, record.WrittenBy(w.newID("lock")))
	w.storeStatus(m, record.Status())
}

// personEditsTheState is `tfagent exec -- state rm`, which may be killed before it has recorded its end.
func personEditsTheState(w *world, m *member, choice int) string {
	s, before := &m.stored, m.stored.record
	if !w.mayTakeLease(m) || len(s.state.idsByAddress()) == 0 {
		return ""
	}
	if adopted, err := before.Vet(w.describe(m, s.state), w.read(m).seen); adopted || err != nil {
		return ""
	}
	w.publishAsPerson(m, before.BeginEdit(lifecycle.AuditEntry{Time: w.now, Action: lifecycle.AuditStateEdit}, w.location(m), w.now))
	address := slices.Min(slices.Collect(maps.Keys(s.state.ids)))
	s.state, s.fence = s.state.after(action{remove, address}, ""), nil
	w.personGoesOn(m, s.state)
	m.witness.edited, m.witness.causes = true, m.witness.causes+1
	if choice%4 == 0 {
		return "a person removes " + address + " from its state, and that command is killed"
	}
	after := w.describe(m, s.state)
	w.publishAsPerson(m, s.record.EndEdit(before, &after, "Succeeded"))
	return "a person removes " + address + " from its state"
}

// personRenames moves the ConfigMap to its twin by hand, or else starts `tfagent rename` and goes no further.
func personRenames(w *world, m *member, choice int) string {
	if w.scenario.Shape != twins {
		if choice%4 != 0 || w.scenario.Shape != alone || !w.mayTakeLease(m) {
			return ""
		}
		m.witness.renamed = true
		w.publishAsPerson(m, m.stored.record.MovingTo("b"))
		return "a person starts to rename it"
	}
	from, to := w.members[0], w.members[1]
	personDeletesTheConfigMap(w, from, 0)
	w.edit(to, func(s *spec) { *s = from.spec })
	return "a is deleted, and b is created with its contents"
}

// looksRenamed reports a workspace with no state that is like a deleted one whose status shows a state.
func (w *world) looksRenamed(m *member) bool {
	return w.scenario.Shape == twins && m.stored.state == nil && len(m.witness.applies) == 0 && !m.stored.record.HasState() &&
		slices.ContainsFunc(w.members, func(other *member) bool {
			return other.configMap == nil && other.stored.status.HasState == "true" && other.stored.status.Fingerprint == m.spec.fingerprint()
		})
}

// objectionToDeletion is objectionTo for the destroy of a workspace whose ConfigMap is gone.
func (w *world) objectionToDeletion(m *member, p plan, id string) *violation {
	object := func(invariant, why string) *violation {
		return &violation{invariant, fmt.Sprintf("destroys after a deletion with %s, though %s", p, why)}
	}
	t, kept := &m.witness, m.effective()
	hasTwin := w.scenario.Shape == twins && slices.ContainsFunc(w.members, func(other *member) bool {
		return other.configMap != nil && !other.spec.typo && other.spec.fingerprint() == kept.fingerprint()
	})
	switch stands, wasApproved := t.approvals[id]; {
	case !kept.doomed:
		return object(consent, "deletionPolicy is Keep")
	case w.now.Sub(t.deletedAt) < deletionDelay:
		return object(consent, "the delay has not passed")
	case t.calledOff || wasApproved && !stands:
		return object(withdrawal, "that was called off")
	case wasApproved:
		return nil
	case kept.suspend || kept.policy == workspace.Never || kept.guarded || hasTwin:
		return object(consent, "that should await a person")
	case t.memoryLost():
		return object(lostMemory, "its record or state was lost")
	}
	return nil
}

// witnessDecisions notes what a stored record shows its agent to have seen.
func (w *world) witnessDecisions(m *member) {
	t, status := &m.witness, m.stored.record.Status()
	if m.configMap != nil && status.DeletedTime == "" {
		t.deletedAt, t.calledOff = time.Time{}, false
	}
	id := status.HandledReject
	if _, known := t.answered["reject "+id]; id == "" || known {
		return
	}
	t.answered["reject "+id] = status.Number()
	if !slices.ContainsFunc(m.stored.record.Unfiled(), func(e lifecycle.AuditEntry) bool { return e.Action == lifecycle.AuditReject && e.Plan == id }) {
		return // it came too late
	}
	rejected := t.plans[id]
	t.left, t.calledOff = true, t.calledOff || rejected.ofDeletion && m.configMap == nil
	if !rejected.plan.destroy && !rejected.plan.oneOff {
		t.rejected = &rejected.plan
	}
}

// checkAudit relies on the model never moving entries out of the record.
func (w *world) checkAudit(m *member) {
	open, _ := m.stored.record.UnderWay()
	entries := append([]lifecycle.AuditEntry{open}, m.stored.record.Unfiled()...)
	for _, run := range m.witness.applies {
		if !slices.ContainsFunc(entries, func(e lifecycle.AuditEntry) bool { return e.Action == lifecycle.AuditApply && e.Run == run }) {
			w.violate(m, audited, fmt.Sprint("has no entry for the apply of run ", run))
		}
	}
}
