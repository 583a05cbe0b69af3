package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/system/proc"
	"github.com/tfagent/tfagent/internal/testenv"
)

func (w *world) withTerragrunt() *world {
	return w.with("PATH=" + testenv.Terragrunt.Dir() + ":" + proc.Lookup(w.env, "PATH"))
}

// terragrunt starts bare Terragrunt in a unit.
func (w *world) terragrunt(dir string, arguments ...string) *process {
	command := w.with("TG_TF_PATH="+w.engine.Path(), "TG_NON_INTERACTIVE=true", "TG_NO_COLOR=true", "TG_TF_FORWARD_STDOUT=true", "TG_NO_AUTO_PROVIDER_CACHE_DIR=true").
		command(testenv.Terragrunt.Path(), append([]string{"run", "--"}, arguments...)...)
	command.Dir = dir
	return w.launch(command)
}

// unitIn is the settings of a unit of a repository.
func unitIn(repository testenv.Repository, path string) string {
	return fmt.Sprintf("source: {git: {url: %q}, path: %s, pollInterval: 1h}\nterragrunt: {}\n", "file://"+repository.Dir, path)
}

// unitHook is a hook of Terragrunt's, which notes its name like those of hookAt.
func unitHook(kind, name, command, text string) string {
	more := ""
	if kind == "error" {
		more = "on_errors = [\".*\"]\n"
	}
	return fmt.Sprintf("%s_hook %q {\ncommands = [%q]\n%sexecute = [\"sh\", \"-c\", %q]\n}\n", kind, name, command, more, "printf '"+name+" ' >> $TRIAL_CLOUD/hooks; "+text)
}

func TestAUnitIsPlannedWithItsHooksAndApprovedInAnotherPod(t *testing.T) {
	onEngines(t, bothEngines, func(t *testing.T, w *world) {
		w, repository := w.withTerragrunt(), testenv.NewRepository(t, t.TempDir())
		unit := hcl(`include { path = find_in_parent_folders("root.hcl") }; inputs = { at = "${get_terragrunt_dir()}-${uuid()}" }; `) + "terraform {\nsource = \"../../modules//m\"\n" +
			unitHook("before", "build", "plan", "echo build-$$ > built") + unitHook("after", "planned", "plan", "true") +
			unitHook("before", "announce", "apply", "true") + unitHook("after", "smoke", "apply", "test ! -e $TRIAL_CLOUD/down") + "}\n"
		repository.Commit(files{"live/a/terragrunt.hcl": unit, "root.hcl": hcl(`inputs = { v = "included" }`), "README.md": "one",
			"modules/m/main.tf": hcl(echoes + `; variable "at" {}; resource "terraform_data" "b" { input = [var.at, file("built")]; lifecycle { ignore_changes = all }; provisioner "local-exec" { command = "cp built $TRIAL_CLOUD/deployed" } }`)})
		w.put(unitIn(repository, "live/a")+`hooks: [{name: find, stage: AfterPlan, command: [sh, -c, 'test -f "$TFAGENT_UNIT_DIR/../../root.hcl"']}]`, "")
		w.run(0)
		// The plan holds the work folder's path, which pods of one template have in common.
		testenv.Must(t, os.RemoveAll(proc.Lookup(w.env, "TFAGENT_WORK_DIR")))
		plan := w.wantStatus(lifecycle.AwaitingApproval, lifecycle.ApprovalRequired).Plan
		testenv.Equal(t, "the hooks of the plan", w.hooksRun(), "build planned")

		repository.Commit(files{"README.md": "two"})
		w.annotate("approve", plan)
		lift := w.order("down")
		w.run(1)
		w.wantStatus(lifecycle.Failed, lifecycle.HookFailed, "the state is saved", "smoke")
		testenv.Equal(t, "the hooks of the apply", w.hooksRun(), "announce smoke")
		testenv.Equal(t, "the output", w.output("v"), `"included"`)
		testenv.Contains(t, string(w.stored().JSON), strings.TrimSpace(read(t, w.cloud, "deployed")))
		lift()
		w.newPod().run(0)
		testenv.Equal(t, "the hooks of the retry", w.hooksRun(), "build planned announce smoke")
		testenv.Equal(t, "the audit trail", strings.Count(w.audit(), "Apply"), 1)
	})
}

