package lifecycle

import (
	"fmt"
	"strings"
)

// Phase is where a workspace stands.
type Phase string

// The phases.
const (
	Planning         Phase = "Planning"
	Applying         Phase = "Applying"
	AwaitingApproval Phase = "AwaitingApproval"
	InSync           Phase = "InSync"
	Drifted          Phase = "Drifted"
	Waiting          Phase = "Waiting"
	Suspended        Phase = "Suspended"
	Destroyed        Phase = "Destroyed"
	Failed           Phase = "Failed"
)

// Reason is why it stands there. While a run is under way, it is the run's Trigger.
type Reason string

// The reasons.
const (
	NoChanges            Reason = "NoChanges"
	Applied              Reason = "Applied"
	ApprovalRequired     Reason = "ApprovalRequired"
	Approved             Reason = "Approved"
	DriftDetected        Reason = "DriftDetected"
	ConfigurationChanged Reason = "ConfigurationChanged"
	SuspendRequested     Reason = "Suspended"
	OutsideWindow        Reason = "OutsideWindow"
	DependencyNotReady   Reason = "DependencyNotReady"
	RolloutPending       Reason = "RolloutPending"
	JobPending           Reason = "JobPending"
	Queued               Reason = "Queued"
	Superseded           Reason = "Superseded"
	RecordLost           Reason = "RecordLost"
	StateOutdated        Reason = "StateOutdated"
	PlanStale            Reason = "PlanStale"
	Rejected             Reason = "Rejected"
	PartiallyApplied     Reason = "PartiallyApplied"
	RetryLimitReached    Reason = "RetryLimitReached"
	StateEdited          Reason = "StateEdited"
	StateMissing         Reason = "StateMissing"
	StateRestored        Reason = "StateRestored"
	PossibleRename       Reason = "PossibleRename"
	Renamed              Reason = "Renamed"
	DeletionPending      Reason = "DeletionPending"
	InvalidRequest       Reason = "InvalidRequest"
	PolicyDenied         Reason = "PolicyDenied"
	Locked               Reason = "Locked"
	InvalidSpec          Reason = "InvalidSpec"
	FetchFailed          Reason = "FetchFailed"
	Unsigned             Reason = "Unsigned"
	ForgeFailed          Reason = "ForgeFailed"
	BackupFailed         Reason = "BackupFailed"
	InstallFailed        Reason = "InstallFailed"
	InitFailed           Reason = "InitFailed"
	PlanFailed           Reason = "PlanFailed"
	ApplyFailed          Reason = "ApplyFailed"
	HookFailed           Reason = "HookFailed"
	OutputsFailed        Reason = "OutputsFailed"
	ProviderCrashed      Reason = "ProviderCrashed"
	OutOfMemory          Reason = "OutOfMemory"
	LeaseLost            Reason = "LeaseLost"
	NameConflict         Reason = "NameConflict"
	StateConflict        Reason = "StateConflict"
	StateMoved           Reason = "StateMoved"
	StateDamaged         Reason = "StateDamaged"
	StateUnsaved         Reason = "StateUnsaved"
	StateTooLarge        Reason = "StateTooLarge"
	DiskFull             Reason = "DiskFull"
	QuotaExceeded        Reason = "QuotaExceeded"
	Interrupted          Reason = "Interrupted"
	Cancelled            Reason = "Cancelled"
	TimedOut             Reason = "TimedOut"
	JobFailed            Reason = "JobFailed"
	Forbidden            Reason = "Forbidden"
	APIError             Reason = "APIError"
	InternalError        Reason = "InternalError"
)

// Retried is false of the failures that only a person or a change can cure.
func (r Reason) Retried() bool {
	return r != InvalidSpec && r != PolicyDenied && r != Cancelled
}

// Chosen reports changes that are left because a person decided so.
func (r Reason) Chosen() bool { return r == Rejected || r == PartiallyApplied }

// Outcome is a phase, with why and what to do. Its message is redacted.
type Outcome struct {
	Phase   Phase  `json:"phase"`
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

// String is the line that ends a run's log.
func (o Outcome) String() string { return fmt.Sprintf("%s (%s): %s", o.Phase, o.Reason, o.Message) }

// Running reports a run that has not ended.
func (o Outcome) Running() bool { return o.Phase == Planning || o.Phase == Applying }

// warningSeparator leads to what went wrong in a run and did not stop it.
const warningSeparator = "; warning: "

// commandSeparator leads to the command that approves a plan.
const commandSeparator = ": apply it with "

// WithoutCommand is the message for a reader who is given the command apart.
func (o Outcome) WithoutCommand() string {
	lead, rest, _ := strings.Cut(o.Message, commandSeparator+"`")
	_, rest, _ = strings.Cut(rest, "`")
	return lead + rest
}

// Warns reports a message with a warning in it.
func (o Outcome) Warns() bool { return strings.Contains(o.Message, warningSeparator) }

// Failure is an error that knows the reason which the status gives for it.
type Failure struct {
	Reason Reason
	Err    error
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// Fail returns a Failure with a formatted message.
func Fail(reason Reason, format string, args ...any) error {
	return &Failure{reason, fmt.Errorf(format, args...)}
}

// Invalid marks an error that only a change to the workspace can cure.
func Invalid(err error) error { return &Failure{InvalidSpec, err} }

// Trigger is what started a run.
type Trigger string

// The triggers.
const (
	ByApproval  Trigger = "ApproveAnnotation"
	ByDestroy   Trigger = "DestroyAnnotation"
	ByPlan      Trigger = "PlanAnnotation"
	ByOneOff    Trigger = "OneOffAnnotation"
	ByDeletion  Trigger = "Deletion"
	ByRun       Trigger = "RunAnnotation"
	ByAdoption  Trigger = "AdoptAnnotation"
	ByCommand   Trigger = "Command"
	ByFirstSeen Trigger = "FirstSeen"
	ByRecovery  Trigger = "Recovery"
	ByDeferral  Trigger = "Deferred"
	ByChange    Trigger = "ConfigurationChanged"
	ByInputs    Trigger = "InputsChanged"
	ByRevision  Trigger = "NewRevision"
	BySchedule  Trigger = "Schedule"
	ByRelease   Trigger = "Released"
	ByRetry     Trigger = "Retry"
)

// repeats reports a trigger that takes up the last run again.
func (t Trigger) repeats() bool { return t == ByRetry || t == ByRelease || t == ByRecovery }
