package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/tfagent/tfagent/internal/controller/jobs"
	"github.com/tfagent/tfagent/internal/controller/slots"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/workspace"
)

// JobOptions are those of agent.JobOptions.
type JobOptions struct {
	Template        string
	ServiceAccounts []string
}

// checkAccount refuses an identity that the workspace's runs would not get. options is nil with no Jobs.
func (options *JobOptions) checkAccount(job workspace.Job) error {
	return options.allows("job.serviceAccountName", job.ServiceAccountName)
}

func (options *JobOptions) allows(field, account string) error {
	switch {
	case account == "":
	case options == nil:
		return fmt.Errorf("%s is set, and this server runs engines in its own pod: remove it, or serve with --job-template", field)
	case !slices.Contains(options.ServiceAccounts, account):
		return fmt.Errorf("%s %s is not allowed: choose one of [%s], or have the operator add it to --job-service-accounts",
			field, account, strings.Join(options.ServiceAccounts, ", "))
	}
	return nil
}

// checkPreviewAccount is checkAccount for a preview. A mistake in its account stops no run.
func (options *JobOptions) checkPreviewAccount(job workspace.Job) error {
	return cmp.Or(options.checkAccount(job), options.allows("job.previewServiceAccountName", job.PreviewServiceAccountName))
}

// jobPoll is how often a Job that has not ended is checked, since time alone can show it stuck or dead.
const jobPoll = 5 * time.Second

// dispatcher is the executor that makes each run in a Job.
type dispatcher struct {
	template jobTemplate
	tracker  *jobs.Tracker
	// parked counts the stuck Jobs, which hold no run slot. At most --concurrency may be parked, since they all start
	// at once when the cause is fixed.
	parked *slots.Slots
}

func newDispatcher(ctx context.Context, c *controller) (*dispatcher, error) {
	env := c.env
	d := &dispatcher{template: jobTemplate{c.options.Jobs.Template, env.Client.CronJobs(env.Namespace)}, parked: slots.New(c.options.Concurrency, c.queue.Add)}
	if _, err := d.template.read(ctx); err != nil && !kube.Transient(err) {
		return nil, err
	}
	d.tracker = jobs.Track(ctx, env.Client, env.Namespace, c.queue.Add)
	if err := c.watches.await(ctx, d.tracker.Jobs, d.tracker.Pods); err != nil {
		return nil, err
	}
	for _, job := range d.tracker.Jobs.All() { // those of another replica, or from before a restart
		if name := job.Labels[kube.OwnerLabel]; c.serves(name) && d.occupies(name) {
			c.slots.Occupy(name)
		}
	}
	return d, nil
}

// jobTemplate is the CronJob that --job-template names.
type jobTemplate struct {
	name     string
	cronJobs kube.Resource[*batchv1.CronJob]
}

func (t jobTemplate) read(ctx context.Context) (*batchv1.CronJob, error) {
	template, err := t.cronJobs.Find(ctx, t.name)
	return template, cmp.Or(err, jobs.CheckTemplate(t.name, template))
}

func (d *dispatcher) occupies(name string) bool {
	_, progress := d.tracker.Find(name)
	return progress.Live()
}

func (d *dispatcher) waits(s *served) bool {
	_, progress := d.tracker.Find(s.name)
	return progress.Job.Waits(s.record)
}

// tookOver marks the Job of the unfinished run as crashed, since this server has got that run's Lease. Otherwise a
// pod that stays Running on a dead node would look like one that is about to exit.
func (d *dispatcher) tookOver(s *served) {
	if job, progress := d.tracker.Find(s.name); job != nil && s.record.Latest().Number > progress.Job.After {
		d.tracker.GiveUp(job)
	}
}

func (d *dispatcher) dismiss(ctx context.Context, name string) error {
	d.parked.Leave(name)
	job, progress := d.tracker.Find(name)
	if job == nil {
		d.tracker.Forget(name)
		return nil
	}
	if stage := progress.Job.Stage; jobs.OfFleet(job) && (stage == lifecycle.JobStarting || stage == lifecycle.JobStuck) {
		return d.tracker.Delete(ctx, job)
	}
	return nil
}

