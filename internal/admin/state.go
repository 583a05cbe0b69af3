package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
	"github.com/tfagent/tfagent/statestore"
)

// located is a workspace with where its state is.
type located struct {
	workspace *run.Workspace
	seen      observe.Workspace
	record    lifecycle.Record
	location  lifecycle.Location
}

// locate goes by the record once a state is stored, and until then by the configuration if that can be had.
func locate(ctx context.Context, env *run.Environment, name string) (l located, err error) {
	if err := names.CheckWorkspace(name); err != nil {
		return l, err
	}
	l.workspace = env.Workspace(name, observe.Options{})
	seen, stored, err := l.workspace.Reader.Read(ctx)
	if err != nil {
		return l, err
	}
	l.workspace.Announcer.Observed(seen)
	l.seen, l.record, l.location = seen, stored.Value(), stored.Value().State().Location
	if l.record.State().Lineage != "" {
		return l, nil
	}
	wanted, err := l.wanted(ctx)
	if l.location = cmp.Or(wanted, l.location); l.location == (lifecycle.Location{}) {
		return l, err
	}
	return l, nil
}

func (l located) wanted(ctx context.Context) (lifecycle.Location, error) {
	defer l.workspace.Close()
	return l.workspace.Locate(ctx, l.seen, l.record)
}

func (l located) store() *statestore.Store { return l.workspace.Leases.Store(l.location) }

func (l located) checkManaged(verb string) error {
	if l.location.Managed() {
		return nil
	}
	return fmt.Errorf("the state is in %s, which is the engine's own: use its `state %s` in a clone, without tfagent; "+
		"`tfagent state pull %s -n %s --snapshot ID` prints a snapshot", l.location, verb, l.workspace.Name.Workspace, l.workspace.Name.Namespace)
}

func snapshotsOf(env *run.Environment, name string) *statestore.Store {
	return env.Workspace(name, observe.Options{}).Leases.Snapshots()
}

// PullState is agent.Agent.PullState.
func PullState(ctx context.Context, env *run.Environment, name, snapshot string) ([]byte, error) {
	if snapshot != "" {
		return readSnapshot(ctx, snapshotsOf(env, name), snapshot)
	}
	l, err := locate(ctx, env, name)
	if err = cmp.Or(err, l.checkManaged("pull")); err != nil {
		return nil, err
	}
	found, err := l.store().Read(ctx)
	if err == nil && found.JSON == nil {
		err = fmt.Errorf("no state is stored in %s; `tfagent state history %s` lists any snapshots", l.location, name)
	}
	return found.JSON, err
}

// Snapshots is agent.Agent.Snapshots.
func Snapshots(ctx context.Context, env *run.Environment, name string) ([]statestore.Snapshot, error) {
	l, err := locate(ctx, env, name)
	if err != nil {
		return nil, err
	}
	return l.store().Snapshots(ctx)
}

// Unlock is agent.Agent.Unlock.
func Unlock(ctx context.Context, env *run.Environment, name, lockID string) (bool, error) {
	l, err := locate(ctx, env, name)
	if err != nil {
		return false, err
	}
	return l.unlock(ctx, env, lockID, "")
}

func (l located) unlock(ctx context.Context, env *run.Environment, lockID, reason string) (freed bool, err error) {
	if freed, err = l.free(ctx, env, lockID); freed {
		_ = l.workspace.Announcer.Audit(ctx, signed(ctx, env, lifecycle.AuditUnlock, "unlock "+lockID, reason, nil)) // it is logged, and the lock is free
	}
	return freed, err
}

func (l located) free(ctx context.Context, env *run.Environment, lockID string) (_ bool, err error) {
	// A first run takes the Lease in the record, and then that of the location which its configuration names.
	freed, wrongID := false, (*statestore.HeldError)(nil)
	for _, location := range slices.Compact([]lifecycle.Location{l.record.State().Location, l.location}) {
		if location == (lifecycle.Location{}) || freed {
			continue
		}
		freed, err = l.workspace.Leases.Store(location).Unlock(ctx, lockID)
		if held, isHeld := errors.AsType[*statestore.HeldError](err); isHeld {
			wrongID = held
		} else if err != nil {
			return false, err
		}
	}
	if !freed && !l.location.Managed() {
		return l.unlockBackend(ctx, env, lockID)
	}
	if !freed && wrongID != nil {
		return false, fmt.Errorf("nothing was unlocked, since that is not the holder's ID: %s", wrongID.Error())
	}
	return freed, nil
}

