package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/gz"
)

// killHaving kills an apply that is held at the create of a thing, once its journal has so many finished resources.
// The stored state is put back to an empty one, as OpenTofu leaves it by itself.
func (w *world) killHaving(finished int, heldAt string) {
	w.t.Helper()
	lift := w.order("hold-create-" + heldAt)
	defer lift()
	agent := w.newPod().startRun()
	w.awaitHeld("create-" + heldAt)
	testenv.Await(w.t, "the journal", func() bool {
		entries := w.record().InFlight().Entries
		return len(entries) == finished+1 && slices.ContainsFunc(entries, func(e lifecycle.Entry) bool { return !e.Finished && strings.HasSuffix(e.Address, "."+heldAt) })
	})
	agent.kill()
	w.tfagent(0, "unlock", w.name, w.holder())
	if state := w.stored(); w.resources() != "" {
		w.answering(fmt.Sprintf(`{"version":4,"serial":%d,"lineage":%q,"resources":[]}`, state.Serial+1, state.Lineage), "state", "push", w.name, "-").wantExit(0)
	}
}

// savedFiles lists the files of the saved plan's bundle whose names hold any of some texts.
func (w *world) savedFiles(texts ...string) (found []string) {
	data, _, err := gz.Chunks{w.secret("tfagent-" + w.name + ".plan").Data["data"]}.Decompress(1 << 30)
	testenv.Must(w.t, err)
	archive := tar.NewReader(bytes.NewReader(data))
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(header.Name, text) }) {
			found = append(found, filepath.Base(header.Name))
		}
	}
	return found
}

func TestOneApprovalImportsWhatAKillLostEvenAfterASecondKill(t *testing.T) {
	t.Parallel()
	w := newWorldWith(t, testenv.OpenTofu)
	w.put(automatic+"interruptionPolicy: Continue\n", things("a", "b", "c", "d"))
	w.killHaving(2, "c")
	w.run(0)
	waiting := w.wantStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted, "+2 ~0 -0, 2 imported", "it imports trial_thing.a, trial_thing.b; check trial_thing.c")
	w.annotate("approve", waiting.Plan)
	w.killHaving(3, "d")

	w.run(0)
	w.annotate("approve", w.wantStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted, "+1 ~0 -0, 3 imported").Plan)
	testenv.Equal(t, "the files of ours in the saved plan's source", fmt.Sprint(w.savedFiles("main.tf", "imports")), "[main.tf]")
	w.newPod().run(0)
	w.wantStatus(lifecycle.InSync, lifecycle.Applied)
	w.wantAllRecorded(4)
	w.run(0)
	testenv.Equal(t, "the message", w.wantStatus(lifecycle.InSync, lifecycle.NoChanges).Outcome().Warns(), false)
}

const lostAndKept = `
resource "random_pet" "unsupported" {}
resource "random_password" "nameless" { length = 4 }
resource "terraform_data" "replaced" { triggers_replace = "x" }
resource "trial_thing" "keyed" {
  for_each = toset(["k \"$${x}"])
  name     = "keyed"
}
resource "trial_thing" "written" { name = "written" }
resource "trial_thing" "deleted" { name = "deleted" }
resource "trial_thing" "unreadable" { name = "unreadable" }
resource "trial_thing" "last" {
  name       = "last"
  depends_on = [random_pet.unsupported, random_password.nameless, terraform_data.replaced, trial_thing.keyed, trial_thing.written, trial_thing.deleted, trial_thing.unreadable]
}
`

func TestAnImportThatCannotBeMadeIsDroppedAndNamed(t *testing.T) {
	onEngines(t, []testenv.Engine{testenv.Terraform, testenv.OpenTofu, testenv.Terraform1_5}, func(t *testing.T, w *world) {
		w.put(automatic, trialProvider+lostAndKept+`resource "terraform_data" "removed" {}`)
		w.killHaving(8, "last")
		idOf := func(name string) string {
			return w.existing()[slices.IndexFunc(w.existing(), func(id string) bool { return strings.HasPrefix(id, "thing-"+name) })]
		}
		testenv.Must(t, os.Remove(filepath.Join(w.cloud, idOf("deleted"))))
		lift := w.order("panic-read-unreadable")
		w.put(automatic, trialProvider+lostAndKept, files{"import.tf": fmt.Sprintf("import {\n to = trial_thing.written\n id = %q\n}\n", idOf("written"))})

		log := w.run(0)
		for address, why := range map[string]string{
			"random_pet.unsupported": "", "random_password.nameless": "it has no ID", "terraform_data.replaced": "the plan would replace it",
			"trial_thing.written": "has an import block for it already", "trial_thing.deleted": "", "trial_thing.unreadable": "", "terraform_data.removed": "does not exist",
		} {
			_, line, _ := strings.Cut(log, "is not imported resource="+address+" ")
			line, _, _ = strings.Cut(line, "\n")
			testenv.Contains(t, line, "why=", why)
		}
		testenv.Lacks(t, log, "Error:")
		waiting := w.wantStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted, "+6 ~0 -0, 2 imported", "tfagent adds no import of random_password.nameless, since it has no ID")
		lift()
		testenv.Must(t, os.Remove(filepath.Join(w.cloud, idOf("unreadable"))))
		w.annotate("approve", waiting.Plan)
		w.run(0)
		w.wantStatus(lifecycle.InSync, lifecycle.Applied)
		var recorded []string
		for _, id := range w.content().IDs() {
			if strings.HasPrefix(id, "thing-") {
				recorded = append(recorded, id)
			}
		}
		testenv.Equal(t, "the things in the state", fmt.Sprint(slices.Sorted(slices.Values(recorded))), fmt.Sprint(w.existing()))
	})
}

func TestAPartialApplyThatFailsForgetsNothingThatWasLost(t *testing.T) {
	t.Parallel()
	w := newWorldWith(t, testenv.OpenTofu)
	w.put(automatic, things("a", "b"))
	w.killHaving(1, "b")
	w.put(automatic, things("a", "b")+`resource "trial_thing" "z" { name = "z" }`)
	lift := w.order("reject-z")
	w.annotate("one-off", `{"id": "1", "targets": ["trial_thing.z"]}`)
	w.run(0)
	w.annotate("approve", w.wantStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted, "it does not import trial_thing.a").Plan)
	w.run(1)
	lift()
	w.run(0)
	w.wantStatus(lifecycle.AwaitingApproval, lifecycle.Interrupted, "it imports trial_thing.a")
}
