package lifecycle

import (
	"fmt"
	"time"

	"github.com/tfagent/tfagent/workspace"
)

// Action is a gate's answer. A later one outranks an earlier one.
type Action int

// The actions.
const (
	Allow Action = iota
	// Wait holds the plan until a time, and Hold until other workspaces have moved.
	Wait
	Hold
	RequireApproval
	Deny
	// Report shows the changes and keeps no plan.
	Report
)

// Verdict is an action with its grounds.
type Verdict struct {
	Action  Action
	Reason  Reason
	Message string
	// Until is when time alone may change the answer, or zero.
	Until time.Time
}

// Consent is what the gates need to know of a run.
type Consent struct {
	// Approved reports that a person has approved exactly this plan.
	Approved bool
	// Overridden is set if the approval also asks to pass windows, dependencies and rollouts.
	Overridden      bool
	Destroy, OneOff bool
	// InAdvance is set if deletionPolicy stands for the approval of a destroy.
	InAdvance bool
	// Doubt is why it does not, or why a first apply may create what exists under another name.
	Doubt string
	// Unrestored is why a first apply may create what a state in the backups has.
	Unrestored string
	// Recovers is set if tfagent has added imports of lost resources to the plan, or had to leave one out for now.
	Recovers bool
	// Rejected is set if a person has declined exactly this plan, and Declined if any of the same inputs.
	Rejected, Declined bool
	// FailedApplies counts the failed applies of the same inputs. ReplacesAgain is set if an apply has already started
	// with the same -replace flags.
	FailedApplies int
	ReplacesAgain bool
	// PlanOnly reports a run that was asked only to plan.
	PlanOnly bool
	// Review is why the changes need approval because the state is in doubt, or empty.
	Review Reason
}

// Consent describes the run to the gates.
func (a *ActiveRun) Consent() Consent {
	r := a.record
	consent := Consent{
		Approved: a.mode != planAnew, Overridden: r.Overridden(a.seen), Destroy: r.Destroying(), OneOff: r.goal == oneOff, PlanOnly: a.request.planOnly,
		Review: r.review, FailedApplies: a.failedApplies(), ReplacesAgain: r.tries.Replaced != "" && r.tries.Replaced == a.inputs.Flags.replacements(),
		Declined: r.goal == converge && r.rejection.Plan != "", Unrestored: a.unrestored, Recovers: a.proposal.Recovers,
	}
	consent.Rejected = consent.Declined && !consent.Approved && r.rejection.Changes != "" && r.rejection.Changes == a.proposal.Digest
	if consent.Review == "" && r.CutOff().Run != 0 {
		consent.Review = Interrupted
	}
	if r.Deleting() {
		consent.Doubt = r.doubtOfDeletion()
		consent.InAdvance = consent.Doubt == ""
	} else if r.NeedsComparing() {
		consent.Doubt = r.likeness.Why
	}
	return consent
}

// Overridden reports an approved plan that may pass windows, dependencies and rollouts.
func (r Record) Overridden(seen Observation) bool {
	return r.approved() && r.plan.Overridden && seen.Settings.OverridePolicy == workspace.Allow
}

// heldSeparator stands between what is held and why.
const heldSeparator = " is held: "

// Judged takes the gates' verdict. After Allow the run goes on to Confirm, and after RequireApproval
// to Saved and AwaitApproval. Any other verdict concludes it, and Deny is an error. A saved plan that
// is repeated stays until its apply starts, so that it can still be rejected.
func (a *ActiveRun) Judged(verdict Verdict) error {
	if verdict.Action > RequireApproval && a.mode == planAnew {
		a.record.plan = nil
		a.record.editLatest(func(run *RunSummary) { run.Plan = "" })
	}
	a.allowed = verdict.Action == Allow
	switch verdict.Action {
	case Allow, RequireApproval:
	case Wait:
		a.retryAt = verdict.Until
		a.conclude(Waiting, verdict.Reason, a.describeHeld()+heldSeparator+verdict.Message)
	case Hold:
		a.Hold(verdict.Reason, a.describeHeld()+heldSeparator+verdict.Message)
	case Deny:
		a.record.abandonGoal()
		return Fail(verdict.Reason, "%s is denied: %s", a.proposal.describe(), verdict.Message)
	case Report:
		a.report(verdict.Reason)
	}
	return nil
}

func (a *ActiveRun) describeHeld() string {
	switch plan := a.record.plan; {
	case plan == nil || !plan.Approved:
		return a.proposal.describe()
	case a.record.override != "" && !plan.Overridden:
		a.Warn("the override does not count, since overridePolicy is Deny")
	}
	return fmt.Sprintf("plan %s of %s, approved%s,", a.record.plan.ID, a.proposal.describe(), Signature{User: a.record.plan.Approver.User}.describe())
}

func (a *ActiveRun) report(reason Reason) {
	if a.leaves = reason == Rejected; a.leaves {
		a.conclude(Drifted, Rejected, a.record.rejection.describe(a.seen.Name))
		return
	}
	if reason = ConfigurationChanged; len(a.proposal.Drifted) > 0 {
		reason = DriftDetected
	}
	a.conclude(Drifted, reason, a.proposal.describe()+" is not applied, since applyPolicy is Never")
}

// SavesHeldPlan reports a plan that is held under Automatic, and needs an ID for `approve --now` to name.
func (a *ActiveRun) SavesHeldPlan() bool {
	return a.mode == planAnew && a.outcome.Phase == Waiting && a.seen.Settings.OverridePolicy == workspace.Allow
}
