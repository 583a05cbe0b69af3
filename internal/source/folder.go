// Package source gets a workspace's files: from a folder, or from a remote source through a cache.
package source

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tfagent/tfagent/internal/text/digest"
)

// Limits on one source.
const (
	MaxFiles = 100_000
	MaxBytes = 1 << 30
)

// ErrTooLarge reports a source past the limits.
var ErrTooLarge = fmt.Errorf("the source has more than %d files or %d MiB: point it at less", MaxFiles, MaxBytes>>20)

// Folder is a tree of files that is only ever read.
type Folder struct {
	Path string
	// Skip is a top-level file to leave out.
	Skip string
	// cone is set if files are there only once they are asked for.
	cone *cone
}

// need makes sure that what the source has at and under some paths is in the folder.
func (f Folder) need(names ...string) error {
	if f.cone == nil {
		return nil
	}
	return f.cone.need(names)
}

// leavesOut reports git's and the engine's own folders, and Skip.
func (f Folder) leavesOut(name string) bool {
	base := path.Base(name)
	return base == ".git" || base == ".terraform" || base == ".terragrunt-cache" || base == "lost+found" || name == f.Skip
}

// File is one file or link in a Folder.
type File struct {
	// Name is relative to the folder, with forward slashes.
	Name string
	// Path is where to read it.
	Path string
	Info fs.FileInfo
	// Link is a symbolic link's target.
	Link string
}

// Pinned returns the folder that holds a mounted ConfigMap's files at this moment, or else the same
// folder. The kubelet swaps ..data in one step, so reading through it once gives one version.
func (f Folder) Pinned() Folder {
	if target, err := filepath.EvalSymlinks(filepath.Join(f.Path, "..data")); err == nil {
		f.Path = target
	}
	return f
}

// Walk visits every file in name order. It leaves out git's and the engine's own folders.
func (f Folder) Walk(visit func(File) error) error {
	if err := f.need("."); err != nil {
		return err
	}
	return f.walk("", f.Path, limited(visit))
}

// limited fails once it has been given more than a source may hold.
func limited(visit func(File) error) func(File) error {
	count, size := 0, int64(0)
	return func(file File) error {
		if count, size = count+1, size+file.Info.Size(); count > MaxFiles || size > MaxBytes {
			return ErrTooLarge
		}
		return visit(file)
	}
}

func (f Folder) walk(name, dir string, visit func(File) error) error {
	dir = Folder{Path: dir}.Pinned().Path
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		file := File{Name: path.Join(name, entry.Name()), Path: filepath.Join(dir, entry.Name())}
		switch {
		case f.leavesOut(file.Name):
		case entry.IsDir():
			err = f.walk(file.Name, file.Path, visit)
		case entry.Type()&fs.ModeSymlink != 0:
			err = visitLink(file, visit)
		case entry.Type().IsRegular():
			if file.Info, err = entry.Info(); err == nil {
				err = visit(file)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// LinkError reports a symbolic link that a configuration needs and that leaves its source.
type LinkError struct{ Name, Target string }

func (e *LinkError) Error() string {
	return fmt.Sprintf("%s is a link to %s, which leaves the source: copy the file in, "+
		"or point the source at a folder that holds both and set source.path", e.Name, e.Target)
}

// visitLink keeps a link that stays within the tree. Any other is left out, unless the engine would
// read it: leaving out configuration would plan to destroy what it declares.
func visitLink(file File, visit func(File) error) (err error) {
	if file.Link, err = os.Readlink(file.Path); err != nil {
		return err
	}
	if file.Info, err = os.Lstat(file.Path); err != nil {
		return err
	}
	if !filepath.IsAbs(file.Link) && filepath.IsLocal(filepath.Join(filepath.Dir(file.Name), file.Link)) {
		return visit(file)
	}
	switch path.Ext(strings.TrimSuffix(file.Name, ".json")) {
	case ".tf", ".tofu", ".tfvars", ".hcl":
		return &LinkError{Name: file.Name, Target: file.Link}
	}
	return nil
}

// Digest identifies the names, contents and executable bits of the folder's files.
func (f Folder) Digest() (string, error) {
	sum := digest.New()
	err := f.Walk(func(file File) error {
		content := sha256.New()
		if err := file.CopyTo(content); err != nil {
			return err
		}
		sum.Text(file.Name, file.Link, file.Mode().String()).Bytes(content.Sum(nil))
		return nil
	})
	return sum.String(), err
}

// Stamp changes when a file is written, added or removed. It reads no content, so it is cheap to poll.
func (f Folder) Stamp() string {
	sum := digest.New()
	err := f.Walk(func(file File) error {
		sum.Text(file.Path, fmt.Sprint(file.Info.Size(), file.Info.ModTime().UnixNano(), file.Info.Mode()))
		return nil
	})
	return sum.Text(fmt.Sprint(err)).String()
}

// Mode is the permissions of a copy. They are the same in every pod, since archives made from
// these files record them.
func (f File) Mode() fs.FileMode {
	if f.Info.Mode()&0o100 != 0 {
		return 0o755
	}
	return 0o644
}

// CopyTo writes the file's content. A link has none.
func (f File) CopyTo(to io.Writer) error {
	if f.Link != "" {
		return nil
	}
	from, err := os.Open(f.Path)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, from.Close())
}

// CopyInto copies the files into the folder dir of tree, over what is there.
func (f Folder) CopyInto(tree *os.Root, dir string) error {
	return f.Walk(func(file File) error { return file.placeAt(tree, filepath.Join(dir, file.Name)) })
}

func (f File) placeAt(tree *os.Root, name string) error {
	if f.Link != "" {
		return PlaceLink(tree, name, f.Link)
	}
	return PlaceFile(tree, name, f.Mode(), f.CopyTo)
}

// makeRoom removes what has this name, so that nothing is ever written through a link.
func makeRoom(tree *os.Root, name string) error {
	if err := tree.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return tree.RemoveAll(name)
}

// PlaceFile writes a file within tree, in place of whatever had its name.
func PlaceFile(tree *os.Root, name string, mode fs.FileMode, write func(io.Writer) error) error {
	if err := makeRoom(tree, name); err != nil {
		return err
	}
	file, err := tree.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

// PlaceLink makes a symbolic link within tree, in place of whatever had its name.
func PlaceLink(tree *os.Root, name, target string) error {
	if err := makeRoom(tree, name); err != nil {
		return err
	}
	return tree.Symlink(target, name)
}

// TopOf returns the repository that a folder is in, and the folder's path within it.
func TopOf(dir string) (top, within string, err error) {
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
