package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/workspace"
)

// planMode says where a run's plan comes from.
type planMode int

const (
	planAnew planMode = iota
	// applySaved restores the approved plan.
	applySaved
	// planAndCompare plans again, since the source has moved. The approval stands if the changes are equal.
	planAndCompare
)

// ActiveRun is a record during a run. Its methods are the run's events, in the order in which they
// happen: Resolved, Fetched, Installed, Examined, Vet, Initialised, Planned, Judged, Confirm, StartApply,
// ApplyEnded, Verify, AwaitChecks, Applied, and End.
type ActiveRun struct {
	record Record
	// before and beforeApply are the record as it was at Begin and at StartApply.
	before, beforeApply Record
	// unsaved is set by an event that a crash must not undo.
	unsaved bool

	request Request
	seen    Observation
	mode    planMode
	refusal string
	redact  func(string) string

	// unrestored is why the workspace may have a state in its backups that it lacks here.
	unrestored string

	inputs   Inputs
	basis    Basis
	proposal Proposal
	// allowed is set by the gates, and confirmed by the last check before the apply.
	allowed, confirmed bool
	// appliesPart is set once the apply of a partial plan has started.
	appliesPart bool

	// outcome, leaves, retryAt and held are set by the event that concludes the run.
	outcome  Outcome
	leaves   bool
	retryAt  time.Time
	held     Reason
	warnings []string
}

// Begin starts the run that Decide has asked for. setBy is who set its annotation. If the run before
// it has crashed, crash says so.
func (r Record) Begin(request Request, seen Observation, setBy string, now time.Time) (a *ActiveRun, crash Outcome) {
	a = &ActiveRun{before: r, request: request, seen: seen}
	if request.approved {
		a.mode = applySaved
	}
	since := r.Latest().Number + 1
	if r.Unfinished() || r.toBeRepeated() || r.next.owed || seen.AwaitsStart {
		since = cmp.Or(r.work.Since, r.Latest().Number, since)
	}
	if request.Annotation == Run && r.work.Value != digest.Text(request.value) {
		r.tries.Failed = 0 // a person has asked for another try
	}
	r.work = work{Since: since, Annotation: request.Annotation, Value: digest.Text(request.value), Observed: seen.Observed, CrashedRevision: r.crashedRevision()}
	// Should this run crash or only plan, the change that it covers must not be forgotten.
	r.next.owed = r.owesRun(seen, now)
	if r.Unfinished() {
		crash = r.closeCrashedRun(seen, now)
	}
	r.closeAudit(string(Interrupted)) // of a command that was killed
	r.aimAt(request, seen)
	r.rejection, r.facts.Fingerprint = r.rejection.asked(request), cmp.Or(seen.Fingerprint, r.facts.Fingerprint)
	if seen.UID != "" {
		r.facts.HadKeys = seen.HasKeys
	}
	r.outcome, r.outage = a.planning(), Outage{}
	summary := RunSummary{Trigger: request.Trigger, SetBy: setBy, PlanOnly: request.planOnly, Started: now, Outcome: r.outcome}
	a.record = r
	if summary.Operation = a.kind(); request.approved {
		summary.User, summary.Operation = r.plan.Approver.User, cmp.Or(r.plan.Kind, summary.Operation)
	}
	a.record.addRun(summary)
	return a, crash
}

func (r *Record) aimAt(request Request, seen Observation) {
	switch request.Trigger {
	case ByDestroy, ByDeletion:
		r.setGoal(destroy)
	case ByPlan, ByRun:
		r.setGoal(converge)
	case ByOneOff:
		r.goal, r.plan, r.operation = oneOff, nil, seen.OneOff.Operation
	default:
		if r.plan == nil { // its request was withdrawn or has gone
			r.endOneOff()
		}
	}
}

func (a *ActiveRun) planning() Outcome {
	return Outcome{Planning, Reason(a.request.Trigger), "a run is under way"}
}

// ExpectsApply reports a run for an approved plan, in a workspace that has not changed since.
func (a *ActiveRun) ExpectsApply() bool {
	return a.mode == applySaved && a.before.changeIn(a.seen) == ""
}

