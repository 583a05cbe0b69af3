package lifecycle

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tfagent/tfagent/workspace"
)

// Status is the data of the status ConfigMap. Every key is always there, if only empty.
type Status struct {
	Phase           Phase  `json:"phase"`
	Reason          Reason `json:"reason"`
	Message         string `json:"message"`
	Run             string `json:"run"`
	Plan            string `json:"plan"`
	ApprovedPlan    string `json:"approvedPlan"`
	Operation       string `json:"operation"`
	Changes         string `json:"changes"`
	Drifted         string `json:"drifted"`
	DiffDigest      string `json:"diffDigest"`
	HandledPlan     string `json:"handledPlan"`
	HandledRun      string `json:"handledRun"`
	HandledDestroy  string `json:"handledDestroy"`
	HandledApprove  string `json:"handledApprove"`
	HandledCancel   string `json:"handledCancel"`
	HandledOneOff   string `json:"handledOneOff"`
	HandledReject   string `json:"handledReject"`
	HandledOverride string `json:"handledOverride"`
	ObservedDigest  string `json:"observedDigest"`
	Revision        string `json:"revision"`
	Engine          string `json:"engine"`
	LastSuccessTime string `json:"lastSuccessTime"`
	NextRunTime     string `json:"nextRunTime"`
	DependsOn       string `json:"dependsOn"`
	Available       string `json:"available"`
	AvailableTime   string `json:"availableTime"`
	Fingerprint     string `json:"fingerprint"`
	State           string `json:"state"`
	HasState        string `json:"hasState"`
	DeletionPolicy  string `json:"deletionPolicy"`
	DeletedTime     string `json:"deletedTime"`
	ForgeProblem    string `json:"forgeProblem"`
	BackupOwedTime  string `json:"backupOwedTime"`
	BackupProblem   string `json:"backupProblem"`
	FormatVersion   string `json:"formatVersion"`
}

// Data is the ConfigMap's data.
func (s Status) Data() (data map[string]string) {
	text, _ := json.Marshal(s) // strings always encode and decode
	_ = json.Unmarshal(text, &data)
	return data
}

// StatusOf reads a status ConfigMap's data.
func StatusOf(data map[string]string) (status Status) {
	text, _ := json.Marshal(data) // strings always encode and decode
	_ = json.Unmarshal(text, &status)
	return status
}

// Outcome is the status's phase, reason and message.
func (s Status) Outcome() Outcome { return Outcome{s.Phase, s.Reason, s.Message} }

// Number is the latest run's number, or 0.
func (s Status) Number() int {
	number, _ := strconv.Atoi(s.Run)
	return number
}

// Running reports a run that is under way, or has crashed.
func (s Status) Running() bool { return s.Outcome().Running() }

// Applies reports an apply that has started. The phase says so earlier, while an approved plan is checked.
func (s Status) Applies() bool { return s.Phase == Applying && s.Available != "true" }

// Runs reports that the run under way was started by an annotation.
func (s Status) Runs(annotation Annotation) bool {
	trigger := Trigger(s.Reason)
	return s.Running() && (trigger == ByApproval && (annotation == Approve || annotation == Override) ||
		slices.ContainsFunc(runRequests, func(r Request) bool { return r.Annotation == annotation && r.Trigger == trigger }))
}

// Answers reports that a value is the last of its annotation to have had an answer.
func (s Status) Answers(annotation Annotation, value string) bool {
	return value[:min(len(value), maxAnswerLength)] == map[Annotation]string{
		Plan: s.HandledPlan, Run: s.HandledRun, Destroy: s.HandledDestroy, Approve: s.HandledApprove, Cancel: s.HandledCancel,
		OneOff: s.HandledOneOff, Reject: s.HandledReject, Override: s.HandledOverride,
	}[annotation]
}

// With returns the status with another outcome.
func (s Status) With(outcome Outcome) Status {
	s.Phase, s.Reason, s.Message = outcome.Phase, outcome.Reason, outcome.Message
	return s
}

// AwaitsStart reports a run that is due and cannot start. The record does not know of that, since
// only the holder of the Lease may write it.
func (s Status) AwaitsStart() bool {
	return s.Reason == Queued || s.Reason == JobPending || s.Reason == JobFailed || s.Reason == Locked && s.Phase == Waiting
}

// Showing returns the status to store in order to show an outcome that is not in the record. view is the record's
// Status. allowed is false if nothing should be written.
func (s Status) Showing(outcome Outcome, view Status) (shown Status, allowed bool) {
	// Another agent may have moved on. Or the record is lost, and needs the status to be rebuilt from.
	ahead := s.Number() > view.Number()
	if ahead {
		view = s
	}
	shown = view.With(outcome)
	keep := ahead && s.Running() || s.Phase == Destroyed && (ahead || !shown.AwaitsStart())
	return shown, !keep && shown != s
}

