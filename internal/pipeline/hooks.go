package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/hook"
	"github.com/tfagent/tfagent/internal/pipeline/workdir"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/tf/changes"
	"github.com/tfagent/tfagent/workspace"
)

const (
	// maxSummary is how much of a hook's summary is kept, and maxSummaryRead how much is read and redacted for that.
	maxSummary, maxSummaryRead = 16 << 10, 1 << 20
	// maxFailure keeps the last line of a hook's output from filling the status.
	maxFailure = 600
)

// hooks runs a workspace's hooks in its root module.
type hooks struct {
	name        lifecycle.Name
	config      Configuration
	dir         *workdir.Dir
	console     Console
	stopTimeout time.Duration
}

func (p *Pipeline) hooks(config Configuration, console Console) hooks {
	return hooks{p.name, config, p.dir, console, p.options.StopTimeout}
}

func (h hooks) has(stages ...workspace.Stage) bool {
	return len(h.config.settings().HooksAt(stages...)) > 0
}

// The files that hooks are given, by their variables. They are private, and last until Tidy.
const (
	planVariable    = "TFAGENT_PLAN_JSON"
	outputsVariable = "TFAGENT_OUTPUTS_JSON"
	summaryVariable = "TFAGENT_SUMMARY"
)

func (h hooks) path(variable string) string {
	private, _ := h.dir.Private() // writing to it reports any error
	return filepath.Join(private, "hook-"+map[string]string{planVariable: "plan.json", outputsVariable: "outputs.json", summaryVariable: "summary.txt"}[variable])
}

// give makes a file available to the hooks that follow.
func (h hooks) give(variable string, data []byte) error {
	return errors.Join(os.RemoveAll(h.path(variable)), os.WriteFile(h.path(variable), data, 0o600))
}

func (h hooks) env(more []string) []string {
	env := slices.Concat(h.config.Source.Env, more, []string{
		"TFAGENT_WORKSPACE=" + h.name.Workspace, "TFAGENT_NAMESPACE=" + h.name.Namespace, "TFAGENT_REVISION=" + h.config.Source.Revision,
	})
	if unit := h.config.tree.generated.from; unit != "" {
		env = append(env, "TFAGENT_UNIT_DIR="+filepath.Join(h.dir.Tree(), unit))
	}
	for _, variable := range []string{planVariable, outputsVariable} {
		if _, err := os.Stat(h.path(variable)); err == nil {
			env = append(env, variable+"="+h.path(variable))
		}
	}
	return env
}

// run runs the hooks of a stage, up to the first whose failure fails the run. It returns what each has to
// say. An error means that they could not be run, or that ctx has ended.
func (h hooks) run(ctx context.Context, stage workspace.Stage, env ...string) (reports changes.Reports, err error) {
	for _, each := range h.config.settings().HooksAt(stage) {
		report, err := h.runOne(ctx, each, env)
		if err != nil {
			return reports, err
		}
		if report.Failure+report.Summary != "" {
			reports = append(reports, report)
		}
		if report.Fails() {
			break
		}
	}
	return reports, nil
}

func (h hooks) runOne(ctx context.Context, settings workspace.Hook, env []string) (changes.Report, error) {
	log, started, report := h.console.Log, time.Now(), changes.Report{Hook: settings.Name}
	if err := errors.Join(context.Cause(ctx), h.give(summaryVariable, nil)); err != nil {
		return report, err
	}
	log.Info("hook started", "hook", settings.Name, "stage", settings.Stage)
	failure := hook.Command{
		Arguments: settings.Command, Dir: filepath.Join(h.dir.Tree(), h.config.tree.root), Env: h.env(env), Mark: summaryVariable + "=" + h.path(summaryVariable),
		Timeout: settings.Timeout, StopTimeout: h.stopTimeout, Print: func(line string) { log.Info(line, logs.FromEngine) },
	}.Run(ctx)
	if ctx.Err() != nil {
		log.Warn("hook stopped", "hook", settings.Name, "took", time.Since(started))
		return report, context.Cause(ctx)
	}
	report.Summary = h.summary()
	for line := range strings.Lines(report.Summary) {
		log.Info(strings.TrimSuffix(line, "\n"), logs.FromEngine)
	}
	if failure == nil {
		log.Info("hook finished", "hook", settings.Name, "took", time.Since(started))
		return report, nil
	}
	report.Failure, report.Policy = logs.Line(h.console.Redactor.Text(h.explain(failure)), maxFailure), string(settings.FailurePolicy)
	log.Warn("hook failed", "hook", settings.Name, "took", time.Since(started), "error", report.Failure, "failurePolicy", report.Policy)
	return report, nil
}

func (h hooks) explain(failure error) string {
	if errors.Is(failure, hook.ErrNoFile) && h.config.tree.generated.from != "" {
		return failure.Error() + "; a unit's root module is Terragrunt's copy, so reach the repository with `sh -c` and $TFAGENT_UNIT_DIR"
	}
	return failure.Error()
}

// MissingHooks says which hooks have a path that cannot be run in a configuration that has just been fetched.
// An earlier hook may still create it. Programs on PATH are not looked for, since a pod has others.
func (p *Pipeline) MissingHooks(config Configuration) (problems []string) {
	h := p.hooks(config, Quiet())
	for _, each := range config.settings().Hooks {
		if name := each.Command[0]; strings.Contains(name, "/") && !filepath.IsAbs(name) {
			if _, err := (hook.Command{Arguments: each.Command, Dir: filepath.Join(p.dir.Tree(), config.tree.root)}).Find(); err != nil {
				problems = append(problems, changes.Report{Hook: each.Name, Failure: h.explain(err)}.String())
			}
		}
	}
	return problems
}

