package agent

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/names"
	"github.com/tfagent/tfagent/internal/proc"
	"github.com/tfagent/tfagent/internal/source"
)

// workspaceLabel marks the ConfigMaps that Serve takes when it is given no workspace.
const workspaceLabel = "tfagent.dev/workspace"

const idleAfter = time.Second

// ServeOptions adjust Serve.
type ServeOptions struct {
	// Workspace is the one to serve. If it is empty, every ConfigMap in the namespace that is
	// labelled tfagent.dev/workspace=true is served.
	Workspace string
	// Concurrency is how many workspaces run at a time. The default is 1.
	Concurrency int
	// Listener, if set, serves /healthz, /readyz and /metrics until Serve returns.
	Listener net.Listener
}

// server runs workspaces as they fall due. While none is, it makes no API call but its watches.
type server struct {
	*Agent
	options    ServeOptions
	queue      workqueue.TypedRateLimitingInterface[string]
	workspaces *kube.Watch[*corev1.ConfigMap]
	statuses   *kube.Watch[*corev1.ConfigMap]
	references *references
	// idle fires once there has been nothing to do for a moment.
	idle *time.Timer

	mu      sync.Mutex
	served  map[string]*served
	started bool
}

// Serve runs workspaces whenever a trigger is due, until ctx ends. Then it stops any run
// gracefully and returns nil. It returns an error only if it cannot start.
func (a *Agent) Serve(ctx context.Context, options ServeOptions) error {
	if err := a.checkServeOptions(options); err != nil {
		return err
	}
	s := &server{Agent: a, options: options, served: map[string]*served{}}
	s.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute))
	defer s.queue.ShutDown()
	s.idle = time.AfterFunc(idleAfter, proc.Rest)
	defer s.idle.Stop()
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	if options.Listener != nil {
		defer s.listen(options.Listener)()
	}
	if err := s.watch(watching); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	context.AfterFunc(ctx, s.queue.ShutDown)
	var working sync.WaitGroup
	for range max(options.Concurrency, 1) {
		working.Go(func() { s.work(ctx) })
	}
	working.Wait()
	a.flush(ctx)
	for _, workspace := range s.served {
		workspace.close()
	}
	return nil
}

func (a *Agent) checkServeOptions(options ServeOptions) error {
	if options.Workspace != "" {
		return names.CheckWorkspace(options.Workspace)
	}
	if a.config.Dir != "" || a.config.OutputsDir != "" {
		return errors.New("--dir and --outputs-dir are for one workspace: give --workspace")
	}
	return nil
}

// watch starts the watches, and returns once they have caught up.
func (s *server) watch(ctx context.Context) error {
	configMaps := s.client.ConfigMaps(s.config.Namespace)
	s.references = newReferences(ctx, s.client, s.config.Namespace, s.queue.Add)
	s.config.Log.Info("watching", "namespace", s.config.Namespace, "workspaces", cmp.Or(s.options.Workspace, workspaceLabel+"=true"))
	statusChanged := func(name string) {
		if workspace, isStatus := names.OfStatus(name); isStatus {
			s.queue.Add(workspace)
		}
	}
	if name := s.options.Workspace; name != "" {
		s.workspaces, s.statuses = configMaps.WatchName(ctx, name, s.changed), configMaps.WatchName(ctx, names.Status(name), statusChanged)
		s.queue.Add(name)
	} else {
		s.workspaces = configMaps.WatchLabels(ctx, workspaceLabel+"=true", s.changed)
		s.statuses = configMaps.WatchLabels(ctx, kube.OwnerLabel, statusChanged)
	}
	if s.config.Dir != "" {
		s.pollFolder(ctx)
	}
	if err := cmp.Or(s.workspaces.Synced(ctx), s.statuses.Synced(ctx)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.started = true
	return nil
}

// changed hands a workspace's new ConfigMap to its run, which may be cancelled by it, and queues it.
func (s *server) changed(name string) {
	s.mu.Lock()
	workspace := s.served[name]
	s.mu.Unlock()
	if workspace != nil {
		workspace.notice(s.workspaces.Get(name))
	}
	s.queue.Add(name)
}

// pollFolder looks at file times, which unlike inotify works on every kind of volume.
func (s *server) pollFolder(ctx context.Context) {
	folder := source.Folder{Path: s.config.Dir}
	last := folder.Stamp()
	every(ctx, time.Second, func(context.Context) {
		if stamp := folder.Stamp(); stamp != last {
			last = stamp
			s.queue.Add(s.options.Workspace)
		}
	})
}

func (s *server) work(ctx context.Context) {
	for {
		name, stopped := s.queue.Get()
		if stopped {
			return
		}
		if workspace := s.find(name); workspace != nil && ctx.Err() == nil {
			s.idle.Stop()
			s.schedule(ctx, workspace)
			s.idle.Reset(idleAfter)
		}
		s.queue.Done(name)
	}
}

func (s *server) schedule(ctx context.Context, workspace *served) {
	wake, err := workspace.reconcile(ctx)
	if err != nil {
		workspace.complain(ctx, err)
		s.queue.AddRateLimited(workspace.name)
		return
	}
	s.queue.Forget(workspace.name)
	if !wake.IsZero() {
		// Timers do not follow the wall clock when it is set, so a long wait is checked on the way.
		s.queue.AddAfter(workspace.name, min(time.Until(wake), time.Minute))
	}
}

// find returns the workspace with this name, or nil if it is not, or no longer, ours to serve.
func (s *server) find(name string) *served {
	s.mu.Lock()
	defer s.mu.Unlock()
	workspace := s.served[name]
	switch {
	case s.options.Workspace == "" && s.workspaces.Get(name) == nil:
		if workspace != nil {
			workspace.close()
			s.references.keep(name, nil)
			s.metrics.Forget(name)
			delete(s.served, name)
		}
		return nil
	case workspace == nil:
		workspace = &served{worker: s.newWorker(name), server: s}
		s.served[name] = workspace
	}
	return workspace
}
