package state

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
	"github.com/tfagent/tfagent/statestore"
)

// managed is a state that the engine sees as a local file, and the agent stores in Secrets.
type managed struct {
	access  Access
	options Options
	stored  lifecycle.State
	// data is the stored state from Load until Attach, and from Track until Reread.
	data []byte
}

func (m *managed) ReadOnly() bool { return false }

func (m *managed) Load(ctx context.Context) (lifecycle.State, bool, error) {
	found, err := m.access.Lock.Load(ctx)
	m.data = found.JSON
	m.stored, err = Describe(m.access.Location, found, err)
	m.stored.WasStored = m.access.Lock.Marked()
	if labels := m.options.Labels; m.stored.Exists && labels["tfstateWorkspace"]+labels["tfstateSecretSuffix"] != "" {
		m.stored.Address = m.access.Location.Address // the block has replaced the labels that would tell
	}
	return m.stored, true, err
}

func (m *managed) Accept(ctx context.Context, mark lifecycle.StateMark) (lifecycle.State, error) {
	if !m.stored.Exists {
		return m.stored, nil
	}
	if m.stored.Owner != m.access.Name.String() || m.stored.Address != m.access.Location.Address {
		if err := m.access.Lock.Claim(ctx, m.options.Labels); err != nil {
			return m.stored, err
		}
	}
	m.stored.Snapshot = mark.Snapshot
	err := m.snapshot(ctx, statestore.Found)
	if kube.OverQuota(err) {
		m.options.Warn(err)
		return m.stored, nil
	}
	return m.stored, err
}

// snapshot keeps the stored state, unless it is kept already, and prunes the older ones.
func (m *managed) snapshot(ctx context.Context, cause statestore.Cause) error {
	if m.stored.Snapshot == m.stored.Digest {
		return nil
	}
	_, err := m.access.Store.Snapshot(ctx, m.data, cause)
	if kube.OverQuota(err) && m.access.Lock.Prune(ctx, max(m.options.HistoryLimit-1, 1)) == nil {
		_, err = m.access.Store.Snapshot(ctx, m.data, cause)
	}
	if err != nil {
		return err
	}
	m.stored.Snapshot = m.stored.Digest
	return m.access.Lock.PruneBackedUp(ctx, m.options.HistoryLimit, m.options.BackupDestination)
}

func (m *managed) Attach(ctx context.Context, prepared pipeline.Prepared) (Reading, error) {
	data := m.data
	m.data = nil
	return attachFile(ctx, prepared, m.stored, data)
}

// attachFile gives the engine a state as its local file. data is nil if none is stored.
func attachFile(ctx context.Context, prepared pipeline.Prepared, stored lifecycle.State, data []byte) (Reading, error) {
	path := prepared.Runner.StatePath()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return Reading{}, err
	}
	if data == nil && stored.Exists { // an empty state in its place would create everything again
		return Reading{}, lifecycle.Fail(lifecycle.InternalError, "the state was given to an engine twice without being loaded again")
	} else if data == nil {
		return Reading{State: stored}, seed(ctx, prepared)
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return Reading{}, err
	}
	return readFile(ctx, prepared, stored, data)
}

// readFile parses the state that the engine's file holds. Only the engine can read an encrypted one.
func readFile(ctx context.Context, prepared pipeline.Prepared, stored lifecycle.State, data []byte) (Reading, error) {
	content, err := learnSecrets(data, prepared.Console.Redactor)
	if err == nil && content.Encrypted() {
		if data, err = prepared.Runner.PullState(ctx); err == nil {
			content, err = learnSecrets(data, prepared.Console.Redactor)
		}
	}
	return Reading{State: stored, JSON: data, Content: content}, err
}

