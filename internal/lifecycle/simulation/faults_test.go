package simulation

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

// replacement changes a piece of a file of lifecycle, for one build.
type replacement struct{ file, old, new string }

// The first seven of these faults have been in a release.
func TestTheSimulationCatchesFaultsThatArePutBack(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles the state machine once for each fault")
	}
	for _, fault := range []struct {
		name, invariant string
		replacements    []replacement
	}{
		{"a withdrawn destroy keeps its approved plan", withdrawal, []replacement{
			{"withdraw.go", `case r.Destroying() && (r.asks(seen, Plan) || r.asks(seen, Run) || r.asks(seen, OneOff) && seen.OneOff.Problem == ""):`, "case r.Destroying() && r.asks(seen, Plan) && !r.approved():"},
			{"record.go", "r.goal, r.plan, r.operation = to, nil, Operation{}", "r.goal = to"},
		}},
		{"a cancel misses a run that has crashed", withdrawal, []replacement{
			{"withdraw.go", "case r.Unfinished() && (r.isLatestWork(number) || r.hasPlanOf(number)):", "case false:"},
		}},
		{"an apply goes by the settings that its run started with", consent, []replacement{
			{"apply.go", "\tif cause := a.record.StopCause(fresh);", "\tfresh.Observed, fresh.Problem = a.seen.Observed, nil\n\tif cause := a.record.StopCause(fresh);"},
		}},
		{"an approved plan ignores files outside its module", consent, []replacement{
			{"plan.go", "return b.Inputs == current.Inputs && !differs(b.Reach, current.Reach)", "return b.Inputs == current.Inputs"},
		}},
		{"an approval that was held is not checked again", consent, []replacement{
			{"plan.go", "\tif !a.record.approved() {\n\t\treturn\n", "\tif !a.record.approved() || a.request.Trigger != ByApproval {\n\t\treturn\n"},
		}},
		{"a lost record is taken for a new workspace", lostMemory, []replacement{
			{"lost.go", "r.review, r.custody.rebuilt = RecordLost, now", "r.custody.rebuilt = now"},
		}},
		{"an empty plan forgets what a cut-off apply made", nothingForgot, []replacement{
			{"run.go", "nil, r.apply.orphans(),", "nil, lastApply{},"},
		}},
		{"a partial plan earns InSync", earned, []replacement{
			{"apply.go", "if a.appliesPart = a.partial();", "if a.appliesPart = false;"},
		}},
		{"a commit that changes the inputs is passed over", earned, []replacement{
			{"scope.go", "seen.Poll.Inputs != scope.Digest", "seen.Poll.Inputs == scope.Whole"},
		}},
		{"a rejection is forgotten", withdrawal, []replacement{
			{"plan.go", "if !r.rejection.Inputs.sameInputs(a.basis) {", "if true {"},
		}},
		{"a state edit asks for no review", consent, []replacement{
			{"edit.go", "r.review = StateEdited", "r.review += \"\""},
		}},
		{"an apply forgets what it imports", nothingForgot, []replacement{
			{"apply.go", ", Entries: a.inherited()}", "}"},
		}},
		{"an empty plan skips the smoke test", earned, []replacement{
			{"check.go", "return a.record.Partial() &&", "return false &&"},
		}},
		{"a new cluster asks no backup", lostMemory, []replacement{
			{"verdict.go", "Unrestored: a.unrestored,", ""},
		}},
		{"a deletion has no doubts", consent, []replacement{
			{"verdict.go", "consent.Doubt = r.doubtOfDeletion()", ""},
		}},
	} {
		t.Run(fault.name, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), "go", "test", "-race=false", "-vet=off", "-overlay", overlay(t, fault.replacements), ".",
				"-run", "^TestNoHistoryBreaksAnInvariant$", "-until", fault.invariant, "-histories", strconv.Itoa(fullSweep))
			output, err := command.CombinedOutput()
			if err == nil {
				t.Fatal("no history breaks an invariant")
			}
			testenv.Contains(t, string(output), "broken: "+fault.invariant, "-seed ")
			t.Logf("%s", output)
		})
	}
}

// overlay writes the file that has the go command build with some replacements.
func overlay(t *testing.T, replacements []replacement) string {
	dir, replaced := t.TempDir(), map[string]string{}
	for _, r := range replacements {
		original := filepath.Join(testenv.Root(), "internal", "lifecycle", r.file)
		text, err := os.ReadFile(original)
		testenv.Must(t, err)
		testenv.Equal(t, "how often "+r.file+" holds "+r.old, strings.Count(string(text), r.old), 1)
		testenv.Files{r.file: strings.Replace(string(text), r.old, r.new, 1)}.WriteTo(t, dir)
		replaced[original] = filepath.Join(dir, r.file)
	}
	text, err := json.Marshal(struct{ Replace map[string]string }{replaced})
	testenv.Must(t, err)
	return filepath.Join(testenv.Files{"overlay.json": string(text)}.WriteTo(t, dir), "overlay.json")
}
