package pipeline

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/internal/tf/reads"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
	"github.com/tfagent/tfagent/workspace"
)

// reach is what a configuration can read of its source besides its own folders.
type reach struct {
	found reads.Findings
	// named are the paths that were found and those that are watched. digest identifies them in the work folder.
	named  source.Subset
	digest string
	// scope adds the configuration's own files. Its digest is of the remote source alone.
	scope lifecycle.Scope
}

func (r reach) needsAll() bool { return r.found.Unbounded != "" || r.found.Program != "" }

// readOptions are for a tree whose variable files are there.
func (t tree) readOptions(dir string, from Source) reads.Options {
	settings := from.Spec.Settings
	options := reads.Options{
		Tree: dir, Root: t.root, Modules: t.own.Modules, OpenTofu: settings.Engine.Name == workspace.OpenTofu, Workspace: settings.State.Workspace,
	}
	options.Variables, options.Env = from.Spec.Values.Candidates(t.module.Variables, path.Join(dir, t.root), settings.VariableFiles, from.Spec.Env())
	for _, hook := range settings.Hooks {
		options.Commands = append(options.Commands, reads.Command{Name: "the hook " + hook.Name, Arguments: hook.Command})
	}
	options.Commands = append(options.Commands, t.generated.commands...)
	if t.generated.modules != nil {
		options.Modules = t.generated.modules
	}
	if git := settings.Source.Git; git != nil {
		options.Repository = git.URL
	}
	return options
}

func findReach(dir string, layout source.Layout, t tree, from Source) (r reach, err error) {
	options, settings := t.readOptions(dir, from), from.Spec.Settings.Source
	options.Need = func(name string) error { return layout.Add(source.Subset{Paths: []string{name}}) }
	if r.found, err = reads.Find(options); err != nil {
		return r, err
	}
	r.name(r.found.Paths, settings)
	if err := layout.Add(r.named); err != nil || from.remote == nil {
		return r, err
	}
	t.reach = r
	subset := t.subset()
	files, err := layout.Digest(subset)
	r.scope = lifecycle.Scope{Subset: lifecycle.Subset(subset), Digest: scopeDigest(subset, files)}
	return r, err
}

// name takes the paths that were found, and those that the settings watch.
func (r *reach) name(found []reads.Finding, settings workspace.Source) {
	if settings.Trigger == workspace.OnAnyCommit {
		r.found.Unbounded = "source.trigger is AnyCommit"
	}
	for _, finding := range found {
		r.named.Paths = append(r.named.Paths, finding.Path)
	}
	for _, pattern := range settings.Watched() {
		if pattern = path.Clean(pattern); pattern == "." || pattern == "**" {
			r.found.Unbounded = cmp.Or(r.found.Unbounded, "source.watch names all of it")
		} else {
			r.named.Patterns = append(r.named.Patterns, pattern)
		}
	}
}

// subset is all that counts as the configuration's inputs.
func (t tree) subset() source.Subset {
	return source.Subset{Modules: t.own.Modules, Paths: slices.Concat(t.own.Paths, t.reach.named.Paths), Patterns: t.reach.named.Patterns}
}

// scopeDigest covers the subset too, so that the digest of one scope never passes for another's.
func scopeDigest(subset source.Subset, files string) string {
	return digest.Text(files, digest.Text(subset.Modules...), digest.Text(subset.Paths...), digest.Text(subset.Patterns...))
}

// bounded fills in what rests on whether the whole source counts. whole is why it does, or empty.
func (r reach) bounded(inputs lifecycle.Inputs, whole string, redactor *redact.Redactor) lifecycle.Inputs {
	inputs.Bounded, inputs.Scope = whole == "", r.scope
	inputs.Scope.Whole = logs.Line(redactor.Text(whole), 300)
	return inputs
}

