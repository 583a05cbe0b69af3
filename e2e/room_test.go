package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
)

// runOnVolume makes one pass with an empty work volume of a size such as 4m.
func (w *world) runOnVolume(size string, status int) {
	w.t.Helper()
	const script = `mount -t tmpfs -o size="$1" none "$TFAGENT_WORK_DIR" && exec "$2" run "$3"`
	w.launch(w.newPod().command("unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", size, binary, w.name)).wantExit(status)
}

// padded returns a file with the next version of the stored state, which a field that engines ignore makes large.
func (w *world) padded(padding string) string {
	stored := w.stored()
	next, err := tfstate.WithSerial(stored.JSON, stored.Serial+1)
	testenv.Must(w.t, err)
	var fields map[string]any
	testenv.Must(w.t, json.Unmarshal(next, &fields))
	fields["padding"] = padding
	next, err = json.Marshal(fields)
	testenv.Must(w.t, err)
	return filepath.Join(files{"state": string(next)}.WriteTo(w.t, w.t.TempDir()), "state")
}

func TestAnApplyIsRefusedOnAVolumeWithNoRoomForItsState(t *testing.T) {
	w := newWorld(t)
	w.put(automatic, marks("a"))
	w.run(0)
	w.tfagent(0, "state", "push", w.name, w.padded(strings.Repeat(" ", 1_600_000)))
	w.put(automatic, marks("a", "b"))
	w.runOnVolume("4m", 1)
	w.wantStatus(lifecycle.Failed, lifecycle.DiskFull, "nothing was applied", "larger volume")
	w.wantAllRecorded(1)
	w.runOnVolume("16m", 0)
	w.wantAllRecorded(2)
}

func TestWhatWasMadeAfterTheDiskFilledIsNamedAndHeld(t *testing.T) {
	t.Parallel()
	w := newWorldWith(t, testenv.OpenTofu)
	main := func(command string) string {
		return trialProvider + fmt.Sprintf(`resource "terraform_data" "fill" {
  provisioner "local-exec" { command = %q }
}
resource "trial_thing" "a" {
  count      = 5
  name       = "a${count.index}"
  token      = format("%%8000s", "")
  depends_on = [terraform_data.fill]
}`, command)
	}
	w.put(automatic, main("head -c 9000000 /dev/zero > filler || true"))
	w.runOnVolume("8m", 1)
	made := w.existing()
	testenv.Equal(t, "that anything was made", len(made) > 0, true)

	w.put(automatic, main("true"))
	log := w.newPod().run(0)
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted, "trial_thing.a[")
	testenv.Equal(t, "the things", fmt.Sprint(w.existing()), fmt.Sprint(made))
	testenv.Contains(t, log+string(w.stored().JSON), made...)
}

// quota is a ResourceQuota on Secrets. The API server enforces it, and counts no deletion without
// the quota controller, whose part it plays before each create.
type quota struct {
	w     *world
	mu    sync.Mutex
	limit int
}

// underQuota returns the world as an agent sees it when the namespace has room for some more Secrets.
func (w *world) underQuota(room int) (*world, *quota) {
	q, proxy := &quota{w: w}, cluster.Proxy(w.t)
	w.kubectl("create", "quota", "few", "--hard=secrets=1")
	q.allow(room)
	proxy.Set(func(request *http.Request) testenv.Fault {
		if request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/secrets") {
			for counted := false; !counted && request.Context().Err() == nil; {
				counted = q.recount()
			}
		}
		return testenv.Pass
	})
	return w.via(proxy.Config), q
}

func (q *quota) allow(room int) {
	limit := len(q.w.secretNames("")) + room
	q.mu.Lock()
	q.limit = limit
	q.mu.Unlock()
	testenv.Await(q.w.t, "the quota to take effect", q.recount)
}

// recount reports whether admission goes by the present count.
func (q *quota) recount() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	var list corev1.SecretList
	if q.w.secrets().List(q.w.t.Context(), metav1.ListOptions{}, &list) != nil {
		return false
	}
	path, used := "/api/v1/namespaces/"+q.w.namespace, len(list.Items)
	status := fmt.Sprintf(`{"metadata": {"name": "few"}, "status": {"hard": {"secrets": "%d"}, "used": {"secrets": "%d"}}}`, q.limit, used)
	if _, err := cluster.Call(http.MethodPut, path+"/resourcequotas/few/status", status); err != nil {
		return false
	}
	_, err := cluster.Call(http.MethodPost, path+"/secrets?dryRun=All", `{"metadata": {"name": "probe"}}`)
	return used < q.limit && err == nil || used >= q.limit && strings.Contains(fmt.Sprint(err), "exceeded quota")
}

