package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/workspace"
)

// cancelledRun is the number in a cancel annotation, or -1. Text after a dash only makes the value new.
func cancelledRun(value string) int {
	text, _, _ := strings.Cut(value, "-")
	number, err := strconv.Atoi(text)
	if err != nil {
		return -1
	}
	return number
}

// isLatestWork reports the number of the latest run, or of an earlier one that it retries.
func (r Record) isLatestWork(number int) bool {
	latest := r.Latest().Number
	return number <= latest && number >= cmp.Or(r.work.Since, latest)
}

// hasPlanOf reports a saved plan that the run with this number made, or left waiting.
func (r Record) hasPlanOf(number int) bool {
	return r.plan != nil && number >= r.plan.Run && number <= r.Latest().Number
}

// AsksWithdrawal reports a rejection or a cancel that has not been taken.
func (r Record) AsksWithdrawal(seen Observation) bool {
	return r.asks(seen, Reject) || r.asks(seen, Cancel)
}

// cancel answers a cancel annotation between runs, and reports whether it stopped anything.
func (r *Record) cancel(seen Observation, now time.Time, commanded bool) bool {
	number, latest := cancelledRun(seen.Annotations[Cancel]), r.Latest().Number
	if r.answer(seen, Cancel); r.Deleting() {
		*r = r.CallOffDeletion(seen.Name, now)
		return true
	}
	// After a run that was superseded, the work that goes on is the change that superseded it.
	namesDueRun := number == latest+1 || r.isLatestWork(number) && (seen.AwaitsStart || r.Latest().Outcome.Reason == Superseded)
	// A cancel of the next run also cancels the pending retry or approved plan that the run would have taken up.
	if stage := r.Stage(); number == latest+1 && (stage == StagePending || stage == StageApproved) {
		number = latest
	}
	var message string
	switch {
	case namesDueRun && r.cancelDueRun(seen, now, commanded):
		message = r.Latest().Outcome.Message
	case r.Unfinished() && (r.isLatestWork(number) || r.hasPlanOf(number)):
		message = cancelledMessage(latest)
		r.closeCrashedRun(seen, now)
		r.editLatest(func(run *RunSummary) { run.Outcome = Outcome{Failed, Cancelled, message} })
		r.takeAsSeen(seen, cmp.Or(r.work.Observed, seen.Observed), now)
	case r.hasPlanOf(number):
		message = fmt.Sprintf("plan %s was discarded: set %s for a new one", r.plan.ID, Plan)
	case r.isLatestWork(number) && (r.Stage() == StagePending || r.next.owed):
		message = fmt.Sprintf("run %d will not be tried again: set %s to start another", latest, Run)
		if revision := r.crashedRevision(); revision != "" { // or it would pass for new, and start the work again
			r.facts.Observed.Revision, r.facts.Scope = revision, Scope{}
		}
	default:
		return false
	}
	if r.plan != nil && r.plan.ID == seen.Annotations[Approve] {
		r.answer(seen, Approve)
		r.answer(seen, Override)
	}
	r.answerWork(seen)
	r.endCancelled(Outcome{Failed, Cancelled, message}, seen, now)
	return true
}

// crashedRevision is the revision of a run that has crashed, until a later run reaches the source.
func (r Record) crashedRevision() string {
	switch {
	case r.work.Observed.Revision == "":
		return r.work.CrashedRevision
	case r.Unfinished():
		return r.work.Observed.Revision
	}
	return ""
}

func cancelledMessage(run int) string {
	return fmt.Sprintf("run %d was cancelled: set %s to start another", run, Run)
}

// endCancelled drops all that could bring a cancelled apply back.
func (r *Record) endCancelled(outcome Outcome, seen Observation, now time.Time) {
	if r.outcome = outcome; r.Destroyed() { // the run that would have rebuilt it never began
		r.outcome.Phase = Destroyed
	}
	r.work.CrashedRevision = ""
	if !now.Before(r.next.schedule) && !r.next.schedule.IsZero() { // it fell due before the cancel
		r.next.schedule = seen.nextSchedule(now)
	}
	r.abandonGoal()
	r.dropRepeat()
	r.answerApproval()
}

// cancelDueRun records the run that is waiting to start as cancelled. It reports false if none is.
func (r *Record) cancelDueRun(seen Observation, now time.Time, commanded bool) bool {
	trial := *r
	trial.suspended = false
	if trial.asks(seen, Approve) {
		trial.approve(seen, now)
	}
	request, isDue := trial.due(seen, now, commanded)
	if !isDue && (seen.Source == "" || !seen.AwaitsStart) {
		return false
	}
	if r.Unfinished() {
		r.closeCrashedRun(seen, now)
	}
	number := r.Latest().Number + 1
	trigger := cmp.Or(request.Trigger, ByRevision) // another replica may have seen a commit first
	r.addRun(RunSummary{Trigger: trigger, Started: now, Ended: now, Outcome: Outcome{Failed, Cancelled, cancelledMessage(number)}})
	r.work = work{Since: number, Observed: seen.Observed}
	r.work.Observed.Revision = ""
	r.answerAll(seen)
	r.takeAsSeen(seen, r.work.Observed, now)
	return true
}

