package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tfagent/tfagent/internal/engine/providers"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/workdir"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/system/proc"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/workspace"
)

// Prepared is an initialised root module with its engine.
type Prepared struct {
	Config  Configuration
	Engine  runner.Engine
	Runner  *runner.Runner
	Dir     *workdir.Dir
	Console Console
	// Restored is set if the folder holds a saved plan, with the files that it was made among.
	Restored bool

	hooks   hooks
	wrapper wrapper
	// lockFile is that of the source or the saved plan. If there is none, pins stand in for it.
	lockFile  []byte
	pins      providers.Pins
	installed *providers.Set
	// lacksState is set for an init that runs before a Managed state is attached, which may then edit the lock file.
	lacksState, mayEditLockFile bool
	// resumed is set if no init has run, and modules identifies those that were fetched.
	resumed bool
	modules string
}

// Root is the root module's folder.
func (p Prepared) Root() string { return filepath.Join(p.Dir.Tree(), p.Config.tree.root) }

// SeedPath is where the empty state of a first plan is kept. A saved plan takes it along, since it
// works only on that lineage.
func (p Prepared) SeedPath() string {
	return filepath.Join(p.private(), "seed.tfstate")
}

// Encrypts reports whether OpenTofu is told to encrypt state or plans.
func (p Prepared) Encrypts() bool {
	return p.Engine.Name == workspace.OpenTofu && (p.Config.tree.module.Encrypted || proc.Lookup(p.Config.Source.Env, "TF_ENCRYPTION") != "")
}

// Preparation is what Prepare needs besides the configuration.
type Preparation struct {
	Engine   runner.Engine
	Location lifecycle.Location
	Console  Console
	// Pins are the providers that earlier runs have chosen, for a source with no lock file.
	Pins providers.Pins
	// Bundle, if set, is a saved plan to restore.
	Bundle gz.Chunks
}

// Prepare runs init, unless an earlier one has set up the same modules, providers and backend.
func (p *Pipeline) Prepare(ctx context.Context, config Configuration, with Preparation) (Prepared, error) {
	err := p.layOut(ctx, config.Source, with.Console) // a restored plan may have replaced the files since Fetch
	if err == nil && with.Bundle != nil {
		err = p.restore(config.tree, with.Bundle)
	}
	if err != nil {
		return Prepared{}, err
	}
	prepared, err := p.newRunner(config, with)
	if err != nil {
		return Prepared{}, err
	}
	p.held = append(p.held, prepared.installed)
	location := with.Location.String()
	if prepared.resumed = p.resume(ctx, prepared, prepared.initKey(location, prepared.pins)); !prepared.resumed {
		if err := p.initialise(ctx, &prepared, location); err != nil {
			return Prepared{}, err
		}
	} else {
		prepared.logResumed()
	}
	if prepared.modules, err = p.dir.ModulesDigest(config.tree.root); err != nil {
		return Prepared{}, err
	}
	prepared.Config.Inputs, err = p.examineModules(ctx, prepared)
	return prepared, err
}

// Validate checks the configuration with no backend and no state.
func (p *Pipeline) Validate(ctx context.Context, config Configuration, engine runner.Engine, console Console) error {
	p.Forget()
	prepared, err := p.newRunner(config, Preparation{Engine: engine, Console: console, Location: lifecycle.Location{Backend: "none"}})
	if err != nil {
		return err
	}
	defer prepared.installed.Close()
	return prepared.withProviders(ctx, prepared.Runner.ValidateWith)
}

// restore lays a saved plan over the source as it is now. The caller has made sure that nothing which
// the plan reads has changed, and the revision that it was made from may no longer be served.
func (p *Pipeline) restore(t tree, bundle gz.Chunks) error {
	root := t.root
	p.warm.treeKey, p.warm.inPlace, p.warm.stamp = "", false, unknownStamp
	if err := p.dir.ClearInit(root); err != nil {
		return err
	}
	return errors.Join(p.dir.Edit(func(tree *os.Root) error { return p.dir.Unpack(bundle, tree, t.generated.top) }), p.dir.ClearState(root))
}

