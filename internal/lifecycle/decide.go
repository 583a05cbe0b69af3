package lifecycle

import (
	"strings"
	"time"
)

// Request is a run that is due.
type Request struct {
	Trigger Trigger
	// Annotation is set if a person asked for the run.
	Annotation Annotation
	value      string
	// approved is set if the run is to apply the approved plan, and planOnly if it may not apply.
	approved, planOnly bool
}

// Decision is what to do about an observation.
type Decision struct {
	// Save is set if the record has changed in a way that must be stored before anything else
	// happens. An approval that was only accepted is stored by the run that it starts.
	Save bool
	// Answered is set if someone got an answer, which must be told.
	Answered bool
	// PassedOver is set if the record has moved to a new revision that needs no run.
	PassedOver bool
	// Run is nil if none is due.
	Run *Request
}

// Decide answers the annotations that need no engine, and says which run is due. commanded is set for
// `tfagent run`, which needs no trigger.
func (r Record) Decide(seen Observation, now time.Time, commanded bool) (Record, Decision) {
	var d Decision
	if r.move != (Move{}) {
		return r, d
	}
	if r.AwaitsRevision() && seen.Observed.Revision != "" {
		r.facts.Observed.Revision, d.Save = seen.Observed.Revision, true
	}
	if r.followConfigMap(seen, now) {
		d.Save = true
	}
	if r.asks(seen, Cancel) {
		d.Save, d.Answered = true, r.cancel(seen, now, commanded)
	}
	if r.AwaitsRevision() {
		seen.Observed.Revision = "" // a poll from before the cancel may lack a commit that the run would have had
	}
	// A Secret or a dependency that comes or goes does not bring back the work that was cancelled.
	if was, is := &r.facts.Observed, &seen.Observed; r.restsCancelled() && is.Unresolved {
		is.References = was.References
	} else if r.restsCancelled() && was.Unresolved && seen.Problem == nil {
		was.References, was.Unresolved, d.Save = is.References, false, true
	}
	if d.PassedOver = r.passOver(seen); d.PassedOver {
		d.Save = true
	}
	r.takeDecisions(seen, now, &d)
	noted := r.noteWithoutRun(seen)
	request, isDue := r.due(seen, now, commanded)
	if !isDue && r.noteWhyHeld(seen) {
		noted = true
	}
	d.Save = d.Save || d.Answered || noted

	// After an answer no run starts in this pass, so that the answer can be read in the status. A run that an
	// annotation asks for, or that recovers from a crash, starts anyway.
	if isDue && !seen.Reassigned && (!d.Answered || request.Annotation != "" || r.Unfinished()) {
		d.Run = &request
	}
	return r, d
}

// takeDecisions takes what people have said of the saved plan.
func (r *Record) takeDecisions(seen Observation, now time.Time, d *Decision) {
	decides := r.AsksDecision(seen)
	if len(r.plansDecided(seen)) > 1 {
		seen.Verified, r.contested = false, approvalIn(seen)
	}
	// A withdrawal comes before an approval, since nothing tells which of the two was set first.
	if r.asks(seen, Reject) {
		r.reject(seen, now)
		d.Answered = true
	}
	if r.refuseOneOff(seen) {
		d.Answered = true
	}
	if r.withdraw(seen, now) || r.suspended != seen.Suspend {
		r.suspended, d.Save = seen.Suspend, true
	}
	// Approvals are answered in turn, so that the status ends with the latest.
	if !r.suspended && r.approval == "" && r.asks(seen, Approve) && !r.approve(seen, now) {
		d.Answered = true
	}
	if !r.suspended && r.override == "" && r.asks(seen, Override) && r.takeOverride(seen, now) {
		d.Save = true
	}
	if r.denyUnderNever(seen, now) {
		d.Answered = true
	}
	if r.noteSignature(seen) && !decides {
		d.Save = true
	}
}

