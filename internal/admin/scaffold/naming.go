package scaffold

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/names"
)

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// nameRoots names each folder after its whole path, so that no name changes when the repository grows.
// Folders that would share a name or a state all get a digest of their paths: if one kept the name,
// a later run could give it to another, along with the state.
func nameRoots(dirs []string, repository string) (named map[string]string, clashing []string) {
	named = map[string]string{}
	spelt, users := map[string]string{}, map[string]int{}
	for _, dir := range dirs {
		spelt[dir] = dir
		if dir == "." {
			spelt[dir] = strings.TrimSuffix(path.Base(strings.ReplaceAll(repository, ":", "/")), ".git")
		}
		spelt[dir] = strings.Trim(notInNames.ReplaceAllString(strings.ToLower(spelt[dir]), "-"), "-")
		named[dir] = spelt[dir]
		if names.CheckWorkspace(spelt[dir]) != nil || strings.ContainsFunc(dir, func(r rune) bool { return r > '~' }) {
			named[dir] = withDigest(spelt[dir], dir)
		}
		users[names.DefaultSuffix(named[dir])]++
	}
	for _, dir := range dirs {
		if users[names.DefaultSuffix(named[dir])] > 1 {
			named[dir], clashing = withDigest(spelt[dir], dir), append(clashing, dir)
		}
	}
	return named, clashing
}

// withDigest keeps the end of a long name, which tells more than its start.
func withDigest(name, dir string) string {
	const kept = 44
	for len(name) > kept {
		_, rest, hasWords := strings.Cut(name, "-")
		if name = name[:kept]; hasWords {
			name = rest
		}
	}
	name = cmp.Or(name, "root")
	if names.CheckUnreserved(name+"-x") != nil {
		name = "ws-" + name
	}
	return fmt.Sprintf("%s-x%.7s", name, digest.Text(dir)) // the letter keeps it from being a number
}
