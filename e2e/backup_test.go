package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"filippo.io/age"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tfagent/tfagent/internal/client/render"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

// vault is a real S3 store behind a gate, which can fail and which can refuse the agent's key all but writes.
type vault struct {
	t        *testing.T
	endpoint string
	direct   *minio.Client
	identity *age.X25519Identity
	// key is the file of the identity.
	key string

	down, writeOnly atomic.Bool
	mu              sync.Mutex
	// methods counts the requests for objects that were let through.
	methods map[string]int
}

func newVault(t *testing.T, store string) *vault {
	v := &vault{t: t, methods: map[string]int{}}
	target, err := url.Parse(store)
	testenv.Must(t, err)
	v.direct, err = minio.New(target.Host, &minio.Options{Creds: credentials.NewStaticV4(testenv.S3AccessKey, testenv.S3SecretKey, "")})
	testenv.Must(t, err)
	v.identity, v.key = newAgeKey(t)
	forward := httputil.NewSingleHostReverseProxy(target)
	v.endpoint = testenv.ServeHTTP(t, func(response http.ResponseWriter, request *http.Request) {
		switch {
		case v.down.Load():
			http.Error(response, "", http.StatusServiceUnavailable)
		case request.Method == http.MethodPut && request.Header.Get("If-None-Match") != "*":
			t.Errorf("%s could overwrite a backup", request.URL.Path)
		case request.Method != http.MethodPut && v.writeOnly.Load():
			response.WriteHeader(http.StatusForbidden)
			_, _ = io.WriteString(response, "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")
		default:
			if v.mu.Lock(); strings.HasSuffix(request.URL.Path, ".age") {
				v.methods[request.Method]++
			}
			v.mu.Unlock()
			forward.ServeHTTP(response, request)
		}
	})
	return v
}

func newAgeKey(t *testing.T) (*age.X25519Identity, string) {
	identity, err := age.GenerateX25519Identity()
	testenv.Must(t, err)
	return identity, filepath.Join(files{"key.txt": "# a key\n" + identity.String() + "\n"}.WriteTo(t, t.TempDir()), "key.txt")
}

// settings has more fields of state.
func (v *vault) settings(more string) string {
	return fmt.Sprintf("state: {%sbackup: {url: 's3://%s/vault', endpoint: %q, secretName: backup, recipients: [%s]}}\n", more, testenv.S3Bucket, v.endpoint, v.identity.Recipient())
}

func (w *world) putBackupSecret() {
	w.putSecret("backup", map[string]string{"AWS_ACCESS_KEY_ID": testenv.S3AccessKey, "AWS_SECRET_ACCESS_KEY": testenv.S3SecretKey + "\n"})
}

func (v *vault) requests(method string) int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.methods[method]
}

// states lists the keys of a workspace's backed-up states, oldest first.
func (v *vault) states(w *world) (keys []string) {
	for object := range v.direct.ListObjectsIter(v.t.Context(), testenv.S3Bucket, minio.ListObjectsOptions{Prefix: "vault/" + w.namespace + "/" + w.name + "/"}) {
		if testenv.Must(v.t, object.Err); strings.HasSuffix(object.Key, ".tfstate.gz.age") {
			keys = append(keys, object.Key)
		}
	}
	return keys
}

func (v *vault) await(w *world, count int) (newest string) {
	v.t.Helper()
	testenv.Await(v.t, fmt.Sprint(count, " backups of ", w.name), func() bool { return len(v.states(w)) == count })
	return slices.Max(v.states(w))
}

func (v *vault) get(key string) []byte {
	object, err := v.direct.GetObject(v.t.Context(), testenv.S3Bucket, key, minio.GetObjectOptions{})
	testenv.Must(v.t, err)
	data, err := io.ReadAll(object)
	testenv.Must(v.t, err)
	return data
}

func (v *vault) put(key string, data []byte) {
	_, err := v.direct.PutObject(v.t.Context(), testenv.S3Bucket, key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{DisableContentSha256: true})
	testenv.Must(v.t, err)
}

// openByHand is what the manual says to do without tfagent.
func (v *vault) openByHand(key string) string {
	command := exec.Command("sh", "-c", `"$0" -d -i "$1" | gunzip`, testenv.Tool("bin", "age"), v.key)
	command.Stdin = bytes.NewReader(v.get(key))
	output, err := command.Output()
	testenv.Must(v.t, err)
	return string(output)
}

