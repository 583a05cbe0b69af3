package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tfagent/tfagent/internal/controller/jobs"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

// Statuses of pods.
const (
	unschedulable = `{"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available"}]}`
	unpullable    = `{"containerStatuses": [{"name": "tfagent", "image": "agent:1", "state": {"waiting": {"reason": "ErrImagePull"}}}]}`
	misstarted    = `{"phase": "Failed", "containerStatuses": [{"name": "tfagent", "state": {"terminated": {"exitCode": 4, "message": "unknown flag: --typo"}}}]}`
	outOfMemory   = `{"phase": "Failed", "containerStatuses": [{"name": "tfagent", "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}]}`
)

// dispatcher is a namespace that is ready for Jobs, as a server with the released Roles sees it.
type dispatcher struct{ account *world }

func (w *world) newDispatcher() dispatcher {
	w.kubectl("create", "serviceaccount", "default")
	w.putTemplate("agent:1")
	roles := releasedRoles(w.t, "jobs")
	rules := slices.Concat(roles["tfagent-dispatcher"], roles["tfagent-fleet"])
	for i, rule := range rules {
		if slices.Contains(rule.Resources, "cronjobs") {
			rules[i].ResourceNames = []string{"runs"}
		}
	}
	return dispatcher{w.holding(rules).world}
}

func (d dispatcher) serve(flags ...string) *process {
	return d.account.serveFleet(append([]string{"--job-template=runs"}, flags...)...)
}

// serveReady returns once the server's watches have caught up.
func (d dispatcher) serveReady(flags ...string) *process {
	address := testenv.FreeAddress(d.account.t)
	server := d.serve(append(flags, "--listen", address)...)
	awaitProbe(d.account.t, address, "/readyz", http.StatusOK)
	return server
}

// setPod gives a Job's pod a status, and makes that pod if there is none.
func (w *world) setPod(job *batchv1.Job, status string) {
	w.t.Helper()
	var pods corev1.PodList
	client := cluster.Client.Pods(w.namespace)
	testenv.Must(w.t, client.List(w.t.Context(), metav1.ListOptions{LabelSelector: batchv1.ControllerUidLabel + "=" + string(job.UID)}, &pods))
	if len(pods.Items) == 0 {
		w.givePod(job, status)
		return
	}
	w.kubectl("patch", "pod", pods.Items[0].Name, "--subresource=status", "--type=merge", "--patch", `{"status": `+status+`}`)
}

// runPod starts a Job's command in a pod that says so. A Job with no pod counts as stuck on a slow machine.
func (w *world) runPod(job *batchv1.Job, flags ...string) *process {
	w.setPod(job, `{"phase": "Running"}`)
	return w.startPod(job, flags...)
}

// awaitUnscheduled returns the workspace's next Job, once the status says that it has no node.
func (w *world) awaitUnscheduled() *batchv1.Job {
	w.t.Helper()
	job := w.awaitJob(nil)
	w.givePod(job, unschedulable)
	w.awaitOutcome(lifecycle.Waiting, lifecycle.JobPending, "0/3 nodes")
	return job
}

func (w *world) awaitNoJob() {
	w.t.Helper()
	testenv.Await(w.t, "the Job of "+w.name+" to go", func() bool {
		job, err := cluster.Client.Jobs(w.namespace).Find(w.t.Context(), jobs.Name(w.name))
		return err == nil && job == nil
	})
}

func TestADestroyThatIsWithdrawnWhileItsPodWaitsIsOff(t *testing.T) {
	t.Parallel()
	for verb, serverLives := range map[string]bool{"plan": true, "run": false} {
		t.Run(verb, func(t *testing.T) {
			w := newWorld(t)
			w.enlist("net", automatic, marks("a")).run(0)
			w.annotate("destroy", "1")
			w.run(0)
			destroy := w.status().Plan
			w.annotate("approve", destroy)
			server := w.newDispatcher().serve()
			job := w.awaitUnscheduled()
			if !serverLives {
				server.signal(syscall.SIGTERM).wantExit(0)
			}
			w.annotate(verb, "keep it")
			w.runPod(job).wantExit(0)
			status := w.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
			testenv.Equal(t, "the answers", status.HandledApprove+" "+status.HandledPlan+status.HandledRun, destroy+" keep it")
			w.wantAllRecorded(1)
		})
	}
}

func TestAJobThatWasMadeForAnotherAccountAppliesNothingAndIsReplaced(t *testing.T) {
	w := newWorld(t)
	as := func(account string) string { return automatic + "job: {serviceAccountName: " + account + "}" }
	w.kubectl("create", "serviceaccount", "staging")
	w.enlist("net", as("prod"), marks("prod"))
	w.newDispatcher().serve("--job-service-accounts=prod,staging")
	prod := w.awaitJob(nil)
	w.put(as("staging"), marks("staging"))
	w.startPod(prod).wait()
	w.wantThings(0)
	staging := w.awaitJob(prod)
	testenv.Equal(t, "the account", staging.Spec.Template.Spec.ServiceAccountName, "staging")

	w.put(as("admin"), marks("admin"))
	w.startPod(staging).wait()
	w.awaitOutcome(lifecycle.Failed, lifecycle.InvalidSpec, "admin is not allowed")
	w.awaitNoJob()
	w.wantThings(0)

	w.put(as("staging"), marks("staging"))
	w.runPod(w.awaitJob(staging)).wantExit(0)
	w.wantThingNames("mark_staging")
}

