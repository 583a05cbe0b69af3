package e2e

import (
	"fmt"

	"github.com/tfagent/tfagent/internal/testenv"
)

// data is a resource that needs no provider.
func data(name, body string) string {
	return fmt.Sprintf(`resource "terraform_data" %q { %s }; `, name, body)
}

func out(expression string) string { return `output "out" { value = ` + expression + ` }; ` }

type (
	steps     = []string
	variables = map[string]string
)

const (
	requiresTrial = `terraform { required_providers { trial = {source = "example.com/tests/trial"} } }; `
	// An integer between equal bounds is the same in every state.
	integer   = `resource "random_integer" "a" { min = 7; max = 7 }; `
	localFile = `resource "local_file" "a" { filename = "a.txt"; content = "x" }; `
	kept      = `resource "terraform_data" "kept" {}; `
)

var blockRows = []parityRow{
	{name: "add, change and remove a resource", steps: steps{data("a", "input = 1"), data("a", "input = 2") + kept, kept}},
	{name: "remove every resource", steps: steps{kept, out("1")}},
	{name: "remove a provider's last resource", showsIn: cold, steps: steps{integer + kept, kept, kept + out("1")}},
	{name: "remove it in another workspace", showsIn: warmApproved, workspace: "prod", steps: steps{integer + kept, kept}},
	{name: "remove a required provider", steps: steps{requiresTrial + `resource "trial_thing" "a" { name = "a" }; ` + kept, kept}},
	{name: "add a provider", steps: steps{kept, kept + integer}},
	{name: "a provider's alias", steps: steps{`provider "random" { alias = "b" }; resource "random_integer" "a" { provider = random.b; min = 1; max = 1 }`}},
	{name: "a provider for each", only: testenv.OpenTofu, steps: steps{
		`provider "random" { alias = "p"; for_each = toset(["a", "b"]) }; resource "random_integer" "a" { for_each = toset(["a"]); provider = random.p[each.key]; min = 1; max = 1 }`}},
	{name: "a provider's function", steps: steps{
		`terraform { required_providers { time = {source = "hashicorp/time"} } }; ` + out(`provider::time::rfc3339_parse("2030-01-02T00:00:00Z").day`)}},
	{name: "count", steps: steps{data("a", "count = 2; input = count.index"), data("a", "count = 1; input = count.index")}},
	{name: "for_each with odd keys", steps: steps{data("a", `for_each = toset(["a b", "é", "q\"r"]); input = each.key`), data("a", `for_each = toset(["é"]); input = each.key`)}},
	{name: "outputs only", steps: steps{out("1"), out(`{a = [1, null], b = 12345678901234567890}`), `locals { a = 1 }`}},
	{name: "a sensitive output", steps: steps{kept + `output "out" { value = "hunter2-long"; sensitive = true }`}},
	{name: "locals and the workspace's name", workspace: "prod", steps: steps{`locals { name = "x-${terraform.workspace}" }; ` + data("a", "input = local.name")}},
	{name: "a data source", files: []files{{"a.txt": "one"}, {"a.txt": "two"}}, steps: steps{`data "local_file" "a" { filename = "a.txt" }; ` + data("a", "input = data.local_file.a.content")}},
	{name: "a data source that waits for the apply", files: []files{{"a.txt": "one"}}, steps: steps{kept + `data "local_file" "a" { filename = "a.txt"; depends_on = [terraform_data.kept] }`}},
	{name: "an ephemeral resource", steps: steps{kept + `ephemeral "random_password" "a" { length = 12 }`}},
	{name: "a dynamic block", steps: steps{`data "archive_file" "a" { type = "zip"; output_path = "a.zip"; dynamic "source" { for_each = ["a", "b"]; content { filename = source.value; content = "x" } } }; ` +
		data("a", "input = data.archive_file.a.output_size")}},
	{name: "move a resource", steps: steps{data("a", "input = 1"), data("b", "input = 1") + `moved { from = terraform_data.a; to = terraform_data.b }`}},
	{name: "move to an instance", steps: steps{data("a", "input = 1"), data("a", `for_each = toset(["x"]); input = 1`) + `moved { from = terraform_data.a; to = terraform_data.a["x"] }`}},
	{name: "import", steps: steps{kept, kept + integer + `import { to = random_integer.a; id = "7,7,7" }`}},
	{name: "import for each", steps: steps{`resource "random_integer" "a" { for_each = toset(["1", "2"]); min = each.key; max = each.key }; ` +
		`import { for_each = toset(["1", "2"]); to = random_integer.a[each.key]; id = "${each.key},${each.key},${each.key}" }`}},
	{name: "forget", steps: steps{kept + integer, kept + `removed { from = random_integer.a; lifecycle { destroy = false } }`}},
	{name: "a check that passes", steps: steps{kept + `check "a" { assert { condition = terraform_data.kept.input == null; error_message = "no" } }`}},
	{name: "an action", only: testenv.Terraform, steps: steps{pinged}},
	{name: "an override file", files: []files{{"a_override.tf": data("a", "input = 2")}}, steps: steps{data("a", "input = 1")}},
	{name: "JSON syntax", files: []files{{"a.tf.json": `{"resource": {"terraform_data": {"j": {"input": "${1 + 1}"}}}}`}}},
	{name: "a .tofu file", files: []files{{"main.tofu": data("a", `input = "tofu"`)}}, steps: steps{data("a", `input = "tf"`)}},
	{name: "a newer engine", engines: []testenv.Engine{testenv.Terraform1_5, testenv.Terraform1_9, testenv.Terraform}, steps: steps{integer, integer + kept, kept}},
	{name: "from Terraform to OpenTofu", engines: []testenv.Engine{testenv.Terraform1_5, testenv.OpenTofu}, steps: steps{integer, integer + kept}},
}

