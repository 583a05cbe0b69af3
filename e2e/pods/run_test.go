//go:build pods

package pods

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

func TestTheCronJobFiresAndItsLogShowsThePlan(t *testing.T) {
	s := newSpace(t)
	s.put(example(t))
	s.install("cronjob", "apiVersion: batch/v1\nkind: CronJob\nmetadata: {name: tfagent}\nspec: {schedule: '* * * * *'}")
	s.awaitStatus(lifecycle.InSync, "")
	job := s.pods()[0].Labels["batch.kubernetes.io/job-name"]
	s.awaitJob(job, "Complete")
	testenv.Contains(t, s.kubectl("logs", "job/"+job),
		"# terraform_data.hello will be created", "Plan: 1 to add, 0 to change, 0 to destroy.", "InSync (Applied)")
}

func TestAFailedRunFailsItsJobWithTheCauseAsItsLastMessage(t *testing.T) {
	s := newSpace(t)
	s.put(automatic, `resource "terraform_data" "a" { input = var.undeclared }`)
	s.installForJobs()
	s.startJob("broken")
	s.awaitJob("broken", "Failed")
	pods := s.pods()
	testenv.Equal(t, "the number of tries", len(pods), 3)
	end := s.endOf(pods[0])
	testenv.Equal(t, "the exit status", end.ExitCode, 1)
	testenv.Contains(t, end.Message, "PlanFailed", "Reference to undeclared input variable")

	s.put("aplyPolicy: Automatic", things())
	s.startJob("invalid")
	s.awaitJob("invalid", "Failed")
	end = s.endOf(s.onlyPod("--selector=batch.kubernetes.io/job-name=invalid")) // a retry would not help
	testenv.Equal(t, "the exit status", end.ExitCode, 4)
	testenv.Contains(t, end.Message, "aplyPolicy", "applyPolicy")
}

func TestTheApplicationStartsAfterItsOutputsAndHasNoToken(t *testing.T) {
	s := newSpace(t)
	settings, main := example(t)
	s.put(strings.Replace(settings, "Automatic", "Manual", 1), main)
	s.install("sidecar")
	plan := s.awaitStatus(lifecycle.AwaitingApproval, "").Plan
	s.await("the kubelet to be told to wait", func() bool {
		return strings.Contains(s.kubectl("get", "events", "--field-selector=reason=Unhealthy"), "statuscode: 503")
	})
	pod := s.onlyPod()
	if app := pod.Status.ContainerStatuses[0]; app.State.Waiting == nil {
		t.Fatalf("the application did not wait: %v", app.State)
	}

	testenv.Equal(t, "the phase", s.ask("approve", plan).Phase, lifecycle.InSync)
	s.kubectl("wait", "pod/"+pod.Name, "--for=condition=Ready", "--timeout="+patience.String())
	s.await("the application's greeting", func() bool { return s.kubectl("logs", pod.Name, "--container=app") != "" })
	testenv.Equal(t, "the application's log", s.kubectl("logs", pod.Name, "--container=app"), "greeting: hello\n")
	const findToken = "find /run -name token -type l"
	testenv.Contains(t, s.kubectl("exec", pod.Name, "--container=tfagent", "--", "sh", "-c", findToken), "serviceaccount/token")
	testenv.Equal(t, "the application's tokens", s.kubectl("exec", pod.Name, "--container=app", "--", "sh", "-c", findToken), "")
}

func TestOneAnnotationPlansAndAnotherApproves(t *testing.T) {
	c := newSpace(t).newCloud()
	c.put(automatic, things("a"))
	c.install("deployment", inDeployment(mountCloud))
	c.awaitStatus(lifecycle.InSync, lifecycle.Applied)
	testenv.Must(t, os.Remove(filepath.Join(c.dir, c.existing()[0])))

	status := c.ask("plan", "what is missing")
	testenv.Equal(t, "the phase", status.Phase, lifecycle.AwaitingApproval)
	testenv.Equal(t, "the changes", status.Changes, "+1 ~0 -0")
	testenv.Equal(t, "the number of things", len(c.existing()), 0)

	testenv.Equal(t, "the reason", c.ask("approve", status.Plan).Reason, lifecycle.Applied)
	c.wantAllRecorded(1)
}

func TestAUnitIsPlannedInOnePodAndAppliedInAnother(t *testing.T) {
	s := newSpace(t)
	s.kubectl("create", "configmap", s.name, "--from-file", files{
		"workspace.yaml": "terragrunt: {}\nhooks: [{name: smoke, stage: AfterApply, command: [sh, -c, 'grep -o built-in-[a-z]* $TFAGENT_OUTPUTS_JSON']}]",
		"main.tf":        "variable \"dir\" {}\noutput \"built\" {\nvalue = \"${file(\"built\")} ${var.dir}\"\n}\n",
		"terragrunt.hcl": "inputs = { dir = get_terragrunt_dir() }\nterraform {\nbefore_hook \"build\" {\ncommands = [\"plan\"]\n" +
			"execute = [\"sh\", \"-c\", \"printf built-in-$(cat /etc/hostname) > built\"]\n}\n}\n",
	}.WriteTo(t, t.TempDir()))
	s.installForJobs()
	s.startJob("planner")
	s.awaitJob("planner", "Complete")
	s.kubectl("annotate", "configmap", s.name, "tfagent.dev/approve="+s.awaitStatus(lifecycle.AwaitingApproval, "").Plan)
	s.startJob("applier")
	s.awaitJob("applier", "Complete")
	s.awaitStatus(lifecycle.InSync, lifecycle.Applied)
	testenv.Contains(t, s.kubectl("logs", "job/applier"), "built-in-planner", "hook finished")
}
