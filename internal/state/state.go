// Package state puts the kinds of state behind one interface: Managed, which the agent stores in
// Secrets; Configured, which the engine stores in its own backend; and either of them read-only.
package state

import (
	"context"
	"errors"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/pipeline/workdir"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
	"github.com/tfagent/tfagent/statestore"
)

// Backend is one run's state. Its methods are in the order in which a run calls them.
type Backend interface {
	// Load reads the state before init. known is false if only the engine can read it.
	Load(ctx context.Context) (found lifecycle.State, known bool, err error)
	// Accept takes a loaded state as this workspace's, once it is vetted. mark is the record's.
	Accept(ctx context.Context, mark lifecycle.StateMark) (lifecycle.State, error)
	// Attach makes the state available to an initialised engine.
	Attach(ctx context.Context, prepared pipeline.Prepared) (Reading, error)
	// Fence makes sure, just before an apply, that nobody else can write the state.
	Fence(ctx context.Context, prepared pipeline.Prepared) (lifecycle.State, error)
	pipeline.State
	// Reread returns the state as the apply has left it.
	Reread(ctx context.Context, prepared pipeline.Prepared) (Reading, error)
}

// Reading is a state with its content. It can be large, so a run should not keep it.
type Reading struct {
	State lifecycle.State
	// JSON is decrypted. Content shares its memory.
	JSON    []byte
	Content tfstate.Content
}

// Access is what it takes to write a state.
type Access struct {
	Name     lifecycle.Name
	Location lifecycle.Location
	Store    *statestore.Store
	Lock     *statestore.Lock
	Dir      *workdir.Dir
	RecordID string
	Console  pipeline.Console
	// WithRoom, if set, makes a write, and deletes what matters less while the quota on Secrets refuses it.
	WithRoom func(ctx context.Context, write func() error) error
}

func (a Access) withRoom(ctx context.Context, write func() error) error {
	if a.WithRoom == nil {
		return write()
	}
	return a.WithRoom(ctx, write)
}

// save stores a state that an apply has made, and returns its gzipped size.
func (a Access) save(ctx context.Context, state []byte) (size int, err error) {
	err = a.withRoom(ctx, func() (err error) {
		size, err = a.Lock.Save(ctx, state)
		return err
	})
	return size, err
}

// keep makes a snapshot of a state that is stored nowhere else.
func (a Access) keep(ctx context.Context, state []byte) (snapshot statestore.Snapshot, err error) {
	err = a.withRoom(ctx, func() (err error) {
		snapshot, err = a.Store.Snapshot(ctx, state, statestore.Lost)
		return err
	})
	return snapshot, err
}

// Options say how a run's state is written.
type Options struct {
	// Labels go on a Managed state's Secrets.
	Labels       map[string]string
	HistoryLimit int
	// BackupDestination is set if snapshots are not to be pruned before they are there.
	BackupDestination string
	// Cause is that of the snapshot of what the engine writes. The default is statestore.Applied.
	Cause statestore.Cause
	// Saving outlasts the engine, for as long as there is time to save its state.
	Saving context.Context
	// Stop is called when the state has gone unsaved for Patience.
	Stop     context.CancelCauseFunc
	Patience time.Duration
	// Warn is told of a snapshot that could not be taken.
	Warn func(error)
}

// Open returns the Backend for a location whose Lease is held.
func Open(access Access, options Options) Backend {
	if access.Location.Managed() {
		return &managed{access: access, options: options}
	}
	return &configured{access: access, saving: options.Saving}
}

// learnSecrets parses a state, and makes its sensitive values secret. It is safe to call while the engine runs.
func learnSecrets(data []byte, redactor *redact.Redactor) (tfstate.Content, error) {
	content, err := tfstate.Parse(data)
	for _, value := range content.SensitiveValues() {
		redactor.Add(redact.Leaves(value)...)
	}
	return content, err
}

// Describe turns what statestore has read into a lifecycle.State. Damage is no error here.
func Describe(location lifecycle.Location, found statestore.State, err error) (lifecycle.State, error) {
	if _, damaged := errors.AsType[*statestore.DamagedError](err); damaged {
		return lifecycle.State{Location: location, Damage: err.Error()}, nil
	}
	described := lifecycle.State{Location: location, Owner: found.Owner, Address: lifecycle.Address(found.Address), Unfinished: found.Unfinished}
	if found.JSON != nil {
		described.Exists, described.Lineage, described.Serial = true, found.Lineage, found.Serial
		described.Digest, described.Size, described.StoredSize = digest.Bytes(found.JSON), len(found.JSON), found.StoredSize
	}
	return described, err
}
