package scaffold

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/engine/providers"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
)

// candidate is a folder with configuration files.
type candidate struct {
	// dir starts at the top of the repository.
	dir      string
	openTofu bool
	// config is nil if it cannot be read, and then problem says why.
	config  *tfconfig.Config
	problem error
}

// topOf returns the repository that a folder is in, and the folder's path within it.
func topOf(dir string) (top, within string, err error) {
	if dir, err = filepath.Abs(dir); err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	for top = dir; err == nil; top = filepath.Dir(top) {
		if _, missing := os.Lstat(filepath.Join(top, ".git")); missing == nil {
			within, err = filepath.Rel(top, dir)
			return top, filepath.ToSlash(within), err
		} else if top == filepath.Dir(top) {
			break
		}
	}
	return dir, ".", err
}

func findCandidates(top, within string) (found []candidate, err error) {
	err = fs.WalkDir(os.DirFS(top), within, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if name := entry.Name(); dir != within && (name == ".git" || name == "node_modules" || strings.HasPrefix(name, ".terra")) {
			return fs.SkipDir
		}
		names, err := tfconfig.Files(filepath.Join(top, dir), true)
		if len(names) == 0 {
			return err
		}
		lockFile, _ := os.ReadFile(filepath.Join(top, dir, providers.LockFile)) // many have none
		c := candidate{dir: dir, openTofu: strings.Contains(string(lockFile), `"registry.opentofu.org/`)}
		c.openTofu = c.openTofu || slices.ContainsFunc(names, func(name string) bool { return path.Ext(strings.TrimSuffix(name, ".json")) == ".tofu" })
		if c.config, c.problem = tfconfig.Read(top, dir, c.openTofu); !errors.Is(c.problem, tfconfig.ErrNoFiles) {
			found = append(found, c)
		}
		return nil
	})
	return found, err
}

// findRoots tells the root modules from those that are only there to be called. doubtful are the others that nothing calls.
func findRoots(candidates []candidate, within string) (roots []candidate, doubtful []string) {
	called, isModule := map[string]bool{}, map[string]bool{}
	for _, c := range candidates {
		if isModule[c.dir] = true; c.config != nil {
			for _, dir := range c.config.ModuleDirs[1:] {
				called[filepath.ToSlash(dir)] = true
			}
		}
	}
	for _, c := range candidates {
		sample, library := false, false
		for dir := c.dir; dir != within && dir != "."; dir = path.Dir(dir) {
			name := strings.ToLower(path.Base(dir))
			sample = sample || slices.Contains([]string{"example", "examples", "fixtures", "testdata"}, name) || name == "tests" && dir != c.dir ||
				(name == "test" || name == "tests") && isModule[path.Dir(dir)] && !c.hasBackend()
			library = library || slices.Contains([]string{"module", "modules", "_modules"}, name) || strings.HasSuffix(name, "-modules")
		}
		switch {
		case !sample && (c.hasBackend() || !called[c.dir] && !library):
			roots = append(roots, c)
		case !called[c.dir]:
			doubtful = append(doubtful, c.dir)
		}
	}
	return roots, doubtful
}

func (c candidate) hasBackend() bool { return c.config != nil && c.config.Backend.Type != "" }