// noteWithoutRun updates the parts of the record that need no run, and reports whether any changed.
func (r *Record) noteWithoutRun(seen Observation) (changed bool) {
	changed = r.noteLikeness(seen.Likeness)
	// A rename must be noticed though no run has stored this: under an older release, or during a suspension.
	if was := r.facts.Fingerprint; (was == "" || r.suspended) && seen.Fingerprint != "" && seen.Fingerprint != was && r.HasState() {
		r.facts.Fingerprint, changed = seen.Fingerprint, true
	}
	for _, annotation := range []Annotation{Destroy, Plan, OneOff} {
		if r.Destroyed() && !r.suspended && r.asks(seen, annotation) {
			r.answer(seen, annotation)
			changed = true
		}
	}
	if down := !r.outage.Since.IsZero(); down && (seen.Poll.Reachable || seen.Source == "") || !down && !seen.Poll.Outage.Since.IsZero() {
		r.outage, changed = seen.Poll.Outage, true
	}
	problem := seen.Poll.Forge
	if seen.Settings != nil && seen.Settings.PullRequests == nil && !seen.Unreadable {
		problem = new("")
	}
	if problem != nil && *problem != r.facts.ForgeProblem && len(r.runs) > 0 {
		r.facts.ForgeProblem, changed = *problem, true
	}
	return changed
}

// noteWhyHeld keeps the message of a held run current, and reports whether it changed.
func (r *Record) noteWhyHeld(seen Observation) bool {
	lead, because, isHeld := strings.Cut(r.outcome.Message, heldSeparator)
	if !isHeld || r.next.held == "" || r.outcome.Reason != r.next.held || seen.HeldBecause == "" || seen.HeldBecause == because {
		return false
	}
	r.outcome.Message = lead + heldSeparator + seen.HeldBecause
	return true
}

func (r Record) due(seen Observation, now time.Time, commanded bool) (Request, bool) {
	switch {
	case r.suspended || !r.deletion.Since.IsZero() && !seen.Kept:
		return Request{}, false
	case !r.deletion.Since.IsZero() && !r.Destroying():
		return Request{Trigger: ByDeletion}, r.Deleting() && !now.Before(r.destroyTime())
	case r.approved() && r.approval+r.override != "":
		return Request{Trigger: ByApproval, Annotation: Approve, approved: true}, true
	}
	for _, request := range runRequests {
		if r.asks(seen, request.Annotation) && (!r.Destroyed() || request.Annotation == Run) {
			request.value = seen.Annotations[request.Annotation]
			return request, true
		}
	}
	trigger := r.unasked(seen, now)
	if commanded {
		trigger = ByCommand
	}
	if trigger == "" || r.Destroyed() {
		return Request{}, false
	}
	return Request{Trigger: trigger, approved: r.approved(), planOnly: trigger.repeats() && r.Latest().PlanOnly}, true
}

// unasked returns the trigger that is due without an annotation, if any.
func (r Record) unasked(seen Observation, now time.Time) Trigger {
	passed := func(t time.Time) bool { return !t.IsZero() && !now.Before(t) }
	switch change := r.changeIn(seen); {
	case change != "":
		return change
	case seen.Poll.Failed && r.next.retryAt.IsZero() && r.Latest().Outcome.Reason != Cancelled:
		return ByRevision
	case passed(r.next.schedule):
		return BySchedule
	case r.Unfinished():
		return ByRecovery
	case r.next.owed:
		return ByDeferral
	case passed(r.next.retryAt):
		return ByRetry
	case r.next.held != "" && seen.Released:
		return ByRelease
	}
	return ""
}

// changeIn names what has moved since the last run that ended, if anything has.
func (r Record) changeIn(seen Observation) Trigger {
	was, is := r.facts.Observed, seen.Observed
	switch {
	case len(r.runs) == 0:
		return ByFirstSeen
	case is.Files != was.Files:
		return ByChange
	case is.References != was.References:
		return ByInputs
	case is.Revision != "" && is.Revision != was.Revision:
		return ByRevision
	}
	return ""
}

// Behind is true from a change until the end of the run that it starts. Of a workspace that runs with
// --dir, others can see only the annotation.
func (r Record) Behind(seen Observation) bool {
	return r.asks(seen, Run) || !r.facts.FromDir && r.changeIn(seen) != ""
}
