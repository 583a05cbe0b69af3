// Package lifecycle is a workspace's state machine. It takes a record, an event and the time, and
// returns the next record and what to do. It does no I/O and reads no clock, and nothing else can
// change a record.
//
// Between runs the event is an Observation, which Decide takes. During a run, each event is a method
// of ActiveRun.
package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/tfagent/tfagent/internal/tf/changes"
)

// KeptRuns is how many runs are remembered, with their logs.
const KeptRuns = 20

// Record is what the agent remembers of a workspace. Outside this package it is a value: methods that change it
// return a copy, and only UnmarshalJSON writes in place. The zero Record is that of a workspace that no agent has
// seen.
type Record struct {
	id, writer string
	// runs are the latest ones, oldest first, and work is what the last of them was started for.
	runs    []RunSummary
	work    work
	outcome Outcome

	goal goal
	// operation is set while the goal is oneOff.
	operation Operation
	suspended bool
	// plan is nil if none is saved. It destroys exactly when the goal is to destroy.
	plan *SavedPlan
	// approval and override are the values of those annotations that were accepted and are not yet answered.
	approval, override string
	ledger             ledger
	signed             signed
	// contested is the digest of an approval that was seen together with a decision about another plan. The
	// approved-by name could belong to either, so the approval is recorded without it.
	contested string
	rejection rejection
	// leaves is set while the only changes left are those that a person chose to leave.
	leaves bool
	audit  audit

	apply lastApply
	// unchecked is a digest of the inputs and the state after the latest apply. It is cleared once the checks that
	// follow the apply have passed.
	unchecked string
	tries     tries
	// review is why the next changes await a person although no apply was cut off. An empty plan does not
	// clear it, since that cannot show what the state lacks.
	review  Reason
	custody custody
	next    next
	outage  Outage
	facts   Facts

	terms    terms
	deletion deletion
	likeness Likeness
	move     Move
}

// goal is what the workspace's plans aim at.
type goal int

const (
	// converge makes the infrastructure match the configuration.
	converge goal = iota
	// destroy makes every plan a destroy plan, until one is applied or the request is withdrawn.
	destroy
	// stayDestroyed starts no run until a person asks for one.
	stayDestroyed
	// oneOff repeats one person's operation, until its plan is applied, declined or stale.
	oneOff
)

// next says when a run is due although nothing has changed.
type next struct {
	// owed is set when a change has not yet had a run that was allowed to apply it.
	owed bool
	// retryAt is when the last run is made again, after a failure or for an apply window.
	retryAt time.Time
	// held is set when the last run is made again once other workspaces allow it.
	held Reason
	// failures counts the runs in a row that failed.
	failures int
	schedule time.Time
}

// work is what a run was started for, so that a cancel can withdraw exactly that after a crash.
type work struct {
	// Since is the first run of this work. The runs after it are its retries.
	Since      int        `json:"since"`
	Annotation Annotation `json:"annotation,omitempty"`
	// Value is the digest of the annotation's value.
	Value    string   `json:"value,omitempty"`
	Observed Observed `json:"observed"`
	// CrashedRevision is the revision that an earlier run of this work had when it crashed.
	CrashedRevision string `json:"crashedRevision,omitempty"`
	// Superseded is the fingerprint of the run's plan, if a new commit kept it from being applied.
	Superseded string `json:"superseded,omitempty"`
	Pod        string `json:"pod,omitempty"`
}

