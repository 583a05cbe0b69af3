package reads

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/source"
)

// These are the limits of Linux.
const maxPathLength, maxName = 4096, 255

// globbing are the characters that make a path a pattern.
const globbing = "*?[{"

// word is a part of a command, a list or a document that could be a path.
var word = regexp.MustCompile("[^\\s\"'`=:,;|&<>()\\[\\]{}]+")

type passed struct {
	text string
	use  role
}

// pass notes the paths that a value may name in a role.
func (a *analysis) pass(v value, use role, at site) {
	if use == unused {
		return
	}
	a.eachText(v, func(text string) {
		if a.passed[passed{text, use}] {
			return
		}
		if a.passed[passed{text, use}] = true; use == asPath {
			a.read(text, at)
			return
		}
		words := word.FindAllString(strings.ReplaceAll(text, "file://", " "), -1)
		a.spend(len(words) / 8)
		// A path may have spaces in it.
		if len(words) > 1 && len(text) <= maxName && !strings.ContainsAny(text, "\n\"'=") && (isPath(words[0]) && use == toProvider || isLiteral(text) && a.exists(text)) {
			a.read(text, at)
		}
		for _, each := range words {
			switch {
			case isPath(each) && (use == toProvider || isLiteral(each)):
				a.read(each, at)
			case (len(words) == 1 || use == toProgram) && isLiteral(each) && a.mayBeLeftOut(each):
				a.read(each, at)
			}
		}
	})
}

func (a *analysis) exists(text string) bool {
	name, inSource := a.fromTop(text)
	_, err := os.Lstat(filepath.Join(a.Tree, name))
	return inSource && err == nil
}

// mayBeLeftOut reports a path within the root module that may not count unless it is named.
func (a *analysis) mayBeLeftOut(text string) bool {
	return len(text) <= maxName && !path.IsAbs(text) && (source.IsDocument(text) || a.exists(text))
}

// read notes a path as the engine would be given it. One with wildcards stands for the folder that it cannot leave.
func (a *analysis) read(text string, at site) {
	if text == "" || path.IsAbs(text) && !strings.ContainsAny(text, suspect+"\x04") {
		return
	}
	name, inSource := a.fromTop(text)
	first := strings.IndexAny(name, wildcards+globbing)
	if first < 0 {
		if inSource {
			a.add(name, at)
		}
		return
	}
	dir := name[:strings.LastIndex(name[:first], "/")+1]
	rest := name[len(dir):]
	if strings.ContainsAny(rest, unknown+suspect) || dotsSegment.MatchString(rest) || strings.Contains(rest, "{") && strings.Contains(rest, "..") {
		a.unbounded(at, "has a computed path")
	} else if dir = strings.TrimSuffix(dir, "/"); inSource && filepath.IsLocal(path.Join(".", dir)) {
		a.add(path.Join(".", dir), at)
	}
}

// fromTop turns a path that starts at the root module into one that starts at the top of the source.
func (a *analysis) fromTop(text string) (name string, inSource bool) {
	text = bare(text)
	base := a.Root
	if rest, found := strings.CutPrefix(text, top); found {
		base, text = ".", strings.TrimLeft(rest, "/")
	} else if path.IsAbs(text) || strings.HasPrefix(text, "~/") || len(text) > maxPathLength || strings.Contains(text, "\x04") {
		return text, false
	}
	// Only a .. that follows a name can depend on a link.
	parts := slices.DeleteFunc(strings.Split(text, "/"), func(part string) bool { return part == "" || part == "." })
	for at := slices.Index(parts, ".."); at == 0 || at > 0 && a.isRealFolder(base, parts[:at]); at = slices.Index(parts, "..") {
		base, parts = path.Join(base, path.Join(parts[:at+1]...)), parts[at+1:]
	}
	name = strings.TrimPrefix(strings.Join(append([]string{base}, parts...), "/"), "./")
	return name, filepath.IsLocal(name)
}

// isRealFolder reports the folder of a module, to which no link leads.
func (a *analysis) isRealFolder(base string, parts []string) bool {
	return a.modules[path.Join(base, path.Join(parts...))] != nil
}

// manifests are the files by which Helm and kustomize take in other folders.
var manifests = oneOf(`Chart.yaml requirements.yaml [Kk]ustomization(\.ya?ml)?`)

// followManifests adds what the charts and kustomizations among the inputs refer to.
func (a *analysis) followManifests() {
	searched := map[string]bool{}
	for grown := true; grown && a.findings.Unbounded == ""; {
		before := len(a.paths)
		for _, name := range slices.Sorted(maps.Keys(a.paths)) {
			if !searched[name] {
				searched[name] = true
				_ = fs.WalkDir(os.DirFS(a.Tree), path.Clean(name), a.followManifest) // a path need not exist
			}
		}
		grown = len(a.paths) > before
	}
}

func (a *analysis) followManifest(name string, entry fs.DirEntry, err error) error {
	if err != nil || entry.IsDir() || !manifests(entry.Name()) {
		return err
	}
	text, _ := os.ReadFile(filepath.Join(a.Tree, name)) // the provider reports one that it cannot read
	for _, each := range word.FindAllString(literal(string(text)).texts[0], -1) {
		target := path.Join(path.Dir(name), strings.TrimPrefix(each, "//")) // of file://
		if isPath(each) && isLiteral(each) && filepath.IsLocal(target) {
			a.add(target, site{what: name})
		}
	}
	return nil
}
