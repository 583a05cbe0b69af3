package lifecycle

import (
	"fmt"
	"time"
)

// Traces are what else in the cluster or on disk shows that a workspace has run.
type Traces struct {
	// Status is the status ConfigMap's data, if there is one.
	Status Status
	// StateStored is set by a snapshot, or by the mark on the Lease.
	StateStored bool
	// Copy is a state that an apply under another record left unsaved in the work folder.
	Copy string
}

// Blank reports a record that knows of no run and no state, and so may have been lost.
func (r Record) Blank() bool { return len(r.runs) == 0 && r.custody.mark.Lineage == "" }

// Recover rebuilds a record that was deleted or rolled back, and reports whether it was. Lost memory
// is not permission: the annotations count as used, and the next changes await a person.
func (r Record) Recover(traces Traces, seen Observation, now time.Time) (Record, bool) {
	status := traces.Status
	if r.move != (Move{}) || status.Number() <= r.Latest().Number && (!r.Blank() || !traces.StateStored && traces.Copy == "") {
		return r, false
	}
	if r.Unfinished() {
		r.closeCrashedRun(seen, now)
	}
	asked := seen.Annotations[Run]
	unanswered := r.asks(seen, Run) && asked != status.HandledRun
	r.rebuild(traces, seen, now)
	r.abandonGoal()
	r.outcome = Outcome{Waiting, RecordLost, "the workspace's record was lost, so its annotations count as used and its next changes await approval"}
	if status.Phase == Destroyed {
		r.goal, r.outcome, r.custody.mark.Lost = stayDestroyed, status.Outcome(), false
		if unanswered {
			r.outcome.Message = fmt.Sprintf("its record was lost, so %s=%.40s counts as used and nothing has run: give it a new value to rebuild the workspace", Run, asked)
		}
	}
	// Runs go on from the last number, which cancel annotations, logs and rollouts' claims refer to.
	r.addRun(RunSummary{Trigger: ByRecovery, Started: now, Ended: now, Outcome: r.outcome, Engine: status.Engine})
	r.editLatest(func(run *RunSummary) { run.Number = max(status.Number(), run.Number) })
	r.work, r.next = work{}, next{owed: true}
	r.facts.DependsOn = nil
	return r, true
}

func (r *Record) rebuild(traces Traces, seen Observation, now time.Time) {
	r.spendAll(seen)
	r.review, r.custody.rebuilt = RecordLost, now
	if mark := &r.custody.mark; mark.Lineage == "" {
		applied := traces.Status.AvailableTime != "" || traces.Status.Applies() || traces.Status.Reason == ApplyFailed
		mark.Lost, mark.Copy = applied || traces.StateStored || traces.Copy != "", traces.Copy
	}
}

// hasForgotten reports that the state or its Lease shows that this workspace has stored a state, while the record
// knows of none. Serial 0 does not count: it is the empty state stored just before a first apply.
func (r Record) hasForgotten(found State, name Name) bool {
	unaware := r.custody.mark.Lineage == "" && r.custody.adoptions == 0 && r.custody.rebuilt.IsZero()
	return unaware && (found.WasStored || found.Owner == name.String() && found.Serial > 0)
}
