package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-version"

	"github.com/tfagent/tfagent/internal/engine/release"
	"github.com/tfagent/tfagent/internal/system/turns"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/workspace"
)

// Engine is an installed engine.
type Engine struct {
	Name    workspace.EngineName
	Version string
	Path    string
}

func (e Engine) String() string { return string(e.Name) + " " + e.Version }

// Mirror is where an engine's releases come from. The zero Mirror is the maker's own site and key.
type Mirror struct {
	URL string
	// Key is the armoured OpenPGP public key that signs the releases.
	Key string
}

// Installer finds engines on PATH or in its cache, and downloads those that it does not find.
// Several processes may share the cache.
type Installer struct {
	CacheDir            string
	Terraform, OpenTofu Mirror
	Terragrunt          Mirror
}

// ErrUnsupported reports a constraint that only engines older than the oldest supported one meet.
var ErrUnsupported = errors.New("tfagent runs Terraform 1.0 or later and OpenTofu 1.6 or later")

// product is what differs between the engines.
type product struct {
	name    workspace.EngineName
	program string
	oldest  *version.Version
	site    release.Site
	flag    string
	// setting is what chooses its version.
	setting    string
	askVersion func(ctx context.Context, path string) (*version.Version, error)
}

func (i Installer) product(name workspace.EngineName) product {
	const setting = "engine.version or required_version"
	if name == workspace.OpenTofu {
		return product{name, "tofu", version.Must(version.NewVersion("1.6.0")), release.OpenTofu{URL: i.OpenTofu.URL, Key: i.OpenTofu.Key}, "--opentofu", setting, askVersion}
	}
	return product{name, "terraform", version.Must(version.NewVersion("1.0.0")), release.Terraform{URL: i.Terraform.URL, Key: i.Terraform.Key}, "--terraform", setting, askVersion}
}

// Install returns an engine that meets constraint, which may be empty: the first on PATH, else the
// newest in the cache, else the newest release. A download runs only once its signature and digest hold.
//
// Constraints that are joined by "||" are alternatives. An engine on PATH may meet any of them; beyond
// PATH, a later one counts only if no release meets those before it.
func (i Installer) Install(ctx context.Context, log *slog.Logger, name workspace.EngineName, constraint string) (Engine, error) {
	return i.install(ctx, log, i.product(name), constraint)
}

func (i Installer) install(ctx context.Context, log *slog.Logger, p product, constraint string) (Engine, error) {
	name := p.name
	engine, chosen, err := i.choose(ctx, p, constraint)
	if chosen == nil {
		return engine, err
	}
	log.Info("downloading the engine", "engine", name, "version", chosen)
	if err := i.download(ctx, p, chosen); err != nil {
		return Engine{}, fmt.Errorf("install %s %s: %w (check the version, %[4]s-mirror and %[4]s-key, or put %s on PATH)",
			name, chosen, err, p.flag, p.program)
	}
	return Engine{name, chosen.String(), filepath.Join(i.dir(p), chosen.String(), p.program)}, nil
}

func (i Installer) dir(p product) string { return filepath.Join(i.CacheDir, "engines", p.program) }

func (i Installer) cached(p product) (versions []*version.Version) {
	entries, _ := os.ReadDir(i.dir(p))
	for _, entry := range entries {
		found, err := version.NewVersion(entry.Name())
		if _, missing := os.Stat(filepath.Join(i.dir(p), entry.Name(), p.program)); err == nil && missing == nil {
			versions = append(versions, found)
		}
	}
	return versions
}

// download unpacks beside the cache entry and renames, so an entry is whole or absent.
func (i Installer) download(ctx context.Context, p product, wanted *version.Version) (err error) {
	if err := os.MkdirAll(i.dir(p), 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(i.dir(p), ".lock"))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return err
	}
	partial, final := filepath.Join(i.dir(p), ".partial"), filepath.Join(i.dir(p), wanted.String())
	defer func() { err = errors.Join(err, os.RemoveAll(partial), lock.Close()) }()
	if slices.ContainsFunc(i.cached(p), wanted.Equal) {
		return nil
	}
	if err := errors.Join(os.RemoveAll(final), os.RemoveAll(partial), os.Mkdir(partial, 0o755)); err != nil {
		return err
	}
	if err := p.site.Download(ctx, wanted, partial); err != nil {
		return err
	}
	// The index is unsigned and may point at another release, and a full disk cuts the file silently.
	got, err := p.askVersion(ctx, filepath.Join(partial, p.program))
	if err != nil {
		return fmt.Errorf("the downloaded program does not run, perhaps because the disk is full: %w", err)
	}
	if !got.Equal(wanted) {
		return fmt.Errorf("the mirror served version %s instead", got)
	}
	return os.Rename(partial, final)
}

// Probe learns the version of the first engine on PATH, so that a later Install need not wait for it.
func (i Installer) Probe(ctx context.Context, name workspace.EngineName) {
	if path, err := exec.LookPath(i.product(name).program); err == nil {
		_, _ = i.versionOf(ctx, i.product(name), path) // Install asks again
	}
}

// asking makes a caller wait for the answer that another is getting from the same program.
var asking turns.Keyed

// versionOf remembers each file's version, since asking costs as much as a small plan.
func (i Installer) versionOf(ctx context.Context, p product, path string) (*version.Version, error) {
	done, err := asking.Take(ctx, path, 1)
	if err != nil {
		return nil, err
	}
	defer done()
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	note := filepath.Join(i.CacheDir, "versions", digest.Text(path, fmt.Sprint(info.Size(), info.ModTime().UnixNano())))
	if text, err := os.ReadFile(note); err == nil {
		if known, err := version.NewVersion(string(text)); err == nil {
			return known, nil
		}
	}
	found, err := p.askVersion(ctx, path)
	// A small file is a version manager's shim, whose answer changes while the file does not.
	if err == nil && info.Size() > 20<<20 && os.MkdirAll(filepath.Dir(note), 0o755) == nil {
		_ = os.WriteFile(note, []byte(found.String()), 0o644)
	}
	return found, err
}

func askVersion(ctx context.Context, path string) (*version.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, path, "version", "-json")
	command.Env = slices.DeleteFunc(append(os.Environ(), "CHECKPOINT_DISABLE=1"), func(entry string) bool {
		return strings.HasPrefix(entry, "TF_") || strings.HasPrefix(entry, "TFAGENT_")
	})
	command.Dir, command.WaitDelay = "/", time.Second
	output, err := command.Output()
	if err != nil {
		return nil, err
	}
	var reply struct {
		Version string `json:"terraform_version"`
	}
	if err := json.Unmarshal(output, &reply); err != nil {
		return nil, err
	}
	return version.NewVersion(reply.Version)
}
