//go:build pods

package pods

import (
	"fmt"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/testenv"
)

func TestAPodDeletedInMidApplySavesItsStateAndFreesTheLease(t *testing.T) {
	c := newSpace(t).newCloud()
	c.put(automatic, things("a", "b", "c"))
	lift := c.order("hold-create-b")
	c.installForJobs(inCronJob(mountCloud))
	c.startJob("apply")
	c.awaitReached("create-b")
	c.kubectl("delete", "pod", c.onlyPod().Name)
	c.wantAllRecorded(1)

	// The Job's next pod would have to wait for a Lease that was left held, and then for a person.
	lift()
	c.awaitJob("apply", "Complete")
	log := c.kubectl("logs", c.onlyPod().Name)
	testenv.Contains(t, log, "hello#2 InSync (Applied): applied +2")
	testenv.Lacks(t, log, "waiting for the Lease", "cut off")
	c.wantAllRecorded(3)
}

// hog makes the engine itself ask for 4 GB, in the apply, once the test has lifted the order "hold-gate".
const hog = `
resource "terraform_data" "gate" {
  depends_on = [trial_thing.a]
  provisioner "local-exec" {
    command = "while [ -e /cloud/hold-gate ]; do touch /cloud/reached-gate; sleep 0.2; done"
  }
}
resource "terraform_data" "hog" {
  input = length(indent(terraform_data.gate.id == "" ? 0 : 4e9, "\n"))
}
`

func TestARunKilledForMemoryIsTakenOverWithNothingRecordedLost(t *testing.T) {
	c := newSpace(t).newCloud()
	c.put(automatic, things("a")+hog)
	lift := c.order("hold-gate")
	c.installForJobs(inCronJob(mountCloud), inCronJob("containers: [{name: tfagent, env: [{name: TFAGENT_MEMORY_THRESHOLD, value: '100'}], resources: {limits: {memory: 400Mi}}}]"))
	c.startJob("apply")
	c.awaitReached("gate")
	c.awaitStreamed()
	c.put(automatic, things("a", "b")) // for the next pod
	lift()

	c.awaitJob("apply", "Complete")
	end := c.endOf(c.pods()[0])
	testenv.Equal(t, "why the first pod ended", end.Reason, "OOMKilled")
	if end.ExitCode != 137 { // under cgroup v2 the agent dies with its engine
		testenv.Contains(t, end.Message, "OutOfMemory", "memory limit")
	}
	c.wantAllRecorded(1)
	plan := c.awaitStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted).Plan
	c.kubectl("annotate", "configmap", c.name, "tfagent.dev/approve="+plan)
	c.startJob("approved")
	c.awaitJob("approved", "Complete")
	c.wantAllRecorded(2)
}

// swelling has a provisioner take so many MiB, a few at a time, while it fills the cache with twice the limit.
func swelling(mebibytes int) string {
	return things("a") + fmt.Sprintf(`resource "terraform_data" "swell" {
  depends_on = [trial_thing.a]
  provisioner "local-exec" {
    command = "head -c 600M /dev/zero > $HOME/cached; for i in $(seq %d); do head -c 4M /dev/zero; sleep 0.1; done | tail -c 2G > /dev/null; rm $HOME/cached"
  }
}`, mebibytes/4)
}

func TestARunIsStoppedBeforeTheLimitAndOneThatFitsIsNot(t *testing.T) {
	c := newSpace(t).newCloud()
	c.put(automatic, swelling(400))
	c.install("deployment", inDeployment(mountCloud), inDeployment("containers: [{name: tfagent, resources: {requests: {memory: 300Mi}, limits: {memory: 300Mi}}}]"))
	testenv.Contains(t, c.awaitStatus(lifecycle.Failed, lifecycle.OutOfMemory).Message, "apply was stopped: the container was using 27", "Mi of its limit of 300Mi")
	c.wantAllRecorded(1)

	c.put(automatic, swelling(160))
	c.awaitStatus(lifecycle.InSync, lifecycle.Applied)
	testenv.Equal(t, "the restarts", c.onlyPod().Status.ContainerStatuses[0].RestartCount, 0)
	stored, err := store.New(client, lifecycle.Name{Namespace: c.namespace, Workspace: c.name}).ReadRecord(t.Context())
	testenv.Must(t, err)
	if peak := stored.Latest().PeakMemory >> 20; peak < 160 || peak > 276 {
		t.Errorf("the run's peak is %d MiB", peak)
	}
}

func TestAForceDeletedPodIsTakenOverWithNothingRecordedLost(t *testing.T) {
	c := newSpace(t).newCloud()
	c.put(automatic, things("a", "b", "c"))
	lift := c.order("hang-create-b")
	c.install("deployment", inDeployment(mountCloud))
	c.awaitReached("create-b")
	c.awaitStreamed()
	c.kubectl("delete", "pod", c.onlyPod().Name, "--force", "--grace-period=0")

	status := c.awaitStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted)
	testenv.Contains(t, status.Message, "trial_thing.b")
	testenv.Contains(t, c.kubectl("logs", c.onlyPod().Name), "waiting for the Lease", "run 1 was cut off during its apply")
	c.wantAllRecorded(1)
	lift()
	testenv.Equal(t, "the reason", c.ask("approve", status.Plan).Reason, lifecycle.Applied)
	c.wantAllRecorded(3)
}
