package source

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

// withLinks writes files, and a link for each whose content starts with an arrow.
func withLinks(t *testing.T, dir string, files testenv.Files) string {
	for name, content := range files {
		testenv.Must(t, os.RemoveAll(filepath.Join(dir, name)))
		testenv.Files{name: content}.WriteTo(t, dir)
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			testenv.Must(t, os.Remove(filepath.Join(dir, name)))
			testenv.Must(t, os.Symlink(target, filepath.Join(dir, name)))
		}
	}
	return dir
}

var monorepo = testenv.Files{
	"README.md": "", "app/main.tf": "", "app/README.md": "", "app/.github/ci.yml": "", "app/files/a": "\n", "app/inner/main.tf": "", "app/shared.tf": "->../lib/shared.tf",
	"app/loop": "->loop", "lib/shared.tf": "", "lib/other.tf": "", "live": "->envs/blue", "envs/blue/a": "", "envs/green/a": "", "envs/a": "",
	"config/a.yaml": "", "config/deep/b.yaml": "", "config/c.txt": "", "odd [1]/a*/b": "", "trailing /a": "", "!bang/#a": "",
}

func TestWhichEditsChangeASubset(t *testing.T) {
	module := Subset{Modules: []string{"app"}}
	paths := func(names ...string) Subset { return Subset{Paths: names} }
	for name, c := range map[string]struct {
		subset Subset
		edit   testenv.Files
		counts bool
	}{
		"a module's file":            {module, testenv.Files{"app/files/a": "x"}, true},
		"a new one":                  {module, testenv.Files{"app/files/new": ""}, true},
		"a link's target":            {module, testenv.Files{"lib/shared.tf": "x"}, true},
		"its neighbour":              {module, testenv.Files{"lib/other.tf": "x"}, false},
		"documents and other roots":  {module, testenv.Files{"app/README.md": "x", "app/.github/ci.yml": "x", "app/inner/main.tf": "x"}, false},
		"a document of a named path": {paths("app"), testenv.Files{"app/README.md": "x"}, true},
		"a path that appears":        {paths("config/new/d"), testenv.Files{"config/new/d": ""}, true},
		"a link on the way":          {paths("live/a"), testenv.Files{"live": "->envs/green"}, true},
		"where the system climbs to": {paths("live/../a"), testenv.Files{"envs/a": "x"}, true},
		"where the engine climbs to": {paths("live/../README.md"), testenv.Files{"README.md": "x"}, true},
		"a match":                    {Subset{Patterns: []string{"config/**/*.yaml"}}, testenv.Files{"config/deep/b.yaml": "x"}, true},
		"no match":                   {Subset{Patterns: []string{"config/**/*.yaml"}}, testenv.Files{"config/c.txt": "x"}, false},
		"in a folder that matches":   {Subset{Patterns: []string{"config"}}, testenv.Files{"config/deep/b.yaml": "x"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			folder := Folder{Path: withLinks(t, t.TempDir(), monorepo)}
			before, err := c.subset.Digest(folder)
			testenv.Must(t, err)
			withLinks(t, folder.Path, c.edit)
			after, err := c.subset.Digest(folder)
			testenv.Must(t, err)
			testenv.Equal(t, "that it counts", after != before, c.counts)
		})
	}
}

func TestASparseCheckoutGivesWhatAWholeOneWould(t *testing.T) {
	t.Parallel()
	repository, random := testenv.NewRepository(t, t.TempDir()), rand.New(rand.NewPCG(1, 2))
	withLinks(t, repository.Dir, monorepo)
	names := []string{"app", "app/files/a", "live", "live/a", "live/../a", "envs/green/../a", "config/deep", "config/new/d", "odd [1]/a*/b", "trailing /a", "!bang/#a"}
	edits := []string{"app/files/a", "lib/shared.tf", "envs/blue/a", "envs/a", "config/deep/b.yaml", "config/new/d", "odd [1]/a*/b", "trailing /a", "!bang/#a"}
	p := newPod(t)
	for round := range 24 {
		if round%6 == 0 {
			p = newPod(t)
		}
		commit := repository.Commit(testenv.Files{edits[random.IntN(len(edits))]: fmt.Sprintln(round)})
		if round%6 == 4 { // whole is a fresh clone, in which the attributes hold for every file
			commit = repository.Commit(testenv.Files{".gitattributes": []string{"* text eol=crlf", ""}[round/6%2]})
		}
		whole := filepath.Join(t.TempDir(), "clone")
		repository.Git("clone", "--quiet", ".", whole)
		subset := Subset{Paths: []string{"app/files", names[round%len(names)], names[random.IntN(len(names))]}}
		want, err := subset.Digest(Folder{Path: whole})
		testenv.Must(t, err)
		remote, err := p.open(fmt.Sprintf("git: {url: %q}", repository.Dir), nil)
		testenv.Must(t, err)
		var got string
		testenv.Must(t, remote.Use(t.Context(), commit, func(files Folder) (err error) {
			got, err = subset.Digest(files)
			return err
		}))
		testenv.Equal(t, fmt.Sprint("the digest of ", subset, " in round ", round), got, want)
	}
}

func TestOnlyWhatIsAskedForIsCheckedOutAndLaidOut(t *testing.T) {
	repository, p, tree := testenv.NewRepository(t, t.TempDir()), newPod(t), t.TempDir()
	withLinks(t, repository.Dir, monorepo)
	remote, err := p.open(fmt.Sprintf("git: {url: %q}", repository.Dir), nil)
	testenv.Must(t, err)
	into, err := os.OpenRoot(tree)
	testenv.Must(t, err)
	defer into.Close()
	layers := Layers{Remote: remote, Revision: repository.Commit(nil), Root: "live", Keys: map[string][]byte{"a": []byte("key")}}
	testenv.Must(t, layers.Use(t.Context(), func(start func(*os.Root) (Layout, error)) error {
		layout, err := start(into)
		if err != nil {
			return err
		}
		return layout.Add(Subset{Paths: []string{"envs", "app/shared.tf"}})
	}))
	var laid []string
	testenv.Must(t, fs.WalkDir(into.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			laid = append(laid, name)
		}
		return err
	}))
	testenv.Equal(t, "the tree", strings.Join(laid, " "), "app/shared.tf envs/a envs/blue/a envs/green/a lib/shared.tf live")
	key, err := into.ReadFile("live/a")
	testenv.Must(t, err)
	testenv.Equal(t, "the file under the key", string(key), "key")
	unasked, _ := filepath.Glob(filepath.Join(Dir(p.cache), "*", "config"))
	asked, _ := filepath.Glob(filepath.Join(Dir(p.cache), "*", "envs"))
	testenv.Equal(t, "the folders that are checked out", fmt.Sprint(len(asked), len(unasked)), "1 0")
}

func TestOnlyAFileThatIsThereCanBeKnownToCountWithItsModule(t *testing.T) {
	top := withLinks(t, t.TempDir(), monorepo)
	for name, want := range map[string]bool{
		"app/files/a": true, "app/files": false, "app/docs": false, "app/README.md": false, "app/inner/main.tf": false, "app": false, "lib/other.tf": false, "app/../envs/a": false,
	} {
		testenv.Equal(t, "that it counts for "+name, InModule(top, "app", name), want)
	}
}