func TestAtTheQuotaOnSecretsHistoryMakesRoomAndTheRestIsNamed(t *testing.T) {
	w := newWorld(t)
	for _, text := range []string{"one", "two", "three"} {
		w.put(automatic, value(text))
		w.run(0)
	}
	agent, _ := w.underQuota(0)
	w.doctor(0).want("rights", "Warning QuotaExceeded", "ResourceQuota few")

	fresh := agent.named("fresh")
	fresh.put(automatic, marks("a"))
	fresh.run(1)
	fresh.wantStatus(lifecycle.Failed, lifecycle.QuotaExceeded, "few")
	fresh.doctor(1).want("last run", "Failed QuotaExceeded", "few")
	w.wantThings(0)

	w.put("state: {historyLimit: 1}", value("four"))
	agent.run(0)
	plan := w.wantStatus(lifecycle.AwaitingApproval, lifecycle.ApprovalRequired).Plan
	testenv.Equal(t, "the snapshots", len(w.snapshots()), 1)
	agent.approve(plan)
	w.wantStatus(lifecycle.InSync, lifecycle.Applied)
	testenv.Equal(t, "the value", w.output("value"), `"four"`)
}

func (w *world) wantNoRecoveryCopy() {
	w.t.Helper()
	testenv.Lacks(w.t, fmt.Sprint(w.secretNames("")), ".recovery")
}

func TestAStateThatOutgrowsTheQuotaLeavesTheOldOneReadableUntilThereIsRoom(t *testing.T) {
	w := newWorld(t)
	w.put(automatic, value("one"))
	w.run(0)
	person := w.stock(value("one"))
	limited, q := w.underQuota(1)
	agent := limited.startRun("--dir", files{"noise": noise(1100 << 10), "bulky.tf": bulky}.WriteTo(t, t.TempDir()))
	agent.awaitText("the state is not saved yet")
	testenv.Contains(t, agent.text(), "exceeded quota")
	testenv.Lacks(t, fmt.Sprint(w.secretNames("")), ".log.1") // an old log matters less
	testenv.Contains(t, person.run(0, "state", "pull"), `"one"`)
	q.allow(20)
	agent.wantExit(0)
	w.wantStatus(lifecycle.InSync, lifecycle.Applied)
	testenv.Contains(t, person.run(0, "output"), "noise")
	w.wantNoRecoveryCopy()
}

// stalling is the world as an agent sees it whose writes of a state's first Secret hang once stall says so.
func (w *world) stalling(stall func() bool) (agent *world, stalled func() bool) {
	proxy := cluster.Proxy(w.t)
	var reached atomic.Bool
	proxy.Set(func(request *http.Request) testenv.Fault {
		if request.Method != http.MethodPut || !strings.HasSuffix(request.URL.Path, "/secrets/tfstate-default-"+w.name) || !stall() {
			return testenv.Pass
		}
		_, _ = io.Copy(io.Discard, request.Body) // only then does the server notice the client's end
		reached.Store(true)
		<-request.Context().Done()
		return testenv.Cut
	})
	return w.via(proxy.Config), reached.Load
}

func TestAWriteThatWasCutBeforeItsHeadIsAnErrorToTheStockCLIUntilTheNextRun(t *testing.T) {
	w := newWorld(t)
	w.put(automatic, value("one"))
	w.run(0)
	person := w.stock(value("one"))
	const threeSecrets = 2200 << 10
	w.tfagent(0, "state", "push", w.name, w.padded(noise(threeSecrets)))
	lastPart := func() string { return string(w.secret("tfstate-default-net-part-2").Data["tfstate"]) }
	before, next := lastPart(), w.padded(noise(threeSecrets))
	cut, stalled := w.stalling(func() bool { return lastPart() != before })
	writer := cut.start("state", "push", w.name, next)
	testenv.Await(t, "the write of the head", stalled)
	writer.kill()
	person.run(1, "output")
	w.doctor(0).want("state", "Warning Interrupted", "unfinished")

	w.tfagent(0, "unlock", w.name, w.holder())
	w.run(0)
	w.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
	testenv.Equal(t, "that the new state is stored", string(w.stored().JSON) == read(t, next), true)
	testenv.Contains(t, person.run(0, "output"), `"one"`)
	w.wantNoRecoveryCopy()
}

func TestTheJournalDoesNotWaitForAStateThatIsBeingSaved(t *testing.T) {
	w := newWorld(t)
	slow, stalled := w.stalling(func() bool { return len(w.existing()) > 0 })
	liftC := w.order("hold-create-c")
	agent, liftB := slow.midApply("", "hold")
	testenv.Await(t, "the save to hang", stalled)
	liftB()
	testenv.Await(t, "the journal to know of b", func() bool { return len(w.record().InFlight().Entries) == 3 })
	agent.kill()
	liftC()

	w.tfagent(0, "unlock", w.name, w.holder())
	log := w.newPod().run(0)
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted, "it imports trial_thing.a, trial_thing.b; check trial_thing.c")
	testenv.Contains(t, log, w.existing()...)
	w.wantThings(2)
}
