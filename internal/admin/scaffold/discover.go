package scaffold

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/workspace"
)

// Discover makes a labelled workspace of each root module at and below request.Dir, which is in a clone of the repository.
// It takes no Name and no Mode.
func Discover(request Request, repository workspace.GitSource) (Result, error) {
	request.Mode, request.Schedule = Fleet, normalCron(request.Schedule)
	top, within, err := topOf(request.Dir)
	var candidates []candidate
	if err == nil {
		candidates, err = findCandidates(top, within)
	}
	if err != nil {
		return Result{}, fmt.Errorf("%w: --dir takes a clone of the repository, or a folder in one", err)
	}
	roots, doubtful := findRoots(candidates, within)
	var result Result
	if len(doubtful) > 0 {
		result.Notes = append(result.Notes, "Note: left out as modules, examples or tests, though nothing calls them: "+strings.Join(doubtful, ", ")+
			". To make a workspace of one, give it as --dir.")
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
		made, err := d.forRoot(root, repository)
		if err != nil {
			return Result{}, err
		}
		objects, result.Notes = append(objects, made...), append(result.Notes, d.notes...)
	}
	result.Notes = append(result.Notes, fmt.Sprintf("Note: %d workspaces, for a server of a fleet. One whose configuration has no backend starts with "+
		"an empty state: if it has resources, `tfagent state push` its state before anything is applied.", len(roots)))
	result.YAML, err = encode(objects...)
	return result, err
}

func (d *draft) forRoot(root candidate, repository workspace.GitSource) ([]node, error) {
	if err := d.checkFlags(); err != nil {
		return nil, err
	}
	data, err := source.Folder{Path: d.Dir}.Settings()
	if err == nil {
		d.settings, err = workspace.Parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", root.dir, err)
	}
	overrides, err := d.overrideSettings()
	if err != nil {
		return nil, err
	}
	if overrides.set("source", sourceOf(d.settings.Source, repository, root.dir)); root.openTofu && !strings.Contains(string(data), "engine:") {
		overrides.set("engine", mapping().set("name", text(string(workspace.OpenTofu))))
	}
	if data, err = override(data, overrides); err != nil {
		return nil, fmt.Errorf("%s: %w", root.dir, err)
	}
	if _, err := workspace.Parse(data); err != nil {
		return nil, fmt.Errorf("with --git-url, --git-ref and --git-secret, the settings of %s would be wrong: %w", root.dir, err)
	}
	d.files = []file{{name: workspace.FileName, data: data}}
	d.noteWhatItLacks(root)
	return d.objects()
}

// sourceOf keeps what the folder's own settings say of when to run.
func sourceOf(own workspace.Source, repository workspace.GitSource, dir string) node {
	git := mapping().set("url", text(repository.URL))
	if repository.Ref != "" {
		git.set("ref", text(repository.Ref))
	}
	if repository.SecretName != "" {
		git.set("secretName", text(repository.SecretName))
	}
	made := mapping().set("git", git).set("path", text(dir))
	defaults, _ := workspace.Parse(nil) // no settings are valid ones
	if own.PollInterval != defaults.Source.PollInterval {
		made.set("pollInterval", text(own.PollInterval.String()))
	}
	if own.Trigger != defaults.Source.Trigger {
		made.set("trigger", text(string(own.Trigger)))
	}
	if watched := sequence(); len(own.Watched()) > 0 {
		for _, pattern := range own.Watched() {
			watched.add(text(pattern))
		}
		made.set("watch", watched)
	}
	return made
}

func (d *draft) noteWhatItLacks(root candidate) {
	if root.problem != nil {
		d.note("Warning: %s cannot run as it is: %v", root.dir, root.problem)
		return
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
