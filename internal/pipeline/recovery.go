package pipeline

import (
	"context"
	"errors"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/runner"
)

// maxRecoveryPlans bounds the plans that are made to find out which imports work.
const maxRecoveryPlans = 24

// recovery is the search for a plan that imports as much as it can of what an apply made and did not store.
type recovery struct {
	plan    func([]runner.Import) (Plan, error)
	plans   int
	dropped []DroppedImport
}

// DroppedImport is a lost resource that a plan does not import.
type DroppedImport struct {
	Address string
	Refusal runner.Refusal
}

// Loss is what an apply has created and the state lacks. Stored are the IDs that the state has, by address.
type Loss struct {
	Entries []lifecycle.Entry
	Stored  map[string]string
}

func (p Prepared) planImporting(ctx context.Context, state State, operation Operation, loss Loss) (Plan, error) {
	if operation.Destroy || operation.RefreshOnly { // the engine imports nothing in those
		loss = Loss{}
	}
	r := recovery{plan: func(imports []runner.Import) (Plan, error) {
		plan, err := p.plan(ctx, state, operation, imports)
		if err != nil || len(imports) == 0 {
			return plan, err
		}
		return p.Inspect(ctx, plan)
	}}
	plan, err := r.search(r.candidates(loss.Entries, loss.Stored, p.Engine))
	plan.Dropped = r.dropped
	return plan, err
}

// objection says why an import is to be dropped, or returns the zero Refusal.
type objection func(runner.Import) runner.Refusal

func final(why string) runner.Refusal { return runner.Refusal{Why: why, Final: true} }

func (r *recovery) drop(address string, refusal runner.Refusal) {
	r.dropped = append(r.dropped, DroppedImport{address, refusal})
}

func (r *recovery) candidates(lost []lifecycle.Entry, stored map[string]string, engine runner.Engine) (imports []runner.Import) {
	for _, entry := range lost {
		switch _, taken := stored[entry.Address]; {
		case !engine.HasImportBlocks():
			r.drop(entry.Address, final(engine.String()+" has no import blocks"))
		case entry.ID == "" || entry.ID == "none": // random_password would take the latter for the password
			r.drop(entry.Address, final("it has no ID"))
		case taken:
			r.drop(entry.Address, final("the state still has the one that it replaced; if that is gone, `state rm` it under `tfagent exec`, and the next plan imports this one"))
		default:
			imports = append(imports, runner.Import{Address: entry.Address, ID: entry.ID})
		}
	}
	return imports
}

// search plans until every import that is left works. Dropping one can spoil another that refers to it.
func (r *recovery) search(imports []runner.Import) (Plan, error) {
	for {
		if r.plans >= maxRecoveryPlans {
			imports = r.without(imports, outOfPlans)
		}
		plan, err := r.try(imports)
		count := len(imports)
		refusal, refused := errors.AsType[*runner.ImportError](err)
		switch {
		case count == 0:
		case refused:
			imports = r.without(imports, reasonsIn(refusal))
		case mayBeAnImport(err):
			if _, err := r.try(nil); err != nil {
				return Plan{}, err
			}
			imports = r.sift(nil, imports, err)
			continue
		case err == nil:
			imports = r.without(imports, objectionsIn(plan.decoded))
		}
		if len(imports) == count {
			for _, each := range imports {
				plan.Recovered = append(plan.Recovered, each.Address)
			}
			return plan, err
		}
	}
}

func (r *recovery) try(imports []runner.Import) (Plan, error) {
	r.plans++
	return r.plan(imports)
}

func (r *recovery) without(imports []runner.Import, against objection) []runner.Import {
	return slices.DeleteFunc(slices.Clone(imports), func(each runner.Import) bool {
		refusal := against(each)
		if refusal.Why != "" {
			r.drop(each.Address, refusal)
		}
		return refusal.Why != ""
	})
}

func mayBeAnImport(err error) bool {
	engine, failed := errors.AsType[*runner.Error](err)
	return failed && (engine.Ending == runner.Failed || engine.Ending == runner.ProviderCrashed)
}

// sift halves suspects, with which a plan has failed with an error that names none of them, and adds to
// good those that are not at fault.
func (r *recovery) sift(good, suspects []runner.Import, failure error) []runner.Import {
	if len(suspects) == 1 {
		r.drop(suspects[0].Address, runner.Refusal{Why: "the plan fails with it (" + failure.Error() + ")"})
		return good
	}
	for half := range slices.Chunk(suspects, (len(suspects)+1)/2) {
		good = r.admit(good, half)
	}
	return good
}

// admit adds to good those of some more imports that a plan succeeds with. It leaves a few plans for search.
func (r *recovery) admit(good, more []runner.Import) []runner.Import {
	if len(more) == 0 || r.plans >= maxRecoveryPlans-3 {
		r.without(more, outOfPlans)
		return good
	}
	_, err := r.try(slices.Concat(good, more))
	refusal, refused := errors.AsType[*runner.ImportError](err)
	if refused {
		if rest := r.without(more, reasonsIn(refusal)); len(rest) < len(more) {
			return r.admit(good, rest)
		}
	}
	if mayBeAnImport(err) {
		return r.sift(good, more, err)
	}
	return slices.Concat(good, more) // any other error comes again in search
}

func outOfPlans(runner.Import) runner.Refusal {
	return runner.Refusal{Why: "too many plans were needed to find the imports that work"}
}

func reasonsIn(refusal *runner.ImportError) objection {
	return func(i runner.Import) runner.Refusal { return refusal.Refused[i.Address] }
}

// objectionsIn judges imports by the plan that has them.
func objectionsIn(plan *tfjson.Plan) objection {
	type identity struct{ resourceType, id string }
	planned, owners := map[string]*tfjson.ResourceChange{}, map[identity][]string{}
	for _, change := range plan.ResourceChanges {
		if change.Mode == tfjson.ManagedResourceMode && change.DeposedKey == "" {
			key := identity{change.Type, idBefore(change)}
			planned[change.Address], owners[key] = change, append(owners[key], change.Address)
		}
	}
	return func(i runner.Import) runner.Refusal {
		change := planned[i.Address]
		switch {
		case change == nil || change.Change.Importing == nil:
			return final("it is not among the resources of this plan")
		case slices.Contains(change.Change.Actions, tfjson.ActionDelete):
			return final("the plan would replace it")
		case idBefore(change) != "" && idBefore(change) != i.ID:
			return final("the provider finds another resource by that ID")
		}
		for _, owner := range owners[identity{change.Type, i.ID}] {
			if owner != i.Address {
				return final(owner + " has the same ID")
			}
		}
		return runner.Refusal{}
	}
}

func idBefore(change *tfjson.ResourceChange) string {
	attributes, _ := change.Change.Before.(map[string]any)
	id, _ := attributes["id"].(string)
	return id
}

// imports returns the IDs that an inspected plan imports, by address.
func (p Plan) imports() map[string]string {
	if p.decoded == nil {
		return nil
	}
	ids := map[string]string{}
	for _, change := range p.decoded.ResourceChanges {
		if change.Change.Importing != nil {
			ids[change.Address] = idBefore(change)
		}
	}
	return ids
}
