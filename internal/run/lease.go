package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/statestore"
)

// Leases takes and frees a workspace's Leases, and says who is in the way.
type Leases struct {
	name      lifecycle.Name
	env       *Environment
	log       *slog.Logger
	announcer *Announcer
	// stores remember how long they have watched another holder's Lease.
	stores map[lifecycle.Address]*statestore.Store
	// operation is empty but for a person's command.
	operation string
	// blockedBy is the ID of the holder that was last reported to be in the way.
	blockedBy string
	// inDoubt is set when a run may have ended without freeing its Lease.
	inDoubt bool
}

// Store returns the store of a location's state, Lease and snapshots. Configured backends share one Lease.
func (l *Leases) Store(location lifecycle.Location) *statestore.Store {
	address := location.Address
	if l.stores[address] == nil {
		l.stores[address] = l.env.States.Store(statestore.Options{
			Address: statestore.Address(address), Owner: statestore.Owner{Namespace: l.name.Namespace, Name: l.name.Workspace}, LeaseDuration: l.env.LeaseDuration,
		})
	}
	return l.stores[address]
}

// Snapshots reaches the workspace's snapshots, which are kept by its name wherever its state is.
func (l *Leases) Snapshots() *statestore.Store { return l.Store(unknownLocation) }

// Poll is how long to wait between tries for a Lease.
func (l *Leases) Poll() time.Duration { return min(l.env.LeaseDuration/10, time.Second) }

// runOperation is what the Lease says of a holder that is a pass, and not a person's command.
const runOperation = "tfagent"

// HoldFor names the person's command for which Leases are taken from now on. Agents that wait for it say so in the status.
func (l *Leases) HoldFor(command string) { l.operation = runOperation + " " + command }

// IsOurs reports a holder that is an agent of this workspace, which writes the status itself.
func (l *Leases) IsOurs(held *statestore.HeldError) bool { return isRunOf(l.name, held) }

func isRunOf(name lifecycle.Name, held *statestore.HeldError) bool {
	return held.Agent == name.String() && !isCommand(held)
}

// isCommand reports a holder that has called HoldFor.
func isCommand(held *statestore.HeldError) bool {
	return strings.HasPrefix(held.Operation, runOperation+" ")
}

// acquire takes a location's Lease, and waits up to patience for it.
func (l *Leases) acquire(ctx context.Context, location lifecycle.Location, record lifecycle.Record, patience time.Duration) (*statestore.Lock, error) {
	for started := time.Now(); ; {
		lock, err := l.Store(location).TryLock(ctx, cmp.Or(l.operation, runOperation))
		if err == nil {
			l.Unblocked()
			return lock, nil
		}
		held, isHeld := errors.AsType[*statestore.HeldError](err)
		if isHeld {
			err = l.blocked(ctx, held, record)
		}
		left := patience - time.Since(started)
		if left <= 0 || !isHeld && (l.blockedBy == "" || !kube.Transient(err)) {
			return nil, err
		}
		if !clock.Pause(ctx, min(l.Poll(), left)) {
			return nil, context.Cause(ctx)
		}
	}
}

// With calls work while holding a location's Lease. Unlike Workspace.WithLease, it does not read the record.
func (l *Leases) With(ctx context.Context, location lifecycle.Location, patience time.Duration, work func(*statestore.Lock) error) error {
	lock, err := l.acquire(ctx, location, lifecycle.Record{}, patience)
	if err != nil {
		return err
	}
	defer l.release(context.WithoutCancel(ctx), lock)
	return work(lock)
}

// blocked says once who is in the way. If that is our own agent, the status tells of its run and is left alone.
func (l *Leases) blocked(ctx context.Context, held *statestore.HeldError, record lifecycle.Record) error {
	advice := fmt.Sprintf("wait for it, or if that process is gone run `tfagent unlock %s %s -n %s`", l.name.Workspace, held.ID, l.name.Namespace)
	if held.Agent != "" && isCommand(held) {
		advice = fmt.Sprintf("wait for that `%s` to end; if its process is gone, the Lease is taken over after one lease duration", held.Operation)
	} else if held.Agent != "" {
		advice = "wait for that run; if its pod is gone, the Lease is taken over after one lease duration"
	}
	err := fmt.Errorf("%w: %s", held, advice)
	if l.blockedBy != held.ID {
		l.blockedBy = held.ID
		l.env.Metrics.Waiting(l.name.Workspace, true)
		l.log.Info("waiting for the Lease", "lease", held.Lease, "holder", held.Who, "since", held.Since, "id", held.ID)
		if !l.IsOurs(held) && l.operation == "" {
			l.announcer.Show(ctx, record, lifecycle.Outcome{Phase: lifecycle.Waiting, Reason: lifecycle.Locked, Message: err.Error()})
		}
	}
	return err
}

// Unblocked notes that nothing waits for the Lease any more.
func (l *Leases) Unblocked() {
	l.blockedBy = ""
	l.env.Metrics.Waiting(l.name.Workspace, false)
}

func (l *Leases) release(ctx context.Context, locks ...*statestore.Lock) {
	ctx, cancel := context.WithTimeout(ctx, l.env.LeaseDuration)
	defer cancel()
	l.inDoubt = false
	for _, lock := range locks {
		if err := lock.Release(ctx); err != nil {
			l.inDoubt = true
			l.log.Warn("could not free the Lease; the next run takes it over", "error", err)
		}
	}
}

// Doubt notes that another agent has run the workspace, and may have died before it freed the Lease.
func (l *Leases) Doubt() { l.inDoubt = true }

// LeftBehind reports a Lease that one of our runs still holds though it has ended. Unless it is taken
// over, the stock CLI is locked out until the next run.
func (l *Leases) LeftBehind(ctx context.Context, record lifecycle.Record) bool {
	location := record.State().Location
	if !l.inDoubt || location == (lifecycle.Location{}) {
		return false
	}
	held, err := l.Store(location).Holder(ctx)
	l.inDoubt = err != nil || held != nil && held.Agent == l.name.String()
	return l.inDoubt
}

// HeldByAPerson reports, and shows, a lock that no agent can take over.
func (l *Leases) HeldByAPerson(ctx context.Context, record lifecycle.Record) (bool, error) {
	location := record.State().Location
	if location == (lifecycle.Location{}) {
		return false, nil
	}
	held, err := l.Store(location).Holder(ctx)
	if err != nil || held == nil || held.Agent != "" {
		l.Unblocked()
		return false, err
	}
	_ = l.blocked(ctx, held, record) // it is in the log and the status
	return true, nil
}
