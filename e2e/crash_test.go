package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/testenv"
)

// shortLease is long enough to be renewed on a loaded machine.
const shortLease = "--lease-duration=4s"

// midApply starts an apply of a, b and c, and returns once a exists and b is in flight.
func (w *world) midApply(settings, order string, flags ...string) (agent *process, lift func()) {
	w.t.Helper()
	w.put(automatic+settings, things("a", "b", "c"))
	lift = w.order(order + "-create-b")
	agent = w.startRun(flags...)
	w.awaitHeld("create-b")
	return agent, lift
}

func (w *world) record() lifecycle.Record {
	record, err := store.New(cluster.Client, lifecycle.Name{Namespace: w.namespace, Workspace: w.name}).ReadRecord(w.t.Context())
	testenv.Must(w.t, err)
	return record
}

// awaitStreamed waits until the stored journal knows of b, and with Terraform the stored state of a.
func (w *world) awaitStreamed() {
	w.t.Helper()
	testenv.Await(w.t, "the streamed state", func() bool {
		return len(w.record().InFlight().Entries) == 2 && (w.engine == testenv.OpenTofu || w.resources() == "trial_thing.a")
	})
}

var engineLead = regexp.MustCompile(`(?m)^\S+ \S+ \S+#\d+ `)

func TestAfterAKillTheNextRunTakesOverAndNamesWhatWasInFlight(t *testing.T) {
	onEngines(t, bothEngines, func(t *testing.T, w *world) {
		agent, lift := w.midApply("", "hold", shortLease)
		w.awaitStreamed()
		agent.kill()
		lift()

		log := w.newPod().run(0)
		testenv.Contains(t, log, "waiting for the Lease", "run 1 was cut off during its apply", "in flight", "to = trial_thing.b")
		w.wantStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted, "cut off", "trial_thing.b")
		testenv.Contains(t, w.tfagent(0, "history", "net").output(), "Interrupted")
		testenv.Contains(t, fmt.Sprint(w.events()), "Warning Interrupted")
		w.wantLeaseFree()

		// OpenTofu had not written a to its state. Pasting the block from the log adopts it.
		pasted := regexp.MustCompile(`import {\n  to = trial_thing.a\n  id = "thing-a-\w+"\n}`).FindString(engineLead.ReplaceAllString(log, ""))
		testenv.Equal(t, "that a needs an import", pasted != "", w.engine == testenv.OpenTofu)
		w.put(automatic, things("a", "b", "c"), files{"import.tf": pasted})
		w.annotate("run", "no way round the approval")
		w.run(0)
		w.annotate("approve", w.wantStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted).Plan)
		w.newPod().run(0)
		w.wantStatus(lifecycle.InSync, lifecycle.Applied)
		w.wantAllRecorded(3)
	})
}

func TestInterruptionPolicyContinueAppliesAtOnce(t *testing.T) {
	w := newWorld(t)
	agent, lift := w.midApply("interruptionPolicy: Continue\n", "hold", shortLease)
	w.awaitStreamed()
	agent.kill()
	lift()
	w.newPod().run(0)
	w.wantStatus(lifecycle.InSync, lifecycle.Applied, "+2")
	w.wantAllRecorded(3)
}

func TestSIGTERMStopsOnceSavesAndFreesTheLease(t *testing.T) {
	onEngines(t, bothEngines, func(t *testing.T, w *world) {
		agent, lift := w.midApply("", "hold")
		family := agent.descendants()
		agent.signal(syscall.SIGTERM).signal(syscall.SIGTERM).wantExit(5)
		awaitGone(t, family)
		w.wantStatus(lifecycle.Failed, lifecycle.Interrupted, "apply was stopped")
		w.wantAllRecorded(1)
		w.wantLeaseFree()
		lift()

		lift = w.order("hold-plan-b")
		agent = w.newPod().startRun()
		w.awaitHeld("plan-b")
		testenv.Lacks(t, agent.signal(syscall.SIGTERM).wantExit(5).text(), "step=apply")
		w.wantLeaseFree()
		lift()
		w.newPod().run(0) // a graceful stop leaves nothing in doubt
		w.wantAllRecorded(3)
	})
}

func TestAnEngineThatIgnoresSIGTERMIsKilledWithItsGroup(t *testing.T) {
	w := newWorld(t)
	agent, lift := w.midApply("", "hang", "--stop-timeout=1s")
	family := agent.descendants()
	agent.signal(syscall.SIGTERM).wantExit(5)
	awaitGone(t, family)
	w.wantStatus(lifecycle.Failed, lifecycle.Interrupted, "did not stop within 1s")
	w.wantAllRecorded(1)
	w.wantLeaseFree()
	lift()
	w.newPod().run(0)
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted, "trial_thing.b")
}

