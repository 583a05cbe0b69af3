package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
	"github.com/tfagent/tfagent/statestore"
)

// renaming moves one workspace to another name. Each step can be repeated, and the two records say how
// far it has come:
//
//  1. The new record and then the old one note the move, which stops runs under both names.
//  2. The state and all else are copied, and the old record notes that.
//  3. The new name is released, and the old one is emptied.
type renaming struct {
	env      *run.Environment
	from, to *run.Workspace
	reason   string
	// session holds the old name's Lease, and record is the new name's.
	session *run.Session
	record  *store.Record
}

// Rename is agent.Agent.Rename.
func Rename(ctx context.Context, env *run.Environment, from, to, reason string) error {
	if err := cmp.Or(names.CheckWorkspace(from), names.CheckWorkspace(to)); err != nil {
		return lifecycle.Invalid(err)
	}
	if from == to {
		return lifecycle.Fail(lifecycle.InvalidRequest, "the two names are the same")
	}
	r := renaming{env: env, from: env.Workspace(from, observe.Options{}), to: env.Workspace(to, observe.Options{}), reason: reason}
	defer r.to.Close()
	old, err := r.from.Store.ReadRecord(ctx)
	if err != nil {
		return err
	} else if old.Blank() && old.Move() == (lifecycle.Move{}) {
		return fmt.Errorf("nothing is stored of a workspace %s in namespace %s: check the name; one that has never run needs only a new ConfigMap", from, env.Namespace)
	}
	r.from.Leases.HoldFor("rename")
	r.to.Leases.HoldFor("rename")
	return r.from.WithLease(ctx, old, lifecycle.Location{}, env.LockTimeout, func(s *run.Session) (err error) {
		if r.session = s; s.Record().Move().To != "" && s.Record().Move().To != to {
			return checkNotMoved(s.Record())
		}
		if r.record, err = r.to.Store.OpenRecord(ctx); err == nil && !s.Record().Move().Copied {
			err = r.copy(ctx)
		}
		if err == nil {
			err = r.release(ctx)
		}
		if err != nil {
			return err
		}
		return r.vacate(ctx)
	})
}

func checkNotMoved(record lifecycle.Record) error {
	if record.Move() == (lifecycle.Move{}) {
		return nil
	}
	return lifecycle.Fail(lifecycle.Renamed, "%s", record.Status().Message)
}

// successor is the workspace under its new name: its own ConfigMap, or else a copy of the old one.
func (r renaming) successor(ctx context.Context) (observe.Workspace, error) {
	name, old := r.to.Name.Workspace, r.session.Seen.ConfigMap
	configMap, err := r.env.Client.ConfigMaps(r.env.Namespace).Find(ctx, name)
	switch {
	case err != nil:
		return observe.Workspace{}, err
	case configMap == nil && old == nil:
		return observe.Workspace{}, fmt.Errorf("neither name has a ConfigMap: create %s with `suspend: true`, and repeat the command", name)
	case configMap == nil:
		configMap = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: old.Labels, Annotations: maps.Clone(old.Annotations)}, Data: old.Data, BinaryData: old.BinaryData}
		maps.DeleteFunc(configMap.Annotations, func(key, _ string) bool {
			return strings.HasPrefix(key, "tfagent.dev/") && key != string(lifecycle.Suspend) || key == corev1.LastAppliedConfigAnnotation
		})
	}
	reader := r.to.Reader
	return reader.Resolve(ctx, reader.Files(configMap, r.session.Record()), r.session.Record(), reader.Lookup, reader.Peer), nil
}

