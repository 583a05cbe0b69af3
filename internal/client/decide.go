package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/workspace"
)

// Decision is about one plan.
type Decision struct {
	Plan, Reason string
	// Now makes an approval pass windows, dependencies and rollouts.
	Now bool
}

// Approve approves a plan, if it is the one that waits. For one that is approved already it sets nothing but an override.
func (c *Client) Approve(ctx context.Context, name string, decision Decision) (*Request, error) {
	status, set, err := c.undecided(ctx, name, decision.Plan, "applied")
	if err != nil {
		return nil, err
	}
	request := c.request(name, lifecycle.Approve, decision.Plan, status.Number()+1)
	switch {
	case set[lifecycle.Reject] == decision.Plan:
		return nil, fmt.Errorf("plan %s has been rejected, so nothing was applied: `tfagent plan %s -n %s` makes a new one", decision.Plan, name, c.namespace)
	case decision.Now:
		return c.override(ctx, request, status, decision)
	case status.ApprovedPlan == decision.Plan || set[lifecycle.Approve] == decision.Plan:
		request.Repeated, request.Warning = true, "it was approved already, so the first approval's name and reason stand"
		return request, nil
	}
	_, err = request.set(ctx, c.signed(ctx, lifecycle.Approve, decision))
	if errors.Is(err, errOldPolicy) {
		request.Warning = "the approval has no name and no reason, since the cluster's admission policy is older than those: have manifests/policy applied again"
		_, err = request.set(ctx, annotations{lifecycle.Approve: decision.Plan})
	}
	return request, err
}

func (c *Client) override(ctx context.Context, request *Request, status Status, decision Decision) (*Request, error) {
	configMap, err := c.configMaps.Find(ctx, status.Name)
	if err != nil {
		return nil, err
	}
	// The settings of a workspace that runs with --dir are not there.
	if settings := settingsIn(configMap); settings != nil && configMap.Data[workspace.FileName] != "" && settings.OverridePolicy != workspace.Allow {
		return nil, fmt.Errorf("nothing was set, since the overridePolicy of workspace %s is Deny: approve without --now, or set overridePolicy: Allow", status.Name)
	}
	if status.HandledOverride == decision.Plan {
		return nil, fmt.Errorf("plan %s has had its override: `tfagent cancel %s -n %s` discards it, so that a new plan can have one; it is %s",
			decision.Plan, status.Name, c.namespace, status.Outcome())
	}
	changes := c.signed(ctx, lifecycle.Override, decision)
	if request.annotation = lifecycle.Override; status.ApprovedPlan != decision.Plan {
		changes[lifecycle.Approve] = decision.Plan
	}
	return request.set(ctx, changes)
}

// Reject declines a plan, if it is the one that waits or is held.
func (c *Client) Reject(ctx context.Context, name string, decision Decision) (*Request, error) {
	status, set, err := c.undecided(ctx, name, decision.Plan, "rejected")
	if err != nil {
		return nil, err
	}
	request := c.request(name, lifecycle.Reject, decision.Plan, status.Number()+1)
	if set[lifecycle.Reject] == decision.Plan {
		request.Repeated, request.Warning = true, "it was rejected already, so the first rejection's name and reason stand"
		return request, nil
	}
	return request.set(ctx, c.signed(ctx, lifecycle.Reject, decision))
}

// undecided checks that a plan is the saved one, and returns the annotations that are set.
func (c *Client) undecided(ctx context.Context, name, plan, verb string) (Status, annotations, error) {
	status, err := c.Status(ctx, name)
	switch saved := cmp.Or(status.Plan, status.ApprovedPlan); {
	case err != nil:
		return status, nil, err
	case saved == "":
		return status, nil, fmt.Errorf("no plan of workspace %s awaits approval; it is %s: %s", name, status.Phase, status.Message)
	case saved != plan && status.Plan == "":
		return status, nil, fmt.Errorf("plan %s is unknown, used or replaced, so nothing was %s: plan %s is approved and held", plan, verb, saved)
	case saved != plan:
		return status, nil, fmt.Errorf("plan %s is unknown, used or replaced, so nothing was %s: the plan that awaits approval is %s", plan, verb, saved)
	}
	configMap, err := c.inbox(ctx, name, lifecycle.Approve)
	if err != nil {
		return status, nil, err
	}
	return status, observe.Annotations(configMap), nil
}

// signed returns a decision with its name and reason, and removes the earlier decisions, which those are not for.
func (c *Client) signed(ctx context.Context, annotation lifecycle.Annotation, decision Decision) annotations {
	user, _ := c.kube.Whoami(ctx) // a cluster that does not tell must not keep anyone from deciding
	changes := annotations{
		lifecycle.Approve: "", lifecycle.Reject: "", lifecycle.Override: "",
		lifecycle.ApprovedBy: user, lifecycle.Why: observe.Reason(decision.Reason, nil), lifecycle.Signs: lifecycle.Signing(annotation, decision.Plan),
	}
	changes[annotation] = decision.Plan
	return changes
}
