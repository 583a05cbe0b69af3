package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/workspace"
)

// Signature is who decided, and why.
type Signature struct {
	User string `json:"user"`
	// Verified is set if an admission policy vouches for User.
	Verified bool   `json:"verified"`
	Reason   string `json:"reason"`
}

func (s Signature) describe() (text string) {
	if s.User != "" {
		text = " by " + s.User
	}
	if s.Reason != "" {
		text += fmt.Sprintf(" (%s)", s.Reason)
	}
	return text
}

// Signing is the value of the signs annotation for a decision about a plan, such as approve=ID.
func Signing(decision Annotation, plan string) string {
	return decision.Short() + "=" + plan
}

// signed holds the digests of the annotations that sign, as they were last seen.
type signed struct {
	User   string `json:"user,omitempty"`
	Reason string `json:"reason,omitempty"`
	Signs  string `json:"signs,omitempty"`
}

func signedIn(seen Observation) signed {
	of := func(annotation Annotation) string {
		if seen.Annotations[annotation] == "" {
			return ""
		}
		return digest.Text(seen.Annotations[annotation])
	}
	return signed{of(ApprovedBy), of(Why), of(Signs)}
}

// approvalIn identifies an approval together with the name beside it.
func approvalIn(seen Observation) string {
	return digest.Text(seen.Annotations[Approve], seen.Annotations[ApprovedBy])
}

// signature leaves out a name or a reason that is only left over from an earlier decision.
func (r Record) signature(seen Observation, decision Annotation) (s Signature) {
	signs, plan := seen.Annotations[Signs], seen.Annotations[decision]
	was, is := r.signed, signedIn(seen)
	named := signs == Signing(decision, plan) || decision == Approve && signs == Signing(Override, plan)
	forAnother := signs != "" && is.Signs != was.Signs
	if named || seen.Verified || !forAnother && is.User != was.User {
		s.User = seen.Annotations[ApprovedBy]
	}
	if named || !forAnother && is.Reason != was.Reason {
		s.Reason = seen.Annotations[Why]
	}
	if decision != Reject && r.contested == approvalIn(seen) {
		s.User = ""
	}
	s.Verified = seen.Verified && s.User != ""
	return s
}

// AsksDecision reports an approval, a rejection or an override that has not been taken.
func (r Record) AsksDecision(seen Observation) bool {
	return len(r.plansDecided(seen)) > 0
}

// plansDecided returns the plan IDs that new approve, reject and override annotations name. With more than one,
// the single approved-by name cannot be trusted for any of them.
func (r Record) plansDecided(seen Observation) (plans []string) {
	for _, decision := range decisions {
		if plan := seen.Annotations[decision]; r.asks(seen, decision) && !slices.Contains(plans, plan) {
			plans = append(plans, plan)
		}
	}
	return plans
}

// noteSignature remembers the approved-by, reason and signs annotations, so that a later decision does not inherit
// them. It reports whether the record changed.
func (r *Record) noteSignature(seen Observation) bool {
	is := signedIn(seen)
	if is == r.signed || is == (signed{}) && seen.UID == "" || r.AsksDecision(seen) {
		return false
	}
	r.signed = is
	return true
}

// approve marks the waiting plan as approved if the annotation is its ID, and otherwise says which one waits.
func (r *Record) approve(seen Observation, now time.Time) (accepted bool) {
	value := seen.Annotations[Approve]
	if r.plan == nil || r.plan.ID != value {
		r.refuseDecision(seen, Approve, "applied")
		return false
	}
	plan := *r.plan
	plan.Approved, plan.ApprovedOn, plan.Approver = true, seen.UID, r.signature(seen, Approve)
	r.plan, r.approval, r.ledger = &plan, value, r.ledger.spend(Approve, value)
	r.addToAudit(plan.entry(AuditApprove, plan.Approver, string(Approved), now))
	return true
}

// takeOverride lets the saved plan pass what holds it, once it is approved. It reports whether that
// has answered the annotation already.
func (r *Record) takeOverride(seen Observation, now time.Time) (answered bool) {
	value := seen.Annotations[Override]
	if r.plan == nil || r.plan.ID != value {
		r.answer(seen, Override) // an approval beside it has said why
		return true
	}
	plan, result := *r.plan, "Allowed"
	if plan.Overridden = seen.Settings.OverridePolicy == workspace.Allow; !plan.Overridden {
		result = string(PolicyDenied)
	}
	r.plan = &plan
	r.addToAudit(plan.entry(AuditOverride, r.signature(seen, Override), result, now))
	if !plan.Approved {
		r.answer(seen, Override)
		return true
	}
	r.override, r.ledger = value, r.ledger.spend(Override, value)
	return false
}

