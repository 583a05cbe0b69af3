package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

var chart = filepath.Join(testenv.Root(), "charts", "tfagent")

func (w *world) helm(status int, arguments ...string) *process {
	w.t.Helper()
	return w.launch(w.command(testenv.Tool("bin", "helm"), arguments...)).wantExit(status)
}

// manifest has the fields of every kind that is shipped for a namespace.
type manifest struct {
	metav1.PartialObjectMetadata
	Rules    []rbacv1.PolicyRule
	RoleRef  rbacv1.RoleRef
	Subjects []rbacv1.Subject
	Spec     struct {
		appsv1.DeploymentSpec
		batchv1.CronJobSpec
	}
}

func parseManifests(t *testing.T, text string) (all []manifest) {
	for decoder := kubeyaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var next manifest
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			return all
		}
		testenv.Must(t, err)
		all = append(all, next)
	}
}

func (m *manifest) pod() *corev1.PodTemplateSpec {
	if m.Kind == "CronJob" {
		return &m.Spec.JobTemplate.Spec.Template
	}
	return &m.Spec.Template
}

// essence is the objects without labels, sizes and the order of arguments, a line each.
func essence(t *testing.T, text string) string {
	var lines []string
	for _, m := range parseManifests(t, text) {
		m.ObjectMeta, m.pod().ObjectMeta, m.Spec.Selector, m.Spec.Replicas = metav1.ObjectMeta{Name: m.Name}, metav1.ObjectMeta{}, nil, nil
		pod := &m.pod().Spec
		pod.Containers = slices.DeleteFunc(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) bool { return c.Name != "tfagent" })
		pod.InitContainers = nil
		for i := range pod.Containers {
			c := &pod.Containers[i]
			testenv.Equal(t, "the number of requests of "+m.Name, len(c.Resources.Requests), 2)
			c.Args = slices.DeleteFunc(c.Args, func(argument string) bool { return argument == "--concurrency=2" })
			slices.Sort(c.Args[1:])
			c.Resources, c.ImagePullPolicy = corev1.ResourceRequirements{}, ""
		}
		line, err := json.Marshal(m)
		testenv.Must(t, err)
		lines = append(lines, string(line))
	}
	slices.Sort(lines)
	// A sidecar's volumes have a prefix, to keep clear of the application's.
	return strings.NewReplacer("tfagent-work", "work", "tfagent-outputs", "outputs", "tfagent-token", "token").Replace(strings.Join(lines, "\n"))
}

// parentChart is the manual's example of an application with the sidecar.
func parentChart(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"Chart.yaml", "values.yaml", "templates/deployment.yaml"} { // not what `helm dependency update` leaves there
		files{name: read(t, filepath.Join("../examples/sidecar-chart", name))}.WriteTo(t, dir)
	}
	testenv.Must(t, os.CopyFS(filepath.Join(dir, "charts", "tfagent"), os.DirFS(chart)))
	return dir
}

func TestTheChartAndKustomizeGiveTheSameRightsAndPods(t *testing.T) {
	w := newWorld(t)
	for variant, arguments := range map[string][]string{
		"cronjob":    {chart, "--set=workspace.name=hello"},
		"deployment": {chart, "--set=workspace.name=hello,mode=deployment"},
		"fleet":      {chart, "--set=mode=fleet"},
		"jobs":       {chart, "--set=mode=jobs"},
		"sidecar":    {parentChart(t)},
	} {
		rendered := w.helm(0, append([]string{"template", "tfagent"}, arguments...)...).output()
		testenv.Equal(t, "the chart's "+variant, essence(t, rendered), essence(t, w.kubectl("kustomize", shipped(variant))))
	}
	page := w.helm(0, "template", "tfagent", chart, "--set=ui.enabled=true", "--show-only=templates/ui.yaml").output()
	testenv.Equal(t, "the chart's page", essence(t, page), essence(t, w.kubectl("kustomize", shipped("ui"))))
	const person = `[{"kind":"User","name":"a"}]`
	rendered := essence(t, w.helm(0, "template", "any", chart, "--set-json", "rbac.viewers="+person+",rbac.approvers="+person).output())
	testenv.Contains(t, strings.ReplaceAll(rendered, person, "null"), strings.Split(essence(t, w.kubectl("kustomize", shipped("people"))), "\n")...)
}

