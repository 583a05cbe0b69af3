package pipeline

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/runner"
)

// The ways in which an import can go.
const (
	works = iota
	isRefused
	failsUnnamed
	isReplaced
)

// planOf stands for an engine in which each import goes as fates says. It refuses one at a time.
func planOf(fates map[string]int, imports []runner.Import) (Plan, error) {
	decoded := &tfjson.Plan{}
	for _, each := range imports {
		change := &tfjson.Change{Importing: &tfjson.Importing{}, Before: map[string]any{"id": each.ID}}
		switch fates[each.Address] {
		case isRefused:
			return Plan{}, &runner.ImportError{Refused: map[string]runner.Refusal{each.Address: final("no")}}
		case failsUnnamed:
			return Plan{}, &runner.Error{}
		case isReplaced:
			change.Actions = tfjson.Actions{tfjson.ActionDelete, tfjson.ActionCreate}
		}
		decoded.ResourceChanges = append(decoded.ResourceChanges, &tfjson.ResourceChange{Address: each.Address, Mode: tfjson.ManagedResourceMode, Change: change})
	}
	return Plan{decoded: decoded}, nil
}

func TestEveryLostResourceIsImportedOrNamedInFewPlans(t *testing.T) {
	for seed := range uint64(500) {
		random, fates := rand.New(rand.NewPCG(seed, 0)), map[string]int{}
		var imports []runner.Import
		for i := range 1 + random.IntN(30) {
			imports = append(imports, runner.Import{Address: fmt.Sprint("thing.r", i), ID: fmt.Sprint(i)})
		}
		faults := random.IntN(12)
		for range faults {
			fates[imports[random.IntN(len(imports))].Address] = 1 + random.IntN(3)
		}
		r := recovery{plan: func(imports []runner.Import) (Plan, error) { return planOf(fates, imports) }}
		plan, err := r.search(imports)
		testenv.Must(t, err)
		for _, each := range imports {
			imported := slices.Contains(plan.Recovered, each.Address)
			named := slices.ContainsFunc(r.dropped, func(d DroppedImport) bool { return d.Address == each.Address })
			if imported == named || imported && fates[each.Address] != works || named && fates[each.Address] == works && faults <= 1 {
				t.Fatalf("seed %d: %s is imported: %t, and named: %t", seed, each.Address, imported, named)
			}
		}
		testenv.Equal(t, "the imports in the plan", len(plan.imports()), len(plan.Recovered))
		testenv.Equal(t, "that the plans are few", r.plans <= maxRecoveryPlans+2, true)
	}
}

func TestWhatCannotBeImportedIsNotTried(t *testing.T) {
	lost := []lifecycle.Entry{{Address: "a.fine", ID: "1"}, {Address: "a.nameless"}, {Address: "a.replaced", ID: "2"}}
	var r recovery
	testenv.Equal(t, "the imports", fmt.Sprint(r.candidates(lost, map[string]string{"a.replaced": "0"}, runner.Engine{Version: "1.5.0"})), "[{a.fine 1}]")
	testenv.Contains(t, fmt.Sprint(r.dropped), "{a.nameless {it has no ID true}}", "{a.replaced {the state still has the one that it replaced")
	testenv.Equal(t, "those of an old engine", len(r.candidates(lost[:1], nil, runner.Engine{Name: "Terraform", Version: "1.4.7"})), 0)
	testenv.Contains(t, fmt.Sprint(r.dropped), "{a.fine {Terraform 1.4.7 has no import blocks true}}")
}

func TestAResourceThatIsManagedUnderAnotherAddressIsNotImportedTwice(t *testing.T) {
	imports := []runner.Import{{Address: "thing.old", ID: "1"}, {Address: "thing.new", ID: "1"}}
	plan, _ := planOf(nil, imports)
	testenv.Equal(t, "the objection", objectionsIn(plan.decoded)(imports[0]).Why, "thing.new has the same ID")
}

func TestOnlyADropThatMayPassHoldsAPlanUnderContinue(t *testing.T) {
	for _, isFinal := range []bool{true, false} {
		plan := Plan{Dropped: []DroppedImport{{"a.b", runner.Refusal{Why: "no", Final: isFinal}}}}
		testenv.Equal(t, "that it is held", plan.Proposal(nil).Recovers, !isFinal)
	}
}
