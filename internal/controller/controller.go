// Package controller runs workspaces as they fall due. It decides from its watches, so that an idle
// workspace costs no API call, and the pass that it starts decides again under the Lease.
package controller

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/tfagent/tfagent/internal/controller/slots"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/source/poll"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/internal/system/proc"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/names"
)

const (
	idleAfter = time.Second
	// spareWorkers go on reconciling while every slot has a run.
	spareWorkers = 4
)

// Options are those of agent.ServeOptions.
type Options struct {
	Workspace   string
	Concurrency int
	Spread      time.Duration
	Jobs        *JobOptions
	Listener    net.Listener
	Disk        *Disk

	Previews           preview.Environment
	PreviewConcurrency int
	// Page is the address of the web page, if it has one.
	Page string
}

// executor makes a workspace's runs, in this process or in Jobs.
type executor interface {
	// execute sees to the run that is due, or tidies up if due is nil. It returns when to reconcile again, or zero.
	execute(ctx context.Context, s *served, due *lifecycle.Request) (time.Time, error)
	// occupies reports a workspace whose run goes on between reconciles, and so keeps its slot.
	occupies(name string) bool
	// waits reports a run that was handed on and has not started.
	waits(s *served) bool
	// tookOver is told that a pass has got the Lease of the run which the record shows as under way.
	tookOver(s *served)
	// dismiss drops what is pending for a workspace that is not served.
	dismiss(ctx context.Context, name string) error
}

type controller struct {
	env      *run.Environment
	options  Options
	queue    workqueue.TypedRateLimitingInterface[string]
	slots    *slots.Slots
	poller   *poll.Poller
	comparer *comparer
	watches  *watches
	executor executor
	reviews  *reviews
	backups  *backups

	// idle fires once there has been nothing to do for a moment.
	idle *time.Timer
	busy atomic.Int64

	mu      sync.Mutex
	served  map[string]*served
	started bool
}

// Serve runs workspaces until ctx ends. It returns an error only if it cannot start.
func Serve(ctx context.Context, env *run.Environment, options Options) error {
	options.Concurrency = max(options.Concurrency, 1)
	c := &controller{env: env, options: options, served: map[string]*served{}, watches: &watches{}, idle: time.AfterFunc(idleAfter, proc.Rest)}
	defer c.idle.Stop()
	c.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute))
	defer c.queue.ShutDown()
	c.slots = slots.New(options.Concurrency, c.queue.Add)
	late, cancel := clock.Outlive(ctx, env.Pipeline.StopTimeout)
	defer cancel()
	c.backups = &backups{ctx: late, wake: c.queue.Add}
	if options.Listener != nil {
		defer c.listen(options.Listener)()
	}
	watching, stopWatching := context.WithCancel(ctx)
	c.reviews = newReviews(watching, c)
	defer c.reviews.wait()
	defer stopWatching()
	defer clock.Every(ctx, env.LeaseDuration/6, c.watches.monitor(env))()
	if err := c.start(watching); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	context.AfterFunc(ctx, c.queue.ShutDown)
	var working sync.WaitGroup
	for range options.Concurrency + spareWorkers {
		working.Go(func() { c.work(ctx) })
	}
	working.Wait()
	c.backups.sending.Wait()
	c.poller.Wait()
	c.comparer.working.Wait()
	for _, s := range c.served {
		s.workspace.Close()
	}
	return nil
}

