package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/store/blob"
	"github.com/tfagent/tfagent/internal/testenv"
)

// wantTriggers checks what started each run so far.
func (w *world) wantTriggers(want ...lifecycle.Trigger) {
	w.t.Helper()
	var got []lifecycle.Trigger
	for _, run := range w.record().Runs() {
		got = append(got, run.Trigger)
	}
	testenv.Equal(w.t, "the triggers", fmt.Sprint(got), fmt.Sprint(want))
}

func TestEachKindOfChangeStartsOneRun(t *testing.T) {
	w := newWorld(t)
	repository := testenv.NewRepository(t, t.TempDir())
	repository.Commit(files{"main.tf": `variable "a" {}` + "\n" + `variable "b" {}`})
	dir := mount(t, t.TempDir(), files{"mounted.tf": ""})
	w.putSecret("in", map[string]string{"a": "1"})
	w.putConfigMap("in", files{"b": "1"})
	settings := automatic + fmt.Sprintf(`source: {git: {url: %q}, pollInterval: 1s}
variables:
  - {name: a, valueFrom: {secretKeyRef: {name: in, key: a}}}
  - {name: b, valueFrom: {configMapKeyRef: {name: in, key: b}}}
`, repository.Dir)
	w.put(settings, "")
	agent := w.serve("--dir", dir)
	w.awaitRun(1)
	for i, change := range []func(){
		func() { w.putSecret("in", map[string]string{"a": "2"}) },
		func() { w.putConfigMap("in", files{"b": "2"}) },
		func() { repository.Commit(files{"more.tf": ""}) },
		func() { mount(t, dir, files{"mounted.tf": value("mounted")}) },
		func() {
			for burst := range 5 {
				w.put(settings, "", files{"burst.tf": fmt.Sprint("# ", burst)})
			}
		},
	} {
		w.putSecret("in", map[string]string{"a": string(w.secret("in").Data["a"]), "unused": fmt.Sprint(i)})
		change()
		w.awaitRun(i + 2)
	}
	testenv.Equal(t, "the output", w.output("value"), `"mounted"`)
	agent.signal(syscall.SIGTERM).wantExit(0)

	// Once the restarted sidecar serves outputs it has looked at everything, and found nothing due.
	address := testenv.FreeAddress(t)
	w.newPod().serve("--dir", dir, "--listen", address)
	awaitProbe(t, address, "/readyz", http.StatusOK)
	w.ask("run", "after the restart")

	w.put(automatic, "") // with the source gone, so is its revision
	w.awaitRun(8)
	w.ask("run", "last")
	w.wantTriggers(lifecycle.ByFirstSeen, lifecycle.ByInputs, lifecycle.ByInputs, lifecycle.ByRevision, lifecycle.ByChange, lifecycle.ByChange,
		lifecycle.ByRun, lifecycle.ByChange, lifecycle.ByRun)
}

func get(t *testing.T, address, path string) (status int, body string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)
	testenv.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

func awaitProbe(t *testing.T, address, path string, want int) {
	t.Helper()
	testenv.Await(t, fmt.Sprint(path, " to answer ", want), func() bool {
		status, _ := get(t, address, path)
		return status == want
	})
}

func TestKubectlAloneDrivesAWorkspace(t *testing.T) {
	w := newWorld(t)
	w.put(manual, value("one"))
	w.serve()
	w.kubectl("wait", "cm/net-status", "--for=create", "--timeout=90s")
	w.kubectl("annotate", "cm/net", "tfagent.dev/plan=first try")
	w.kubectl("wait", "cm/net-status", "--for=jsonpath={.data.handledPlan}=first try", "--timeout=90s")
	plan := w.kubectl("get", "cm/net-status", "-o", "jsonpath={.data.plan}")
	w.kubectl("annotate", "cm/net", "tfagent.dev/approve="+plan)
	w.kubectl("wait", "cm/net-status", "--for=jsonpath={.data.handledApprove}="+plan, "--timeout=90s")
	w.wantStatus(lifecycle.InSync, lifecycle.Applied)
	testenv.Equal(t, "who set it", w.record().Latest().SetBy, "kubectl-annotate")
	testenv.Await(t, "the Event", func() bool { return strings.Contains(w.kubectl("describe", "cm/net"), "applied +1 ~0 -0") })
}