func TestAUnitStreamsItsStateAndStopsAtOneSIGTERM(t *testing.T) {
	w := newWorld(t).withTerragrunt()
	retries := hcl(`errors { retry "all" { retryable_errors = [".*"]; max_attempts = 3; sleep_interval_sec = 1 } }; `)
	w.put(automatic+"interruptionPolicy: Continue\nterragrunt: {}", things("a", "b", "c"), files{"terragrunt.hcl": retries + "terraform {\n" +
		unitHook("before", "tell", "state", "echo the hook has $((1+1)) words") +
		unitHook("after", "smoke", "apply", "true") + unitHook("error", "page", "apply", "true") + "}\n"})
	lift := w.order("hold-create-b")
	agent := w.startRun()
	w.awaitHeld("create-b")
	w.awaitStreamed()
	family := agent.descendants()
	agent.signal(syscall.SIGTERM).wantExit(5)
	awaitGone(t, family)
	w.wantStatus(lifecycle.Failed, lifecycle.Interrupted, "apply was stopped")
	w.wantAllRecorded(1)
	w.wantLeaseFree()
	lift()
	testenv.Equal(t, "the hooks of a stopped apply", w.hooksRun(), "")

	lift = w.order("kill-create-b")
	testenv.Equal(t, "the engine's applies", strings.Count(w.newPod().run(1), "trial_thing.b: Creating"), 1)
	testenv.Equal(t, "the hooks of Terragrunt's three attempts", w.hooksRun(), "page page page")
	lift()
	w.run(0)
	w.wantAllRecorded(3)
	testenv.Equal(t, "the hooks", w.hooksRun(), "smoke")
	listing := w.tfagent(0, "exec", "net", "--", "state", "list")
	testenv.Equal(t, "the standard output", words(listing.output()), "trial_thing.a trial_thing.b trial_thing.c")
	testenv.Contains(t, listing.text(), "the hook has 2 words")
	testenv.Equal(t, "the hooks of exec", w.hooksRun(), "tell")

	w.put("terragrunt: {}", things("a", "b", "c"), files{"terragrunt.hcl": "terraform {\n" + unitHook("after", "smoke", "apply", "true") +
		unitHook("before", "guard", "destroy", "test ! -e $TRIAL_CLOUD/keep") + unitHook("after", "gone", "destroy", "true") + "}\n"})
	w.annotate("destroy", "1")
	w.run(0)
	w.annotate("approve", w.status().Plan)
	lift = w.order("keep")
	w.run(1)
	w.wantStatus(lifecycle.Failed, lifecycle.HookFailed, `Terragrunt's hook "guard"`)
	w.wantAllRecorded(3)
	lift()
	w.run(0)
	w.wantAllRecorded(0)
	testenv.Equal(t, "the hooks of a destroy", w.hooksRun(), "guard guard gone")
}

// liveUnits has app depend on db, and db on net. Each has a mock for what it takes.
func liveUnits() files {
	dependent := func(on string) string {
		return hcl(deploysM + fmt.Sprintf(`dependency "d" { config_path = "../%s"; mock_outputs = { v = "mocked" } }; inputs = { v = "${dependency.d.outputs.v}+" }`, on))
	}
	return files{
		"modules/m/main.tf": hcl(echoes), "live/net/terragrunt.hcl": hcl(deploysM + `inputs = { v = "one" }`),
		"live/db/terragrunt.hcl": dependent("net"), "live/app/terragrunt.hcl": dependent("db"),
	}
}

