package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

// hookAt is an item of hooks whose shell text first notes its name in the cloud's file "hooks".
func hookAt(stage, name, text, more string) string {
	return fmt.Sprintf("  - {name: %s, stage: %s, command: [sh, -c, %q]%s}\n", name, stage, "printf '"+name+" ' >> $TRIAL_CLOUD/hooks; "+text, more)
}

// hooksRun names the hooks that have run since it was last called.
func (w *world) hooksRun() string {
	path := filepath.Join(w.cloud, "hooks")
	text, _ := os.ReadFile(path)
	testenv.Must(w.t, os.RemoveAll(path))
	return strings.TrimSpace(string(text))
}

const usesTheBuild = `resource "terraform_data" "a" {
  input = file("../dist/built")
  provisioner "local-exec" { command = "cat ../dist/built ../dist/copied > $TRIAL_CLOUD/deployed" }
}
output "value" { value = terraform_data.a.output }
`

func TestWhatAHookBuildsIsScannedSavedAndAppliedInAnotherPod(t *testing.T) {
	w := newWorld(t)
	repository := testenv.NewRepository(t, t.TempDir())
	build := "mkdir ../dist; cp -p ../src/code ../dist/copied; echo build-$$ > ../dist/built"
	first := repository.Commit(files{"net/main.tf": usesTheBuild, "scripts/build.sh": build, "src/code": "code", "README.md": "one"})
	w.putSecret("api", map[string]string{"TOKEN": "canary-in-a-hook"})
	w.put(automatic+fmt.Sprintf("source: {git: {url: %q}, path: net}\n", "file://"+repository.Dir)+"previewPolicy: Allow\nenvFrom: [{secretRef: {name: api}}]\nhooks:\n"+
		hookAt("BeforePlan", "build", "sh ../scripts/build.sh; echo $TOKEN in $TFAGENT_WORKSPACE at $TFAGENT_REVISION", "")+
		hookAt("AfterPlan", "scan", `grep -o '"address":"terraform_data.a"' $TFAGENT_PLAN_JSON | head -1 > $TFAGENT_SUMMARY; echo "<b>@all $TOKEN" >> $TFAGENT_SUMMARY; exit 1`, ", failurePolicy: RequireApproval")+
		hookAt("AfterPlan", "cost", "exit 2", ", failurePolicy: Ignore")+
		hookAt("BeforeApply", "announce", "test -s $TFAGENT_PLAN_JSON", "")+
		hookAt("AfterApply", "smoke", "grep -q build- $TFAGENT_OUTPUTS_JSON", "")+
		hookAt("AfterFailure", "page", "true", ""), "")

	log := w.run(0)
	plan := w.wantStatus(lifecycle.AwaitingApproval, lifecycle.ApprovalRequired, "the hook scan failed (exit status 1)", "warning: the hook cost failed").Plan
	testenv.Equal(t, "the hooks", w.hooksRun(), "build scan cost")
	testenv.Contains(t, log, "[redacted] in net at "+first)
	testenv.Contains(t, w.says("diff", "net"), "The hook scan asks for approval:", `"address":"terraform_data.a"`, "The hook cost has failed, which is ignored")
	testenv.Contains(t, w.says("diff", "net", "-o", "markdown"), "```text\nIt failed (exit status 1)\n\"address\":\"terraform_data.a\"\n<b>@all [redacted]\n```")
	testenv.Contains(t, words(w.says("inputs", "net")), "scripts/build.sh the hook build")
	previewed := w.tfagent(0, "preview", "net", "--here", "--ref", "main").text()
	testenv.Contains(t, previewed, "The hook scan asks for approval:")
	testenv.Equal(t, "a preview's hooks", w.hooksRun(), "build scan cost")
	testenv.Lacks(t, log+previewed+w.everythingStored(".diff", ".log", ".record"), "canary-in-a-hook")

	repository.Commit(files{"README.md": "two"})
	w.annotate("approve", plan)
	w.newPod().run(0)
	w.wantStatus(lifecycle.InSync, lifecycle.Applied)
	testenv.Equal(t, "the hooks of the approval", w.hooksRun(), "announce smoke")
	testenv.Equal(t, "what was deployed", read(t, filepath.Join(w.cloud, "deployed")), testenv.FromJSON[string](t, w.output("value"))+"code")

	w.run(0)
	w.annotate("approve", w.wantStatus(lifecycle.AwaitingApproval, lifecycle.ApprovalRequired).Plan)
	repository.Commit(files{"scripts/build.sh": build + "; true"})
	w.run(0)
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.PlanStale)
}

