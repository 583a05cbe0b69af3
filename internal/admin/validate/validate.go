// Package validate checks a folder's settings and configuration with no cluster, as before a merge.
package validate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/gate/rollout"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/pipeline/terragrunt"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/workspace"
)

// Row is the result on one engine version.
type Row struct {
	Engine  string `json:"engine"`
	Valid   bool   `json:"valid"`
	Message string `json:"message"`
}

// Check is one folder to validate.
type Check struct {
	Dir       string
	Installer runner.Installer
	// Versions are constraints, each of which gets a row. None means the one that a run would use.
	Versions []string
}

// Run returns an error if the settings are wrong, and else a row for each version. It writes nothing to Dir.
func (c Check) Run(ctx context.Context) (rows []Row, err error) {
	folder := source.Folder{Path: c.Dir, Skip: workspace.FileName}.Pinned()
	text, err := folder.Settings()
	if err != nil {
		return nil, err
	}
	settings, err := workspace.Parse(text)
	if err != nil {
		return nil, err
	}
	if rows, err = checkRollout(folder); err != nil || len(rows) > 0 && text == nil && !hasConfiguration(folder) {
		return rows, err
	}
	if folder, err = widenUnit(folder, settings); err != nil {
		return nil, err
	}
	scratch, remove, err := pipeline.Scratch(pipeline.Options{WorkDir: os.TempDir(), Installer: c.Installer, StopTimeout: 5 * time.Second}, lifecycle.Name{Workspace: "work"})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	if len(c.Versions) == 0 {
		c.Versions = []string{settings.Engine.Version}
	}
	settings.Source.Verify = nil // its keys are in the cluster
	spec := pipeline.Spec{Settings: settings, Folder: folder, Purpose: pipeline.Purpose{Command: "validate", Mocks: true}}
	// Module sources can depend on variables. With no cluster, only those with a value of their own are set.
	spec.Values, _ = inputs.Resolve(ctx, settings, func(context.Context, inputs.Object) (map[string][]byte, error) { return nil, nil }, nil)
	console := pipeline.Quiet()
	console.Redactor.Add(spec.Secrets()...)
	for _, version := range c.Versions {
		row := Row{Engine: strings.TrimSpace(string(settings.Engine.Name) + " " + version), Valid: true, Message: "valid"}
		engine, err := validate(ctx, scratch, spec, version, console)
		if engine.Version != "" {
			row.Engine = engine.String()
		}
		if err != nil {
			row.Valid, row.Message = false, console.Redactor.Text(err.Error())
		}
		rows = append(rows, row)
	}
	return rows, context.Cause(ctx)
}

// widenUnit returns the whole repository for a folder that is a Terragrunt unit, since it includes files above it.
func widenUnit(folder source.Folder, settings *workspace.Settings) (source.Folder, error) {
	if source.IsRemote(settings.Source) || settings.Source.Path != "." || !terragrunt.IsUnit(folder.Path) || settings.Terragrunt == nil && hasConfiguration(folder) {
		return folder, nil
	}
	top, within, err := source.TopOf(folder.Path)
	settings.Source.Path, settings.Terragrunt = within, cmp.Or(settings.Terragrunt, &workspace.Terragrunt{})
	return source.Folder{Path: top, Skip: workspace.FileName}, err
}

// validate takes the steps of a run that need no cluster. A remote source is fetched with the caller's own credentials.
func validate(ctx context.Context, p *pipeline.Pipeline, spec pipeline.Spec, version string, console pipeline.Console) (engine runner.Engine, err error) {
	source, err := p.Resolve(ctx, spec)
	if err != nil {
		return engine, err
	}
	config, err := p.Fetch(ctx, source, console)
	if err != nil {
		return engine, err
	}
	if engine, err = p.Install(ctx, config, version, console.Log); err != nil {
		return engine, err
	}
	err = p.Validate(ctx, config, engine, console)
	if err != nil && len(spec.Settings.HooksAt(workspace.BeforePlan)) > 0 {
		err = fmt.Errorf("%w; validate runs no hooks, so if a BeforePlan hook builds what is missing, run that first", err)
	}
	return engine, err
}

// checkRollout returns a row if the folder has a rollout.yaml.
func checkRollout(folder source.Folder) ([]Row, error) {
	text, err := os.ReadFile(filepath.Join(folder.Path, rollout.FileName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if _, err := rollout.Parse(text); err != nil {
		return nil, err
	}
	return []Row{{Valid: true, Message: rollout.FileName + " is valid"}}, nil
}

func hasConfiguration(folder source.Folder) bool {
	_, err := tfconfig.Read(folder.Path, ".", true)
	return !errors.Is(err, tfconfig.ErrNoFiles)
}
