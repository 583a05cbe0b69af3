package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/gate"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/report/explain"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/internal/system/memory"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/internal/tf/changes"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/statestore"
	"github.com/tfagent/tfagent/workspace"
)

// Planner carries out one workspace's orders in this process, one at a time. Its folder stays warm between them.
type Planner struct {
	env      Environment
	pipeline *pipeline.Pipeline
	// LogsDiff has the log end with the plan, where that is how people read it.
	LogsDiff bool
}

// Planner touches no file until its first order. Its folder is not that of the workspace's runs.
func (e Environment) Planner(workspace string) *Planner {
	e.Pipeline.WorkDir = filepath.Join(e.Pipeline.WorkDir, ".previews")
	return &Planner{env: e, pipeline: pipeline.New(e.Pipeline, e.name(workspace))}
}

// Close removes its files.
func (p *Planner) Close() error { return errors.Join(p.pipeline.Empty(), p.pipeline.Close()) }

// Execute is an Executor.
func (p *Planner) Execute(ctx context.Context, order Order, progress func(Result)) Result {
	transcript, redactor := &logs.Transcript{}, &redact.Redactor{}
	redactor.Add(slices.Concat(order.Spec.Secrets(), order.FormerSecrets)...)
	logTo := func(handler slog.Handler) *slog.Logger {
		return slog.New(logs.Redacting(handler, redactor)).With(logs.WorkspaceKey, order.Task.Workspace, logs.PreviewKey, order.Task.Label)
	}
	a := attempt{env: p.env, pipeline: p.pipeline, order: order}
	a.console = pipeline.Console{Log: logTo(slog.NewMultiHandler(p.env.Log.Handler(), logs.Text{To: transcript})), Redactor: redactor}

	started := time.Now()
	a.console.Log.Info("preview started")
	stopTelling := clock.Every(ctx, progressInterval, func(context.Context) {
		progress(Result{Outcome: Outcome{Phase: Planning}, Log: transcript.Excerpt()})
	})
	a.awaitMemory(ctx)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ctx, tracked := p.env.Pipeline.Memory.Track(ctx, func(cause *memory.Error) { stop(cause) })
	result, err := a.steps(ctx)
	tracked.End()
	stopTelling()
	if err != nil {
		result.Outcome = FailedWith(ctx, err, lifecycle.InternalError, redactor)
		p.pipeline.Forget() // the fault may lie in what was kept
	}
	if err := p.pipeline.Tidy(order.Spec.Settings.Source.Path); err != nil {
		a.console.Log.Warn("could not clean the work folder", "error", err)
	}
	if result.Log = transcript.Excerpt(); p.LogsDiff {
		log := logTo(p.env.Log.Handler())
		for line := range strings.Lines(result.Text + result.DecodedText()) {
			log.Info(strings.TrimSuffix(line, "\n"), logs.FromEngine)
		}
		log.Info(result.String(), "took", time.Since(started))
	}
	return result
}

const progressInterval = 500 * time.Millisecond

// attempt is what every step of one preview needs.
type attempt struct {
	env      Environment
	pipeline *pipeline.Pipeline
	order    Order
	console  pipeline.Console
}

// as gives an error the reason of its step, unless it names its own.
func as(reason lifecycle.Reason, err error) error {
	if err == nil || explain.Reason(err) != "" {
		return err
	}
	return &lifecycle.Failure{Reason: reason, Err: err}
}

// awaitMemory waits while the runs under way leave no room for another engine.
func (a attempt) awaitMemory(ctx context.Context) {
	guard := a.env.Pipeline.Memory
	if why := guard.Crowded(); why != "" {
		a.console.Log.Info("the preview cannot start yet: " + why)
		for clock.Pause(ctx, memory.RetryInterval) && guard.Crowded() != "" {
			continue
		}
	}
}

func (a attempt) steps(ctx context.Context) (result Result, err error) {
	config, err := a.fetch(ctx)
	if err != nil {
		return result, as(lifecycle.FetchFailed, err)
	}
	if config.Source.Spec.Change.Folder == "" {
		result.Revision = config.Source.Revision
	}
	engine, err := a.pipeline.Install(ctx, config, "", a.console.Log)
	if err != nil {
		return result, as(lifecycle.InstallFailed, err)
	}
	result.Engine = engine.String()
	opened, err := a.openState(ctx, config)
	if err != nil {
		return result, err
	}
	prepared, err := a.prepare(ctx, config, engine, opened)
	if err != nil {
		return result, as(lifecycle.InitFailed, err)
	}
	a.console.Log.Info("planning", "engine", result.Engine, "revision", cmp.Or(result.Revision, "none"))
	plan, err := prepared.Plan(ctx, opened.backend, pipeline.Operation{})
	if err == nil && plan.HasChanges {
		plan, err = prepared.Inspect(ctx, plan)
	}
	if err != nil {
		return result, as(lifecycle.PlanFailed, err)
	}
	plan.Warnings = slices.Concat(opened.warnings, config.Warnings(), plan.Warnings)
	result.Diff, result.Scope = plan.Diff(0, a.console.Redactor), prepared.Config.Inputs.Scope
	for _, name := range plan.ChangedOutputs() {
		result.ChangedOutputs = append(result.ChangedOutputs, a.console.Redactor.Text(name))
	}
	result.Verdicts, result.Outcome = judge(a.order.Spec.Settings, plan, a.console.Redactor)
	return result, nil
}

