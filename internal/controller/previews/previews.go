// Package previews makes a server's previews, in its own process or in Jobs, with slots of their own.
package previews

import (
	"context"
	"fmt"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/workspace"
)

// Options say how a server makes previews.
type Options struct {
	Concurrency int
	// Template is set if they are made in Jobs.
	Template func(context.Context) (*batchv1.CronJob, error)
	// CheckJob refuses an identity that a preview would not get.
	CheckJob func(workspace.Job) error
	// After is called when a preview in this process has ended.
	After func()
}

// longestWait is how long a preview may wait for a slot.
const longestWait = time.Hour

// Server is safe for concurrent use.
type Server struct {
	ctx     context.Context
	env     preview.Environment
	options Options
	pool    pool
	local   local
	working sync.WaitGroup

	mu sync.Mutex
	// noticed is each workspace's annotation as it was last seen, and expiries is when its answers are next seen to.
	noticed  map[string]string
	expiries map[string]time.Time
}

// New returns a Server that works until ctx ends.
func New(ctx context.Context, env preview.Environment, options Options) *Server {
	return &Server{
		ctx: ctx, env: env, options: options, noticed: map[string]string{}, expiries: map[string]time.Time{},
		pool: pool{size: options.Concurrency, busy: map[string]bool{}}, local: local{env: env, after: options.After},
	}
}

// Wait returns once ctx has ended and every request that was taken has its answer.
func (s *Server) Wait() {
	<-s.ctx.Done()
	s.spawn(func() {}) // nothing is being started once this has had the lock
	s.working.Wait()
	s.local.discard(func(*idlePlanner) bool { return true })
}

func (s *Server) spawn(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil {
		s.working.Go(work)
	}
}

func queued(message string) preview.Result {
	return preview.Result{Outcome: preview.Outcome{Phase: preview.Queued, Reason: lifecycle.Queued, Message: message}}
}

// Preview waits for a slot, and makes a preview.
func (s *Server) Preview(ctx context.Context, task preview.Task, progress func(preview.Result)) preview.Result {
	const waits = "it waits for an earlier preview of the workspace, or for one of the server's %d slots: see --preview-concurrency"
	waiting, cancel := context.WithTimeoutCause(ctx, longestWait, lifecycle.Fail(lifecycle.Queued, "for an hour "+waits, s.pool.size))
	defer cancel()
	release, err := s.pool.take(waiting, task.Workspace, task.Asked, func() { progress(queued(fmt.Sprintf(waits, s.pool.size))) })
	if err != nil {
		return preview.Result{Outcome: preview.FailedWith(waiting, err, lifecycle.Queued, &redact.Redactor{})}
	}
	defer release()
	return s.env.Preview(ctx, task, s.execute, progress)
}

func (s *Server) execute(ctx context.Context, order preview.Order, progress func(preview.Result)) preview.Result {
	if err := s.options.CheckJob(order.Spec.Settings.Job); err != nil {
		return preview.Result{Outcome: preview.FailedWith(ctx, err, lifecycle.InvalidSpec, &redact.Redactor{})}
	}
	if s.options.Template != nil {
		return inJobs{s.env, s.options.Template}.execute(ctx, order, progress)
	}
	return s.local.execute(ctx, order, progress)
}

// Notice takes each version of a workspace's ConfigMap, or nil once it has gone. It does not block.
func (s *Server) Notice(name string, configMap *corev1.ConfigMap) {
	value := ""
	if configMap != nil {
		value = configMap.Annotations[string(lifecycle.Preview)]
	}
	s.mu.Lock()
	isNew := value != "" && value != s.noticed[name]
	if s.noticed[name] = value; value == "" {
		delete(s.noticed, name)
	}
	s.mu.Unlock()
	if !isNew {
		return
	}
	s.spawn(func() {
		defer s.Expire(name)
		desk := preview.Desk{Env: s.env, Preview: s.Preview}
		if err := kube.Persist(s.ctx, func() error { return desk.Answer(s.ctx, configMap) }); err != nil && s.ctx.Err() == nil {
			s.env.Log.Error("could not answer the request for a preview", logs.WorkspaceKey, name, "error", err)
		}
	})
}

// Expire processes a workspace's expired preview answers, and schedules itself for the next expiry. It does not
// block.
func (s *Server) Expire(name string) {
	s.spawn(func() {
		next, err := preview.Desk{Env: s.env}.Expire(s.ctx, name)
		if kube.Transient(err) {
			next = time.Now().Add(s.env.Patience)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if planned := s.expiries[name]; next.IsZero() || planned.After(time.Now()) && !planned.After(next) {
			return
		}
		s.expiries[name] = next
		time.AfterFunc(time.Until(next), func() {
			s.mu.Lock()
			current := s.expiries[name].Equal(next)
			if current {
				delete(s.expiries, name)
			}
			s.mu.Unlock()
			if current {
				s.Expire(name)
			}
		})
	})
}
