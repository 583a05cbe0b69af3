package reads_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/tf/reads"
)

type files = testenv.Files

// row is a root module in envs/prod that calls nothing unless it says so.
type row struct {
	main string
	more files
	// given is the value of var.v, in JSON.
	given  string
	secret bool
	// want is the paths, or a part of why they cannot be bounded.
	want, unbounded string
}

func (r row) find(t *testing.T, adjust ...func(*reads.Options)) reads.Findings {
	t.Helper()
	all := files{"envs/prod/main.tf": strings.ReplaceAll(r.main, "; ", "\n"), "shared/a.txt": "a", "shared/b.txt": "b"}
	maps.Copy(all, r.more)
	options := reads.Options{
		Tree: all.WriteTo(t, t.TempDir()), Root: "envs/prod", Modules: []string{"modules/m"}, Workspace: "blue",
		Repository: "https://git.example.com/team/Infra.git",
	}
	if r.given != "" {
		options.Variables = map[string][]reads.Given{"v": {{JSON: json.RawMessage(r.given), Secret: r.secret}}}
	}
	for _, each := range adjust {
		each(&options)
	}
	found, err := reads.Find(options)
	testenv.Must(t, err)
	return found
}

func paths(found reads.Findings) string {
	var names []string
	for _, each := range found.Paths {
		names = append(names, each.Path)
	}
	return strings.Join(names, " ")
}

func check(t *testing.T, rows map[string]row) {
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			found := r.find(t)
			if r.unbounded != "" {
				testenv.Contains(t, found.Unbounded, r.unbounded)
				return
			}
			testenv.Equal(t, "why it is unbounded", found.Unbounded, "")
			testenv.Equal(t, "the paths", paths(found), r.want)
		})
	}
}

func reading(path string) string { return "output \"o\" {; value = file(" + path + "); }; " }

func passing(kind, argument, value string) string {
	return fmt.Sprintf("resource %q \"r\" {; %s = %s; }; ", kind, argument, value)
}

const (
	a        = "shared/a.txt"
	declares = `variable "v" {}; `
	calls    = `module "m" {; source = "../../modules/m"; `
	computed = "has a computed path"
)

