package scaffold

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/workspace"
)

const withBackend = "terraform {\n  backend \"s3\" {}\n}\n"

var repository = Discovery{workspace.GitSource{URL: "git@git.example.com:team/Infra.git", SecretName: "git"}, []string{"old/*"}}

// discover returns the settings of each workspace, by name, and the notes.
func discover(t *testing.T, content files, within string) (map[string]*workspace.Settings, string) {
	t.Helper()
	top := content.WriteTo(t, testenv.NewRepository(t, t.TempDir()).Dir)
	if content["common/backend.tf"] != "" {
		testenv.Must(t, os.Symlink("../../common/backend.tf", filepath.Join(top, "envs/prod/backend.tf")))
	}
	result, err := Discover(t.Context(), Request{Dir: filepath.Join(top, within), Namespace: "team"}, repository)
	testenv.Must(t, err)
	found := map[string]*workspace.Settings{}
	for _, each := range objectsIn(t, result) {
		testenv.Equal(t, "the label and the namespace", each.Labels[names.WorkspaceLabel]+" "+each.Namespace, "true team")
		found[each.Name], err = workspace.Parse([]byte(each.Data[workspace.FileName]))
		testenv.Must(t, err)
	}
	return found, strings.Join(result.Notes, "\n")
}

func placesOf(found map[string]*workspace.Settings) string {
	var places []string
	for name, settings := range found {
		places = append(places, name+"="+settings.Source.Path)
	}
	slices.Sort(places)
	return strings.Join(places, " ")
}

func TestDiscoveryTellsRootModulesFromTheRest(t *testing.T) {
	content := files{
		"main.tf": "", "envs/prod/main.tf": `module "a" { source = "../../lib/a" }`, "envs/test/main.tf.json": "{}", "lib/a/main.tf": "",
		"modules/unused/main.tf": "", "modules/odd/main.tf": withBackend, "lib/a/examples/one/main.tf": withBackend, "lib/a/tests/main.tf": "",
		"envs/prod/.terraform/modules/m/main.tf": "", "docs/README.md": "", "envs/broken/main.tf": "{",
		"common/backend.tf": withBackend, "old/a/b/main.tf": "", ".gitignore": "scratch", "scratch/a/main.tf": "",
	}
	found, notes := discover(t, content, ".")
	testenv.Equal(t, "the workspaces", placesOf(found), "envs-broken=envs/broken envs-prod=envs/prod envs-test=envs/test infra=. modules-odd=modules/odd")
	testenv.Contains(t, notes, "common, lib/a/examples/one, lib/a/tests, modules/unused.", "envs/broken cannot run as it is")

	found, _ = discover(t, content, "modules/unused") // as the note advises
	testenv.Equal(t, "the workspace of one folder", placesOf(found), "modules-unused=modules/unused")
}

func TestDiscoveryTakesARootModulesOwnSettings(t *testing.T) {
	found, notes := discover(t, files{
		"a/main.tofu": "variable \"x\" {}\nvariable \"y\" { default = null }\nvariable \"z\" {}", "a/z.auto.tfvars": "z = 1",
		"b/main.tf": `variable "x" {}`, "b/workspace.yaml": "\ufeffapplyPolicy: Never\r\nsource: {watch: [config/**], git: {ref: release}}\r\nvariableFiles: [../b.tfvars]\r\n",
		"b.tfvars": "x = 1", "a/workspace.yaml": "engine:\nsource:\n",
	}, ".")
	a, b := found["a"], found["b"]
	testenv.Equal(t, "the settings", fmt.Sprintln(a.Engine.Name, a.ApplyPolicy, b.Engine.Name, b.ApplyPolicy, b.Source.Watched(), b.Source.Git.Ref, b.Source.Git.SecretName),
		"OpenTofu Manual Terraform Never [config/**] release git\n")
	testenv.Contains(t, notes, "a needs values for x:")
	testenv.Lacks(t, notes, "b needs")
}

func TestDiscoveryRefusesWhatWouldMakeNoSoundFleet(t *testing.T) {
	_, err := Discover(t.Context(), Request{Dir: files{"modules/a/main.tf": ""}.WriteTo(t, t.TempDir())}, repository)
	testenv.Contains(t, fmt.Sprint(err), "there is no root module", "modules/a")
	_, err = Discover(t.Context(), Request{Dir: files{"main.tf": ""}.WriteTo(t, t.TempDir())}, Discovery{Repository: workspace.GitSource{URL: "https://user:canary@example.com/infra"}})
	testenv.Contains(t, fmt.Sprint(err), "holds a password")
	testenv.Lacks(t, fmt.Sprint(err), "canary")
}

func TestEveryRootModuleGetsAValidNameAndAStateOfItsOwn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 5))
	parts := []string{"a", "A", "b", "a-b", "a_b", "1", "state", "status", "tfagent", "tfstate", "网络", "é", "-", "245bcdfghk", strings.Repeat("long", 12), ".x"}
	for range 300 {
		dirs := []string{"."}
		for range 30 {
			dir := parts[random.IntN(len(parts))]
			for random.IntN(2) == 0 {
				dir += "/" + parts[random.IntN(len(parts))]
			}
			dirs = append(dirs, dir)
		}
		dirs = slices.Compact(slices.Sorted(slices.Values(dirs)))
		named, clashing := nameRoots(dirs, "https://example.com/a")
		states := map[string]bool{}
		for _, dir := range dirs {
			testenv.Must(t, names.CheckWorkspace(named[dir]))
			states[names.DefaultSuffix(named[dir])] = true
			alone, _ := nameRoots([]string{dir}, "https://example.com/a")
			testenv.Equal(t, "that the others have changed the name of "+dir, alone[dir] != named[dir], slices.Contains(clashing, dir))
		}
		testenv.Equal(t, "the number of states", len(states), len(dirs))
	}
}
