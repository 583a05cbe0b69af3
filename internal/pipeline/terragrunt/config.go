package terragrunt

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/engine/relay"
)

// Config is what tfagent must know of a unit's configuration, with its includes merged and its functions evaluated.
type Config struct {
	// Source is terraform.source. Copied is the folder that Terragrunt copies, if the source is local. Without a source it is the unit.
	Source, Copied string
	PreventDestroy bool
	// Commands are those of its hooks. HooksAfterApply is set if any follows an apply that succeeds.
	Commands        [][]string
	HooksAfterApply bool
	// IdleCommand has no hooks, so Terragrunt can be started for it just to prepare the unit.
	IdleCommand string
	// Named are the paths of the source that its inputs, generated files, hooks and arguments have in them.
	Named []string
	// Mocked says which mock would stand in for an output, if any would.
	Mocked string
}

// rendered is the part of `render --json` that Config needs. Its numbers may be rounded.
type rendered struct {
	PreventDestroy   bool   `json:"prevent_destroy"`
	DownloadDir      string `json:"download_dir"`
	Inputs, Generate json.RawMessage
	Dependency       map[string]dependency
	Terraform        struct {
		Source         string
		ExtraArguments json.RawMessage         `json:"extra_arguments"`
		Before         map[string]renderedHook `json:"before_hook"`
		After          map[string]renderedHook `json:"after_hook"`
		OnError        map[string]renderedHook `json:"error_hook"`
	}
}

type renderedHook struct {
	Commands, Execute []string
	WorkingDir        string `json:"working_dir"`
}

type dependency struct {
	ConfigPath string `json:"config_path"`
	Enabled    *bool
	Skip       bool
	Mocks      map[string]json.RawMessage `json:"mock_outputs"`
	MockedFor  []string                   `json:"mock_outputs_allowed_terraform_commands"`
	Merges     bool                       `json:"mock_outputs_merge_with_state"`
	Strategy   string                     `json:"mock_outputs_merge_strategy_with_state"`
}

// Render evaluates the unit's configuration, of which reads is known.
func (t Tool) Render(ctx context.Context, reads Reads) (Config, error) {
	path := filepath.Join(t.Private, "rendered.json")
	if err := t.equip(""); err != nil {
		return Config{}, err
	}
	if err := t.run(ctx, nil, "render", "--json", "--write", "--out", path); err != nil {
		return Config{}, err
	}
	var r rendered
	text, err := os.ReadFile(path)
	if err = cmp.Or(err, json.Unmarshal(text, &r)); err != nil {
		return Config{}, fmt.Errorf("read what `terragrunt render` has written: %w", err)
	}
	if r.DownloadDir != "" {
		return Config{}, &Error{"the unit must work in its own " + relay.Cache + ", by which tfagent tells it from its dependencies: remove download_dir"}
	}
	config := Config{Source: r.Terraform.Source, PreventDestroy: r.PreventDestroy, IdleCommand: "show"}
	config.Copied = t.localSource(config.Source)
	for _, hooks := range []map[string]renderedHook{r.Terraform.Before, r.Terraform.After, r.Terraform.OnError} {
		for _, name := range slices.Sorted(maps.Keys(hooks)) {
			config.Commands = append(config.Commands, hooks[name].Execute)
			config.Named = append(config.Named, t.namedBy(hooks[name])...)
			if slices.Contains(hooks[name].Commands, "show") {
				config.IdleCommand = "graph"
			}
		}
	}
	for _, after := range r.Terraform.After {
		config.HooksAfterApply = config.HooksAfterApply || slices.Contains(after.Commands, "apply")
	}
	commands, _ := json.Marshal(config.Commands) // strings always encode
	config.Named = append(config.Named, t.pathsIn(string(slices.Concat(r.Inputs, r.Generate, r.Terraform.ExtraArguments, commands)))...)
	config.Mocked = t.mocked(r.Dependency, reads)
	return config, nil
}

func (t Tool) mocked(dependencies map[string]dependency, reads Reads) string {
	for _, name := range slices.Sorted(maps.Keys(dependencies)) {
		d := dependencies[name]
		if mock := d.mockInUse(t.Outputs[t.unitAt(d.ConfigPath)]); mock != "" {
			return fmt.Sprintf("the mock of %s in dependency %q", mock, name)
		}
	}
	for _, name := range reads.Mocking { // Terragrunt shows nothing of those that come through read_terragrunt_config
		if _, isShown := dependencies[name]; !isShown {
			return fmt.Sprintf("any mock of dependency %q", name)
		}
	}
	return ""
}

var commandWord = regexp.MustCompile(`[^\s"';&|<>()=]+`)

// namedBy finds the files that a hook with a folder of its own names from there. Any other runs in the root module.
func (t Tool) namedBy(hook renderedHook) (paths []string) {
	if !filepath.IsAbs(hook.WorkingDir) {
		return nil
	}
	for _, word := range commandWord.FindAllString(strings.Join(hook.Execute, " "), -1) {
		if name := filepath.Join(hook.WorkingDir, word); !filepath.IsAbs(word) && exists(name) {
			paths = append(paths, t.fromTop(name))
		}
	}
	return paths
}

// localSource returns nothing for a source that is fetched.
func (t Tool) localSource(source string) (copied string) {
	source = strings.TrimPrefix(source, "file://")
	if source != "" && source != "." && source != ".." && !strings.HasPrefix(source, "./") && !strings.HasPrefix(source, "../") && !filepath.IsAbs(source) {
		if first, _, _ := strings.Cut(source, "/"); !exists(filepath.Join(t.dir(), first)) {
			return ""
		}
	}
	copied, _, _ = strings.Cut(source, "//")
	return t.fromTop(copied)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// pathsIn finds the absolute paths into the source in some JSON. One that has a space counts up to the folder before it.
func (t Tool) pathsIn(text string) []string {
	found := regexp.MustCompile(regexp.QuoteMeta(t.Tree)+`(/[^\s"'\\,;$*?{\[]*)?`).FindAllStringIndex(text, -1)
	var paths []string
	for _, at := range found {
		name := text[at[0]:at[1]]
		if !exists(name) && at[1] < len(text) && !strings.ContainsRune(`"'\,;`, rune(text[at[1]])) {
			name = filepath.Dir(name + "x")
		}
		paths = append(paths, name)
	}
	return convert(paths, t.fromTop)
}

// mockInUse names a mock that Terragrunt would give a plan although the dependency has these outputs.
func (d dependency) mockInUse(outputs []byte) string {
	if d.Enabled != nil && !*d.Enabled || len(d.MockedFor) > 0 && !slices.Contains(d.MockedFor, "plan") {
		return ""
	}
	var stored map[string]struct{ Value json.RawMessage }
	_ = json.Unmarshal(outputs, &stored) // without any, every mock is in use
	isDeep := strings.HasPrefix(d.Strategy, "deep")
	for _, name := range slices.Sorted(maps.Keys(d.Mocks)) {
		output, has := stored[name]
		if d.Skip || outputs == nil || !has && (isDeep || d.Strategy == "shallow" || d.Strategy == "" && d.Merges) || has && isDeep && lacksAKeyOf(output.Value, d.Mocks[name]) {
			return name
		}
	}
	return ""
}

func lacksAKeyOf(stored, mock json.RawMessage) bool {
	var has, wanted map[string]json.RawMessage
	if json.Unmarshal(stored, &has) != nil || json.Unmarshal(mock, &wanted) != nil {
		return false
	}
	for key, value := range wanted {
		if inner, found := has[key]; !found || lacksAKeyOf(inner, value) {
			return true
		}
	}
	return false
}