// AppliedRevision is the revision to destroy from if the source no longer has the configuration.
// It is empty unless the run is to destroy.
func (a *ActiveRun) AppliedRevision() string {
	if !a.record.Destroying() {
		return ""
	}
	return a.record.facts.AppliedRevision
}

// Unhindered shows the run as Applying from its start. It is for an approved plan that no window or other
// workspace is known to hold back.
func (a *ActiveRun) Unhindered() {
	a.record.outcome = Outcome{Applying, Reason(a.request.Trigger), fmt.Sprintf("plan %s is approved, and is checked once more before it is applied", a.record.plan.ID)}
}

// owesRun reports that a run which could apply is due or pending, whatever the annotations ask.
func (r Record) owesRun(seen Observation, now time.Time) bool {
	if trigger := r.unasked(seen, now); trigger != "" && !trigger.repeats() {
		return true
	}
	// What is left of a one-off plan gives no right to apply the whole configuration.
	return r.next.owed || !r.Latest().PlanOnly && r.goal != oneOff && (r.Unfinished() || r.toBeRepeated())
}

// closeCrashedRun ends the record of a run whose agent died.
func (r *Record) closeCrashedRun(seen Observation, now time.Time) Outcome {
	outcome := Outcome{Failed, Interrupted, fmt.Sprintf("run %d was cut off before it changed anything", r.Latest().Number)}
	if r.Latest().Outcome.Phase == Applying {
		outcome.Message = fmt.Sprintf("run %d was cut off after its apply", r.Latest().Number)
	}
	if r.apply.stage == inFlight {
		outcome.Message = fmt.Sprintf("run %d was cut off during its apply", r.Latest().Number)
		r.apply.stage = cutOff
	}
	if seen.MemoryOfCrash != "" {
		outcome.Reason, outcome.Message = OutOfMemory, outcome.Message+": "+seen.MemoryOfCrash
	}
	r.closeAudit(string(outcome.Reason))
	r.editLatest(func(run *RunSummary) { run.Ended, run.Outcome = now, outcome })
	return outcome
}

// Record returns the record as it stands.
func (a *ActiveRun) Record() Record { return a.record }

// Number is the run's.
func (a *ActiveRun) Number() int { return a.record.Latest().Number }

// MustSave reports, once, that the record has to be stored before the run goes on.
func (a *ActiveRun) MustSave() bool {
	unsaved := a.unsaved
	a.unsaved = false
	return unsaved
}

// Concluded reports that the run's outcome is settled, so that it has nothing left to plan or apply.
func (a *ActiveRun) Concluded() bool { return a.outcome.Phase != "" }

// Stepped notes how long a step took.
func (a *ActiveRun) Stepped(name string, took time.Duration) {
	a.record.editLatest(func(run *RunSummary) {
		run.Steps = append(slices.Clip(run.Steps), Step{name, took.Round(time.Millisecond).Seconds()})
	})
}

// Registered notes the dependencies that have been told of this workspace.
func (a *ActiveRun) Registered(dependsOn []string) { a.record.facts.DependsOn = dependsOn }

// Resolved notes the revision of a remote source. A cancel after a crash has to know which one it withdraws.
func (a *ActiveRun) Resolved(revision string) {
	observed := &a.record.work.Observed
	a.unsaved = a.unsaved || revision != cmp.Or(observed.Revision, a.before.facts.Observed.Revision)
	observed.Revision = revision
	a.record.editLatest(func(run *RunSummary) { run.Revision = revision })
}

func (a *ActiveRun) revision() string { return a.record.Latest().Revision }

func (a *ActiveRun) plannedRevision() string { return cmp.Or(a.inputs.Revision, a.revision()) }

// StoredDiff notes where the plan's diff is. The zero Blob means that it could not be stored.
func (a *ActiveRun) StoredDiff(diff Blob) { a.record.facts.Diff = diff }

// StoredOutputs notes where the outputs are.
func (a *ActiveRun) StoredOutputs(outputs Blob) { a.record.facts.Outputs = outputs }

