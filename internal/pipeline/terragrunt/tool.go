// Package terragrunt has Terragrunt prepare a unit and run its hooks, around an engine that the agent runs.
package terragrunt

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tfagent/tfagent/internal/engine/relay"
	"github.com/tfagent/tfagent/internal/pipeline/hook"
	"github.com/tfagent/tfagent/internal/system/proc"
)

// FileName is a unit's configuration.
const FileName = "terragrunt.hcl"

// IsUnit reports a folder with a configuration.
func IsUnit(dir string) bool {
	return slices.ContainsFunc([]string{FileName, FileName + ".json"}, func(name string) bool {
		info, err := os.Stat(filepath.Join(dir, name))
		return err == nil && info.Mode().IsRegular()
	})
}

// CheckEnv refuses the variables that would have Terragrunt work elsewhere, on more than the unit, or around the relay.
func CheckEnv(env []string) error {
	for _, name := range []string{
		"TG_ALL", "TG_GRAPH", "TG_CONFIG", "TG_WORKING_DIR", "TG_DOWNLOAD_DIR", "TG_SOURCE", "TG_SOURCE_UPDATE", "TG_FILTER", "TG_FILTER_AFFECTED",
		"TG_PROVIDER_CACHE", "TG_DEPENDENCY_FETCH_OUTPUT_FROM_STATE", "TG_NO_AUTO_INIT", "TG_BACKEND_BOOTSTRAP",
	} {
		if value := proc.Lookup(env, name); value != "" && !strings.EqualFold(value, "false") {
			return fmt.Errorf("the variable %s is set, and tfagent must control that: unset it", name)
		}
	}
	return nil
}

// Tool is Terragrunt, for one unit.
type Tool struct {
	Program string
	// Tree is the top of the source, with no link in its path. Unit is the unit's folder from there.
	Tree, Unit string
	// Private is a folder that only this Tool uses.
	Private string
	Env     []string
	// Engine is what the relay says that it is, as in "OpenTofu v1.11.5".
	Engine string
	// Outputs are those of other units, by their paths, as `output -json` prints them. With Mocks, any other unit has none.
	Outputs map[string][]byte
	Mocks   bool
	// StopTimeout is how long Terragrunt and its hooks have to stop.
	StopTimeout time.Duration
	Print       func(line string)
}

func (t Tool) dir() string { return filepath.Join(t.Tree, t.Unit) }

func (t Tool) mark() string { return "TFAGENT_TERRAGRUNT=" + t.Private }

// Error is a failure that Terragrunt has reported. Its text is not redacted.
type Error struct{ text string }

func (e *Error) Error() string { return e.text }

// InHook reports that one of the unit's hooks has failed.
func (e *Error) InHook() bool { return strings.HasPrefix(e.text, hookLead) }

const hookLead = "Terragrunt's hook "

const errorLead = "ERROR "

// run runs Terragrunt to its end. stdout may be nil.
func (t Tool) run(ctx context.Context, stdout *os.File, arguments ...string) error {
	const kept = 20
	var mu sync.Mutex
	var complaints []string
	err := hook.Command{
		Arguments: append([]string{t.Program}, arguments...), Dir: t.dir(), Stdout: stdout, StopTimeout: t.StopTimeout, Mark: t.mark(),
		Env: append(slices.Clone(t.Env), "TG_NON_INTERACTIVE=true", "TG_NO_COLOR=true", "TG_NO_TIPS=true", "TG_LOG_CUSTOM_FORMAT=%level(case=upper) %msg(path=relative)",
			"TG_TF_PATH="+filepath.Join(t.Private, relay.Program), "TG_TF_FORWARD_STDOUT=true", "TG_NO_AUTO_PROVIDER_CACHE_DIR=true", "TG_NO_FILTERS_FILE=true"),
		Print: func(line string) {
			mu.Lock()
			defer mu.Unlock()
			if text := strings.TrimSpace(strings.TrimPrefix(line, errorLead)); text != "" && len(complaints) < kept && (complaints != nil || strings.HasPrefix(line, errorLead)) {
				complaints = append(complaints, text)
			}
			t.Print(line)
		},
	}.Run(ctx)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case complaints == nil:
		return &Error{"Terragrunt " + err.Error()}
	}
	if failure, isHook := strings.CutPrefix(complaints[0], "Hook "); isHook {
		return &Error{hookLead + failure}
	}
	text := strings.ReplaceAll(strings.Join(complaints, " "), t.Tree+"/", "")
	if parts := summaryLead.Split(text, 2); len(parts) == 2 && parts[1] != "" {
		text = parts[1]
	}
	return &Error{"Terragrunt failed: " + text}
}