// check refuses a rename that would lose something, and returns where the state is to be.
func (r renaming) check(ctx context.Context, successor observe.Workspace) (lifecycle.Location, error) {
	old, taken, from, to := r.session.Record(), r.record.Value(), r.from.Name.Workspace, r.to.Name.Workspace
	switch {
	case old.Move().From != "":
		return lifecycle.Location{}, checkNotMoved(old)
	case taken.Move().From != "" && taken.Move().From != from:
		return lifecycle.Location{}, fmt.Errorf("the name %s is taken: %w", to, checkNotMoved(taken))
	case taken.Move().From == "" && taken.HasState() && taken.Status().State == old.Status().State:
		return lifecycle.Location{}, fmt.Errorf("workspace %s runs on the state of %s already: once the ConfigMap %[2]s is gone, "+
			"`tfagent forget %[2]s -n %[3]s` calls off any destroy and keeps that state", to, from, r.env.Namespace)
	case taken.Move().From == "" && taken.HasState():
		return lifecycle.Location{}, fmt.Errorf("workspace %s has a state of its own: choose another name", to)
	case taken.Move().From == "" && old.AsksWithdrawal(r.session.Seen.Observation):
		return lifecycle.Location{}, fmt.Errorf("%s has a rejection or a cancel that no agent has taken, and it would be lost: let its next run answer that first", from)
	case r.session.Seen.Observation.Suspend && !successor.Observation.Suspend:
		return lifecycle.Location{}, fmt.Errorf("%s is suspended and %s is not, so it would start to apply: run `tfagent suspend %[2]s -n %[3]s` first", from, to, r.env.Namespace)
	case old.MayHaveUnsavedState() && r.session.Seen.ConfigMap != nil:
		return lifecycle.Location{}, fmt.Errorf("the last apply of %s did not end well, and its pod may still hold a newer state: let the next run recover that first", from)
	}
	rollouts, err := r.from.Reader.Namespace("").Rollouts(ctx)
	if err != nil {
		return lifecycle.Location{}, err
	}
	for _, rollout := range rollouts {
		if !slices.Contains(rollout.Members, to) {
			return lifecycle.Location{}, fmt.Errorf("the rollout %s lists %s and not %s, which would then apply out of turn: first replace the old name with the new one there", rollout.Name, from, to)
		}
	}
	was := old.State().Location
	wanted, err := r.to.Locate(ctx, successor, old)
	if err != nil {
		return wanted, fmt.Errorf("find where %s keeps its state: %w", to, err)
	}
	if old.State().Lineage != "" && wanted != was && (!wanted.Managed() || !was.Managed()) {
		return wanted, fmt.Errorf("the state of %s is in %s, and the settings of %s point at %s: give both the same backend", from, was, to, wanted)
	}
	return wanted, nil
}

func (r renaming) copy(ctx context.Context) error {
	s, from := r.session, r.from.Name.Workspace
	if err := r.from.RecoverRecord(ctx, s); err != nil {
		return err
	}
	successor, err := r.successor(ctx)
	if err != nil {
		return err
	}
	location, err := r.check(ctx, successor)
	if err != nil {
		return err
	}
	return r.withTarget(ctx, location, func(target *statestore.Lock, state []byte) error {
		entry := signed(ctx, r.env, lifecycle.AuditRename, "rename "+from+" "+r.to.Name.Workspace, r.reason, successor.Spec.Secrets())
		// If an agent has written the new record since it was checked, this fails.
		if err := r.record.Save(ctx, s.Record().RenamedFrom(from, location, successor.Observation, entry, entry.Time), target.ID()); err != nil {
			return fmt.Errorf("%w: repeat the command", err)
		}
		if err := s.Publish(ctx, s.Record().MovingTo(r.to.Name.Workspace)); err != nil {
			return err
		}
		if state != nil {
			if _, err := target.Save(ctx, state); err != nil {
				return err
			}
		}
		if err := cmp.Or(r.from.Store.CopyTo(ctx, r.to.Store), r.from.Leases.Snapshots().CopySnapshots(ctx, r.to.Leases.Snapshots())); err != nil {
			return err
		}
		if err := r.introduce(ctx, successor); err != nil {
			return err
		}
		return s.Publish(ctx, s.Record().MoveCopied())
	})
}

// withTarget calls write with the Lease of the state's new place, and the state if it must be written there.
func (r renaming) withTarget(ctx context.Context, location lifecycle.Location, write func(*statestore.Lock, []byte) error) error {
	s := r.session
	if !s.Location.Managed() || s.Record().State().Lineage == "" {
		return write(s.Lock, nil)
	}
	stored, err := s.Lock.Load(ctx)
	found, err := state.Describe(s.Location, stored, err)
	if err != nil {
		return err
	}
	if _, err := s.Record().Vet(found, lifecycle.Observation{Name: r.from.Name}); err != nil {
		return state.Advise(ctx, err, r.from.Leases.Snapshots(), r.from.Name)
	}
	if location == s.Location { // release hands it over
		return write(s.Lock, nil)
	}
	return r.to.Leases.With(ctx, location, r.env.LockTimeout, func(target *statestore.Lock) error {
		there, err := target.Load(ctx)
		if err != nil {
			return err
		}
		if header, _ := tfstate.ParseHeader(there.JSON); there.JSON != nil && there.Lineage != stored.Lineage && !header.Empty {
			return fmt.Errorf("%s holds another state, which this would overwrite: choose another name, or set state.secretSuffix", location)
		}
		return write(target, stored.JSON)
	})
}