// AwaitsRevision reports a run that was cancelled before it had asked the source. The next revision that
// is seen counts as cancelled with it, so the source should be asked at once.
func (r Record) AwaitsRevision() bool {
	return r.Latest().Outcome.Reason == Cancelled && r.facts.Source != "" && r.facts.Observed.Revision == ""
}

// restsCancelled reports an idle workspace whose latest run, or the retry of that run, was cancelled.
func (r Record) restsCancelled() bool {
	latest := r.Latest().Outcome
	wasToBeRepeated := latest.Phase == Waiting || latest.Phase == Failed && latest.Reason.Retried()
	return r.Stage() == StageSettled && (wasToBeRepeated || latest.Reason == Cancelled || r.outcome.Reason == Cancelled)
}

// takeAsSeen notes what a run has dealt with, so that the same change and schedule start no other.
func (r *Record) takeAsSeen(seen Observation, observed Observed, started time.Time) {
	r.facts.Observed, r.facts.Source, r.facts.Scope, r.facts.FromDir = observed, seen.Source, Scope{}, seen.FromDir
	r.next.schedule = seen.nextSchedule(started)
}

// answerWork answers the annotation that started the latest run, unless it has been set again since.
func (r *Record) answerWork(seen Observation) {
	for _, request := range runRequests {
		same := r.work.Annotation == request.Annotation && r.work.Value == digest.Text(seen.Annotations[request.Annotation])
		// An older release did not store the value.
		if same || r.work == (work{}) && r.Latest().Trigger == request.Trigger {
			r.answer(seen, request.Annotation)
		}
	}
}

// withdraw drops a destroy that a person has overruled, and an approval whose ConfigMap was deleted.
// It reports whether it did.
func (r *Record) withdraw(seen Observation, now time.Time) bool {
	replaced := r.approved() && r.plan.ApprovedOn != "" && r.plan.ApprovedOn != seen.UID
	switch {
	case r.Destroying() && (r.asks(seen, Plan) || r.asks(seen, Run) || r.asks(seen, OneOff) && seen.OneOff.Problem == ""):
		r.outcome = Outcome{Waiting, Cancelled, fmt.Sprintf("the destroy is withdrawn, since %s, %s or %s was set", Plan, Run, OneOff)}
		r.abandonGoal()
		r.dropRepeat()
	case r.approved() && (seen.Deleted && !r.Deleting() || replaced):
		r.outcome = Outcome{Waiting, PlanStale, fmt.Sprintf("plan %s was not applied because the ConfigMap was deleted", r.plan.ID)}
		r.plan, r.next.retryAt = nil, now
		r.endOneOff()
	default:
		return false
	}
	r.answerApproval()
	return true
}

// denyUnderNever drops an approval that applyPolicy forbids, and reports whether there was one.
func (r *Record) denyUnderNever(seen Observation, now time.Time) bool {
	if r.plan == nil || r.plan.Destroy || seen.Settings.ApplyPolicy != workspace.Never {
		return false
	}
	// During a suspension an approval waits to be taken.
	if r.approval == "" && r.asks(seen, Approve) && seen.Annotations[Approve] == r.plan.ID {
		r.approve(seen, now)
	}
	if !r.approved() {
		return false
	}
	r.outcome = Outcome{Failed, PolicyDenied, r.plan.Counts.Describe() + " is denied: applyPolicy is Never"}
	r.abandonGoal()
	r.dropRepeat()
	r.answerApproval()
	return true
}

// CancelError is the cause of a run that a person has cancelled.
type CancelError struct {
	run   int
	value string
}

func (e *CancelError) Error() string { return cancelledMessage(e.run) }

// lateProblem is a problem of the workspace that came about during its run.
type lateProblem struct{ error }

// late wraps an InvalidSpec problem that appeared during a run. Such a failure is not retried, so End forgets the
// files that the run read, and restoring them then starts a new run.
func late(problem error) error {
	if failure, isFailure := errors.AsType[*Failure](problem); isFailure && failure.Reason == InvalidSpec {
		return &Failure{InvalidSpec, lateProblem{problem}}
	}
	return problem
}

// StopCause says why the run under way must stop at once, or returns nil. Only a cancel stops an apply
// that has started. It reads only the parts of seen that come from the ConfigMap.
func (r Record) StopCause(seen Observation) error {
	value := seen.Annotations[Cancel]
	switch number := cancelledRun(value); {
	case r.asks(seen, Cancel) && (r.isLatestWork(number) || r.hasPlanOf(number) || r.Deleting()):
		return &Failure{Cancelled, &CancelError{r.Latest().Number, value}}
	case r.Stage() == StageApplying:
		return nil
	case r.plan != nil && r.plan.ID == seen.Annotations[Reject]:
		return Fail(Superseded, "plan %s was rejected during the run", r.plan.ID)
	case r.Deleting() && !seen.Deleted:
		return Fail(Superseded, "nothing was destroyed, since the ConfigMap is back")
	case seen.Suspend:
		return Fail(SuspendRequested, "the workspace was suspended before the apply started")
	case seen.Deleted && !r.Deleting():
		return late(seen.Problem)
	case seen.Reassigned:
		return Fail(Superseded, "nothing was applied, since the workspace's label or job settings changed during the run")
	}
	return nil
}