func TestDiscoveredUnitsFollowTheirDependenciesAndOnlyWhatTheyRead(t *testing.T) {
	w, repository := newWorld(t).withTerragrunt(), testenv.NewRepository(t, t.TempDir())
	repository.Commit(liveUnits())
	manifests := w.tfagent(0, "init", "--discover", "--dir", repository.Dir, "--git-url", repository.Dir, "--apply-policy", "Automatic").output()
	testenv.Equal(t, "the workspaces", strings.Count(manifests, "kind: ConfigMap"), 3)
	testenv.Contains(t, manifests, `"../net": live-net`, "terragrunt: {}")
	testenv.Contains(t, w.says("validate", "--dir", filepath.Join(repository.Dir, "live", "app")), "valid")
	w.kubectl("apply", "-f", files{"fleet.yaml": manifests}.WriteTo(t, t.TempDir()))
	w.serveFleet()
	net, app := w.named("live-net"), w.named("live-app")
	app.awaitApplied()
	testenv.Equal(t, "the output", app.output("v"), `"one++"`)
	listed := words(w.says("inputs", "live-db"))
	testenv.Contains(t, listed, "live/db", "modules/m")
	testenv.Lacks(t, listed, "live/app", ".terragrunt-cache")

	repository.Commit(files{"live/net/terragrunt.hcl": hcl(deploysM + `inputs = { v = "two" }`)})
	net.ask("run", "1")
	testenv.Await(t, "the new value to reach the last unit", func() bool { return app.output("v") == `"two++"` })
}

func TestADependencyIsFoundByItsPathAndMocksServeOnlyPreviews(t *testing.T) {
	w, repository := newWorld(t).withTerragrunt(), testenv.NewRepository(t, t.TempDir())
	repository.Commit(liveUnits())
	db, net, twin := w.named("db"), w.named("net"), w.named("twin")
	db.put(automatic+"previewPolicy: Allow\n"+unitIn(repository, "live/db"), "")
	db.run(1)
	db.wantStatus(lifecycle.Failed, lifecycle.DependencyNotReady, "no workspace has the same source and that path")
	testenv.Contains(t, db.tfagent(0, "preview", "db", "--here", "--ref", "main").text(), `"mocked+"`)
	testenv.Contains(t, words(db.says("inputs", "db")), "live/db the unit", "modules/m")

	net.put(automatic+unitIn(repository, "live/net"), "")
	twin.put(automatic+unitIn(repository, "live/net"), "")
	db.run(1)
	db.wantStatus(lifecycle.Failed, lifecycle.DependencyNotReady, "several workspaces run (net, twin)")
	w.kubectl("delete", "configmap", "twin")
	db.startRun().wait()
	db.wantStatus(lifecycle.Waiting, lifecycle.DependencyNotReady, "net")
	testenv.Equal(t, "the resources", db.resources(), "")

	net.run(0)
	db.run(0)
	testenv.Equal(t, "the output", db.output("v"), `"one+"`)

	merged := `mock_outputs = { w = "mocked" }; mock_outputs_merge_strategy_with_state = "shallow"`
	repository.Commit(files{"live/db/terragrunt.hcl": hcl(deploysM + `dependency "d" { config_path = "../net"; ` + merged + ` }; inputs = { v = dependency.d.outputs.w }`)})
	db.startRun().wait()
	db.wantStatus(lifecycle.Failed, lifecycle.InvalidSpec, `the mock of w in dependency "d"`)
	testenv.Equal(t, "the output", db.output("v"), `"one+"`)
}

func TestACommitEndsACycleOfDependenciesThatRunsHaveFound(t *testing.T) {
	w, repository := newWorld(t).withTerragrunt(), testenv.NewRepository(t, t.TempDir())
	units := liveUnits()
	repository.Commit(units)
	db, net := w.named("db"), w.named("net")
	db.put(automatic+unitIn(repository, "live/db"), "")
	net.put(automatic+unitIn(repository, "live/net"), "")
	db.run(0)
	repository.Commit(files{"live/net/terragrunt.hcl": units["live/app/terragrunt.hcl"], "live/db/terragrunt.hcl": units["live/net/terragrunt.hcl"]})
	net.run(0)
	net.wantStatus(lifecycle.Waiting, lifecycle.DependencyNotReady, "net -> db -> net")
	db.run(0)
	net.run(0)
	testenv.Equal(t, "the output", net.output("v"), `"one+"`)
}

