package pipeline

import (
	"cmp"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/tf/reads"
)

// Explanation says which paths of its source count as a configuration's inputs. It is not redacted.
type Explanation struct {
	Paths []reads.Finding
	// Whole is why all other paths count too, if they do.
	Whole string
	// Remote is set if it calls modules that only a run can examine.
	Remote bool
}

// Explain is for a configuration that has just been fetched.
func (p *Pipeline) Explain(config Configuration) (Explanation, error) {
	t, dir := config.tree, p.dir.Tree()
	found := Explanation{Whole: t.reach.found.Unbounded, Remote: t.reach.found.Remote}
	if config.Source.remote == nil {
		found.Whole = cmp.Or(found.Whole, "it has no remote source, so any edit of its files starts a run")
	}
	add := func(name, why string) {
		listed := slices.ContainsFunc(found.Paths, func(other reads.Finding) bool {
			return other.Path == name || strings.HasPrefix(name, other.Path+"/") && slices.Contains(t.reach.named.Paths, other.Path)
		})
		if !listed && !slices.ContainsFunc(t.module.ModuleDirs, func(module string) bool { return source.InModule(dir, module, name) }) {
			found.Paths = append(found.Paths, reads.Finding{Path: name, Why: why})
		}
	}
	role := "the root module"
	if t.generated.from != "" {
		role = "the unit"
	}
	add(path.Clean(config.settings().Source.Path), role)
	for _, name := range t.own.Modules {
		add(name, "a local module")
	}
	for i, name := range t.own.Paths {
		if i < len(config.settings().VariableFiles) {
			add(name, "variableFiles")
		} else {
			add(name, "state.backendConfigFiles")
		}
	}
	for _, finding := range t.reach.found.Paths {
		if at := slices.IndexFunc(found.Paths, func(other reads.Finding) bool { return other.Path == finding.Path }); at >= 0 && slices.Contains(t.own.Modules, finding.Path) {
			found.Paths[at].Why += ", and all that is in it for " + finding.Why
		}
		if _, err := os.Lstat(filepath.Join(dir, finding.Path)); err != nil && !slices.Contains(t.reach.named.Patterns, finding.Path) {
			finding.Why += ", and it does not exist"
		}
		add(path.Clean(finding.Path), finding.Why)
	}
	for _, pattern := range t.reach.named.Patterns {
		if slices.ContainsFunc(found.Paths, func(listed reads.Finding) bool { return listed.Path == pattern }) {
			continue
		}
		why := "source.watch"
		if (source.Subset{Patterns: []string{pattern}}).Empty(source.Folder{Path: dir}) {
			why += ", and nothing matches it yet"
		}
		found.Paths = append(found.Paths, reads.Finding{Path: pattern, Why: why})
	}
	links, err := t.subset().Links(source.Folder{Path: dir})
	for _, name := range slices.Sorted(maps.Keys(links)) {
		add(links[name], "the target of the link "+name)
	}
	return found, err
}