var lifecycleRows = []parityRow{
	{name: "replace", steps: steps{data("a", "triggers_replace = 1"), data("a", "triggers_replace = 2")}},
	{name: "create_before_destroy", steps: steps{data("a", "triggers_replace = 1"), data("a", "triggers_replace = 2; lifecycle { create_before_destroy = true }")}},
	{name: "ignore_changes", steps: steps{data("a", "input = 1"), data("a", "input = 2; lifecycle { ignore_changes = [input] }")}},
	{name: "prevent_destroy", fails: "cannot be destroyed", steps: steps{data("a", "triggers_replace = 1"), data("a", "triggers_replace = 2; lifecycle { prevent_destroy = true }")}},
	{name: "replace_triggered_by", steps: steps{
		data("a", "input = 1") + data("b", "lifecycle { replace_triggered_by = [terraform_data.a] }"), data("a", "input = 2") + data("b", "lifecycle { replace_triggered_by = [terraform_data.a] }")}},
	{name: "enabled", only: testenv.OpenTofu, steps: steps{kept + data("a", "lifecycle { enabled = true }"), kept + data("a", "lifecycle { enabled = false }")}},
	{name: "depends_on", steps: steps{kept + data("a", "depends_on = [terraform_data.kept]")}},
	{name: "provisioners", steps: steps{
		kept + data("a", `count = 1; provisioner "local-exec" { command = "true" }; provisioner "local-exec" { when = destroy; command = "true" }`),
		kept + data("a", `count = 0; provisioner "local-exec" { when = destroy; command = "true" }`)}},
	{name: "a provisioner that may fail", steps: steps{data("a", `provisioner "local-exec" { command = "false"; on_failure = continue }`)}},
	{name: "a provisioner that fails", fails: "local-exec provisioner error", steps: steps{data("a", `provisioner "local-exec" { command = "false" }`)}},
}

