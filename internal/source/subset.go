package source

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tfagent/tfagent/internal/text/digest"
)

// Subset is a part of a source, with the targets of its links. Its paths start at the top, and need not exist.
type Subset struct {
	// Modules are folders that count without their documents and the other modules below them.
	Modules []string
	// Paths are files, and folders that count with all that is in them.
	Paths []string
	// Patterns are globs, in which ** stands for any number of folders.
	Patterns []string
}

// Digest identifies the names, contents and executable bits of a subset's files.
func (s Subset) Digest(of Folder) (string, error) {
	sum := digest.New()
	p := newPicker(of, func(file File) error {
		content := sha256.New()
		if !file.Info.IsDir() {
			if err := file.CopyTo(content); err != nil {
				return err
			}
		}
		sum.Text(file.Name, file.Link, file.Mode().String()).Bytes(content.Sum(nil))
		return nil
	})
	err := p.subset(s)
	return sum.String(), err
}

// Empty reports a subset that has no file.
func (s Subset) Empty(in Folder) bool {
	return newPicker(in, func(File) error { return fs.ErrExist }).subset(s) == nil
}

// Links returns the targets of the links in a subset, by name.
func (s Subset) Links(in Folder) (map[string]string, error) {
	links := map[string]string{}
	err := newPicker(in, func(file File) error {
		if file.Link != "" {
			links[file.Name] = path.Join(path.Dir(file.Name), file.Link)
		}
		return nil
	}).subset(s)
	return links, err
}

// IsDocument reports a name in a module's folder that is there for people or for a forge.
func IsDocument(name string) bool {
	return strings.EqualFold(path.Ext(name), ".md") || path.Base(name) == ".github"
}

// InModule reports a file that counts as a part of a module.
func InModule(top, module, name string) bool {
	rest, within := strings.CutPrefix(name, strings.TrimPrefix(module+"/", "./"))
	within = within && filepath.IsLocal(rest) && rest == path.Clean(rest)
	for ; within && rest != "."; rest = path.Dir(rest) {
		info, err := os.Lstat(filepath.Join(top, module, rest))
		if err != nil || IsDocument(rest) || info.IsDir() && (path.Join(module, rest) == name || hasConfiguration(filepath.Join(top, module, rest))) {
			return false
		}
	}
	return within && name != module
}

// picker visits parts of a folder, and each file once.
type picker struct {
	folder Folder
	visit  func(File) error
	// enter, if set, is told of each folder on the way to a path.
	enter func(name string) error
	// seen has the files that were visited, and the folders that were visited whole.
	seen map[string]bool
	// trace, if set, is told of every name that the outcome rests on.
	trace *Footprint
}

func newPicker(folder Folder, visit func(File) error) *picker {
	return &picker{folder: folder, visit: limited(visit), seen: map[string]bool{}}
}

func (p *picker) subset(s Subset) error {
	wanted := slices.Concat(s.Modules, s.Paths)
	for _, pattern := range s.Patterns {
		base, _ := doublestar.SplitPattern(pattern)
		wanted = append(wanted, base)
	}
	err := p.folder.need(wanted...) // in one go
	for _, name := range s.Modules {
		if err == nil {
			err = p.path(name, true)
		}
	}
	for _, name := range s.Paths {
		if err == nil {
			err = p.path(name, false)
		}
	}
	for _, pattern := range s.Patterns {
		if err == nil {
			err = p.pattern(pattern)
		}
	}
	return err
}

