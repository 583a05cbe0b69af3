package observe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/workspace"
)

// fingerprint is equal for workspaces that would make the same resources. It holds no referenced value.
// Deleted workspaces keep theirs, so what goes into it cannot change.
func fingerprint(spec pipeline.Spec) string {
	s, state := spec.Settings, spec.Settings.State
	variables := slices.SortedFunc(slices.Values(s.Variables), func(a, b workspace.Variable) int { return strings.Compare(a.Name, b.Name) })
	lists, _ := json.Marshal(struct { // plain data always encodes
		Variables     []workspace.Variable
		Env           []workspace.EnvVar
		EnvFrom       []workspace.EnvFromSource
		BackendConfig *[]workspace.BackendArgument
	}{variables, s.Env, s.EnvFrom, state.BackendConfig})
	sum := digest.New().Text(spec.Digest, source.Identity(s.Source), s.Source.Path, state.Workspace, state.SecretSuffix, string(state.Backend))
	return sum.Bytes(lists).Text(s.VariableFiles...).Text(state.BackendFiles()...).String()
}

// Alike picks from some ConfigMaps the statuses that have the fingerprint or the state of like. It returns
// only those two keys, and hasState.
func Alike(configMaps []*corev1.ConfigMap, like lifecycle.Status) map[string]lifecycle.Status {
	found := map[string]lifecycle.Status{}
	for _, configMap := range configMaps {
		name, isStatus := names.OfStatus(configMap.Name)
		// The keys are compared as they are, since decoding a thousand statuses for each new workspace would add up.
		if data := configMap.Data; isStatus && (data["fingerprint"] == like.Fingerprint || like.State != "" && data["state"] == like.State) {
			found[name] = lifecycle.Status{Fingerprint: data["fingerprint"], State: data["state"], HasState: data["hasState"]}
		}
	}
	return found
}

// alike is gate.Namespace's.
func (r *Reader) alike(ctx context.Context, like lifecycle.Status, unrun bool) (map[string]lifecycle.Status, bool, error) {
	owned, err := r.list(ctx, kube.OwnerLabel)
	if kube.Denied(err) {
		return nil, false, nil
	}
	found := Alike(owned, like)
	if err != nil || !unrun {
		return found, true, err
	}
	labelled, err := r.list(ctx, names.WorkspaceSelector)
	planned := map[string]bool{}
	for _, configMap := range owned {
		if name, isStatus := names.OfStatus(configMap.Name); isStatus {
			planned[name] = configMap.Data["changes"] != "" || configMap.Data["hasState"] == "true"
		}
	}
	for _, configMap := range labelled {
		other := NewReader(r.client, r.sibling(configMap.Name), Options{}).Files(configMap, lifecycle.Record{})
		settings, status := other.Spec.Settings.State, found[configMap.Name]
		suffix := cmp.Or(settings.SecretSuffix, names.DefaultSuffix(configMap.Name))
		switch {
		case r.name.Namespace+"/"+names.State(settings.Workspace, suffix) == like.State:
			status.State = like.State
		case other.Observation.Fingerprint == like.Fingerprint:
			status.Fingerprint = like.Fingerprint
		case planned[configMap.Name] || !other.mayNameABackend():
			continue
		}
		found[configMap.Name] = status
	}
	return found, true, err
}

// mayNameABackend reports files that only a run can show not to choose where the state is.
func (w Workspace) mayNameABackend() bool {
	return w.Observation.Source != "" || slices.ContainsFunc(slices.Collect(maps.Values(ConfigMapData(w.ConfigMap))), func(text []byte) bool {
		return bytes.Contains(text, []byte("backend")) || bytes.Contains(text, []byte("cloud"))
	})
}

func (r *Reader) list(ctx context.Context, selector string) ([]*corev1.ConfigMap, error) {
	return listConfigMaps(ctx, r.client.ConfigMaps(r.name.Namespace), selector)
}

func listConfigMaps(ctx context.Context, configMaps kube.Resource[*corev1.ConfigMap], selector string) (found []*corev1.ConfigMap, err error) {
	var list corev1.ConfigMapList
	err = configMaps.List(ctx, metav1.ListOptions{LabelSelector: selector}, &list)
	for i := range list.Items {
		found = append(found, &list.Items[i])
	}
	return found, err
}
