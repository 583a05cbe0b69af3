package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/workspace"
)

// grant is some verbs on one resource. It has a name where a Role may be limited to that object.
type grant struct {
	namespace, resource, name string
	verbs                     []string
}

// runGrants are what `run` cannot do without.
func (d *doctor) runGrants() []grant {
	own, stateIn, lease := d.env.Namespace, d.env.Namespace, ""
	if address := d.location.Address; address.Namespace != "" {
		stateIn, lease = address.Namespace, "lock-"+d.location.SecretName()
	}
	secrets := []string{"get", "create", "update", "delete"}
	grants := []grant{
		{own, "configmaps", d.workspace.Name.Workspace, []string{"get"}}, {own, "configmaps", "", []string{"create"}},
		{own, "configmaps", names.Status(d.workspace.Name.Workspace), []string{"get", "update"}}, {own, "secrets", "", secrets},
		{stateIn, "leases", "", []string{"create"}}, {stateIn, "leases", lease, []string{"get", "update"}},
	}
	if stateIn != own {
		grants = append(grants, grant{stateIn, "secrets", "", secrets})
	}
	return grants
}

// denied describes what is missing of some grants, or returns "".
func (d *doctor) denied(ctx context.Context, grants ...grant) (string, error) {
	var missing []string
	for _, g := range grants {
		for _, verb := range g.verbs {
			access := kube.Access{Namespace: g.namespace, Verb: verb, Resource: g.resource, Name: g.name}
			if g.resource == "leases" {
				access.Group = coordinationv1.GroupName
			}
			allowed, err := d.env.Client.Allows(ctx, d.account, access)
			if err != nil {
				return "", err
			}
			text := fmt.Sprintf("`%s` on `%s`", verb, g.resource)
			if g.namespace != d.env.Namespace {
				text += " in namespace " + g.namespace
			}
			if !allowed && !slices.Contains(missing, text) {
				missing = append(missing, text)
			}
		}
	}
	return strings.Join(missing, ", "), nil
}

func (d *doctor) checkRights(ctx context.Context) (Finding, error) {
	own, who := d.env.Namespace, "your own account"
	if d.account.Name != "" {
		if who = "the service account " + d.account.Name; d.env.Client.Lacks(ctx, d.account) {
			return Finding{}, fmt.Errorf("%s does not exist in namespace %s: correct --service-account, or apply the manifests", who, own)
		}
	}
	var toRun, toTell, toServe, toServeAll string
	for _, need := range []struct {
		missing *string
		grants  []grant
	}{
		{&toRun, d.runGrants()},
		{&toTell, []grant{{own, "events", "", []string{"create"}}}},
		{&toServe, []grant{{own, "configmaps", d.workspace.Name.Workspace, []string{"watch"}}, {own, "secrets", "", []string{"watch"}}}},
		{&toServeAll, []grant{{own, "configmaps", "", []string{"list", "watch"}}}},
	} {
		var err error
		if *need.missing, err = d.denied(ctx, need.grants...); err != nil {
			return Finding{}, err
		}
	}
	switch full := d.fullQuota(ctx); {
	case toRun != "":
		return Finding{}, fmt.Errorf("%s cannot run the workspace, since it lacks %s: an agent's account gets that from the Role and RoleBinding tfagent "+
			"in the manifests, and people need only what `tfagent roles` prints", who, toRun)
	case full != "":
		return doubtful(lifecycle.QuotaExceeded, "the ResourceQuota %s allows no more Secrets, which plans, logs and snapshots need: "+
			"raise it, or lower state.historyLimit", full), nil
	case toTell != "":
		return doubtful(lifecycle.Forbidden, "%s cannot record Events: add %s to its Role", who, toTell), nil
	case toServeAll != "" && d.hasSettings() && d.seen.Spec.Settings.DeletionPolicy == workspace.DeletionDestroy:
		return doubtful(lifecycle.Forbidden, "deletionPolicy is Destroy, which takes a server; without %s, %s cannot tell a deletion from a rename, "+
			"so the destroy awaits approval", toServeAll, who), nil
	case toServe != "":
		return sound("%s has enough for `run`; for `serve`, an agent's account also needs %s", who, toServe), nil
	case toServeAll != "":
		return sound("%s has enough for `run` and `serve --workspace`; for a fleet, add %s", who, toServeAll), nil
	}
	return sound("%s has enough for `run` and `serve`", who), nil
}

// fullQuota names a quota on Secrets that is reached. To an account that may not list quotas, only the status shows one.
func (d *doctor) fullQuota(ctx context.Context) string {
	var quotas corev1.ResourceQuotaList
	_ = d.env.Client.Quotas(d.env.Namespace).List(ctx, metav1.ListOptions{}, &quotas)
	for _, quota := range quotas.Items {
		for _, counted := range []corev1.ResourceName{corev1.ResourceSecrets, "count/secrets"} {
			if hard, limited := quota.Status.Hard[counted]; limited && hard.Cmp(quota.Status.Used[counted]) <= 0 {
				return quota.Name
			}
		}
	}
	return ""
}

// mayHideOOMKill reports a crash before the last run, of which a pod's status might have told more.
func (d *doctor) mayHideOOMKill(ctx context.Context) bool {
	runs := d.record.Runs()
	if len(runs) < 2 || d.record.Pod() == "" {
		return false
	}
	if before := runs[len(runs)-2]; before.Outcome.Reason != lifecycle.Interrupted || before.PeakMemory != 0 { // only a run that ends is measured
		return false
	}
	missing, _ := d.denied(ctx, grant{d.env.Namespace, "pods", "", []string{"get"}}) // checkRights has reported any error
	return missing != ""
}
