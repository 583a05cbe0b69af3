package run

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
)

// Interrupter stops the run under way when the ConfigMap says so. It is safe for concurrent use.
type Interrupter struct {
	reader  *observe.Reader
	changed chan struct{}
	// overdue is when the run under way must long have ended, in Unix seconds, or 0.
	overdue atomic.Int64

	mu     sync.Mutex
	record lifecycle.Record
}

// Notice says that the ConfigMap may have changed. It does not block.
func (i *Interrupter) Notice() {
	select {
	case i.changed <- struct{}{}:
	default:
	}
}

// Stuck reports a run that goes on long past its timeout.
func (i *Interrupter) Stuck() bool {
	overdue := i.overdue.Load()
	return overdue != 0 && time.Now().Unix() > overdue
}

// follow sets the record that annotations are checked against. Once it returns, no check against an earlier record
// can stop the run.
func (i *Interrupter) follow(record lifecycle.Record) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.record = record
}

// watch calls stop when a run must end, until the function that it returns is called.
func (i *Interrupter) watch(ctx context.Context, record lifecycle.Record, overdue time.Time, stop context.CancelCauseFunc) (done func()) {
	i.follow(record)
	i.overdue.Store(overdue.Unix())
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-i.changed:
				i.check(ctx, record, stop)
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
		i.overdue.Store(0)
		i.follow(lifecycle.Record{})
	}
}

func (i *Interrupter) check(ctx context.Context, atStart lifecycle.Record, stop context.CancelCauseFunc) {
	seen, err := i.reader.Annotations(ctx, atStart)
	if err != nil {
		time.AfterFunc(time.Second, i.Notice)
		return
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if cause := i.record.StopCause(seen); cause != nil {
		stop(cause)
	}
}