// summaryLead comes before Terragrunt's last words, which repeat the errors that it has printed.
var summaryLead = regexp.MustCompile(`errors? occurred:( \*)? ?`)

// equip writes what the relay answers from. command is the one that it is to pass on, if any.
func (t Tool) equip(command string) error {
	self, err := os.Executable()
	if err = cmp.Or(err, os.RemoveAll(t.Private), os.Mkdir(t.Private, 0o700)); err != nil {
		return err
	}
	files := map[string][]byte{relay.VersionFile: []byte(t.Engine), relay.CommandFile: []byte(command), relay.UnitFile: []byte(t.dir())}
	for unit, outputs := range t.Outputs {
		// Terragrunt takes a unit with no outputs for one that was never applied, and turns to its mocks.
		if bytes.Equal(bytes.TrimSpace(outputs), []byte("{}")) {
			outputs = []byte(`{"tfagent_applied": {"value": true, "type": "bool", "sensitive": false}}`)
		}
		dir := filepath.Join(t.Tree, unit)
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
		}
		files[filepath.Join(relay.OutputsFolder, dir, relay.OutputsFile)] = outputs
	}
	if t.Mocks {
		files[relay.OtherOutputs] = []byte("{}")
	}
	err = os.Symlink(self, filepath.Join(t.Private, relay.Program))
	for name, data := range files {
		path := filepath.Join(t.Private, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
	}
	return err
}

// Listing is a unit as Terragrunt finds it without any outputs. Its paths start at the Tool's Tree.
type Listing struct {
	Path                  string
	Dependencies, Reading []string
}

// List returns the units at and below the Tool's.
func (t Tool) List(ctx context.Context) (units []Listing, err error) {
	if err := t.equip(""); err != nil {
		return nil, err
	}
	output, err := os.Create(filepath.Join(t.Private, "listing.json"))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	if err := t.run(ctx, output, "find", "--json", "--dependencies", "--reading"); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(output.Name())
	var listed []struct {
		Type, Path            string
		Dependencies, Reading []string
	}
	// What run_cmd prints may come first.
	if err = cmp.Or(err, json.Unmarshal(text[bytes.LastIndex(text, []byte("\n["))+1:], &listed)); err != nil {
		return nil, fmt.Errorf("read what `terragrunt find` has printed: %w", err)
	}
	for _, each := range listed {
		if each.Type == "unit" {
			units = append(units, Listing{t.unitAt(each.Path), convert(each.Dependencies, t.unitAt), convert(each.Reading, t.fromTop)})
		}
	}
	return units, nil
}

// Survey returns the Listing of the Tool's own unit.
func (t Tool) Survey(ctx context.Context) (Listing, error) {
	units, err := t.List(ctx)
	if at := slices.IndexFunc(units, func(unit Listing) bool { return unit.Path == t.Unit }); at >= 0 {
		return units[at], nil
	}
	return Listing{}, cmp.Or(err, error(&Error{"Terragrunt does not list " + t.Unit + " as a unit"}))
}

// fromTop takes a path that is absolute or starts at the unit. It may leave the source.
func (t Tool) fromTop(name string) string {
	if !filepath.IsAbs(name) {
		name = filepath.Join(t.dir(), name)
	}
	inner, _ := filepath.Rel(t.Tree, name) // both are absolute
	return filepath.ToSlash(inner)
}

// unitAt takes a config_path, which may name the file.
func (t Tool) unitAt(configPath string) string {
	return t.fromTop(strings.TrimSuffix(strings.TrimSuffix(configPath, FileName+".json"), FileName))
}

func convert(names []string, with func(string) string) (converted []string) {
	for _, name := range names {
		converted = append(converted, with(name))
	}
	return slices.Compact(slices.Sorted(slices.Values(converted)))
}