func TestEachAnnotationValueIsHandledExactlyOnce(t *testing.T) {
	w, proxy := newWorld(t), cluster.Proxy(t)
	w.put(automatic, things("a"))
	lift := w.order("hold-create-a")
	agent := w.via(proxy.Config).serve()
	w.awaitHeld("create-a")
	w.annotate("run", "collapses")
	w.annotate("run", "during a run")
	lift()
	testenv.Equal(t, "the answer", w.awaitRun(2).HandledRun, "during a run")

	proxy.Set(func(*http.Request) testenv.Fault { return testenv.Cut })
	proxy.Disconnect()
	w.annotate("run", "while the watch is lost")
	proxy.Set(nil)
	w.awaitRun(3)

	agent.signal(syscall.SIGTERM).wantExit(0)
	w.annotate("run", "while no agent is up")
	w.newPod().serve()
	w.awaitRun(4)

	w.annotate("run", "during a run") // an old value, put back
	w.kubectl("delete", "configmap", "net-status")
	testenv.Equal(t, "the answer in the restored status", w.awaitRun(4).HandledRun, "while no agent is up")
	w.ask("plan", "last")
	w.wantTriggers(lifecycle.ByFirstSeen, lifecycle.ByRun, lifecycle.ByRun, lifecycle.ByRun, lifecycle.ByPlan)
}

func TestThePlanAnnotationNeverApplies(t *testing.T) {
	w := newWorld(t)
	w.put(automatic, things("a"))
	w.serve()
	w.awaitRun(1)
	testenv.Must(t, os.Remove(filepath.Join(w.cloud, w.existing()[0])))
	status := w.ask("plan", "look")
	testenv.Equal(t, "the phase and the drift", string(status.Phase)+" "+status.Drifted, "AwaitingApproval trial_thing.a")
	w.ask("cancel", status.Run)
	testenv.Equal(t, "the waiting plan", w.wantStatus(lifecycle.Failed, lifecycle.Cancelled).Plan, "")
	testenv.Equal(t, "the things", len(w.existing()), 0)
	testenv.Equal(t, "the reason", w.ask("run", "go").Reason, lifecycle.Applied)
}

func TestTwoAgentsApplyOneApprovalOnceEvenIfOneDies(t *testing.T) {
	w := newWorld(t)
	w.put(manual, things("a", "b"))
	agents := []*process{w.serve(shortLease), w.newPod().serve(shortLease)}
	lift := w.order("hold-create-b")
	approved := w.awaitRun(1).Plan
	w.annotate("approve", approved)
	w.awaitHeld("create-b")
	w.awaitStreamed()
	for _, agent := range agents {
		if len(agent.descendants()) > 0 {
			agent.kill()
		}
	}
	lift()
	status := w.awaitRun(3)
	testenv.Equal(t, "the answer", fmt.Sprint(status.HandledApprove, status.Phase, status.Changes), fmt.Sprint(approved, lifecycle.AwaitingApproval, "+1 ~0 -0"))
	w.wantAllRecorded(1)
	w.ask("approve", status.Plan)
	w.wantAllRecorded(2)
	w.wantTriggers(lifecycle.ByFirstSeen, lifecycle.ByApproval, lifecycle.ByRecovery, lifecycle.ByApproval)
}

func TestTheScheduleCorrectsDriftAndAMissedTimeRunsOnce(t *testing.T) {
	w := newWorld(t)
	w.put(automatic+`schedule: {cron: "@every 2s"}`, things("a"))
	agent := w.serve()
	w.awaitStatus("the first run", func(status lifecycle.Status) bool { return settled(status) && status.NextRunTime != "" })
	testenv.Must(t, os.Remove(filepath.Join(w.cloud, w.existing()[0])))
	agent.awaitText("applied +1 ~0 -0 (changed outside: trial_thing.a)")
	testenv.Contains(t, agent.text(), "trigger=Schedule")
	agent.signal(syscall.SIGTERM).wantExit(0)

	w.put(automatic+`schedule: {cron: "0 3 1 1 *", timeZone: Europe/Berlin}`, things("a"))
	w.run(0)
	testenv.Contains(t, w.status().NextRunTime, "-01-01T02:00:00Z")
	_, err := blob.Update(t.Context(), blob.NewStore(cluster.Client, w.namespace, w.name), "record", func(fields *map[string]json.RawMessage) {
		(*fields)["nextSchedule"] = json.RawMessage(`"2001-01-01T02:00:00Z"`)
	})
	testenv.Must(t, err)
	before := w.record().Latest().Number
	w.serve()
	w.awaitRun(before + 1)
	testenv.Equal(t, "the next run", w.ask("run", "after").Number(), before+2)
}