func TestEachStagesFailureStopsWhatFollowsIt(t *testing.T) {
	w := newWorld(t)
	settings := automatic + "hooks:\n" + hookAt("AfterFailure", "page", `echo "$TFAGENT_REASON: $TFAGENT_MESSAGE" > $TRIAL_CLOUD/paged; exit 1`, "")
	for _, stage := range []string{"BeforePlan", "AfterPlan", "BeforeApply"} {
		settings += hookAt(stage, stage, "echo why > $TFAGENT_SUMMARY; test ! -e $TRIAL_CLOUD/fail-"+stage, "")
	}
	w.put(settings, value("one"))
	for _, c := range [][2]string{{"BeforePlan", "BeforePlan page"}, {"AfterPlan", "BeforePlan AfterPlan page"}, {"BeforeApply", "BeforePlan AfterPlan BeforeApply page"}} {
		lift := w.order("fail-" + c[0])
		w.run(1)
		w.wantStatus(lifecycle.Failed, lifecycle.HookFailed, "the hook "+c[0]+" failed (exit status 1)", "warning: the hook page failed")
		testenv.Equal(t, "the hooks", w.hooksRun(), c[1])
		testenv.Contains(t, read(t, filepath.Join(w.cloud, "paged")), "HookFailed: ", c[0])
		testenv.Equal(t, "the resources", w.resources(), "")
		lift()
	}
	testenv.Contains(t, w.says("diff", "net"), "The hook AfterPlan says:\nwhy")
	w.run(0)
	w.hooksRun()
	w.run(0)
	testenv.Equal(t, "the hooks of an empty plan", w.hooksRun(), "BeforePlan")
}

// alwaysChanges would be applied again by any run that planned it.
const alwaysChanges = `resource "terraform_data" "a" {
  triggers_replace = timestamp()
  provisioner "local-exec" { command = "printf 'apply ' >> $TRIAL_CLOUD/hooks" }
}
output "value" { value = "up" }
`

func TestAFailedSmokeTestStopsARolloutAndItsRetryAppliesNothing(t *testing.T) {
	w := newWorld(t)
	smoke := automatic + "hooks:\n" + hookAt("AfterApply", "smoke", "test ! -e $TRIAL_CLOUD/down-$TFAGENT_WORKSPACE", "")
	w.putConfigMap("regions", files{"rollout.yaml": "workspaces: [canary, rest]\n"})
	w.label("regions", "rollout")
	lift := w.order("down-canary")
	canary, rest := w.enlist("canary", smoke, alwaysChanges), w.enlist("rest", smoke, value("one"))
	w.serveFleet()
	failed := canary.awaitOutcome(lifecycle.Failed, lifecycle.HookFailed, "the changes are applied and the state is saved, but the hook smoke failed")
	rest.awaitOutcome(lifecycle.Waiting, lifecycle.RolloutPending, "canary")
	testenv.Equal(t, "the canary", failed.Available+" "+canary.resources(), "false terraform_data.a")
	lift()
	canary.awaitOutcome(lifecycle.InSync, lifecycle.Applied, "has now passed its checks")
	rest.awaitOutcome(lifecycle.InSync, lifecycle.Applied, "")
	testenv.Equal(t, "the applies", strings.Count(w.hooksRun(), "apply"), 1)
	testenv.Equal(t, "the audit trail", canary.audit(), "Apply false Applied")
}

func TestNeitherAKillNorASignalSkipsTheSmokeTest(t *testing.T) {
	w := newWorld(t)
	w.put(automatic+"hooks:\n"+hookAt("AfterApply", "smoke", "while test -e $TRIAL_CLOUD/hold; do touch $TRIAL_CLOUD/reached-smoke; sleep 0.05; done", ""), value("one"))
	lift := w.order("hold")
	agent := w.startRun()
	w.awaitHeld("smoke")
	agent.kill()
	w.tfagent(0, "unlock", "net", w.holder())

	testenv.Must(t, os.RemoveAll(filepath.Join(w.cloud, "reached-smoke")))
	agent = w.newPod().startRun()
	w.awaitHeld("smoke")
	family := agent.descendants()
	testenv.Contains(t, agent.signal(syscall.SIGTERM).wantExit(5).text(), "run 1 was cut off after its apply")
	awaitGone(t, family)
	testenv.Equal(t, "that it is available", w.status().Available, "false")

	lift()
	w.newPod().run(0)
	testenv.Equal(t, "that it is available", w.wantStatus(lifecycle.InSync, lifecycle.NoChanges).Available, "true")
	w.run(0)
	w.annotate("destroy", "1")
	w.run(0)
	w.annotate("approve", w.status().Plan)
	w.run(0)
	w.wantStatus(lifecycle.Destroyed, lifecycle.Applied)
	testenv.Equal(t, "the hooks", w.hooksRun(), "smoke smoke smoke")
}
