package run

import (
	"context"
	"slices"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/store"
)

// registerDependencies holds a run whose dependencies are not there yet, and otherwise tells them of it.
func (r *run) registerDependencies(ctx context.Context) error {
	w, seen := r.workspace, r.session.Seen
	needs, registered := seen.Upstream.Direct, r.machine.Record().Facts().DependsOn
	if seen.Observation.Problem != nil || len(needs)+len(registered) == 0 {
		return nil
	}
	return r.step(ctx, "dependencies", lifecycle.InternalError, func() ([]any, error) {
		if seen.Upstream.Missing != "" {
			r.machine.Hold(lifecycle.DependencyNotReady, seen.Upstream.Missing)
			return nil, nil
		}
		// Each run registers again, in case a dependency has lost its list.
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(needs, registered)))) {
			other := store.New(w.env.Client, lifecycle.Name{Namespace: w.Name.Namespace, Workspace: name})
			if err := other.SetDependant(ctx, w.Name.Workspace, slices.Contains(needs, name)); err != nil {
				return nil, err
			}
		}
		r.machine.Registered(needs)
		return nil, nil
	})
}

// resolveDependencies takes the results of a fetch, and finds the workspaces of the dependencies that only
// the files name. It holds a run that lacks their outputs.
func (r *run) resolveDependencies(ctx context.Context, config pipeline.Configuration, fetched error) error {
	seen := r.session.Seen
	needs, known := pipeline.NeedsOf(config, fetched)
	if !known || seen.Observation.Kept && !needs.Unmet { // the others may have been deleted with it
		return fetched
	}
	found, err := r.workspace.Reader.FindByPath(ctx, seen, needs.Paths)
	if err != nil {
		return err
	}
	if err := r.machine.FoundDependencies(found); err != nil {
		return err
	}
	if needs.Unmet && seen.Upstream.Awaited != "" {
		r.machine.Hold(lifecycle.DependencyNotReady, seen.Upstream.Awaited)
		return nil
	}
	return fetched
}
