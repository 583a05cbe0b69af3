package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/tfagent/tfagent/internal/controller/jobs"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/text/names"
)

const allowPreviews = "previewPolicy: Allow\n"

// holdingPlans returns the world with an engine that logs each start, and whose plan does not end while
// its root module has a file named hold.
func (w *world) holdingPlans() (*world, commands) {
	held, log := w.counted()
	script := fmt.Sprintf("#!/bin/sh\necho \"$1\" >> %s\nif [ \"$1\" = plan ] && [ -e hold ]; then\n  echo $$ > \"$TRIAL_CLOUD/held\"\n"+
		"  touch \"$TRIAL_CLOUD/reached-plan\"\n  exec sleep 600\nfi\nexec %s \"$@\"\n", log.path, w.engine.Path())
	testenv.Must(w.t, os.WriteFile(filepath.Join(filepath.Dir(log.path), w.engine.Program), []byte(script), 0o755))
	return held, log
}

// awaitHeldPlan returns its process.
func (w *world) awaitHeldPlan() []int {
	w.awaitHeld("plan")
	pid, err := strconv.Atoi(strings.TrimSpace(read(w.t, w.cloud, "held")))
	testenv.Must(w.t, err)
	return []int{pid}
}

// versions lists every object that a run writes, with its version.
func (w *world) versions() string {
	listed := w.kubectl("get", "secrets,configmaps,leases", "-o", `jsonpath={range .items[*]}{.metadata.name} {.metadata.resourceVersion}{"\n"}{end}`)
	return strings.Join(slices.DeleteFunc(strings.Split(listed, "\n"), func(line string) bool {
		return strings.HasPrefix(line, w.name+" ") || strings.Contains(line, ".preview")
	}), "\n")
}

func (w *world) preview(status int, flags ...string) *process {
	w.t.Helper()
	return w.tfagent(status, append([]string{"preview", w.name}, flags...)...)
}

func (w *world) awaitPreview(id string) (data map[string]string) {
	w.t.Helper()
	testenv.Await(w.t, "the answer to the preview "+id, func() bool {
		if answers := w.configMap(names.Previews(w.name)); answers != nil {
			data = answers.Data
		}
		return data["handledPreview"] == id
	})
	return data
}

