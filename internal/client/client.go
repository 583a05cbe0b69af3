// Package client is what a person does to a workspace from outside: read what the agent has stored,
// and ask it for a run. It never takes the Lease.
package client

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/statestore"
	"github.com/tfagent/tfagent/workspace"
)

// Client reaches the workspaces of one namespace.
type Client struct {
	kube       *kube.Client
	states     *statestore.Cluster
	namespace  string
	configMaps kube.Resource[*corev1.ConfigMap]
}

// New returns a Client. It does not contact the cluster.
func New(config *rest.Config, namespace string) (*Client, error) {
	client, err := kube.New(config)
	if err != nil {
		return nil, err
	}
	states, err := statestore.Connect(config)
	return (&Client{kube: client, states: states}).In(namespace), err
}

// In returns a Client for another namespace, on the same connection.
func (c *Client) In(namespace string) *Client {
	return &Client{kube: c.kube, states: c.states, namespace: namespace, configMaps: c.kube.ConfigMaps(namespace)}
}

func (c *Client) store(name string) store.Store {
	return store.New(c.kube, lifecycle.Name{Namespace: c.namespace, Workspace: name})
}

// Status is a workspace's status.
type Status struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	lifecycle.Status
	// Deleted is set if the workspace's ConfigMap is gone, so that the status is only its last.
	Deleted bool `json:"deleted,omitempty"`
	// Queued names the requests that are set and have no answer yet, such as plan.
	Queued []string `json:"queued,omitempty"`
}

// statusOf takes a nil configMap for a workspace that was deleted.
func statusOf(name lifecycle.Name, status lifecycle.Status, configMap *corev1.ConfigMap) Status {
	shown := Status{Name: name.Workspace, Namespace: name.Namespace, Status: status, Deleted: configMap == nil}
	if configMap == nil {
		return shown
	}
	values := observe.Annotations(configMap)
	for _, request := range []lifecycle.Annotation{lifecycle.Cancel, lifecycle.Reject, lifecycle.Approve, lifecycle.Override, lifecycle.Destroy, lifecycle.Plan, lifecycle.OneOff, lifecycle.Run} {
		if value := values[request]; value != "" && !status.Answers(request, value) && !status.Runs(request) {
			shown.Queued = append(shown.Queued, request.Short())
		}
	}
	return shown
}

// DestroyIsToCome reports a deleted workspace whose resources a server will destroy.
func (s Status) DestroyIsToCome() bool {
	return s.Deleted && s.DeletionPolicy != "" && s.Phase != lifecycle.Destroyed
}

// Status returns one workspace's status.
func (c *Client) Status(ctx context.Context, name string) (Status, error) {
	status, err := c.store(name).ReadStatus(ctx)
	if err != nil {
		return Status{}, err
	}
	if status.Phase == "" {
		return Status{}, c.neverRan(ctx, name)
	}
	configMap, err := c.configMaps.Find(ctx, name)
	return statusOf(lifecycle.Name{Namespace: c.namespace, Workspace: name}, status, configMap), err
}

// NeverRanError reports a workspace that exists and has no status.
type NeverRanError struct{ name, advice string }

func (e *NeverRanError) Error() string {
	return fmt.Sprintf("no agent has run workspace %s yet: %s", e.name, e.advice)
}

func (c *Client) neverRan(ctx context.Context, name string) error {
	if _, err := c.workspace(ctx, name); err != nil {
		return err
	}
	return &NeverRanError{name, names.HowToStart(c.namespace, name)}
}

func (c *Client) workspace(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	configMap, err := c.configMaps.Find(ctx, name)
	if err == nil && configMap == nil {
		err = c.unknown(name)
	}
	return configMap, err
}

func (c *Client) unknown(name string) error {
	return fmt.Errorf("there is no workspace %s in namespace %s: check the name, -n and --context", name, c.namespace)
}

// settingsIn returns nil unless they are in the ConfigMap, and valid.
func settingsIn(configMap *corev1.ConfigMap) *workspace.Settings {
	if configMap == nil || len(configMap.Data) == 0 {
		return nil
	}
	settings, _ := workspace.Parse([]byte(configMap.Data[workspace.FileName])) // its status has the error
	return settings
}
