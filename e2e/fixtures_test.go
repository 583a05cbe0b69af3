package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/statestore"
)

// fixturesDir has a folder for each stored format. hack/fixtures.sh adds one.
const fixturesDir = "testdata/stored"

// fixture is all that a release stored for some workspaces, in the namespace that its folder is named after.
type fixture struct {
	WrittenBy string `json:"writtenBy"`
	// Engine is the Terraform version that made the waiting plan. Only that one can apply it.
	Engine  string            `json:"engine"`
	WorkDir files             `json:"workDir"`
	Objects []json.RawMessage `json:"objects"`
}

// inNamespace is a world in a namespace of this name, since what is stored names its namespace.
func inNamespace(t *testing.T, namespace string) *world {
	w := newWorldWith(t, testenv.Terraform)
	w.namespace = namespace
	w = w.via(cluster.Config)
	own := files{"namespace.json": fmt.Sprintf(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q}}`, namespace)}
	w.kubectl("apply", "-f", own.WriteTo(t, t.TempDir()))
	w.kubectl("delete", "configmaps,secrets,leases", "--all", "--wait=false") // what an earlier -count left
	return w
}

func loadFixture(t *testing.T, name string) *world {
	var stored fixture
	testenv.Must(t, json.Unmarshal([]byte(read(t, fixturesDir, name+"/fixture.json")), &stored))
	list, err := json.Marshal(stored.Objects)
	testenv.Must(t, err)
	w := inNamespace(t, name)
	w.kubectl("create", "-f", files{"all.json": `{"apiVersion":"v1","kind":"List","items":` + string(list) + "}"}.WriteTo(t, t.TempDir()))
	engine := testenv.Engine{Program: "terraform", Version: stored.Engine}
	return w.with("TFAGENT_WORK_DIR="+stored.WorkDir.WriteTo(t, t.TempDir()), "PATH="+engine.Dir()+":"+os.Getenv("PATH"))
}

func TestWhatEarlierReleasesStoredStillWorks(t *testing.T) {
	t.Parallel()
	fixtures, err := os.ReadDir(fixturesDir)
	testenv.Must(t, err)
	for _, each := range fixtures {
		t.Run(each.Name(), func(t *testing.T) {
			loaded := loadFixture(t, each.Name())
			for name, check := range map[string]func(*testing.T, *world){
				"settled": checkSettled, "waiting": checkWaiting, "large": checkLarge, "torn": checkTorn, "unsaved": checkUnsaved,
				"held": checkHeld, "crashed": checkCrashed, "cut-off": checkCutOff, "destroying": checkDestroying, "owed": checkOwed,
			} {
				if each.Name() == "format-1" && loaded.configMap(name) == nil { // it has the first five
					continue
				}
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					w := loaded.named(name)
					w.t = t
					check(t, w)
				})
			}
		})
	}
}

// prints runs a command on the workspace, and returns its output with single spaces.
func (w *world) prints(arguments ...string) string {
	w.t.Helper()
	return strings.Join(strings.Fields(w.tfagent(0, append(arguments, w.name)...).output()), " ")
}

func (w *world) snapshotList() (all []statestore.Snapshot) {
	testenv.Must(w.t, json.Unmarshal([]byte(w.prints("state", "history", "-o", "json")), &all))
	return all
}

func checkSettled(t *testing.T, w *world) {
	testenv.Contains(t, w.prints("status"), "InSync (Applied)", "Run: 2", "+0 ~1 -0")
	testenv.Contains(t, w.prints("history"), "InSync Applied +1 ~0 -0", "InSync Applied +0 ~1 -0", "apply=")
	testenv.Contains(t, w.prints("logs", "--run=1"), "terraform_data.a: Creation complete")
	testenv.Contains(t, w.prints("logs"), "terraform_data.a: Modifications complete")
	testenv.Contains(t, w.prints("state", "pull"), `"value": "two"`)

	// With no engine to be had, a run that started would fail.
	before, outputs := w.record(), t.TempDir()
	sidecar := w.with("PATH=/nowhere").serve("--outputs-dir", outputs)
	testenv.Await(t, "the outputs", func() bool { _, err := os.Stat(filepath.Join(outputs, "outputs.json")); return err == nil })
	w.annotate("suspend", "true")
	w.awaitStatus("the suspension", func(status lifecycle.Status) bool { return status.Phase == lifecycle.Suspended })
	testenv.Equal(t, "the outputs", read(t, outputs, "value")+" "+read(t, outputs, "token"), "two made-up-token")
	testenv.Equal(t, "the run", w.status().Run, "2")
	sidecar.signal(syscall.SIGTERM).wait()

	// Nor was one about to start: a run now sees the same files and references, and the old annotation as handled.
	w.annotate("suspend", "false")
	w.run(0)
	w.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
	after := w.record()
	testenv.Equal(t, "what the run observed", after.Facts().Observed, before.Facts().Observed)
	testenv.Equal(t, "who set the run's annotation", after.Latest().SetBy, "")
	testenv.Equal(t, "the published output", w.configMap("settled-outputs").Data["value"]+string(w.secret("settled-outputs").Data["value"]), "twotwo")

	snapshots := w.snapshotList()
	testenv.Equal(t, "the snapshots", len(snapshots), 2)
	w.tfagent(0, "state", "restore", w.name, fmt.Sprint(snapshots[0].Serial))
	testenv.Equal(t, "the restored output", w.output("value"), `"one"`)
}

func checkWaiting(t *testing.T, w *world) {
	plan := w.status().Plan
	testenv.Contains(t, w.prints("status"), "AwaitingApproval", "Plan: "+plan)
	testenv.Contains(t, w.prints("diff"), "terraform_data.a", `"one" -> "two"`)
	w.serve()
	w.tfagent(0, "approve", w.name, plan)
	testenv.Equal(t, "the run", w.wantStatus(lifecycle.InSync, lifecycle.Applied).Run, "3")
	testenv.Equal(t, "the output", w.output("value"), `"two"`)
}

func (w *world) wantBulk(arguments ...string) {
	w.t.Helper()
	testenv.Contains(w.t, w.prints(append([]string{"state", "pull"}, arguments...)...), `"value": "`+w.configMap(w.name).Data["bulk.txt"]+`"`)
}

func checkLarge(t *testing.T, w *world) {
	testenv.Equal(t, "the state's parts", len(w.secretNames("tfstateSecretSuffix=large")), 2)
	w.wantBulk()
	w.wantBulk("--snapshot", w.snapshotList()[0].ID)
	w.run(0)
	w.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
}

func checkTorn(t *testing.T, w *world) {
	recovery := "tfagent-torn.recovery." + w.holder()
	testenv.Contains(t, fmt.Sprint(w.secretNames("tfagent.dev/owner=torn")), recovery)
	w.wantBulk() // the parts are of two states, so this is the recovery copy
	w.run(0)
	w.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
	testenv.Contains(t, w.prints("history"), "Failed Interrupted")
	testenv.Lacks(t, fmt.Sprint(w.secretNames("tfagent.dev/owner=torn")), recovery)
	w.wantBulk()
	w.wantLeaseFree()
}

func checkUnsaved(t *testing.T, w *world) {
	testenv.Equal(t, "the stored output", w.output("value"), `"one"`)
	testenv.Contains(t, w.run(0), "saved the newer state that the last apply left in the work folder")
	w.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
	testenv.Equal(t, "the output", w.output("value"), `"two"`)
}

// serveIdle starts a server, and shows that it finds no run to make: it answers a cancel that names
// none, which it does only once it has decided what is due.
func (w *world) serveIdle() {
	w.t.Helper()
	before := w.configMap(w.name + "-status").Data
	w.serve()
	w.ask("cancel", "none")
	w.ask("cancel", "again")
	before["handledCancel"] = "again"
	after := w.configMap(w.name + "-status").Data
	for key, value := range before { // later releases add keys
		testenv.Equal(w.t, "the status's "+key, after[key], value)
	}
}

func checkHeld(t *testing.T, w *world) {
	testenv.Contains(t, w.configMap("tfagent-regions.rollout").Data["claims.json"], `"ahead":1`)
	w.named("ahead").serveIdle()
	w.serveIdle()
	w.putRollout("regions", "workspaces: [ahead, held]")
	testenv.Equal(t, "the outcome", w.awaitRun(3).Reason, lifecycle.Applied)
	testenv.Equal(t, "the output", w.output("value"), `"one"`)
}

func checkCrashed(t *testing.T, w *world) {
	w.serve()
	w.awaitOutcome(lifecycle.AwaitingApproval, lifecycle.Interrupted, "check terraform_data.a")
	testenv.Equal(t, "the run", w.status().Run, "2")
}

func checkCutOff(t *testing.T, w *world) {
	w.serveIdle()
	plan := w.status().Plan
	w.ask("run", "again")
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted, plan, "check terraform_data.a")
	testenv.Equal(t, "the outcome", w.ask("approve", plan).Reason, lifecycle.Applied)
}

func checkDestroying(t *testing.T, w *world) {
	dependant := w.named("dependant")
	dependant.serveIdle()
	w.serveIdle()
	dependant.put(automatic, value("one"))
	testenv.Equal(t, "the outcome", w.awaitRun(4).Phase, lifecycle.Destroyed)
	testenv.Equal(t, "the resources", w.resources(), "")
}

func checkOwed(t *testing.T, w *world) {
	w.serve()
	testenv.Equal(t, "the outcome", w.awaitRun(3).Reason, lifecycle.Applied)
	testenv.Equal(t, "the output", w.output("value"), `"two"`)
}