func TestAUnitKeepsItsRemoteStateAndPreventDestroyHolds(t *testing.T) {
	for name, generate := range map[string]string{"generated": `generate = { path = "backend.tf"; if_exists = "overwrite" }; `, "by flags": ""} {
		t.Run(name, func(t *testing.T) {
			w, main := newWorld(t).withTerragrunt(), value("one")
			if generate == "" {
				main += hcl(`terraform { backend "kubernetes" {} }`)
			}
			unit := files{"main.tf": main, "terragrunt.hcl": hcl(fmt.Sprintf(`prevent_destroy = true; remote_state { backend = "kubernetes"; %sconfig = { secret_suffix = "legacy"; namespace = %q } }`, generate, w.namespace))}
			w.terragrunt(unit.WriteTo(t, t.TempDir()), "apply", "-auto-approve").wantExit(0)
			unit["main.tf"] = strings.Replace(main, "one", "two", 1)
			w.put("terragrunt: {}", "", unit)
			w.serve()
			testenv.Equal(t, "an approval in the warm folder", w.ask("approve", w.awaitPlan("")).Reason, lifecycle.Applied)
			testenv.Equal(t, "the output", w.named("legacy").output("value"), `"two"`)
			for _, request := range []string{"1", "2"} {
				testenv.Equal(t, "the next run", w.ask("run", request).Reason, lifecycle.NoChanges)
			}
			testenv.Contains(t, w.ask("destroy", "1").Message, "prevent_destroy")
			testenv.Equal(t, "the resources", w.named("legacy").resources(), "terraform_data.a")
		})
	}
}

func TestWhatWouldTakeAUnitOutOfOurHandsIsRefused(t *testing.T) {
	w := newWorld(t).withTerragrunt()
	for unit, message := range map[string]string{
		`inputs = { v = nothing }`: "Terragrunt failed: ./terragrunt.hcl:2",
		`download_dir = "` + filepath.Join(t.TempDir(), "elsewhere") + `"`:                                    "remove download_dir",
		`exclude { if = true; actions = ["all"]; no_run = true }`:                                             "exclude",
		`terraform { extra_arguments "x" { commands = ["plan"]; arguments = ["-target=terraform_data.a"] } }`: "tfagent plan --target",
		`dependency "d" { config_path = "../outside" }`:                                                       "outside",
	} {
		w.put(automatic+"terragrunt: {}", value("one"), files{"terragrunt.hcl": hcl(unit)})
		w.startRun().wait()
		testenv.Equal(t, "the phase with "+unit, w.status().Phase, lifecycle.Failed)
		testenv.Contains(t, w.status().Message, message)
	}
	w.put("terragrunt: {}\nhooks: [{name: smoke, stage: AfterApply, command: [../smoke.sh]}]", value("one"), files{"terragrunt.hcl": ""})
	w.doctor(0).want("source", "Warning HookFailed", "the hook smoke cannot run ../smoke.sh", "$TFAGENT_UNIT_DIR")
	w.put(automatic, "", files{"terragrunt.hcl": ""})
	w.run(4)
	w.wantStatus(lifecycle.Failed, lifecycle.InvalidSpec, "add `terragrunt: {}`")
	testenv.Equal(t, "the resources", w.resources(), "")
}

func TestTerragruntIsDownloadedOnceFromAMirror(t *testing.T) {
	w := newWorld(t).with("TFAGENT_CACHE_DIR=" + t.TempDir())
	// conda-forge's build reports no version, and a download must report the one that was asked for.
	versioned := fmt.Sprintf("#!/bin/sh\n[ \"$1\" = --version ] && exec echo terragrunt version v%s\nexec %s \"$@\"\n", testenv.Terragrunt.Version, testenv.Terragrunt.Path())
	mirror := testenv.NewMirror(t, testenv.Terragrunt, filepath.Join(files{"program": versioned}.WriteTo(t, t.TempDir()), "program"), testenv.Sound)
	w = w.with("TFAGENT_TERRAGRUNT_MIRROR=" + mirror.URL)
	w.put(automatic+`terragrunt: {version: "~> 1.0.0"}`, value("one"), files{"terragrunt.hcl": ""})
	w.run(1)
	w.wantStatus(lifecycle.Failed, lifecycle.InstallFailed, "signing key")
	key := filepath.Join(files{"key.asc": mirror.Key}.WriteTo(t, t.TempDir()), "key.asc")
	for range 2 {
		w.newPod().run(0, "--terragrunt-key", key)
	}
	testenv.Equal(t, "the output", w.output("value"), `"one"`)
	testenv.Equal(t, "the downloads", mirror.Downloads.Load(), 1)
}

