package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfagent/tfagent/workspace"
)

// Layers are the places that a workspace's files come from. Any may be absent.
type Layers struct {
	Remote   Remote
	Revision string
	// Folder is laid over the root module. With no Remote, it is the source.
	Folder Folder
	// Keys are laid over the root module last.
	Keys map[string][]byte
	// Root is the root module's folder.
	Root string
}

// ErrNoFolder reports a source that lacks the root module's folder.
var ErrNoFolder = errors.New("the source has no folder")

// Layout is a tree that is being filled.
type Layout struct {
	// remote is nil if the tree has all its files already.
	remote *picker
}

// Add lays out more of the remote source.
func (l Layout) Add(s Subset) error {
	if l.remote == nil {
		return nil
	}
	return l.remote.subset(Subset{Paths: slices.Concat(s.Modules, s.Paths), Patterns: s.Patterns})
}

// Digest identifies a subset of the remote source, without what is laid over it. It is empty with no remote source.
func (l Layout) Digest(s Subset) (string, error) {
	if l.remote == nil {
		return "", nil
	}
	return s.Digest(l.remote.folder)
}

// Use calls build with a function that starts to fill a tree: with the root module of a remote source,
// and all of the other layers. build may be called again, and must then begin anew.
func (l Layers) Use(ctx context.Context, build func(fill func(*os.Root) (Layout, error)) error) error {
	if l.Remote == nil {
		return build(func(tree *os.Root) (Layout, error) {
			if l.Folder.Path != "" {
				if err := l.Folder.CopyInto(tree, "."); err != nil {
					return Layout{}, err
				}
			}
			return Layout{}, l.overlay(tree)
		})
	}
	return l.Remote.Use(ctx, l.Revision, func(files Folder) error {
		return build(func(tree *os.Root) (Layout, error) {
			layout := Layout{newPicker(files, func(file File) error {
				if file.Info.IsDir() {
					return nil
				}
				return file.placeAt(tree, file.Name)
			})}
			layout.remote.enter = func(name string) error { return tree.MkdirAll(name, 0o755) }
			if err := layout.Add(Subset{Paths: []string{l.Root}}); err != nil {
				return layout, err
			}
			return layout, l.overlay(tree)
		})
	})
}

// Complete adds the files of the remote source that a tree lacks, and gives them a time.
func (l Layers) Complete(ctx context.Context, tree *os.Root, modified time.Time) error {
	return l.Remote.Use(ctx, l.Revision, func(files Folder) error {
		return files.Walk(func(file File) error {
			if _, err := tree.Lstat(file.Name); err == nil {
				return nil
			}
			if err := file.placeAt(tree, file.Name); err != nil || file.Link != "" {
				return err
			}
			return tree.Chtimes(file.Name, modified, modified)
		})
	})
}

func (l Layers) overlay(tree *os.Root) (err error) {
	if info, err := tree.Stat(l.Root); err != nil || !info.IsDir() {
		return fmt.Errorf("%w %q: correct source.path, which is relative to the source's top and cannot follow a link out of it", ErrNoFolder, l.Root)
	}
	if l.Remote != nil && l.Folder.Path != "" {
		err = l.Folder.CopyInto(tree, l.Root)
	}
	for key, data := range l.Keys {
		err = errors.Join(err, PlaceFile(tree, path.Join(l.Root, key), 0o644, func(file io.Writer) error {
			_, err := file.Write(data)
			return err
		}))
	}
	return err
}

// Settings returns the text of the folder's workspace.yaml, or nil if it has none.
func (f Folder) Settings() ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(f.Path, workspace.FileName))
	if !errors.Is(err, fs.ErrNotExist) {
		return text, err
	}
	entries, err := os.ReadDir(f.Path)
	for _, entry := range entries {
		err = errors.Join(err, CheckSettingsName(entry.Name()))
	}
	return nil, err
}

// CheckSettingsName refuses a near miss of workspace.yaml, which would run with the default settings.
func CheckSettingsName(name string) error {
	if strings.EqualFold(name, workspace.FileName) || strings.EqualFold(name, "workspace.yml") {
		return fmt.Errorf("%s is not read as settings: rename it to %s", name, workspace.FileName)
	}
	return nil
}
