package scaffold

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/tfagent/tfagent/internal/gate/schedule"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/pipeline/terragrunt"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
	"github.com/tfagent/tfagent/workspace"
)

// readSettings checks workspace.yaml, and writes into it what the flags override.
func (d *draft) readSettings() error {
	data, err := source.Folder{Path: d.Dir}.Settings()
	if err != nil {
		return err
	}
	if d.settings, err = workspace.Parse(data); err != nil {
		return err
	}
	overrides, err := d.overrideSettings()
	if err != nil || len(overrides.Content) == 0 {
		return err
	}
	if data, err = override(data, overrides); err != nil {
		return err
	}
	// Anchors can tie an overridden value to another.
	if written, err := workspace.Parse(data); err != nil || !reflect.DeepEqual(written, d.settings) {
		return fmt.Errorf("the flags cannot be written into this %s: set applyPolicy and schedule there instead", workspace.FileName)
	}
	d.files = slices.DeleteFunc(d.files, func(f file) bool { return f.name == workspace.FileName })
	d.files = append(d.files, file{name: workspace.FileName, data: data})
	return nil
}

// overrideSettings puts the flags into the settings, and returns the keys that they change.
func (d *draft) overrideSettings() (node, error) {
	overrides := mapping()
	if d.ApplyPolicy != "" {
		policies := []workspace.ApplyPolicy{workspace.Manual, workspace.Automatic, workspace.Never}
		at := slices.IndexFunc(policies, func(policy workspace.ApplyPolicy) bool { return strings.EqualFold(string(policy), d.ApplyPolicy) })
		if at < 0 {
			return overrides, fmt.Errorf("--apply-policy: %q is not one of Manual, Automatic and Never", d.ApplyPolicy)
		}
		d.settings.ApplyPolicy = policies[at]
		overrides.set("applyPolicy", text(string(policies[at])))
	}
	if d.Schedule == "" {
		return overrides, nil
	}
	if _, err := schedule.Parse(d.Schedule, time.UTC); err != nil {
		return overrides, fmt.Errorf("--schedule: %w", err)
	}
	zone := "UTC"
	if d.settings.Schedule != nil {
		zone = d.settings.Schedule.TimeZone
	}
	// A CronJob has its own schedule, but the settings should not contradict it.
	if d.Mode != CronJob || d.settings.Schedule != nil {
		d.settings.Schedule = &workspace.Schedule{Cron: d.Schedule, TimeZone: zone}
		overrides.set("schedule", mapping().set("cron", text(d.Schedule)).set("timeZone", text(zone)))
	}
	return overrides, nil
}

// override sets top-level keys of a YAML file, and keeps its comments.
func override(data []byte, overrides node) ([]byte, error) {
	documents, err := decode(data)
	if err != nil {
		return nil, err
	}
	root := mapping()
	if at := slices.IndexFunc(documents, func(document node) bool { return document.Kind == yaml.MappingNode }); at >= 0 {
		root = documents[at]
	}
	for pair := range slices.Chunk(overrides.Content, 2) {
		root.set(pair[0].Value, node{pair[1]})
	}
	return encode(root)
}

// checkConfiguration finds what would fail the first run and can be seen with no engine.
func (d *draft) checkConfiguration() error {
	if source.IsRemote(d.settings.Source) {
		return nil
	}
	root := d.settings.Source.Path
	if terragrunt.IsUnit(filepath.Join(d.Dir, root)) {
		if d.settings.Terragrunt != nil {
			return nil // only Terragrunt can make a root module of it
		}
		d.note("Warning: %s is a Terragrunt unit, and is run without Terragrunt: use --discover, or add `terragrunt: {}` to %s.", filepath.Join(d.Dir, root), workspace.FileName)
	}
	config, err := tfconfig.Read(d.Dir, root, d.settings.Engine.Name == workspace.OpenTofu)
	if errors.Is(err, tfconfig.ErrNoFiles) {
		return fmt.Errorf("the folder %s %w: give --dir, or set source or source.path in %s (.tofu files need engine.name: OpenTofu, and a Terragrunt unit --discover)",
			filepath.Join(d.Dir, root), err, workspace.FileName)
	} else if err != nil {
		return err
	}
	for _, name := range d.settings.VariableFiles {
		if _, err := os.Stat(filepath.Join(d.Dir, root, name)); err != nil {
			return fmt.Errorf("%s: variableFiles: %w", workspace.FileName, err)
		}
	}
	for _, variable := range d.settings.Variables {
		if variable.ValueFrom == nil && config.Variables[variable.Name].Sensitive {
			d.note("Warning: the variable %s is sensitive, and %s has its value: use valueFrom.secretKeyRef.", variable.Name, workspace.FileName)
		}
	}
	return inputs.CheckDeclared(d.settings.Variables, config.Variables)
}
