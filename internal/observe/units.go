package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tfagent/tfagent/internal/gate"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/workspace"
)

// This file finds the workspaces that a Terragrunt unit's dependencies stand for, and reads their outputs.

// readUnits reads the outputs of the dependencies and of theirs, for which Terragrunt may ask too. One that
// is absent stops no run before its fetch: only that shows whether the unit still depends on it.
func (r *Reader) readUnits(ctx context.Context, u *upstream, seen lifecycle.Observation, record lifecycle.Record, find gate.Peers) error {
	if seen.Settings.Terragrunt == nil {
		return nil
	}
	named, units := seen.Settings.Units(), record.Units(seen.Settings)
	direct := slices.Sorted(maps.Keys(units))
	for _, name := range u.found.All {
		if peer, _ := find(ctx, name); units[peer.Path] == "" && peer.Source == seen.Source { // it was found on the way
			units[peer.Path] = name
		}
	}
	cached := map[string]cachedOutputs{}
	for _, path := range slices.Sorted(maps.Keys(units)) {
		peer, _ := find(ctx, units[path])
		peer.Exists = peer.Exists || seen.Kept && peer.Outputs != lifecycle.Blob{}
		absence, isDirect := peer.Absence(r.name.Namespace, peer.Name), slices.Contains(direct, path)
		if absence == "" && named[path] == "" && !seen.Kept && peer.Path != path {
			absence = fmt.Sprintf("it depends on the unit %s, which %s no longer runs", path, peer.Name)
		}
		outputs := r.units[peer.Name]
		if absence == "" && outputs.version != peer.Outputs {
			set, err := store.New(r.client, r.sibling(peer.Name)).ReadOutputs(ctx, peer.Outputs)
			if errors.Is(err, store.ErrGone) {
				absence, u.beingReplaced = beingReplaced(peer.Name), true
			} else if err != nil {
				return err
			}
			outputs = cachedOutputs{peer.Outputs, set}
		}
		switch {
		case absence == "":
			cached[peer.Name], u.units = outputs, append(u.units, inputs.UnitOf(path, outputs.set, isDirect))
			if isDirect {
				u.found.Versions[peer.Name] = peer.Outputs
			}
		case isDirect:
			u.found.Awaited = cmp.Or(u.found.Awaited, absence)
		}
	}
	r.units = cached
	return nil
}

// FindUnits returns the workspace that has a workspace's source and each of some paths.
func (r *Reader) FindUnits(ctx context.Context, w Workspace, paths []string) (map[string]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	advice := "name it under terragrunt.dependencies"
	if w.Observation.Source == "" {
		return nil, lifecycle.Fail(lifecycle.InvalidSpec, "the unit depends on %s, and without a remote source no workspace is known to run that: %s", paths[0], advice)
	}
	configMaps, err := r.list(ctx, "")
	if kube.Denied(err) {
		return nil, fmt.Errorf("the unit depends on %s, and its workspace cannot be looked for, so %s: %w", paths[0], advice, err)
	} else if err != nil {
		return nil, err
	}
	runners := map[string][]string{}
	for _, configMap := range configMaps {
		if _, hasSettings := ConfigMapData(configMap)[workspace.FileName]; hasSettings {
			if other := NewReader(r.client, r.sibling(configMap.Name), Options{}).Files(configMap, lifecycle.Record{}); other.Observation.Source == w.Observation.Source {
				runners[other.Spec.Settings.Source.Path] = append(runners[other.Spec.Settings.Source.Path], configMap.Name)
			}
		}
	}
	found := map[string]string{}
	for _, path := range paths {
		switch names := runners[path]; len(names) {
		case 0:
			return nil, lifecycle.Fail(lifecycle.DependencyNotReady, "the unit depends on %s, and no workspace has the same source and that path: create one, or %s", path, advice)
		case 1:
			found[path] = names[0]
		default:
			return nil, lifecycle.Fail(lifecycle.DependencyNotReady, "the unit depends on %s, which several workspaces run (%s): choose one, and %s", path, lifecycle.Some(names), advice)
		}
	}
	return found, nil
}
