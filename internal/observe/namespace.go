package observe

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/gate"
	"github.com/tfagent/tfagent/internal/gate/rollout"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/workspace"
)

// Peer reads another workspace from the API server, all but whether it is behind.
func (r *Reader) Peer(ctx context.Context, name string) (gate.Peer, error) {
	_, w, record, err := r.readPeer(ctx, name)
	if err != nil {
		return gate.Peer{}, err
	}
	return w.Peer(record), nil
}

// ResolvedPeer also reads what that workspace refers to, which tells whether it is behind.
func (r *Reader) ResolvedPeer(ctx context.Context, name string) (gate.Peer, error) {
	other, w, record, err := r.readPeer(ctx, name)
	if err != nil {
		return gate.Peer{}, err
	}
	if w = other.Resolve(ctx, w, record, other.Lookup, other.Peer); w.Observation.Problem != nil {
		w.Observation.Observed.References = record.Facts().Observed.References // this account may not be allowed to read them
	}
	peer := w.Peer(record)
	peer.Behind = record.Behind(w.Observation)
	return peer, nil
}

func (r *Reader) readPeer(ctx context.Context, name string) (*Reader, Workspace, lifecycle.Record, error) {
	other := NewReader(r.client, r.sibling(name), Options{})
	configMap, record, err := other.readObjects(ctx)
	if err != nil {
		return nil, Workspace{}, lifecycle.Record{}, err
	}
	w, err := other.Of(ctx, configMap, record.Value())
	return other, w, record.Value(), err
}

// Namespace returns the gate.Namespace that asks the API server for everything. rollouts, if set,
// names the workspace's rollouts for an account that may not list them.
func (r *Reader) Namespace(rollouts string) gate.Namespace {
	configMaps := r.client.ConfigMaps(r.name.Namespace)
	return gate.Namespace{
		Relatives: r.ResolvedPeer, Members: r.ResolvedPeer, Dependants: r.dependants, Alike: r.alike,
		Exists: func(ctx context.Context, name string) (bool, error) {
			configMap, err := configMaps.Find(ctx, name)
			return configMap != nil, err
		},
		HasRun: func(ctx context.Context, name string, number int) (bool, error) {
			peer, err := r.Peer(ctx, name)
			return peer.Status.Number() >= number, err
		},
		Rollouts: func(ctx context.Context) ([]rollout.Rollout, error) {
			return findRollouts(ctx, configMaps, r.name.Workspace, rollouts)
		},
		Claims: func(ctx context.Context, name string) (rollout.Claims, error) {
			stored, err := configMaps.Find(ctx, rollout.ClaimsName(name))
			if err != nil {
				return nil, err
			}
			return rollout.ClaimsOf(stored)
		},
		UpdateClaims: func(ctx context.Context, name string, edit func(rollout.Claims) (rollout.Claims, error)) error {
			return rollout.UpdateClaims(ctx, configMaps, name, edit)
		},
	}
}

// dependants are those that have registered. That list can be deleted, so an account that may list
// statuses also goes by what they say.
func (r *Reader) dependants(ctx context.Context) ([]string, error) {
	found, err := store.New(r.client, r.name).Dependants(ctx)
	if err != nil {
		return nil, err
	}
	owned, err := r.list(ctx, kube.OwnerLabel)
	if err != nil && !kube.Denied(err) {
		return nil, err
	}
	for _, configMap := range owned {
		name, isStatus := names.OfStatus(configMap.Name)
		if isStatus && !slices.Contains(found, name) && slices.Contains(strings.Fields(lifecycle.StatusOf(configMap.Data).DependsOn), r.name.Workspace) {
			found = append(found, name)
		}
	}
	return found, nil
}

func findRollouts(ctx context.Context, configMaps kube.Resource[*corev1.ConfigMap], member, named string) (having []rollout.Rollout, err error) {
	if named == "" {
		if having, err = rollout.List(ctx, configMaps); kube.Denied(err) {
			return nil, nil
		}
		return rollout.Having(having, member), err
	}
	for name := range strings.SplitSeq(named, ",") {
		found, err := rollout.Find(ctx, configMaps, name)
		if err != nil {
			return nil, err
		}
		having = append(having, found)
	}
	return having, nil
}

// WithSettings lists the ConfigMaps that have settings and a name that a workspace can have.
func WithSettings(ctx context.Context, client *kube.Client, namespace string) ([]*corev1.ConfigMap, error) {
	all, err := listConfigMaps(ctx, client.ConfigMaps(namespace), "")
	return slices.DeleteFunc(all, func(configMap *corev1.ConfigMap) bool {
		_, hasSettings := ConfigMapData(configMap)[workspace.FileName]
		return !hasSettings || names.CheckWorkspace(configMap.Name) != nil
	}), err
}
