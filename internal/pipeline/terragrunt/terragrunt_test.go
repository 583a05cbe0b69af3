package terragrunt

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

func TestWhatAConfigurationCanRead(t *testing.T) {
	for expression, want := range map[string]string{
		`"text"`:                                 "",
		`file("../x.yaml")`:                      "live/x.yaml",
		`file("../../../outside")`:               "",
		`find_in_parent_folders("env.hcl")`:      "env.hcl live/env.hcl",
		`file(find_in_parent_folders("e.yaml"))`: "e.yaml live/e.yaml",
		`file("${local.dir}/values.yaml")`:       "**/values.yaml",
		`file("${local.env}.yaml")`:              "**/*.yaml",
		`file(local.name)`:                       "file in live/a/terragrunt.hcl line 1 has a computed path",
		`templatefile("flat.tpl", {})`:           "live/a/flat.tpl",
		`templatefile("deep.tpl", {})`:           "live/a/deep.tpl; templatefile in live/a/terragrunt.hcl line 1 has a template that reads other files",
		`run_cmd("date")`:                        "run_cmd in live/a/terragrunt.hcl line 1 can read any file",
		`{`:                                      "live/a/terragrunt.hcl cannot be examined",
	} {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			found := FindReads(testenv.Files{"live/a/terragrunt.hcl": "inputs = " + expression + lineEnd, "live/a/flat.tpl": "${a}", "live/a/deep.tpl": `${file("x")}`}.
				WriteTo(t, t.TempDir()), Listing{Path: "live/a"})
			var names []string
			for _, finding := range slices.Concat(found.Paths[1:], found.Patterns) {
				names = append(names, finding.Path)
			}
			testenv.Equal(t, "what "+expression+" reads", strings.Trim(strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), " ")+"; "+found.Unbounded, "; "), want)
		}
	}
}

func TestWhichMockWouldGoIntoAPlan(t *testing.T) {
	const mocks, hasA, hasBoth = `"mock_outputs": {"a": {"x": 1}, "b": 1}`, `{"a": {"value": {"x": 2}}}`, `{"a": {"value": {"y": 2}}, "b": {"value": 2}}`
	for _, c := range []struct{ more, outputs, want string }{
		{"", hasA, ""},
		{"", "", "a"},
		{`, "enabled": false`, "", ""},
		{`, "skip": true`, hasBoth, "a"},
		{`, "skip": true, "mock_outputs_allowed_terraform_commands": ["validate"]`, hasBoth, ""},
		{`, "mock_outputs_merge_with_state": true`, hasA, "b"},
		{`, "mock_outputs_merge_with_state": true, "mock_outputs_merge_strategy_with_state": "no_merge"`, hasA, ""},
		{`, "mock_outputs_merge_strategy_with_state": "shallow"`, hasBoth, ""},
		{`, "mock_outputs_merge_strategy_with_state": "deep_map_only"`, hasBoth, "a"},
	} {
		var outputs []byte
		if c.outputs != "" {
			outputs = []byte(c.outputs)
		}
		testenv.Equal(t, fmt.Sprint("the mock in use with ", c), testenv.FromJSON[dependency](t, "{"+mocks+c.more+"}").mockInUse(outputs), c.want)
	}
}

func TestWhereAModulesSourceIs(t *testing.T) {
	tool := Tool{Tree: testenv.Files{"live/a/own/main.tf": ""}.WriteTo(t, t.TempDir()), Unit: "live/a"}
	for source, want := range map[string]string{
		"":                              "live/a",
		"own":                           "live/a/own",
		"../../modules//m/":             "modules",
		tool.Tree + "/modules///m":      "modules",
		"git::https://example.com/m//n": "",
		"tfr:///a/b/c?version=1.0.0":    "",
	} {
		testenv.Equal(t, "the folder of "+source, tool.localSource(source), want)
	}
}

func TestMocksThatTerragruntDoesNotShowAreJudgedByTheirBlock(t *testing.T) {
	for attributes, want := range map[string]string{
		"":                    "",
		"skip_outputs = true": `any mock of dependency "d"`,
		`mock_outputs_merge_strategy_with_state = "shallow"`:                            `any mock of dependency "d"`,
		`mock_outputs_merge_strategy_with_state = "no_merge"`:                           "",
		"skip_outputs = true\nmock_outputs_allowed_terraform_commands = [\"validate\"]": "",
		"skip_outputs = true\nmock_outputs_allowed_terraform_commands = local.commands": `any mock of dependency "d"`,
	} {
		tree := testenv.Files{"read.hcl": "dependency \"d\" {\nmock_outputs = {a = 1}\n" + attributes + "\n}\n"}.WriteTo(t, t.TempDir())
		testenv.Equal(t, "the mock with "+attributes, Tool{}.mocked(nil, FindReads(tree, Listing{Path: "a", Reading: []string{"read.hcl"}})), want)
	}
}

func TestAHookNamesFilesFromItsOwnFolder(t *testing.T) {
	tool := Tool{Tree: testenv.Files{"scripts/build.sh": "", "a/terragrunt.hcl": ""}.WriteTo(t, t.TempDir()), Unit: "a"}
	testenv.Equal(t, "the files", fmt.Sprint(tool.namedBy(renderedHook{WorkingDir: tool.Tree, Execute: []string{"sh", "-c", "sh 'scripts/build.sh'; true"}})), "[scripts/build.sh]")
}

func TestAUnitThatMayReadOutsideItsSourceIsVolatile(t *testing.T) {
	for expression, want := range map[string]bool{
		`file("../x.yaml")`:                                             false,
		`file("${get_parent_terragrunt_dir()}/x.yaml")`:                 false,
		`file("${dirname(find_in_parent_folders("root.hcl"))}/x.yaml")`: false,
		`file("/mounted/x.yaml")`:                                       true,
		`file("../../../x.yaml")`:                                       true,
		`file("${local.dir}/x.yaml")`:                                   true,
		`file("/mounted/${local.env}/x.yaml")`:                          true,
		`timestamp()`:                                                   true,
	} {
		tree := testenv.Files{"live/a/terragrunt.hcl": "inputs = " + expression}.WriteTo(t, t.TempDir())
		testenv.Equal(t, "that "+expression+" is volatile", FindReads(tree, Listing{Path: "live/a"}).Volatile, want)
	}
}
