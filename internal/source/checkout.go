package source

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/tfagent/tfagent/internal/system/stall"
)

// checkout is the one work tree that all the workspaces of a repository share.
type checkout struct {
	git *git
	dir string
}

// stamp names the commit that is checked out, and is absent while git works.
func (c checkout) stamp() string { return filepath.Join(c.dir, ".git", "tfagent-checkout") }

func (g *git) cacheKey() string {
	if keepsPointers(g.options.Env) {
		return "sparse git with LFS pointers " + g.URL + string(g.use)
	}
	return "sparse git " + g.URL + string(g.use) // an earlier release would take part of a checkout for all of it
}

// Use lets any number read at once, and has the checkout alone only to change it.
func (g *git) Use(ctx context.Context, commit string, read func(Folder) error) error {
	if err := g.verify(ctx, commit); err != nil {
		return err
	}
	key := g.cacheKey()
	err := sharingEntry(ctx, g.options.CacheDir, key, func(dir string) error {
		current, _ := os.ReadFile(checkout{g, dir}.stamp())
		held, err := readCone(dir)
		if err != nil || string(current) != commit {
			return errOutsideCone
		}
		return read(Folder{Path: dir, cone: held})
	})
	if !errors.Is(err, errOutsideCone) {
		return err
	}
	return withEntry(ctx, g.options.CacheDir, key, func(dir string) error {
		c := checkout{g, dir}
		held, err := c.moveTo(ctx, commit)
		if err != nil {
			return err
		}
		held.widen = func() error { return c.update(ctx, commit, held) }
		return read(Folder{Path: dir, cone: held})
	})
}

// withObjects has the repository alone, for work that leaves the work tree as it is.
func (g *git) withObjects(ctx context.Context, work func(dir string) error) error {
	return withEntry(ctx, g.options.CacheDir, g.cacheKey(), func(dir string) error {
		c := checkout{g, dir}
		current, _, err := c.open(ctx)
		if err != nil {
			return err
		}
		return c.unstamped(ctx, current, func() error { return work(dir) })
	})
}

// open returns the commit that is checked out, if any, and its cone.
func (c checkout) open(ctx context.Context) (current string, held *cone, err error) {
	stamp, stampErr := os.ReadFile(c.stamp())
	if held, err = readCone(c.dir); stampErr == nil && err == nil {
		return string(stamp), held, nil
	}
	held = &cone{dirs: map[string]bool{}, checkout: c.dir}
	return "", held, c.create(ctx, held) // a git that was killed leaves lock files
}

// unstamped puts the stamp back after work, unless git was killed.
func (c checkout) unstamped(ctx context.Context, current string, work func() error) error {
	err := os.RemoveAll(c.stamp())
	if err == nil {
		err = work()
	}
	if err != nil && (ctx.Err() != nil || stall.Is(err)) {
		return err
	}
	return errors.Join(err, os.WriteFile(c.stamp(), []byte(current), 0o600))
}

func (c checkout) moveTo(ctx context.Context, commit string) (*cone, error) {
	current, held, err := c.open(ctx)
	if err != nil || current == commit {
		return held, err
	}
	obtain := func() error { return c.git.fetch(ctx, c.dir, commit) }
	if c.git.merge != (Merge{}) { // the cache may have been trimmed since it was made
		obtain = func() error {
			_, err := c.git.mergeIn(ctx, c.dir, c.git.merge)
			return err
		}
	}
	if err := c.unstamped(ctx, current, obtain); err != nil {
		return nil, err
	}
	if current != "" && c.attributesDiffer(ctx, current, commit) { // without an index, git writes every file anew
		if err := errors.Join(os.RemoveAll(c.stamp()), os.RemoveAll(filepath.Join(c.dir, ".git", "index"))); err != nil {
			return nil, err
		}
	}
	return held, c.update(ctx, commit, held)
}

// attributesDiffer reports commits under which the same content may be checked out otherwise, as with other line endings.
func (c checkout) attributesDiffer(ctx context.Context, from, to string) bool {
	changed, err := c.git.run(ctx, c.dir, "diff-tree", "-r", "--name-only", "-z", from, to)
	return err != nil || strings.Contains(changed, ".gitattributes\x00")
}

func (c checkout) create(ctx context.Context, empty *cone) error {
	if err := os.RemoveAll(c.dir); err != nil {
		return err
	}
	if _, err := c.git.run(ctx, filepath.Dir(c.dir), "init", "--quiet", "--template=", c.dir); err != nil {
		return err
	}
	config, err := os.OpenFile(filepath.Join(c.dir, ".git", "config"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = config.WriteString("[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = true\n")
	return errors.Join(err, config.Close(), empty.write())
}

// update makes the work tree hold a commit's files within a cone.
func (c checkout) update(ctx context.Context, commit string, within *cone) error {
	if err := errors.Join(os.RemoveAll(c.stamp()), within.write()); err != nil {
		return err
	}
	if err := c.runEach(ctx, []string{"checkout", "--quiet", "--force", "--detach", commit}, []string{"clean", "--quiet", "-ffdx"}); err != nil {
		return err
	}
	_, err := os.Lstat(filepath.Join(c.dir, ".gitmodules"))
	hasSubmodules := err == nil
	if !within.covers(".") {
		// git fetches all submodules and git-lfs all objects, whatever the cone.
		if withLFS, err := repositoriesWithLFS(c.dir); err != nil {
			return err
		} else if hasSubmodules || len(withLFS) > 0 {
			within.dirs["."] = true
			return c.update(ctx, commit, within)
		}
	}
	if hasSubmodules {
		if err := c.runEach(ctx, []string{"submodule", "--quiet", "sync", "--recursive"},
			[]string{"submodule", "--quiet", "update", "--init", "--recursive", "--force", "--checkout", "--depth=1"}); err != nil {
			return err
		}
	}
	if err := c.git.replacePointers(ctx, c.dir); err != nil {
		return err
	}
	return os.WriteFile(c.stamp(), []byte(commit), 0o600)
}

func (c checkout) runEach(ctx context.Context, steps ...[]string) error {
	for _, arguments := range steps {
		if _, err := c.git.run(ctx, c.dir, arguments...); err != nil {
			return err
		}
	}
	return nil
}