// summary is redacted and short. It is empty unless the hook has left a plain file.
func (h hooks) summary() string {
	if info, err := os.Lstat(h.path(summaryVariable)); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(h.path(summaryVariable))
	if err != nil {
		return ""
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	data, _ := io.ReadAll(io.LimitReader(decoded, maxSummaryRead+1)) // a part is better than none
	// A cut before redaction could fall within a secret.
	if len(data) > maxSummaryRead {
		return fmt.Sprintf("Its summary is over %d MiB, and is not shown.", maxSummaryRead>>20)
	}
	text := changes.Redacted(logs.Printable(strings.ReplaceAll(changes.Redacted(string(data), h.console.Redactor), "\r\n", "\n")), h.console.Redactor)
	return logs.Shorten(strings.Trim(text, "\n"), maxSummary)
}

// pass runs the hooks of a stage whose failure is an error. It returns the failures that are ignored.
func (h hooks) pass(ctx context.Context, stage workspace.Stage, env ...string) (changes.Reports, error) {
	reports, err := h.run(ctx, stage, env...)
	if at := slices.IndexFunc(reports, changes.Report.Fails); at >= 0 && err == nil {
		err = lifecycle.Fail(lifecycle.HookFailed, "%s", reports[at])
	}
	return reports, err
}

// Build makes what the configuration needs to be evaluated, with the hooks' output on console. Plan builds by itself.
func (p Prepared) Build(ctx context.Context, console Console) (changes.Reports, error) {
	p.hooks.console = console
	return p.build(ctx, Operation{})
}

func (p Prepared) build(ctx context.Context, operation Operation) (reports changes.Reports, err error) {
	if !p.hooks.has(workspace.BeforePlan) {
		return nil, nil
	}
	err = p.Dir.MarkWritten(func() (err error) {
		reports, err = p.hooks.pass(ctx, workspace.BeforePlan, operationEnv(operation))
		return err
	})
	return reports, err
}

func operationEnv(operation Operation) string {
	return fmt.Sprint("TFAGENT_DESTROY=", operation.Destroy)
}

// share gives a plan with changes to the hooks that come after it.
func (p Prepared) share(ctx context.Context, plan Plan) (Plan, error) {
	if !plan.HasChanges || !p.hooks.has(workspace.AfterPlan, workspace.BeforeApply, workspace.AfterApply, workspace.AfterFailure) {
		return plan, nil
	}
	plan, err := p.Inspect(ctx, plan)
	if err != nil {
		return plan, err
	}
	return plan, p.hooks.give(planVariable, []byte(plan.JSON))
}

// review adds what the hooks have to say of a plan. What their failures come to is for the gates to say.
func (p Prepared) review(ctx context.Context, plan Plan) (Plan, error) {
	plan, err := p.share(ctx, plan)
	if err != nil || !plan.HasChanges {
		return plan, err
	}
	reports, err := p.hooks.run(ctx, workspace.AfterPlan, operationEnv(plan.Operation))
	plan.Reports = append(plan.Reports, reports...)
	return plan, err
}

// BeforeApply does what must come between the gates and an apply, and returns its warnings. If there is
// any such thing, it calls confirm first, so that it is not done for an apply that has been withdrawn.
func (p Prepared) BeforeApply(ctx context.Context, plan Plan, confirm func() (goOn bool, err error)) (warnings []string, err error) {
	if !p.hooks.has(workspace.BeforeApply) && !p.wrapper.precedesApply() {
		return nil, nil
	}
	if goOn, err := confirm(); !goOn || err != nil {
		return nil, err
	}
	reports, err := p.hooks.pass(ctx, workspace.BeforeApply, operationEnv(plan.Operation))
	if err == nil {
		err = p.wrapper.beforeApply(ctx, p, plan.Operation)
	}
	return reports.Ignored(), err
}

// HasChecks reports that an apply counts only once Check has passed.
func (p Prepared) HasChecks() bool { return p.hooks.has(workspace.AfterApply) || p.wrapper.hasChecks() }

// Check tries out what an apply has made, and returns its warnings. outputs are the state's, as JSON.
func (p Prepared) Check(ctx context.Context, outputs []byte) (warnings []string, err error) {
	if err := cmp.Or(p.wrapper.check(ctx), p.hooks.give(outputsVariable, outputs)); err != nil {
		return nil, err
	}
	reports, err := p.hooks.pass(ctx, workspace.AfterApply, operationEnv(Operation{}))
	return reports.Ignored(), err
}

// AfterFailure does what follows a run that has failed since it fetched a configuration, and returns its warnings.
// With hurry, a hook that is stopped gets no time to end.
func (p *Pipeline) AfterFailure(ctx context.Context, config Configuration, console Console, failure lifecycle.Outcome, hurry bool) (warnings []string) {
	h := p.hooks(config, console)
	if hurry {
		h.stopTimeout = 0
	}
	reports, err := h.run(ctx, workspace.AfterFailure, "TFAGENT_REASON="+string(failure.Reason), "TFAGENT_MESSAGE="+failure.Message)
	for _, report := range reports {
		if report.Failure != "" {
			warnings = append(warnings, report.String())
		}
	}
	if err != nil {
		warnings = append(warnings, "the AfterFailure hooks did not finish: "+err.Error())
	}
	return warnings
}
