package lifecycle

import (
	"fmt"
	"time"
)

// JobStage is how far a workspace's Job has come.
type JobStage int

// The stages of a Job.
const (
	NoJob JobStage = iota
	// JobStarting is a Job whose agent is on its way.
	JobStarting
	// JobStuck is one whose agent cannot start until something changes.
	JobStuck
	JobRunning
	JobSucceeded
	JobCrashed
)

// Job is a workspace's latest Job, which may have been deleted since.
type Job struct {
	Name, UID string
	Stage     JobStage
	// Cause is why it is stuck or has crashed.
	Cause string
	// OutOfMemory is set if it has crashed because the kernel killed its container.
	OutOfMemory bool
	// After is the number of the workspace's latest run when the Job was made. Occasion identifies the ConfigMap's
	// version and the source's revision at that time.
	After    int
	Occasion string
	// Outdated is set if the settings or the template would now make another Job.
	Outdated bool
	// Lingers is set if its pod goes on although the agent has ended.
	Lingers bool
	// Surplus is set for a stuck Job beyond the number that may wait at once.
	Surplus bool
}

// Waits reports a Job whose agent has not started. A pod's status lags behind, so the record counts too.
func (j Job) Waits(r Record) bool {
	latest := r.Latest()
	return j.Stage == JobStuck || j.Stage == JobStarting && (latest.Number <= j.After || latest.Outcome.Reason == Cancelled)
}

// JobAction is what a server does about a workspace's Job.
type JobAction int

// The actions on a Job.
const (
	KeepJob JobAction = iota
	// ReplaceJob creates a Job, in place of any that has ended, once a slot is free.
	ReplaceJob
	DeleteJob
)

// JobStep is an action, with what the status should say meanwhile.
type JobStep struct {
	Action JobAction
	// Show is empty if the status needs no change.
	Show Outcome
	// Until is when the next Job may be made, or zero.
	Until time.Time
}

// Attempts is what a server remembers of a workspace's Jobs, to back off from those that get nowhere.
type Attempts struct {
	failures int
	// counted is the UID of the last Job among them, and occasion is that Job's.
	counted, occasion string
	notBefore         time.Time
	// tried is the occasion for which this server last decided to create a Job, and replaced is the UID of the Job
	// that existed then.
	tried, replaced string
}

// exitPatience is how long a pod may take to exit after its run has ended.
const exitPatience = time.Minute

// Dispatch decides about a workspace's Job. due is nil if no run is, and occasion identifies the
// workspace as it is now. The Job's pod decides again, with Decide, whether anything is still due.
func (t Attempts) Dispatch(job Job, r Record, due *Request, name Name, occasion string, now time.Time) (Attempts, JobStep) {
	latest := r.Latest()
	hasRun := latest.Number > job.After
	if job.Stage == JobRunning && hasRun && !r.Unfinished() && now.Sub(latest.Ended) > exitPatience {
		job.Stage, job.Lingers = JobSucceeded, true
	}
	switch {
	case job.Waits(r) && (due == nil || job.Outdated):
		return t, JobStep{Action: DeleteJob}
	case job.Stage == JobStuck:
		return t.whileStuck(job, name, now)
	case job.Stage == JobStarting || job.Stage == JobRunning:
		return t, JobStep{}
	case due != nil && job.Stage != NoJob && t.isFor(job, occasion) && (!hasRun || r.Unfinished() || due.Trigger == ByRevision):
		return t.afterFruitless(job, !hasRun || r.Unfinished(), name, now)
	case due != nil && job.Stage == NoJob && t.occasion == occasion: // it was deleted to make room
		return t, t.whenRested(now)
	case due == nil && job.Lingers:
		return Attempts{}, JobStep{Action: DeleteJob}
	case due == nil:
		return Attempts{}, JobStep{}
	}
	return Attempts{tried: occasion, replaced: job.UID}, JobStep{Action: ReplaceJob}
}

// isFor reports whether a Job was made for this occasion. A replica that has seen another revision computes
// another occasion, so any Job that appeared after this server decided to create one also counts.
func (t Attempts) isFor(job Job, occasion string) bool {
	return job.Occasion == occasion || t.tried == occasion && job.UID != t.replaced
}

func (t Attempts) whileStuck(job Job, name Name, now time.Time) (Attempts, JobStep) {
	step := JobStep{Show: Outcome{Waiting, JobPending, fmt.Sprintf("the Job %s cannot start: %s; see `kubectl -n %s describe job,pod -l tfagent.dev/owner=%s`",
		job.Name, job.Cause, name.Namespace, name.Workspace)}}
	if job.Surplus {
		t = t.count(job, name, now)
		step.Action, step.Until = DeleteJob, t.notBefore
	}
	return t, step
}

// afterFruitless backs off from a Job that left the workspace as due as it found it: it recorded no
// run, was killed, or failed before it learnt the revision.
func (t Attempts) afterFruitless(job Job, unrecorded bool, name Name, now time.Time) (Attempts, JobStep) {
	t = t.count(job, name, now)
	step := t.whenRested(now)
	if step.Action == KeepJob && job.Lingers {
		step.Action = DeleteJob
	}
	if job.Stage == JobCrashed && unrecorded {
		step.Show = Outcome{Failed, JobFailed, fmt.Sprintf("the Job %s ended without finishing a run, and is tried again: %s", job.Name, job.Cause)}
		if job.OutOfMemory {
			step.Show.Message += memoryMark + KilledForMemory
		}
	}
	return t, step
}

func (t Attempts) whenRested(now time.Time) JobStep {
	if now.Before(t.notBefore) {
		return JobStep{Until: t.notBefore}
	}
	return JobStep{Action: ReplaceJob}
}

func (t Attempts) count(job Job, name Name, now time.Time) Attempts {
	if t.counted == job.UID {
		return t
	}
	return Attempts{failures: t.failures + 1, counted: job.UID, occasion: job.Occasion, tried: t.tried, replaced: t.replaced, notBefore: now.Add(backOff(t.failures+1, name, now))}
}
