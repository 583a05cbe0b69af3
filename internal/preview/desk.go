package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/workspace"
)

// Desk answers the preview annotation. Of several agents that see a request, one takes it.
type Desk struct {
	Env Environment
	// Preview waits for a slot, if it has to, and then makes the preview.
	Preview func(ctx context.Context, task Task, progress func(Result)) Result
}

// Answer takes the request on a workspace's ConfigMap, unless that has been done, and returns when it has its answer.
func (d Desk) Answer(ctx context.Context, configMap *corev1.ConfigMap) error {
	name := d.Env.name(configMap.Name)
	request, refusal := ParseRequest(configMap.Annotations[string(lifecycle.Preview)])
	if request.ID == "" || names.CheckWorkspace(name.Workspace) != nil {
		return nil
	}
	seen := observe.NewReader(d.Env.Client, name, observe.Options{Dir: d.Env.Dir}).Files(configMap, lifecycle.Record{})
	if refusal = cmp.Or(refusal, seen.Observation.Problem); refusal == nil && seen.Spec.Settings.PreviewPolicy != workspace.Allow {
		refusal = errDenied
	}
	stored := NewStore(d.Env.Client, name)
	answer, err := d.take(ctx, stored, request, refusal)
	if err != nil || answer.Number == 0 {
		return err
	}
	task := Task{Workspace: name.Workspace, Label: "preview-" + strconv.Itoa(answer.Number), Change: source.Change{Ref: request.Ref}, Asked: true}
	if request.Upload != nil {
		task.Upload, err = stored.TakeUpload(ctx, *request.Upload)
	}
	switch {
	case answer.Ended():
		d.Env.Log.Warn("no preview is made: "+answer.Message, logs.WorkspaceKey, name.Workspace, logs.PreviewKey, task.Label)
		return nil
	case err != nil:
		return d.finish(ctx, stored, answer, failure(ctx, err))
	}
	return d.finish(ctx, stored, answer, d.attend(ctx, stored, answer, task))
}

// take returns the zero Answer if the request is not new.
func (d Desk) take(ctx context.Context, stored Store, request Request, refusal error) (answer Answer, err error) {
	err = stored.amend(ctx, func(answers *Answers) {
		// If an earlier try has landed after all, the preview is left to count as interrupted.
		answer = Answer{}
		switch earlier := answers.Find(request.ID); {
		case request.Cancel && earlier != nil:
			earlier.Cancelling = !earlier.Ended()
		case answers.Taken(request.ID):
		case request.Cancel:
			answer = answers.take(request, failure(ctx, errCancelled).Outcome, time.Now().UTC())
		case refusal != nil:
			answer = answers.take(request, failure(ctx, refusal).Outcome, time.Now().UTC())
		default:
			answer = answers.take(request, Outcome{Phase: Planning}, time.Now().UTC())
		}
	})
	return answer, err
}

var errCancelled = lifecycle.Fail(lifecycle.Cancelled, "the preview was cancelled")

// attend makes the preview. Meanwhile it stores the log, shows that this agent is alive, and looks for a cancel.
func (d Desk) attend(ctx context.Context, stored Store, answer Answer, task Task) Result {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var latest atomic.Pointer[Result]
	latest.Store(&Result{Outcome: answer.Outcome})
	logged := 0
	defer clock.Every(context.WithoutCancel(ctx), min(time.Second, d.Env.Patience/4), func(ctx context.Context) {
		result := *latest.Load()
		if result.Log.Length() != logged && stored.saveResult(ctx, answer, result) == nil {
			logged = result.Log.Length()
		}
		_ = stored.amend(ctx, func(answers *Answers) { // the next tick tries again
			switch shown := answers.Find(answer.ID); {
			case shown == nil || shown.Ended() || shown.Cancelling:
				stop(errCancelled)
			case shown.Outcome != result.Outcome || time.Since(shown.Updated) > d.Env.Patience/4:
				shown.Outcome, shown.Updated = result.Outcome, time.Now().UTC()
			}
		})
	})()
	return d.Preview(ctx, task, func(result Result) { latest.Store(&result) })
}

// finish writes the answer last, so that whoever sees it finds the result.
func (d Desk) finish(ctx context.Context, stored Store, answer Answer, result Result) error {
	ctx, cancel := clock.Outlive(ctx, 2*time.Second)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := kube.Persist(ctx, func() error { return stored.saveResult(ctx, answer, result) }); err != nil {
		result.Outcome = failure(ctx, fmt.Errorf("the result is only in the agent's log: %w", err)).Outcome
	}
	return kube.Persist(ctx, func() error {
		return stored.amend(ctx, func(answers *Answers) {
			if shown := answers.Find(answer.ID); shown != nil && !shown.Ended() {
				shown.Outcome, shown.Updated, shown.Cancelling = result.Outcome, time.Now().UTC(), false
			}
		})
	})
}

// Expire answers for agents that have died, and deletes old results. It returns when to call it again, or zero.
func (d Desk) Expire(ctx context.Context, workspace string) (next time.Time, err error) {
	stored := NewStore(d.Env.Client, d.Env.name(workspace))
	err = stored.amend(ctx, func(answers *Answers) {
		var expired []Answer
		expired, next = answers.age(time.Now().UTC(), d.Env.Patience)
		for _, old := range expired { // first, since nothing would name the Secret afterwards
			if result, _ := stored.Result(ctx, old); result.ID != "" && stored.blobs.Delete(ctx, resultKey(old.Slot)) != nil {
				answers.Recent, next = slices.Insert(answers.Recent, 0, old), time.Now().Add(time.Minute)
			}
		}
	})
	return next, err
}

// AnswerOnce is a Desk for a process that makes one pass. It logs any error.
func (e Environment) AnswerOnce(ctx context.Context, name string) {
	configMap, _ := e.Client.ConfigMaps(e.Namespace).Find(ctx, name) // the pass has told of such an error
	if configMap == nil || configMap.Annotations[string(lifecycle.Preview)] == "" {
		return
	}
	planner := e.Planner(name)
	planner.LogsDiff = true
	execute := func(ctx context.Context, order Order, progress func(Result)) Result {
		if order.Spec.Settings.Job.PreviewServiceAccountName != "" {
			return failure(ctx, lifecycle.Fail(lifecycle.InvalidSpec, "job.previewServiceAccountName is set, and this agent runs engines in its own pod: remove it, or serve with --job-template"))
		}
		return planner.Execute(ctx, order, progress)
	}
	desk := Desk{Env: e, Preview: func(ctx context.Context, task Task, progress func(Result)) Result {
		return e.Preview(ctx, task, execute, progress)
	}}
	_, err := desk.Expire(ctx, name)
	if err = errors.Join(err, desk.Answer(ctx, configMap), planner.Close()); err != nil {
		e.Log.Error("could not answer the request for a preview", logs.WorkspaceKey, name, "error", err)
	}
}
