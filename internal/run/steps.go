package run

import (
	"context"
	"fmt"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/pipeline/workdir"
	"github.com/tfagent/tfagent/internal/report/explain"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/runner"
)

// steps is one run, from top to bottom. Its error is a *lifecycle.Failure.
func (r *run) steps(ctx context.Context) error {
	dir, err := r.recoverUnsaved(ctx)
	if err != nil {
		return err
	}
	if err := r.registerDependencies(ctx); err != nil || r.machine.Concluded() {
		return err
	}
	config, err := r.fetch(ctx)
	if err != nil || r.machine.Concluded() {
		return err
	}
	if err = r.carryOut(ctx, config, dir); err != nil {
		r.afterFailure(ctx, config, err)
	}
	return err
}

// carryOut is the steps that have a configuration.
func (r *run) carryOut(ctx context.Context, config pipeline.Configuration, dir *workdir.Dir) error {
	engine, err := r.install(ctx, config)
	if err != nil {
		return err
	}
	backend, err := r.loadState(ctx, config, dir)
	if err != nil {
		return err
	}
	ready, err := r.initialise(ctx, config, engine, backend)
	if err != nil {
		return err
	}
	var plan pipeline.Plan
	if r.machine.OnlyChecks() {
		err = r.checkAgain(ctx, ready)
	} else {
		plan, err = r.plan(ctx, ready)
	}
	if err != nil {
		return err
	}
	outputs := ready.outputs
	if !r.machine.Concluded() {
		if outputs, err = r.apply(ctx, ready, plan); err != nil {
			r.hideOutputs(ctx, ready.outputs)
			return err
		}
	}
	return r.publishOutputs(ctx, outputs)
}

// afterFailure runs the failure hooks. It skips them if the run was superseded, suspended, cancelled, signalled or
// lost its Lease. After a timeout or a memory stop they get a few seconds.
func (r *run) afterFailure(ctx context.Context, config pipeline.Configuration, err error) {
	const afterStop = 10 * time.Second
	reason, stopped := explain.Reason(err), ctx.Err() != nil
	if reason == lifecycle.Superseded || reason == lifecycle.SuspendRequested || reason == lifecycle.Cancelled || reason == lifecycle.LeaseLost ||
		stopped && reason != lifecycle.TimedOut && reason != lifecycle.OutOfMemory {
		return
	}
	if stopped {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(r.saving, afterStop)
		defer cancel()
	}
	failure := r.tidyOutcome(lifecycle.Outcome{Phase: lifecycle.Failed, Reason: reason, Message: err.Error()})
	r.noteWarnings(r.workspace.Pipeline.AfterFailure(ctx, config, r.console, failure, stopped))
}

// step times and logs a part of the run, and then stores the record if the part has changed something
// that a crash must not undo. An error that names no reason of its own gets the step's. do returns
// what the step's log line says besides its time.
func (r *run) step(ctx context.Context, name string, reason lifecycle.Reason, do func() (findings []any, err error)) error {
	started := time.Now()
	var findings []any
	err := context.Cause(ctx) // nothing starts once the run is told to stop
	if err == nil {
		findings, err = do()
	}
	if err == nil {
		err = r.checkpoint(ctx)
	}
	took := time.Since(started)
	r.machine.Stepped(name, took)
	if err == nil {
		r.console.Log.Info("step finished", append([]any{"step", name, "took", took}, findings...)...)
		return nil
	}
	failure := explain.Failure(ctx, state.AdviseOnLock(err, r.session.Location, r.workspace.Name), reason)
	if cut := r.machine.Record().CutOff(); failure.Reason == lifecycle.Locked && cut.Run != 0 {
		r.machine.Warn(fmt.Sprintf("run %d was cut off during its apply, so the lock is probably its own", cut.Run))
	}
	if failure.Reason != lifecycle.Superseded && failure.Reason != lifecycle.SuspendRequested {
		r.console.Log.Error("step failed", "step", name, "took", took)
	}
	return failure
}

func (r *run) checkpoint(ctx context.Context) error {
	if !r.machine.MustSave() {
		return nil
	}
	if refusal := r.machine.Refusal(); refusal != "" {
		r.console.Log.Warn(refusal)
	}
	return r.session.save(ctx, r.machine.Record())
}

func (r *run) access(dir *workdir.Dir) state.Access {
	w, s := r.workspace, r.session
	return state.Access{
		Name: w.Name, Location: s.Location, Store: w.Leases.Store(s.Location), Lock: s.Lock, Dir: dir, RecordID: s.Record().ID(),
		Console: r.console, WithRoom: r.withRoom,
	}
}

// recoverUnsaved opens the work folder, and stores any state that an earlier apply left there before
// anything else can fail.
func (r *run) recoverUnsaved(ctx context.Context) (*workdir.Dir, error) {
	dir, err := r.workspace.Pipeline.Open(r.session.Record().ID())
	if err != nil {
		return nil, explain.Failure(ctx, err, lifecycle.InternalError)
	}
	if !dir.HasUnsaved() || r.machine.Record().State().Location != r.session.Location {
		return dir, nil
	}
	return dir, r.step(ctx, "recover", lifecycle.StateUnsaved, func() ([]any, error) { return nil, r.access(dir).RecoverUnsaved(ctx) })
}

func (r *run) install(ctx context.Context, config pipeline.Configuration) (engine runner.Engine, err error) {
	err = r.step(ctx, "install", lifecycle.InstallFailed, func() (_ []any, err error) {
		if engine, err = r.workspace.Pipeline.Install(ctx, config, r.machine.EngineVersion(), r.console.Log); err == nil {
			r.machine.Installed(engine.String(), engine.Version)
		}
		return []any{"engine", engine.String()}, err
	})
	return engine, err
}