func TestAUnitsHookPrintsNoSecretInputAndAWarmServerAsksItsCommandsAgain(t *testing.T) {
	w := newWorld(t).withTerragrunt()
	answer := func(text string) { files{"answer": text}.WriteTo(t, w.cloud) }
	asks := fmt.Sprintf(`run_cmd("--terragrunt-quiet", "cat", %q)`, filepath.Join(w.cloud, "answer"))
	answer("canary-in-an-input")
	w.put(automatic+"terragrunt: {}", `variable "v" { sensitive = true }`, files{
		"terragrunt.hcl": "inputs = { v = " + asks + " }\nterraform {\n" + unitHook("before", "tell", "plan", "echo $TF_VAR_v; false") +
			unitHook("before", "show", "show", "echo $TF_VAR_v") + unitHook("before", "output", "output", "echo given $TF_VAR_v") + "}\n",
	})
	log := w.run(1) + w.tfagent(0, "exec", "net", "--", "output").text()
	testenv.Contains(t, log, "given [redacted]")
	testenv.Lacks(t, log+w.wantStatus(lifecycle.Failed, lifecycle.HookFailed).Message, "canary-in-an-input")

	answer(value("one"))
	w.put(automatic+"terragrunt: {}", "", files{"terragrunt.hcl": "generate \"g\" {\npath = \"g.tf\"\nif_exists = \"skip\"\ncontents = " + asks + "\n}\n"})
	w.serve()
	w.awaitApplied()
	w.ask("run", "warm")
	answer(value("two"))
	w.ask("run", "again")
	testenv.Equal(t, "the output", w.output("value"), `"two"`)
}

func TestPreventDestroyInTheLatestRevisionHoldsADeletion(t *testing.T) {
	w, repository := newWorld(t).withTerragrunt(), testenv.NewRepository(t, t.TempDir())
	lift, waits := w.order("hold"), unitHook("before", "wait", "destroy", "touch $TRIAL_CLOUD/reached; while test -e $TRIAL_CLOUD/hold; do sleep 0.05; done")
	repository.Commit(files{"a/main.tf": value("one"), "a/terragrunt.hcl": "", "b/main.tf": value("one"), "b/terragrunt.hcl": "",
		"c/main.tf": value("one"), "c/terragrunt.hcl": "terraform {\n" + waits + "}\n"})
	enlist := func(name, path string) *world {
		return w.enlist(name, automatic+"deletionPolicy: Destroy\ndeletionDelay: 0s\n"+unitIn(repository, path), "")
	}
	w, broken, late := enlist("net", "a"), enlist("broken", "b"), enlist("late", "c")
	w.serveFleet()
	for _, each := range []*world{w, broken, late} {
		each.awaitApplied()
	}
	repository.Commit(files{"a/terragrunt.hcl": "prevent_destroy = true", "b/terragrunt.hcl": hcl(`prevent_destroy = true; inputs = { v = get_env("NOT_SET") }`)})
	w.kubectl("delete", "configmap", "net", "broken")
	w.awaitOutcome(lifecycle.Failed, lifecycle.PolicyDenied, "prevent_destroy")
	broken.awaitOutcome(lifecycle.Failed, lifecycle.FetchFailed, "can be checked for prevent_destroy")

	w.kubectl("delete", "configmap", "late")
	testenv.Await(t, "the hook of the destroy", func() bool { return os.Remove(filepath.Join(w.cloud, "reached")) == nil })
	repository.Commit(files{"c/terragrunt.hcl": "prevent_destroy = true"})
	lift()
	late.awaitOutcome(lifecycle.Failed, lifecycle.PolicyDenied, "prevent_destroy")
	for _, each := range []*world{w, broken, late} {
		testenv.Equal(t, "the resources of "+each.name, each.resources(), "terraform_data.a")
	}
}