// The store takes seconds to start, so these share one.
func TestBackups(t *testing.T) {
	t.Parallel()
	store := testenv.StartS3(t)
	for name, test := range map[string]func(*testing.T, *world, *vault){
		"the drill restores a fleet into a new cluster":              testTheDrill,
		"a bad backup or key changes nothing":                        testABadRestore,
		"what is owed fails no run, and is sent after a restart":     testOwedBackups,
		"an agent that may only write asks before its first apply":   testAWriteOnlyAgent,
		"no later edit or fault lifts the wait for a person":         testTheWaitIsKept,
		"the pod's identity serves, and a new key gets its own copy": testOwnIdentityAndNewKeys,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.putBackupSecret()
			test(t, w, newVault(t, store))
		})
	}
}

// inNewCluster returns the same namespace and cloud in a cluster of its own. Only the binary reaches it.
func (w *world) inNewCluster() (_ *world, destroy func()) {
	other, err := testenv.StartCluster()
	testenv.Must(w.t, err)
	destroy = sync.OnceFunc(other.Stop)
	w.t.Cleanup(destroy)
	moved := w.via(other.Config).newPod()
	moved.kubectl("create", "namespace", w.namespace)
	return moved, destroy
}

func testTheDrill(t *testing.T, w *world, v *vault) {
	const rotated = "canary-that-was-rotated"
	base := giving("a") + things("x") + "variable \"password\" {}\nresource \"terraform_data\" \"db\" {\n input = var.password\n lifecycle { ignore_changes = all }\n}\n"
	baseSettings := automatic + v.settings("") + "variables: [{name: password, valueFrom: {secretKeyRef: {name: db, key: password}}}]\n"
	appSettings := automatic + v.settings("") + takesFromBase

	old, destroy := w.inNewCluster()
	old.kubectl("create", "secret", "generic", "backup", "--from-literal=AWS_ACCESS_KEY_ID="+testenv.S3AccessKey, "--from-literal=AWS_SECRET_ACCESS_KEY="+testenv.S3SecretKey)
	old.kubectl("create", "secret", "generic", "db", "--from-literal=password="+rotated)
	for name, keys := range map[string][2]string{"base": {baseSettings, base}, "app": {appSettings, taking}} {
		old.kubectl("create", "configmap", name, "--from-literal=workspace.yaml="+keys[0], "--from-literal=main.tf="+keys[1])
		old.kubectl("label", "configmap", name, "tfagent.dev/workspace=true")
	}
	server := old.serveFleet()
	newest := v.await(w.named("base"), 1)
	v.await(w.named("app"), 1)
	lost := old.says("state", "pull", "base")
	testenv.Equal(t, "the backup, opened by hand", v.openByHand(newest), lost)
	testenv.Contains(t, v.openByHand(strings.Replace(newest, ".tfstate.", ".history.json.", 1)), `"action":"Apply"`)
	testenv.Lacks(t, server.text(), testenv.S3SecretKey)
	server.kill()
	destroy()

	// GitOps brings the workspaces back before anyone restores.
	w.putSecret("db", map[string]string{"password": "its-successor"})
	server = w.serveFleet()
	baseline, app := w.enlist("base", baseSettings, base), w.enlist("app", appSettings, taking)
	w.enlist("plain", manual, value("no backup"))
	waiting := baseline.awaitOutcome(lifecycle.AwaitingApproval, lifecycle.StateMissing, "tfagent state restore base --from-backup --identity FILE")
	app.awaitOutcome(lifecycle.Waiting, lifecycle.DependencyNotReady, "")
	testenv.Contains(t, words(w.says("state", "history", "base")), "Applied", "backup "+strings.TrimSuffix(filepath.Base(newest), ".tfstate.gz.age"))

	writes := v.requests(http.MethodPut)
	restore := []string{"state", "restore", "--all", "--from-backup", "--identity", v.key}
	testenv.Contains(t, w.says(restore...), "app: restored serial", "base: restored serial", "plain: skipped")
	baseline.awaitOutcome(lifecycle.InSync, lifecycle.NoChanges, "")
	app.awaitOutcome(lifecycle.InSync, lifecycle.NoChanges, "")
	testenv.Equal(t, "the state", string(baseline.stored().JSON), lost)
	testenv.Contains(t, baseline.audit(), "Apply false Applied; StateEdit")
	testenv.Contains(t, w.says(restore...), "app: skipped: its state is as new", "base: skipped: its state is as new")
	testenv.Equal(t, "the writes to the store", v.requests(http.MethodPut), writes)

	// The plan that would have made everything again is gone, and the next changes await a person.
	testenv.Equal(t, "the answer to the old plan's approval", baseline.ask("approve", waiting.Plan).Reason, lifecycle.PlanStale)
	baseline.put(baseSettings, base+`resource "terraform_data" "copy" { input = terraform_data.db.output }`)
	plan := baseline.awaitOutcome(lifecycle.AwaitingApproval, lifecycle.StateRestored, "restored from a backup").Plan
	testenv.Equal(t, "the reason", baseline.ask("approve", plan).Reason, lifecycle.Applied)
	v.await(baseline, 2)
	testenv.Lacks(t, server.text(), rotated)
	w.wantThings(1)
}

