package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

func TestUnderThePolicyApproversOnlyAskAndOnlyTheyApprove(t *testing.T) {
	w := newWorld(t)
	editor := w.asNamespaceAdmin()
	agent := w.install("cronjob")
	w.install("people")
	w.kubectl("create", "serviceaccount", "approver")
	editor.kubectl("set", "subject", "rolebinding", "tfagent-approver", "--serviceaccount="+w.namespace+":approver", "--user=named", "--group=release")
	editor.kubectl("apply", "-k", shipped("people")) // which must keep the subjects
	approver := w.as("approver")
	approver.awaitRight("patch", "configmaps", true)
	w.put(manual, value("one"))
	w.kubectl("annotate", "configmap", w.name, "note=kept")
	w.kubectl("apply", "-k", shipped("policy"))
	w.kubectl("label", "namespace", w.namespace, "tfagent.dev/approval-policy=enforce")

	const onlyApprovers, onlyAnnotations = "only the subjects of the RoleBinding", "an approver can change only"
	approve := []string{"annotate", "--overwrite", "--dry-run=server", "configmap", w.name, "tfagent.dev/approve=x"}
	testenv.Await(t, "the policy to hold", func() bool { return strings.Contains(editor.kubectlWith("", approve...).finished(), onlyApprovers) })
	refused := func(who *world, why, input string, arguments ...string) {
		t.Helper()
		testenv.Contains(t, who.kubectlWith(input, arguments...).wantExit(1).text(), why)
	}
	configMap := func(name, plan string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, annotations: {tfagent.dev/approve: %q}}}", name, plan)
	}

	refused(w, onlyApprovers, "", approve...) // not even the cluster's administrator
	refused(agent, onlyApprovers, configMap(w.name, "x"), "replace", "-f", "-")
	refused(editor, onlyApprovers, configMap("other", "x"), "create", "-f", "-")
	refused(editor, onlyApprovers, configMap("other", "x"), "apply", "--server-side", "-f", "-")
	for _, decision := range []string{"reject", "override"} {
		refused(editor, onlyApprovers, "", "annotate", "configmap", w.name, "tfagent.dev/"+decision+"=x")
	}
	w.kubectl(append(approve, "--as=named")...)
	w.kubectl(append(approve, "--as=member", "--as-group=release")...)
	for _, patch := range []string{
		`{"data":{"main.tf":""}}`, `{"data":null}`, `{"binaryData":{"b.tf":"YQ=="}}`, `{"immutable":true}`, `{"metadata":{"labels":{"a":"b"}}}`,
		`{"metadata":{"finalizers":["example.com/a"]}}`, `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":"a","uid":"a"}]}}`,
		`{"metadata":{"annotations":{"note":"new"}}}`, `{"metadata":{"annotations":null}}`, `{"metadata":{"annotations":{"tfagent.dev/format-version":"2"}}}`,
	} {
		refused(approver, onlyAnnotations, "", "patch", "configmap", w.name, "--type=merge", "--patch", patch)
	}
	for _, annotation := range []lifecycle.Annotation{lifecycle.Plan, lifecycle.Run, lifecycle.Approve, lifecycle.Destroy, lifecycle.Cancel, lifecycle.Suspend, lifecycle.Adopt, lifecycle.OneOff, lifecycle.Reject, lifecycle.Override} {
		approver.kubectl("annotate", "--dry-run=server", "configmap", w.name, string(annotation)+"=1")
	}

	refused(approver, onlyAnnotations, "", "annotate", "configmap", w.name, `tfagent.dev/preview={"id": "1", "ref": "main"}`)
	testenv.Contains(t, approver.preview(1, "--ref=main").text(), "an approver may not ask for a preview")
	editor.kubectl("annotate", "--dry-run=server", "configmap", w.name, `tfagent.dev/preview={"id": "1", "ref": "main"}`)

	agent.run(0)
	plan := w.status().Plan
	approver.tfagent(0, "approve", w.name, plan, "--wait=false")
	agent.run(0)
	w.wantStatus(lifecycle.InSync, lifecycle.Applied)

	// The last release's policy knows no names.
	w.kubectl("patch", "validatingadmissionpolicy", "tfagent-approval", "--type=json", "--patch",
		`[{"op": "replace", "path": "/spec/variables/3/expression", "value": "['plan', 'run', 'approve', 'destroy', 'cancel', 'suspend', 'adopt'].map(name, 'tfagent.dev/' + name)"}]`)
	testenv.Await(t, "the old policy to hold", func() bool {
		return approver.kubectlWith("", "annotate", "--dry-run=server", "configmap", w.name, "tfagent.dev/reason=x").wait() == 1
	})
	w.put(manual, value("three"))
	plan = agent.plan()
	testenv.Contains(t, approver.tfagent(1, "reject", w.name).text(), "manifests/policy")
	testenv.Contains(t, approver.tfagent(0, "approve", w.name, plan, "--wait=false").text(), "has no name")
	agent.run(0)
	testenv.Equal(t, "the output", w.output("value"), `"three"`)

	// A GitOps tool may keep the value while it edits, and may remove it.
	editor.kubectlWith(configMap(w.name, plan), "apply", "--server-side", "-f", "-").wantExit(0)
	w.put(manual, value("two"))
	editor.kubectl("annotate", "configmap", w.name, "tfagent.dev/plan=1", "tfagent.dev/approve-")

	w.kubectl("delete", "rolebinding", "tfagent-approver")
	testenv.Await(t, "the policy to fail closed", func() bool { return strings.Contains(editor.kubectlWith("", approve...).finished(), "no params found") })
	w.kubectl("label", "namespace", w.namespace, "tfagent.dev/approval-policy-")
	testenv.Await(t, "the policy to end with the label", func() bool { return editor.kubectlWith("", approve...).wait() == 0 })
}