func TestTimeoutAndCancelStopARun(t *testing.T) {
	w := newWorld(t)
	agent, _ := w.midApply("", "hold")
	w.tfagent(0, "cancel", "net")
	agent.wantExit(1)
	w.wantStatus(lifecycle.Failed, lifecycle.Cancelled)
	w.wantAllRecorded(1)
	w.put(automatic+"timeout: 2s", things("a", "b", "c"))
	w.run(1)
	w.wantStatus(lifecycle.Failed, lifecycle.TimedOut, "timeout of 2s")
	w.wantAllRecorded(1)
	w.wantLeaseFree()
}

func TestAnEngineKilledForMemoryLeavesItsLastGoodState(t *testing.T) {
	w := newWorld(t)
	agent, _ := w.midApply("", "hang")
	w.awaitStreamed()
	family := agent.descendants()
	testenv.Equal(t, "the engine's oom_score_adj", read(t, fmt.Sprintf("/proc/%d/oom_score_adj", family[0])), "1000\n")
	// The file is often empty at the moment of a kill.
	testenv.Must(t, os.Truncate(fmt.Sprintf("/proc/%d/cwd/terraform.tfstate", family[0]), 0))
	testenv.Must(t, syscall.Kill(family[0], syscall.SIGKILL))
	agent.wantExit(1)
	awaitGone(t, family)
	w.wantStatus(lifecycle.Failed, lifecycle.OutOfMemory, "memory limit")
	w.wantAllRecorded(1)
	w.wantLeaseFree()
}

