package source

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

func footprintOf(t *testing.T, subset Subset, dir string) Footprint {
	footprint, err := subset.Footprint(Folder{Path: dir})
	testenv.Must(t, err)
	return footprint
}

func TestAFootprintCoversWhatASubsetReadsAndLittleElse(t *testing.T) {
	subset := Subset{Modules: []string{"app", "new/root"}, Paths: []string{"live/a", "later/file"}, Patterns: []string{"config/**/*.yaml"}}
	footprint := footprintOf(t, subset, withLinks(t, t.TempDir(), monorepo))
	for want, names := range map[bool][]string{
		true: {
			"app/main.tf", "app/new.tf", "app/files/b", "lib/shared.tf", "lib", "live", "envs/blue/a", "later/file", "later", "new/root/README.md",
			"config/new/c.yaml", "config/d.yaml/within", ".gitattributes", "envs/.gitattributes", ".gitmodules",
		},
		false: {"README.md", "app/README.md", "app/.github/ci.yml", "app/inner/main.tf", "lib/other.tf", "envs/green/a", "later/other", "config/c.txt", "apps/main.tf", "new/other/main.tf"},
	} {
		for _, name := range names {
			testenv.Equal(t, "whether "+name+" touches it", footprint.Touched([]string{name}), want)
		}
	}
}

func TestNoEditThatChangesASubsetIsOutsideItsFootprint(t *testing.T) {
	places := []string{"a", "b", "a/x", "a/y", "b/x", "a/x/m.tf", "a/m.tf", "b/m.tf", "a/r.md", "b/x/f.yaml", "a/y/f.yaml", "l", "b/l"}
	changed := 0
	for seed := range uint64(testenv.Size(300, 3000)) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func() string { return places[random.IntN(len(places))] }
		dir := t.TempDir()
		edit := func() {
			name := filepath.Join(dir, pick())
			if os.MkdirAll(filepath.Dir(name), 0o755) != nil || os.RemoveAll(name) != nil {
				return // a file or a dead link is in the way
			}
			if target, _ := filepath.Rel(filepath.Dir(name), filepath.Join(dir, pick())); random.IntN(4) == 0 {
				_ = os.Symlink(target, name)
			} else if random.IntN(4) > 0 {
				_ = os.WriteFile(name, fmt.Append(nil, random.Int()), 0o644)
			}
		}
		contents := func() map[string]string {
			all := map[string]string{}
			_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, _ error) error {
				if target, err := os.Readlink(name); err == nil {
					all[name[len(dir)+1:]] = "->" + target
				} else if !entry.IsDir() {
					all[name[len(dir)+1:]] = readText(name)
				}
				return nil
			})
			return all
		}
		for range 8 {
			edit()
		}
		subset := Subset{Modules: []string{[]string{"a", "b", "l"}[random.IntN(3)]}, Paths: []string{pick()}, Patterns: []string{[]string{"b", "l"}[random.IntN(2)] + "/*/*.yaml"}}
		before, err := subset.Digest(Folder{Path: dir})
		if err != nil { // a link leaves the source
			continue
		}
		footprint, was := footprintOf(t, subset, dir), contents()
		edit()
		is, differing := contents(), []string{}
		for _, name := range slices.Concat(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(is))) {
			if was[name] != is[name] {
				differing = append(differing, name)
			}
		}
		// A folder that stops or starts being a module is told of by the module that calls it.
		nests := slices.ContainsFunc(differing, func(name string) bool { return name == "a/x/m.tf" })
		if after, _ := subset.Digest(Folder{Path: dir}); after != before && len(differing) > 0 && !nests {
			if changed++; !footprint.Touched(differing) {
				t.Fatalf("seed %d: %v changes %v of %v, and is outside its footprint", seed, differing, subset, was)
			}
		}
	}
	testenv.Equal(t, "that enough edits have changed a subset", changed > 30, true)
}
