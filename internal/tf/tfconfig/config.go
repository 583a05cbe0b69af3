// Package tfconfig reads the little of a configuration that must be known before the engine runs:
// its backend, its version constraints, its variables and its local modules.
package tfconfig

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// Config is a root module with the local modules that it calls.
type Config struct {
	versions  versions
	Backend   Backend
	Variables map[string]Variable
	// Encrypted reports an OpenTofu encryption block.
	Encrypted bool
	// ModuleDirs are the folders of the root module and its local modules, relative to the tree.
	ModuleDirs   []string
	Requirements Requirements
}

// Variable is a root module's input variable.
type Variable struct {
	// Type is the keyword of a primitive type, Complex, or empty if none is declared.
	Type                 string
	Sensitive, Ephemeral bool
	// Default is cty.NilVal unless the declaration has one that is not null.
	Default    cty.Value
	HasDefault bool
}

// Complex is the Type of a variable whose text the engine reads as an HCL expression.
const Complex = "complex"

// ErrNoFiles reports a root module with no configuration files.
var ErrNoFiles = errors.New("has no configuration files")

// SyntaxError reports configuration that cannot be parsed.
type SyntaxError struct{ Diagnostics hcl.Diagnostics }

func (e *SyntaxError) Error() string {
	first := e.Diagnostics[0]
	if first.Subject == nil {
		return first.Summary + ": " + first.Detail
	}
	return fmt.Sprintf("%s line %d: %s: %s", first.Subject.Filename, first.Subject.Start.Line, first.Summary, first.Detail)
}

// Read reads the root module in the folder root of tree. OpenTofu also reads .tofu files.
// A file that is too large, too deep or too costly to read is a *LimitError.
func Read(tree, root string, openTofu bool) (*Config, error) {
	return ReadWith(tree, root, openTofu, func(string) error { return nil })
}

// ReadWith is Read, for a tree into which need puts each local module as it is called.
func ReadWith(tree, root string, openTofu bool, need func(dir string) error) (*Config, error) {
	root = Physical(tree, root)
	var required requirements
	config := &Config{ModuleDirs: []string{root}, versions: versions{openTofu: openTofu}}
	seen, constants := map[string]bool{root: true}, &evaluator{}
	for i := 0; i < len(config.ModuleDirs); i++ {
		dir := config.ModuleDirs[i]
		m, err := readModule(filepath.Join(tree, root), filepath.Join(tree, dir), openTofu, constants, &required)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			if m.files == 0 {
				return nil, ErrNoFiles
			}
			config.Backend, config.Variables, config.Encrypted = m.backend, m.variables, m.encrypted
		}
		config.versions.add(m)
		for _, name := range slices.Sorted(maps.Keys(m.calls)) {
			source := m.calls[name]
			if !strings.HasPrefix(source, "./") && !strings.HasPrefix(source, "../") {
				continue
			}
			called := filepath.Join(dir, source)
			if !filepath.IsLocal(called) {
				return nil, &OutsideError{Module: name, Source: source}
			}
			if err := need(filepath.ToSlash(called)); err != nil {
				return nil, err
			}
			// The engine follows a link before it takes the next module's path from there.
			called = Physical(tree, called)
			required.add(nil, dir, name, called)
			if _, err := os.Stat(filepath.Join(tree, called)); err == nil && !seen[called] {
				seen[called] = true
				config.ModuleDirs = append(config.ModuleDirs, called)
			}
		}
	}
	required.addBeside(filepath.Join(tree, root))
	config.Requirements = required.result()
	return config, nil
}

// Physical returns a path of a tree with its links followed, or as it is if they lead nowhere in the tree.
func Physical(tree, name string) string {
	top, _ := filepath.EvalSymlinks(tree) // if that fails, so does the next
	resolved, err := filepath.EvalSymlinks(filepath.Join(tree, name))
	if relative, _ := filepath.Rel(top, resolved); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return name
}

// OutsideError reports a local module that lies outside the source.
type OutsideError struct{ Module, Source string }

func (e *OutsideError) Error() string {
	return fmt.Sprintf("module %q has the source %q, which leaves the source: "+
		"point source or --dir at a folder that holds both, and set source.path to the root module", e.Module, e.Source)
}

// Files returns the names of a module's configuration files.
func Files(dir string, openTofu bool) ([]string, error) {
	primary, overrides, err := files(dir, openTofu)
	return append(primary, overrides...), err
}

// OwnOverride is the file with which tfagent replaces a backend. Override files apply in name order, and the
// last wins. It is no part of the configuration, which a warm folder must read as a fresh one does.
const OwnOverride = "~tfagent_override.tf"

// files returns a module's configuration files in the order that the engine reads them.
func files(dir string, openTofu bool) (primary, overrides []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, err
	}
	present := map[string]bool{}
	for _, entry := range entries {
		present[entry.Name()] = true
	}
	for _, entry := range entries {
		name := entry.Name()
		stem, isJSON := strings.CutSuffix(name, ".json")
		extension := filepath.Ext(stem)
		stem = strings.TrimSuffix(stem, extension)
		twin := stem + ".tofu"
		if isJSON {
			twin += ".json"
		}
		read := extension == ".tf" && (!openTofu || !present[twin]) || extension == ".tofu" && openTofu
		switch {
		case !read || entry.IsDir() || strings.HasPrefix(name, ".") || name == OwnOverride:
		case stem == "override" || strings.HasSuffix(stem, "_override"):
			overrides = append(overrides, name)
		default:
			primary = append(primary, name)
		}
	}
	return primary, overrides, nil
}
