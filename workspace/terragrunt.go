package workspace

import (
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-version"

	"github.com/tfagent/tfagent/internal/text/names"
)

// Terragrunt makes the folder at source.path a Terragrunt unit.
type Terragrunt struct {
	// A version of Terragrunt, or a constraint such as "~> 1.0". The default is any from 1.0.
	Version string `yaml:"version"`
	// The workspace that each config_path stands for, by its path from the unit. The default is the one with the same source and that path.
	Dependencies map[string]string `yaml:"dependencies"`
}

// DependenciesByPath returns the workspaces of terragrunt.dependencies, by their paths from the top of the
// source. It is nil unless the workspace is a unit, whose files can name more.
func (s *Settings) DependenciesByPath() map[string]string {
	if s.Terragrunt == nil {
		return nil
	}
	units := map[string]string{}
	for configPath, name := range s.Terragrunt.Dependencies {
		units[path.Join(s.Source.Path, configPath)] = name
	}
	return units
}

func (c checker) terragrunt(s *Settings) {
	settings := s.Terragrunt
	if settings == nil {
		return
	}
	if _, err := version.NewConstraint(settings.Version); settings.Version != "" && err != nil {
		c.Problem("terragrunt.version", `%q is not a version or a constraint: write one like "1.0.6" or "~> 1.0"`, settings.Version)
	}
	for _, configPath := range slices.Sorted(maps.Keys(settings.Dependencies)) {
		if path.IsAbs(configPath) || !filepath.IsLocal(path.Join(s.Source.Path, configPath)) {
			c.Problem("terragrunt.dependencies", "%q leaves the source: give a path relative to the unit, such as ../net", configPath)
		}
		c.check("terragrunt.dependencies", names.CheckWorkspace(settings.Dependencies[configPath]))
	}
	if len(s.DependenciesByPath()) < len(settings.Dependencies) {
		c.Problem("terragrunt.dependencies", "names one folder twice: keep one")
	}
}