// PushState is agent.Agent.PushState.
func PushState(ctx context.Context, env *run.Environment, name string, data []byte, force bool) (statestore.Snapshot, error) {
	header, err := tfstate.ParseHeader(data)
	if err != nil {
		return statestore.Snapshot{}, err
	}
	if state.TooLarge(lifecycle.State{Size: len(data), StoredSize: gz.Compress(data).Size()}) {
		return statestore.Snapshot{}, errors.New("the state is over the limit of 64 MiB gzipped or 512 MiB of JSON: split it")
	}
	return replaceState(ctx, env, name, replacement{command: "state push", choose: func(_ context.Context, current lifecycle.State, record lifecycle.Record) ([]byte, error) {
		conflict := conflictIn(current, lifecycle.Name{Namespace: env.Namespace, Workspace: name})
		objection := cmp.Or(current.Damage, conflict, objectionTo(header, digest.Bytes(data), current, record.State()))
		if objection != "" && !force {
			return nil, fmt.Errorf("%s: nothing was changed; use --force to replace it anyway", objection)
		}
		return data, nil
	}})
}

func conflictIn(current lifecycle.State, name lifecycle.Name) string {
	if conflict := current.Conflict(name); conflict != "" {
		return current.Location.String() + " " + conflict
	}
	return ""
}

func objectionTo(pushed tfstate.Header, sum string, current lifecycle.State, mark lifecycle.StateMark) string {
	// In a new location, the state that the workspace had counts for more than an old copy of it there.
	if !current.Exists || mark.Location != current.Location && mark.Lineage == current.Lineage && mark.Serial > current.Serial {
		current = lifecycle.State{Lineage: mark.Lineage, Serial: mark.Serial}
	}
	switch {
	case current.Lineage == "":
		return ""
	case pushed.Lineage != current.Lineage:
		return fmt.Sprintf("the file's lineage is %s and the stored state's is %s", pushed.Lineage, current.Lineage)
	case pushed.Serial < current.Serial:
		return fmt.Sprintf("the file's serial %d is older than the stored state's %d", pushed.Serial, current.Serial)
	case pushed.Serial == current.Serial && current.Exists && sum != current.Digest:
		return fmt.Sprintf("the file differs from the stored state and has the same serial, %d: raise it by one", pushed.Serial)
	}
	return ""
}

// RestoreState is agent.Agent.RestoreState.
func RestoreState(ctx context.Context, env *run.Environment, name, snapshot string) (statestore.Snapshot, error) {
	snapshots := snapshotsOf(env, name)
	choose := func(ctx context.Context, current lifecycle.State, record lifecycle.Record) ([]byte, error) {
		if conflict := conflictIn(current, lifecycle.Name{Namespace: env.Namespace, Workspace: name}); conflict != "" {
			return nil, fmt.Errorf("%s: nothing was changed", conflict)
		}
		data, err := readSnapshot(ctx, snapshots, snapshot)
		if err != nil {
			return nil, err
		}
		return withNextSerial(ctx, snapshots, data, max(current.Serial, record.State().Serial))
	}
	return replaceState(ctx, env, name, replacement{command: "state restore " + snapshot, choose: choose})
}

// withNextSerial gives a state a serial above its own, above serial, and above those of the snapshots.
func withNextSerial(ctx context.Context, snapshots *statestore.Store, data []byte, serial uint64) ([]byte, error) {
	header, err := tfstate.ParseHeader(data)
	if err != nil || header.Encrypted {
		return data, err // the serial that counts is inside the ciphertext
	}
	all, err := snapshots.Snapshots(ctx)
	if err != nil {
		return nil, err
	}
	for _, other := range all {
		serial = max(serial, other.Serial)
	}
	return tfstate.WithSerial(data, max(serial, header.Serial)+1)
}

// readSnapshot returns the state in the one snapshot that has this ID or serial.
func readSnapshot(ctx context.Context, store *statestore.Store, name string) ([]byte, error) {
	all, err := store.Snapshots(ctx)
	if err != nil {
		return nil, err
	}
	matches := slices.DeleteFunc(all, func(s statestore.Snapshot) bool {
		return s.ID != name && strconv.FormatUint(s.Serial, 10) != name
	})
	if len(matches) == 1 {
		return store.ReadSnapshot(ctx, matches[0].ID)
	}
	if len(matches) == 0 {
		return nil, fmt.Errorf("there is no snapshot %s: `tfagent state history NAME` lists them, and a backup takes --from-backup", name)
	}
	var choices []string
	for _, match := range matches {
		choices = append(choices, fmt.Sprintf("%s (%s)", match.ID, match.Cause))
	}
	return nil, fmt.Errorf("several snapshots have the serial %s: give one of %s", name, strings.Join(choices, ", "))
}
