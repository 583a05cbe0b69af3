package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

func shipped(folder string) string { return filepath.Join(testenv.Root(), "manifests", folder) }

// asNamespaceAdmin has the built-in role `admin` in this namespace alone, which holds pods to "restricted".
// With no controller manager that role is empty, so this binds the roles that it is gathered from.
func (w *world) asNamespaceAdmin() *world {
	w.kubectl("label", "namespace", w.namespace, "pod-security.kubernetes.io/warn=restricted")
	w.kubectl("create", "serviceaccount", "engineer")
	for _, role := range []string{"view", "edit", "admin"} {
		w.kubectl("create", "rolebinding", role, "--clusterrole=system:aggregate-to-"+role, "--serviceaccount="+w.namespace+":engineer")
	}
	admin := w.as("engineer")
	admin.awaitRight("create", "roles", true)
	return admin
}

// kubectlWith runs kubectl with text on its standard input.
func (w *world) kubectlWith(input string, arguments ...string) *process {
	command := w.command(testenv.Tool("bin", "kubectl"), arguments...)
	command.Stdin = strings.NewReader(input)
	return w.launch(command)
}

func TestANamespaceAdminCanInstallEveryVariant(t *testing.T) {
	admin := newWorld(t).asNamespaceAdmin()
	for _, variant := range []string{"cronjob", "deployment", "sidecar", "fleet", "jobs", "people", "ui"} {
		admin.kubectl("apply", "--warnings-as-errors", "-k", shipped(variant))
		admin.kubectl("apply", "--warnings-as-errors", "--dry-run=server", "-k", shipped(variant))
	}
	testenv.Contains(t, admin.kubectlWith("", "apply", "-k", shipped("policy")).wantExit(1).text(), "forbidden")
	for _, mode := range []string{"cronjob", "deployment", "sidecar", "fleet"} {
		printed := admin.tfagent(0, "init", strings.Repeat("n", 47)+mode, "--mode", mode, "--dir", "../examples/hello", "--schedule", "@Daily").output()
		admin.kubectlWith(printed, "apply", "--warnings-as-errors", "-f", "-").wantExit(0)
	}
}

// runCronJob does what a kubelet would: it lays out the CronJob's files, and runs its args under its account.
func (w *world) runCronJob(name string) {
	var cronJob batchv1.CronJob
	testenv.Must(w.t, json.Unmarshal([]byte(w.kubectl("get", "cronjob", name, "-o", "json")), &cronJob))
	pod, mount := cronJob.Spec.JobTemplate.Spec.Template.Spec, w.t.TempDir()
	for _, volume := range pod.Volumes {
		if volume.ConfigMap == nil {
			continue
		}
		data := w.configMap(volume.ConfigMap.Name).Data
		for _, item := range volume.ConfigMap.Items {
			version := files{item.Path: data[item.Key]}.WriteTo(w.t, filepath.Join(mount, "..1"))
			if item.Mode != nil {
				testenv.Must(w.t, os.Chmod(filepath.Join(version, item.Path), os.FileMode(*item.Mode)))
			}
		}
		testenv.Must(w.t, os.Symlink("..1", filepath.Join(mount, "..data")))
	}
	agent := w.as(pod.ServiceAccountName)
	agent.awaitRight("get", "secrets", true)
	arguments := strings.NewReplacer("=/files", "="+mount, "=/work", "="+w.t.TempDir()).Replace(strings.Join(pod.Containers[0].Args, "\n"))
	agent.tfagent(0, strings.Split(arguments, "\n")...)
}

func TestInitMakesWorkspacesThatRunSideBySide(t *testing.T) {
	w := newWorld(t)
	flat := files{"main.tf": strings.ReplaceAll(value("flat"), "\n", "\r\n")}.WriteTo(t, t.TempDir())
	nested := files{
		"workspace.yaml": "source: {path: envs/prod}", "modules/m/main.tf": value("nested"), "envs/prod/hook.sh": "#!/bin/sh\n",
		"envs/prod/main.tf": `module "m" { source = "../../modules/m" }
			output "value" { value = module.m.value }
			resource "terraform_data" "hook" {
			  provisioner "local-exec" { command = "./hook.sh" }
			}`,
	}.WriteTo(t, t.TempDir())
	testenv.Must(t, os.Chmod(filepath.Join(nested, "envs/prod/hook.sh"), 0o755))
	for name, dir := range map[string]string{"flat": flat, "nested": nested} {
		printed := w.with("KUBECONFIG=").tfagent(0, "init", name, "--dir", dir, "--apply-policy", "Automatic").output()
		w.kubectlWith(printed, "create", "-f", "-").wantExit(0)
	}
	for _, name := range []string{"flat", "nested"} {
		w.runCronJob(name + "-tfagent")
		w.named(name).wantStatus(lifecycle.InSync, lifecycle.Applied)
		testenv.Equal(t, "the output", w.named(name).output("value"), `"`+name+`"`)
	}
}

func TestInitSaysHowToApplyALargeFolderAndPrintsNothingForABadOne(t *testing.T) {
	w := newWorld(t)
	dir := files{"main.tf": value("one"), "blob": strings.Repeat("\xff", 1<<20-len(value("one")))}.WriteTo(t, t.TempDir())
	printed := w.tfagent(0, "init", w.name, "--dir", dir)
	testenv.Contains(t, printed.text(), "use `kubectl apply --server-side -f -`")
	w.kubectlWith(printed.output(), "apply", "--server-side", "-f", "-").wantExit(0)
	files{"one-more": "1"}.WriteTo(t, dir)
	testenv.Equal(t, "the output", w.tfagent(4, "init", w.name, "--dir", dir).output(), "")
}