func TestSuspendLetsAnApplyFinishAndStartsNothing(t *testing.T) {
	w := newWorld(t)
	w.put(automatic, things("a"))
	lift := w.order("hold-create-a")
	w.serve()
	w.awaitHeld("create-a")
	w.annotate("suspend", "true")
	w.annotate("run", "held back")
	lift()
	isSuspended := func(status lifecycle.Status) bool { return status.Phase == lifecycle.Suspended }
	w.awaitStatus("the suspension", isSuspended)
	w.wantAllRecorded(1)
	w.newPod().run(0)
	testenv.Contains(t, w.tfagent(1, "plan", "net").text(), "is suspended")
	testenv.Equal(t, "the run", w.status().Run, "1")
	w.annotate("suspend", "false")
	testenv.Equal(t, "the answer", w.awaitRun(3).HandledRun, "held back")

	lift = w.order("hold-plan-b")
	w.put(automatic, things("a", "b"))
	w.awaitHeld("plan-b")
	w.put(automatic+"suspend: true", things("a", "b"))
	lift()
	w.awaitStatus("the suspension", isSuspended)
	w.wantAllRecorded(1)
	w.put(automatic, things("a", "b"))
	w.awaitRun(5)
	w.wantAllRecorded(2)
}

func TestAFailureIsRetriedAndInvalidSettingsWaitForAChange(t *testing.T) {
	w := newWorld(t)
	outputs, address := t.TempDir(), testenv.FreeAddress(t)
	main := things("a") + `output "name" { value = trial_thing.a.name }`
	w.put(automatic, main)
	lift := w.order("reject-a")
	w.serve("--outputs-dir", outputs, "--listen", address)
	testenv.Equal(t, "that a retry is announced", w.awaitRun(1).NextRunTime != "", true)
	awaitProbe(t, address, "/readyz", http.StatusServiceUnavailable)
	awaitProbe(t, address, "/healthz", http.StatusOK)
	lift()
	w.awaitRun(2)

	w.put(automatic+"\ntimeot: 1h", main)
	testenv.Equal(t, "the next run", w.awaitRun(3).NextRunTime, "")
	w.wantStatus(lifecycle.Failed, lifecycle.InvalidSpec, "line 3", `"timeout"`)
	w.tfagent(4, "plan", "net")
	w.kubectl("delete", "configmap", "net")
	w.awaitRun(5)
	w.wantStatus(lifecycle.Failed, lifecycle.InvalidSpec, "nothing was destroyed")
	awaitProbe(t, address, "/readyz", http.StatusOK)
	testenv.Equal(t, "the output", read(t, outputs, "name"), "a")

	w.put(automatic, main)
	testenv.Equal(t, "the reason", w.awaitRun(6).Reason, lifecycle.NoChanges)
	w.wantTriggers(lifecycle.ByFirstSeen, lifecycle.ByRetry, lifecycle.ByChange, lifecycle.ByPlan, lifecycle.ByChange, lifecycle.ByChange)
}