// echoed is a variable that ends up in the state.
func echoed(declaration string) string {
	return `variable "v" { ` + declaration + ` }; ` + data("a", "input = var.v")
}

var variableRows = []parityRow{
	{name: "a string", steps: steps{echoed("type = string")}, variables: variables{"v": `"a \"${b}\" %{c}\né"`}},
	{name: "a number", steps: steps{echoed("type = number")}, variables: variables{"v": `12345678901234567890`}},
	{name: "a bool", steps: steps{echoed("type = bool")}, variables: variables{"v": `false`}},
	{name: "a list", steps: steps{echoed("type = list(number)")}, variables: variables{"v": `[3, 1.5]`}},
	{name: "a set", steps: steps{echoed("type = set(string)")}, variables: variables{"v": `["b", "a", "b"]`}},
	{name: "a map", steps: steps{echoed("type = map(list(string))")}, variables: variables{"v": `{"a b": ["c"], "d": []}`}},
	{name: "a tuple", steps: steps{echoed("type = tuple([string, bool])")}, variables: variables{"v": `["a", true]`}},
	{name: "an object with defaults", steps: steps{echoed("type = object({a = string, b = optional(number, 2)})")}, variables: variables{"v": `{"a": "x"}`}},
	{name: "any type", steps: steps{echoed("type = any")}, variables: variables{"v": `{"a": [1, "b"]}`}},
	{name: "null where it is not allowed", steps: steps{echoed(`default = "d"; nullable = false`)}, variables: variables{"v": `null`}},
	{name: "a sensitive variable", steps: steps{echoed("sensitive = true")}, variables: variables{"v": `"hunter2-long"`}},
	{name: "an ephemeral variable", steps: steps{kept + `variable "v" { ephemeral = true }`}, variables: variables{"v": `"hunter2-long"`}},
	{name: "from the environment", steps: steps{echoed("type = list(string)")}, env: []string{`TF_VAR_v=["a"]`}},
	{name: "an empty one from the environment", steps: steps{echoed(`default = "d"`)}, env: []string{`TF_VAR_v=`}},
	{name: "files that load themselves", steps: steps{echoed("type = string")}, env: []string{"TF_VAR_v=env"},
		files: []files{{"terraform.tfvars": `v = "plain"`}, {"a.auto.tfvars.json": `{"v": "auto"}`}}},
	{name: "named files, in order", root: "app", steps: steps{echoed("type = string")}, variableFiles: []string{"a.tfvars", "../b.tfvars"},
		files: []files{{"app/a.tfvars": `v = "a"`, "b.tfvars": `v = "b"`}, {"b.tfvars": `v = "c"`}}},
}

