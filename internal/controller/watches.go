package controller

import (
	"cmp"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/gate/rollout"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/internal/text/names"
)

// watches are the controller's copies of the cluster's objects.
type watches struct {
	workspaces, statuses *kube.Watch[*corev1.ConfigMap]
	references           *references
	// fleet is nil with one workspace.
	fleet *fleet

	mu sync.Mutex
	// monitored are those without which no change is noticed.
	monitored []monitored
}

type monitored interface {
	Failure() (since time.Time, err error)
	Synced(context.Context) error
}

// await monitors some watches from now on, and waits until they have caught up.
func (w *watches) await(ctx context.Context, started ...monitored) error {
	w.mu.Lock()
	w.monitored = append(w.monitored, started...)
	w.mu.Unlock()
	for _, watch := range started {
		if err := watch.Synced(ctx); err != nil {
			return err
		}
	}
	return nil
}

// failure is that of the watch which has failed for longest.
func (w *watches) failure() (since time.Time, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, watch := range w.monitored {
		if its, failed := watch.Failure(); failed != nil && (err == nil || its.Before(since)) {
			since, err = its, failed
		}
	}
	return since, err
}

// monitor returns a function that tells, once each, when the watches fail and when they work again.
func (w *watches) monitor(env *run.Environment) func(context.Context) {
	failing := false
	return func(context.Context) {
		since, err := w.failure()
		env.Metrics.WatchesFailing(since)
		switch {
		case err != nil && !failing:
			env.Log.Error("changes are noticed late, or not at all", "since", since, "error", err)
		case err == nil && failing:
			env.Log.Info("the watches work again")
		}
		failing = err != nil
	}
}

func (c *controller) watch(ctx context.Context) error {
	c.watches.references = newReferences(ctx, c.env.Client, c.env.Namespace, c.inputChanged)
	c.env.Log.Info("watching", "namespace", c.env.Namespace, "workspaces", cmp.Or(c.options.Workspace, names.WorkspaceLabel+"=true"))
	if c.options.Workspace != "" {
		return c.watchOne(ctx, c.options.Workspace)
	}
	return c.watchAll(ctx)
}

func (c *controller) watchOne(ctx context.Context, name string) error {
	w, configMaps := c.watches, c.env.Client.ConfigMaps(c.env.Namespace)
	assigned := make(chan struct{})
	w.workspaces = configMaps.Remembering().WatchName(ctx, name, func(string) {
		<-assigned
		c.configMapChanged(name)
		c.reviews.workspaceChanged(name, w.workspaces.Get(name))
	})
	w.statuses = configMaps.WatchName(ctx, names.Status(name), func(string) {
		<-assigned
		c.statusChanged(name)
	})
	close(assigned)
	c.reviews.previews.Expire(name)
	c.queue.Add(name)
	if c.env.Dir != "" {
		c.pollFolder(ctx)
	}
	return w.await(ctx, w.workspaces, w.statuses)
}

func (c *controller) watchAll(ctx context.Context) error {
	w, configMaps := c.watches, c.env.Client.ConfigMaps(c.env.Namespace)
	w.fleet = newFleet(c.queue.Add, c.env.Log)
	assigned := make(chan struct{})
	w.workspaces = configMaps.Remembering().WatchLabels(ctx, names.WorkspaceSelector, func(configMap *corev1.ConfigMap) {
		<-assigned
		name := configMap.Name
		if c.configMapChanged(name); w.workspaces.Get(name) == nil {
			configMap = nil
		}
		c.reviews.workspaceChanged(name, configMap)
	})
	w.statuses = configMaps.WatchLabels(ctx, kube.OwnerLabel, func(configMap *corev1.ConfigMap) {
		<-assigned
		if workspace, isStatus := names.OfStatus(configMap.Name); isStatus {
			c.statusChanged(workspace)
		} else if name, holdsClaims := rollout.OfClaims(configMap.Name); holdsClaims {
			w.fleet.claimsChanged(name)
		}
	})
	w.fleet.owned = w.statuses
	var rollouts *kube.Watch[*corev1.ConfigMap]
	rollouts = configMaps.WatchLabels(ctx, rollout.Selector, func(configMap *corev1.ConfigMap) {
		<-assigned
		w.fleet.setRollout(configMap.Name, rollouts.Get(configMap.Name))
	})
	close(assigned)
	err := w.await(ctx, w.workspaces, w.statuses, rollouts)
	for _, configMap := range w.statuses.All() {
		if owner := configMap.Labels[kube.OwnerLabel]; configMap.Name == names.Previews(owner) {
			c.reviews.previews.Expire(owner)
		}
	}
	return err
}

// pollFolder compares file times, which unlike inotify works on every kind of volume.
func (c *controller) pollFolder(ctx context.Context) {
	folder := source.Folder{Path: c.env.Dir}
	last := folder.Stamp()
	clock.Every(ctx, time.Second, func(context.Context) {
		if stamp := folder.Stamp(); stamp != last {
			last = stamp
			c.queue.Add(c.options.Workspace)
			c.reviews.workspaceChanged(c.options.Workspace, c.watches.workspaces.Get(c.options.Workspace))
		}
	})
}
