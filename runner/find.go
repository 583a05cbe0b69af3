package runner

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-version"

	"github.com/tfagent/tfagent/workspace"
)

// Find returns the engine that Install would, and downloads nothing: one that is not at hand has no Path.
// If the constraint is one version and the releases cannot be listed, that version comes with the error.
func (i Installer) Find(ctx context.Context, name workspace.EngineName, constraint string) (Engine, error) {
	p := i.product(name)
	engine, chosen, err := i.choose(ctx, p, constraint)
	if chosen == nil {
		return engine, err
	}
	released, err := p.site.Versions(ctx)
	if err != nil {
		return engine, fmt.Errorf("%s is not on PATH or in the cache, and the releases cannot be listed: %w (set %s-mirror, or put %s on PATH)",
			engine, err, p.flag, p.program)
	}
	if !slices.ContainsFunc(released, chosen.Equal) {
		return Engine{}, fmt.Errorf("%s is not among the releases: correct engine.version or required_version", engine)
	}
	return engine, nil
}

// choose returns an engine that is at hand, or else one with no Path and the release to download.
func (i Installer) choose(ctx context.Context, p product, constraint string) (Engine, *version.Version, error) {
	wanted, err := parseAlternatives(p, constraint)
	if err != nil {
		return Engine{}, nil, err
	}
	for _, r := range wanted {
		if engine, found := i.onPath(ctx, r); found {
			return engine, nil, nil
		}
	}
	if engine, found := i.inCache(wanted[0]); found {
		return engine, nil, nil
	}
	return i.chooseRelease(ctx, p, wanted)
}

// chooseRelease turns to a later alternative only once the index shows that no release meets the
// first. Otherwise what other workspaces have left in the cache would decide between them.
func (i Installer) chooseRelease(ctx context.Context, p product, wanted alternatives) (Engine, *version.Version, error) {
	download := func(chosen *version.Version) (Engine, *version.Version, error) {
		return Engine{Name: p.name, Version: chosen.String()}, chosen, nil
	}
	exact := wanted[0].exact()
	if exact != nil && len(wanted) == 1 {
		return download(exact)
	}
	released, err := p.site.Versions(ctx)
	if err == nil {
		for _, r := range wanted {
			if engine, found := i.inCache(r); found {
				return engine, nil, nil
			}
			if chosen := r.newest(released); chosen != nil {
				return download(chosen)
			}
		}
	}
	switch {
	case exact != nil: // a mirror of one version needs no index
		return download(exact)
	case err != nil:
		return Engine{}, nil, fmt.Errorf("nothing on PATH or in the cache meets %s %q, and the releases cannot be listed: %w "+
			"(set %s-mirror, or put %s on PATH)", p.name, wanted[0].text, err, p.flag, p.program)
	}
	return Engine{}, nil, fmt.Errorf("no release of %s meets %s: correct %s", p.name, wanted, p.setting)
}

// onPath returns the first engine on PATH that meets the requirement.
func (i Installer) onPath(ctx context.Context, wanted requirement) (Engine, bool) {
	p := wanted.product
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, p.program)); err == nil && filepath.IsAbs(path) {
			if found, err := i.versionOf(ctx, p, path); err == nil && wanted.metBy(found) {
				return Engine{p.name, found.String(), path}, true
			}
		}
	}
	return Engine{}, false
}

// inCache returns the newest engine in the cache that meets the requirement.
func (i Installer) inCache(wanted requirement) (Engine, bool) {
	p := wanted.product
	if chosen := wanted.newest(i.cached(p)); chosen != nil {
		return Engine{p.name, chosen.String(), filepath.Join(i.dir(p), chosen.String(), p.program)}, true
	}
	return Engine{}, false
}
