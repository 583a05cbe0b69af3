package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

// audit is the trail, as a line of actions with their users, reasons and results.
func (w *world) audit() string {
	var lines []string
	for _, e := range testenv.FromJSON[[]lifecycle.AuditEntry](w.t, w.tfagent(0, "audit", w.name, "-o", "json").output()) {
		lines = append(lines, words(fmt.Sprint(e.Action, " ", e.User, " ", e.Verified, " ", e.Reason, " ", e.Result)))
	}
	return strings.Join(lines, "; ")
}

func TestARejectedPlanStaysAwayAndHoldsNobodyUp(t *testing.T) {
	w, hook := newWorld(t), newHook(t)
	w.put(automatic, value("one"))
	w.run(0)
	w.putSecret("hooks", map[string]string{"all": hook.URL + "/all"})
	w.put("notifications:\n"+notifying("all", ", phases: [Drifted, Failed]"), value("two"))
	first := w.plan()
	w.tfagent(0, "reject", w.name, "--reason", "not this week", "--wait=false")
	w.run(0)
	w.newPod().run(0)
	testenv.Equal(t, "the plan", w.wantStatus(lifecycle.Drifted, lifecycle.Rejected, first, "not this week").Plan, "")
	testenv.Equal(t, "the notifications", hook.all(), "[]")
	testenv.Contains(t, strings.Join(w.events(), "\n"), "Reject: plan "+first)

	app := w.named("app")
	app.put(automatic+"dependsOn: [net]", value("one"))
	app.run(0)
	app.wantStatus(lifecycle.InSync, lifecycle.Applied)

	w.annotate("plan", "again")
	w.run(0)
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.ApprovalRequired)
}

func TestAnApprovedPlanThatIsHeldSaysSoAndOnlyAnAllowedOverridePassesIt(t *testing.T) {
	w := newWorld(t)
	closed := closedUntil(time.Now().Add(time.Hour))
	w.put(closed, marks("a"))
	w.serve()
	plan := w.awaitRun(1).Plan
	testenv.Contains(t, w.tfagent(1, "approve", w.name, plan, "--now").text(), "overridePolicy")
	w.tfagent(2, "approve", w.name, plan, "--detailed-exitcode")
	testenv.Equal(t, "approvedPlan", w.wantStatus(lifecycle.Waiting, lifecycle.OutsideWindow, plan).ApprovedPlan, plan)
	testenv.Equal(t, "the answer to an override", w.ask("override", plan).Reason, lifecycle.OutsideWindow)
	w.tfagent(0, "reject", w.name)

	w.put(closed+"overridePolicy: Allow\nrules: [{when: 'changes.add > 1', action: Deny}]", marks("a", "b"))
	w.awaitOutcome(lifecycle.Failed, lifecycle.PolicyDenied, "")
	w.tfagent(1, "approve", w.name, plan, "--now")
	w.wantThings(0)
	testenv.Contains(t, w.audit(), "Approved; Override false PolicyDenied; Reject ")
}

func TestAppliesThatKeepFailingAwaitAPerson(t *testing.T) {
	w := newWorld(t)
	w.put(automatic+"applyRetryLimit: 2", "resource \"terraform_data\" \"a\" {\n  provisioner \"local-exec\" { command = \"false\" }\n}")
	w.run(1)
	w.run(1)
	w.newPod().run(0)
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.RetryLimitReached)
	testenv.Equal(t, "the trail", w.audit(), "Apply false ApplyFailed; Apply false ApplyFailed")
}

func TestAOneOffPlanOutlastsOtherRunsAndAPartialOneIsNeverInSync(t *testing.T) {
	w := newWorld(t)
	w.put(automatic, instances("one", "a", "b"))
	w.run(0)
	testenv.Contains(t, w.tfagent(4, "plan", w.name, "--target", "not an address").text(), "no plan was asked for")
	w.tfagent(0, "plan", w.name, "--target", "terraform_data.typo", "--wait=false")
	testenv.Contains(t, words(w.says("status", w.name)), "Queued: one-off")
	w.startRun().wait()
	testenv.Contains(t, w.status().Message, "terraform_data.typo")

	w.tfagent(0, "plan", w.name, "--replace", "terraform_data.a", "--wait=false")
	plan := w.plan()
	testenv.Equal(t, "the plan after another run", w.newPod().plan(), plan)
	testenv.Contains(t, w.says("diff", w.name, "-o", "markdown"), "one-off; replace terraform_data.a")

	w.put(automatic+"env: [{name: TF_CLI_ARGS_plan, value: -target=terraform_data.a}]", instances("two", "a", "b"))
	w.run(0)
	w.wantStatus(lifecycle.Drifted, lifecycle.PartiallyApplied, "TF_CLI_ARGS")
}