func testABadRestore(t *testing.T, w *world, v *vault) {
	other := w.named("other")
	for _, each := range []*world{w, other} {
		each.put(automatic+v.settings(""), value("first"))
		each.run(0)
	}
	w.put(automatic+v.settings(""), value("second"))
	w.run(0)
	first, newest, lost := v.states(w)[0], v.await(w, 2), string(w.stored().JSON)
	testenv.Equal(t, "the agent's reads", v.requests(http.MethodGet), 0)
	testenv.Contains(t, w.tfagent(1, "state", "restore", "net", "--from-backup", "--identity", v.key).text(), "as new as its newest backup", "name the backup")

	fresh := newWorldWith(t, testenv.Terraform)
	fresh.putBackupSecret()
	fresh.put(automatic+v.settings(""), value("second"))
	restore := []string{"state", "restore", "net", "--from-backup", "--from-namespace", w.namespace, "--identity"}
	_, wrongKey := newAgeKey(t)
	whole := v.get(newest)
	for _, c := range []struct {
		key    string
		object []byte
		says   string
	}{
		{wrongKey, whole, "is encrypted to another key"},
		{v.key, whole[:len(whole)-1], "is cut off or damaged"},
		{v.key, v.get(v.states(other)[0]), fmt.Sprintf(`is a backup of workspace "%s/other"`, w.namespace)},
		{v.key, v.get(first), "is a copy of"},
	} {
		v.put(newest, c.object)
		testenv.Contains(t, fresh.tfagent(1, append(restore, c.key)...).text(), c.says, newest)
		testenv.Equal(t, "what is stored", fmt.Sprint(fresh.secretNames("")), "[backup]")
	}
	testenv.Lacks(t, fresh.tfagent(4, append(restore, v.identity.String())...).text(), v.identity.String())
	v.put(newest, whole)
	fresh.answering(strings.ReplaceAll("\ufeff\n"+v.identity.String()+" \n", "\n", "\r\n"), append(restore, "-")...).wantExit(0)
	testenv.Equal(t, "the state", string(fresh.stored().JSON), lost)

	serial := w.stored().Serial
	w.tfagent(0, "state", "restore", "net", filepath.Base(first), "--from-backup", "--identity", v.key)
	testenv.Equal(t, "the value and the serial", fmt.Sprint(w.output("value"), w.stored().Serial), fmt.Sprint(`"first"`, serial+1))
	testenv.Equal(t, "the newest backup", v.openByHand(v.await(w, 3)), string(w.stored().JSON))
}

func testOwedBackups(t *testing.T, w *world, v *vault) {
	settings := automatic + v.settings("historyLimit: 1, ")
	w.put(settings, value("0"))
	w.run(0)
	v.await(w, 1)
	v.down.Store(true)
	for _, text := range []string{"1", "2", "3"} {
		w.put(settings, value(text))
		w.newPod().run(0)
	}
	owing := w.wantStatus(lifecycle.InSync, lifecycle.Applied)
	testenv.Contains(t, owing.BackupProblem, "s3:PutObject on s3://states/vault/"+w.namespace+"/net/", "503")
	testenv.Contains(t, w.says("status", "net"), "Backup owed since:", owing.BackupOwedTime)
	testenv.Contains(t, w.tfagent(1, "doctor", "net").text(), "backups have been owed since "+owing.BackupOwedTime)
	testenv.Contains(t, w.tfagent(0, "state", "history", "net").text(), "the backups are not listed", "Applied")
	w.wantLeaseFree()

	address := testenv.FreeAddress(t)
	server := w.newPod().serve("--listen", address)
	awaitMetric(t, address, `tfagent_backup_owed_timestamp_seconds{workspace="net"} 1\S+`)
	v.down.Store(false)
	awaitMetric(t, address, `tfagent_backup_owed_timestamp_seconds{workspace="net"} 0`)
	testenv.Equal(t, "the newest backup", v.openByHand(v.await(w, 4)), string(w.stored().JSON))
	paid := w.awaitStatus("the debt to go", func(s lifecycle.Status) bool { return s.BackupProblem+s.BackupOwedTime == "" })
	testenv.Equal(t, "the run", paid.Run, owing.Run)

	// The state of a run that the server's end has stopped is backed up before it exits.
	w.order("hold-create-b")
	w.put(settings, things("a", "b"))
	w.awaitHeld("create-b")
	server.signal(syscall.SIGTERM).wantExit(0)
	testenv.Equal(t, "the newest backup", v.openByHand(slices.Max(v.states(w))), string(w.stored().JSON))
	versions := testenv.FromJSON[[]render.Version](t, w.says("state", "history", "net", "-o", "json"))
	testenv.Equal(t, "the versions, and those that are only backups", fmt.Sprint(len(versions), versions[3].BackupOnly, versions[4].BackupOnly), "5 true false")
}