// start starts the watches, and returns once they have caught up.
func (c *controller) start(ctx context.Context) error {
	c.poller, c.executor = poll.New(ctx, c.inputChanged), local{c.options.Disk}
	c.comparer = &comparer{ctx: ctx, options: c.env.Pipeline, wake: c.queue.Add}
	err := c.watch(ctx)
	if err == nil && c.options.Jobs != nil {
		c.executor, err = newDispatcher(ctx, c)
	}
	if err == nil {
		c.reviews.pulls.Start()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = err == nil
	return err
}

func (c *controller) work(ctx context.Context) {
	for {
		name, stopped := c.queue.Get()
		if stopped {
			return
		}
		if ctx.Err() == nil {
			c.busy.Add(1)
			c.idle.Stop()
			c.process(ctx, name)
			if c.busy.Add(-1) == 0 {
				c.idle.Reset(idleAfter)
			}
		}
		c.queue.Done(name)
	}
}

func (c *controller) process(ctx context.Context, name string) {
	var wake time.Time
	responsible, err := c.answersFor(ctx, name)
	if responsible {
		wake, err = c.find(name).process(ctx)
	} else if err == nil {
		err = c.dismiss(ctx, name)
	}
	if err != nil {
		c.queue.AddRateLimited(name)
		return
	}
	c.queue.Forget(name)
	if !wake.IsZero() {
		// Timers do not follow the wall clock when it is set, so a long wait is checked on the way.
		// All are checked at once, to leave the process idle in between.
		c.queue.AddAfter(name, time.Until(lifecycle.Earliest(wake, time.Now().Truncate(time.Minute).Add(time.Minute))))
	}
}

func (c *controller) serves(name string) bool {
	return name == c.options.Workspace || c.watches.fleet != nil && c.watches.workspaces.Get(name) != nil
}

// answersFor reports whether to reconcile a workspace: one that is served, or one that has left the fleet under
// deletionPolicy: Destroy. The latter is reconciled until it is destroyed, or its record shows that it only lost
// its label.
func (c *controller) answersFor(ctx context.Context, name string) (bool, error) {
	if serves := c.serves(name); serves || c.watches.fleet == nil {
		return serves, nil
	}
	doomed := statusOf(c.watches.statuses.Get(names.Status(name))).DeletionPolicy != ""
	if c.known(name) == nil && !doomed || names.CheckWorkspace(name) != nil {
		return false, nil
	}
	stored := store.New(c.env.Client, lifecycle.Name{Namespace: c.env.Namespace, Workspace: name})
	record, err := stored.ReadRecord(ctx)
	if err == nil && doomed && record.ID() == "" {
		c.env.Log.Warn("the record of a workspace that has left the fleet is lost, so nothing is destroyed", logs.WorkspaceKey, name)
		err = stored.Dismiss(ctx, true)
	}
	if err != nil && !kube.Transient(err) {
		c.env.Log.Warn("cannot tell whether a workspace that has left the fleet is to be destroyed", logs.WorkspaceKey, name, "error", err)
		return false, nil
	}
	return record.InFleet(), err
}

// known returns a workspace that has been set up, or nil.
func (c *controller) known(name string) *served {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.served[name]
}

// find returns a workspace that is served, and sets it up the first time.
func (c *controller) find(name string) *served {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.served[name] == nil {
		options := observe.Options{Served: true, CheckJob: c.options.Jobs.checkAccount}
		if c.watches.fleet != nil {
			options.Assigned = observe.Workspace.Labelled
		}
		c.served[name] = &served{name: name, controller: c, workspace: c.env.Workspace(name, options)}
	}
	return c.served[name]
}

// dismiss lets go of a workspace that has lost its label or its ConfigMap.
func (c *controller) dismiss(ctx context.Context, name string) error {
	if c.watches.fleet == nil {
		return nil
	}
	c.mu.Lock()
	s := c.served[name]
	delete(c.served, name)
	c.mu.Unlock()
	if s != nil {
		if s.shown.AwaitsStart() {
			if err := s.workspace.Store.Dismiss(ctx, false); err != nil {
				s.workspace.Log.Warn("could not write the status", "error", err)
			}
		}
		c.options.Disk.empty(s)
		s.workspace.Close()
		c.watches.references.keep(name, nil)
		c.watches.fleet.forget(name)
		c.watches.workspaces.Forget(name)
		c.poller.Follow(name, "")
		c.env.Metrics.Forget(name)
	}
	if !c.executor.occupies(name) {
		c.slots.Leave(name)
	}
	return c.executor.dismiss(ctx, name)
}

// configMapChanged tells a workspace's run, which may have to stop, and queues the workspace.
func (c *controller) configMapChanged(name string) {
	if s := c.known(name); s != nil {
		s.workspace.Interrupter.Notice()
	}
	c.inputChanged(name)
}

// statusChanged queues a workspace. The status of one that is deleted carries its annotations.
func (c *controller) statusChanged(name string) {
	if s := c.known(name); s != nil && c.watches.workspaces.Get(name) == nil {
		s.workspace.Interrupter.Notice()
	}
	c.reviews.pulls.StatusChanged(name)
	c.queue.Add(name)
}

// inputChanged queues a workspace whose inputs may have changed, and marks it as behind for the rest of the fleet.
func (c *controller) inputChanged(name string) {
	if c.watches.fleet != nil {
		c.watches.fleet.invalidate(name)
	}
	c.queue.Add(name)
}