func TestAPendingJobGoesWithItsReasonAndItsLatePodAppliesNothing(t *testing.T) {
	w := newWorld(t)
	cancel := func(w *world) { w.tfagent(0, "cancel", w.name) }
	edited := w.enlist("edited", automatic, value("one"))
	edited.run(0)
	edited.put(automatic, marks("edited"))
	approved := w.enlist("approved", manual, marks("approved"))
	approved.run(0)
	plan := approved.status().Plan
	approved.annotate("approve", plan)
	cases := []struct {
		*world
		withdraw func(*world)
		phase    lifecycle.Phase
	}{
		{edited, cancel, lifecycle.Failed},
		{approved, cancel, lifecycle.Failed},
		{w.enlist("first", automatic, marks("first")), cancel, lifecycle.Failed},
		{w.enlist("unlabelled", automatic, marks("unlabelled")), func(w *world) { w.kubectl("label", "configmap", w.name, "tfagent.dev/workspace-") }, lifecycle.Waiting},
		{w.enlist("deleted", automatic, marks("deleted")), func(w *world) { w.kubectl("delete", "configmap", w.name) }, lifecycle.Waiting},
	}
	w.newDispatcher().serve("--concurrency=5")
	for _, c := range cases {
		job := c.awaitUnscheduled()
		c.withdraw(c.world)
		c.awaitOutcome(c.phase, lifecycle.Cancelled, "")
		c.awaitNoJob()
		c.startPod(job).wait()
		w.wantThings(0)
	}
	status := approved.wantStatus(lifecycle.Failed, lifecycle.Cancelled)
	testenv.Equal(t, "handledApprove and the plan that waits", status.HandledApprove+" "+status.Plan, plan+" ")
	testenv.Equal(t, "the Jobs", w.kubectl("get", "jobs", "-o", "name"), "")
}

// loseNodeMidApply leaves a pod that stays Terminating, and whose apply has made a and started b.
func (w *world) loseNodeMidApply() *batchv1.Job {
	w.enlist(w.name, automatic, things("a", "b"))
	defer w.order("hold-create-b")()
	w.newDispatcher().serve(shortLease)
	job := w.awaitJob(nil)
	job.Spec.Template.Spec.NodeName = "dead" // a pod with no node is deleted at once
	pod := w.runPod(job, shortLease)
	w.awaitHeld("create-b")
	w.awaitStreamed()
	w.kubectl("delete", "pods", "--all", "--wait=false", "--grace-period=3600")
	pod.kill()
	return job
}

func TestTheRunOfAPodOnADeadNodeIsTakenOverWhenItsLeaseExpires(t *testing.T) {
	w := newWorld(t)
	job := w.loseNodeMidApply()
	w.awaitOutcome(lifecycle.Failed, lifecycle.JobFailed, "stopped renewing the Lease")
	w.annotate("run", "again") // it ends the back-off
	w.runPod(w.awaitJob(job)).wantExit(0)
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted, "trial_thing.b")
	w.wantAllRecorded(1)
}

func TestTheRunOfAPodOnADeadNodeCanBeCancelledAndTheNextDoesNotWaitForThatPod(t *testing.T) {
	w := newWorld(t)
	job := w.loseNodeMidApply()
	w.annotate("run", "again")
	w.ask("cancel", "1")
	cancelled := w.record().Latest()
	testenv.Equal(t, "the first run's end", cancelled.Outcome.Reason, lifecycle.Cancelled)
	if after := w.awaitJob(job).CreationTimestamp.Sub(cancelled.Ended); after > 45*time.Second {
		t.Errorf("the next Job came after %s", after)
	}
	w.wantAllRecorded(1)
}

func TestARunIsOverWhenItsContainerEndsThoughAnotherGoesOn(t *testing.T) {
	w := newWorld(t)
	carryOut := func(job *batchv1.Job, ended time.Time) {
		w.runPod(job).wantExit(0)
		w.setPod(job, fmt.Sprintf(`{"containerStatuses": [{"name": "proxy", "state": {"running": {}}},
			{"name": "tfagent", "state": {"terminated": {"exitCode": 0, "finishedAt": %q}}}]}`, ended.Format(time.RFC3339)))
	}
	w.enlist("net", automatic, value("one"))
	w.newDispatcher().serve("--concurrency=1")
	job := w.awaitJob(nil)
	carryOut(job, time.Now())
	w.put(automatic, value("two"))
	carryOut(w.awaitJob(job), time.Now().Add(-time.Minute))
	testenv.Equal(t, "the value", w.output("value"), `"two"`)
	w.awaitNoJob()
}

