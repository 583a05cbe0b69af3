package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/tfagent/tfagent/internal/record"
	"github.com/tfagent/tfagent/internal/testenv"
)

// install applies a folder of the shipped manifests, and returns the world as its service account sees it.
func (w *world) install(variant string) *world {
	w.t.Helper()
	w.kubectl("label", "namespace", w.namespace, "pod-security.kubernetes.io/warn=restricted")
	w.kubectl("apply", "--warnings-as-errors", "-k", filepath.Join(testenv.Root(), "manifests", variant))
	return w.as("tfagent")
}

func (w *world) as(account string) *world {
	config := rest.CopyConfig(cluster.Config)
	config.BearerToken = strings.TrimSpace(w.kubectl("create", "token", account))
	return w.via(config)
}

func (w *world) awaitRight(verb, resource string, granted bool) {
	testenv.Await(w.t, "the authorizer to catch up", func() bool {
		return (w.launch(w.command(testenv.Tool("bin", "kubectl"), "auth", "can-i", verb, resource)).wait() == 0) == granted
	})
}

func TestTheShippedRoleIsEnoughAndEachOfItsVerbsIsNeeded(t *testing.T) {
	t.Parallel()
	rules := []struct {
		resource string
		verbs    []string
	}{
		{"configmaps", []string{"get", "create", "update"}}, {"secrets", []string{"get", "create", "update", "delete"}},
		{"leases", []string{"get", "create", "update"}}, {"events", []string{"create"}},
	}
	life := func(w, agent *world) (log string) {
		w.put(manual, value("one"))
		for range 2 {
			log += agent.startRun("--lock-timeout=0s").finished()
			if plan := w.status().Plan; plan != "" {
				w.annotate("approve", plan)
			}
		}
		return log
	}
	t.Run("all", func(t *testing.T) {
		w := newWorld(t)
		agent := w.install("cronjob")
		agent.awaitRight("get", "secrets", true)
		testenv.Lacks(t, life(w, agent), "denied", "WARN")
		w.wantStatus(record.InSync, record.Applied)
		shipped := w.kubectl("get", "role", "tfagent", "-o", `jsonpath={range .rules[*]}{.resources[*]} {.verbs[*]};{end}`)
		testenv.Equal(t, "the Role", shipped, "configmaps get create update;secrets get create update delete;leases get create update;events create;")
	})
	for i, rule := range rules {
		for _, verb := range rule.verbs {
			t.Run("without "+verb+" "+rule.resource, func(t *testing.T) {
				w := newWorld(t)
				agent := w.install("base")
				patch := fmt.Sprintf(`[{"op":"replace","path":"/rules/%d/verbs/%d","value":"none"}]`, i, slices.Index(rule.verbs, verb))
				w.kubectl("patch", "role", "tfagent", "--type=json", "--patch", patch)
				agent.awaitRight(verb, rule.resource, false)
				testenv.Contains(t, life(w, agent), fmt.Sprintf("add the verb `%s` on the resource `%s`", verb, rule.resource))
			})
		}
	}
}

func (p *process) finished() string {
	p.wait()
	return p.text()
}

func TestASidecarNeedsToWatchAndNeverToList(t *testing.T) {
	t.Parallel()
	for _, variant := range []string{"sidecar", "deployment"} {
		t.Run(variant, func(t *testing.T) {
			w := newWorld(t)
			w.putSecret("in", map[string]string{"A": "1"})
			w.put(automatic+"envFrom: [{secretRef: {name: in}}]", value("one"))
			w.install("base").awaitRight("get", "secrets", true)
			testenv.Contains(t, w.as("tfagent").serve().wantExit(4).text(), "add the verb `watch` on the resource `configmaps`")
			agent := w.install(variant)
			agent.awaitRight("watch", "secrets", true)
			agent.awaitRight("list", "secrets", false)
			sidecar := agent.serve()
			w.awaitRun(1)
			w.putSecret("in", map[string]string{"A": "2"})
			w.awaitRun(2)
			testenv.Lacks(t, sidecar.text(), "WARN")
		})
	}
}
