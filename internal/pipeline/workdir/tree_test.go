package workdir_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/tfagent/tfagent/internal/pipeline/workdir"
	"github.com/tfagent/tfagent/internal/testenv"
)

func digestOf(t *testing.T, dir *workdir.Dir, paths ...string) string {
	sum, err := workdir.Digest(dir.Tree(), paths)
	testenv.Must(t, err)
	return sum
}

func TestTheDigestMovesWithWhatThePathsReachAndNothingElse(t *testing.T) {
	outside := testenv.Files{"file": "a"}.WriteTo(t, t.TempDir())
	source := testenv.Files{
		"root/main.tf": "a", "root/linked.tf": "-> ../shared/a.tf", "root/loop": "-> .", "root/broken": "-> ../later", "root/out": "-> " + outside,
		"shared/a.tf": "a", "shared/b.tf": "a", "vars": "a",
	}
	dir := built(t, source)
	before := digestOf(t, dir, "root", "vars")
	for _, c := range []struct {
		name, content string
		moves         bool
	}{
		{"shared/b.tf", "b", false}, {"root-2/main.tf", "b", false}, {"root/main.tf", "b", true}, {"root/deep/empty", "", true},
		{"vars", "b", true}, {"shared/a.tf", "b", true}, {"root/linked.tf", "-> ../shared/b.tf", true}, {"later", "b", true},
	} {
		edited := maps.Clone(source)
		edited[c.name] = c.content
		testenv.Equal(t, "that it moves with "+c.name, digestOf(t, built(t, edited), "root", "vars") != before, c.moves)
	}
	testenv.Files{"file": "b"}.WriteTo(t, outside)
	testenv.Equal(t, "the digest in another order, after an edit outside the tree", digestOf(t, dir, "vars", "root"), before)
	testenv.Must(t, os.Chmod(filepath.Join(dir.Tree(), "root/main.tf"), 0o755))
	testenv.Equal(t, "that it moves when a file becomes a program", digestOf(t, dir, "root", "vars") != before, true)
}

func TestABundleHoldsWhatTheSourceCannotSupplyAndNoState(t *testing.T) {
	whole := testenv.Files{"root/main.tf": "a", "root/run.sh": "#!/bin/sh", "root/link": "-> main.tf"}
	written := testenv.Files{"root/.terraform/modules/m/main.tf": "b", "build/out.zip": "c", "edited": "d"}
	planned := built(t, merged(whole, testenv.Files{"root-2/main.tf": "left out", "edited": "before"}))
	merged(written, testenv.Files{
		"root/terraform.tfstate": "x", "root/terraform.tfstate.d/a/terraform.tfstate": "x", "root/.terraform/terraform.tfstate": "x",
		"root/.terraform/providers/p": "x", "root/.terraform/modules/m/.git/config": "x",
	}).WriteTo(t, planned.Tree())
	plan := filepath.Join(testenv.Files{"plan": "the plan", "credential": "x"}.WriteTo(t, private(t, planned)), "plan")
	chunks, err := planned.Pack(workdir.Bundle{Root: "root", Whole: []string{"root"}, Private: []string{plan}})
	testenv.Must(t, err)

	applying, fetched := open(t, t.TempDir(), "record"), testenv.Files{"fetched": "e", "edited": "before", "root/link": "a file"}
	testenv.Must(t, applying.Rebuild(func(tree *os.Root) error {
		return errors.Join(filling(fetched)(tree), applying.Unpack(chunks, tree, ""))
	}))
	holds(t, applying.Tree(), merged(fetched, whole, written))
	holds(t, private(t, applying), testenv.Files{"plan": "the plan"})
	script, err := os.Stat(filepath.Join(applying.Tree(), "root/run.sh"))
	testenv.Must(t, err)
	testenv.Equal(t, "the script's mode", script.Mode()&0o700, 0o700)

	chunks[0] = chunks[0][:len(chunks[0])/2]
	err = applying.Rebuild(func(tree *os.Root) error { return applying.Unpack(chunks, tree, "") })
	testenv.Contains(t, fmt.Sprint(err), "unexpected EOF")
}

func merged(layers ...testenv.Files) testenv.Files {
	all := testenv.Files{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}