func TestPeopleWithThePrintedRolesReadPlansAndNothingThatIsNotRedacted(t *testing.T) {
	w := newWorld(t)
	w.put(automatic, value("one"))
	w.run(0)
	w.put(manual, value("two"))
	w.run(0)
	w.kubectl("apply", "-k", shipped("people"))
	w.kubectl("create", "serviceaccount", "approver")
	w.kubectl("set", "subject", "rolebinding", "tfagent-approver", "--serviceaccount="+w.namespace+":approver")
	approver := w.as("approver")
	approver.awaitRight("patch", "configmaps", true)
	testenv.Contains(t, approver.tfagent(1, "diff", w.name).text(), "`tfagent roles`")

	w.kubectlWith(w.says("roles"), "apply", "--server-side", "--force-conflicts", "-f", "-").wantExit(0)
	approver.awaitRight("get", "secrets/tfagent-net.diff", true)
	for _, arguments := range [][]string{{"diff"}, {"diff", "--run=1"}, {"history"}, {"logs"}, {"audit"}} {
		arguments = append(arguments, w.name)
		testenv.Equal(t, fmt.Sprint("what the approver gets from ", arguments), approver.says(arguments...), w.says(arguments...))
	}
	for _, name := range w.secretNames("") {
		if !regexp.MustCompile(`\.(diff|audit|shown-outputs|snapshots|log\.\d+|applied\.\d+)$`).MatchString(name) {
			testenv.Contains(t, approver.kubectlWith("", "get", "secret", name).wantExit(1).text(), "Forbidden")
		}
	}
}

func TestNamesAreVerifiedOnlyUnderThePolicyThatEnforcesThem(t *testing.T) {
	w := newWorld(t)
	w.kubectl("create", "rolebinding", "tfagent-approver", "--clusterrole=cluster-admin", "--user=alice", "--user=bob")
	as := func(user string) *world {
		config := rest.CopyConfig(cluster.Config)
		config.Impersonate.UserName = user
		return w.via(config)
	}
	alice, bob := as("alice"), as("bob")
	alice.awaitRight("patch", "configmaps", true)
	w.put(manual, value("one"))
	alice.tfagent(0, "approve", w.name, w.plan(), "--reason", "first", "--wait=false")
	w.run(0)

	// The binding is cluster-wide, so this one takes a label of its own.
	policy := strings.ReplaceAll(w.kubectl("kustomize", shipped("verified-approver")), "approval-policy", "verified")
	w.kubectlWith(policy, "apply", "-f", "-").wantExit(0)
	w.kubectl("label", "namespace", w.namespace, "tfagent.dev/verified=enforce")
	try := func(who *world, annotations ...string) string {
		arguments := []string{"annotate", "--overwrite", "--dry-run=server", "configmap", w.name}
		for _, each := range annotations {
			arguments = append(arguments, "tfagent.dev/"+each)
		}
		return who.kubectlWith("", arguments...).finished()
	}
	testenv.Await(t, "the policy to hold", func() bool { return strings.Contains(try(bob, "approve=x"), "set tfagent.dev/approved-by=bob") })
	for _, forged := range [][]string{{"reject=x", "approved-by=alice"}, {"approved-by=bob"}, {"approved-by-"}, {"reason=another"}} {
		testenv.Contains(t, try(bob, forged...), "tfagent-verified-approver")
	}
	testenv.Contains(t, try(bob, "reject=x", "approved-by=bob"), "annotated")

	w.put(manual, value("two"))
	bob.tfagent(0, "approve", w.name, w.plan(), "--wait=false")
	w.run(0)
	testenv.Equal(t, "the trail", w.audit(), "Approve alice false first Approved; Apply alice false first Applied; Approve bob true Approved; Apply bob true Applied")
	testenv.Contains(t, w.says("history", w.name), "alice", "bob")
}
