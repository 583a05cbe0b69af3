package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/hashicorp/terraform-exec/tfexec"
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfagent/tfagent/internal/engine/diagnose"
)

// Plan is a plan as the engine rendered it.
type Plan struct {
	// HasChanges is true of any plan worth applying, even one that only moves or changes outputs.
	HasChanges bool
	// Text is the rendering, with the values that the engine knows to be sensitive masked.
	Text string
}

// Operation says what kind of plan to make. The zero Operation plans the whole configuration.
type Operation struct {
	Destroy, RefreshOnly bool
	// Targets and Replace are resource addresses, as for -target and -replace.
	Targets, Replace []string
}

// PlanOptions adjust PlanWith.
type PlanOptions struct {
	Operation Operation
	// Unlocked plans without the backend's lock, for a plan that will not be applied.
	Unlocked bool
	// Imports are added to the configuration. A plan with any logs no errors, and fails with an
	// *ImportError if it can tell which are at fault.
	Imports []Import
}

func (o PlanOptions) arguments() []tfexec.PlanOption {
	arguments := []tfexec.PlanOption{tfexec.Destroy(o.Operation.Destroy), tfexec.RefreshOnly(o.Operation.RefreshOnly), tfexec.Lock(!o.Unlocked)}
	for _, address := range o.Operation.Targets {
		arguments = append(arguments, tfexec.Target(address))
	}
	for _, address := range o.Operation.Replace {
		arguments = append(arguments, tfexec.Replace(address))
	}
	return arguments
}

// What the engine prints for each resource while it reads them all is no part of the plan.
var progressLine = regexp.MustCompile(`^\S.*: (Refreshing state\.\.\.|Reading\.\.\.|Still \w+\.\.\.|Read complete after|Preparing import\.\.\.|` +
	`Opening\.\.\.|Open(ing)? complete after|Closing\.\.\.|Clos(e|ing) complete after)`)

// Plan writes a plan to PlanPath, to destroy everything if destroy is set. It logs only diagnostics,
// so that the caller can learn what is secret in the plan before it shows the text.
//
// It asks for text, not JSON: the JSON stream has no rendering, which would take a second start of
// the engine and of every provider.
func (r *Runner) Plan(ctx context.Context, destroy bool) (Plan, error) {
	return r.PlanWith(ctx, PlanOptions{Operation: Operation{Destroy: destroy}})
}

// PlanWith is Plan, for any operation.
func (r *Runner) PlanWith(ctx context.Context, with PlanOptions) (Plan, error) {
	if err := os.RemoveAll(r.PlanPath()); err != nil {
		return Plan{}, err
	}
	options := append(with.arguments(), tfexec.Out(r.PlanPath()))
	for _, file := range r.config.VariableFiles {
		options = append(options, tfexec.VarFile(file))
	}
	imports := importing{imports: with.Imports}
	removeImports, err := imports.write(r.config.Dir)
	if err != nil {
		return Plan{}, err
	}
	defer removeImports()
	var plan Plan
	var text strings.Builder
	err = r.run(ctx, command{
		name: "plan",
		handled: func(report *diagnose.Report) bool {
			imports.blame(report.Errors())
			return len(with.Imports) > 0
		},
		do: func(ctx context.Context) (err error) {
			plan.HasChanges, err = r.tf.Plan(ctx, options...)
			return err
		},
		stdout: func(line string, report *diagnose.Report) {
			if imports.progress(line); (strings.HasPrefix(line, " ") || !progressLine.MatchString(line)) && !report.Stdout(line) {
				text.WriteString(line + "\n")
			}
		},
	})
	if failure, failed := errors.AsType[*Error](err); failed && failure.Ending == Failed && len(imports.refused) > 0 {
		return Plan{}, &ImportError{imports.refused}
	} else if err != nil {
		return Plan{}, err
	}
	// The library takes any exit status 2 for "changes", and that is also how a Go program panics.
	if _, err := os.Stat(r.PlanPath()); err != nil {
		return Plan{}, &Error{Ending: Crashed, message: fmt.Sprintf("%s ended without writing a plan", r.config.Engine.Name)}
	}
	plan.Text = strings.Trim(text.String(), "\n")
	return plan, nil
}

// Inspect returns the JSON form of the plan at PlanPath, decoded and as the engine printed it. It has
// sensitive values in the clear.
func (r *Runner) Inspect(ctx context.Context) (plan *tfjson.Plan, printed string, err error) {
	err = r.run(ctx, command{
		name: "show",
		do: func(ctx context.Context) (err error) {
			plan, err = r.tf.ShowPlanFile(ctx, r.PlanPath(), tfexec.JSONNumber(true))
			return err
		},
		stdout: func(line string, _ *diagnose.Report) { printed += line },
	})
	return plan, printed, err
}
