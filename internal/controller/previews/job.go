package previews

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/controller/jobs"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
)

const (
	jobPoll = 500 * time.Millisecond
	// stuckPatience is how long a Job that cannot start may keep its slot.
	stuckPatience = 5 * time.Minute
)

// inJobs makes each preview in a Job.
type inJobs struct {
	env      preview.Environment
	template func(context.Context) (*batchv1.CronJob, error)
}

func (j inJobs) execute(ctx context.Context, order preview.Order, progress func(preview.Result)) (result preview.Result) {
	name := order.Task.Workspace
	// The Job's name and its Secrets are the same each time, so that a Role can name them.
	claim := kube.Claim{Leases: j.env.Client.Leases(j.env.Namespace), Name: "tfagent-" + name + ".preview-job", Duration: j.env.Patience}
	claim.Waiting = func(_ string, err error) {
		message := "another replica is making a preview of this workspace"
		if err != nil {
			message = err.Error()
		}
		progress(queued(message))
	}
	var failure error
	err := claim.Hold(ctx, func(held context.Context) {
		if result, failure = j.dispatch(held, order, progress); failure != nil && ctx.Err() == nil && held.Err() != nil {
			failure = &lifecycle.Failure{Reason: lifecycle.LeaseLost, Err: context.Cause(held)}
		}
	})
	if err = cmp.Or(err, failure); err != nil {
		result.Outcome = preview.FailedWith(ctx, err, lifecycle.JobFailed, &redact.Redactor{})
	}
	j.env.Log.Info(result.String(), logs.WorkspaceKey, name, logs.PreviewKey, order.Task.Label)
	return result
}

func (j inJobs) dispatch(ctx context.Context, order preview.Order, progress func(preview.Result)) (preview.Result, error) {
	name, id := order.Task.Workspace, strings.ToLower(rand.Text())
	stored, client := preview.NewStore(j.env.Client, lifecycle.Name{Namespace: j.env.Namespace, Workspace: name}), j.env.Client.Jobs(j.env.Namespace)
	template, err := j.template(ctx)
	if err != nil {
		return preview.Result{}, err
	}
	job, err := jobs.BuildPreview(template, name, id, order.Spec.Settings)
	if err != nil {
		return preview.Result{}, lifecycle.Invalid(err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		if err := errors.Join(stored.Withdraw(ctx), client.Delete(ctx, jobs.PreviewName(name), "")); err != nil {
			j.env.Log.Warn("could not clean up after a preview's Job", logs.WorkspaceKey, name, "error", err)
		}
	}()
	if err := client.Delete(ctx, job.Name, ""); err != nil { // that of a server which has died
		return preview.Result{}, err
	}
	if err := stored.HandOver(ctx, id, order); err != nil {
		return preview.Result{}, err
	}
	if job, err = client.Write(ctx, job); err != nil {
		return preview.Result{}, err
	}
	j.env.Log.Info("started a Job", logs.WorkspaceKey, name, logs.PreviewKey, order.Task.Label, "job", job.Name)
	return j.follow(ctx, job, stored, progress)
}

func (j inJobs) follow(ctx context.Context, job *batchv1.Job, stored preview.Store, progress func(preview.Result)) (reply preview.Result, err error) {
	for moving := time.Now(); clock.Pause(ctx, jobPoll); {
		// The Job is read first: once that has ended, its reply is whole.
		current, jobErr := j.progressOf(ctx, job)
		latest, err := stored.Reply(ctx)
		if err = cmp.Or(err, jobErr); kube.Transient(err) {
			continue
		} else if err != nil {
			return reply, err
		}
		if reply = latest; current.Stage != lifecycle.JobStuck {
			moving = time.Now()
		}
		switch {
		case reply.Ended():
			return reply, nil
		case current.Stage == lifecycle.JobCrashed || current.Stage == lifecycle.JobSucceeded || time.Since(moving) > stuckPatience:
			return reply, fmt.Errorf("the Job %s gave no result: %s", job.Name, cmp.Or(current.Cause, "it has ended"))
		case reply.Phase == preview.Planning:
			progress(preview.Result{Outcome: preview.Outcome{Phase: preview.Planning}, Log: reply.Log})
		default:
			progress(queued(logs.Line(fmt.Sprintf("the Job %s has not started: %s", job.Name, cmp.Or(current.Cause, "its pod is on the way")), 1000)))
		}
	}
	return reply, context.Cause(ctx)
}

// progressOf lists, since a server's Role has no `get` on Jobs or pods.
func (j inJobs) progressOf(ctx context.Context, job *batchv1.Job) (lifecycle.Job, error) {
	var listed batchv1.JobList
	var pods corev1.PodList
	options := metav1.ListOptions{LabelSelector: jobs.PreviewLabel + "=" + job.Labels[jobs.PreviewLabel]}
	if err := cmp.Or(j.env.Client.Jobs(j.env.Namespace).List(ctx, options, &listed), j.env.Client.Pods(j.env.Namespace).List(ctx, options, &pods)); err != nil {
		return lifecycle.Job{}, err
	}
	at := slices.IndexFunc(listed.Items, func(other batchv1.Job) bool { return other.UID == job.UID })
	if at < 0 {
		return lifecycle.Job{Stage: lifecycle.JobCrashed, Cause: "it was deleted"}, nil
	}
	var its []*corev1.Pod
	for i := range pods.Items {
		its = append(its, &pods.Items[i])
	}
	return jobs.Of(&listed.Items[at], its, time.Now()).Job, nil
}
