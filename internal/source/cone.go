package source

import (
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// cone is the folders that a git checkout holds, each with the files that lie directly in those above it.
// It grows as workspaces ask for more, so the rest of a large repository is on disk only as git's objects.
type cone struct {
	// dirs has "." if all is checked out.
	dirs     map[string]bool
	checkout string
	// widened counts the times that it has grown.
	widened int
	// widen checks out what has been added. It is nil while others may be reading.
	widen func() error
}

var errOutsideCone = errors.New("a path is not checked out")

func conePath(checkout string) string { return filepath.Join(checkout, ".git", "tfagent-cone") }

func readCone(checkout string) (*cone, error) {
	c := &cone{dirs: map[string]bool{}, checkout: checkout}
	text, err := os.ReadFile(conePath(checkout))
	for dir := range strings.Lines(string(text)) {
		c.dirs[strings.TrimSuffix(dir, "\n")] = true
	}
	return c, err
}

func (c *cone) covers(name string) bool {
	for !c.dirs[name] && name != "." {
		name = path.Dir(name)
	}
	return c.dirs[name]
}

// unpatterned are the characters that git's patterns would take for something else.
const unpatterned = "*?[\\\r\n"

func (c *cone) need(names []string) error {
	grown := false
	for _, name := range names {
		name = path.Clean(name)
		for strings.ContainsAny(name, unpatterned) || strings.Contains(name+"/", " /") {
			name = path.Dir(name)
		}
		if !filepath.IsLocal(name) || c.covers(name) {
			continue
		}
		if info, err := os.Lstat(filepath.Join(c.checkout, name)); err == nil && !info.IsDir() {
			continue
		}
		if c.widen == nil {
			return errOutsideCone
		}
		// Each time takes a checkout, so whoever keeps asking gets ever more at once.
		const timesPerLevel = 6
		for range c.widened / timesPerLevel {
			name = path.Dir(name)
		}
		c.dirs[name], grown = true, true
	}
	if !grown {
		return nil
	}
	c.widened++
	return c.widen()
}

// write stores the cone, and git's patterns for it.
func (c *cone) write() error {
	var listed strings.Builder
	patterns, above := "/*\n", map[string]bool{}
	dirs := slices.DeleteFunc(slices.Sorted(maps.Keys(c.dirs)), func(dir string) bool { return dir != "." && c.covers(path.Dir(dir)) })
	for _, dir := range dirs {
		listed.WriteString(dir + "\n")
		for parent := path.Dir(dir); parent != "."; parent = path.Dir(parent) {
			above[parent] = true
		}
	}
	if !c.dirs["."] {
		lines := []string{"!/*/\n"}
		for _, dir := range slices.Sorted(maps.Keys(above)) {
			lines = append(lines, "/"+dir+"/\n!/"+dir+"/*/\n")
		}
		for _, dir := range dirs {
			lines = append(lines, "/"+dir+"/\n")
		}
		patterns += strings.Join(lines, "")
	}
	info := filepath.Join(c.checkout, ".git", "info")
	return errors.Join(os.MkdirAll(info, 0o755), os.WriteFile(filepath.Join(info, "sparse-checkout"), []byte(patterns), 0o600),
		os.WriteFile(conePath(c.checkout), []byte(listed.String()), 0o600))
}
