package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tfagent/tfagent/internal/engine/cliargs"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/pipeline/terragrunt"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/workspace"
)

// Spec is what people have given a workspace.
type Spec struct {
	Settings *workspace.Settings
	// Keys are the ConfigMap's files, and Folder is --dir. Neither has the settings. Digest identifies both.
	Keys   map[string][]byte
	Folder source.Folder
	Digest string
	Values inputs.Values
	// Change is set for a preview, and Sensitive to the variables that stay secret even if it declares them otherwise.
	Change    source.Change
	Sensitive []string
	Purpose   Purpose
}

// Env is the agent's environment, less its own settings, with the workspace's on top.
func (s Spec) Env() []string {
	return slices.DeleteFunc(slices.Concat(os.Environ(), s.Values.Env), func(entry string) bool {
		return strings.HasPrefix(entry, "TFAGENT_")
	})
}

// CheckEnv refuses an environment that would lead the engine around the state or the work folder.
func (s Spec) CheckEnv() error {
	if err := runner.CheckEnv(s.Env()); err != nil {
		return lifecycle.Invalid(err)
	}
	if err := terragrunt.CheckEnv(s.Env()); err != nil && s.Settings.Terragrunt != nil {
		return lifecycle.Invalid(err)
	}
	wanted := strconv.Itoa(int(s.Settings.Engine.Parallelism))
	for _, command := range []string{"plan", "apply"} {
		if flag, given := cliargs.Of(s.Env(), command).Last("parallelism"); given && wanted != "0" && flag.Value != wanted {
			return lifecycle.Fail(lifecycle.InvalidSpec, "engine.parallelism is %s, and %s or %s holds -parallelism with another value: keep one",
				wanted, cliargs.General, cliargs.Variable(command))
		}
	}
	return nil
}

// Secrets are the values that are known to be secret before any file is read.
func (s Spec) Secrets() []string {
	return slices.Concat(s.Values.Secrets, inputs.SecretsInEnv(s.Env()))
}

// Source is a Spec with its remote source, if it has one, pinned to a revision.
type Source struct {
	Spec     Spec
	Revision string
	// Env is the engine's whole environment.
	Env    []string
	remote source.Remote
	// earlier is set if Revision is not meant to be the source's latest. checked is then the latest, if that could have forbidden a destroy.
	earlier bool
	checked string
	// given is Env as it was before a wrapper added to it, or nil.
	given []string
}

func (s Source) givenEnv() []string {
	if s.given == nil {
		return s.Env
	}
	return s.given
}

func (s Source) withEnv(env []string) Source {
	s.given, s.Env = s.givenEnv(), env
	return s
}

// Resolve asks the remote source for its revision.
func (p *Pipeline) Resolve(ctx context.Context, spec Spec) (Source, error) {
	return p.ResolveAt(ctx, spec, "")
}

// ResolveAt is Resolve, but takes an earlier revision if one is given, and does not ask the source.
func (p *Pipeline) ResolveAt(ctx context.Context, spec Spec, revision string) (Source, error) {
	private, err := p.dir.Private()
	if err != nil {
		return Source{}, err
	}
	return resolve(ctx, p.options, private, spec, revision)
}

// Poll returns the revision that a remote source has now. It uses no workspace's folder.
func Poll(ctx context.Context, options Options, spec Spec) (revision string, err error) {
	err = withPrivateDir(options, func(private string) error {
		resolved, err := resolve(ctx, options, private, spec, "")
		revision = resolved.Revision
		return err
	})
	return revision, err
}

// WithHistory calls use with the history of a git source. It uses no workspace's folder.
func WithHistory(options Options, spec Spec, use func(source.History) error) error {
	return withPrivateDir(options, func(private string) error {
		history, err := source.OpenHistory(spec.Settings.Source, spec.sourceOptions(options, private))
		if err != nil {
			return err
		}
		return use(history)
	})
}