func TestOutputsKeepTheirTypesAndSurviveARestart(t *testing.T) {
	onEngines(t, bothEngines, func(t *testing.T, w *world) {
		dir, address := t.TempDir(), testenv.FreeAddress(t)
		const settings = "outputs: {secretName: out, configMapName: out}\n"
		const kept = `output "port" { value = 5432 }
output "zones" { value = toset(["a", "b"]) }
output "password" {
  value     = "canary-password"
  sensitive = true
}
`
		w.put(settings, kept+`output "host" { value = "db.example.com" }`)
		agent := w.serve("--outputs-dir", dir, "--listen", address)
		plan := w.awaitRun(1).Plan
		awaitProbe(t, address, "/readyz", http.StatusServiceUnavailable)
		w.ask("approve", plan)
		awaitProbe(t, address, "/readyz", http.StatusOK)
		for name, want := range map[string]string{"host": "db.example.com", "port": "5432", "zones": `["a","b"]`, "password": "canary-password"} {
			testenv.Equal(t, name, read(t, dir, name)+string(w.secret("out").Data[name]), want+want)
		}
		testenv.Contains(t, read(t, dir, "outputs.json"), `"zones":{"sensitive":false,"type":["set","string"],"value":["a","b"]}`)
		testenv.Equal(t, "the ConfigMap's port", w.configMap("out").Data["port"], "5432")
		testenv.Lacks(t, fmt.Sprint(w.configMap("out").Data), "password")

		w.put(automatic+settings, kept)
		w.awaitRun(3)
		entries, _ := os.ReadDir(dir)
		testenv.Lacks(t, fmt.Sprint(entries, w.configMap("out").Data), "host", "partial")
		agent.kill()

		dir = t.TempDir()
		w.newPod().with("PATH=/nowhere").serve("--outputs-dir", dir, "--listen", address)
		awaitProbe(t, address, "/readyz", http.StatusOK)
		testenv.Equal(t, "the password and the run", read(t, dir, "password")+w.status().Run, "canary-password3")
	})
}

func TestAnAPIServerRestartMissesNoAnnotation(t *testing.T) {
	t.Parallel()
	own, err := testenv.StartCluster()
	testenv.Must(t, err)
	t.Cleanup(own.Stop)
	w := newWorldWith(t, testenv.Terraform)
	w.namespace = own.Namespace(t)
	w = w.via(own.Config)
	w.kubectl("create", "configmap", "net", "--from-literal=main.tf="+things("a"))
	agent := w.serve()
	agent.awaitText("AwaitingApproval")
	own.StopAPIServer()
	testenv.Must(t, own.StartAPIServer())
	command := w.command(binary, "approve", "net")
	command.Stdin = strings.NewReader("yes\n")
	w.launch(command).wantExit(0)
	testenv.Equal(t, "the things", len(w.existing()), 1)
}

func TestOneServerTakesEveryLabelledWorkspace(t *testing.T) {
	w := newWorld(t)
	for name, main := range map[string]string{"slow": things("a"), "broken": "{", "quick": value("one"), "unlabelled": value("one")} {
		w.named(name).put(automatic, main)
	}
	w.order("hold-create-a")
	w.kubectl("label", "configmap", "slow", "tfagent.dev/workspace=true")
	w.start("serve")
	w.awaitHeld("create-a")
	w.kubectl("label", "configmap", "broken", "quick", "tfagent.dev/workspace=true")
	w.named("quick").awaitRun(1)
	w.named("broken").awaitRun(1)
	table := strings.Join(strings.Fields(w.tfagent(0, "status").output()), " ")
	testenv.Contains(t, table, "broken Failed", "quick InSync", "slow Applying")
	testenv.Lacks(t, table, "unlabelled")
}

func TestASidecarFreesALeaseThatWasLeftAfterItsRunHadEnded(t *testing.T) {
	w, proxy := newWorld(t), cluster.Proxy(t)
	w.put(automatic, value("one"))
	proxy.Set(func(request *http.Request) testenv.Fault {
		if strings.Contains(request.URL.Path, "/leases/") && settled(w.status()) {
			return testenv.Fail
		}
		return testenv.Pass
	})
	agent := w.via(proxy.Config).startRun(shortLease)
	w.awaitRun(1)
	agent.kill()
	testenv.Equal(t, "that the Lease was left", w.holder() != "", true)
	w.newPod().serve("--outputs-dir", "/dev/null/unwritable")
	testenv.Await(t, "the Lease to be freed", func() bool { return w.holder() == "" })
	testenv.Equal(t, "the run", w.status().Run, "1")
	testenv.Equal(t, "the answer", w.ask("run", "despite the folder").Reason, lifecycle.OutputsFailed)
}

func TestReadinessFollowsADestroyByAnotherProcessThoughThereAreNoOutputs(t *testing.T) {
	w, address := newWorld(t), testenv.FreeAddress(t)
	w.put(automatic, marks("a"))
	w.run(0)
	server := w.newPod().serve("--listen", address)
	awaitProbe(t, address, "/readyz", http.StatusOK)
	server.signal(syscall.SIGSTOP)
	w.annotate("destroy", "1")
	w.approve(w.plan())
	server.signal(syscall.SIGCONT)
	awaitProbe(t, address, "/readyz", http.StatusServiceUnavailable)
}