// seed gives the engine an empty state, which is stored only if an apply starts. Without one,
// OpenTofu leaves finished resources out of what it writes during the first apply.
func seed(ctx context.Context, prepared pipeline.Prepared) (err error) {
	data, path := tfstate.Seed(prepared.Engine.Version), prepared.Runner.StatePath()
	switch {
	case prepared.Restored: // the plan knows its seed's lineage
		data, err = os.ReadFile(prepared.SeedPath())
	case prepared.Encrypts():
		if err = prepared.Runner.PushState(ctx, data); err == nil {
			data, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(path, data, 0o600), os.WriteFile(prepared.SeedPath(), data, 0o600))
}

func (m *managed) Fence(ctx context.Context, prepared pipeline.Prepared) (lifecycle.State, error) {
	if err := m.access.Lock.Claim(ctx, m.options.Labels); err != nil {
		return m.stored, err
	}
	if !m.stored.Exists {
		empty, err := os.ReadFile(prepared.SeedPath())
		if err != nil {
			return m.stored, err
		}
		size, err := m.access.Lock.Save(ctx, empty)
		if err != nil {
			return m.stored, err
		}
		m.noteStored(empty, size)
		m.stored.Snapshot = m.stored.Digest // an empty state needs no snapshot
	}
	return m.stored, m.access.Dir.Guard(m.access.RecordID, m.access.Lock.ID(), prepared.Runner.StatePath())
}

func (m *managed) noteStored(data []byte, storedSize int) {
	header, _ := tfstate.ParseHeader(data) // the store takes nothing that does not parse
	m.stored.Exists, m.stored.Lineage, m.stored.Serial = true, header.Lineage, header.Serial
	m.stored.Digest, m.stored.Size, m.stored.StoredSize = digest.Bytes(data), len(data), storedSize
}

func (m *managed) Track(prepared pipeline.Prepared, apply func(exited func())) error {
	s := startStream(m.access, m.options, prepared.Runner.StatePath(), savedVersion{m.stored.Digest, m.stored.StoredSize})
	apply(s.drain)
	s.drain()
	final := s.latest
	if errored := m.access.keepErrored(prepared); errored != nil {
		final = errored
	}
	if final == nil {
		return lifecycle.Fail(lifecycle.StateUnsaved, "the engine left no readable state at %s: check that the work folder has room", prepared.Runner.StatePath())
	}
	if err := m.save(m.options.Saving, final, s.saved); err != nil {
		return err
	}
	if s.torn {
		return pipeline.ErrTorn
	}
	return nil
}

// save stores the state that the apply left, for as long as there is time.
func (m *managed) save(ctx context.Context, final []byte, streamed savedVersion) error {
	log, warned := m.access.Console.Log, false
	err := persist(ctx, func() error {
		err := m.saveOnce(ctx, final, streamed)
		if err != nil && !warned && !errors.Is(err, statestore.ErrLost) {
			warned = true
			log.Warn("the state is not saved yet; trying until it is", "error", err, "copy", m.access.Dir.UnsavedPath())
		}
		return err
	})
	switch {
	case errors.Is(err, statestore.ErrLost):
		return m.access.keepLost(ctx, final, err)
	case err != nil:
		return m.access.unsaved(err)
	}
	m.data = final
	if err := kube.Persist(ctx, func() error { return m.snapshot(ctx, cmp.Or(m.options.Cause, statestore.Applied)) }); kube.OverQuota(err) {
		m.options.Warn(err)
	} else if err != nil {
		log.Warn("the state is saved, and the next run will take its snapshot", "error", err)
	}
	return m.access.Dir.Saved()
}

func (m *managed) saveOnce(ctx context.Context, final []byte, streamed savedVersion) (err error) {
	size := streamed.size
	if streamed.digest == digest.Bytes(final) {
		err = m.access.Lock.Confirm(ctx) // a successor may have read the state before this version reached it
	} else {
		size, err = m.access.save(ctx, final)
	}
	if err == nil {
		m.noteStored(final, size)
	}
	return err
}

func (m *managed) Reread(ctx context.Context, prepared pipeline.Prepared) (Reading, error) {
	data := m.data
	if m.data = nil; data == nil {
		return Reading{}, errors.New("the apply's state is not stored")
	}
	return readFile(ctx, prepared, m.stored, data)
}