// refuseDecision answers an annotation that names another plan than the saved one.
func (r *Record) refuseDecision(seen Observation, decision Annotation, verb string) {
	r.answer(seen, decision)
	waits := "no plan awaits approval"
	if r.plan != nil && !r.plan.Approved {
		waits = "the plan that awaits approval is " + r.plan.ID
	}
	refusal := fmt.Sprintf("plan %.40q is unknown, used or replaced, so nothing was %s: %s", seen.Annotations[decision], verb, waits)
	if last := r.Latest().Outcome; last.Phase == Failed {
		refusal += "; the last run failed: " + last.Message
	}
	r.refuse(PlanStale, refusal)
}

// refuse says why a request changed nothing, and leaves the phase as it is.
func (r *Record) refuse(reason Reason, message string) {
	r.outcome = Outcome{cmp.Or(r.outcome.Phase, Waiting), reason, message}
}

// rejection is a plan that a person has declined. It holds for as long as the inputs are the same.
type rejection struct {
	Plan   string    `json:"plan"`
	By     Signature `json:"by"`
	Inputs Basis     `json:"inputs"`
	// Changes is the digest of what it would do, until someone asks to see it again.
	Changes string `json:"changes,omitempty"`
	// Queued is the digest of a run annotation that may be older than the rejection, and so does not lift it.
	Queued string `json:"queued,omitempty"`
}

func (j rejection) describe(name Name) string {
	return fmt.Sprintf("plan %s was rejected%s, and is not proposed again until its inputs change or someone runs %s", j.Plan, j.By.describe(), name.command("plan"))
}

// asked returns what is left of a rejection once a person has asked for a run.
func (j rejection) asked(request Request) rejection {
	switch {
	case request.Annotation == Run && digest.Text(request.value) != j.Queued:
		return rejection{}
	case request.Annotation == Run || request.Annotation == Plan:
		j.Changes = ""
	}
	return j
}

// reject declines the saved plan, if the annotation is its ID. An approval does not stand against it.
func (r *Record) reject(seen Observation, now time.Time) {
	if r.plan == nil || r.plan.ID != seen.Annotations[Reject] {
		r.refuseDecision(seen, Reject, "rejected")
		return
	}
	plan, by := *r.plan, r.signature(seen, Reject)
	r.addToAudit(plan.entry(AuditReject, by, string(Rejected), now))
	r.answerApproval()
	for _, decision := range []Annotation{Reject, Approve, Override} {
		if seen.Annotations[decision] == plan.ID {
			r.answer(seen, decision)
		}
	}
	message := fmt.Sprintf("plan %s (%s) was rejected%s", plan.ID, plan.Kind, by.describe())
	if r.Deleting() {
		message += ", so the state is kept: create the ConfigMap again to go on, or run " + seen.Name.command("forget")
	} else if r.goal == converge {
		r.rejection = rejection{Plan: plan.ID, By: by, Inputs: plan.Basis, Changes: plan.Changes, Queued: digest.Text(seen.Annotations[Run])}
		message = r.rejection.describe(seen.Name)
	}
	r.dropWorkOn(plan, now)
	r.abandonGoal()
	r.outcome, r.leaves = Outcome{Drifted, Rejected, message}, true
}

// dropWorkOn drops the retries of a rejected plan. A run that is owed for a change not yet planned stays due,
// unless the plan was a destroy or a one-off.
func (r *Record) dropWorkOn(plan SavedPlan, now time.Time) {
	if r.Unfinished() {
		r.closeCrashedRun(Observation{}, now)
		r.next.retryAt = now
	}
	if r.Latest().Plan == plan.ID {
		r.next.retryAt, r.next.held = time.Time{}, ""
	}
	if r.goal != converge { // nobody asked for an ordinary apply
		r.next.owed = false
		r.editLatest(func(run *RunSummary) { run.PlanOnly = true })
	}
}
