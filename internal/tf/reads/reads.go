// Package reads finds the files of its source that a configuration can read, without running it.
//
// It evaluates every expression to all the texts that it could be, whatever the conditions and the
// precedence of variables. Where those cannot be told, it says so instead of guessing. Its one blind
// spot is a path that comes from outside, such as from a data source, and goes to a provider's argument
// that is not known to name a file.
package reads

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// Options say what to examine. All paths start at the top of the source.
type Options struct {
	// Tree is the folder with the source's files, and Root the root module in it, with links followed.
	Tree, Root string
	// Modules are the folders that are known to count, as module blocks name them.
	Modules   []string
	OpenTofu  bool
	Workspace string
	// Variables are all the values that the root module's variables are given.
	Variables map[string][]Given
	// Env are values in the engine's environment, by name.
	Env map[string][]Given
	// Commands are programs that run in the root module, with their arguments.
	Commands []Command
	// Repository is the source's URL, if it is in git.
	Repository string
	// Installed has the folders of the modules that init has fetched, by their keys in its manifest.
	Installed map[string]string
	// Need, if set, is called with a path before that is read, and puts it into Tree.
	Need func(path string) error
}

// Command is a program that is not part of the configuration. Name is how a Finding calls it.
type Command struct {
	Name      string
	Arguments []string
}

// Given is a value from outside the configuration. No part of a secret one gets into a Finding.
type Given struct {
	JSON   json.RawMessage
	Secret bool
}

// Finding is a path that a configuration can read, with the place that says so.
type Finding struct{ Path, Why string }

// Findings are all that a configuration can read besides the folders of its modules.
type Findings struct {
	Paths []Finding
	// Unbounded is why a plan could depend on any file of the source, or empty.
	Unbounded string
	// Program is why any file must be there although no plan depends on it, or empty.
	Program string
	// Remote is set if it calls modules that could not be examined, since init has yet to fetch them.
	Remote bool
}

const (
	maxSteps = 1_000_000
	// bytesPerStep keeps all the texts that are made under 32 MB.
	bytesPerStep = 32
	maxDepth     = 2_000
	maxPaths     = 1_000
)

type analysis struct {
	Options
	findings Findings
	// paths has the reason for each path.
	paths   map[string]string
	modules map[string]*module
	// passed are the texts that have been searched for paths.
	passed map[passed]bool
	// texts are those of the files that have been read.
	texts map[string][]string
	// steps and depth bound the work. Past them every value is unknown.
	steps, depth int
	err          error
}

// Find examines a root module and all that it calls. Its only errors are those of Need.
func Find(options Options) (Findings, error) {
	a := &analysis{Options: options, paths: map[string]string{}, modules: map[string]*module{}, passed: map[passed]bool{}, texts: map[string][]string{}}
	for _, name := range slices.Sorted(maps.Keys(a.Env)) {
		a.pass(a.given(a.Env[name]), toProvider, site{what: "the environment variable " + name})
	}
	for _, command := range a.Commands {
		a.needsAll(site{what: command.Name}, "runs a program")
		for _, argument := range command.Arguments {
			a.pass(literal(argument), toProgram, site{what: command.Name})
		}
	}
	a.examine(&instance{analysis: a, module: a.load(a.Root), dir: a.Root, path: "."})
	a.examineTests()
	a.followManifests()
	if a.steps > maxSteps {
		a.findings.Unbounded = "the configuration is too involved to follow"
	}
	for _, name := range slices.Sorted(maps.Keys(a.paths)) {
		a.findings.Paths = append(a.findings.Paths, Finding{name, a.paths[name]})
	}
	return a.findings, a.err
}

// spend reports whether the analysis may go on.
func (a *analysis) spend(steps int) bool {
	if a.steps += steps; a.depth > maxDepth {
		a.steps += maxSteps
	}
	return a.steps <= maxSteps && a.err == nil
}

// site is a place in the configuration.
type site struct {
	what  string
	where hcl.Range
}

func (s site) String() string {
	if s.where.Filename == "" {
		return s.what
	}
	return fmt.Sprintf("%s in %s line %d", s.what, s.where.Filename, s.where.Start.Line)
}

func (a *analysis) unbounded(at site, why string) {
	a.findings.Unbounded = cmp.Or(a.findings.Unbounded, at.String()+" "+why)
}

// add notes a path from the top of the source, and has it laid out.
func (a *analysis) add(name string, at site) {
	switch _, known := a.paths[name]; {
	case known || a.err != nil || slices.Contains(strings.Split(path.Clean(name), "/"), ".terraform"):
	case path.Clean(name) == ".":
		a.unbounded(at, "names the top of the source")
	case len(a.paths) == maxPaths:
		a.unbounded(at, fmt.Sprintf("is past the %d paths that are followed", maxPaths))
	default:
		if a.paths[name] = at.String(); a.Need != nil {
			a.err = a.Need(name)
		}
	}
}

// isRepository errs towards yes: the same repository goes by many URLs, but keeps its name.
func (a *analysis) isRepository(address string) bool {
	name := func(url string) string {
		url, _, _ = strings.Cut(url, "?")
		if _, rest, hasScheme := strings.Cut(url, "://"); hasScheme {
			url = rest
		}
		url, _, _ = strings.Cut(url, "//")
		url = strings.TrimSuffix(strings.TrimRight(strings.ToLower(url), "/"), ".git")
		url = strings.TrimRight(url, "/")
		return url[strings.LastIndexAny(url, "/:")+1:]
	}
	if a.Repository == "" {
		return false
	}
	// The shorthands for GitHub and Bitbucket take a folder after a single slash.
	if parts := strings.Split(address, "/"); len(parts) > 3 && (parts[0] == "github.com" || parts[0] == "bitbucket.org") {
		address = parts[2]
	}
	return name(address) == name(a.Repository)
}
