package controller

import (
	"context"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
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