var moduleRows = []parityRow{
	{name: "a local module", steps: steps{`module "m" { source = "./m" }`}, files: []files{{"m/main.tf": data("a", "input = path.module")}, {"m/main.tf": kept}}},
	{name: "nested modules beside the root", root: "envs/prod", steps: steps{`module "m" { source = "../../modules/a" }`},
		files: []files{{"modules/a/main.tf": `module "b" { source = "../b" }`, "modules/b/main.tf": data("a", "input = 1")}, {"modules/b/main.tf": data("a", "input = 2")}}},
	{name: "a module for each", steps: steps{`module "m" { source = "./m"; for_each = toset(["a", "b"]) }`, `module "m" { source = "./m"; for_each = toset(["b"]) }`}, files: []files{{"m/main.tf": kept}}},
	{name: "move into a module", files: []files{{"m/main.tf": kept}}, steps: steps{kept, `module "m" { source = "./m" }; moved { from = terraform_data.kept; to = module.m.terraform_data.kept }`}},
	{name: "remove a module with its provider", files: []files{{"m/main.tf": integer}}, steps: steps{kept + `module "m" { source = "./m" }`, kept}},
	{name: "a git module whose branch moves", showsIn: warm, steps: steps{`module "m" { source = "git::MODULES?ref=main" }`}, modules: steps{data("a", "input = 1"), data("a", "input = 2")}},
	{name: "a git module with no ref", steps: steps{`module "m" { source = "git::MODULES" }`}, modules: steps{kept, kept + integer}},
	{name: "a git module at a tag", steps: steps{`module "m" { source = "git::MODULES?ref=1.0.0" }`, `module "m" { source = "git::MODULES?ref=1.1.0" }`}, modules: steps{kept, kept + integer}},
	{name: "a folder of a git module", steps: steps{`module "m" { source = "git::MODULES//inner" }`}, modules: steps{data("a", "input = 1"), data("a", "input = 2")}},
	{name: "an archive that is published again", steps: steps{`module "m" { source = "ARCHIVE" }`}, modules: steps{data("a", "input = 1"), data("a", "input = 2")}},
	{name: "a registry's module in a range", showsIn: warmApproved, steps: steps{`module "m" { source = "modules.invalid/tests/m/trial"; version = "~> 1.0" }`},
		modules: steps{data("a", "input = 1"), data("a", "input = 2")}},
	{name: "a registry's module at a version", steps: steps{`module "m" { source = "modules.invalid/tests/m/trial"; version = "1.0.0" }`},
		modules: steps{data("a", "input = 1"), data("a", "input = 2")}},
	{name: "from a git module to a local one", files: []files{{"m/main.tf": kept + integer}}, modules: steps{kept}, steps: steps{`module "m" { source = "git::MODULES" }`, `module "m" { source = "./m" }`}},
	{name: "a constant in a module's source", showsIn: coldApproved, only: testenv.Terraform, workspace: "prod", variables: variables{"v": `"m"`}, files: []files{{"m/main.tf": kept}},
		steps: steps{`variable "v" { type = string; const = true }; module "m" { source = "./${var.v}" }`}},
	{name: "a variable in a module's source", only: testenv.OpenTofu, variables: variables{"v": `"m"`}, files: []files{{"m/main.tf": kept}},
		steps: steps{`variable "v" {}; module "m" { source = "./${var.v}" }`}},
	{name: "a linked module that calls its real sibling", showsIn: warmApproved, root: "app", steps: steps{`module "m" { source = "./m" }`}, files: []files{
		{"app/m": "->../lib/deep/a", "lib/deep/a/main.tf": `module "b" { source = "../../../shared" }`, "shared/main.tf": data("a", "input = 1")}, {"shared/main.tf": data("a", "input = 2")}}},
	{name: "a linked root", showsIn: coldApproved, root: "live", files: []files{
		{"live": "->envs/blue", "envs/blue/main.tf": integer + `module "m" { source = "../../shared" }`, "shared/main.tf": data("a", "input = 1")}, {"shared/main.tf": data("a", "input = 2")}}},
}

func zipped(path string) string {
	return `data "archive_file" "a" { type = "zip"; output_path = "` + path + `"; source { filename = "a"; content = "x" } }; ` +
		data("a", `provisioner "local-exec" { command = "test -s `+path+`" }`)
}

var fileRows = []parityRow{
	{name: "a file outside the root", root: "app", steps: steps{data("a", `input = file("../config/app.txt")`)}, files: []files{{"config/app.txt": "one"}, {"config/app.txt": "two"}}},
	{name: "a template", steps: steps{data("a", `input = templatefile("${path.module}/a.tftpl", {b = 1})`)}, files: []files{{"a.tftpl": "b=${b}\r\n"}}},
	{name: "a set of files", steps: steps{data("a", `for_each = fileset(path.root, "d/**"); input = filesha1(each.key)`)}, files: []files{{"d/a": "1"}, {"d/e/.b": "2"}}},
	{name: "a linked file", root: "app", steps: steps{kept}, files: []files{{"app/shared.tf": "->../shared.tf", "shared.tf": data("a", "input = 1")}, {"shared.tf": data("a", "input = 2")}}},
	{name: "an archive in the module", steps: steps{zipped("build/a.zip")}},
	{name: "an archive in the engine's folder", showsIn: coldApproved, steps: steps{zipped(".terraform/tmp/a.zip")}},
	{name: "an archive beside the root", root: "app", steps: steps{zipped("../build/a.zip")}},
	{name: "an archive above the source", showsIn: coldApproved, steps: steps{zipped("../a.zip")}},
	{name: "a file that an apply has left above the source", showsIn: warm, reruns: 1, steps: steps{`resource "local_file" "a" { filename = "../a.txt"; content = "x" }`}},
	{name: "a file that an apply has left", showsIn: warm, reruns: 1, steps: steps{localFile}},
}