func (p *Pipeline) newRunner(config Configuration, with Preparation) (Prepared, error) {
	private, err := p.dir.Private()
	if err != nil {
		return Prepared{}, err
	}
	settings := config.settings()
	variables, backendFiles := filepath.Join(private, "variables.tfvars.json"), settings.State.BackendFiles()
	err = os.WriteFile(variables, config.variables, 0o600)
	if arguments := config.Source.Spec.Values.BackendFile(); arguments != nil {
		path := filepath.Join(private, "state.backendConfig") // the engine's errors name it
		backendFiles, err = append(slices.Clone(backendFiles), path), errors.Join(err, os.WriteFile(path, arguments, 0o600))
	}
	if err != nil {
		return Prepared{}, err
	}
	env := config.Source.Env
	if with.Bundle != nil {
		env = p.wrapper.restore(private, env)
	}
	if env, err = source.WithLFS(env, private); err != nil {
		return Prepared{}, err
	}
	prepared := Prepared{Config: config, Engine: with.Engine, Dir: p.dir, Console: with.Console, Restored: with.Bundle != nil, lockFile: config.tree.lockFile}
	prepared.hooks, prepared.wrapper, prepared.lacksState = p.hooks(config, with.Console), p.wrapper, with.Location.Managed()
	prepared.installed = providers.NewSet(p.options.Installer.CacheDir, prepared.Root())
	if prepared.pins = with.Pins; prepared.Restored {
		prepared.lockFile, _ = os.ReadFile(filepath.Join(prepared.Root(), providers.LockFile)) // with no provider there is none
	} else if with.Pins == nil && !config.HasLockFile() {
		prepared.pins = with.Pins.Updated(p.dir.OldLockFileDir(string(with.Engine.Name)))
	}
	prepared.Runner, err = runner.New(runner.Config{
		Engine: with.Engine, Dir: prepared.Root(), ScratchDir: private, Workspace: settings.State.Workspace, LocalState: with.Location.Managed(),
		Env: env, VariableFiles: append(slices.Clone(settings.VariableFiles), variables), BackendConfigFiles: backendFiles,
		Parallelism: int(settings.Engine.Parallelism), StopTimeout: p.options.StopTimeout, Log: with.Console.Log,
	})
	return prepared, err
}

// useEnv gives the engine another environment for the commands that follow.
func (p Prepared) useEnv(env []string) error {
	bound, err := p.Config.Source.Spec.Values.Bind(p.Config.tree.module.Variables, p.Root(), p.Config.settings().VariableFiles, env)
	if p.Console.Redactor.Add(bound.Secrets...); err != nil {
		return err
	}
	if env, err = source.WithLFS(env, p.private()); err != nil {
		return err
	}
	return p.Runner.UseEnv(env)
}

func (p Prepared) private() string { return filepath.Dir(p.Runner.PlanPath()) }

// Exec runs a command of the engine for a person, and returns its exit status.
func (p Prepared) Exec(ctx context.Context, command string, arguments []string, terminal runner.Terminal) (int, error) {
	if err := p.wrapper.beforeExec(ctx, p, command); err != nil {
		return 0, err
	}
	status, err := p.Runner.Exec(ctx, command, arguments, terminal)
	failure := err
	if status != 0 {
		failure = fmt.Errorf("exit status %d", status)
	}
	return status, cmp.Or(err, p.wrapper.finish(failure))
}

// BackendDigest identifies the backend's settings as init has put them together, from the block and
// from -backend-config. A saved plan holds them, and its apply would use them and no later ones.
func (p Prepared) BackendDigest() string {
	var initialised struct {
		Backend struct {
			Type   string
			Config json.RawMessage
		}
	}
	data, _ := os.ReadFile(p.backendRecord())
	_ = json.Unmarshal(data, &initialised) // a missing file stands for no settings
	return digest.Text(initialised.Backend.Type, string(initialised.Backend.Config))
}
