// Package workdir is one workspace's folder on disk: the tree that the engine works in, private
// files beside it, and any state that is not yet saved.
package workdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/tfagent/tfagent/internal/text/digest"
)

// Dir is a folder that no other process uses while it is open.
type Dir struct {
	path string
	lock *flock.Flock
}

// Open takes a workspace's folder under base. If another process has it, or it holds unsaved state
// of another record than recordID, such as one in another cluster, Open takes a sibling.
func Open(base, namespace, name, recordID string) (*Dir, error) {
	for slot := 1; ; slot++ {
		d := sibling(base, namespace, name, slot)
		if err := os.MkdirAll(d.path, 0o700); err != nil {
			return nil, fmt.Errorf("%w: set --work-dir to a writable folder", err)
		}
		d.lock = flock.New(d.join("lock"))
		if locked, err := d.lock.TryLock(); err != nil {
			return nil, err
		} else if !locked {
			continue
		}
		if d.BelongsTo(recordID) {
			return d, nil
		}
		if err := d.Close(); err != nil {
			return nil, err
		}
	}
}

func sibling(base, namespace, name string, slot int) *Dir {
	d := &Dir{path: filepath.Join(base, namespace, name)}
	if slot > 1 {
		d.path += fmt.Sprintf(".%d", slot)
	}
	return d
}

// Close lets other processes use the folder.
func (d *Dir) Close() error { return d.lock.Close() }

func (d *Dir) join(names ...string) string {
	return filepath.Join(append([]string{d.path}, names...)...)
}

// Tree is the top of the configuration's files.
func (d *Dir) Tree() string { return d.join("tree") }

// Private returns a folder for credentials, variables and plans, which Tidy empties.
func (d *Dir) Private() (string, error) {
	return d.join("private"), os.MkdirAll(d.join("private"), 0o700)
}

// strays are the names of what a configuration has written beside the tree, through a path such as ../build.zip.
func (d *Dir) strays() (names []string) {
	entries, _ := os.ReadDir(d.path) // Open has made it
	for _, entry := range entries {
		if name := entry.Name(); !slices.Contains([]string{"lock", "tree", "private", "providers", modulesAside}, name) && !strings.Contains(name, "unsaved") {
			names = append(names, name)
		}
	}
	return names
}

// The files of a root module in which the engine keeps state.
var stateFiles = []string{"terraform.tfstate", "terraform.tfstate.backup", "terraform.tfstate.d", "errored.tfstate", ".terraform.tfstate.lock.info"}

// The entries of .terraform that init makes from the lock file and the backend block.
var setUpByInit = []string{"providers", "terraform.tfstate", "environment", "plugin_path"}

// Stamp changes when anything in the tree is written, added or removed, but for a root module's state
// and what init sets up again. It reads no content.
func (d *Dir) Stamp(root string) string {
	sum, bundle := digest.New(), Bundle{Root: root}
	err := fs.WalkDir(os.DirFS(d.Tree()), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case bundle.leftOut(name) && entry.IsDir():
			return fs.SkipDir
		case bundle.leftOut(name):
			return nil
		case entry.IsDir():
			sum.Text(name)
			return nil
		}
		info, err := entry.Info()
		if err == nil {
			sum.Text(name, fmt.Sprint(info.Size(), info.ModTime().UnixNano(), info.Mode()))
		}
		return err
	})
	return sum.Text(fmt.Sprint(err)).Text(d.strays()...).String()
}

// OldLockFileDir is where an earlier release kept the lock file that init had generated.
func (d *Dir) OldLockFileDir(engine string) string { return d.join("providers", engine) }

// ClearState removes the state files from a root module, after rescuing any that is unsaved.
func (d *Dir) ClearState(root string) error {
	if err := d.rescue(); err != nil {
		return err
	}
	var err error
	for _, name := range stateFiles {
		err = errors.Join(err, os.RemoveAll(filepath.Join(d.Tree(), root, name)))
	}
	return err
}

// Tidy removes the secrets that a run has left on disk, all but unsaved state.
func (d *Dir) Tidy(root string) error {
	return errors.Join(d.ClearState(root), os.RemoveAll(d.join("private")), os.RemoveAll(filepath.Join(d.Tree(), root, ".terraform", "terraform.tfstate")))
}

// Pristine is the time of every file of a fresh tree. It tells them from what the engine writes later, and
// makes an archive of them the same in every pod.
var Pristine = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Rebuild replaces the tree with what fill writes.
func (d *Dir) Rebuild(fill func(*os.Root) error) error {
	if err := d.Empty(); err != nil {
		return err
	}
	if err := os.Mkdir(d.Tree(), 0o755); err != nil {
		return err
	}
	if err := d.Edit(fill); err != nil {
		return err
	}
	return filepath.WalkDir(d.Tree(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return os.Chtimes(path, Pristine, Pristine)
	})
}

// Edit opens the tree so that nothing can be written outside it.
func (d *Dir) Edit(edit func(*os.Root) error) error {
	tree, err := os.OpenRoot(d.Tree())
	if err != nil {
		return err
	}
	defer tree.Close()
	return edit(tree)
}

// Empty removes the tree and what was written beside it, but no unsaved state.
func (d *Dir) Empty() error {
	if err := d.rescue(); err != nil {
		return err
	}
	err := removeTree(d.Tree())
	for _, name := range d.strays() {
		err = errors.Join(err, removeTree(d.join(name)))
	}
	return err
}

// removeTree also removes the read-only folders that a provisioner may have made.
func removeTree(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}
