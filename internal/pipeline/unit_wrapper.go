package pipeline

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/engine/cliargs"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/pipeline/terragrunt"
	"github.com/tfagent/tfagent/runner"
)

// arguments are those that Terragrunt is started with.
func (p Purpose) arguments() []string {
	if p.Command == "plan" && p.Destroy {
		return []string{"plan", "-destroy"}
	}
	return strings.Fields(p.Command)
}

// unitWrapper is Terragrunt as a wrapper. Before each command of the engine it runs the unit's hooks and
// provides the environment. Afterwards Terragrunt is told the result.
type unitWrapper struct {
	tool    terragrunt.Tool
	unit    *unit
	console Console
	// session is the one that waits for a command, or nil. env is that of the latest.
	session *terragrunt.Session
	env     []string
	// planned are the variables that the plan was made with, and destroys is set for a destroy plan.
	planned  []string
	destroys bool
}

// wrap makes Terragrunt the run's wrapper, and has it wait for the command that the Spec is for.
func (p *Pipeline) wrap(ctx context.Context, u *unit, from Source, console Console) (*terragrunt.Session, error) {
	tool, err := p.tool(u, from, console)
	if err != nil {
		return nil, err
	}
	w := &unitWrapper{tool: tool, unit: u, console: console}
	p.wrapper = w
	purpose := from.Spec.Purpose
	// A hook may print an input, and only the module says which are secret. So none runs until that has been read.
	if purpose.Command == "" || purpose.Command != "validate" && len(u.config.Commands) > 0 {
		purpose = Purpose{Command: u.config.IdleCommand}
	}
	err = w.await(ctx, purpose.arguments()...)
	return w.session, err
}

func (w *unitWrapper) wrapped(from Source) Source { return from.withEnv(w.env) }

// await has Terragrunt wait for a command, unless it does already.
func (w *unitWrapper) await(ctx context.Context, command ...string) (err error) {
	if w.session != nil && slices.Equal(w.session.Command, command) {
		return nil
	}
	w.abort()
	if w.session, err = w.tool.Start(ctx, command...); err != nil {
		return asInvalidUnit(err)
	}
	w.env = w.session.Env
	w.console.Redactor.Add(inputs.SecretsInEnv(w.env)...)
	given, wrapped := flagsOf(w.tool.Env), flagsOf(w.env)
	if given.Partial != wrapped.Partial || len(given.Replace) != len(wrapped.Replace) {
		return lifecycle.Fail(lifecycle.InvalidSpec, "extra_arguments limit the plan or replace a resource: remove that, and ask for it with `tfagent plan --target` or `--replace`")
	}
	if err := runner.CheckEnv(w.env); err != nil {
		return lifecycle.Fail(lifecycle.InvalidSpec, "with the unit's extra_arguments, %w", err)
	}
	return nil
}

func (w *unitWrapper) abort() {
	if w.session != nil {
		w.session.Abort()
		w.session = nil
	}
}

func (w *unitWrapper) finish(failure error) error {
	if w.session == nil {
		return nil
	}
	text := ""
	if failure != nil {
		text = w.console.Redactor.Text(failure.Error())
	}
	err := w.session.Finish(text)
	w.session = nil
	if _, isItsOwn := errors.AsType[*terragrunt.Error](err); isItsOwn {
		return &lifecycle.Failure{Reason: lifecycle.HookFailed, Err: err}
	}
	return err
}

func (w *unitWrapper) beforePlan(ctx context.Context, p Prepared, operation Operation) error {
	if err := w.await(ctx, Purpose{Command: "plan", Destroy: operation.Destroy}.arguments()...); err != nil {
		return err
	}
	if w.planned = nil; len(w.unit.config.Commands) == 0 {
		w.session.Dismiss()
	}
	for _, entry := range w.env {
		name, _, _ := strings.Cut(strings.TrimPrefix(entry, "TF_VAR_"), "=")
		if declared, isDeclared := p.Config.tree.module.Variables[name]; strings.HasPrefix(entry, "TF_VAR_") && isDeclared && !declared.Ephemeral {
			w.planned = append(w.planned, entry)
		}
	}
	flags := cliargs.In(w.env, cliargs.Variable("plan")).Only("var", "var-file")
	w.planned = append(w.planned, cliargs.Variable("plan")+"="+strings.ReplaceAll(flags.String(), w.tool.Tree, treeMark))
	return p.useEnv(w.env)
}

func (w *unitWrapper) beforeExec(ctx context.Context, p Prepared, command string) error {
	if err := w.await(ctx, strings.Fields(command)...); err != nil {
		return err
	}
	return p.useEnv(w.env)
}

// treeMark stands in a saved plan's flags for the work folder, which another pod may have elsewhere.
const treeMark = "\x01tree"

// withPlanned returns an environment with the variables that the plan was made with. Terragrunt may
// evaluate them otherwise each time, and the engine refuses a saved plan whose variables have changed.
func (w *unitWrapper) withPlanned(env []string) []string {
	env = slices.Clone(env)
	for _, entry := range w.planned {
		if text, isFlags := strings.CutPrefix(entry, cliargs.Variable("plan")+"="); isFlags {
			apply := cliargs.Variable("apply")
			entry = apply + "=" + cliargs.In(env, apply).Without("var", "var-file").String() + " " + strings.ReplaceAll(text, treeMark, w.tool.Tree)
		}
		env = append(env, entry)
	}
	return env
}

func plannedPath(private string) string { return filepath.Join(private, "planned-variables") }

func (w *unitWrapper) save(private string) (paths []string, err error) {
	return []string{plannedPath(private)}, os.WriteFile(plannedPath(private), []byte(strings.Join(w.planned, "\x00")), 0o600)
}

func (w *unitWrapper) restore(private string, env []string) []string {
	if saved, err := os.ReadFile(plannedPath(private)); err == nil { // an encrypted plan comes without them
		w.planned = strings.Split(string(saved), "\x00")
	}
	return w.withPlanned(env)
}

func (*unitWrapper) precedesApply() bool { return true }

func (w *unitWrapper) beforeApply(ctx context.Context, p Prepared, operation Operation) error {
	command := []string{"apply", p.Runner.PlanPath()}
	if operation.Destroy { // it has hooks of its own
		command = []string{"destroy"}
	}
	if err := w.await(ctx, command...); err != nil {
		return err
	}
	if w.destroys = operation.Destroy; w.session.Root != p.Config.tree.root {
		return lifecycle.Fail(lifecycle.InvalidSpec, "the unit's terraform.source differs between plan and apply: make it the same")
	}
	return p.useEnv(w.withPlanned(w.env))
}

// afterApply ends Terragrunt, unless its after hooks are left for Check.
func (w *unitWrapper) afterApply(failure error) {
	if failure == nil && w.hasChecks() && !w.destroys {
		return
	}
	if err := w.finish(failure); err != nil {
		w.console.Log.Warn("the apply has succeeded, and Terragrunt has failed afterwards", "error", err)
	}
}

func (w *unitWrapper) hasChecks() bool { return w.unit.config.HooksAfterApply }

// check runs the after hooks of an apply. If that was an earlier run's, Terragrunt is told at once that it has succeeded.
func (w *unitWrapper) check(ctx context.Context) error {
	if !w.hasChecks() {
		return nil
	}
	if w.session == nil || w.session.Command[0] != "apply" {
		if err := w.await(ctx, "apply"); err != nil {
			return err
		}
	}
	return w.finish(nil)
}