func TestAPreviewShowsAllThatAPlanWouldAndChangesNothing(t *testing.T) {
	w, engine := newWorld(t).counted()
	repository := testenv.NewRepository(t, t.TempDir())
	const password = "variable \"password\" {}\n"
	repository.Commit(files{"envs/net/main.tf": value("one") + password})
	w.putSecret("db", map[string]string{"password": "canary-password"})
	settings := inRepository(repository.Dir, "main", "envs/net") + "variables: [{name: password, valueFrom: {secretKeyRef: {name: db, key: password}}}]\n" +
		"rules: [{when: changes.change > 0, message: look twice}, {when: changes.destroy > 0, action: Deny, message: keep it}]\n"
	w.enlist("net", automatic+settings, "")
	app := w.enlist("app", automatic+"variables: [{name: v, valueFrom: {outputRef: {workspace: net, name: value}}}]", `variable "v" {}`)
	server := w.install("fleet").serveFleet()
	app.awaitOutcome(lifecycle.InSync, lifecycle.NoChanges, "")
	edited := value("two") + password + hcl(data("b", `input = [var.password, base64encode("a line that is encoded")]`))
	topic := repository.Branch("topic", files{"envs/net/main.tf": edited, "workspace.yaml": "rules: []", "envs/net/workspace.yaml": "rules: []"})
	testenv.Contains(t, w.preview(1, "--ref=topic").text(), "previewPolicy is Deny")

	repository.Commit(files{"envs/net/main.tf": value("waiting") + password})
	w.awaitPlan("")
	w.put(allowPreviews+settings, "")
	w.awaitStatus("the edit's run", func(s lifecycle.Status) bool { return s.Number() == 3 && settled(s) })
	testenv.Await(t, "a free Lease", func() bool { return w.holder() == "" })
	before := w.versions()
	engine.taken()

	shown := w.preview(2, "--ref=topic", "--detailed-exitcode")
	testenv.Contains(t, shown.output(), `"one" -> "two"`, "a line that is encoded", "A rule asks for approval: look twice", "would reach: app (value)",
		"The workspace is AwaitingApproval with changes of its own")
	testenv.Contains(t, shown.text(), "preview started")
	var result preview.Result
	testenv.Must(t, json.Unmarshal([]byte(w.preview(0, "--ref="+topic, "-o=json").output()), &result))
	testenv.Equal(t, "the result", fmt.Sprint(result.Outcome, result.Revision, result.DuringApply), fmt.Sprint("Planned (ApprovalRequired): +1 ~1 -0", topic, false))
	engine.want("two previews", "plan show plan show")
	testenv.Equal(t, "a preview in this process", w.preview(0, "--ref=topic", "--here").output(), shown.output())

	folder := files{"envs/net/main.tf": edited, "envs/net/terraform.tfstate": "canary-local-state"}.WriteTo(t, t.TempDir())
	testenv.Equal(t, "a preview of a folder", w.preview(0, "--dir="+folder).output(), shown.output())
	testenv.Contains(t, w.preview(0, "--dir="+filepath.Join(folder, "envs/net"), "--here", "-o=markdown").output(), "### Preview of `net`: `+1 ~1 -0`", "```diff")
	testenv.Contains(t, w.preview(4, "--dir="+t.TempDir()).text(), "has no folder envs/net")

	repository.Branch("destroys", files{"envs/net/main.tf": password})
	testenv.Contains(t, w.preview(1, "--ref=destroys").output(), "will be destroyed", "A rule denies it: keep it")
	repository.Branch("broken", files{"envs/net/main.tf": password + `output "o" { value = tonumber(var.password) }`})
	broken := w.preview(1, "--ref=broken", "-o=markdown")
	testenv.Contains(t, broken.output(), "failed", "PlanFailed")
	repository.Branch("moved", files{"envs/net/backend.tf": w.backend("app")})
	testenv.Contains(t, w.preview(1, "--ref=moved").text(), "StateMoved")
	testenv.Contains(t, w.preview(1, "--ref=absent").text(), "no branch or tag")

	w.annotate("preview", `{"id": "by hand", "ref": "topic"}`)
	testenv.Equal(t, "the answer", w.awaitPreview("by hand")["message"], "+1 ~1 -0")
	testenv.Equal(t, "the same, read later", w.preview(0, "--id=by hand").output(), shown.output())
	w.annotate("preview", "topic")
	testenv.Contains(t, w.awaitPreview("topic")["message"], `write it like {"id"`)

	testenv.Equal(t, "all that runs write", w.versions(), before)
	testenv.Contains(t, server.text(), `net/preview-2 │`, `"one" -> "two"`)
	testenv.Lacks(t, shown.text()+broken.text()+server.text()+w.kubectl("get", "configmaps", "-o=yaml"), "canary", "was denied")
}

func TestAChangeCannotUnhideAVariableAndAViewerCannotPlanHere(t *testing.T) {
	w := newWorld(t)
	w.put(allowPreviews+"variables: [{name: key, value: canary-key}]", "variable \"key\" { sensitive = true }\n"+value("one"))
	w.run(0)
	folder := files{"main.tf": "variable \"key\" {}\noutput \"key\" { value = var.key }"}.WriteTo(t, t.TempDir())
	shown := w.preview(0, "--here", "--dir="+folder, "-o=json").text()
	testenv.Contains(t, shown, "+ key")
	testenv.Lacks(t, shown, "canary")

	w.kubectl("apply", "-k", shipped("people"))
	w.kubectl("create", "serviceaccount", "viewer")
	w.kubectl("set", "subject", "rolebinding", "tfagent-viewer", "--serviceaccount="+w.namespace+":viewer")
	viewer := w.as("viewer")
	viewer.awaitRight("get", "configmaps", true)
	testenv.Contains(t, viewer.preview(1, "--here", "--dir="+folder, "--detailed-exitcode").text(), "Forbidden", "was denied")
}