// Dismissed returns the status of a workspace that no server answers for any more. lost is set if its record is gone.
func (s Status) Dismissed(lost bool) Status {
	switch {
	case lost && s.DeletionPolicy != "" && s.Phase != Destroyed && !s.Applies():
		s.DeletionPolicy, s.Plan, s.ApprovedPlan = "", "", ""
		return s.With(Outcome{Failed, RecordLost, "its record is lost, so nothing is destroyed and the state is kept: create the ConfigMap again to go on"})
	case s.AwaitsStart():
		return s.With(Outcome{Waiting, Cancelled, "the run that was due does not start, since the ConfigMap or its label is gone"})
	}
	return s
}

// Status is the view of the record that people read.
func (r Record) Status() Status {
	status := Status{
		Drifted:         strings.Join(r.facts.Drifted, "\n"),
		DiffDigest:      r.facts.Diff.Digest,
		HandledPlan:     r.ledger[Plan].Answered,
		HandledRun:      r.ledger[Run].Answered,
		HandledDestroy:  r.ledger[Destroy].Answered,
		HandledApprove:  r.ledger[Approve].Answered,
		HandledCancel:   r.ledger[Cancel].Answered,
		HandledOneOff:   r.ledger[OneOff].Answered,
		HandledReject:   r.ledger[Reject].Answered,
		HandledOverride: r.ledger[Override].Answered,
		Operation:       r.Latest().Operation,
		Fingerprint:     r.facts.Fingerprint,
		State:           r.custody.mark.identity(),
		HasState:        strconv.FormatBool(r.HasState()),
		DeletedTime:     timestamp(r.deletion.Since),
		ObservedDigest:  r.facts.Observed.Files,
		Revision:        r.facts.Observed.Revision,
		LastSuccessTime: timestamp(r.facts.LastSuccess),
		NextRunTime:     timestamp(r.NextRun()),
		DependsOn:       strings.Join(r.facts.DependsOn, " "),
		Available:       strconv.FormatBool(!r.Partial() && !r.Failing()),
		AvailableTime:   timestamp(r.facts.ReadySince),
		ForgeProblem:    r.facts.ForgeProblem,
		BackupOwedTime:  timestamp(r.facts.Backup.Since),
		BackupProblem:   r.facts.Backup.Problem,
		FormatVersion:   FormatVersion,
	}
	if len(r.runs) > 0 {
		status.Run, status.Engine = strconv.Itoa(r.Latest().Number), r.engine()
	}
	if r.approved() {
		status.ApprovedPlan = r.plan.ID
	} else if r.plan != nil {
		status.Plan = r.plan.ID
	}
	// A run that is still planning has no counts yet.
	if r.facts.Changes != nil && (!r.Unfinished() || r.Latest().Planned() || r.approved()) {
		status.Changes = r.facts.Changes.String()
	}
	if r.DestroysOnDeletion() {
		status.DeletionPolicy = string(workspace.DeletionDestroy)
	}
	return status.With(r.shownOutcome())
}

func (r Record) shownOutcome() Outcome {
	switch {
	case r.move != (Move{}):
		return r.move.outcome()
	case r.suspended:
		return Outcome{Suspended, SuspendRequested, "nothing starts until `tfagent resume` removes the annotation " + string(Suspend) + ", and the settings have no `suspend: true`"}
	case !r.outage.Since.IsZero() && !r.Unfinished() && !r.Destroyed():
		return Outcome{Failed, FetchFailed, fmt.Sprintf("the source has been unreachable since %s, so new commits go unnoticed: %s",
			timestamp(r.outage.Since), r.outage.Error)}
	case r.approved() && r.outcome.Phase == AwaitingApproval:
		return Outcome{Waiting, Approved, fmt.Sprintf("plan %s is approved, and its run is next", r.plan.ID)}
	}
	return r.outcome
}

// NextRun is when `serve` will next run unasked, or the zero time.
func (r Record) NextRun() time.Time {
	switch {
	case r.Deleting() && !r.Destroying():
		return r.destroyTime()
	case r.suspended || r.Destroyed() || r.deletion.Off || r.move != (Move{}):
		return time.Time{}
	}
	return Earliest(r.next.retryAt, r.next.schedule)
}

// Earliest returns the earlier of two times, where the zero time means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Some lists the first few names for a message, and counts the rest.
func Some(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