// Facts are what runs have found out, as opposed to what people have asked for or approved.
type Facts struct {
	// Observed is what the last run that ended had read.
	Observed Observed `json:"observed,omitzero"`
	// Source identifies the remote source that Observed.Revision is of.
	Source string `json:"source,omitempty"`
	// Scope is the part of it that the last run depended on.
	Scope Scope `json:"scope,omitzero"`
	// Sensitive are the variables that the last run found declared so. A preview hides their values whatever its own code says.
	Sensitive []string `json:"sensitive,omitempty"`
	// ForgeProblem is why pull requests are not followed. It is redacted.
	ForgeProblem string `json:"forgeProblem,omitempty"`
	// Backup describes the snapshots that the last attempt could not back up.
	Backup BackupDebt `json:"backup,omitzero"`
	// HadKeys reports that the ConfigMap held keys, so that it is missed if it goes.
	HadKeys bool `json:"hadKeys,omitempty"`
	// FromDir reports a workspace that runs with --dir, whose settings others cannot read.
	FromDir bool `json:"fromDir,omitempty"`
	// DependsOn are the workspaces that have been told of this dependant.
	DependsOn []string `json:"dependsOn,omitempty"`
	// FoundDependencies are the workspaces that a run has found for the folders which the configuration depends on.
	FoundDependencies map[string]string `json:"units,omitempty"`

	// FormerNames are those that it was renamed from, by which dependants may still know it.
	FormerNames []string `json:"formerNames,omitempty"`
	// Fingerprint is the Observation's, as of the last run that could read the settings.
	Fingerprint string `json:"fingerprint,omitempty"`
	// AppliedRevision is the last that was applied or found in sync, and Applies counts the applies.
	AppliedRevision string `json:"appliedRevision,omitempty"`
	Applies         int    `json:"applies,omitempty"`

	// SyncedInputs is the digest of the inputs when the workspace was last in sync.
	SyncedInputs string    `json:"syncedInputs,omitempty"`
	LastSuccess  time.Time `json:"lastSuccess,omitzero"`
	// ReadySince is when the workspace came into sync after its latest apply.
	ReadySince time.Time `json:"readySince,omitzero"`

	// Changes, Resources, Drifted and Diff describe the latest plan. Resources are only its first few.
	Changes   *changes.Counts `json:"changes,omitempty"`
	Resources []string        `json:"resources,omitempty"`
	Drifted   []string        `json:"drifted,omitempty"`
	Diff      Blob            `json:"diff,omitzero"`
	Outputs   Blob            `json:"outputs,omitzero"`
}

// Blob names stored data, and proves it whole. The zero Blob names none.
type Blob struct {
	Key    string `json:"key"`
	Parts  int    `json:"parts"`
	Digest string `json:"digest"`
}

// RunSummary describes one run.
type RunSummary struct {
	Number  int     `json:"number"`
	Trigger Trigger `json:"trigger"`
	// SetBy is the field manager that set the annotation, which is all that the API server records.
	SetBy string `json:"setBy,omitempty"`
	// User approved the run's plan, if the approval gave a name.
	User string `json:"user,omitempty"`
	// Operation says what kind of plan it made, unless that was an ordinary one.
	Operation string `json:"operation,omitempty"`
	// PlanOnly reports a run that was not allowed to apply.
	PlanOnly bool      `json:"planOnly,omitempty"`
	Started  time.Time `json:"started"`
	// Ended is zero while it runs, and after a crash until the next run.
	Ended    time.Time       `json:"ended,omitzero"`
	Outcome  Outcome         `json:"outcome"`
	Revision string          `json:"revision,omitempty"`
	Commit   Commit          `json:"commit,omitzero"`
	Engine   string          `json:"engine,omitempty"`
	Plan     string          `json:"plan,omitempty"`
	Changes  *changes.Counts `json:"changes,omitempty"`
	Steps    []Step          `json:"steps,omitempty"`
	// PeakMemory is the most bytes that the agent, the engine and all that it started have taken together.
	PeakMemory int64 `json:"peakMemory,omitempty"`
}

// Planned reports a run that got as far as a plan.
func (r RunSummary) Planned() bool { return r.Changes != nil }

// Step is how long one step of a run took.
type Step struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}

// ID tells this record from an earlier one of the same name, or one in another cluster.
func (r Record) ID() string { return r.id }

// Writer is the ID of the lock under which the record was last saved.
func (r Record) Writer() string { return r.writer }

// WrittenBy returns the record as the holder of a lock saves it.
func (r Record) WrittenBy(lockID string) Record {
	r.id, r.writer = cmp.Or(r.id, lockID), lockID
	return r
}