func TestAKillOfTheWholeContainerIsPutDownToMemoryIfItsPodSaysSo(t *testing.T) {
	w := newWorld(t).with("KUBERNETES_SERVICE_HOST=set-in-every-pod")
	agent, lift := w.midApply("", "hold")
	agent.kill()
	lift()
	w.tfagent(0, "unlock", "net", w.holder())
	pod, pods := w.record().Pod(), "/api/v1/namespaces/"+w.namespace+"/pods"
	w.kubectl("create", "serviceaccount", "default")
	_, err := cluster.Call(http.MethodPost, pods, fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"containers": [{"name": "agent", "image": "agent"}]}}`, pod))
	testenv.Must(t, err)
	w.kubectl("patch", "pod", pod, "--subresource=status", "--type=merge", "--patch", fmt.Sprintf(`{"status": {"containerStatuses": [{"name": "agent", "lastState":
		{"terminated": {"exitCode": 137, "reason": "OOMKilled", "startedAt": "2020-01-01T00:00:00Z", "finishedAt": %q}}}]}}`, time.Now().UTC().Format(time.RFC3339)))
	testenv.Contains(t, w.newPod().run(0), "run 1 was cut off during its apply: the kernel killed its container at the memory limit")
	runs := w.record().Runs()
	testenv.Equal(t, "the reason", runs[0].Outcome.Reason, lifecycle.OutOfMemory)
	testenv.Equal(t, "that the next run has a plausible peak", runs[1].PeakMemory > 5<<20 && runs[1].PeakMemory < 2<<30, true)
	testenv.Contains(t, w.says("history", "net"), "MEMORY", runs[1].Memory())
}

func TestAFrozenHolderCannotOverwriteItsSuccessor(t *testing.T) {
	t.Parallel()
	for name, succeed := range map[string]func(*world){
		"agent": func(w *world) {
			w.put(automatic+"interruptionPolicy: Continue", things("a", "theirs"))
			w.newPod().run(0)
		},
		"stock CLI": func(w *world) {
			person := w.stock(things("a", "theirs"))
			person.run(0, "force-unlock", "-force", w.holder())
			person.run(0, "apply", "-auto-approve")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			frozen, lift := w.midApply("", "hold", shortLease)
			w.awaitStreamed()
			frozen.signal(syscall.SIGSTOP)
			lift()
			testenv.Await(t, "the frozen agent's engine to go on", func() bool { return len(w.existing()) == 3 })
			succeed(w)
			theirs := w.stored()

			log := frozen.signal(syscall.SIGCONT).wantExit(1).text()
			testenv.Equal(t, "the state", string(w.stored().JSON), string(theirs.JSON))
			testenv.Equal(t, "the resources", w.resources(), "trial_thing.a trial_thing.theirs")
			snapshot := regexp.MustCompile(`LeaseLost.*--snapshot (\S+)`).FindStringSubmatch(log)
			if snapshot == nil {
				t.Fatal("the log names no snapshot")
			}
			testenv.Contains(t, w.tfagent(0, "state", "pull", "net", "--snapshot", snapshot[1]).output(), "thing-b-")
			testenv.Contains(t, w.tfagent(0, "state", "history", "net").output(), "Lost")
		})
	}
}

func refuseStateWrites(request *http.Request) testenv.Fault {
	if request.Method != http.MethodGet && strings.Contains(request.URL.Path, "/secrets/tfstate-") {
		return testenv.Fail
	}
	return testenv.Pass
}

// outage runs an apply whose state cannot be saved from the moment that b is in flight.
func (w *world) outage(proxy *testenv.Proxy, rule func(*http.Request) testenv.Fault, flags ...string) *process {
	agent, lift := w.via(proxy.Config).midApply("", "hold", flags...)
	w.awaitStreamed()
	proxy.Set(rule)
	lift()
	agent.awaitText("the state is not saved yet")
	return agent
}

func TestASaveIsRetriedUnderTheLeaseUntilItLands(t *testing.T) {
	w, proxy := newWorld(t), cluster.Proxy(t)
	agent := w.outage(proxy, refuseStateWrites)
	w.newPod().run(3, "--lock-timeout=0s")
	w.wantStatus(lifecycle.Applying, "Command")
	proxy.Set(nil)
	agent.wantExit(0)
	w.wantAllRecorded(3)
	w.wantLeaseFree()
}

func TestAnOutageStopsTheEngineAndTheStateLandsAfterwards(t *testing.T) {
	t.Parallel()
	for reason, rule := range map[lifecycle.Reason]func(*http.Request) testenv.Fault{
		lifecycle.LeaseLost:   func(*http.Request) testenv.Fault { return testenv.Cut },
		lifecycle.Interrupted: refuseStateWrites,
	} {
		t.Run(string(reason), func(t *testing.T) {
			w, proxy := newWorld(t), cluster.Proxy(t)
			liftC := w.order("hold-create-c")
			agent, liftB := w.via(proxy.Config).midApply("", "hold", shortLease)
			w.awaitStreamed()
			proxy.Set(rule)
			liftB()
			agent.awaitText("the state is not saved yet")
			testenv.Contains(t, agent.text(), "stopping the engine")
			proxy.Set(nil)
			agent.wantExit(1)
			w.wantStatus(lifecycle.Failed, reason)
			w.wantAllRecorded(2)
			w.wantLeaseFree()
			liftC()
			w.newPod().run(0)
			w.wantAllRecorded(3)
		})
	}
}

func TestAStateThatCouldNotBeSavedIsSavedByTheNextRunInThatFolder(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"time is up", "killed"} {
		t.Run(end, func(t *testing.T) {
			w := newWorld(t)
			agent := w.outage(cluster.Proxy(t), refuseStateWrites, shortLease, "--stop-timeout=1s")
			if end == "killed" {
				agent.kill()
			} else {
				agent.signal(syscall.SIGTERM).wantExit(1)
				place := regexp.MustCompile(`is in (\S+):`).FindStringSubmatch(w.wantStatus(lifecycle.Failed, lifecycle.StateUnsaved).Message)
				testenv.Contains(t, read(t, place[1]), "thing-c-")
			}
			// Neither a second failure to save it nor broken settings may cost it its place.
			proxy := cluster.Proxy(t)
			var writes atomic.Int64
			proxy.Set(func(request *http.Request) testenv.Fault {
				if refuseStateWrites(request) == testenv.Fail && writes.Add(1) > 1 {
					return testenv.Fail
				}
				return testenv.Pass
			})
			if end == "time is up" {
				w.via(proxy.Config).run(1)
				w.wantStatus(lifecycle.Failed, lifecycle.StateUnsaved)
				w.put("broken: settings", "")
				testenv.Contains(t, w.run(4), "saved the newer state")
				w.put(automatic, things("a", "b", "c"))
			}
			testenv.Equal(t, "that this run saved it", strings.Contains(w.run(0), "saved the newer state"), end == "killed")
			w.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
			w.wantAllRecorded(3)
		})
	}
}

func TestAnUnsavedStateNeverReplacesALaterOne(t *testing.T) {
	w := newWorld(t)
	w.outage(cluster.Proxy(t), refuseStateWrites, shortLease).kill()
	w.put(automatic+"interruptionPolicy: Continue", things("a", "later"))
	w.newPod().run(0)
	testenv.Contains(t, w.run(0), "kept it as a snapshot")
	testenv.Equal(t, "the resources", w.resources(), "trial_thing.a trial_thing.later")
}

var faultsAll = flag.Bool("faults-all", false, "strike each call of a run with every fault, and not with one in turn")

func TestAFaultAtAnyCallOfARunIsMadeGoodByTheNext(t *testing.T) {
	t.Parallel()
	faults := []struct {
		name  string
		fault testenv.Fault
	}{{"dies", testenv.Cut}, {"fails", testenv.Fail}, {"drops the reply", testenv.DropReply}}
	for turn, each := range faults {
		t.Run(each.name, func(t *testing.T) {
			t.Parallel()
			for k, reached := 1, true; reached; k++ {
				if !*faultsAll && (k-1)%len(faults) != turn {
					continue
				}
				t.Run(fmt.Sprint("call ", k), func(t *testing.T) { reached = runWithFault(newWorldWith(t, testenv.Terraform), int64(k), each.fault) })
				reached = reached && !t.Failed()
				testenv.Equal(t, "that a run has several calls", reached || k > 15 || t.Failed(), true)
			}
		})
	}
}

// runWithFault reports whether the run had a k-th call. Cut stands for a death just after it.
func runWithFault(w *world, k int64, fault testenv.Fault) bool {
	t, proxy := w.t, cluster.Proxy(w.t)
	w.put(automatic+"interruptionPolicy: Continue", value("one"))
	var calls atomic.Int64
	proxy.Set(func(*http.Request) testenv.Fault {
		switch call := calls.Add(1); {
		case call == k && fault == testenv.Cut:
			return testenv.DropReply
		case call > k && fault == testenv.Cut:
			<-t.Context().Done()
			return testenv.Cut
		case call == k:
			return fault
		}
		return testenv.Pass
	})
	agent := w.via(proxy.Config).startRun()
	if fault == testenv.Cut {
		testenv.Await(t, "the fatal call", func() bool { return calls.Load() > k || agent.hasExited() })
		agent.kill()
		if secret := w.secret("tfstate-default-net"); secret != nil {
			testenv.Equal(t, "that the stock CLI would see a state", len(secret.Data["tfstate"]) > 0 && w.stored().JSON != nil, true)
		}
		if holder := w.holder(); holder != "" { // waiting it out is another test's
			w.tfagent(0, "unlock", "net", holder)
		}
		agent = w.newPod().startRun().wantExit(0)
		if status := w.status(); strings.Contains(status.Changes, "imported") { // that awaits a person under Continue too
			w.annotate("approve", status.Plan)
			agent = w.startRun()
		}
	}
	agent.wantExit(0)
	testenv.Equal(t, "the phase and the resources", string(w.status().Phase)+" "+w.resources(), "InSync terraform_data.a")
	w.wantLeaseFree()
	return calls.Load() >= k
}

func TestAsPID1ItReapsOrphansAndKeepsExitStatuses(t *testing.T) {
	w := newWorld(t)
	asInit := func(arguments ...string) *process {
		command := w.command(binary, arguments...)
		command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
		if os.Getuid() != 0 {
			command.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
			command.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}}
			command.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}}
		}
		return w.launch(command)
	}
	orphans := func(status int) string {
		return fmt.Sprintf(`resource "terraform_data" "a" {
  count            = 20
  triggers_replace = %d
  provisioner "local-exec" { command = "(sleep 1000 > /dev/null 2>&1 &); (true &); exit %[1]d" }
}`, status)
	}
	w.put(automatic, orphans(0))
	agent := asInit("serve", "--workspace", "net")
	testenv.Equal(t, "the reason", w.awaitRun(1).Reason, lifecycle.Applied)
	testenv.Await(t, "only the agent to be left under PID 1", func() bool { return len(agent.descendants()) == 1 })
	agent.signal(syscall.SIGTERM).wantExit(0)
	w.put(automatic, orphans(3))
	testenv.Contains(t, asInit("run", "net").wantExit(1).text(), "ApplyFailed", "exit status 3")
}

func TestAWrongApprovalDoesNotHoldUpTheRecoveryOfAnApprovedApply(t *testing.T) {
	w := newWorld(t)
	w.put(manual, things("a", "b"))
	w.annotate("approve", w.plan())
	lift := w.order("hold-create-b")
	agent := w.startRun(shortLease)
	w.awaitHeld("create-b")
	w.awaitStreamed()
	agent.kill()
	lift()
	w.annotate("approve", "wrong")
	w.newPod().run(0)
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted)
}
