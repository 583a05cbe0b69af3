package previews

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tfagent/tfagent/internal/preview"
)

// A few folders stay warm for the next push, and not for long.
const (
	warmFolders = 8
	warmFor     = time.Hour
)

// local makes previews in this process.
type local struct {
	env preview.Environment
	// after is called when a preview has ended.
	after func()

	mu sync.Mutex
	// idle are the planners that are not in use, the longest unused first.
	idle []*idlePlanner
}

type idlePlanner struct {
	workspace string
	planner   *preview.Planner
	expiry    *time.Timer
}

func (l *local) execute(ctx context.Context, order preview.Order, progress func(preview.Result)) preview.Result {
	name := order.Task.Workspace
	planner := l.withdraw(func(idle *idlePlanner) bool { return idle.workspace == name })
	if planner == nil {
		planner = l.env.Planner(name)
		planner.LogsDiff = true
	}
	defer l.after()
	defer l.keep(name, planner)
	return planner.Execute(ctx, order, progress)
}

// withdraw takes the first idle planner that matches, or returns nil.
func (l *local) withdraw(matches func(*idlePlanner) bool) *preview.Planner {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := slices.IndexFunc(l.idle, matches)
	if at < 0 {
		return nil
	}
	idle := l.idle[at]
	idle.expiry.Stop()
	l.idle = slices.Delete(l.idle, at, at+1)
	return idle.planner
}

func (l *local) keep(workspace string, planner *preview.Planner) {
	l.mu.Lock()
	kept := &idlePlanner{workspace: workspace, planner: planner}
	kept.expiry = time.AfterFunc(warmFor, func() { l.discard(func(idle *idlePlanner) bool { return idle == kept }) })
	l.idle = append(l.idle, kept)
	l.mu.Unlock()
	l.discard(func(*idlePlanner) bool { return len(l.idle) > warmFolders })
}

func (l *local) discard(matches func(*idlePlanner) bool) {
	for planner := l.withdraw(matches); planner != nil; planner = l.withdraw(matches) {
		if err := planner.Close(); err != nil {
			l.env.Log.Warn("could not clean a preview's folder", "error", err)
		}
	}
}
