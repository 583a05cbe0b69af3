package source

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/bmatcuk/doublestar/v4"
)

// Footprint tells from a file's name whether a change to it could change a Subset. It is taken of the
// files before the change, and errs only towards yes.
type Footprint struct {
	// modules count without their documents and without the nested ones. wholes count with all that is in them.
	modules, nested, wholes map[string]bool
	// above are the folders on the way to any of those. One changes by becoming a link, or as a submodule.
	above    map[string]bool
	patterns []string
}

// Footprint reads names and links, and no content.
func (s Subset) Footprint(in Folder) (Footprint, error) {
	f := Footprint{modules: map[string]bool{}, nested: map[string]bool{}, wholes: map[string]bool{}, above: map[string]bool{".": true}}
	p := newPicker(in, func(File) error { return nil })
	p.trace = &f
	return f, p.subset(s)
}

// reach notes a path whether or not the source has it. A nil Footprint notes nothing.
func (f *Footprint) reach(name string, isModule bool) {
	if f == nil {
		return
	}
	if isModule {
		f.modules[name] = true
	} else {
		f.wholes[name] = true
	}
	f.pass(name)
}

func (f *Footprint) pass(name string) {
	for ; f != nil && filepath.IsLocal(name) && !f.above[name]; name = path.Dir(name) {
		f.above[name] = true
	}
}

func (f *Footprint) skip(name string) {
	if f != nil {
		f.nested[name] = true
	}
}

// match notes a pattern below the folder that its start has led to.
func (f *Footprint) match(top, pattern string) {
	if f != nil && top != "" {
		f.pass(top)
		f.patterns = append(f.patterns, path.Join(patternMeta.ReplaceAllString(top, `\$0`), pattern))
	}
}

var patternMeta = regexp.MustCompile(`[*?[\]{}\\]`)

// Touched reports whether any of these files is within it.
func (f Footprint) Touched(changed []string) bool { return slices.ContainsFunc(changed, f.covers) }

func (f Footprint) covers(name string) bool {
	if base := path.Base(name); f.above[name] || (base == ".gitattributes" || base == ".gitmodules") && f.above[path.Dir(name)] {
		return true
	}
	inModule := true
	for at := name; ; at = path.Dir(at) {
		matches := func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, at) }
		if f.wholes[at] || f.modules[at] && inModule || slices.ContainsFunc(f.patterns, matches) {
			return true
		}
		if inModule = inModule && !IsDocument(at) && !f.nested[at]; at == "." {
			return false
		}
	}
}