func TestAPathIsFollowedThroughWhateverBuildsIt(t *testing.T) {
	check(t, map[string]row{
		"written out":             {main: reading(`"../../shared/a.txt"`), want: a},
		"missing":                 {main: `locals {; a = fileexists("../../shared/c.txt"); }`, want: "shared/c.txt"},
		"above the source":        {main: reading(`"../../../a.txt"`)},
		"absolute":                {main: reading(`"/etc/${data.x.y.z}"`)},
		"from the module":         {main: reading(`"${path.module}/../../shared/a.txt"`), want: a},
		"from the working folder": {main: reading(`"${dirname(dirname(path.cwd))}/shared/a.txt"`), want: a},
		"made absolute":           {main: reading(`abspath("../../shared/a.txt")`), want: a},
		"by the folder's name":    {main: reading(`"../../shared/${basename(abspath(path.root))}.txt"`), want: "shared/prod.txt"},
		"by the workspace's name": {main: reading(`"../../shared/${terraform.workspace}.txt"`), want: "shared/blue.txt"},
		"through another folder":  {main: reading(`"../test/../../shared/a.txt"`), want: "envs/test/../../shared/a.txt"},
		"formatted":               {main: reading(`format("%s/%s.txt", "../../shared", lower("A"))`), want: a},
		"from dots":               {main: `locals {; d = "."; }; ` + reading(`"${local.d}${local.d}/../shared/a.txt"`), want: a},
		"either branch":           {main: reading(`true ? "../../shared/a.txt" : "../../shared/b.txt"`), want: a + " shared/b.txt"},
		"in a condition":          {main: `locals {; a = fileexists("../../shared/a.txt") ? 1 : 2; }`, want: a},
		"by a key":                {main: `locals {; m = {x = "a", y = data.x.y.z}; }; ` + reading(`"../../shared/${local.m.x}.txt"`), want: a},
		"by a number":             {main: `locals {; a = [for i, v in ["x"] : file("../../shared/${i}.txt")]; }`, want: "shared shared/x.txt"},
		"for each":                {main: `resource "x_y" "r" {; for_each = {a = data.x.y.z}; c = file("../../shared/${each.key}.txt"); }`, want: a},
		"in a dynamic block": {want: a, main: `resource "x_y" "r" {; dynamic "b" {; for_each = {k = "a"}; iterator = i; ` +
			`content {; c = file("../../shared/${i.value}.txt"); }; }; }`},
		"from a resource":           {main: passing("terraform_data", "input", `"a"`) + reading(`"../../shared/${terraform_data.r.output}.txt"`), want: a},
		"a variable's default":      {main: `variable "v" {; default = "../../shared/a.txt"; }; ` + reading("var.v"), want: a},
		"a default in a type":       {main: `variable "v" {; type = object({p = optional(string, "../../shared/a.txt")}); }; ` + reading("var.v.p"), given: "{}", want: a},
		"a variable's value":        {main: declares + reading("var.v.p[0]"), given: `{"p": ["../../shared/a.txt"], "q": "../x"}`, want: a},
		"a secret name":             {main: declares + reading(`"../../shared/${var.v}"`), given: `"a.txt"`, secret: true, want: "shared"},
		"a secret path":             {main: declares + passing("x_y", "z", "var.v"), given: `"../../shared/a.txt"`, secret: true, unbounded: computed},
		"a module's argument":       {main: calls + `p = "a"; }`, more: files{"modules/m/main.tf": reading1(`"${path.module}/../../shared/${var.p}.txt"`)}, want: a},
		"a module's output":         {main: calls + `}; ` + reading("module.m.o"), more: files{"modules/m/main.tf": `output "o" { value = "../../shared/a.txt" }`}, want: a},
		"an override":               {main: `locals {; p = "x"; }; ` + reading("local.p"), more: files{"envs/prod/override.tf": `locals { p = "../../shared/a.txt" }`}, want: "envs/prod/x " + a},
		"a template's own":          {main: `locals {; t = templatefile("t.tpl", {n = "a"}); }`, more: files{"envs/prod/t.tpl": `${file("../../shared/${n}.txt")}`}, want: "envs/prod/t.tpl " + a},
		"another file's text":       {main: reading(`trimspace(file("p"))`), more: files{"envs/prod/p": "../../shared/a.txt\r\n"}, want: "envs/prod/p " + a},
		"decoded data":              {main: reading(`yamldecode(file("c.yaml")).p`), more: files{"envs/prod/c.yaml": "p: ../../shared/a.txt\nq: ../x"}, want: "envs/prod/c.yaml " + a},
		"a set of files":            {main: `locals {; a = [for f in fileset("../..", "shared/a*") : file("../../${f}")]; }`, want: "shared " + a},
		"by a key that is a folder": {main: `locals {; m = {for f in ["x/y"] : dirname(f) => "a"}; }; ` + reading(`"../../shared/${local.m["x"]}.txt"`), want: a},
		"a number spelt otherwise":  {main: `variable "v" {; type = number; }; ` + reading(`"../../shared/${var.v}"`), given: `"01"`, want: "shared shared/01"},
		"a truth value in YAML":     {main: reading(`"../../shared/${yamldecode("{p: yes, 80: 1}").p}"`), want: "shared shared/yes"},
		"a secret default":          {main: `variable "v" {; sensitive = true; default = "a"; }; ` + reading(`"../../shared/${upper(var.v)}"`), want: "shared"},
		"a pattern for a folder":    {main: `locals {; a = fileset("../../shared/{x,y}", "*"); }`, want: "shared"},
		"many alternatives":         {main: `locals {; a = fileset("../../shared", "` + strings.Repeat("{a,b}", 40) + `"); }`, want: "shared"},
		"a module of a test":        {more: files{"envs/prod/tests/a.tftest.hcl": `run "a" { module { source = "../../testing" } }`}, want: "testing"},
		"a large template": {want: "envs/prod/t " + a, main: passing("x_y", "z", `templatefile("t", {v = true ? "a" : "b"})`),
			more: files{"envs/prod/t": strings.Repeat("${v} "+strings.Repeat("a line of text\n", 500), 40) + "../../shared/a.txt"}},
		"cut from a name": {main: reading(`"../../shared/${replace(trimsuffix(split("/", "x.json/x.json")[0], ".json"), "x", "a")}.txt"`), want: a},
		"in JSON": {want: a, more: files{"envs/prod/j.tf.json": `{"variable": {"v": {"default": "a"}}, ` +
			`"resource": [{"x_y": {"r": {"b": [{"c": "${file(\"../../shared/${var.v}.txt\")}"}]}}}]}`}},
	})
}

