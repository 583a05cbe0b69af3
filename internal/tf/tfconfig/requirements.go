package tfconfig

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tfagent/tfagent/internal/text/digest"
)

// Requirements are the parts of a configuration that init acts on: its settings blocks, its modules and its providers.
type Requirements struct {
	// Digest is equal for configurations that init would set up alike.
	Digest string
	// Computed is set if that also depends on variables or on other files.
	Computed bool
}

// requirements collects them, as the text that they are written in.
type requirements struct {
	items    []string
	computed bool
}

var computes = regexp.MustCompile(`\b(var|local|path)\s*[.\[]|\.workspace\b|\w\s*\(`)

func (r *requirements) add(text []byte, place ...string) {
	r.items, r.computed = append(r.items, digest.New().Text(place...).Bytes(text).String()), r.computed || computes.Match(text)
}

func (r *requirements) addFile(dir, name string, file *hcl.File) {
	body, isNative := file.Body.(*hclsyntax.Body)
	if !isNative {
		r.add(file.Bytes, dir, name)
		return
	}
	for _, block := range body.Blocks {
		r.addBlock(dir, name, block, file.Bytes)
	}
}

func (r *requirements) addBlock(dir, name string, block *hclsyntax.Block, text []byte) {
	argument := func(name string) []byte {
		if attribute := block.Body.Attributes[name]; attribute != nil {
			return attribute.Expr.Range().SliceBytes(text)
		}
		return nil
	}
	label := strings.Join(block.Labels, ".")
	switch block.Type {
	case "terraform", "language":
		r.add(block.Range().SliceBytes(text), dir, name)
	case "module", "provider":
		r.add(slices.Concat(argument("source"), []byte("\n"), argument("version")), dir, name, block.Type, label)
	case "check":
		for _, inner := range block.Body.Blocks {
			r.addBlock(dir, name, inner, text)
		}
	case "variable", "locals", "output", "moved", "assert":
	default: // it needs the provider that it names, or else the one that its type starts with
		implied, _, _ := strings.Cut(label, "_")
		r.add(argument("provider"), dir, implied)
	}
}

// addBeside covers what else init reads in a root module.
func (r *requirements) addBeside(root string) {
	for _, name := range TestFiles(root) {
		text, _ := os.ReadFile(filepath.Join(root, name)) // init reports one that it cannot read
		r.items, r.computed = append(r.items, digest.Text(name, string(text))), r.computed || strings.Contains(string(text), "source")
	}
	if _, err := os.Lstat(filepath.Join(root, "terraform.d")); err == nil { // a mirror of providers
		r.computed = true
	}
}

func (r *requirements) result() Requirements {
	return Requirements{digest.Text(slices.Compact(slices.Sorted(slices.Values(r.items)))...), r.computed}
}

var testFile = regexp.MustCompile(`\.(tf|tofu)test\.(hcl|json)$`)

// TestFiles returns the tests that init reads in a root module.
func TestFiles(root string) (names []string) {
	for _, dir := range []string{".", "tests"} {
		entries, _ := os.ReadDir(filepath.Join(root, dir)) // most have none
		for _, entry := range entries {
			if testFile.MatchString(entry.Name()) {
				names = append(names, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return names
}
