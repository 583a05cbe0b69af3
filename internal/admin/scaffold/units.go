package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/pipeline/terragrunt"
	"github.com/tfagent/tfagent/workspace"
)

// findUnits asks Terragrunt for the units at and below a folder of a repository, if there are any.
func findUnits(ctx context.Context, top, within string) (units []candidate, err error) {
	if !hasUnits(top, within) {
		return nil, nil
	}
	program, err := exec.LookPath("terragrunt")
	if err != nil {
		return nil, errors.New("the repository has Terragrunt units, and only Terragrunt can tell their dependencies: put terragrunt on PATH")
	}
	private, err := os.MkdirTemp("", "tfagent-discover")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(private)) }()
	listed, err := terragrunt.Tool{Program: program, Tree: top, Unit: within, Private: filepath.Join(private, "relay"), Env: os.Environ(), Print: func(string) {}}.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("find the units: %w", err)
	}
	for _, unit := range listed {
		file := path.Join(unit.Path, terragrunt.FileName)
		// In the older layout, the file that the units include has a unit's name.
		if slices.ContainsFunc(listed, func(other terragrunt.Listing) bool {
			return other.Path != unit.Path && slices.Contains(other.Reading, file)
		}) {
			continue
		}
		units = append(units, candidate{dir: unit.Path, openTofu: usesOpenTofu(top, unit), files: []string{file}, unit: &unit})
	}
	slices.SortFunc(units, func(a, b candidate) int { return strings.Compare(a.dir, b.dir) })
	return withoutIgnored(top, units), nil
}

// usesOpenTofu goes by the unit's lock file, and else by the engine that Terragrunt would start on this machine.
func usesOpenTofu(top string, unit terragrunt.Listing) bool {
	if locked := lockedEngine(filepath.Join(top, unit.Path)); locked != "" {
		return locked == workspace.OpenTofu
	}
	onPath, _ := exec.LookPath("tofu") // without it, Terragrunt takes Terraform
	return strings.HasPrefix(filepath.Base(cmp.Or(os.Getenv("TG_TF_PATH"), terragrunt.FindReads(top, unit).Binary, onPath)), "tofu")
}

func hasUnits(top, within string) bool {
	return errors.Is(fs.WalkDir(os.DirFS(top), within, func(dir string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || !entry.IsDir():
			return nil //nolint:nilerr // findCandidates has reported it
		case dir != within && isPassedOver(entry.Name()):
			return fs.SkipDir
		case terragrunt.IsUnit(filepath.Join(top, dir)):
			return fs.ErrExist
		}
		return nil
	}), fs.ErrExist)
}

// besideUnits drops the root modules that are units, and those with neither a backend nor settings, which
// beside units are the modules that those deploy.
func besideUnits(top string, roots, units []candidate) (kept []candidate, dropped []string) {
	for _, root := range roots {
		_, noSettings := os.Stat(filepath.Join(top, root.dir, workspace.FileName))
		switch {
		case slices.ContainsFunc(units, func(unit candidate) bool { return unit.dir == root.dir }):
		case len(units) > 0 && !root.hasBackend() && noSettings != nil:
			dropped = append(dropped, root.dir)
		default:
			kept = append(kept, root)
		}
	}
	return append(kept, units...), dropped
}

// withDependencies writes the workspace of each of a unit's dependencies into its settings. named are all workspaces, by folder.
func (d *draft) withDependencies(settings node, unit terragrunt.Listing, named map[string]string) {
	own := settings.at("terragrunt")
	for _, dependency := range unit.Dependencies {
		relative, _ := filepath.Rel(unit.Path, dependency) // both start at the top
		if relative = filepath.ToSlash(relative); named[dependency] == "" {
			d.note("Warning: %s depends on %s, which is not among these workspaces: it runs once a workspace has that folder.", d.Name, dependency)
		} else if own.at("dependencies").index(relative) < 0 {
			own.at("dependencies").set(relative, text(named[dependency]))
		}
	}
}
