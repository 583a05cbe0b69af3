package pipeline

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/runner"
)

// State is the state that a plan is made against and an apply writes.
type State interface {
	// ReadOnly reports a state that takes no lock and cannot be applied to.
	ReadOnly() bool
	// Track stores what the engine writes while apply runs, and then its last version. apply calls
	// exited as soon as the engine has ended. An error means that the stored state may lack some of it.
	Track(prepared Prepared, apply func(exited func())) error
}

// ErrTorn is Track's error for a state file that the engine left half written.
var ErrTorn = errors.New("the engine left an unreadable state file, and the last whole one is stored: check that the work folder has room")

// Result is how an apply ended.
type Result struct {
	// Err is nil if the plan was applied whole and its state is stored.
	Err error
	// Orderly is set if the engine wrote all that it did, and that was stored.
	Orderly bool
	// Locked is set if the engine did nothing, since another holds the backend's own lock.
	Locked bool
}

// Apply applies the plan in the work folder. It keeps progress up to date meanwhile.
func (p Prepared) Apply(ctx context.Context, state State, progress *Progress) (result Result) {
	defer func() { p.wrapper.afterApply(result.Err) }()
	var applyErr error
	saveErr := state.Track(p, func(exited func()) {
		applyErr = p.Runner.Apply(ctx, runner.ApplyOptions{Observe: progress.note, Exited: exited})
	})
	if errors.Is(saveErr, ErrTorn) && applyErr != nil { // an engine that is killed often tears the file, and that is the lesser news
		return Result{Err: applyErr}
	} else if saveErr != nil {
		return Result{Err: saveErr}
	}
	engine, failed := errors.AsType[*runner.Error](applyErr)
	if !failed {
		return Result{Err: applyErr, Orderly: true}
	}
	return Result{
		Err: applyErr, Orderly: engine.Ending == runner.Failed || engine.Ending == runner.Stopped,
		Locked: engine.Ending == runner.Failed && !progress.started && strings.Contains(engine.Error(), "Error acquiring the state lock"),
	}
}

// Progress collects what an apply has started and finished. It is safe for concurrent use.
type Progress struct {
	changed chan struct{}

	mu      sync.Mutex
	journal lifecycle.Journal
	started bool
}

// NewProgress returns the Progress of an apply whose journal starts with some entries.
func NewProgress(entries []lifecycle.Entry) *Progress {
	return &Progress{changed: make(chan struct{}, 1), journal: lifecycle.Journal{Entries: slices.Clone(entries)}}
}

func (p *Progress) note(event runner.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.started = true
	// An action that errored stays: if its provider crashed, nothing says how far it came.
	if event.Action != "read" && event.Progress != runner.Errored {
		p.journal.Note(lifecycle.Entry{Address: event.Address, Action: event.Action, ID: event.ID, Finished: event.Progress == runner.Finished})
		select {
		case p.changed <- struct{}{}:
		default:
		}
	}
}

// Changed gives a value when the journal has changed since the last one was taken.
func (p *Progress) Changed() <-chan struct{} { return p.changed }

// Entries returns the journal so far.
func (p *Progress) Entries() []lifecycle.Entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.journal.Entries)
}
