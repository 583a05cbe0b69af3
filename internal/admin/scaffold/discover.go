package scaffold

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"github.com/tfagent/tfagent/internal/engine/cliargs"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/workspace"
)

// Discovery says which repository to make a fleet of.
type Discovery struct {
	Repository workspace.GitSource
	// Exclude are patterns of folders to leave out, with those below them.
	Exclude []string
}

func (d Discovery) check() error {
	for _, pattern := range d.Exclude {
		if !doublestar.ValidatePattern(pattern) {
			return fmt.Errorf("--exclude: %q has a bracket that is not closed", pattern)
		}
	}
	settings, err := encode(mapping().set("source", withSource(mapping(), d.Repository, ".")))
	if err == nil {
		_, err = workspace.Parse(settings)
	}
	if err != nil {
		_, problem, _ := strings.Cut(err.Error(), "source.git.")
		return fmt.Errorf("correct --git-url, --git-ref or --git-secret: %s", problem)
	}
	return nil
}

func (d Discovery) excludes(c candidate) bool {
	return slices.ContainsFunc(d.Exclude, func(pattern string) bool { return doublestar.MatchUnvalidated(path.Clean(pattern)+"/**", c.dir) })
}

// Discover makes a labelled workspace of each root module and Terragrunt unit at and below request.Dir, which is in a clone of the repository.
// It takes no Name and no Mode.
func Discover(ctx context.Context, request Request, discovery Discovery) (Result, error) {
	if err := discovery.check(); err != nil {
		return Result{}, err
	}
	repository := discovery.Repository
	request.Mode, request.Schedule = Fleet, normalCron(request.Schedule)
	top, within, err := source.TopOf(request.Dir)
	var candidates []candidate
	if err == nil {
		candidates, err = findCandidates(top, within)
	}
	if err != nil {
		return Result{}, fmt.Errorf("%w: --dir takes a clone of the repository, or a folder in one", err)
	}
	units, err := findUnits(ctx, top, within)
	if err != nil {
		return Result{}, err
	}
	roots, doubtful := findRoots(candidates, within)
	roots, deployed := besideUnits(top, roots, units)
	roots, doubtful = slices.DeleteFunc(roots, discovery.excludes), append(doubtful, deployed...)
	var result Result
	if len(doubtful) > 0 {
		result.Notes = append(result.Notes, "Note: these look like modules, examples or tests, and are left out: "+strings.Join(doubtful, ", ")+
			". To make a workspace of one, run --discover with it as --dir.")
	}
	if len(roots) == 0 {
		return Result{}, errors.New(strings.Join(append([]string{"there is no root module in " + request.Dir + ": give --dir a clone of the repository"}, result.Notes...), ". "))
	}
	var dirs []string
	for _, root := range roots {
		dirs = append(dirs, root.dir)
	}
	named, clashing := nameRoots(dirs, repository.URL)
	if len(clashing) > 0 {
		result.Notes = append(result.Notes, "Warning: these would share a name, so each has a suffix: "+strings.Join(clashing, ", ")+
			". If one of them is a workspace already, `tfagent rename` it before you apply this.")
	}
	var objects []node
	for _, root := range roots {
		d := &draft{Request: request}
		d.Name, d.Dir = named[root.dir], filepath.Join(top, root.dir)
		made, err := d.forRoot(root, repository, named)
		if err != nil {
			return Result{}, err
		}
		objects, result.Notes = append(objects, made...), append(result.Notes, d.notes...)
	}
	result.Notes = append(result.Notes, "Note: a workspace with neither a backend nor remote_state starts with an empty state. If it has resources, then before anything "+
		"is applied `tfagent state push` its state, or `tfagent rename` the workspace that its folder had before a move.")
	result.YAML, err = encode(objects...)
	return result, err
}

func (d *draft) forRoot(root candidate, repository workspace.GitSource, named map[string]string) ([]node, error) {
	if err := d.checkFlags(); err != nil {
		return nil, err
	}
	data, err := d.settingsFor(root, repository, named)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", root.dir, err)
	}
	d.files = []file{{name: workspace.FileName, data: data}}
	d.noteWhatItLacks(root)
	return d.objects()
}

// settingsFor writes the source and the flags into a root module's own settings, which are valid only with those.
func (d *draft) settingsFor(root candidate, repository workspace.GitSource, named map[string]string) ([]byte, error) {
	data, err := source.Folder{Path: d.Dir}.Settings()
	if err != nil {
		return nil, err
	}
	documents, err := decode(data)
	if err != nil || len(documents) > 1 || len(documents) == 1 && documents[0].Kind != yaml.MappingNode {
		if _, problem := workspace.Parse(data); problem != nil { // which says it better
			return nil, problem
		}
	}
	own := mapping()
	if at := slices.IndexFunc(documents, func(document node) bool { return document.Kind == yaml.MappingNode }); at >= 0 {
		own = documents[at]
	}
	withSource(own.at("source"), repository, root.dir)
	if root.openTofu && own.at("engine").index("name") < 0 {
		own.at("engine").set("name", text(string(workspace.OpenTofu)))
	}
	if root.unit != nil {
		d.withDependencies(own, *root.unit, named)
	}
	if data, err = encode(own); err != nil {
		return nil, err
	}
	if d.settings, err = workspace.Parse(data); err != nil {
		return nil, err
	}
	overrides, err := d.overrideSettings()
	if err != nil {
		return nil, err
	}
	return override(data, overrides)
}

func withSource(settings node, repository workspace.GitSource, dir string) node {
	git := settings.at("git").set("url", text(repository.URL))
	if repository.Ref != "" {
		git.set("ref", text(repository.Ref))
	}
	if repository.SecretName != "" {
		git.set("secretName", text(repository.SecretName))
	}
	return settings.set("path", text(dir))
}

func (d *draft) noteWhatItLacks(root candidate) {
	if root.problem != nil {
		d.note("Warning: %s cannot run as it is: %v", root.dir, root.problem)
		return
	}
	if root.unit != nil || len(d.settings.EnvFrom) > 0 || slices.ContainsFunc(d.settings.Env, func(v workspace.EnvVar) bool { return strings.HasPrefix(v.Name, cliargs.General) }) {
		return // they may give any variable
	}
	given := d.givenVariables()
	missing := slices.DeleteFunc(slices.Sorted(maps.Keys(root.config.Variables)), func(name string) bool {
		return root.config.Variables[name].HasDefault || slices.Contains(given, name)
	})
	if len(missing) > 0 {
		d.note("Warning: %s needs values for %s: set variables or variableFiles in %s/%s, and run this again.", d.Name, lifecycle.Some(missing), root.dir, workspace.FileName)
	}
}

func (d *draft) givenVariables() (given []string) {
	for _, variable := range d.settings.Variables {
		given = append(given, variable.Name)
	}
	for _, variable := range d.settings.Env {
		given = append(given, strings.TrimPrefix(variable.Name, "TF_VAR_"))
	}
	return append(given, inputs.NamesInFiles(d.Dir, d.settings.VariableFiles)...)
}
