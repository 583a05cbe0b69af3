package lifecycle

import (
	"cmp"
	"fmt"
	"time"
)

// BackupDebt is the snapshots that could not be backed up. The zero BackupDebt is none.
type BackupDebt struct {
	Count int `json:"count"`
	// Since is when the oldest was taken.
	Since time.Time `json:"since"`
	// Problem is redacted.
	Problem string `json:"problem"`
}

// Equal is ==, but for the time's zone.
func (d BackupDebt) Equal(other BackupDebt) bool {
	return d.Count == other.Count && d.Since.Equal(other.Since) && d.Problem == other.Problem
}

// OwingBackups returns the record and the status with debt noted in them. It is for a caller that holds the Lease
// outside a pass. known is the record from which debt was worked out. If atRest is false, store neither: a run, a
// rename or a lost record must be dealt with first.
func (r Record) OwingBackups(debt BackupDebt, known Record, shown Status) (_ Record, _ Status, atRest bool) {
	atRest = r.id != "" && r.id == known.id && r.custody.mark.Location == known.custody.mark.Location &&
		!r.Unfinished() && r.move == (Move{}) && shown.Number() <= r.Latest().Number
	r.facts.Backup = debt
	if shown.AwaitsStart() {
		return r, r.Status().With(shown.Outcome()), atRest
	}
	return r, r.Status(), atRest
}

// MayLackState reports a first apply that would create everything, as it would in a cluster that has
// replaced a lost one. holdsResources is true of a state with any.
func (a *ActiveRun) MayLackState(holdsResources bool) bool {
	r := a.record
	return a.seen.Settings.State.Backup != nil && r.custody.mark.Location.Managed() && !holdsResources &&
		r.facts.Applies == 0 && (r.review != StateRestored || r.custody.mark.Lineage == "") && !r.Destroying()
}

// BackupsListed takes the result of listing the backups in folder. If the listing failed or found any, the run's
// changes need approval.
func (a *ActiveRun) BackupsListed(folder string, empty bool, err error) {
	advice := fmt.Sprintf("(restore it with %s, and approve only if the workspace is new)", a.seen.Name.command("state restore", "--from-backup --identity FILE"))
	if err != nil {
		a.unrestored = fmt.Sprintf("its backups cannot be listed: %v; so it may have had a state %s", err, advice)
	} else if !empty {
		a.unrestored = fmt.Sprintf("it has no state and %s has backups of one, so it may create everything twice %s", folder, advice)
		if r := &a.record; r.review == "" || r.review == Interrupted { // whatever the settings say of backups later
			r.review, a.unsaved = StateMissing, true
		}
	}
}

// BeginRestore returns the record to store before a backup replaces the state, in case that is cut off.
func (r Record) BeginRestore() Record {
	r.review = StateRestored
	return r
}

// Unsnapshotted returns a debt of one backup if the stored state has no snapshot to send, and otherwise the zero
// BackupDebt.
func (r Record) Unsnapshotted() BackupDebt {
	if !r.custody.mark.Unkept || r.Unfinished() {
		return BackupDebt{}
	}
	return BackupDebt{
		Count: 1, Since: cmp.Or(r.facts.Backup.Since, r.Latest().Ended),
		Problem: "the state has no snapshot to send: make room in the quota on Secrets, and the next run takes one",
	}
}

// StateRestored returns the record after a person has stored a state from a backup. That may be older
// than the state that was lost, so the next changes await a person.
func (r Record) StateRestored(stored State, seen Observation, now time.Time) Record {
	if !r.HasState() { // what was asked of the lost workspace, or of one with no state, is not asked of this one
		r.spendAll(seen)
	}
	r = r.StateReplaced(stored, now)
	r.answerApproval()
	if r.plan, r.review = nil, StateRestored; r.deletion.Since.IsZero() {
		r.setGoal(converge)
	}
	if r.deletion.Since.IsZero() && !r.Unfinished() {
		r.outcome = Outcome{Waiting, StateRestored, "the state was restored from a backup, so the next run plans again and its changes await approval"}
	}
	return r
}