// introduce creates the new ConfigMap if there is none, and gives it the objects that hold the outputs.
func (r renaming) introduce(ctx context.Context, successor observe.Workspace) (err error) {
	client, from, to := r.env.Client, r.from.Name.Workspace, r.to.Name.Workspace
	if successor.ConfigMap.ResourceVersion == "" {
		_, err = client.ConfigMaps(r.env.Namespace).Write(ctx, successor.ConfigMap)
	}
	outputs := successor.Spec.Settings.Outputs
	return cmp.Or(err, client.Secrets(r.env.Namespace).HandOver(ctx, outputs.SecretName, from, to),
		client.ConfigMaps(r.env.Namespace).HandOver(ctx, outputs.ConfigMapName, from, to))
}

// release lets the new name run.
func (r renaming) release(ctx context.Context) error {
	if r.record.Value().Move().From != r.from.Name.Workspace {
		return nil
	}
	s, location := r.session, r.record.Value().State().Location
	if !s.Location.Managed() || s.Location != location {
		return r.to.Leases.With(ctx, location, r.env.LockTimeout, func(lock *statestore.Lock) error { return r.endMove(ctx, lock) })
	}
	if err := s.Lock.HandOver(ctx, statestore.Owner{Namespace: r.env.Namespace, Name: r.to.Name.Workspace}); err != nil {
		return err
	}
	return r.endMove(ctx, s.Lock)
}

// endMove needs the new name's Lease, or a server would put the status back between the two writes, and not look again.
func (r renaming) endMove(ctx context.Context, lock *statestore.Lock) error {
	record := r.record.Value().MoveEnded()
	// The status comes first: a server that sees it change keeps trying until the record agrees.
	status, err := r.to.Store.OpenStatus(ctx)
	if err == nil {
		err = status.Save(ctx, record.Status())
	}
	if err == nil {
		err = r.record.Save(ctx, record, lock.ID())
	}
	if err != nil {
		return err
	}
	if configMap, err := r.env.Client.ConfigMaps(r.env.Namespace).Find(ctx, r.to.Name.Workspace); err == nil {
		r.to.Announcer.Observed(observe.Workspace{ConfigMap: configMap})
	}
	_ = r.to.Announcer.Audit(ctx, record.Unfiled()...) // failing that, its next run does it
	return nil
}

// vacate leaves under the old name only a record that points to the new one, and any ConfigMap that differs from the new one.
func (r renaming) vacate(ctx context.Context) error {
	s, record := r.session, r.session.Record()
	if s.Location.Managed() && record.State().Lineage != "" {
		stored, err := s.Lock.Load(ctx)
		_, halfDeleted := errors.AsType[*statestore.DamagedError](err)
		if s.Location != r.record.Value().State().Location && (halfDeleted || err == nil && stored.Lineage == record.State().Lineage) {
			err = s.Lock.Delete(ctx)
		}
		if err != nil {
			return err
		}
	}
	if err := cmp.Or(r.from.Leases.Snapshots().DropSnapshots(ctx), r.from.Store.Empty(ctx), r.from.Store.DropSecrets(ctx),
		preview.NewStore(r.env.Client, r.from.Name).Erase(ctx), unregister(ctx, r.env, r.from.Name, record)); err != nil {
		return err
	}
	if err := s.Publish(ctx, record.Vacated()); err != nil {
		return err
	}
	s.Lock.Mark(false)
	configMaps, old := r.env.Client.ConfigMaps(r.env.Namespace), s.Seen.ConfigMap
	if old != nil {
		successor, err := configMaps.Find(ctx, r.to.Name.Workspace)
		if err != nil || !maps.EqualFunc(observe.ConfigMapData(old), observe.ConfigMapData(successor), bytes.Equal) {
			return err
		}
		if err := configMaps.Delete(ctx, old.Name, old.ResourceVersion); err != nil {
			return leftBehind(r.from, err)
		}
	}
	return leftBehind(r.from, r.from.Store.DropStatus(ctx))
}

// leftBehind lets an account that may not delete ConfigMaps, such as an agent's, finish with a warning.
func leftBehind(w *run.Workspace, err error) error {
	if kube.Denied(err) {
		w.Log.Warn(fmt.Sprintf("this account may not delete ConfigMaps: finish with `kubectl -n %s delete --ignore-not-found configmap %s %s`",
			w.Name.Namespace, w.Name.Workspace, names.Status(w.Name.Workspace)))
		return nil
	}
	return err
}
