package workdir

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"
)

// Adopt makes the files that a generator has written under top since a time count as the source's: all
// of them, or else only those directly in the root module, which ClearInit would remove. It leaves init's own.
func (d *Dir) Adopt(top, root string, since time.Time, all bool, initialised InitFiles) error {
	return fs.WalkDir(os.DirFS(d.Tree()), top, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && entry.Name() == dataDir {
			return cmp.Or(err, fs.SkipDir)
		}
		inRoot := path.Dir(name) == root
		if !entry.Type().IsRegular() || !all && !inRoot || inRoot && initialised.Written[entry.Name()] != nil {
			return nil
		}
		info, err := entry.Info()
		if err != nil || info.ModTime().Before(since) {
			return err
		}
		return os.Chtimes(filepath.Join(d.Tree(), name), Pristine, Pristine)
	})
}

// PoseAsRepository makes the top of the tree an empty git repository, so that a tool which asks git for the top finds it.
func (d *Dir) PoseAsRepository() error {
	git := filepath.Join(d.Tree(), ".git")
	if _, err := os.Lstat(git); err == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Join(git, "objects"), 0o755), os.MkdirAll(filepath.Join(git, "refs"), 0o755),
		os.WriteFile(filepath.Join(git, "HEAD"), []byte("ref: refs/heads/main\n"), 0o644))
}
