package workdir

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tfagent/tfagent/internal/source"
)

const (
	dataDir       = ".terraform"
	backendRecord = dataDir + "/terraform.tfstate"
	modulesDir    = dataDir + "/modules"
	manifest      = modulesDir + "/modules.json"
	// modulesAside is beside the tree, and holds the fetched modules while that is rebuilt.
	modulesAside = "fetched-modules"
)

// InitFiles are what init has written in a root module, but for the modules that it has fetched.
type InitFiles struct {
	// Written are contents, and Links the targets of the providers. Their names start at the root module.
	Written map[string][]byte `json:"written"`
	Links   map[string]string `json:"links,omitempty"`
	// Modes are those of Written, since an archive of the root module records them.
	Modes map[string]fs.FileMode `json:"modes"`
	// Rooted is set if a provider lies in the tree, and so goes with it.
	Rooted bool `json:"-"`
}

// writtenIn lists the files directly in a root module that are neither the source's nor state.
func (d *Dir) writtenIn(root string) (names []string, err error) {
	entries, err := os.ReadDir(filepath.Join(d.Tree(), root))
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && info.Mode().IsRegular() && !info.ModTime().Equal(Pristine) && !(Bundle{Root: "."}).leftOut(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// ReadInit returns what init has just written.
func (d *Dir) ReadInit(root string) (InitFiles, error) {
	dir, files := filepath.Join(d.Tree(), root), InitFiles{Written: map[string][]byte{}, Links: map[string]string{}, Modes: map[string]fs.FileMode{}}
	names, err := d.writtenIn(root)
	for _, name := range append(names, backendRecord, manifest, dataDir+"/environment", dataDir+"/plugin_path") {
		if info, missing := os.Stat(filepath.Join(dir, name)); missing == nil && err == nil {
			files.Modes[name] = info.Mode().Perm()
			files.Written[name], err = os.ReadFile(filepath.Join(dir, name))
		}
	}
	packages, _ := fs.Glob(os.DirFS(dir), dataDir+"/providers/*/*/*/*/*") // the pattern is sound
	for _, name := range packages {
		if target, _ := os.Readlink(filepath.Join(dir, name)); filepath.IsAbs(target) && !strings.HasPrefix(target, d.path+string(filepath.Separator)) {
			files.Links[name] = target
		} else if path.Ext(name) != ".lock" {
			files.Rooted = true
		}
	}
	return files, err
}

// ClearInit takes a root module back to before any init, but for its lock file. The fetched modules are set aside.
func (d *Dir) ClearInit(root string) error {
	d.SetModulesAside(root)
	names, err := d.writtenIn(root)
	for _, name := range append(names, dataDir) {
		err = errors.Join(err, removeTree(filepath.Join(d.Tree(), root, name)))
	}
	return err
}

var errNoProvider = errors.New("a provider has gone")

// PlaceInit writes all of an init's files.
func (d *Dir) PlaceInit(root string, files InitFiles) error {
	return d.placeInit(root, files, func(string) bool { return true })
}

// PlaceInitData writes those that a saved plan lacks.
func (d *Dir) PlaceInitData(root string, files InitFiles) error {
	return d.placeInit(root, files, func(name string) bool { return path.Dir(name) == dataDir })
}

// PlaceBackendRecord writes the one that Tidy removes.
func (d *Dir) PlaceBackendRecord(root string, files InitFiles) error {
	return d.placeInit(root, InitFiles{Written: files.Written, Modes: files.Modes}, func(name string) bool { return name == backendRecord })
}

func (d *Dir) placeInit(root string, files InitFiles, wanted func(name string) bool) error {
	if files.Rooted {
		return errNoProvider
	}
	return d.Edit(func(tree *os.Root) (err error) {
		for name, target := range files.Links {
			if _, err := os.Stat(target); err != nil {
				return errNoProvider
			}
			err = errors.Join(err, source.PlaceLink(tree, path.Join(root, name), target))
		}
		for name, data := range files.Written {
			if wanted(name) {
				err = errors.Join(err, source.PlaceFile(tree, path.Join(root, name), files.Modes[name], func(to io.Writer) error {
					_, err := to.Write(data)
					return err
				}))
			}
		}
		return err
	})
}

// SetModulesAside keeps a root module's fetched modules through a Rebuild. If that fails, init fetches them again.
func (d *Dir) SetModulesAside(root string) {
	modules := filepath.Join(d.Tree(), root, modulesDir)
	if _, err := os.Lstat(modules); err == nil && removeTree(d.join(modulesAside)) == nil {
		_ = os.Rename(modules, d.join(modulesAside))
	}
}

// TakeModulesBack reports whether those that were set aside are in place again, with this FetchedDigest.
func (d *Dir) TakeModulesBack(root, fetched string) bool {
	modules := filepath.Join(d.Tree(), root, modulesDir)
	if os.MkdirAll(filepath.Dir(modules), 0o755) != nil || os.Rename(d.join(modulesAside), modules) != nil {
		return false
	}
	found, err := d.FetchedDigest(root)
	return err == nil && found == fetched
}

// DropModulesAside frees their room.
func (d *Dir) DropModulesAside() error { return removeTree(d.join(modulesAside)) }

// FetchedDigest identifies all that is in a root module's folder of modules. It is empty if there is none.
func (d *Dir) FetchedDigest(root string) (string, error) {
	modules := filepath.Join(root, modulesDir)
	if _, err := os.Lstat(filepath.Join(d.Tree(), modules)); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return digestWithout(".git", d.Tree(), []string{modules})
}
