package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfagent/tfagent/internal/engine/cliargs"
	"github.com/tfagent/tfagent/internal/engine/providers"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/workdir"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/internal/tf/changes"
	"github.com/tfagent/tfagent/runner"
)

// Operation says what kind of plan to make. The zero Operation plans the whole configuration.
type Operation = runner.Operation

// Plan is the plan file in the work folder, as far as it has been read. None of it is redacted.
type Plan struct {
	HasChanges bool
	// Operation is what it was made for.
	Operation Operation
	// Text is the engine's rendering. A restored plan has none.
	Text    string
	Summary changes.Summary
	// Plain is set if the text says all that there is to know, so that Inspect can be spared.
	Plain bool
	// Warnings are the engine's, with the checks that have failed.
	Warnings []string
	Reports  changes.Reports
	// Recovered are the lost resources that it imports, and Dropped are those that it cannot.
	Recovered []string
	Dropped   []DroppedImport
	// JSON is the plan as `show -json` printed it, once it is inspected.
	JSON    string
	decoded *tfjson.Plan
}

// Plan makes a plan against a state that is attached, with all that comes before and after that. In a
// folder that holds a saved plan, it only reads that.
func (p Prepared) Plan(ctx context.Context, state State, operation Operation) (Plan, error) {
	return p.PlanRecovering(ctx, state, operation, Loss{})
}

// PlanRecovering is Plan, with an import of each lost resource that can be imported as it is.
func (p Prepared) PlanRecovering(ctx context.Context, state State, operation Operation, loss Loss) (Plan, error) {
	if p.Restored {
		plan, err := p.Inspect(ctx, Plan{HasChanges: true, Operation: operation})
		if err != nil {
			return plan, err
		}
		return p.share(ctx, plan)
	}
	if err := p.wrapper.beforePlan(ctx, p, operation); err != nil {
		return Plan{}, err
	}
	built, err := p.build(ctx, operation)
	if err != nil {
		return Plan{}, err
	}
	plan, err := p.planImporting(ctx, state, operation, loss)
	if plan.Reports, err = built, cmp.Or(err, p.wrapper.finish(err)); err != nil {
		return plan, err
	}
	return p.review(ctx, plan)
}

func (p Prepared) plan(ctx context.Context, state State, operation Operation, imports []runner.Import) (Plan, error) {
	if err := checkDestroyFlags(p.Config.Source.Env); err != nil && operation.Destroy {
		return Plan{}, err
	}
	options := runner.PlanOptions{Operation: operation, Unlocked: state.ReadOnly(), Imports: imports}
	made, err := p.Runner.PlanWith(ctx, options)
	plan, again := Plan{Operation: operation, Warnings: p.Runner.Warnings()}, false
	if again, err = p.initAfter(ctx, err); again {
		made, err = p.Runner.PlanWith(ctx, options)
		plan.Warnings = p.Runner.Warnings()
	}
	if err != nil {
		return plan, err
	}
	if made.HasChanges {
		summary, understood := changes.OfText(made.Text)
		// Only the JSON plan has the sensitive values to redact, and the encoded ones to show.
		hidesValues := strings.Contains(made.Text, "sensitive") || changes.MayHoldEncoded(made.Text)
		plan.HasChanges, plan.Text, plan.Summary, plan.Plain = true, made.Text, summary, understood && !hidesValues
	}
	if len(operation.Targets)+len(operation.Replace) == 0 {
		return plan, nil
	}
	return p.checkAddresses(ctx, plan)
}

func (p Prepared) checkAddresses(ctx context.Context, plan Plan) (Plan, error) {
	plan, err := p.Inspect(ctx, plan)
	if err != nil {
		return plan, err
	}
	if unmatched := changes.Unmatched(plan.decoded, plan.Operation.Targets, plan.Operation.Replace); len(unmatched) > 0 {
		return Plan{}, lifecycle.Fail(lifecycle.InvalidRequest, "nothing matches %s: a target must be in the configuration or the state, "+
			"and what is to be replaced must be one instance that is in both and within the targets; `state list` under `tfagent exec` lists them", lifecycle.Some(unmatched))
	}
	return plan, nil
}

// flagsOf finds the flags in TF_CLI_ARGS* that make every plan an unusual one.
func flagsOf(env []string) (found lifecycle.Flags) {
	flags := cliargs.Of(env, "plan")
	found.Partial = len(flags.Only("target", "target-file", "exclude", "exclude-file")) > 0 || isOn(flags, "refresh-only") || isOn(flags, "destroy")
	for _, flag := range flags.Only("replace") {
		found.Replace = append(found.Replace, flag.Value)
	}
	return found
}

func isOn(flags cliargs.Flags, name string) bool {
	flag, given := flags.Last(name)
	return given && flag.On()
}

// checkDestroyFlags refuses a flag that only the destroy command would get. tfagent never runs that.
func checkDestroyFlags(env []string) error {
	effective := append(cliargs.Of(env, "plan"), cliargs.Of(env, "apply")...)
	for _, flag := range cliargs.In(env, cliargs.Variable("destroy")).Without("auto-approve", "input", "no-color", "compact-warnings") {
		if !slices.Contains(effective, flag) {
			return lifecycle.Fail(lifecycle.InvalidSpec, "the variable %s holds -%s, and tfagent destroys with `plan -destroy` and `apply`: remove it, or move it to %s or %s for this run",
				cliargs.Variable("destroy"), flag.Name, cliargs.Variable("plan"), cliargs.Variable("apply"))
		}
	}
	return nil
}

