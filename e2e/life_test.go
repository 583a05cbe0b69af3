package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

func TestExecPassesTheTerminalThroughAndKeepsToTheStoredState(t *testing.T) {
	onEngines(t, bothEngines, func(t *testing.T, w *world) {
		w.put(automatic+"variables: [{name: zone, value: north}]", value("one")+`variable "zone" {}`)
		w.run(0)
		testenv.Equal(t, "the console's answer", w.answering("var.zone\n", "exec", w.name, "--", "console").wantExit(0).output(), "\"north\"\n")
		testenv.Equal(t, "the output", w.says("exec", w.name, "--", "output", "-raw", "value"), "one")
		w.tfagent(1, "exec", w.name, "--", "state", "rm", "terraform_data.absent")
		testenv.Contains(t, w.tfagent(4, "exec", w.name, "--", "apply").text(), "tfagent apply net")
		w.put(automatic+"variables: [{name: zone, value: north}]", value("two")+`variable "zone" {}`)
		w.run(0)
		w.wantStatus(lifecycle.InSync, lifecycle.Applied) // nothing was edited

		w.tfagent(0, "exec", w.name, "--", "state", "rm", "terraform_data.a")
		w.wantLeaseFree()
		w.run(0)
		w.wantStatus(lifecycle.AwaitingApproval, lifecycle.StateEdited)
	})
}

func TestASecretInAnAddressStaysOutOfTheTrailAfterItIsRotated(t *testing.T) {
	w := newWorld(t)
	w.putSecret("key", map[string]string{"key": "canary-old"})
	w.put(automatic+"variables: [{name: key, valueFrom: {secretKeyRef: {name: key, key: key}}}]",
		"variable \"key\" {}\nresource \"terraform_data\" \"a\" { for_each = toset([var.key]) }")
	w.run(0)
	w.annotate("one-off", `{"id": "1", "replace": ["terraform_data.a[\"canary-old\"]"]}`)
	w.approve(w.plan())
	w.putSecret("key", map[string]string{"key": "canary-new"})
	w.tfagent(0, "exec", w.name, "--", "state", "mv", `terraform_data.a["canary-old"]`, `terraform_data.a["canary-new"]`)
	shown := fmt.Sprint(w.says("audit", w.name), w.says("history", w.name), w.events(), w.status())
	testenv.Contains(t, shown, `replace terraform_data.a["[redacted]"]`, "state mv")
	testenv.Lacks(t, shown, "canary")
}

func TestARenameLosesNoWithdrawal(t *testing.T) {
	w := newWorld(t)
	w.put(manual, value("one"))
	w.annotate("reject", w.plan())
	testenv.Contains(t, w.tfagent(1, "rename", "net", "core").text(), "a rejection or a cancel")
	w.annotate("suspend", "true")
	w.run(0)
	w.named("core").put(automatic, value("one"))
	testenv.Contains(t, w.tfagent(1, "rename", "net", "core").text(), "tfagent suspend core")
	w.tfagent(0, "suspend", "core", "--wait=false")
	w.tfagent(0, "rename", "net", "core")
}

// Each try gets one write further than the one before it, so every step is cut off and repeated.
func TestARenameThatIsCutOffAtAnyWriteCanBeRepeatedAndCreatesNothingAgain(t *testing.T) {
	w := newWorld(t)
	w.put(automatic, marks("a"))
	w.run(0)
	app := w.named("app")
	app.put(automatic+"dependsOn: [net]", value("one"))
	app.run(0)
	proxy, renamed := cluster.Proxy(t), w.named("core")
	for allowed := int64(1); ; allowed++ {
		var writes atomic.Int64
		proxy.Set(func(request *http.Request) testenv.Fault {
			if request.Method != http.MethodGet && !strings.Contains(request.URL.Path, "/leases") && writes.Add(1) > allowed {
				return testenv.Cut
			}
			return testenv.Pass
		})
		if w.via(proxy.Config).start("rename", "net", "core").wait() == 0 && writes.Load() <= allowed {
			break
		}
		if allowed%4 == 0 {
			w.startRun().wait()
			renamed.startRun().wait()
		}
		w.wantThings(1)
	}
	renamed.run(0)
	renamed.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
	renamed.wantAllRecorded(1)
	app.run(0)
	app.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
	testenv.Contains(t, w.tfagent(1, "forget", "net").text(), "in the settings of app")
	w.label("app", "workspace")
	testenv.Lacks(t, w.says("graph"), "missing")

	w.put(automatic, marks("a")) // as a GitOps tool would
	w.run(1)
	w.wantStatus(lifecycle.Failed, lifecycle.Renamed, "core")
	w.wantThings(1)
}

const destroysOnDeletion = automatic + "deletionPolicy: Destroy\ndeletionDelay: 1s\n"