func TestAPreviewNeitherWaitsForAnApplyNorDelaysOne(t *testing.T) {
	w, _ := newWorld(t).holdingPlans()
	lift := w.order("hold-create-a")
	w.put(automatic+allowPreviews, things("a"))
	flags := []string{"--concurrency=1", "--preview-concurrency=1", "--lease-duration=4s"}
	server := w.serve(flags...)
	w.awaitHeld("create-a")
	folder := files{"other.tf": value("one")}.WriteTo(t, t.TempDir())
	during := w.preview(0, "--dir="+folder).output()
	testenv.Contains(t, during, "terraform_data.a will be created", "An apply was under way")
	testenv.Lacks(t, during, "trial_thing") // the folder stands for the ConfigMap's files

	slow := files{"main.tf": things("a"), "hold": ""}.WriteTo(t, t.TempDir())
	asker := w.start("preview", w.name, "--dir="+slow)
	engine := w.awaitHeldPlan()
	asker.awaitText("planning")
	queued := w.start("preview", w.name, "--dir="+folder)
	queued.awaitText("see --preview-concurrency")
	lift()
	w.awaitRun(1)
	w.put(automatic+allowPreviews, things("a", "b"))
	w.awaitRun(2)
	w.wantAllRecorded(2)

	testenv.Contains(t, asker.signal(syscall.SIGINT).wantExit(5).text(), "cancelled")
	awaitGone(t, engine)
	testenv.Contains(t, queued.wantExit(0).output(), "trial_thing.b will be destroyed")

	asker = w.start("preview", w.name, "--dir="+slow)
	w.awaitHeldPlan()
	server.kill()
	w.newPod().serve(flags...)
	testenv.Contains(t, asker.wantExit(1).text(), "Interrupted")
	testenv.Equal(t, "what is left of the uploads", w.secret("tfagent-net.upload"), nil)
}

func TestACronJobAnswersAPreviewWithoutTheBackendsLock(t *testing.T) {
	w, backend := newWorld(t), newHTTPBackend(t)
	agent := w.install("cronjob")
	w.put(automatic+allowPreviews, value("one"), backend.at("net"))
	folder := backend.at("net").WriteTo(t, files{"main.tf": value("two")}.WriteTo(t, t.TempDir()))
	testenv.Contains(t, w.preview(0, "--here", "--dir="+folder).output(), "against an empty state")
	agent.run(0)
	stored := backend.get("net")
	backend.set(backendFaults{locked: true})

	asker := w.start("preview", w.name, "--dir="+folder)
	testenv.Await(t, "the request", func() bool { return w.configMap(w.name).Annotations["tfagent.dev/preview"] != "" })
	testenv.Contains(t, agent.run(0, "--if-due"), "net/preview-1")
	testenv.Contains(t, asker.wantExit(0).output(), `"one" -> "two"`)
	testenv.Lacks(t, agent.run(0, "--if-due"), "preview")
	testenv.Equal(t, "the state", backend.get("net"), stored)

	backend.at("elsewhere").WriteTo(t, folder)
	testenv.Contains(t, w.preview(1, "--here", "--dir="+folder).text(), "does not hold this workspace's state")
}

