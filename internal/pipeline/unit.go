package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/terragrunt"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/tf/reads"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
)

// This file lays out a Terragrunt unit: Terragrunt makes a root module of it, which the rest of the pipeline takes like any other.

// unit is what was learnt of a Terragrunt unit when its files were fresh.
type unit struct {
	// path is its folder, with links followed.
	path string
	// program is Terragrunt, and engine what the relay says that it is.
	program, engine string
	listing         terragrunt.Listing
	reads           terragrunt.Reads
	config          terragrunt.Config
	// content is the digest of its files in a remote source. It leaves out the paths that have none, which may be drawn at random.
	content string
	// mocked are the dependencies that have no outputs, in a preview.
	mocked []string
}

// generated describes the root module that Terragrunt has made in a folder, but for what that calls and reads.
func (u *unit) generated(top string) generated {
	g := generated{from: u.path, top: top, constraint: u.reads.Constraint, dependencies: u.listing.Dependencies}
	for _, command := range u.config.Commands {
		g.commands = append(g.commands, reads.Command{Name: "a hook of Terragrunt's", Arguments: command})
	}
	if len(u.mocked) > 0 {
		g.warnings = []string{"No workspace has outputs for " + lifecycle.Some(u.mocked) + " yet, so the plan has any mocks in their place."}
	} else if u.config.Mocked != "" {
		g.warnings = []string{"The plan has " + u.config.Mocked + ", which a run refuses."}
	}
	return g
}

// fixedSource matches a module that is the same whenever it is fetched.
var fixedSource = regexp.MustCompile(`[?&](ref=[0-9a-f]{40}(&|$)|checksum=(md5|sha\d+):)|^tfr://.*[?&]version=v?\d+\.\d+\.\d+`)

// keepsWarm reports that Terragrunt would make the same of a tree that it has worked in as of a fresh one.
func (u *unit) keepsWarm() bool {
	return len(u.config.Commands) == 0 && !u.reads.Volatile && u.reads.Unbounded == "" && (u.config.Copied != "" || fixedSource.MatchString(u.config.Source))
}

// layOutUnit also leaves Terragrunt waiting for the command that the Spec is for.
func (p *Pipeline) layOutUnit(ctx context.Context, from Source, console Console) (err error) {
	key, t := from.treeKey(), p.warm.tree
	if key == p.warm.treeKey && p.warm.checked {
		return nil
	}
	p.wrapper.abort()
	isWarm := key == p.warm.treeKey && t.unit.keepsWarm() && p.warm.stamp == p.dir.Stamp(t.root) && p.hold(ctx, t.unit.program)
	if p.warm.treeKey = ""; !isWarm {
		if t, err = p.fetchUnit(ctx, from, console); err != nil {
			return err
		}
	}
	if t.unit.config.PreventDestroy && from.Spec.Purpose.Destroy {
		return p.destroyPrevented()
	}
	started := time.Now().Add(-time.Second) // the clock of files is coarse
	session, err := p.wrap(ctx, t.unit, from, console)
	if err != nil {
		return err
	}
	t.generated, p.root = t.unit.generated(session.Top), session.Root
	// What its hooks have built must still stand out, to be saved with a plan.
	if err := p.dir.Adopt(session.Top, session.Root, started, len(t.unit.config.Commands) == 0, p.warm.setUp.files); err != nil {
		return err
	}
	if t, err = p.readUnit(ctx, t, from.withEnv(session.Env), isWarm); err != nil {
		return err
	}
	if isWarm {
		p.warm.stamp = p.dir.Stamp(t.root)
	}
	p.warm.tree, p.warm.treeKey, p.warm.checked = t, key, true
	return nil
}

func (p *Pipeline) destroyPrevented() error {
	return lifecycle.Fail(lifecycle.PolicyDenied, "the unit has prevent_destroy: remove that to destroy it, or withdraw the destroy with `tfagent plan %s -n %s`; "+
		"if its ConfigMap is deleted, create that again first",
		p.name.Workspace, p.name.Namespace)
}

// checkDestroy refuses a destroy if the source's latest revision has prevent_destroy, or cannot show that it
// has none. It returns the revision that it has checked, if any.
func (p *Pipeline) checkDestroy(ctx context.Context, spec Spec, console Console) (revision string, err error) {
	if spec.Settings.Terragrunt == nil {
		return "", nil
	}
	spec.Purpose.Mocks = true // nothing is planned with them
	var latest tree
	from, err := p.Resolve(ctx, spec)
	if err == nil {
		latest, err = p.fetchUnit(ctx, from, console)
	}
	switch {
	case Vanished(err):
	case err != nil:
		return "", lifecycle.Fail(lifecycle.FetchFailed, "nothing is destroyed until the source's latest revision can be checked for prevent_destroy, "+
			"or no longer has the unit: %w", err)
	case latest.unit.config.PreventDestroy:
		return "", p.destroyPrevented()
	}
	return from.Revision, nil
}

