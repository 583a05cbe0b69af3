package run

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
)

func (r *run) fetch(ctx context.Context) (config pipeline.Configuration, err error) {
	err = r.step(ctx, "fetch", lifecycle.FetchFailed, func() (findings []any, err error) {
		seen, applied := r.session.Seen, r.machine.AppliedRevision()
		r.console.Redactor.Add(seen.Spec.Secrets()...)
		if err := cmp.Or(seen.Observation.Problem, seen.Spec.CheckEnv()); err != nil {
			return nil, err
		}
		// The source of a deleted workspace may have moved on to something else.
		if seen.Observation.Kept && applied != "" {
			config, err = r.workspace.Pipeline.FetchToDestroy(ctx, r.spec(), applied, r.console)
		} else if config, err = r.fetchLatest(ctx); pipeline.Vanished(err) && applied != "" {
			r.machine.Warn("the source no longer has the root module, so this is from the last applied revision, " + applied)
			config, err = r.workspace.Pipeline.FetchToDestroy(ctx, r.spec(), applied, r.console)
		}
		if name := r.workspace.Name; pipeline.Vanished(err) && applied == "" && r.machine.Record().Facts().AppliedRevision != "" {
			err = fmt.Errorf("%w; if it was removed on purpose, `tfagent destroy %s -n %s` plans from the last applied revision", err, name.Workspace, name.Namespace)
		}
		if err = r.resolveDependencies(ctx, config, err); err != nil || r.machine.Concluded() {
			return nil, err
		}
		if r.machine.Fetched(config.Inputs); config.Source.Revision != "" {
			findings = []any{"revision", config.Source.Revision}
		}
		return findings, nil
	})
	return config, err
}

// spec says what the run is likely to do with its files.
func (r *run) spec() pipeline.Spec {
	spec := r.session.Seen.Spec
	spec.Purpose.Destroy = r.machine.Record().Destroying()
	if _, toApply := r.machine.SavedPlan(); !toApply {
		spec.Purpose.Command = "plan"
	}
	return spec
}

func (r *run) fetchLatest(ctx context.Context) (pipeline.Configuration, error) {
	source, err := r.workspace.Pipeline.Resolve(ctx, r.spec())
	if err != nil {
		return pipeline.Configuration{}, err
	}
	if source.Revision != "" {
		r.machine.Resolved(source.Revision)
	}
	if err := r.checkpoint(ctx); err != nil {
		return pipeline.Configuration{}, err
	}
	return r.workspace.Pipeline.Fetch(ctx, source, r.console)
}
