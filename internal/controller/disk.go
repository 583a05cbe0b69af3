package controller

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tfagent/tfagent/internal/pipeline"
)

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