// examineModules looks into the modules that init has fetched. The work folder lacks whatever only
// they read, so if they read any such file the whole source counts.
func (p *Pipeline) examineModules(ctx context.Context, prepared Prepared) (lifecycle.Inputs, error) {
	config, known := prepared.Config, prepared.Config.tree.reach
	if !known.found.Remote || known.found.Unbounded != "" {
		return config.Inputs, nil
	}
	options := config.tree.readOptions(p.dir.Tree(), config.Source)
	options.Installed = tfconfig.InstalledModules(prepared.Root())
	found, err := reads.Find(options)
	if err != nil {
		return config.Inputs, err
	}
	if found.Remote {
		found.Unbounded = cmp.Or(found.Unbounded, "a module is not where init lists it")
	}
	for _, finding := range found.Paths {
		if !config.tree.counts(p.dir.Tree(), finding.Path) {
			found.Unbounded = cmp.Or(found.Unbounded, finding.Why+" names "+finding.Path)
		}
	}
	if (reach{found: found}).needsAll() {
		err = p.Complete(ctx, config.Source)
	}
	return known.bounded(config.Inputs, found.Unbounded, prepared.Console.Redactor), err
}

// counts reports a path that is among the inputs already.
func (t tree) counts(dir, name string) bool {
	if slices.Contains(t.generated.found, name) {
		return true
	}
	for _, known := range slices.Concat(t.own.Paths, t.reach.named.Paths) {
		if name == known || strings.HasPrefix(name, known+"/") && !strings.Contains(name[len(known):], "..") {
			return true
		}
	}
	return slices.ContainsFunc(t.module.ModuleDirs, func(module string) bool { return source.InModule(dir, module, name) })
}

// Newer asks the source again, and says whether what it holds now concerns the configuration.
func (c Configuration) Newer(ctx context.Context) (lifecycle.Relevance, error) {
	if c.Source.remote == nil || c.Source.earlier && c.Source.checked == "" {
		return lifecycle.Irrelevant, nil
	}
	revision, err := c.Source.remote.Resolve(ctx)
	if err != nil || revision == cmp.Or(c.Source.checked, c.Source.Revision) {
		return lifecycle.Irrelevant, err
	} else if c.Source.earlier { // the next run checks the new revision
		return lifecycle.InDoubt, nil
	}
	scope := c.tree.reach.scope
	switch is, err := digestAt(ctx, c.Source.remote, revision, scope); {
	case err != nil || is != scope.Digest:
		return lifecycle.Relevant, err
	case !c.Inputs.Bounded:
		return lifecycle.InDoubt, nil
	}
	return lifecycle.Irrelevant, nil
}

// Compare fetches a revision, or with none the latest, and returns the digest that a scope has there. It uses no workspace's folder.
func Compare(ctx context.Context, options Options, spec Spec, revision string, scope lifecycle.Scope) (sum string, err error) {
	ctx, cancel := context.WithTimeout(ctx, spec.Settings.Timeout)
	defer cancel()
	err = withPrivateDir(options, func(private string) error {
		from, err := resolve(ctx, options, private, spec, revision)
		if err == nil {
			sum, err = digestAt(ctx, from.remote, from.Revision, scope)
		}
		return err
	})
	return sum, err
}

// Holds reports whether a scope has the same files in a folder as when it was found.
func Holds(scope lifecycle.Scope, files source.Folder) bool {
	subset := source.Subset(scope.Subset)
	sum, err := subset.Digest(files)
	return err == nil && scopeDigest(subset, sum) == scope.Digest
}

func digestAt(ctx context.Context, remote source.Remote, revision string, scope lifecycle.Scope) (string, error) {
	subset := source.Subset(scope.Subset)
	sum, err := contentAt(ctx, remote, revision, subset)
	if err != nil {
		return "", err
	}
	return scopeDigest(subset, sum), nil
}

// contentAt is the digest of a subset's files alone.
func contentAt(ctx context.Context, remote source.Remote, revision string, subset source.Subset) (sum string, err error) {
	err = remote.Use(ctx, revision, func(files source.Folder) (err error) {
		sum, err = subset.Digest(files)
		return err
	})
	return sum, err
}
