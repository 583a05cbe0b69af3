package admin

import (
	"cmp"
	"context"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/statestore"
)

// replacement is a command that replaces a state. Its functions are called under the Lease.
type replacement struct {
	command string
	// choose returns the state that is to replace current.
	choose func(ctx context.Context, current lifecycle.State, record lifecycle.Record) ([]byte, error)
	// begin, if set, returns a record to store before that state, and finish the one to store with it.
	begin  func(lifecycle.Record) lifecycle.Record
	finish func(ctx context.Context, s *run.Session, stored lifecycle.State) lifecycle.Record
}

func replaceState(ctx context.Context, env *run.Environment, name string, with replacement) (written statestore.Snapshot, err error) {
	l, err := locate(ctx, env, name)
	if err == nil && !l.location.Managed() { // the settings may have moved it into a Secret since
		l.location, err = l.wanted(ctx)
	}
	if err = cmp.Or(err, l.checkManaged("push")); err != nil {
		return written, err
	}
	err = l.workspace.WithLease(ctx, l.record, l.location, env.LockTimeout, func(s *run.Session) error {
		defer func() { l.record = s.Record() }()
		if err := s.MoveTo(ctx, l.location); err != nil {
			return err
		}
		if err := cmp.Or(checkNotMoved(s.Record()), l.workspace.RecoverRecord(ctx, s)); err != nil {
			return err
		}
		found, err := s.Lock.Load(ctx)
		current, err := state.Describe(l.location, found, err)
		if err != nil {
			return err
		}
		data, err := with.choose(ctx, current, s.Record())
		if err == nil {
			written, err = with.store(s, l, found.JSON, data, signed(ctx, env, lifecycle.AuditStateEdit, with.command, "", nil))
		}
		return err
	})
	if err == nil {
		l.workspace.BackUp(ctx, l.seen, l.record)
	}
	return written, err
}

// store goes on after a signal, since a state without its record would look damaged.
func (r replacement) store(s *run.Session, l located, current, data []byte, entry lifecycle.AuditEntry) (statestore.Snapshot, error) {
	ctx := s.CleanUp
	if current != nil {
		if _, err := l.store().Snapshot(ctx, current, statestore.Replaced); err != nil {
			return statestore.Snapshot{}, err
		}
	}
	if r.begin != nil {
		if err := s.Publish(ctx, r.begin(s.Record())); err != nil {
			return statestore.Snapshot{}, err
		}
	}
	size, err := s.Lock.Save(ctx, data)
	if err != nil {
		return statestore.Snapshot{}, err
	}
	written, err := l.store().Snapshot(ctx, data, statestore.Pushed)
	stored := lifecycle.State{Location: s.Location, Lineage: written.Lineage, Serial: written.Serial, Digest: digest.Bytes(data), StoredSize: size}
	if err != nil {
		l.workspace.Log.Warn("the state is stored, and the next run will take its snapshot", "error", err)
	} else {
		stored.Snapshot = stored.Digest
	}
	record := s.Record().StateReplaced(stored, time.Now().UTC())
	if r.finish != nil {
		record = r.finish(ctx, s, stored)
	}
	return written, s.Publish(ctx, record.Audited(entry))
}