// oneAtATime fails if two of its resources are created at once.
var oneAtATime = data("a", `count = 3; provisioner "local-exec" { command = "mkdir busy && sleep 0.2 && rmdir busy" }`)

var flagRows = []parityRow{
	{name: "-parallelism", showsIn: cold, env: []string{"TF_CLI_ARGS_apply=-parallelism=1"}, steps: steps{oneAtATime}},
	{name: "-refresh", showsIn: cold, env: []string{"TF_CLI_ARGS_apply=-refresh=false"}, reruns: 1, steps: steps{localFile}},
	{name: "flags for every command", showsIn: coldApproved, env: []string{"TF_CLI_ARGS=-input=false -lock-timeout 5s"}, steps: steps{kept}},
	{name: "-var", env: []string{`TF_CLI_ARGS_plan=-var 'v=a b'`, `TF_CLI_ARGS_apply=-var 'v=a b'`}, steps: steps{echoed("type = string")}},
	{name: "-target", partial: true, env: []string{"TF_CLI_ARGS_plan=-target=terraform_data.kept", "TF_CLI_ARGS_apply=-target=terraform_data.kept"}, steps: steps{kept + integer}},
	{name: "-upgrade", env: []string{"TF_CLI_ARGS_init=-upgrade"}, steps: steps{integer, integer + kept}},
}

var errorRows = []parityRow{
	{name: "one key of several is missing", showsIn: cold, fails: "Invalid index", variables: variables{"v": `{"a": 1}`},
		steps: steps{`variable "v" { type = map(number) }; ` + data("a", `for_each = toset(["a", "b"]); input = var.v[each.key]`)}},
	{name: "a precondition of one instance", fails: "too many", steps: steps{data("a", `count = 2; lifecycle { precondition { condition = count.index < 1; error_message = "too many" } }`)}},
	{name: "a postcondition after the apply", showsIn: cold, fails: "not two", steps: steps{data("a", `input = 1; lifecycle { postcondition { condition = self.output == 2; error_message = "not two" } }`)}},
	{name: "a variable's validation", fails: "too short", variables: variables{"v": `"a"`}, steps: steps{echoed(`validation { condition = length(var.v) > 1; error_message = "too short" }`)}},
	{name: "a required variable", fails: "No value for required variable", steps: steps{echoed("type = string")}},
	{name: "an unknown argument", fails: "Unsupported argument", steps: steps{kept, data("kept", "inptu = 1")}},
	{name: "a cycle", fails: "Cycle", steps: steps{data("a", "input = terraform_data.b.id") + data("b", "input = terraform_data.a.id")}},
	{name: "a missing module", fails: "Unreadable module directory", steps: steps{`module "m" { source = "./m" }`}},
	{name: "a check that fails", showsIn: cold, warns: "it is down", steps: steps{kept, kept + `check "a" { assert { condition = terraform_data.kept.input != null; error_message = "it is down" } }`}},
	{name: "a value for no variable", warns: "Value for undeclared variable", files: []files{{"terraform.tfvars": "other = 1"}}, steps: steps{out("1"), out("1") + "# again"}},
}

