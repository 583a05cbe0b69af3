package statestore

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/tfagent/tfagent/internal/store/blob"
)

// arrival is when and why a snapshot became the newest. A state that comes back arrives again.
type arrival struct {
	Time  time.Time `json:"time"`
	Cause Cause     `json:"cause"`
}

// arrived returns the snapshot as of its latest arrival. An older release noted none.
func (e indexEntry) arrived() Snapshot {
	snapshot := e.Snapshot
	if e.Arrival != (arrival{}) {
		snapshot.Time, snapshot.Cause = e.Arrival.Time, e.Arrival.Cause
	}
	return snapshot
}

// BackUp calls send for each snapshot that destination does not have yet, newest first, and notes each
// one for which it succeeds. It stops at the first error, and returns those that are still owed.
//
// A snapshot's Time and Cause are here those of when it last became the newest, so the times put the
// snapshots in order whatever the writers' clocks say. write gives its gzipped state. BackUp needs no
// Lease, so a snapshot may be sent twice.
func (s *Store) BackUp(ctx context.Context, destination string, send func(snapshot Snapshot, write func(io.Writer) error) error) (owed []Snapshot, err error) {
	document, err := blob.Open[index](ctx, s.blobs, indexKey)
	if err != nil {
		return nil, err
	}
	entries := slices.Clone(document.Value.Entries)
	for at, entry := range slices.Backward(entries) {
		if entry.BackedUp == destination || err == nil && document.Value.find(entry.ID) < 0 {
			continue
		}
		if err == nil {
			err = send(entry.arrived(), func(to io.Writer) error { return s.blobs.WriteTo(ctx, entry.Blob, to) })
			if errors.Is(err, blob.ErrGone) && at < len(entries)-1 { // it is being pruned
				err = nil
				continue
			}
		}
		if err == nil {
			document, err = s.noteBackedUp(ctx, document, entry, destination)
		}
		if err != nil {
			owed = append(owed, entry.arrived())
		}
	}
	return owed, err
}

// noteBackedUp returns the index as it is afterwards. It does not bring back one that was deleted.
func (s *Store) noteBackedUp(ctx context.Context, document *blob.Document[index], sent indexEntry, destination string) (_ *blob.Document[index], err error) {
	for {
		at := document.Value.find(sent.ID)
		if at < 0 || !document.Value.Entries[at].arrived().Time.Equal(sent.arrived().Time) {
			return document, nil
		}
		document.Value.Entries[at].BackedUp = destination
		if err = document.Save(ctx); !errors.Is(err, blob.ErrChanged) {
			return document, err
		}
		if document, err = blob.Open[index](ctx, s.blobs, indexKey); err != nil {
			return nil, err
		}
	}
}

// arrive gives an entry that is about to be added its place in time, after every other.
func (i *index) arrive(entry *indexEntry) {
	entry.Arrival = cmp.Or(entry.Arrival, arrival{entry.Time, entry.Cause})
	if len(i.Entries) == 0 {
		return
	}
	last := i.Entries[len(i.Entries)-1]
	if newest := last.arrived(); last.ID == entry.ID && (newest.Cause == Lost) == (entry.Arrival.Cause == Lost) {
		entry.Arrival, entry.BackedUp = last.Arrival, last.BackedUp
	} else if !entry.Arrival.Time.After(newest.Time) {
		entry.Arrival.Time = newest.Time.Add(time.Millisecond)
	}
}