// Facts returns what runs have found out.
func (r Record) Facts() Facts { return r.facts }

// Runs returns the latest runs, oldest first.
func (r Record) Runs() []RunSummary { return slices.Clone(r.runs) }

// Latest returns the latest run, or an empty one numbered 0.
func (r Record) Latest() RunSummary {
	if len(r.runs) == 0 {
		return RunSummary{}
	}
	return r.runs[len(r.runs)-1]
}

// LastEnded returns the latest run that has ended, or an empty one.
func (r Record) LastEnded() RunSummary {
	for _, run := range slices.Backward(r.runs) {
		if !run.Ended.IsZero() {
			return run
		}
	}
	return RunSummary{}
}

// Unfinished reports a run that is under way or has crashed.
func (r Record) Unfinished() bool { return len(r.runs) > 0 && r.Latest().Ended.IsZero() }

// Failing reports a failure that no run has yet put right. A retry under way does not hide it.
func (r Record) Failing() bool {
	return r.outcome.Phase == Failed || r.Unfinished() && r.LastEnded().Outcome.Phase == Failed
}

// Dependable reports outputs that dependants may go on with: the workspace is in sync, or the changes
// that are left were rejected or left out by a person.
func (r Record) Dependable() bool {
	return !r.Partial() && (r.leaves || r.LastEnded().Outcome.Phase == InSync)
}

// Destroying reports that a destroy has been asked for, and is neither done nor withdrawn.
func (r Record) Destroying() bool { return r.goal == destroy }

// Destroyed reports that a destroy has been applied, and nobody has asked for a run since.
func (r Record) Destroyed() bool { return r.goal == stayDestroyed }

// Suspended reports that no run may start.
func (r Record) Suspended() bool { return r.suspended }

// Held is why the latest run waits for other workspaces, if it does.
func (r Record) Held() Reason { return r.next.held }

// NextSchedule is when the schedule is next due, or zero.
func (r Record) NextSchedule() time.Time { return r.next.schedule }

// Outage says since when the source has been unreachable, if it is.
func (r Record) Outage() Outage { return r.outage }

// Brief returns the record with only the runs that its status and its decisions need.
func (r Record) Brief() Record {
	engine := r.engine()
	r.runs = r.runs[max(len(r.runs)-2, 0):]
	r.editLatest(func(run *RunSummary) { run.Engine = engine })
	return r
}

// engine is that of the latest run that got as far as having one.
func (r Record) engine() (engine string) {
	for _, run := range r.runs {
		engine = cmp.Or(run.Engine, engine)
	}
	return engine
}

// toBeRepeated reports that the latest run failed or had to wait, and will be made again.
func (r Record) toBeRepeated() bool { return !r.next.retryAt.IsZero() || r.next.held != "" }

// addRun appends a run with the next number.
func (r *Record) addRun(run RunSummary) {
	run.Number = r.Latest().Number + 1
	r.runs = append(slices.Clone(r.runs[max(len(r.runs)-KeptRuns+1, 0):]), run)
}

// editLatest changes a copy of the latest run, since other values of the record share the list.
func (r *Record) editLatest(edit func(*RunSummary)) {
	if len(r.runs) > 0 {
		r.runs = slices.Clone(r.runs)
		edit(&r.runs[len(r.runs)-1])
	}
}

// setGoal drops the saved plan with the goal that it was made for.
func (r *Record) setGoal(to goal) {
	if r.goal != to {
		r.goal, r.plan, r.operation = to, nil, Operation{}
	}
}

// abandonGoal drops the saved plan, and any request for a destroy or a one-off plan.
func (r *Record) abandonGoal() {
	r.plan, r.deletion.Off = nil, r.deletion.Off || r.Deleting() && r.Destroying()
	if !r.Destroyed() {
		r.setGoal(converge)
	}
}

// dropRepeat forgets that the latest run was to be made again.
func (r *Record) dropRepeat() {
	r.next.owed, r.next.retryAt, r.next.held = false, time.Time{}, ""
}
