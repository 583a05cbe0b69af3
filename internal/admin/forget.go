package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/statestore"
)

// Forget is agent.Agent.Forget.
func Forget(ctx context.Context, env *run.Environment, name string) (left string, err error) {
	if err := names.CheckWorkspace(name); err != nil {
		return "", lifecycle.Invalid(err)
	}
	w := env.Workspace(name, observe.Options{})
	record, err := w.Store.ReadRecord(ctx)
	status, statusErr := w.Store.ReadStatus(ctx)
	if err = cmp.Or(err, statusErr); err != nil {
		return "", err
	} else if record.ID() == "" && status.Phase == "" {
		return "", fmt.Errorf("nothing is kept of a workspace %s in namespace %s: it is forgotten already, or check the name", name, env.Namespace)
	}
	w.Leases.HoldFor("forget")
	err = w.WithLease(ctx, record, lifecycle.Location{}, env.LockTimeout, func(s *run.Session) error {
		if record = s.Record(); s.Seen.ConfigMap != nil {
			return fmt.Errorf("workspace %s exists: `tfagent destroy %[1]s -n %[2]s` if its resources are to go, and then delete its ConfigMap", name, env.Namespace)
		}
		if move := record.Move(); move.From != "" || move.To != "" && !record.Blank() {
			return checkNotMoved(record)
		}
		if err := checkNameIsUnused(ctx, env, name, record.Move().To); err != nil {
			return err
		}
		if record.HasState() {
			left = record.State().Location.String()
		}
		return forget(ctx, env, w, s)
	})
	return left, err
}

// checkNameIsUnused refuses to free a former name while dependants find its successor by it.
func checkNameIsUnused(ctx context.Context, env *run.Environment, name, successor string) error {
	if successor == "" {
		return nil
	}
	w := env.Workspace(successor, observe.Options{})
	dependants, err := w.Store.Dependants(ctx)
	if err != nil {
		return err
	}
	var using []string
	for _, dependant := range dependants {
		peer, err := w.Reader.Peer(ctx, dependant)
		if err != nil {
			return err
		} else if peer.Exists && slices.Contains(peer.Needs, name) {
			using = append(using, dependant)
		}
	}
	if len(using) > 0 {
		return fmt.Errorf("the name %s still leads dependants to %s: first change it in the settings of %s", name, successor, lifecycle.Some(using))
	}
	return nil
}

// forget deletes the record last, so that the command can be repeated after a kill.
func forget(ctx context.Context, env *run.Environment, w *run.Workspace, s *run.Session) error {
	record := s.Record()
	if record.DestroysOnDeletion() {
		if err := s.Publish(ctx, record.CallOffDeletion(w.Name, time.Now().UTC())); err != nil {
			return err
		}
	}
	// A write that lost may be the only trace of real resources, so it counts as state.
	err := cmp.Or(w.Store.Empty(ctx), preview.NewStore(env.Client, w.Name).Erase(ctx), w.Leases.Snapshots().DropSnapshots(ctx, statestore.Lost), unregister(ctx, env, w.Name, record), dropOutputs(ctx, env, w.Name))
	if err == nil && !record.HasState() && record.ID() != "" {
		err = w.Store.DropSecrets(ctx)
	}
	if err = cmp.Or(err, leftBehind(w, w.Store.DropStatus(ctx))); err != nil {
		return err
	}
	return w.Store.DropRecord(ctx)
}

// unregister takes a workspace off the lists of its dependencies.
func unregister(ctx context.Context, env *run.Environment, name lifecycle.Name, record lifecycle.Record) error {
	for _, dependency := range record.Facts().DependsOn {
		if err := store.New(env.Client, lifecycle.Name{Namespace: name.Namespace, Workspace: dependency}).SetDependant(ctx, name.Workspace, false); err != nil {
			return err
		}
	}
	return nil
}

// dropOutputs deletes the objects that the outputs were published in. The settings that named them
// are gone, so an account that may not list leaves them.
func dropOutputs(ctx context.Context, env *run.Environment, name lifecycle.Name) error {
	secrets, configMaps := env.Client.Secrets(name.Namespace), env.Client.ConfigMaps(name.Namespace)
	owned := metav1.ListOptions{LabelSelector: kube.OwnerLabel + "=" + name.Workspace}
	var secretList corev1.SecretList
	var configMapList corev1.ConfigMapList
	err := cmp.Or(secrets.List(ctx, owned, &secretList), configMaps.List(ctx, owned, &configMapList))
	for _, secret := range secretList.Items {
		if names.CheckUnreserved(secret.Name) == nil {
			err = cmp.Or(err, secrets.Delete(ctx, secret.Name, secret.ResourceVersion))
		}
	}
	for _, configMap := range configMapList.Items {
		if names.CheckUnreserved(configMap.Name) == nil {
			err = cmp.Or(err, configMaps.Delete(ctx, configMap.Name, configMap.ResourceVersion))
		}
	}
	if kube.Denied(err) {
		env.Log.Warn("any Secret or ConfigMap that has its outputs is left, since this account may not list and delete them")
		return nil
	}
	return err
}
