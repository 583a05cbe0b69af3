package simulation

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

// movesInTheManual reads the table whose first column is a stage, and whose last is those that can follow it.
func movesInTheManual(t *testing.T) map[move]bool {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "architecture.md"))
	testenv.Must(t, err)
	_, table, _ := strings.Cut(string(manual), "| Stage |")
	table, _, _ = strings.Cut(table, "\n\n")
	moves := map[move]bool{}
	for _, row := range strings.Split(table, "\n")[2:] {
		cells := strings.Split(strings.Trim(row, "| "), " | ")
		for to := range strings.SplitSeq(cells[len(cells)-1], ", ") {
			moves[move{lifecycle.Stage(cells[0]), lifecycle.Stage(to)}] = true
		}
	}
	return moves
}

func TestTheManualListsExactlyTheMovesThatHappen(t *testing.T) {
	listed := movesInTheManual(t)
	covered, _ := simulated()
	for m := range covered.moves {
		if !listed[m] {
			t.Errorf("the manual lacks the move from %s to %s", m.from, m.to)
		}
	}
	for m := range listed {
		if covered.moves[m] == 0 && *histories >= fullSweep {
			t.Errorf("no history moves from %s to %s", m.from, m.to)
		}
	}
}

// Without this, a model whose agents got nowhere would keep every invariant.
func TestTheHistoriesGetSomewhere(t *testing.T) {
	covered, _ := simulated()
	if covered.applies < *histories || covered.approvedApplies < *histories/4 {
		t.Errorf("%d histories have only %d applies, %d of them approved", *histories, covered.applies, covered.approvedApplies)
	}
	for _, reason := range []lifecycle.Reason{
		lifecycle.Cancelled, lifecycle.Superseded, lifecycle.PlanStale, lifecycle.OutsideWindow, lifecycle.DependencyNotReady, lifecycle.RolloutPending,
		lifecycle.Interrupted, lifecycle.RecordLost, lifecycle.StateDamaged, lifecycle.StateUnsaved, lifecycle.JobPending, lifecycle.JobFailed,
		lifecycle.Rejected, lifecycle.PartiallyApplied, lifecycle.RetryLimitReached, lifecycle.StateEdited, lifecycle.PossibleRename, lifecycle.DeletionPending,
		lifecycle.StateMissing, lifecycle.StateRestored,
	} {
		if covered.reasons[reason] == 0 {
			t.Errorf("no history reaches %s", reason)
		}
	}
}
