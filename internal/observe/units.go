package observe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tfagent/tfagent/internal/gate"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
)

// This file finds the workspaces that a Terragrunt unit's dependencies stand for, and reads their outputs.

// readUnits reads the outputs of the dependencies and of theirs, for which Terragrunt may ask too. One that
// is absent stops no run before its fetch: only that shows whether the unit still depends on it.
func (r *Reader) readUnits(ctx context.Context, u *upstream, seen lifecycle.Observation, direct map[string]string, find gate.Peers) error {
	named, units := seen.Settings.DependenciesByPath(), maps.Clone(direct)
	for _, name := range u.found.All {
		if peer := dependency(ctx, seen, name, find); units[peer.Path] == "" && peer.Source == seen.Source {
			units[peer.Path] = name
		}
	}
	for _, path := range slices.Sorted(maps.Keys(units)) {
		peer, isDirect := dependency(ctx, seen, units[path], find), direct[path] != ""
		absence := peer.Absence(r.name.Namespace, peer.Name)
		if absence == "" && named[path] == "" && !seen.Kept && peer.Path != path {
			absence = fmt.Sprintf("it depends on the unit %s, which %s no longer runs", path, peer.Name)
		}
		if absence == "" {
			set, gone, err := r.outputsOf(ctx, u, peer)
			if err != nil {
				return err
			}
			if absence = gone; absence == "" {
				u.units = append(u.units, inputs.UnitOf(path, set, isDirect))
			}
		}
		if isDirect && absence == "" {
			u.found.Versions[peer.Name] = peer.Outputs
		} else if isDirect {
			u.found.Awaited = cmp.Or(u.found.Awaited, absence)
		}
	}
	return nil
}

// FindByPath returns the workspace that has a workspace's source and each of some paths.
func (r *Reader) FindByPath(ctx context.Context, w Workspace, paths []string) (map[string]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	advice := "name it under terragrunt.dependencies"
	if w.Observation.Source == "" {
		return nil, lifecycle.Fail(lifecycle.InvalidSpec, "the unit depends on %s, and without a remote source no workspace is known to run that: %s", paths[0], advice)
	}
	configMaps, err := WithSettings(ctx, r.client, r.name.Namespace)
	if kube.Denied(err) {
		return nil, fmt.Errorf("the unit depends on %s, and its workspace cannot be looked for, so %s: %w", paths[0], advice, err)
	} else if err != nil {
		return nil, err
	}
	runners := map[string][]string{}
	for _, configMap := range configMaps {
		other := NewReader(r.client, r.sibling(configMap.Name), Options{}).Files(configMap, lifecycle.Record{})
		if path := other.Spec.Settings.Source.Path; other.Observation.Source == w.Observation.Source {
			runners[path] = append(runners[path], configMap.Name)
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
