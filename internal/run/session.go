package run

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/statestore"
)

// Deadlines for saving the state, writing the record and freeing the Lease, counted from the end of the engine's
// StopTimeout. With the defaults the last falls within a pod's usual grace period of 30 s.
const (
	saveMargin    = 2500 * time.Millisecond
	recordMargin  = 3500 * time.Millisecond
	releaseMargin = 4500 * time.Millisecond
)

// unknownLocation stands in for a state that cannot be located yet. It has a Lease and no state.
var unknownLocation = lifecycle.Location{Backend: "unknown"}

// Session is a workspace with its Lease held, and what was read under it.
type Session struct {
	Location lifecycle.Location
	Lock     *statestore.Lock
	Seen     observe.Workspace
	// CleanUp ends when there is no more time to clean up in.
	CleanUp context.Context

	record    *store.Record
	status    *store.Status
	leases    *Leases
	announcer *Announcer
	// filed are the IDs of the audit entries that are known to be in the trail.
	filed map[string]bool
	// patience is how long to wait for a Lease, and held is every one that was taken.
	patience time.Duration
	held     []*statestore.Lock
}

// WithLease calls work while holding the Lease of the workspace's state, and frees it afterwards.
// location is where the state is if the record, which was read before, does not say.
func (w *Workspace) WithLease(ctx context.Context, record lifecycle.Record, location lifecycle.Location, patience time.Duration, work func(*Session) error) error {
	cleanUp, cancel := clock.Outlive(ctx, w.env.Pipeline.StopTimeout+releaseMargin)
	defer cancel()
	s := &Session{CleanUp: cleanUp, leases: w.Leases, announcer: w.Announcer, filed: map[string]bool{}, patience: patience}
	defer s.release()
	for {
		location = cmp.Or(record.State().Location, location)
		if err := s.moveTo(ctx, location, record); err != nil {
			return err
		}
		if err := s.read(ctx, w); err != nil {
			return err
		}
		if record = s.Record(); cmp.Or(record.State().Location, location) == location {
			s.markLease()
			return work(s)
		}
		s.release() // the state moved while we waited
	}
}

func (s *Session) read(ctx context.Context, w *Workspace) (err error) {
	statusRead := make(chan error)
	go func() {
		var err error
		s.status, err = w.Store.OpenStatus(ctx)
		statusRead <- err
	}()
	s.Seen, s.record, err = w.Reader.Read(ctx)
	return cmp.Or(err, <-statusRead)
}

// Record is the record as it was last read or stored.
func (s *Session) Record() lifecycle.Record { return s.record.Value() }

// MoveTo takes the Lease of another location, and makes it the session's. The earlier Lease stays held.
func (s *Session) MoveTo(ctx context.Context, location lifecycle.Location) error {
	return s.moveTo(ctx, location, s.Record())
}

func (s *Session) moveTo(ctx context.Context, location lifecycle.Location, record lifecycle.Record) error {
	if len(s.held) == 0 || location.Address != s.Location.Address {
		lock, err := s.leases.acquire(ctx, location, record, s.patience)
		if err != nil {
			return err
		}
		s.Lock, s.held = lock, append(s.held, lock)
	}
	s.Location = location
	return nil
}

func (s *Session) release() {
	if len(s.held) > 0 {
		s.leases.release(s.CleanUp, s.held...)
	}
	s.held = nil
}

// markLease has the Lease say whether the workspace has a state, since it outlives the deletion of every Secret.
func (s *Session) markLease() {
	if record := s.Record(); record.State().Location == s.Location && (record.HasState() || record.Destroyed()) {
		s.Lock.Mark(record.HasState())
	}
}

func (s *Session) save(ctx context.Context, record lifecycle.Record) error {
	if err := s.record.Save(ctx, record.Filed(s.filed), s.Lock.ID()); err != nil {
		return err
	}
	s.markLease()
	return nil
}

// file moves the stored record's audit entries into the trail. If that fails they stay, for the next pass.
func (s *Session) file(ctx context.Context) {
	entries := s.Record().Unfiled()
	if len(entries) == 0 || s.announcer.Audit(ctx, entries...) != nil {
		return
	}
	for _, entry := range entries {
		s.filed[entry.ID()] = true
	}
}

// Publish writes a record, its audit entries, and then the status that is its view.
func (s *Session) Publish(ctx context.Context, record lifecycle.Record) error {
	if err := s.save(ctx, record); err != nil {
		return err
	}
	s.file(ctx)
	return s.status.Save(ctx, record.Status())
}

// Abandoned reports a run that the record shows as under way while its Lease is free or has expired.
// It says nothing of a Lease that is held, so it can be asked again and again.
func (w *Workspace) Abandoned(ctx context.Context, record lifecycle.Record) (bool, error) {
	lock, err := w.Leases.Store(record.State().Location).TryLock(ctx, runOperation)
	if _, held := errors.AsType[*statestore.HeldError](err); held {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer w.Leases.release(context.WithoutCancel(ctx), lock)
	current, err := w.Store.ReadRecord(ctx)
	return err == nil && current.Unfinished() && current.Writer() == record.Writer() && current.State().Location == record.State().Location, err
}
