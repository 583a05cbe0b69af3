package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
	"github.com/tfagent/tfagent/statestore"
)

type files = testenv.Files

// world is a namespace with one workspace, a cloud for the trial provider, and a pod's environment.
type world struct {
	t               *testing.T
	namespace, name string
	engine          testenv.Engine
	cloud           string
	env             []string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return newWorldWith(t, testenv.Terraform)
}

func newWorldWith(t *testing.T, engine testenv.Engine) *world {
	w := &world{t: t, namespace: cluster.Namespace(t), name: "net", engine: engine, cloud: t.TempDir()}
	w.env = []string{
		"PATH=" + engine.Dir() + ":" + testenv.Tool("bin") + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "CHECKPOINT_DISABLE=1",
		"TF_CLI_CONFIG_FILE=" + cliConfig, "TRIAL_CLOUD=" + w.cloud, "TFAGENT_CACHE_DIR=" + filepath.Join(suiteDir, "cache"),
		"GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(suiteDir, "race"), "TFAGENT_TERMINATION_LOG=" + os.DevNull,
		// Nothing listens there, so no test can reach for a real release site.
		"TFAGENT_TERRAFORM_MIRROR=unused://mirror", "TFAGENT_OPENTOFU_MIRROR=unused://mirror", "TFAGENT_TERRAGRUNT_MIRROR=unused://mirror",
	}
	return w.via(cluster.Config).newPod()
}

// with returns the same world seen from a process with more variables.
func (w *world) with(env ...string) *world {
	copied := *w
	copied.env = slices.Concat(w.env, env)
	return &copied
}

func (w *world) via(config *rest.Config) *world {
	kubeconfig, err := testenv.WriteKubeconfig(w.t.TempDir(), config, w.namespace)
	testenv.Must(w.t, err)
	return w.with("KUBECONFIG="+kubeconfig, "KUBE_CONFIG_PATH="+kubeconfig)
}

// newPod has an empty work folder.
func (w *world) newPod() *world { return w.with("TFAGENT_WORK_DIR=" + w.t.TempDir()) }

func (w *world) named(name string) *world {
	copied := *w
	copied.name = name
	return &copied
}

func (w *world) configMaps() kube.Resource[*corev1.ConfigMap] {
	return cluster.Client.ConfigMaps(w.namespace)
}
func (w *world) secrets() kube.Resource[*corev1.Secret] { return cluster.Client.Secrets(w.namespace) }

const (
	automatic = "applyPolicy: Automatic\n"
	manual    = ""
	never     = "applyPolicy: Never\n"
)

// put makes the workspace's ConfigMap hold settings and main.tf, and keeps its annotations.
func (w *world) put(settings, main string, more ...files) {
	w.t.Helper()
	if w.engine.Name != "Terraform" && !strings.Contains(settings, "engine:") {
		settings += "\nengine: {name: " + w.engine.Name + "}\n"
	}
	data := files{"workspace.yaml": settings}
	if main != "" {
		data["main.tf"] = main
	}
	for _, each := range more {
		maps.Copy(data, each)
	}
	w.putConfigMap(w.name, data)
}

