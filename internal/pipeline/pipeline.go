// Package pipeline takes a configuration through the engine: Resolve, Fetch, Install, Prepare, Plan
// and Apply. Each step takes what the ones before it returned. It knows nothing of Kubernetes, of
// Leases or of whether a plan may be applied.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/tfagent/tfagent/internal/engine/providers"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/workdir"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/system/cache"
	"github.com/tfagent/tfagent/internal/system/memory"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/runner"
)

// Options are the same for every workspace of a process.
type Options struct {
	WorkDir string
	// Installer's CacheDir also keeps providers and sources.
	Installer   runner.Installer
	StopTimeout time.Duration
	// Memory is nil if nothing watches it.
	Memory *memory.Guard
}

// Console is where a run's output goes. Log redacts with Redactor, which each step tells of the secrets that it meets.
type Console struct {
	Log      *slog.Logger
	Redactor *redact.Redactor
}

// Quiet returns a Console that shows nothing.
func Quiet() Console {
	return Console{Log: slog.New(slog.DiscardHandler), Redactor: &redact.Redactor{}}
}

// Pipeline is one workspace's work folder, with what stays warm in it between runs. It makes one run at a time.
type Pipeline struct {
	options Options
	name    lifecycle.Name
	dir     *workdir.Dir
	warm    warm
	// held keeps the engine and the providers in the cache until Tidy.
	held []io.Closer
	// wrapper is the present run's. root is the root module that it has generated, if any.
	wrapper wrapper
	root    string
}

// warm is what one run leaves for the next, each part under a key of what it depends on.
type warm struct {
	treeKey, engineKey string
	tree               tree
	engine             runner.Engine
	// setUp is that of the last init, and inPlace is set while the tree has it.
	setUp   setUp
	inPlace bool
	// stamp is the tree's after init, or empty if no engine has run in it. checked is set once this
	// run has found the tree to be so.
	stamp   string
	checked bool
}

// unknownStamp is that of no tree.
const unknownStamp = "unknown"

// New returns a Pipeline. It touches no file until Open.
func New(options Options, name lifecycle.Name) *Pipeline {
	return &Pipeline{options: options, name: name, wrapper: bare{}}
}

// Scratch returns a Pipeline in a new folder, which remove deletes. The workspace's own folder may be
// in use, or hold a state that is not saved.
func Scratch(options Options, name lifecycle.Name) (p *Pipeline, remove func() error, err error) {
	if options.WorkDir, err = scratchDir(options.WorkDir, ".scratch"); err != nil {
		return nil, nil, err
	}
	p = New(options, name)
	remove = func() error { return errors.Join(p.Tidy("."), p.Close(), os.RemoveAll(options.WorkDir)) }
	if _, err := p.Open(""); err != nil {
		return nil, nil, errors.Join(err, remove())
	}
	return p, remove, nil
}

func scratchDir(in, prefix string) (dir string, err error) {
	if err = os.MkdirAll(in, 0o700); err == nil {
		dir, err = os.MkdirTemp(in, prefix)
	}
	if err != nil {
		return "", lifecycle.Fail(lifecycle.InternalError, "%w: set --work-dir to a writable folder", err)
	}
	return dir, nil
}

// Open takes the work folder for the record with this ID. It comes before every other step.
func (p *Pipeline) Open(recordID string) (dir *workdir.Dir, err error) {
	if p.dir != nil && p.dir.BelongsTo(recordID) {
		return p.dir, nil
	}
	if err = p.Close(); err == nil {
		p.dir, err = workdir.Open(p.options.WorkDir, p.name.Namespace, p.name.Workspace, recordID)
	}
	if err != nil {
		return nil, &lifecycle.Failure{Reason: lifecycle.InternalError, Err: err}
	}
	return p.dir, nil
}

// Close lets other processes use the work folder.
func (p *Pipeline) Close() error {
	dir := p.dir
	if p.dir, p.warm = nil, (warm{}); dir == nil {
		return nil
	}
	return dir.Close()
}

// Tidy ends a run: it removes the secrets that it left on disk, all but unsaved state. root is the root module.
func (p *Pipeline) Tidy(root string) error {
	for _, entry := range p.held {
		_ = entry.Close() // its lock goes with the file
	}
	p.wrapper.abort()
	root, p.wrapper, p.root = cmp.Or(p.root, root), bare{}, ""
	if p.held, p.warm.checked = nil, false; p.dir == nil {
		return nil
	}
	return p.dir.Tidy(root)
}

// Forget makes the next run start cold.
func (p *Pipeline) Forget() { p.warm = warm{} }

// Empty also removes the files that were kept warm.
func (p *Pipeline) Empty() error {
	if p.Forget(); p.dir == nil {
		return nil
	}
	return errors.Join(p.dir.Empty(), p.dir.DropModulesAside())
}

// WarmKey changes when the files that are kept warm do.
func (p *Pipeline) WarmKey() string { return p.warm.treeKey + p.warm.setUp.key }

// WarmSize measures the files that are kept warm.
func (p *Pipeline) WarmSize() int64 {
	if p.dir == nil {
		return 0
	}
	return cache.Size(p.dir.Tree())
}

// TrimCache removes the least recently used engines, providers and sources until the rest fits in limit bytes.
func TrimCache(dir string, limit int64) error {
	engines := filepath.Join(dir, "engines")
	return cache.Trim(limit, source.Dir(dir), providers.Dir(dir), setUpDir(dir),
		filepath.Join(engines, "terraform"), filepath.Join(engines, "tofu"), filepath.Join(engines, "terragrunt"))
}

// Install returns the engine that a configuration asks for, or else the version that is given.
func (p *Pipeline) Install(ctx context.Context, config Configuration, version string, log *slog.Logger) (engine runner.Engine, err error) {
	name, constraint := config.settings().Engine.Name, cmp.Or(version, config.Constraint())
	key := digest.Text(string(name), constraint)
	for tries := 0; key != p.warm.engineKey || !p.hold(ctx, p.warm.engine.Path); tries++ {
		if tries == 3 {
			return engine, fmt.Errorf("the engine %s keeps vanishing: raise --cache-limit", p.warm.engine.Path)
		}
		p.warm.engineKey = ""
		if p.warm.engine, err = p.options.Installer.Install(ctx, log, name, constraint); err != nil {
			return engine, err
		}
		p.warm.engineKey = key
	}
	return p.warm.engine, nil
}

// hold reports whether an installed program is still there. If it is in the cache, it stays there until Tidy.
func (p *Pipeline) hold(ctx context.Context, program string) bool {
	entry := filepath.Dir(program)
	if filepath.Dir(filepath.Dir(entry)) == filepath.Join(p.options.Installer.CacheDir, "engines") {
		if hold, err := cache.Hold(ctx, entry); err == nil { // nothing is removed from a cache that is read-only
			p.held = append(p.held, hold)
		}
	}
	_, err := os.Stat(program)
	return err == nil
}