func TestAPreviewsJobCanReadItsOwnStateAndNothingElse(t *testing.T) {
	w := newWorld(t)
	root := t.TempDir()
	repository, git := testenv.NewRepository(t, filepath.Join(root, "infra")), testenv.ServeGitHTTP(t, root, "canary-git")
	main := func(text string) files {
		return files{"main.tf": "variable \"password\" {}\n" + value(text) + hcl(data("b", "input = var.password"))}
	}
	repository.Commit(main("one"))
	repository.Branch("topic", main("two"))
	w.putSecret("db", map[string]string{"password": "canary-password", "unused": "canary-unused"})
	w.putSecret("git", map[string]string{"username": "deploy", "password": "canary-git", "token": "canary-api-token"})
	w.enlist("net", automatic+allowPreviews+fmt.Sprintf("source: {git: {url: %s/infra, secretName: git}}\n", git.URL)+
		"variables: [{name: password, valueFrom: {secretKeyRef: {name: db, key: password}}}]\njob: {previewServiceAccountName: previews}", "")
	w.run(0)
	w.install("jobs")
	dispatcher := w.as("tfagent-dispatcher").with("PATH=/usr/bin:/bin")
	server := dispatcher.serveFleet("--job-template=tfagent-run")
	testenv.Contains(t, w.preview(4, "--ref=topic").text(), "job.previewServiceAccountName previews is not allowed")
	server.kill()
	server = dispatcher.serveFleet("--job-template=tfagent-run", "--job-service-accounts=previews")

	testenv.Contains(t, w.tfagent(1, "doctor", w.name).text(), "tfagent roles --previews net")
	w.kubectlWith(w.says("roles", "--previews"), "apply", "-f", "-").wantExit(0)
	account := w.as("previews")
	account.awaitRight("get", "secrets/tfstate-default-net", true)
	testenv.Contains(t, w.says("doctor", w.name), "cannot read the namespace's other Secrets")
	for _, forbidden := range []string{"get secrets/db", "get secrets/git", "update secrets/tfstate-default-net", "get configmaps", "create secrets", "get leases"} {
		verb, resource, _ := strings.Cut(forbidden, " ")
		account.awaitRight(verb, resource, false)
	}
	awaitJob := func(present bool) (job *batchv1.Job) {
		testenv.Await(t, "the Job to come or go", func() bool {
			var err error
			job, err = cluster.Client.Jobs(w.namespace).Find(t.Context(), jobs.PreviewName(w.name))
			return err == nil && (job != nil) == present
		})
		return job
	}

	asker := w.start("preview", w.name, "--ref=topic")
	job := awaitJob(true)
	testenv.Equal(t, "the account", job.Spec.Template.Spec.ServiceAccountName, "previews")
	order, _, err := gz.Chunks{w.secret("tfagent-net.preview-order").Data["data"]}.Decompress(1 << 20)
	testenv.Must(t, err)
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	testenv.Contains(t, string(order), encoded("canary-password"))
	testenv.Lacks(t, string(order), encoded("canary-api-token"), encoded("canary-unused"))
	pod := account.startPod(job, "--work-dir="+t.TempDir()).wantExit(0)
	testenv.Contains(t, asker.wantExit(0).output(), `"one" -> "two"`)
	awaitJob(false)
	testenv.Equal(t, "the order", w.secret("tfagent-net.preview-order"), nil)

	asker = w.start("preview", w.name, "--ref=topic")
	w.givePod(awaitJob(true), `{"phase": "Failed", "containerStatuses": [{"name": "tfagent", "image": "", "imageID": "", "ready": false, "restartCount": 0,
"state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}]}`)
	testenv.Contains(t, asker.wantExit(1).text(), "JobFailed", "OOMKilled")
	testenv.Equal(t, "the runs", w.status().Number(), 1)
	testenv.Lacks(t, pod.text()+server.text(), "canary", "was denied")
}

func TestNothingUnsignedIsPlannedOrPreviewed(t *testing.T) {
	w, engine := newWorld(t).counted()
	repository, key := testenv.NewRepository(t, t.TempDir()), testenv.NewSigningKey(t)
	repository.Commit(files{"main.tf": value("one")})
	w.putSecret("signers", map[string]string{"allowed_signers": key.AllowedSigner})
	w.put(automatic+allowPreviews+inRepository(repository.Dir, "main", ".")+"  verify: {secretName: signers}\n", "")
	w.serve()
	w.awaitOutcome(lifecycle.Failed, lifecycle.Unsigned, repository.Git("rev-parse", "HEAD"))
	repository.Branch("unsigned", files{"main.tf": value("two")})
	testenv.Contains(t, w.preview(1, "--ref=unsigned").text(), "it is not signed")
	testenv.Contains(t, w.preview(4, "--dir="+repository.Dir).text(), "a folder has no signature")
	testenv.Contains(t, w.preview(4, "--dir="+repository.Dir, "--here").text(), "a folder has no signature")
	engine.want("what is not signed", "")

	key.Sign(repository)
	w.awaitOutcome(lifecycle.InSync, lifecycle.Applied, "")
	w.preview(0, "--ref=main", "--detailed-exitcode")
	// It has the same inputs, and is still not taken for the workspace's.
	w.awaitOutcome(lifecycle.Failed, lifecycle.Unsigned, repository.Commit(files{"README.md": "more"}))
}
