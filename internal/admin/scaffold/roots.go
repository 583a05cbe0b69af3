package scaffold

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/engine/providers"
	"github.com/tfagent/tfagent/internal/pipeline/terragrunt"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
	"github.com/tfagent/tfagent/workspace"
)

// candidate is a folder with configuration files.
type candidate struct {
	// dir starts at the top of the repository.
	dir      string
	openTofu bool
	// config is nil if it cannot be read, and then problem says why.
	config  *tfconfig.Config
	problem error
	// files are its configuration files, and linked those of other folders that some of them are links to.
	files, linked []string
	// unit is set for a Terragrunt unit, whose configuration is not read.
	unit *terragrunt.Listing
}

func findCandidates(top, within string) (found []candidate, err error) {
	err = fs.WalkDir(os.DirFS(top), within, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if dir != within && isPassedOver(entry.Name()) {
			return fs.SkipDir
		}
		names, err := tfconfig.Files(filepath.Join(top, dir), true)
		if len(names) == 0 {
			return err
		}
		c := candidate{dir: dir, openTofu: lockedEngine(filepath.Join(top, dir)) == workspace.OpenTofu}
		c.openTofu = c.openTofu || slices.ContainsFunc(names, func(name string) bool { return path.Ext(strings.TrimSuffix(name, ".json")) == ".tofu" })
		for _, name := range names {
			name = path.Join(dir, name)
			if c.files = append(c.files, name); filepath.ToSlash(tfconfig.Physical(top, name)) != name {
				c.linked = append(c.linked, filepath.ToSlash(tfconfig.Physical(top, name)))
			}
		}
		if c.config, c.problem = tfconfig.Read(top, dir, c.openTofu); !errors.Is(c.problem, tfconfig.ErrNoFiles) {
			found = append(found, c)
		}
		return nil
	})
	return withoutIgnored(top, found), err
}

func isPassedOver(name string) bool {
	return name == ".git" || name == "node_modules" || strings.HasPrefix(name, ".terra")
}

// withoutIgnored drops the folders that no server could fetch. Outside a clone, or with no git, it drops none.
func withoutIgnored(top string, candidates []candidate) []candidate {
	listing, err := exec.Command("git", "-C", top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory").Output()
	if _, missing := os.Lstat(filepath.Join(top, ".git")); err != nil || missing != nil {
		return candidates
	}
	ignored := map[string]bool{}
	for name := range strings.SplitSeq(string(listing), "\x00") {
		ignored[strings.TrimSuffix(name, "/")] = true
	}
	return slices.DeleteFunc(candidates, func(c candidate) bool {
		return !slices.ContainsFunc(c.files, func(name string) bool {
			for name != "." && !ignored[name] {
				name = path.Dir(name)
			}
			return name == "."
		})
	})
}

// findRoots tells the root modules from those that are only there to be called. doubtful are the others that nothing calls.
func findRoots(candidates []candidate, within string) (roots []candidate, doubtful []string) {
	called, isModule, linked := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, c := range candidates {
		for _, name := range c.linked {
			linked[name] = true
		}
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
			sample = sample || slices.Contains([]string{"example", "examples", "fixtures", "testdata", "vendor"}, name) || name == ".github" || name == "tests" && dir != c.dir ||
				(name == "test" || name == "tests") && isModule[path.Dir(dir)] && !c.hasBackend()
			library = library || slices.Contains([]string{"module", "modules", "_modules"}, name) || strings.HasSuffix(name, "-modules")
		}
		onlyShared := c.dir != within && !slices.ContainsFunc(c.files, func(name string) bool { return !linked[name] })
		switch {
		case !sample && !onlyShared && (c.hasBackend() || !called[c.dir] && !library):
			roots = append(roots, c)
		case !called[c.dir]:
			doubtful = append(doubtful, c.dir)
		}
	}
	return roots, doubtful
}

func (c candidate) hasBackend() bool { return c.config != nil && c.config.Backend.Type != "" }

// lockedEngine is the engine whose registry a folder's lock file names, or "".
func lockedEngine(dir string) workspace.EngineName {
	lockFile, _ := os.ReadFile(filepath.Join(dir, providers.LockFile)) // many have none
	switch text := string(lockFile); {
	case strings.Contains(text, `"registry.opentofu.org/`):
		return workspace.OpenTofu
	case strings.Contains(text, `"registry.terraform.io/`):
		return workspace.Terraform
	}
	return ""
}
