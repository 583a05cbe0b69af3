package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/workspace"
)

// Request is an annotation that has been set.
type Request struct {
	client     *Client
	name       string
	annotation lifecycle.Annotation
	value      string
	// firstRun is the first run that can be the answer.
	firstRun int
	// Warning is what could not be set with it, if anything.
	Warning string
	// Repeated is set for a decision that had been made already.
	Repeated bool
}

// annotations is a change to some. An empty value removes one.
type annotations map[lifecycle.Annotation]string

func (c *Client) request(name string, annotation lifecycle.Annotation, value string, firstRun int) *Request {
	return &Request{client: c, name: name, annotation: annotation, value: value, firstRun: firstRun}
}

func newValue() string {
	return time.Now().UTC().Format("20060102T150405Z") + "-" + strings.ToLower(rand.Text()[:6])
}

// Ask sets the plan, run or destroy annotation to a new value.
func (c *Client) Ask(ctx context.Context, name string, annotation lifecycle.Annotation) (*Request, error) {
	value := newValue()
	return c.askForRun(ctx, name, annotation, value, value)
}

// AskOneOff asks for a one-off plan.
func (c *Client) AskOneOff(ctx context.Context, name string, operation lifecycle.Operation) (*Request, error) {
	request := observe.OneOff{ID: newValue(), Operation: operation}
	text, _ := json.Marshal(request) // strings always encode
	if _, parsed := observe.ParseOneOff(string(text)); parsed.Problem != "" {
		return nil, lifecycle.Fail(lifecycle.InvalidRequest, "no plan was asked for: %s", parsed.Problem)
	}
	return c.askForRun(ctx, name, lifecycle.OneOff, request.ID, string(text))
}

func (c *Client) askForRun(ctx context.Context, name string, annotation lifecycle.Annotation, id, text string) (*Request, error) {
	status, err := c.store(name).ReadStatus(ctx)
	if err != nil {
		return nil, err
	}
	if status.Phase == lifecycle.Destroyed && annotation != lifecycle.Run {
		return nil, fmt.Errorf("workspace %s is destroyed, so no plan was made; its last run: %s", name, status.Message)
	}
	return c.request(name, annotation, id, status.Number()+1).set(ctx, annotations{annotation: text})
}

// Suspend sets the suspend annotation. An apply that has started goes on to its end.
func (c *Client) Suspend(ctx context.Context, name string) (*Request, error) {
	return c.setSuspend(ctx, name, "true")
}

// Resume removes the suspend annotation.
func (c *Client) Resume(ctx context.Context, name string) (*Request, error) {
	configMap, err := c.workspace(ctx, name)
	if err != nil {
		return nil, err
	}
	if settings := settingsIn(configMap); settings != nil && settings.Suspend {
		return nil, fmt.Errorf("workspace %s is suspended by its settings: remove suspend from its %s", name, workspace.FileName)
	}
	return c.setSuspend(ctx, name, "")
}

func (c *Client) setSuspend(ctx context.Context, name, value string) (*Request, error) {
	status, err := c.store(name).ReadStatus(ctx)
	if err != nil {
		return nil, err
	}
	return c.request(name, lifecycle.Suspend, value, status.Number()+1).set(ctx, annotations{lifecycle.Suspend: value})
}

// Cancel stops the run that is under way or waits to start, or discards the plan that waits.
func (c *Client) Cancel(ctx context.Context, name string) (*Request, error) {
	status, err := c.Status(ctx, name)
	if err != nil {
		return nil, err
	}
	number, first := status.Number(), status.Number()+1
	switch {
	case status.Running():
		first = number
	case status.AwaitsStart():
		number++
	case status.Plan+status.ApprovedPlan != "" || status.DestroyIsToCome() || status.Phase == lifecycle.Waiting || status.Phase == lifecycle.Suspended ||
		status.Phase == lifecycle.Failed && (status.Reason.Retried() || status.Reason == lifecycle.InvalidSpec):
		// An older release's status does not name an approved plan, which may be waiting for any of these to pass.
	default:
		return nil, fmt.Errorf("workspace %s is %s: there is no run and no plan to cancel", name, status.Phase)
	}
	value := strconv.Itoa(number)
	if status.HandledCancel != "" { // the plain number may have been used
		value += "-" + strings.ToLower(rand.Text()[:6])
	}
	return c.request(name, lifecycle.Cancel, value, first).set(ctx, annotations{lifecycle.Cancel: value})
}

// inbox returns the ConfigMap that takes an annotation. Once a workspace's own is gone, its status takes
// those that decide about its destroy.
func (c *Client) inbox(ctx context.Context, name string, annotation lifecycle.Annotation) (*corev1.ConfigMap, error) {
	configMap, err := c.configMaps.Find(ctx, name)
	if err != nil || configMap != nil {
		return configMap, err
	}
	status, err := c.configMaps.Find(ctx, names.Status(name))
	if err != nil || status == nil {
		return nil, cmp.Or(err, c.unknown(name))
	}
	shown := lifecycle.StatusOf(status.Data)
	if (annotation.Decides() || annotation == lifecycle.Cancel) && (shown.DeletionPolicy != "" || shown.DeletedTime != "") {
		return status, nil
	}
	return nil, fmt.Errorf("there is no workspace %s in namespace %s any more, so it takes no request: create its ConfigMap again to go on", name, c.namespace)
}

// policyRefusal is how manifests/policy refuses an approver an annotation that it does not know.
const policyRefusal = "an approver can change only"

var errOldPolicy = errors.New("the cluster's admission policy is older than this request: have manifests/policy applied again")

func (r *Request) set(ctx context.Context, changes annotations) (*Request, error) {
	configMap, err := r.client.inbox(ctx, r.name, r.annotation)
	if err != nil {
		return nil, err
	}
	_, err = r.client.configMaps.PatchAs(ctx, kube.ManagerFor(configMap), configMap.Name, changes.patch())
	return r, r.explain(err)
}

func (changes annotations) patch() []byte {
	var patch struct {
		Metadata struct {
			Annotations map[lifecycle.Annotation]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.Annotations = map[lifecycle.Annotation]*string{}
	for annotation, value := range changes {
		if patch.Metadata.Annotations[annotation] = nil; value != "" {
			patch.Metadata.Annotations[annotation] = &value
		}
	}
	data, _ := json.Marshal(patch) // strings always encode
	return data
}

// explain adds to a refusal what to do about it.
func (r *Request) explain(err error) error {
	switch refused := err != nil && strings.Contains(err.Error(), policyRefusal); {
	case refused && r.annotation == lifecycle.Preview:
		err = errors.New("an approver may not ask for a preview, since that runs code in the agent's pod: open a pull request, or plan with your own rights by adding --here")
	case refused:
		err = fmt.Errorf("%s was refused: %w", r.annotation, errOldPolicy)
	case kube.Denied(err) && r.annotation != lifecycle.Preview:
		err = fmt.Errorf("%w, or bind it to the Role tfagent-approver of manifests/people, which has that", err)
	}
	return err
}

func (r *Request) String() string { return fmt.Sprintf("%s=%s", r.annotation, r.value) }

func (r *Request) answered(status lifecycle.Status) bool {
	switch {
	case r.annotation != lifecycle.Suspend:
		return status.Answers(r.annotation, r.value)
	case r.value != "":
		return status.Phase == lifecycle.Suspended
	}
	return status.Phase != lifecycle.Suspended && !status.Running()
}