const everyValue = `
image: {repository: registry.example.com/tfagent, tag: "1.10"}
imagePullSecrets: [{name: pull}]
cronjob: {schedule: "@daily", timeZone: Asia/Tokyo, suspend: true, activeDeadlineSeconds: 1000000}
jobs: {serviceAccounts: [a, b]}
serviceAccount: {annotations: {example.com/role: "007"}}
terminationGracePeriodSeconds: 600
ca: {configMapName: corporate, key: bundle.pem}
proxy: {url: "http://proxy.example.com:3128", noProxy: [.example.com]}
extraArgs: [--log-format=json]
env: [{name: A, value: "yes"}]
envFrom: [{secretRef: {name: cloud}}]
volumes: [{name: mirror, emptyDir: {}}]
volumeMounts: [{name: mirror, mountPath: /mirror}]
podSecurityContext: {runAsUser: 1000660000, fsGroup: null}
podLabels: {team: "no"}
podAnnotations: {note: "a: b"}
nodeSelector: {pool: infra}
tolerations: [{operator: Exists}]
priorityClassName: high
ui: {enabled: true, url: "https://tfagent.example.com", namespaces: [a, b]}
`

func TestANamespaceAdminCanInstallTheChartInEveryMode(t *testing.T) {
	admin := newWorld(t).asNamespaceAdmin()
	values := filepath.Join(files{"values.yaml": everyValue}.WriteTo(t, t.TempDir()), "values.yaml")
	for _, mode := range []string{"cronjob", "deployment", "fleet", "jobs"} {
		release := mode + strings.Repeat("x", 53-len(mode))
		testenv.Lacks(t, admin.helm(0, "install", release, chart, "-f", values, "--set=mode="+mode).text(), "Warning")
		testenv.Contains(t, admin.kubectl("get", "serviceaccounts,cronjobs,deployments", "-l", "app.kubernetes.io/instance="+release, "-o", "json"),
			"--namespaces=a,b", "TFAGENT_UI_URL", "tfagent:1.10", "--stop-timeout=590s", "--log-format=json", `"example.com/role": "007"`, `"runAsUser": 1000660000`, `"team": "no"`,
			"$(KUBERNETES_SERVICE_HOST),localhost,.svc,.example.com", `"value": "yes"`, `"/mirror"`, "bundle.pem", `"pool": "infra"`, `"cloud"`)
	}
	testenv.Lacks(t, admin.helm(0, "install", "shop", parentChart(t), "--set=tfagent.ca.configMapName=corporate").text(), "Warning")
}

func TestTheChartRefusesWrongValues(t *testing.T) {
	w := newWorld(t)
	for values, want := range map[string]string{
		"mod=fleet": "'mod' not allowed", "image.tga=v1": "'tga' not allowed", "mode=daemonset": "/mode", "terminationGracePeriodSeconds=5": "minimum",
		"proxy.url=http://me:pw@proxy.example.com": "/proxy/url", "workspace.name=a-status": "cannot name a workspace",
		"mode=fleet,workspace.name=a": "a fleet takes no", "serviceAccount.create=false": "set serviceAccount.name",
		`workspace.files.a\.tfstate=x`: "tfagent state push",
	} {
		testenv.Contains(t, w.helm(1, "template", "net", chart, "--set", values).text(), want)
	}
}

func TestAWorkspaceFromTheChartRunsAndTrustsItsCA(t *testing.T) {
	w := newWorld(t)
	root := t.TempDir()
	testenv.NewRepository(t, filepath.Join(root, "infra")).Commit(files{"main.tf": `output "note" { value = file("note") }`})
	server := testenv.ServeGitHTTPS(t, root, "password")
	w.putSecret("git", map[string]string{"username": "deploy", "password": "password"})
	w.putConfigMap("corporate", files{"ca.crt": server.Secret["ca.crt"]})
	const note = " {{ .Values }}\r\n---\nyes\u0085"
	dir := files{"note": note, "ca/ca.crt": server.Secret["ca.crt"]}.WriteTo(t, t.TempDir())
	w.helm(0, "install", w.name, chart, "--set-file=workspace.files.note="+filepath.Join(dir, "note"), "--set=ca.configMapName=corporate",
		"--set-json", `workspace.settings={"applyPolicy":"Automatic","source":{"git":{"secretName":"git","url":"`+server.URL+`/infra"}}}`)
	testenv.Contains(t, w.run(1), "certificate")
	trusting := w
	for _, variable := range parseManifests(t, w.kubectl("get", "cronjob", "net-tfagent", "-o", "yaml"))[0].pod().Spec.Containers[0].Env {
		trusting = trusting.with(variable.Name + "=" + strings.Replace(variable.Value, "/etc/tfagent", dir, 1))
	}
	trusting.runCronJob("net-tfagent")
	w.wantStatus(lifecycle.InSync, lifecycle.Applied)
	want, _ := json.Marshal(note)
	testenv.Equal(t, "the note", w.output("note"), string(want))
}