func TestARenameByHandNeitherCreatesNorDestroysWithoutAPerson(t *testing.T) {
	w := newWorld(t)
	old := w.enlist("old", destroysOnDeletion, marks("a"))
	old.run(0)
	w.kubectl("delete", "configmap", "old")
	renamed := w.enlist("new", destroysOnDeletion, marks("a"))
	w.asReleased("fleet", "tfagent", "tfagent-fleet").serveFleet()
	old.awaitOutcome(lifecycle.AwaitingApproval, lifecycle.ApprovalRequired, "tfagent rename old new")
	w.follow(renamed.awaitOutcome(lifecycle.AwaitingApproval, lifecycle.PossibleRename, "").Message, "tfagent rename")
	renamed.awaitOutcome(lifecycle.InSync, lifecycle.NoChanges, "")
	renamed.wantAllRecorded(1)
}

func TestOnlyADeletionThatLastsIsCarriedOutAndDependantsGoFirst(t *testing.T) {
	w := newWorld(t)
	const patient = automatic + "deletionPolicy: Destroy\n"
	base, app := w.enlist("base", destroysOnDeletion, marks("base")), w.enlist("app", patient+"dependsOn: [base]", marks("app"))
	unlabelled := w.enlist("unlabelled", destroysOnDeletion, marks("unlabelled"))
	w.asReleased("fleet", "tfagent", "tfagent-fleet").serveFleet()
	app.awaitApplied()
	unlabelled.awaitApplied()
	w.kubectl("label", "configmap", "unlabelled", "tfagent.dev/workspace-")

	w.kubectl("delete", "configmap", "app", "base")
	app.awaitOutcome(lifecycle.Waiting, lifecycle.DeletionPending, "")
	base.awaitOutcome(lifecycle.Waiting, lifecycle.DependencyNotReady, "app")
	w.tfagent(0, "cancel", "app")
	app.wantStatus(lifecycle.Failed, lifecycle.Cancelled, "called off")
	base.awaitOutcome(lifecycle.Waiting, lifecycle.DependencyNotReady, "tfagent forget")
	w.enlist("base", destroysOnDeletion, marks("base"))
	base.awaitOutcome(lifecycle.InSync, lifecycle.NoChanges, "")
	w.wantThings(3)
}

func TestADeletionThatIsInDoubtDestroysNothing(t *testing.T) {
	w := newWorld(t)
	const patient, backend = automatic + "deletionPolicy: Destroy\n", "terraform {\n  backend \"kubernetes\" { secret_suffix = \"prod\" }\n}\n"
	shared, back, lost := w.enlist("shared", destroysOnDeletion, backend+marks("shared")), w.enlist("back", patient, marks("back")), w.enlist("lost", patient, marks("lost"))
	server := w.serveFleet()
	for _, each := range []*world{shared, back, lost} {
		each.awaitApplied()
	}
	w.enlist("heir", "suspend: true", backend)
	w.kubectl("delete", "configmap", "shared", "back", "lost")
	shared.awaitOutcome(lifecycle.AwaitingApproval, lifecycle.ApprovalRequired, "heir has not been planned yet")
	shared.tfagent(0, "exec", "shared", "--", "state", "rm", "terraform_data.mark_shared")
	shared.awaitOutcome(lifecycle.Destroyed, lifecycle.NoChanges, "")

	back.awaitOutcome(lifecycle.Waiting, lifecycle.DeletionPending, "")
	back.put("suspend: true", marks("back")) // with no label
	back.awaitOutcome(lifecycle.Suspended, lifecycle.SuspendRequested, "")

	lost.awaitOutcome(lifecycle.Waiting, lifecycle.DeletionPending, "")
	server.signal(syscall.SIGTERM).wantExit(0)
	w.kubectl("delete", "secret", "tfagent-lost.record")
	w.serveFleet()
	lost.awaitOutcome(lifecycle.Failed, lifecycle.RecordLost, "nothing is destroyed")
	w.wantThings(3)
}

func TestAWorkspaceIsRenamedAfterItsFolderHasMoved(t *testing.T) {
	w, repository := newWorld(t), testenv.NewRepository(t, t.TempDir())
	at := func(path string) string {
		return automatic + fmt.Sprintf("source: {git: {url: %q}, path: %s}", "file://"+repository.Dir, path)
	}
	repository.Commit(files{"net/main.tf": marks("a")})
	w.put(at("net"), "")
	w.run(0)
	repository.Git("mv", "net", "core")
	repository.Commit(nil)
	w.tfagent(0, "rename", "net", "core")
	core := w.named("core")
	core.put(at("core"), "")
	core.run(0)
	core.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
}

func TestADestroyWorksAfterItsFolderHasLeftTheRepository(t *testing.T) {
	w, repository := newWorld(t), testenv.NewRepository(t, t.TempDir())
	repository.Commit(files{"envs/old/main.tf": marks("a"), "README.md": "infra"})
	w.put(automatic+fmt.Sprintf("source: {git: {url: %q}, path: envs/old}", "file://"+repository.Dir), "")
	w.run(0)
	repository.Git("rm", "-r", "envs/old")
	repository.Commit(files{"README.md": "less infra"})
	w.annotate("destroy", "1")
	w.approve(w.newPod().plan())
	w.wantStatus(lifecycle.Destroyed, lifecycle.Applied)
	w.wantThings(0)
	for _, entry := range testenv.FromJSON[[]lifecycle.AuditEntry](t, w.says("audit", w.name, "-o", "json")) {
		testenv.Equal(t, "that an entry names its commit", entry.Author != "" && entry.Subject != "", true)
	}
}
