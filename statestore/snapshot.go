package statestore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/store/blob"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
)

// Cause says why a snapshot was taken.
type Cause string

// The causes of snapshots.
const (
	// Applied is the result of an apply.
	Applied Cause = "Applied"
	// Found is a state that a run found and did not leave: adopted, written by the stock CLI, or
	// left by an apply that was cut off.
	Found Cause = "Found"
	// Replaced is the state just before a push or a restore.
	Replaced Cause = "Replaced"
	// Pushed is the state just after a push or a restore.
	Pushed Cause = "Pushed"
	// Edited is the state just after a command such as `state rm`.
	Edited Cause = "Edited"
	// Lost is a write that lost to another holder. It may be the only record of real resources,
	// and is never pruned.
	Lost Cause = "Lost"
)

// Snapshot describes one kept copy of a state.
type Snapshot struct {
	// ID is the serial, a dash and a short digest. Two writers can reach the same serial.
	ID         string    `json:"id"`
	Serial     uint64    `json:"serial"`
	Lineage    string    `json:"lineage"`
	Cause      Cause     `json:"cause"`
	Time       time.Time `json:"time"`
	StoredSize int       `json:"storedSize"`
}

const indexKey = "snapshots"

// index lists the snapshots, oldest first. Holders that lost their Lease add to it too.
type index struct {
	Entries []indexEntry `json:"entries"`
}

type indexEntry struct {
	Snapshot
	Blob    blob.Ref `json:"blob"`
	Arrival arrival  `json:"arrival,omitzero"`
	// BackedUp is the destination that BackUp has last sent it to.
	BackedUp string `json:"backedUp,omitempty"`
}

func (i *index) find(id string) int {
	return slices.IndexFunc(i.Entries, func(entry indexEntry) bool { return entry.ID == id })
}

// add puts an entry last. A state that is kept already keeps its cause, unless it is now Lost.
func (i *index) add(entry indexEntry) {
	i.arrive(&entry)
	if at := i.find(entry.ID); at >= 0 {
		if entry.Cause != Lost {
			entry.Snapshot = i.Entries[at].Snapshot
		}
		i.Entries = slices.Delete(i.Entries, at, at+1)
	}
	i.Entries = append(i.Entries, entry)
}

// surplus returns the entries to prune: all but the newest limit. It spares Lost writes, the newest of each
// lineage, and those among the newest mostOwed that destination does not have yet.
func (i *index) surplus(limit int, destination string) (surplus []indexEntry) {
	const mostOwed = 100
	seen, kept := map[string]bool{}, 0
	for _, entry := range slices.Backward(i.Entries) {
		if entry.Cause == Lost {
			continue
		}
		kept++
		if owed := destination != "" && entry.BackedUp != destination && kept <= mostOwed; kept > limit && seen[entry.Lineage] && !owed {
			surplus = append(surplus, entry)
		}
		seen[entry.Lineage] = true
	}
	return surplus
}

// Snapshot keeps a copy of a state. It needs no Lease, and keeping the same state twice keeps one copy.
func (s *Store) Snapshot(ctx context.Context, state []byte, cause Cause) (Snapshot, error) {
	header, err := tfstate.ParseHeader(state)
	if err != nil {
		return Snapshot{}, err
	}
	chunks := gz.Compress(state)
	snapshot := Snapshot{
		ID: fmt.Sprintf("%d-%.8s", header.Serial, digest.Bytes(state)), Serial: header.Serial, Lineage: header.Lineage,
		Cause: cause, Time: time.Now().UTC().Truncate(time.Second), StoredSize: chunks.Size(),
	}
	ref, err := s.blobs.Put(ctx, snapshotKey(snapshot.ID), chunks)
	if err == nil {
		_, err = blob.Update(ctx, s.blobs, indexKey, func(i *index) { i.add(indexEntry{Snapshot: snapshot, Blob: ref}) })
	}
	if kube.OverQuota(err) {
		s.dropUnlisted(ctx, snapshot.ID)
	}
	return snapshot, err
}