func withPrivateDir(options Options, use func(private string) error) error {
	private, err := scratchDir(options.WorkDir, ".poll")
	if err != nil {
		return err
	}
	return errors.Join(use(private), os.RemoveAll(private))
}

func (s Spec) sourceOptions(options Options, private string) source.Options {
	return source.Options{CacheDir: options.Installer.CacheDir, PrivateDir: private, Secret: s.Values.SourceSecret, Signers: s.Values.Signers, Env: s.Env()}
}

func resolve(ctx context.Context, options Options, private string, spec Spec, revision string) (s Source, err error) {
	s = Source{Spec: spec, Env: spec.Env()}
	if spec.Change == (source.Change{}) {
		s.remote, err = source.Open(spec.Settings.Source, spec.sourceOptions(options, private))
	} else {
		s.remote, err = source.OpenChange(spec.Settings.Source, spec.Change, spec.sourceOptions(options, private))
	}
	if err != nil {
		return Source{}, lifecycle.Invalid(err)
	}
	if s.remote == nil {
		return s, nil
	}
	if s.Revision, s.earlier = revision, revision != ""; !s.earlier {
		if s.Revision, err = s.remote.Resolve(ctx); err != nil {
			return Source{}, err
		}
	}
	s.Env = append(s.Env, s.remote.Env()...)
	return s, nil
}

// Configuration is a workspace's files in the work folder, ready for an engine.
type Configuration struct {
	Source Source
	Inputs lifecycle.Inputs
	// Secrets are the values of the variables that are sensitive or come from Secrets.
	Secrets []string
	tree    tree
	backend backend
	// variables is the content of a .tfvars.json file.
	variables []byte
}

func (c Configuration) settings() *workspace.Settings { return c.Source.Spec.Settings }

// Backend is the root module's backend block, with the arguments that are given to it.
func (c Configuration) Backend() tfconfig.Backend { return c.backend.block }

// Scope is the part of the remote source that it is known to read before init has fetched any modules.
func (c Configuration) Scope() lifecycle.Scope {
	scope := c.tree.reach.scope
	scope.Whole = c.Inputs.Scope.Whole
	return scope
}

// HasLockFile reports that the source chooses its providers' versions.
func (c Configuration) HasLockFile() bool { return c.tree.lockFile != nil }

// StrayState is a state file that the source holds, if any.
func (c Configuration) StrayState() string { return c.tree.strayState }

// Constraint is the engine version that the settings ask for, or else the configuration.
func (c Configuration) Constraint() string {
	constraint := c.tree.module.Constraint()
	if more := c.tree.generated.constraint; more != "" {
		alternatives := strings.Split(constraint, "||")
		for i, alternative := range alternatives {
			alternatives[i] = strings.TrimPrefix(alternative+", "+more, ", ")
		}
		constraint = strings.Join(alternatives, "||")
	}
	return cmp.Or(c.settings().Engine.Version, constraint)
}

// Warnings say what makes a plan of the configuration less than true.
func (c Configuration) Warnings() []string { return c.tree.generated.warnings }