func reading1(path string) string {
	return "variable \"p\" {}\n" + strings.ReplaceAll(reading(path), "; ", "\n")
}

func TestAProvidersArgumentCountsIfItIsOrLooksLikeAPath(t *testing.T) {
	check(t, map[string]row{
		"an archive's folder": {main: `data "archive_file" "z" {; source_dir = "../../shared"; output_path = "/tmp/${random_id.r.hex}.zip"; }`, want: "shared"},
		"what it has written": {main: `data "archive_file" "z" {; output_path = "z.zip"; }; ` + passing("aws_lambda_function", "filename", "data.archive_file.z.output_path"), want: "envs/prod/z.zip"},
		"each of several": {want: "envs/prod/a.zip", main: `data "archive_file" "z" {; for_each = {a = 1}; output_path = "${each.key}.zip"; }; ` +
			passing("aws_lambda_function", "for_each = data.archive_file.z; filename", "each.value.output_path")},
		"a file that is written": {main: passing("local_file", "filename", `"${path.module}/${data.x.y.z}.pem"`)},
		"any argument":           {main: passing("x_y", "z", `{k = ["../../shared/a.txt"]}`), want: a},
		"in a URL":               {main: passing("x_y", "z", `"file://${abspath("../../shared")}"`), want: "shared"},
		"with a space":           {main: passing("x_y", "z", `"../../shared/a b"`), want: "shared/a shared/a b"},
		"a document":             {main: passing("x_y", "z", `"NOTES.md"`), want: "envs/prod/NOTES.md"},
		"a script":               {main: `resource "x_y" "r" {; provisioner "local-exec" {; command = "sh ../../shared/a.txt ../${self.id}"; }; }`, want: a},
		"a chart's neighbour":    {main: passing("helm_release", "chart", `"../../charts/app"`), more: files{"charts/app/Chart.yaml": "repository: file://../base"}, want: "charts/app charts/base"},
		"ordinary values":        {main: passing("x_y", "tags", `{a = "Loading...", b = "10.0.0.0/8", c = "arn:${data.x.y.z}/*", d = replace(data.x.y.z, "a", "b"), e = max([1]...)}`)},
		"a remote module's":      {main: `module "m" {; source = "team/m/aws"; dir = "../../shared"; }`, want: "shared"},
	})
}

func TestWhatCannotBeBoundedSaysWhy(t *testing.T) {
	git := func(source string) string { return fmt.Sprintf("module \"m\" {; source = %q; }", source) }
	check(t, map[string]row{
		"joined":             {main: reading(`join("/", ["..", "x"])`), unbounded: "file in envs/prod/main.tf line 2 " + computed},
		"from a data source": {main: reading("data.x.y.z"), unbounded: computed},
		"kept in the state": {unbounded: computed,
			main: passing("terraform_data", "input", `"a"; lifecycle {; ignore_changes = [input]; }`) + reading("terraform_data.r.output")},
		"an attribute of each":   {main: passing("x_y", "p", `"a"; count = 1`) + `locals {; a = [for r in x_y.r : file(r.id)]; }`, unbounded: computed},
		"encoded":                {main: reading(`base64decode("Li4veA==")`), unbounded: computed},
		"in a provider's path":   {main: passing("aws_s3_object", "source", "data.x.y.z"), unbounded: computed},
		"rewritten":              {main: passing("x_y", "z", `replace(path.cwd, "prod", "test")`), unbounded: computed},
		"climbing after a name":  {main: declares + reading(`"${var.v}/../x"`), given: `"a/b"`, secret: true, unbounded: computed},
		"a pattern":              {main: `locals {; a = fileset(".", data.x.y.z); }`, unbounded: "computed pattern"},
		"a template from afar":   {main: `locals {; a = templatestring(data.x.y.z, {}); }`, unbounded: "cannot be read beforehand"},
		"the top":                {main: passing("x_y", "z", `"../.."`), unbounded: "names the top"},
		"a program":              {main: `data "external" "e" {}`, unbounded: "data external in envs/prod/main.tf line 1 runs a program"},
		"a program in a check":   {main: `check "c" {; data "external" "e" {}; }`, unbounded: "runs a program"},
		"a program in JSON":      {more: files{"envs/prod/j.tf.json": `{"data": {"external": {"e": {}}}}`}, unbounded: "runs a program"},
		"the same repository":    {main: git("git::ssh://git@git.example.com/team/infra//modules/m?ref=main"), unbounded: "same repository"},
		"in a shorthand":         {main: git("github.com/team/infra/modules/m"), unbounded: "same repository"},
		"but not at a commit":    {main: git("git@git.example.com:team/infra.git//m?ref=" + strings.Repeat("a", 40))},
		"nor another repository": {main: git("git::https://git.example.com/team/modules.git//infra")},
		"a module's source":      {main: `module "m" {; source = "../${join("", ["m"])}"; }`, unbounded: "computed source"},
	})
}