// dropUnlisted removes what there is of a snapshot that did not fit. Prune would never find it.
func (s *Store) dropUnlisted(ctx context.Context, id string) {
	if document, err := blob.Open[index](ctx, s.blobs, indexKey); err == nil && document.Value.find(id) < 0 {
		_ = s.blobs.Delete(ctx, snapshotKey(id)) // the caller reports the quota
	}
}

func snapshotKey(id string) string { return "snapshot." + id }

// Snapshots lists the owner's snapshots, oldest first.
func (s *Store) Snapshots(ctx context.Context) ([]Snapshot, error) {
	document, err := blob.Open[index](ctx, s.blobs, indexKey)
	if err != nil {
		return nil, err
	}
	snapshots := make([]Snapshot, len(document.Value.Entries))
	for i, entry := range document.Value.Entries {
		snapshots[i] = entry.Snapshot
	}
	return snapshots, nil
}

// ReadSnapshot returns the state that the snapshot with this ID holds.
func (s *Store) ReadSnapshot(ctx context.Context, id string) ([]byte, error) {
	document, err := blob.Open[index](ctx, s.blobs, indexKey)
	if err != nil {
		return nil, err
	}
	at := document.Value.find(id)
	if at < 0 {
		return nil, fmt.Errorf("there is no snapshot %s", id)
	}
	return s.blobs.Read(ctx, document.Value.Entries[at].Blob, maxJSONSize)
}

// Prune deletes all snapshots but the newest limit, the lost writes, and the last of each lineage.
// It creates nothing, so it works when a quota is full.
func (l *Lock) Prune(ctx context.Context, limit int) error { return l.PruneBackedUp(ctx, limit, "") }

// PruneBackedUp is Prune, but of the newest 100 it spares those that BackUp has yet to send to a destination.
func (l *Lock) PruneBackedUp(ctx context.Context, limit int, destination string) error {
	return l.store.dropSnapshots(ctx, func(i *index) []indexEntry { return i.surplus(limit, destination) })
}

// DropSnapshots deletes the owner's snapshots, but for those with one of these causes.
func (s *Store) DropSnapshots(ctx context.Context, but ...Cause) error {
	err := s.dropSnapshots(ctx, func(i *index) []indexEntry {
		return slices.DeleteFunc(i.Entries, func(entry indexEntry) bool { return slices.Contains(but, entry.Cause) })
	})
	left, listErr := s.Snapshots(ctx)
	if err = cmp.Or(err, listErr); err != nil || len(left) > 0 {
		return err
	}
	return s.blobs.Delete(ctx, indexKey)
}

// CopySnapshots adds the owner's snapshots to those of another Store's owner.
func (s *Store) CopySnapshots(ctx context.Context, to *Store) error {
	document, err := blob.Open[index](ctx, s.blobs, indexKey)
	if err != nil || len(document.Value.Entries) == 0 {
		return err
	}
	for _, entry := range document.Value.Entries {
		if err := s.blobs.CopyTo(ctx, to.blobs, entry.Blob.Key); err != nil {
			return err
		}
	}
	_, err = blob.Update(ctx, to.blobs, indexKey, func(i *index) {
		for _, entry := range document.Value.Entries {
			i.add(entry)
		}
	})
	return err
}

func (s *Store) dropSnapshots(ctx context.Context, choose func(*index) []indexEntry) error {
	blobs := s.blobs
	document, err := blob.Open[index](ctx, blobs, indexKey)
	if err != nil {
		return err
	}
	surplus := choose(&document.Value)
	if len(surplus) == 0 {
		return nil
	}
	// Secrets go before their entries: what a crash leaves is still listed, and pruned next time.
	for _, entry := range surplus {
		if err := blobs.Delete(ctx, entry.Blob.Key); err != nil {
			return err
		}
	}
	_, err = blob.Update(ctx, blobs, indexKey, func(i *index) {
		i.Entries = slices.DeleteFunc(i.Entries, func(entry indexEntry) bool {
			return slices.ContainsFunc(surplus, func(dropped indexEntry) bool { return dropped.Snapshot == entry.Snapshot })
		})
	})
	return err
}
