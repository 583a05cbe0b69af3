package simulation

import (
	"errors"
	"slices"

	"github.com/tfagent/tfagent/internal/lifecycle"
)

// backupIsTried is what backup.Keeper does, at any moment. The store is down half of the time.
func backupIsTried(w *world, m *member, choice int) string {
	s := &m.stored
	if !m.spec.backedUp || s.snapshot == nil {
		return ""
	}
	var debt lifecycle.BackupDebt
	if w.storeDown = choice%2 == 0; !w.storeDown {
		m.backup = s.snapshot
	} else if m.backup != s.snapshot {
		debt = lifecycle.BackupDebt{Count: 1, Since: w.now, Problem: "the store is down"}
	}
	if record, status, atRest := s.record.OwingBackups(debt, s.record, s.status); atRest && s.holder == nil && !s.record.Facts().Backup.Equal(debt) {
		w.storeRecord(m, record.WrittenBy(w.newID("lock")))
		s.status = status
		w.witnessStatus(m)
	}
	if w.storeDown {
		return "its backup fails"
	}
	return "its snapshot is backed up"
}

// clusterIsLost leaves the ConfigMap, with its annotations, as GitOps brings it back.
func clusterIsLost(w *world, m *member, choice int) string {
	if !m.spec.backedUp || m.configMap == nil {
		return ""
	}
	backupIsTried(w, m, choice)
	if m.backup == nil {
		return ""
	}
	w.loseObjects(m, everyObject)
	m.witness.unrestored = true
	return "its cluster is lost and replaced"
}

func personRestoresABackup(w *world, m *member, _ int) string {
	s := &m.stored
	if m.backup == nil || m.configMap == nil || s.state != nil || s.holder != nil || s.record.Move() != (lifecycle.Move{}) || s.status.Number() > s.record.Latest().Number {
		return ""
	}
	s.state, s.snapshot, s.fence = m.backup, m.backup, nil
	w.personGoesOn(m, s.state)
	t := &m.witness
	t.causes, t.unrestored, t.synced, t.left = t.causes+1, true, nil, false
	t.void(t.approved(func(witnessedPlan) bool { return true })...)
	w.storeRecord(m, s.record.StateRestored(w.describe(m, s.state), w.read(m).seen, w.now).WrittenBy(w.newID("lock")))
	if status := s.record.Status(); status.Phase != "" {
		s.status = status
	}
	return "a person restores its backup"
}

func (r *run) lookForBackups() {
	if !r.machine.MayLackState(len(r.state.idsByAddress()) > 0) {
		return
	}
	var err error
	if r.world.storeDown {
		err = errors.New("the store is down")
	}
	r.machine.BackupsListed("the store", r.member.backup == nil, err)
}

// importing is pipeline.PlanRecovering: a lost resource that still exists is imported in place of being created.
func (p plan) importing(lost []lifecycle.Entry, cloud []thing) plan {
	for _, entry := range lost {
		at := slices.Index(p.actions, action{create, entry.Address})
		exists := slices.ContainsFunc(cloud, func(made thing) bool { return made.id == entry.ID })
		if _, taken := p.state.idsByAddress()[entry.Address]; at >= 0 && exists && !taken {
			if p.actions[at].verb = adopt + entry.ID; p.imports == nil {
				p.imports = map[string]string{}
			}
			p.imports[entry.Address] = entry.ID
		}
	}
	return p
}

// withImports is the state that the engine has once it starts on the plan.
func (p plan) withImports(s *state) *state {
	for _, a := range p.actions {
		if id := p.imports[a.address]; a.verb == adopt+id && s != nil {
			s = s.after(a, id)
		}
	}
	return s
}