// fetchUnit lays out the whole source, since only Terragrunt can tell which of it the unit needs, and asks it that.
func (p *Pipeline) fetchUnit(ctx context.Context, from Source, console Console) (t tree, err error) {
	err = p.rebuild(ctx, from, func(layout source.Layout) error { return layout.Add(source.Subset{Paths: []string{"."}}) })
	if err != nil {
		return t, err
	}
	settings := from.Spec.Settings
	u := &unit{path: filepath.ToSlash(tfconfig.Physical(p.dir.Tree(), settings.Source.Path))}
	if !terragrunt.IsUnit(filepath.Join(p.dir.Tree(), u.path)) {
		return t, lifecycle.Invalid(fmt.Errorf("the unit %w: add %s, correct source.path, or remove terragrunt from the settings", tfconfig.ErrNoFiles, terragrunt.FileName))
	}
	if u.program, err = p.options.Installer.InstallTerragrunt(ctx, console.Log, settings.Terragrunt.Version); err != nil {
		return t, &lifecycle.Failure{Reason: lifecycle.InstallFailed, Err: err}
	}
	if !p.hold(ctx, u.program) {
		return t, lifecycle.Fail(lifecycle.InstallFailed, "%s was removed from the cache at once: raise --cache-limit", u.program)
	}
	if err := p.dir.PoseAsRepository(); err != nil {
		return t, err
	}
	if err := p.survey(ctx, u, from, console); err != nil {
		return t, err
	}
	t = tree{unit: u, complete: true}
	t.commit.Author, t.commit.Subject, err = source.Describe(ctx, from.remote, from.Revision)
	return t, err
}

func (p *Pipeline) survey(ctx context.Context, u *unit, from Source, console Console) error {
	tool, err := p.tool(u, from, console)
	if err == nil {
		u.listing, err = tool.Survey(ctx)
	}
	if err != nil {
		return asInvalidUnit(err)
	}
	for _, dependency := range u.listing.Dependencies {
		if !filepath.IsLocal(dependency) {
			return lifecycle.Fail(lifecycle.InvalidSpec, "the unit depends on %s, which is outside the source: give it a source that has both", dependency)
		} else if tool.Outputs[dependency] == nil {
			u.mocked = append(u.mocked, dependency)
		}
	}
	if len(u.mocked) > 0 && !from.Spec.Purpose.Mocks {
		return &lifecycle.Failure{Reason: lifecycle.DependencyNotReady, Err: &DependencyError{from.Spec.unnamed(u.listing.Dependencies), u.mocked}}
	}
	u.reads = terragrunt.FindReads(p.dir.Tree(), u.listing)
	// The module may narrow that down, but is not there yet. Install reports an engine that cannot be had.
	engine, _ := p.options.Installer.Find(ctx, from.Spec.Settings.Engine.Name, cmp.Or(from.Spec.Settings.Engine.Version, u.reads.Constraint))
	u.engine = string(from.Spec.Settings.Engine.Name) + " v" + cmp.Or(engine.Version, "1.99.0")
	tool.Engine = u.engine
	if u.config, err = tool.Render(ctx, u.reads); err != nil && len(u.mocked) > 0 {
		return asInvalidUnit(fmt.Errorf("no workspace has outputs for %s yet, so the unit needs mock_outputs until then: %w", lifecycle.Some(u.mocked), err))
	} else if err != nil {
		return asInvalidUnit(err)
	}
	if u.config.Mocked != "" && !from.Spec.Purpose.Mocks {
		return lifecycle.Fail(lifecycle.InvalidSpec, "%s would go into a plan that can be applied: "+
			"give the dependency that output, or remove its merge strategy or skip_outputs, or leave plan out of mock_outputs_allowed_terraform_commands", u.config.Mocked)
	}
	return nil
}

// asInvalidUnit gives Terragrunt's own errors a reason: but for a hook's, that of a configuration which does not parse.
func asInvalidUnit(err error) error {
	switch own, isItsOwn := errors.AsType[*terragrunt.Error](err); {
	case !isItsOwn:
		return err
	case own.InHook():
		return &lifecycle.Failure{Reason: lifecycle.HookFailed, Err: err}
	}
	return &lifecycle.Failure{Reason: lifecycle.InitFailed, Err: err}
}

func (p *Pipeline) tool(u *unit, from Source, console Console) (terragrunt.Tool, error) {
	const patience = 5 * time.Second // it holds no state, and must be gone before the engine's time is up
	top, err := filepath.EvalSymlinks(p.dir.Tree())
	private, privateErr := p.dir.Private()
	outputs := map[string][]byte{}
	for _, other := range from.Spec.Values.Units {
		outputs[other.Path] = other.Outputs
	}
	return terragrunt.Tool{
		Program: u.program, Tree: top, Unit: u.path, Private: filepath.Join(private, "terragrunt"), Env: from.givenEnv(), Engine: u.engine,
		Outputs: outputs, Mocks: from.Spec.Purpose.Mocks, StopTimeout: min(p.options.StopTimeout, patience),
		Print: func(line string) { console.Log.Info(line, logs.FromEngine) },
	}, errors.Join(err, privateErr)
}