func TestAProgramThatNoPlanShowsNeedsEveryFileAndCountsNone(t *testing.T) {
	for main, needsAll := range map[string]bool{
		`resource "x_y" "r" {; provisioner "local-exec" {; command = "make"; }; }`: true,
		`provider "kubernetes" {; exec {; command = "token"; }; }`:                 true,
		`resource "x_y" "r" {; action {}; probe {; exec {}; }; }`:                  false,
	} {
		found := row{main: main}.find(t)
		testenv.Equal(t, "that every file is needed by "+main, found.Program != "", needsAll)
		testenv.Equal(t, "why it is unbounded", found.Unbounded, "")
	}
}

func TestARemoteModuleIsExaminedOnceItIsInstalled(t *testing.T) {
	r := row{main: `module "m" {; source = "team/m/aws"; p = "a"; }`, more: files{
		"envs/prod/.terraform/modules/m/main.tf": reading1(`"${path.root}/../../shared/${var.p}.txt"`) + `locals { own = file("${path.module}/x") }`,
	}}
	testenv.Equal(t, "that a module is unexamined", r.find(t).Remote, true)
	found := r.find(t, func(o *reads.Options) { o.Installed = map[string]string{"m": ".terraform/modules/m"} })
	testenv.Equal(t, "the findings", fmt.Sprint(found.Remote, found.Unbounded, paths(found)), fmt.Sprint(false, "", a))
}

func TestAConfigurationThatMultipliesEndsAsUnbounded(t *testing.T) {
	doubling, chained := `locals {; l0 = "x"; `, `locals {; l0 = "x"; `
	for i := 1; i < 60; i++ {
		doubling += fmt.Sprintf("l%d = [local.l%d, local.l%[2]d]; ", i, i-1)
	}
	for i := 1; i < 5000; i++ {
		chained += fmt.Sprintf("l%d = local.l%d; ", i, i-1)
	}
	growing := strings.NewReplacer("[local.", `"${local.`, ", local.", "}${local.", "]", `}"`).Replace(doubling)
	check(t, map[string]row{
		"values":  {main: doubling + "}; " + passing("x_y", "z", "local.l59"), unbounded: "too involved"},
		"texts":   {main: growing + "}; " + passing("x_y", "z", "local.l59"), unbounded: "too involved"},
		"a chain": {main: passing("x_y", "z", "local.l4999") + chained + "}", unbounded: "too involved"},
		"calls":   {main: `module "a" {; source = "./"; }; module "b" {; source = "./"; }`, unbounded: "too involved"},
	})
	found := row{main: `locals {; a = fileset("d", "**/none"); }`, more: files{"envs/prod/d/x": ""}}.find(t, func(o *reads.Options) {
		for _, name := range []string{"l1", "l2"} {
			testenv.Must(t, os.Symlink(".", filepath.Join(o.Tree, "envs/prod/d", name)))
		}
	})
	testenv.Contains(t, found.Unbounded, "too involved")
}