// Fetch puts the source's files into the work folder, unless they are there, and binds the variables.
func (p *Pipeline) Fetch(ctx context.Context, from Source, console Console) (Configuration, error) {
	if err := p.layOut(ctx, from, console); err != nil {
		return Configuration{}, err
	}
	from, redactor := p.wrapper.wrapped(from), console.Redactor
	settings, tree := from.Spec.Settings, p.warm.tree
	if err := inputs.CheckDeclared(settings.Variables, tree.module.Variables); err != nil {
		return Configuration{}, err
	}
	root := filepath.Join(p.dir.Tree(), tree.root)
	backend, err := readBackend(root, tree.module.Backend, from)
	if err != nil {
		return Configuration{}, err
	}
	declared, sensitive := withSensitive(tree.module.Variables, from.Spec.Sensitive)
	bound, err := from.Spec.Values.Bind(declared, root, settings.VariableFiles, from.Env)
	if err != nil {
		return Configuration{}, err
	}
	redactor.Add(bound.Secrets...)
	// A wrapper's variables can hold the time or the work folder's path, so the files that they come from stand for them.
	if tree.generated.from != "" {
		own, err := from.Spec.Values.Bind(declared, root, settings.VariableFiles, from.givenEnv())
		if err != nil {
			return Configuration{}, err
		}
		bound.Digest = own.Digest
	}
	// Saved plans hold this digest, so what goes into it cannot change.
	sum := func(files string) string {
		sum := digest.New().Text(files, bound.Digest, settings.Source.Path, settings.State.Workspace, string(settings.Engine.Name), settings.Engine.Version)
		sum.Text(settings.VariableFiles...)
		// A saved plan has what these made, and has passed them.
		for _, hook := range settings.HooksAt(workspace.BeforePlan, workspace.AfterPlan) {
			sum.Text(string(hook.Stage), string(hook.FailurePolicy), digest.Text(hook.Command...))
		}
		return sum.String()
	}
	config := Configuration{Source: from, Secrets: bound.Secrets, tree: tree, backend: backend, variables: bound.File}
	config.Inputs = tree.reach.bounded(lifecycle.Inputs{
		Digest: sum(tree.files), FormerDigest: sum(tree.formerFiles), Reach: tree.reach.digest, Source: digest.Text(from.Spec.Digest, from.Revision),
		Revision: from.Revision, Flags: flagsOf(from.Env), Sensitive: sensitive,
		Commit: lifecycle.Commit{Author: logs.Line(redactor.Text(tree.commit.Author), 100), Subject: logs.Line(redactor.Text(tree.commit.Subject), 150)},
	}, tree.reach.found.Unbounded, redactor)
	if tree.reach.found.Remote && config.Inputs.Bounded { // until Prepare has examined those modules
		config.Inputs.Scope = lifecycle.Scope{}
	}
	return config, nil
}

// FetchToDestroy is Fetch for a destroy from a revision that is not the latest. It refuses one that the latest forbids.
func (p *Pipeline) FetchToDestroy(ctx context.Context, spec Spec, revision string, console Console) (config Configuration, err error) {
	checked, err := p.checkDestroy(ctx, spec, console)
	if err != nil {
		return config, err
	}
	from, err := p.ResolveAt(ctx, spec, revision)
	if err == nil {
		from.checked = checked
		config, err = p.Fetch(ctx, from, console)
	}
	if err != nil {
		return config, fmt.Errorf("fetch the last applied revision, %s: %w", revision, err)
	}
	return config, nil
}

// withSensitive marks some variables as sensitive, and names all that then are secret.
func withSensitive(declared map[string]tfconfig.Variable, marked []string) (_ map[string]tfconfig.Variable, secret []string) {
	declared = maps.Clone(declared)
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		variable := declared[name]
		if variable.Sensitive = variable.Sensitive || slices.Contains(marked, name); variable.Sensitive || variable.Ephemeral {
			declared[name], secret = variable, append(secret, name)
		}
	}
	return declared, secret
}

// Vanished reports an error of Fetch which says that the source has no root module.
func Vanished(err error) bool {
	return errors.Is(err, source.ErrNoFolder) || errors.Is(err, tfconfig.ErrNoFiles)
}

// Backend reads only the root module's backend block, which takes no valid variables.
func (p *Pipeline) Backend(ctx context.Context, from Source) (tfconfig.Backend, error) {
	err := p.layOut(ctx, from, Quiet())
	// In a new cluster a unit's state is restored before its dependencies have outputs. Only a Managed one can be.
	if _, unready := errors.AsType[*DependencyError](err); unready && (from.Spec.Settings.State.Backup != nil || from.Spec.Settings.State.Backend == workspace.Managed) {
		return tfconfig.Backend{}, nil
	} else if err != nil {
		return tfconfig.Backend{}, err
	}
	backend, err := readBackend(filepath.Join(p.dir.Tree(), p.warm.tree.root), p.warm.tree.module.Backend, p.wrapper.wrapped(from))
	return backend.block, err
}
