package agent

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/tfagent/tfagent/internal/digest"
	"github.com/tfagent/tfagent/internal/proc"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/workspace"
)

func (r *run) install(ctx context.Context) (err error) {
	name, constraint := r.seen.settings.Engine.Name, cmp.Or(r.seen.settings.Engine.Version, r.source.config.Constraint())
	if r.approved != nil && r.approved.Basis.Inputs != r.source.inputs {
		r.refuse("its files, variables or engine have changed")
	}
	if r.approved != nil {
		constraint = r.approved.Basis.EngineVersion // only the version that made a plan can read it
	}
	key := digest.Text(string(name), constraint)
	if _, gone := os.Stat(r.warm.engine.Path); key != r.warm.engineKey || gone != nil {
		if r.warm.engine, err = r.installer.Install(ctx, r.log, name, constraint); err != nil {
			return err
		}
		r.warm.engineKey = key
	}
	r.engine = r.warm.engine
	r.record.Latest().Engine = r.engine.String()
	return nil
}

// initialise makes the work folder ready to plan in, or to apply the approved plan in.
func (r *run) initialise(ctx context.Context) error {
	if r.approved != nil {
		if err := r.restoreApproved(ctx); err != nil {
			return err
		}
	}
	if err := r.startRunner(ctx); err != nil {
		return err
	}
	if err := r.handOverState(ctx); err != nil {
		return err
	}
	if r.approved == nil || r.approved.Basis.State == r.state.digest {
		return nil
	}
	// A backend of the configuration's could not be read any sooner.
	r.refuse("the state has changed")
	if err := r.fetch(ctx); err != nil {
		return err
	}
	return r.initialise(ctx)
}

func (r *run) startRunner(ctx context.Context) error {
	private, err := r.dir.Private()
	if err != nil {
		return err
	}
	variables := filepath.Join(private, "variables.tfvars.json")
	if err := os.WriteFile(variables, r.source.variables.File, 0o600); err != nil {
		return err
	}
	settings := r.seen.settings
	r.runner, err = runner.New(runner.Config{
		Engine: r.engine, Dir: r.rootDir(), ScratchDir: private, Workspace: settings.State.Workspace, LocalState: r.place.Managed(),
		Env: r.source.env, VariableFiles: append(slices.Clone(settings.VariableFiles), variables),
		StopTimeout: r.config.StopTimeout, Log: r.log,
	})
	if err != nil {
		return err
	}
	key := digest.New().Text(r.engine.Path, r.place.String()).Text(r.source.env...)
	if r.engine.Name == workspace.OpenTofu {
		key.Bytes(r.source.variables.File) // they can choose its modules and its backend
	}
	if key.String() == r.warm.initKey {
		return nil
	}
	if err := r.dir.WithProviders(settings.Source.Path, string(r.engine.Name), func() error { return r.runner.Init(ctx) }); err != nil {
		return err
	}
	r.warm.initKey = key.String()
	return nil
}

// encrypts reports whether OpenTofu is told to encrypt state or plans.
func (r *run) encrypts() bool {
	return r.engine.Name == workspace.OpenTofu && (r.source.config.Encrypted || proc.Lookup(r.source.env, "TF_ENCRYPTION") != "")
}