// path visits what a name leads to. The engine drops "dir/.." from a path, and the system follows dir, so both count.
func (p *picker) path(name string, isModule bool) error {
	for _, spelling := range slices.Compact([]string{name, path.Clean(name)}) {
		file, err := p.resolve(spelling)
		if file.Name != "" {
			p.trace.reach(file.Name, isModule && file.Info != nil)
		}
		switch {
		case err != nil || file.Info == nil:
		case file.Info.IsDir():
			err = p.folderAt(file.Name, isModule)
		default:
			err = p.once(file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *picker) once(file File) error {
	if p.seen[file.Name] {
		return nil
	}
	p.seen[file.Name] = !file.Info.IsDir()
	return p.visit(file)
}

// stat returns a file with no Info if the source has none of that name.
func (p *picker) stat(name string) File {
	file := File{Name: name, Path: filepath.Join(p.folder.Path, name)}
	info, err := os.Lstat(file.Path)
	if name == "." { // the top itself may be a link
		info, err = os.Stat(file.Path)
	}
	if err == nil && !p.folder.leavesOut(name) && info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) == 0 {
		file.Info = info
	}
	return file
}

// resolve follows a path as the system would, and visits the links on the way.
func (p *picker) resolve(name string) (file File, err error) {
	const mostLinks = 40
	file = p.stat(".")
	for left, links := strings.Split(name, "/"), 0; len(left) > 0 && file.Info != nil && err == nil; {
		if !file.Info.IsDir() || left[0] == ".." && file.Name == "." || links > mostLinks {
			return File{}, nil
		}
		ahead := left
		if up := slices.Index(left, ".."); up >= 0 {
			ahead = left[:up]
		}
		if len(ahead) > 0 {
			if err := p.folder.need(path.Join(file.Name, path.Join(ahead...))); err != nil {
				return File{}, err
			}
		}
		dir := file
		file, left = p.stat(path.Join(dir.Name, left[0])), left[1:]
		switch p.trace.pass(file.Name); {
		case file.Info == nil && !slices.Contains(left, ".."):
			file.Name = path.Join(file.Name, path.Join(left...))
		case file.Info == nil:
		case file.Info.Mode()&fs.ModeSymlink != 0:
			var target string
			if target, err = p.link(file); target == "" {
				return File{}, err
			}
			file, left, links = dir, slices.Concat(strings.Split(target, "/"), left), links+1
		case file.Info.IsDir() && len(ahead) == 1 && len(left) > 0: // the path climbs out of it again, so it must be there
			err = errors.Join(p.entering(file.Name), p.once(file))
		case file.Info.IsDir():
			err = p.entering(file.Name)
		}
	}
	return file, err
}

func (p *picker) entering(name string) error {
	if p.enter == nil {
		return nil
	}
	return p.enter(name)
}

// link visits a link and returns its target, unless that is outside the source.
func (p *picker) link(file File) (target string, err error) {
	err = visitLink(file, func(link File) error {
		target = link.Link
		return p.once(link)
	})
	return target, err
}

func (p *picker) folderAt(name string, isModule bool) error {
	if p.seen[name] {
		return nil
	}
	p.seen[name] = !isModule
	if err := p.folder.need(name); err != nil {
		return err
	}
	entries, err := os.ReadDir(filepath.Join(p.folder.Path, name))
	for _, entry := range entries {
		file := p.stat(path.Join(name, entry.Name()))
		switch {
		case err != nil || file.Info == nil:
		case isModule && (IsDocument(file.Name) || entry.IsDir() && hasConfiguration(file.Path)):
			p.trace.skip(file.Name)
		case entry.IsDir():
			err = p.folderAt(file.Name, isModule)
		case entry.Type().IsRegular():
			err = p.once(file)
		default:
			err = p.path(file.Name, false)
		}
	}
	return err
}

func (p *picker) pattern(pattern string) error {
	base, rest := doublestar.SplitPattern(pattern)
	top, err := p.resolve(base)
	p.trace.match(top.Name, rest)
	if err != nil || top.Info == nil || !top.Info.IsDir() {
		return err
	}
	if err := p.folder.need(top.Name); err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(top.Path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && name != "." && doublestar.MatchUnvalidated(rest, name) {
			err = p.path(path.Join(top.Name, name), false)
		}
		if err == nil && entry.IsDir() && name != "." && p.folder.leavesOut(name) {
			return fs.SkipDir
		}
		return err
	})
}