func testAWriteOnlyAgent(t *testing.T, w *world, v *vault) {
	v.writeOnly.Store(true)
	w.put(automatic+v.settings(""), value("one"))
	w.run(0)
	w.annotate("approve", w.wantStatus(lifecycle.AwaitingApproval, lifecycle.StateMissing, "cannot be listed", "s3:ListBucket").Plan)
	w.run(0)
	w.put(automatic+v.settings(""), value("two"))
	w.run(0)
	testenv.Equal(t, "the problem", w.wantStatus(lifecycle.InSync, lifecycle.Applied).BackupProblem, "")
	v.await(w, 2)
	testenv.Contains(t, w.tfagent(0, "doctor", "net").text(), "they cannot be listed")
	testenv.Contains(t, w.tfagent(1, "state", "restore", "net", "1", "--from-backup", "--identity", v.key).text(), "s3:ListBucket", "Access Denied")
	v.writeOnly.Store(false)
	w.putSecret("backup", map[string]string{"AWS_ACCESS_KEY_ID": testenv.S3AccessKey, "AWS_SECRET_ACCESS_KEY": "mistyped"})
	testenv.Contains(t, w.tfagent(1, "doctor", "net").text(), "signature", "check the credential")
}

func testOwnIdentityAndNewKeys(t *testing.T, w *world, v *vault) {
	settings := func() string { return automatic + strings.Replace(v.settings(""), "secretName: backup, ", "", 1) }
	w.put(settings(), value("one"))
	w.run(0)
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.StateMissing, "there is no credential for the store")
	pod := w.with("AWS_ACCESS_KEY_ID="+testenv.S3AccessKey, "AWS_SECRET_ACCESS_KEY="+testenv.S3SecretKey)
	pod.run(0)
	w.wantStatus(lifecycle.InSync, lifecycle.Applied)
	v.await(w, 1)

	oldKey := v.key
	v.identity, v.key = newAgeKey(t)
	w.put(settings(), value("one"))
	pod.run(0)
	v.await(w, 2)
	for _, key := range []string{oldKey, v.key} {
		testenv.Must(t, w.secrets().Delete(t.Context(), "tfstate-default-net", ""))
		pod.tfagent(0, "state", "restore", "net", w.snapshots()[0].ID, "--from-backup", "--identity", key)
		testenv.Equal(t, "the value", w.output("value"), `"one"`)
	}
}

func testTheWaitIsKept(t *testing.T, w *world, v *vault) {
	settings := automatic + v.settings("")
	w.put(settings, marks("a"))
	w.run(0)
	first := filepath.Base(v.await(w, 1))

	proxy := cluster.Proxy(t)
	refuse := func(what func(*http.Request) bool) *world {
		proxy.Set(func(request *http.Request) testenv.Fault {
			if what(request) {
				return testenv.Fail
			}
			return testenv.Pass
		})
		return w.via(proxy.Config)
	}
	w.put(settings, marks("a", "b"))
	v.down.Store(true)
	w.run(0)
	v.down.Store(false)

	// The newest backup is behind a snapshot.
	testenv.Must(t, w.secrets().Delete(t.Context(), "tfstate-default-net", ""))
	testenv.Contains(t, w.tfagent(1, "state", "restore", "--all", "--from-backup", "--identity", v.key).text(), "is newer than its newest backup")
	w.tfagent(0, "state", "restore", "net", w.snapshots()[1].ID)

	// A restore is cut off once it has replaced the state.
	var replaced atomic.Bool
	restore := refuse(func(request *http.Request) bool {
		isState := strings.HasSuffix(request.URL.Path, "/tfstate-default-net")
		replaced.Store(replaced.Load() || isState && request.Method == http.MethodPut)
		return replaced.Load() && !isState && !strings.Contains(request.URL.Path, "/leases/")
	}).start("state", "restore", "net", first, "--from-backup", "--identity", v.key)
	testenv.Await(t, "the older state", func() bool { return w.resources() == "terraform_data.mark_a" })
	restore.kill()
	if holder := w.holder(); holder != "" {
		w.tfagent(0, "unlock", "net", holder)
	}
	w.run(0)
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.StateRestored)

	// Backups that were seen once count, whatever the settings say later.
	w.kubectl("delete", "secret,configmap", "--selector=tfagent.dev/owner")
	w.kubectl("delete", "secret/tfstate-default-net", "lease/lock-tfstate-default-net")
	w.newPod().run(0)
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.StateMissing, "approve only if the workspace is new")
	w.put(automatic, marks("a", "b"))
	w.newPod().run(0)
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.StateMissing)
	w.wantThings(2)
}