func TestLiveJobsCountAcrossARestartAndStuckOnesAreBounded(t *testing.T) {
	w := newWorld(t)
	var fleet []*world
	for i := range 5 {
		fleet = append(fleet, w.enlist(fmt.Sprint("w", i), automatic, value("one")))
	}
	existing := func() []batchv1.Job {
		var list batchv1.JobList
		testenv.Must(t, cluster.Client.Jobs(w.namespace).List(t.Context(), metav1.ListOptions{}, &list))
		return list.Items
	}
	d := w.newDispatcher()
	server := d.serveReady("--concurrency=1")
	testenv.Await(t, "a Job", func() bool { return len(existing()) > 0 })
	w.setPod(&existing()[0], `{"phase": "Pending"}`)
	server.signal(syscall.SIGTERM).wantExit(0)
	d.serveReady("--concurrency=1")
	// Its turn comes after that of the others, and it needs no slot.
	w.enlist("last", "suspend: true", value("one")).awaitOutcome(lifecycle.Suspended, lifecycle.SuspendRequested, "")
	testenv.Equal(t, "the Jobs", len(existing()), 1)

	// A stuck Job gives up its slot, and all that are stuck would start together once the cause is gone.
	stuck := map[types.UID]bool{}
	testenv.Await(t, "each to have had a Job, and no more than a live and a stuck one to be left", func() bool {
		all := existing()
		for _, job := range all {
			if !stuck[job.UID] {
				stuck[job.UID] = true
				w.setPod(&job, unpullable)
			}
		}
		untried := func(each *world) bool { return !strings.Contains(each.status().Message, "cannot pull") }
		return !slices.ContainsFunc(fleet, untried) && len(existing()) <= 2
	})
}

func TestMetricsAndDoctorAgreeWithTheStatusOfAJobThatFails(t *testing.T) {
	w, address := newWorld(t), testenv.FreeAddress(t)
	w.enlist("net", automatic, value("one")).run(0)
	w.newDispatcher().serve("--listen", address)
	phase := func(name lifecycle.Phase) {
		t.Helper()
		awaitMetric(t, address, fmt.Sprintf(`tfagent_workspace_phase{phase=%q,workspace="net"} 1`, name))
	}
	failed := func(cause string) {
		t.Helper()
		w.awaitOutcome(lifecycle.Failed, lifecycle.JobFailed, cause)
		phase(lifecycle.Failed)
		w.doctor(1).want("last run", "Failed JobFailed", cause)
	}
	phase(lifecycle.InSync)
	w.put(automatic, things("a"))
	job := w.awaitJob(nil)
	w.givePod(job, misstarted)
	failed("unknown flag")

	w.kubectl("delete", "cronjob", "runs")
	w.annotate("run", "with no template")
	failed("there is no CronJob runs")

	w.order("hold-plan-a")
	w.annotate("run", "with too little memory")
	w.putTemplate("agent:1") // last, or a Job could start for the earlier request and be replaced
	job = w.awaitJob(job)
	pod := w.runPod(job)
	w.awaitHeld("plan-a")
	phase(lifecycle.Planning)
	pod.kill()
	w.setPod(job, outOfMemory)
	failed("OOMKilled")
}

func TestJobsThatFailAndVanishAreBackedOffFromAndToldOfOnceByTwoReplicas(t *testing.T) {
	w, h := newWorld(t), newHook(t)
	w.putSecret("hooks", map[string]string{"url": h.URL + "/generic"})
	w.enlist("net", automatic+"notifications:\n"+notifying("url", ", phases: [failed]"), value("one"))
	d := w.newDispatcher()
	replicas := []*process{d.serveReady(), d.serveReady()}
	// This is what ttlSecondsAfterFinished: 0 does.
	failAndVanish := func(job *batchv1.Job, status string) {
		w.givePod(job, status)
		w.endJob(job, "FailureTarget", "Failed")
		w.kubectl("delete", "jobs,pods", "--all", "--wait=false")
	}
	job := w.awaitJob(nil)
	failing := time.Now()
	failAndVanish(job, misstarted)
	w.awaitOutcome(lifecycle.Failed, lifecycle.JobFailed, "unknown flag")
	job = w.awaitJob(job)
	if after := time.Since(failing); after < 5*time.Second {
		t.Errorf("the next Job came after %s", after)
	}
	failAndVanish(job, outOfMemory)
	w.awaitOutcome(lifecycle.Failed, lifecycle.JobFailed, "OOMKilled")
	for _, replica := range replicas {
		replica.signal(syscall.SIGTERM).wantExit(0)
	}
	sent, _, _ := only[struct{ Message string }](t, h, "/generic")
	testenv.Contains(t, sent.Message, "unknown flag")
}
