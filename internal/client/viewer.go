package client

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/tfagent/tfagent/internal/gate/rollout"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/statestore"
)

// This file has what the web page needs besides the commands' calls.

type tokenKey struct{}

// WithToken returns a context whose calls a Client from ForViewers makes with this bearer token.
func WithToken(ctx context.Context, token string) context.Context {
	return context.WithValue(ctx, tokenKey{}, token)
}

// ForViewers returns a Client with no credential of its own, whatever config holds. It keeps nothing between calls.
func ForViewers(config *rest.Config) (*Client, error) {
	anonymous := rest.AnonymousClientConfig(config)
	anonymous.Wrap(func(base http.RoundTripper) http.RoundTripper { return passingTokens{base} })
	return New(anonymous, "")
}

type passingTokens struct{ base http.RoundTripper }

func (p passingTokens) RoundTrip(request *http.Request) (*http.Response, error) {
	token, _ := request.Context().Value(tokenKey{}).(string)
	if token == "" { // the API server would take the call as an anonymous one
		return nil, errors.New("the call has no viewer's token")
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	return p.base.RoundTrip(request)
}

// Whoami returns the name by which the API server knows the caller.
func (c *Client) Whoami(ctx context.Context) (string, error) { return c.kube.Whoami(ctx) }

// MayAsk reports whether RBAC lets the caller annotate a workspace.
func (c *Client) MayAsk(ctx context.Context, status Status) (bool, error) {
	name := status.Name
	if status.Deleted {
		name = names.Status(name)
	}
	return c.kube.Allows(ctx, kube.Account{}, kube.Access{Namespace: c.namespace, Verb: "patch", Resource: "configmaps", Name: name})
}

// WhyNotDecide returns what the API server would say to the caller's approval of a plan, or nil if it
// would take it. It makes a dry run, so the admission policies have their say.
func (c *Client) WhyNotDecide(ctx context.Context, name, plan string) error {
	configMap, err := c.inbox(ctx, name, lifecycle.Approve)
	if err != nil {
		return err
	}
	err = c.configMaps.TryPatch(ctx, configMap.Name, c.signed(ctx, lifecycle.Approve, Decision{Plan: plan}).patch())
	if err != nil && strings.Contains(err.Error(), policyRefusal) { // Approve then does without a name
		return c.configMaps.TryPatch(ctx, configMap.Name, annotations{lifecycle.Approve: plan}.patch())
	}
	return err
}

// Outputs returns the redacted copy of a workspace's outputs.
func (c *Client) Outputs(ctx context.Context, name string) ([]store.ShownOutput, error) {
	return c.store(name).ShownOutputs(ctx)
}

// Snapshots lists the snapshots of a workspace's state, oldest first. It reads none of them.
func (c *Client) Snapshots(ctx context.Context, name string) ([]statestore.Snapshot, error) {
	return c.states.Store(statestore.Options{Owner: statestore.Owner{Namespace: c.namespace, Name: name}}).Snapshots(ctx)
}

func (c *Client) previews(name string) preview.Store {
	return preview.NewStore(c.kube, lifecycle.Name{Namespace: c.namespace, Workspace: name})
}

// Previews lists those that people have asked for, oldest first.
func (c *Client) Previews(ctx context.Context, name string) ([]preview.Answer, error) {
	answers, err := c.previews(name).Answers(ctx)
	return answers.Recent, err
}

// PreviewResult returns one as far as it is stored.
func (c *Client) PreviewResult(ctx context.Context, name string, answer preview.Answer) (preview.Result, error) {
	return c.previews(name).Result(ctx, answer)
}

// Rollouts names the namespace's rollouts.
func (c *Client) Rollouts(ctx context.Context) (found []string, err error) {
	all, err := rollout.List(ctx, c.configMaps)
	for _, each := range all {
		found = append(found, each.Name)
	}
	return slices.Sorted(slices.Values(found)), err
}