func (w *world) putConfigMap(name string, data files) {
	w.t.Helper()
	configMap := w.configMap(name)
	if configMap == nil {
		configMap = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	configMap.Data = data
	_, err := w.configMaps().Write(w.t.Context(), configMap)
	testenv.Must(w.t, err)
}

func (w *world) putSecret(name string, data map[string]string) {
	w.t.Helper()
	secret := w.secret(name)
	if secret == nil {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	secret.Data, secret.StringData = nil, data
	_, err := w.secrets().Write(w.t.Context(), secret)
	testenv.Must(w.t, err)
}

func (w *world) configMap(name string) *corev1.ConfigMap {
	w.t.Helper()
	configMap, err := w.configMaps().Find(w.t.Context(), name)
	testenv.Must(w.t, err)
	return configMap
}

func (w *world) secret(name string) *corev1.Secret {
	w.t.Helper()
	secret, err := w.secrets().Find(w.t.Context(), name)
	testenv.Must(w.t, err)
	return secret
}

func (w *world) secretNames(selector string) (names []string) {
	var list corev1.SecretList
	testenv.Must(w.t, w.secrets().List(w.t.Context(), metav1.ListOptions{LabelSelector: selector}, &list))
	for _, secret := range list.Items {
		names = append(names, secret.Name)
	}
	return names
}

func (w *world) annotate(verb, value string) {
	w.t.Helper()
	_, err := w.configMaps().Patch(w.t.Context(), w.name, fmt.Appendf(nil, `{"metadata":{"annotations":{"tfagent.dev/%s":%q}}}`, verb, value))
	testenv.Must(w.t, err)
}

func (w *world) status() lifecycle.Status {
	w.t.Helper()
	if configMap := w.configMap(w.name + "-status"); configMap != nil {
		return lifecycle.StatusOf(configMap.Data)
	}
	return lifecycle.Status{}
}

// wantStatus checks the phase, the reason and parts of the message.
func (w *world) wantStatus(phase lifecycle.Phase, reason lifecycle.Reason, message ...string) lifecycle.Status {
	w.t.Helper()
	status := w.status()
	if status.Phase != phase || status.Reason != reason {
		w.t.Fatalf("the status is %s (%s): %s\nwant %s (%s)", status.Phase, status.Reason, status.Message, phase, reason)
	}
	testenv.Contains(w.t, status.Message, message...)
	return status
}

func (w *world) awaitStatus(what string, holds func(lifecycle.Status) bool) (status lifecycle.Status) {
	w.t.Helper()
	testenv.Await(w.t, what, func() bool {
		status = w.status()
		return holds(status)
	})
	return status
}

func settled(status lifecycle.Status) bool {
	return status.Phase != "" && !status.Running()
}

// awaitRun waits for the end of the run with this number, and fails if a later one has started.
func (w *world) awaitRun(number int) lifecycle.Status {
	w.t.Helper()
	status := w.awaitStatus(fmt.Sprint("the end of run ", number), func(status lifecycle.Status) bool {
		return settled(status) && status.Number() >= number
	})
	testenv.Equal(w.t, "the run", status.Number(), number)
	return status
}

// ask sets an annotation and waits for its answer.
func (w *world) ask(verb, value string) lifecycle.Status {
	w.t.Helper()
	w.annotate(verb, value)
	return w.awaitStatus("the answer to "+verb, func(status lifecycle.Status) bool {
		return status.Data()["handled"+strings.ToUpper(verb[:1])+verb[1:]] == value
	})
}

func (w *world) events() (events []string) {
	var list corev1.EventList
	testenv.Must(w.t, cluster.Client.Events(w.namespace).List(w.t.Context(), metav1.ListOptions{}, &list))
	for _, event := range list.Items {
		events = append(events, event.Type+" "+event.Reason+": "+event.Message)
	}
	return events
}

// holder is the ID in the state's Lease, or empty.
func (w *world) holder() string {
	lease, err := cluster.Client.Leases(w.namespace).Find(w.t.Context(), "lock-tfstate-default-"+w.name)
	testenv.Must(w.t, err)
	return kube.HolderOf(lease)
}

func (w *world) wantLeaseFree() {
	w.t.Helper()
	testenv.Equal(w.t, "the Lease's holder", w.holder(), "")
}

// stored reads the state at its default address, without the binary.
func (w *world) stored() statestore.State {
	w.t.Helper()
	connection, err := statestore.Connect(cluster.Config)
	testenv.Must(w.t, err)
	state, err := connection.Store(statestore.Options{Address: statestore.Address{Namespace: w.namespace, Workspace: "default", Suffix: w.name}}).Read(w.t.Context())
	testenv.Must(w.t, err)
	return state
}

func (w *world) content() tfstate.Content {
	w.t.Helper()
	content, err := tfstate.Parse(w.stored().JSON)
	testenv.Must(w.t, err)
	return content
}

// resources lists the stored state's addresses.
func (w *world) resources() string {
	return strings.Join(slices.Sorted(maps.Keys(w.content().IDs())), " ")
}

// output returns a stored output as compact JSON.
func (w *world) output(name string) string {
	data, err := json.Marshal(w.content().Outputs()[name].Value)
	testenv.Must(w.t, err)
	return string(data)
}

// value is a configuration with one resource that needs no provider.
func value(text string) string {
	return fmt.Sprintf("resource \"terraform_data\" \"a\" {\n  input = %q\n}\noutput \"value\" {\n  value = terraform_data.a.input\n}\n", text)
}

const trialProvider = `terraform {
  required_providers {
    trial = { source = "example.com/tests/trial" }
  }
}
`

// things is a configuration whose resources are created one after the other.
func things(names ...string) string {
	text, after := trialProvider, ""
	for _, name := range names {
		text += fmt.Sprintf("resource \"trial_thing\" %q {\n  name = %[1]q\n  depends_on = [%s]\n}\n", name, after)
		after = "trial_thing." + name
	}
	return text
}

// marks is like things, in less than half the time: its resources need no provider, and take no orders.
func marks(names ...string) (text string) {
	for _, name := range names {
		text += fmt.Sprintf(`resource "terraform_data" %q {
  provisioner "local-exec" { command = "printf %[1]s > $TRIAL_CLOUD/thing-${self.id}" }
  provisioner "local-exec" {
    when    = destroy
    command = "rm $TRIAL_CLOUD/thing-${self.id}"
  }
}
`, "mark_"+name)
	}
	return text
}

// order gives the trial provider an order such as hold-create-b, until lift is called.
func (w *world) order(order string) (lift func()) {
	files{order: ""}.WriteTo(w.t, w.cloud)
	return func() {
		testenv.Must(w.t, os.RemoveAll(filepath.Join(w.cloud, order)))
	}
}

// awaitHeld waits until the provider is held in an operation such as create-b.
func (w *world) awaitHeld(operation string) {
	w.t.Helper()
	testenv.Await(w.t, operation, func() bool { return os.Remove(filepath.Join(w.cloud, "reached-"+operation)) == nil })
}

// existing lists the IDs of the things that really exist.
func (w *world) existing() (ids []string) {
	paths, err := filepath.Glob(filepath.Join(w.cloud, "thing-*"))
	testenv.Must(w.t, err)
	for _, path := range paths {
		ids = append(ids, filepath.Base(path))
	}
	return ids
}

// wantAllRecorded checks that exactly the things that exist are in the state, and how many they are.
func (w *world) wantAllRecorded(count int) {
	w.t.Helper()
	w.wantAllRecordedIn(string(w.stored().JSON), count)
}

// wantAllRecordedIn does the same with a state that is kept elsewhere.
func (w *world) wantAllRecordedIn(state string, count int) {
	w.t.Helper()
	content, err := tfstate.Parse([]byte(state))
	testenv.Must(w.t, err)
	var recorded []string
	for _, id := range content.IDs() {
		recorded = append(recorded, "thing-"+strings.TrimPrefix(id, "thing-")) // a mark's ID lacks it
	}
	slices.Sort(recorded)
	testenv.Equal(w.t, "the things in the state", fmt.Sprint(recorded), fmt.Sprint(w.existing()))
	w.wantThings(count)
}

func (w *world) wantThings(count int) {
	w.t.Helper()
	testenv.Equal(w.t, "the number of things", len(w.existing()), count)
}
