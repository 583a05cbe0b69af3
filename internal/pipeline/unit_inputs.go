package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/engine/providers"
	"github.com/tfagent/tfagent/internal/engine/relay"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/tf/reads"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
	"github.com/tfagent/tfagent/workspace"
)

// readUnit reads the root module that Terragrunt has made, and traces its files back to the source.
func (p *Pipeline) readUnit(ctx context.Context, t tree, from Source, isWarm bool) (_ tree, err error) {
	settings, u, g, known := from.Spec.Settings, t.unit, &t.generated, t.reach.scope
	if t.root = p.root; !isWarm { // later it is init's
		t.lockFile, _ = os.ReadFile(filepath.Join(p.dir.Tree(), t.root, providers.LockFile)) // many units have none
	}
	g.modules = []string{t.root}
	t.module, err = tfconfig.ReadWith(p.dir.Tree(), t.root, settings.Engine.Name == workspace.OpenTofu, func(called string) error {
		g.modules = append(g.modules, called)
		return nil
	})
	if errors.Is(err, tfconfig.ErrNoFiles) {
		return t, lifecycle.Invalid(fmt.Errorf("the unit's module %w, and planning it would destroy everything: correct terraform.source", err))
	} else if err != nil {
		return t, err
	}
	t.strayState = t.findStrayState(p.dir, settings)
	if err := p.dir.ClearState(t.root); err != nil {
		return t, err
	}
	options := t.readOptions(p.dir.Tree(), from)
	found, err := reads.Find(options)
	if err != nil {
		return t, err
	}
	for _, file := range slices.Concat(settings.VariableFiles, settings.State.BackendFiles()) {
		found.Paths = append(found.Paths, reads.Finding{Path: path.Join(t.root, file), Why: "the settings name it"})
	}
	for _, finding := range found.Paths {
		g.found = append(g.found, finding.Path)
	}
	t.own, t.reach = u.inputs(*g, found, settings)
	subset := t.subset()
	if isWarm && reflect.DeepEqual(lifecycle.Subset(subset), known.Subset) {
		t.reach.scope = known
	} else if from.remote != nil {
		u.content, err = contentAt(ctx, from.remote, from.Revision, subset)
		t.reach.scope.Subset, t.reach.scope.Digest = lifecycle.Subset(subset), scopeDigest(subset, u.content)
	}
	// The work folder has Terragrunt's files among them, so this is of the source itself.
	sum := digest.New().Text(from.Spec.Digest, u.content, settings.Terragrunt.Version)
	for _, other := range from.Spec.Values.Units {
		if slices.Contains(u.listing.Dependencies, other.Path) {
			sum.Text(other.Path).Bytes(other.Outputs)
		}
	}
	t.files, t.formerFiles = sum.String(), sum.String()
	return t, err
}

// inputs takes what was found in Terragrunt's copy of the module, and adds what the unit itself reads.
func (u *unit) inputs(g generated, found reads.Findings, settings *workspace.Settings) (own source.Subset, r reach) {
	own.Modules = []string{path.Clean(settings.Source.Path)}
	for _, module := range g.modules {
		own.Modules = append(own.Modules, u.origins(g, module)...)
	}
	own.Modules = slices.Compact(slices.Sorted(slices.Values(own.Modules)))
	r.found = reads.Findings{Unbounded: cmp.Or(u.reads.Unbounded, found.Unbounded), Program: found.Program, Remote: found.Remote, Paths: slices.Clone(u.reads.Paths)}
	for _, finding := range found.Paths {
		for _, origin := range u.origins(g, finding.Path) {
			r.found.Paths = append(r.found.Paths, reads.Finding{Path: origin, Why: strings.ReplaceAll(finding.Why, g.top+"/", "")})
		}
	}
	for _, name := range u.config.Named {
		r.found.Paths = append(r.found.Paths, reads.Finding{Path: name, Why: "the unit's configuration names it"})
	}
	for _, finding := range r.found.Paths {
		if finding.Path == "." {
			r.found.Unbounded = cmp.Or(r.found.Unbounded, "the unit names the top of the source")
		}
	}
	r.found.Paths = slices.DeleteFunc(r.found.Paths, func(finding reads.Finding) bool { return finding.Path == "." || !filepath.IsLocal(finding.Path) })
	for _, pattern := range u.reads.Patterns {
		r.found.Paths = append(r.found.Paths, pattern)
		r.named.Patterns = append(r.named.Patterns, pattern.Path)
	}
	r.name(r.found.Paths[:len(r.found.Paths)-len(u.reads.Patterns)], settings.Source)
	r.named.Paths = slices.Compact(slices.Sorted(slices.Values(r.named.Paths)))
	return own, r
}

// origins returns the paths of the source that a path of the work folder may be a copy of.
func (u *unit) origins(g generated, name string) (paths []string) {
	within := func(dir string) (string, bool) {
		rest, found := strings.CutPrefix(name+"/", dir+"/")
		return path.Clean(rest), found
	}
	inner, isCopied := within(g.top)
	if !isCopied && !strings.Contains(name, "/"+relay.Cache) {
		return []string{name}
	}
	if isCopied && u.config.Copied != "" && filepath.IsLocal(u.config.Copied) {
		paths = append(paths, path.Join(u.config.Copied, inner))
	}
	if rest, isInRoot := within(g.modules[0]); isInRoot { // the unit's own files are laid over the root module
		paths = append(paths, path.Join(u.path, rest))
	}
	return paths
}
