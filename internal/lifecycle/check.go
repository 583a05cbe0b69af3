package lifecycle

import (
	"strconv"
	"time"

	"github.com/tfagent/tfagent/internal/text/digest"
)

// A workspace may have checks, such as a smoke test, that must pass between an apply and InSync. They are
// owed for as long as the record is Partial, so neither a failure nor a kill can skip them.

// OwesChecks reports that any checks must pass before an empty plan may be taken.
func (a *ActiveRun) OwesChecks() bool {
	return a.record.Partial() && !a.record.Destroying() && !a.partial()
}

// AwaitChecks notes that the apply has succeeded, and reports whether the checks are to run now. If so, store the
// record first, so that a kill during the checks is not mistaken for a cut-off apply.
func (a *ActiveRun) AwaitChecks() bool {
	r, saved := &a.record, a.beforeApply.plan
	if r.Destroying() || r.apply.stage == unverified { // the run that follows the latter makes them
		return false
	}
	r.closeAudit(string(Applied))
	if !a.appliesPart && (saved == nil || !differs(saved.References, a.seen.Observed.References)) {
		r.unchecked = a.achievement()
	}
	a.unsaved = true
	return true
}

// achievement is equal for runs with the same inputs and the same state.
func (a *ActiveRun) achievement() string {
	mark := a.record.custody.mark
	return digest.Text(a.aim(), a.seen.Observed.References, mark.Lineage, strconv.FormatUint(mark.Serial, 10))
}

// OnlyChecks reports a retry of a run that has applied the same inputs whole, and whose checks have not
// passed. It makes no plan, which could have changes again.
func (a *ActiveRun) OnlyChecks() bool {
	r := a.record
	return a.request.Trigger.repeats() && r.unchecked == a.achievement() && r.apply.stage == incomplete && r.goal == converge && r.plan == nil
}

// Checked concludes such a run.
func (a *ActiveRun) Checked(now time.Time) {
	a.record.editLatest(func(run *RunSummary) { run.Changes = a.record.facts.Changes })
	a.inSync(Applied, "the last apply has now passed its checks", now)
}