// echoes is a module that stores its variable v.
var echoes = `variable "v" {}; ` + data("a", "input = var.v") + `output "v" { value = var.v }`

const deploysM = `terraform { source = "../../modules//m" }; `

var unitRows = []parityRow{
	{name: "a unit's inputs of every type", unit: true, root: "live/a", files: []files{{
		"modules/m/main.tf":     `variable "n" { type = number }; variable "o" { type = object({ l = list(string), b = bool }) }; variable "s" {}; ` + data("a", "input = [var.n, var.o, var.s]"),
		"live/a/terragrunt.hcl": deploysM + `inputs = { n = 12345678901234567890; o = {l = ["é", "$${x}"], b = true}; s = {untyped = 1}; undeclared = 1 }`,
	}}},
	{name: "a unit's included file changes", unit: true, root: "live/a", files: []files{
		{"modules/m/main.tf": echoes, "root.hcl": `inputs = { v = "one" }`, "live/a/terragrunt.hcl": deploysM + `include { path = find_in_parent_folders("root.hcl") }`},
		{"root.hcl": `inputs = { v = "two" }`},
		{"live/root.hcl": `inputs = { v = "nearer" }`},
	}},
	{name: "a unit's generated file changes and goes", unit: true, root: "live/a", files: []files{
		{"modules/m/main.tf": data("a", ""), "live/a/terragrunt.hcl": deploysM + `generate "g" { path = "g.tf"; if_exists = "overwrite"; contents = "resource \"terraform_data\" \"one\" {}" }`},
		{"live/a/terragrunt.hcl": deploysM + `generate "g" { path = "g.tf"; if_exists = "overwrite"; contents = "resource \"terraform_data\" \"two\" {}" }`},
		{"live/a/terragrunt.hcl": deploysM},
	}},
	{name: "a unit's module calls one beside it", unit: true, root: "live/a", files: []files{
		{"modules/m/main.tf": `module "n" { source = "../n" }`, "modules/n/main.tf": data("a", `input = file("${path.module}/text")`), "modules/n/text": "one", "live/a/terragrunt.hcl": deploysM},
		{"modules/n/text": "two"},
	}},
	{name: "a unit with no source", unit: true, root: "a", steps: []string{echoes, echoes + "; " + data("b", "")}, files: []files{{"a/terragrunt.hcl": `inputs = { v = "one" }`}}},
	{name: "a unit's module in git moves on", unit: true, root: "a", modules: []string{value("one"), value("two")}, files: []files{{"a/terragrunt.hcl": `terraform { source = "git::MODULES" }`}}},
	{name: "a unit's extra_arguments", unit: true, root: "a", steps: []string{echoes + `; variable "e" {}; output "e" { value = var.e }`}, files: []files{
		{"common.tfvars": `v = "one"`, "a/terragrunt.hcl": `terraform { extra_arguments "x" { commands = get_terraform_commands_that_need_vars(); ` +
			`required_var_files = ["${get_repo_root()}/common.tfvars"]; env_vars = { TF_VAR_e = get_path_from_repo_root() } } }`},
		{"common.tfvars": `v = "two"`},
	}},
	{name: "a unit reads YAML and another configuration", unit: true, root: "a", steps: []string{echoes}, files: []files{
		{"env.yaml": "v: one", "env.hcl": `locals { v = "x" }`, "a/terragrunt.hcl": `inputs = { v = "${yamldecode(file("../env.yaml")).v}-${read_terragrunt_config("../env.hcl").locals.v}" }`},
		{"env.yaml": "v: two"},
	}},
	{name: "a unit's hook writes a file of the module", unit: true, root: "a", steps: []string{data("a", `input = file("built")`)}, reruns: 1, files: []files{
		{"a/terragrunt.hcl": `terraform { before_hook "b" { commands = ["plan", "apply"]; execute = ["sh", "-c", "echo made > built"] } }`},
	}},
}