// Inspect reads the plan file whole, which takes another start of the engine and its providers unless it
// was saved with its JSON form.
func (p Prepared) Inspect(ctx context.Context, plan Plan) (_ Plan, err error) {
	if plan.decoded != nil {
		return plan, nil
	}
	if plan.decoded, plan.JSON = p.savedJSON(); plan.decoded == nil {
		if plan.decoded, plan.JSON, err = p.show(ctx); err != nil {
			return Plan{}, err
		}
	}
	for _, value := range changes.SensitiveValues(plan.decoded) {
		p.Console.Redactor.Add(redact.Leaves(value)...)
	}
	summarise := changes.Of
	if plan.Operation.RefreshOnly || isOn(cliargs.Of(p.Config.Source.Env, "plan"), "refresh-only") {
		summarise = changes.OfRefresh
	}
	plan.Summary = summarise(plan.decoded)
	return plan, nil
}

func (p Prepared) show(ctx context.Context) (decoded *tfjson.Plan, printed string, err error) {
	if p.Restored { // no plan has checked the providers
		return p.Runner.Inspect(ctx)
	}
	err = providers.Unhashed(p.Root(), filepath.Join(p.private(), providers.LockFile), func() (err error) {
		decoded, printed, err = p.Runner.Inspect(ctx)
		return err
	})
	return decoded, printed, err
}

func (p Prepared) jsonPath() string { return p.Runner.PlanPath() + ".json" }

// savedJSON returns nil if the saved plan came without it.
func (p Prepared) savedJSON() (*tfjson.Plan, string) {
	data, err := os.ReadFile(p.jsonPath())
	decoded := &tfjson.Plan{}
	if decoded.UseJSONNumber(true); !p.Restored || err != nil || decoded.UnmarshalJSON(data) != nil {
		return nil, ""
	}
	return decoded, string(data)
}

// ChangedOutputs names the outputs that an inspected plan would change, add or remove.
func (p Plan) ChangedOutputs() (names []string) {
	if p.decoded == nil {
		return nil
	}
	for name, change := range p.decoded.OutputChanges {
		if !change.Actions.NoOp() {
			names = append(names, name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

// Proposal describes the plan to the state machine.
func (p Plan) Proposal(redactor *redact.Redactor) lifecycle.Proposal {
	proposal := lifecycle.Proposal{Counts: p.Summary.Counts, Digest: p.Summary.Digest, Fingerprint: p.Summary.Digest}
	proposal.Imports, proposal.Recovers = p.imports(), len(p.Recovered) > 0 || slices.ContainsFunc(p.Dropped, func(d DroppedImport) bool { return !d.Refusal.Final })
	if p.Plain { // it may or may not have been inspected
		proposal.Fingerprint = digest.Text(p.Text)
	}
	for _, address := range p.Summary.Drifted() {
		proposal.Drifted = append(proposal.Drifted, redactor.Text(address))
	}
	const shown = 5
	for _, resource := range p.Summary.Resources[:min(len(p.Summary.Resources), shown)] {
		proposal.Resources = append(proposal.Resources, resource.Action+" "+logs.Line(redactor.Text(resource.Address), 200))
	}
	if more := len(p.Summary.Resources) - shown; more > 0 {
		proposal.Resources = append(proposal.Resources, fmt.Sprintf("and %d more", more))
	}
	return proposal
}

// Diff returns the plan in a form that is safe to show.
func (p Plan) Diff(run int, redactor *redact.Redactor) changes.Diff {
	diff := changes.NewDiff(run, p.Text, p.Summary, p.decoded, redactor)
	diff.Reports = p.Reports
	for _, warning := range p.Warnings {
		diff.Warnings = append(diff.Warnings, redactor.Text(warning))
	}
	return diff
}

// Pack returns all that another pod needs to apply exactly this plan. tree is set if the plan works
// only in a work folder of that path.
func (p Prepared) Pack(plan Plan) (chunks gz.Chunks, tree string, err error) {
	bundle := workdir.Bundle{Root: p.Config.tree.root, Generated: p.Config.tree.generated.top, Whole: []string{"."}, Private: []string{p.Runner.PlanPath()}}
	if p.Config.Source.remote != nil || bundle.Generated != "" {
		bundle.Whole = p.Config.tree.module.ModuleDirs // the source supplies the rest of a large repository
	}
	if _, err := os.Stat(p.SeedPath()); err == nil {
		bundle.Private = append(bundle.Private, p.SeedPath())
	}
	if !p.Encrypts() { // they would undo that
		variables, err := p.wrapper.save(p.private())
		if bundle.Private = append(bundle.Private, variables...); err != nil {
			return nil, "", err
		}
	}
	if strings.Contains(plan.Text, p.Dir.Tree()) {
		tree = p.Dir.Tree()
	}
	// The JSON form would undo the engine's encryption, and is not worth a plan's failing to fit.
	if plan.JSON != "" && !p.Encrypts() && os.WriteFile(p.jsonPath(), []byte(plan.JSON), 0o600) == nil {
		withJSON := bundle
		withJSON.Private = append(slices.Clip(bundle.Private), p.jsonPath())
		if chunks, err = p.Dir.Pack(withJSON); !errors.Is(err, workdir.ErrBundleTooLarge) {
			return chunks, tree, err
		}
	}
	chunks, err = p.Dir.Pack(bundle)
	return chunks, tree, err
}
