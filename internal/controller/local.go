package controller

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/system/memory"
)

// local is the executor that makes runs in this process.
type local struct{ disk *Disk }

func (l local) execute(ctx context.Context, s *served, due *lifecycle.Request) (time.Time, error) {
	if due == nil {
		return time.Time{}, nil
	}
	if taken, wake := s.takeSlot(ctx, due); !taken {
		return wake, nil
	}
	if why := s.controller.env.Pipeline.Memory.Crowded(); why != "" {
		s.queued = true // it keeps its slot
		s.showWait(ctx, lifecycle.Queued, "a run is due, and "+why)
		return time.Now().Add(memory.RetryInterval), nil
	}
	defer l.disk.TrimCache()
	defer l.disk.account(s)
	return s.pass(ctx, run.WhenDue)
}

func (local) occupies(string) bool                  { return false }
func (local) waits(*served) bool                    { return false }
func (local) tookOver(*served)                      {}
func (local) dismiss(context.Context, string) error { return nil }

// Disk keeps the cache, and apart from it the work folders that stay warm, each under Limit bytes.
type Disk struct {
	CacheDir string
	Limit    int64
	Log      *slog.Logger

	warm     atomic.Int64
	trimming sync.Mutex
	nextTrim time.Time
}

// TrimCache spends at most a fiftieth of the time on measuring the cache.
func (d *Disk) TrimCache() {
	if !d.trimming.TryLock() {
		return
	}
	defer d.trimming.Unlock()
	started := time.Now()
	if started.Before(d.nextTrim) {
		return
	}
	if err := pipeline.TrimCache(d.CacheDir, d.Limit); err != nil {
		d.Log.Warn("could not trim the cache", "error", err)
	}
	d.nextTrim = time.Now().Add(50 * time.Since(started))
}

// warmFolder is a work folder's size, as long as its files have this key.
type warmFolder struct {
	key  string
	size int64
}

// account measures a workspace's work folder, and empties it if all of them together exceed Limit. It does not
// evict the oldest: schedules run in rotation, so no folder would survive until its next run.
func (d *Disk) account(s *served) {
	key := s.workspace.Pipeline.WarmKey()
	if key != "" && key == s.warm.key {
		return
	}
	size := s.workspace.Pipeline.WarmSize()
	total := d.warm.Add(size - s.warm.size)
	if s.warm = (warmFolder{key, size}); total > d.Limit {
		d.empty(s)
	}
}

func (d *Disk) empty(s *served) {
	d.warm.Add(-s.warm.size)
	s.warm = warmFolder{}
	if err := s.workspace.Pipeline.Empty(); err != nil {
		s.workspace.Log.Warn("could not clean the work folder", "error", err)
	}
}