// Warn adds to the run's message something that went wrong and did not stop it.
func (a *ActiveRun) Warn(warning string) {
	if !slices.Contains(a.warnings, warning) {
		a.warnings = append(a.warnings, warning)
	}
}

// Hold concludes a run that must wait for other workspaces.
func (a *ActiveRun) Hold(reason Reason, message string) {
	a.held = reason
	a.conclude(Waiting, reason, message)
}

func (a *ActiveRun) conclude(phase Phase, reason Reason, message string) {
	if a.refusal != "" {
		reason, message = PlanStale, a.refusal+"; "+message
	}
	a.outcome = Outcome{phase, reason, message}
}

// forbidApply makes this run, and any retry of it, only plan.
func (a *ActiveRun) forbidApply() {
	a.request.planOnly = true
	a.record.editLatest(func(run *RunSummary) { run.PlanOnly = true })
}

// inSync concludes a run after which nothing is left to apply.
func (a *ActiveRun) inSync(reason Reason, message string, now time.Time) {
	r := &a.record
	if r.Partial() {
		r.facts.ReadySince = now
	}
	r.plan, r.apply, r.facts.SyncedInputs = nil, r.apply.orphans(), a.inputs.Digest
	r.rejection, r.tries.Failed, r.facts.AppliedRevision, r.unchecked = rejection{}, 0, a.plannedRevision(), ""
	if r.endOneOff(); !r.Destroying() {
		a.conclude(InSync, reason, message)
		return
	}
	if reason == NoChanges {
		message = "there was nothing to destroy"
	}
	advice := "nothing runs until someone asks with " + a.seen.Name.annotate(Run, fmt.Sprint("after-", a.Number()))
	if r.Deleting() {
		advice = "remove its history with " + a.seen.Name.command("forget")
	}
	r.goal, r.facts.SyncedInputs = stayDestroyed, ""
	a.conclude(Destroyed, reason, message+"; "+advice)
}

// HasOutputs is false while the first apply is still to come, and after one that did not complete.
// inState reports that the state has any.
func (a *ActiveRun) HasOutputs(inState bool) bool {
	return !a.record.Partial() && (inState || a.outcome.Phase == InSync || a.outcome.Phase == Destroyed)
}

// defersARun reports a run that only plans, ahead of one that was due and could apply.
func (a *ActiveRun) defersARun() bool {
	return a.record.next.owed && a.request.planOnly && a.seen.Settings.ApplyPolicy == workspace.Automatic && a.record.goal == converge
}

// Ending is how a run's steps ended.
type Ending struct {
	// Failure is nil if they all succeeded.
	Failure *Failure
	// Signalled reports that the agent was told to stop.
	Signalled bool
	// Tidy makes a message fit for the status.
	Tidy func(Outcome) Outcome
}

// End returns the record with the run's outcome, and with when the next run is due.
func (a *ActiveRun) End(ending Ending, now time.Time) Record {
	r := &a.record
	outcome := ending.Tidy(a.finalOutcome(ending.Failure))
	if r.Destroyed() && outcome.Phase != Destroyed { // its outputs are still to be withdrawn
		r.goal = destroy
	}
	a.endApply(outcome, ending.Signalled)
	r.editLatest(func(run *RunSummary) { run.Ended, run.Outcome = now, outcome })
	r.outcome, r.leaves, r.next.retryAt, r.next.held = outcome, a.leaves && ending.Failure == nil, a.retryAt, a.held
	r.takeAsSeen(a.seen, a.observed(outcome), r.Latest().Started)
	r.facts.Scope = a.scope()
	if ending.Failure != nil && errors.As(ending.Failure, new(lateProblem)) {
		r.facts.Observed.Files = "" // the files that it read may be back before anyone looks again
	}
	switch {
	case outcome.Reason == Cancelled:
		if cancel, found := errors.AsType[*CancelError](ending.Failure); found {
			r.ledger = r.ledger.answer(Cancel, cancel.value)
		}
		r.ledger = r.ledger.answer(a.request.Annotation, a.request.value)
		r.endCancelled(outcome, a.seen, now)
	case ending.Failure != nil && (ending.Signalled || outcome.Phase != Failed):
		a.handOver(now)
	default:
		r.answerApproval()
		r.ledger = r.ledger.answer(a.request.Annotation, a.request.value)
		r.next.owed = a.defersARun() && !a.leaves
		a.countFailure(now)
	}
	return *r
}