func (d *dispatcher) execute(ctx context.Context, s *served, due *lifecycle.Request) (wake time.Time, err error) {
	job, progress := d.tracker.Find(s.name)
	current, err := d.assess(ctx, s, job, progress, due != nil)
	if err != nil {
		return wake, err
	}
	var step lifecycle.JobStep
	s.attempts, step = s.attempts.Dispatch(current, s.record, due, s.workspace.Name, occasionOf(s), time.Now())
	if step.Show.Phase != "" && step.Show != s.shown.Outcome() {
		s.workspace.Announcer.ShowAndTell(ctx, s.record, step.Show)
	}
	if wake = step.Until; job != nil && job.Status.CompletionTime == nil && job.Status.Failed == 0 {
		wake = lifecycle.Earliest(wake, time.Now().Add(jobPoll))
	}
	switch {
	case step.Action == lifecycle.DeleteJob:
		return wake, d.tracker.Delete(ctx, job)
	case step.Action == lifecycle.ReplaceJob:
		return d.replace(ctx, s, job, due)
	case due != nil && current.Stage == lifecycle.JobStarting:
		s.showWait(ctx, lifecycle.JobPending, fmt.Sprintf("the pod of the Job %s is starting", current.Name))
	}
	return wake, nil
}

// assess adds to a Job's progress what only the workspace can tell.
func (d *dispatcher) assess(ctx context.Context, s *served, job *batchv1.Job, progress jobs.Progress, isDue bool) (lifecycle.Job, error) {
	current := progress.Job
	if current.Stage == lifecycle.JobStuck && !progress.Imminent {
		current.Surplus = !d.parked.Take(s.name, false)
	} else {
		d.parked.Leave(s.name)
	}
	if isDue && current.Waits(s.record) {
		wanted, err := d.build(ctx, s)
		current.Outdated = err == nil && !jobs.Alike(job, wanted)
	}
	// A pod on a dead node stays Running. Only its Lease tells.
	if current.Stage == lifecycle.JobRunning && s.record.Unfinished() && s.record.Latest().Number > current.After {
		abandoned, err := s.workspace.Abandoned(ctx, s.record)
		if abandoned {
			d.tracker.GiveUp(job)
			_, progress = d.tracker.Find(s.name)
			return progress.Job, nil
		}
		return current, err
	}
	return current, nil
}

// occasionOf changes with anything that could make another Job fare better than the last.
func occasionOf(s *served) string {
	if s.seen.ConfigMap == nil {
		return s.shown.DeletedTime
	}
	return digest.Text(s.seen.ConfigMap.ResourceVersion, s.seen.Observation.Observed.Revision)
}

func (d *dispatcher) build(ctx context.Context, s *served) (*batchv1.Job, error) {
	template, err := d.template.read(ctx)
	if err != nil {
		return nil, err
	}
	having, err := s.namespace().Rollouts(ctx)
	if err != nil {
		return nil, err
	}
	run := jobs.Run{
		Workspace: s.name, After: s.record.Latest().Number, Occasion: occasionOf(s), Flags: []string{"--if-due"},
		Settings: s.seen.Spec.Settings.Job, Labelled: s.seen.Labelled(), Fleet: s.controller.watches.fleet != nil,
	}
	var rollouts []string
	for _, r := range having {
		rollouts = append(rollouts, r.Name)
	}
	if len(rollouts) > 0 { // its account need not be able to list them
		run.Flags = append(run.Flags, "--rollout="+strings.Join(rollouts, ","))
	}
	return jobs.Build(template, run)
}

// replace creates the workspace's Job, in place of one that has ended. Of several replicas, one succeeds.
func (d *dispatcher) replace(ctx context.Context, s *served, ended *batchv1.Job, due *lifecycle.Request) (time.Time, error) {
	if taken, wake := s.takeSlot(ctx, due); !taken {
		return wake, nil
	}
	if locked, err := s.workspace.Leases.HeldByAPerson(ctx, s.record); locked || err != nil { // a pod could only wait
		return time.Now().Add(s.workspace.Leases.Poll()), err
	}
	job, err := d.build(ctx, s)
	if err == nil && ended != nil {
		err = d.tracker.Delete(ctx, ended)
	}
	created := false
	if err == nil {
		created, err = d.tracker.Create(ctx, job)
	}
	if err != nil && !kube.Transient(err) {
		s.workspace.Announcer.ShowAndTell(ctx, s.record, lifecycle.Outcome{Phase: lifecycle.Failed, Reason: lifecycle.JobFailed, Message: "no Job can be started: " + err.Error()})
		return time.Time{}, errShown
	}
	if created {
		s.workspace.Log.Info("started a Job", "job", job.Name)
	}
	return time.Now().Add(jobPoll), err
}