func (a attempt) fetch(ctx context.Context) (pipeline.Configuration, error) {
	dir, err := a.pipeline.Open("")
	if err != nil {
		return pipeline.Configuration{}, err
	}
	spec, task := a.order.Spec, a.order.Task
	spec.Purpose = pipeline.Purpose{Command: "plan", Mocks: true}
	if spec.Change, spec.Sensitive = task.Change, a.order.Record.Facts().Sensitive; task.Upload != nil {
		private, err := dir.Private()
		if err == nil {
			spec.Change.Folder, err = os.MkdirTemp(private, "upload")
		}
		if err = cmp.Or(err, source.Unpack(ctx, task.Upload, spec.Change.Folder)); err != nil {
			return pipeline.Configuration{}, lifecycle.Fail(lifecycle.InvalidRequest, "unpack the folder: %w", err)
		}
	}
	// With no remote source, the folder stands for the files that the workspace has: they would hide its own.
	if spec.Change.Folder != "" && !source.IsRemote(spec.Settings.Source) {
		if spec.Folder.Path == "" {
			spec.Keys = nil
		}
		spec.Folder = source.Folder{}
	}
	from, err := a.pipeline.Resolve(ctx, spec)
	if err != nil {
		return pipeline.Configuration{}, err
	}
	return a.pipeline.Fetch(ctx, from, a.console)
}

// openState is a state that is only read.
type openState struct {
	backend  state.Backend
	location lifecycle.Location
	warnings []string
}

func (a attempt) openState(ctx context.Context, config pipeline.Configuration) (openState, error) {
	name, known := a.env.name(a.order.Task.Workspace), a.order.Record.State()
	location, err := state.Locate(name, a.order.Spec.Settings.State, config.Backend(), config.Source.Env)
	switch {
	case err != nil:
		return openState{}, err
	case location != known.Location && a.order.Record.HasState(): // and it may be another workspace's, which is not to be read
		return openState{}, lifecycle.Fail(lifecycle.StateMoved, "the state is in %s, and this change points at %s: "+
			"undo that, or merge it and let the run say how to move the state", known.Location, location)
	case location != known.Location && !location.Managed(): // init would take the backend's lock, and store an empty state there
		return openState{backend: state.OpenReadOnly(lifecycle.Location{}, nil), warnings: []string{
			fmt.Sprintf("No run has reached %s yet, so this plan is made against an empty state.", location),
		}}, nil
	case !location.Managed():
		return openState{backend: state.OpenReadOnly(location, nil), location: location}, nil
	}
	owner := statestore.Owner{Namespace: name.Namespace, Name: name.Workspace}
	backend := state.OpenReadOnly(location, a.env.States.Store(statestore.Options{Address: statestore.Address(location.Address), Owner: owner}))
	found, _, err := backend.Load(ctx)
	// While a large state is being written it is read from a copy, whose name no Role can know.
	for tries := 1; kube.Denied(err) && tries < 5 && clock.Pause(ctx, time.Second); tries++ {
		found, _, err = backend.Load(ctx)
	}
	if err == nil {
		err = cmp.Or(a.vet(found), state.CheckStray(config, found, name))
	}
	return openState{backend: backend, location: location}, err
}

// vet refuses a state that a run would refuse. It leaves out the run's advice, which is for code that is merged.
func (a attempt) vet(found lifecycle.State) error {
	_, err := a.order.Record.Vet(found, lifecycle.Observation{Name: a.env.name(a.order.Task.Workspace), Settings: a.order.Spec.Settings})
	if err == nil {
		return nil
	}
	return lifecycle.Fail(cmp.Or(explain.Reason(err), lifecycle.StateDamaged), "%s does not hold this workspace's state as its last run left it: "+
		"check that the change keeps the backend as it is, and else see `tfagent doctor %s -n %s`", found.Location, a.order.Task.Workspace, a.env.Namespace)
}

func (a attempt) prepare(ctx context.Context, config pipeline.Configuration, engine runner.Engine, opened openState) (pipeline.Prepared, error) {
	prepared, err := a.pipeline.Prepare(ctx, config, pipeline.Preparation{Engine: engine, Location: opened.location, Console: a.console, Pins: a.order.Pins})
	if err != nil {
		return prepared, err
	}
	reading, err := opened.backend.Attach(ctx, prepared)
	if err == nil && !opened.location.Managed() {
		err = a.vet(reading.State)
	}
	if err != nil {
		return prepared, err
	}
	return prepared, a.pipeline.Provide(ctx, prepared, reading.Content.Providers())
}

// judge fails a plan that a rule denies or a hook fails, as a run would.
func judge(settings *workspace.Settings, plan pipeline.Plan, redactor *redact.Redactor) ([]changes.Verdict, Outcome) {
	if !plan.HasChanges {
		return nil, Outcome{Planned, lifecycle.NoChanges, "no changes"}
	}
	verdicts, counts := gate.Verdicts(settings, gate.Proposal{Summary: plan.Summary, Plan: plan.JSON}, redactor), plan.Summary.Counts.Describe()
	switch failed := slices.IndexFunc(plan.Reports, changes.Report.Fails); {
	case slices.ContainsFunc(verdicts, changes.Verdict.Denies):
		return verdicts, Outcome{Failed, lifecycle.PolicyDenied, counts + ", which a rule denies"}
	case failed >= 0:
		return verdicts, Outcome{Failed, lifecycle.HookFailed, counts + ", and " + plan.Reports[failed].String()}
	case len(verdicts) > 0 || slices.ContainsFunc(plan.Reports, changes.Report.AsksApproval):
		return verdicts, Outcome{Planned, lifecycle.ApprovalRequired, counts}
	}
	return nil, Outcome{Planned, lifecycle.ConfigurationChanged, counts}
}