// endApply closes what an apply has left open. A one-off plan is applied once, whatever came of it.
func (a *ActiveRun) endApply(outcome Outcome, signalled bool) {
	r := &a.record
	if r.apply.stage == inFlight {
		r.apply.stage = cutOff
	}
	if r.audit.Open.Action == AuditApply && (signalled || outcome.Reason == Cancelled) {
		r.tries.Failed-- // it was stopped, and has not failed
	}
	r.closeAudit(string(outcome.Reason))
	if r.goal == oneOff && r.plan == nil {
		r.endOneOff()
	}
}

func (a *ActiveRun) finalOutcome(failure *Failure) Outcome {
	outcome := a.outcome
	if failure != nil {
		outcome = Outcome{Failed, failure.Reason, failure.Error()}
	}
	switch outcome.Reason {
	case SuspendRequested:
		outcome.Phase = Suspended
	case Superseded:
		outcome.Phase = Waiting
	default:
	}
	if len(a.warnings) > 0 {
		outcome.Message += warningSeparator + strings.Join(a.warnings, "; ")
	}
	return outcome
}

// observed returns the inputs that the run has dealt with. A run that never learnt the source's revision keeps the
// previous one, unless it was cancelled: see AwaitsRevision.
func (a *ActiveRun) observed(outcome Outcome) Observed {
	observed := a.record.work.Observed
	if a.seen.Source != "" && outcome.Reason != Cancelled {
		observed.Revision = cmp.Or(observed.Revision, a.before.facts.Observed.Revision)
	}
	return observed
}

// handOver leaves the work of a run that was stopped, suspended or superseded to the next one. Its
// annotation stays new, and an approval that still stands stays unanswered.
func (a *ActiveRun) handOver(now time.Time) {
	r := &a.record
	r.suspended = r.outcome.Phase == Suspended
	if !r.approved() {
		r.answerApproval()
	}
	if a.request.planOnly || r.goal == oneOff {
		r.next.retryAt = now
	} else {
		r.next.owed = true
	}
}

func (a *ActiveRun) countFailure(now time.Time) {
	r := &a.record
	switch {
	case a.held != "" && !r.Latest().Planned() && r.outcome.Phase != Failed:
	case r.outcome.Phase != Failed:
		r.next.failures, r.facts.LastSuccess = 0, now
	case r.outcome.Reason.Retried():
		r.next.failures++
		r.next.retryAt = now.Add(backOff(r.next.failures, a.seen.Name, now))
	}
}

// IsNews reports whether the ended run applied something, or changed the phase, the reason of a failure, the saved
// plan or the drift. A superseded run is never news.
func (a *ActiveRun) IsNews() bool {
	was, is := a.before, a.record
	planID := func(r Record) string { return cmp.Or(r.plan, &SavedPlan{}).ID }
	switch {
	case is.outcome.Reason == Applied || a.appliesPart && is.outcome.Reason == PartiallyApplied:
		return true
	case is.outcome.Reason == Superseded:
		return false
	case is.outcome.Phase == Failed:
		return was.shownOutcome().Phase != Failed || was.shownOutcome().Reason != is.outcome.Reason
	default:
		return was.shownOutcome().Phase != is.outcome.Phase || planID(was) != planID(is) || !slices.Equal(was.facts.Drifted, is.facts.Drifted)
	}
}

const (
	firstRetry = 10 * time.Second
	lastRetry  = 10 * time.Minute
)

// backOff doubles with each failure in a row, less up to a fifth so that workspaces drift apart.
func backOff(failures int, name Name, now time.Time) time.Duration {
	wait, jitter := min(firstRetry<<min(failures-1, 10), lastRetry), fnv.New64a()
	_, _ = fmt.Fprint(jitter, name, now.UnixNano()) // a hash takes every write
	return wait - time.Duration(jitter.Sum64()%uint64(wait/5))
}
