package run

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tfagent/tfagent/internal/gate"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/internal/store/outputs"
)

const (
	// journalRate is the most journal writes in a second. A write costs one more for each longJournal entries, up to
	// mostJournalCost. A retry always costs mostJournalCost.
	journalRate, longJournal, mostJournalCost = 12, 100, 3
	// stoppedReadTimeout bounds reading the state back after the run was told to stop.
	stoppedReadTimeout = 10 * time.Second
)

// apply applies a plan that every gate has allowed, and returns the outputs afterwards.
func (r *run) apply(ctx context.Context, ready ready, plan pipeline.Plan) (after outputs.Set, err error) {
	after = ready.outputs
	err = r.step(ctx, "apply", lifecycle.ApplyFailed, func() (_ []any, err error) {
		if err := r.confirmWhenReady(ctx, ready, plan); err != nil || r.machine.Concluded() {
			return nil, err
		}
		if err := r.startApply(ctx, ready); err != nil {
			return nil, err
		}
		result := r.runEngine(ctx, ready)
		r.noteWarnings(ready.prepared.Runner.Warnings())
		if result.Locked {
			r.machine.ApplyNotStarted()
			return nil, lifecycle.Fail(lifecycle.Locked, "nothing was applied, and it is tried again: %w", result.Err)
		}
		r.machine.ApplyEnded(result.Orderly)
		after, err = r.verify(ctx, ready, plan, result)
		if err = cmp.Or(result.Err, err); err == nil && ready.prepared.HasChecks() && r.machine.AwaitChecks() {
			err = r.check(ctx, ready, after)
		}
		if err == nil {
			r.machine.Applied(now())
		}
		return nil, err
	})
	return after, err
}

// check tries out what an apply has made.
func (r *run) check(ctx context.Context, ready ready, made outputs.Set) error {
	if err := r.checkpoint(ctx); err != nil {
		return err
	}
	warnings, err := ready.prepared.Check(ctx, made.JSON())
	if r.noteWarnings(warnings); err != nil {
		return fmt.Errorf("the changes are applied and the state is saved, but %w", err)
	}
	return nil
}

// checkAgain is all that is left of a run whose apply has succeeded and whose checks have not.
func (r *run) checkAgain(ctx context.Context, ready ready) error {
	return r.step(ctx, "check", lifecycle.InternalError, func() (_ []any, err error) {
		if err = r.check(ctx, ready, ready.outputs); err == nil {
			r.machine.Checked(now())
		}
		return nil, err
	})
}

// confirmWhenReady runs the hooks that precede an apply and then confirms the plan, since the hooks can take long.
func (r *run) confirmWhenReady(ctx context.Context, ready ready, plan pipeline.Plan) error {
	confirm := func() (bool, error) {
		err := r.confirm(ctx, ready, plan)
		return !r.machine.Concluded(), err
	}
	warnings, err := ready.prepared.BeforeApply(ctx, plan, confirm)
	if r.noteWarnings(warnings); err != nil || r.machine.Concluded() {
		return err
	}
	return r.confirm(ctx, ready, plan)
}

// confirm reads the workspace and asks the source once more, since planning can take long.
func (r *run) confirm(ctx context.Context, ready ready, plan pipeline.Plan) error {
	newer, err := ready.prepared.Config.Newer(ctx)
	if err != nil {
		return lifecycle.Fail(lifecycle.FetchFailed, "nothing was applied, since the source could not be asked whether the plan is still current: %w", err)
	}
	fresh, err := r.workspace.Reader.Reread(ctx, r.machine.Record()) // last, since the source can be slow
	if err != nil {
		return err
	}
	if fresh.Observation.Likeness, err = r.turn().Likeness(ctx); err != nil {
		return err
	}
	if err := r.machine.Confirm(fresh.Observation, newer, now()); err != nil {
		return err
	}
	if verdict := gate.Windows(fresh.Spec.Settings).Check(gate.Proposal{Consent: r.machine.Consent(), Now: now()}); verdict.Action != lifecycle.Allow {
		return r.machine.Judged(verdict)
	}
	if state.TooLarge(ready.state) && plan.Summary.Counts.Add > 0 {
		return lifecycle.Fail(lifecycle.StateTooLarge, "the state is over 64 MiB gzipped or 512 MiB of JSON, and takes no more resources: split the workspace")
	}
	return state.CheckRoom(ready.prepared.Dir, ready.state)
}

// startApply fences the state, and stores that the plan is used before anything is changed.
func (r *run) startApply(ctx context.Context, ready ready) error {
	var fenced lifecycle.State
	err := r.withRoom(ctx, func() (err error) {
		fenced, err = ready.backend.Fence(ctx, ready.prepared)
		return err
	})
	if r.machine.StateStored(fenced); err != nil {
		return err
	}
	if err := r.machine.StartApply(now()); err != nil {
		return err
	}
	r.workspace.Interrupter.follow(r.machine.Record())
	if err := cmp.Or(r.session.Publish(ctx, r.machine.Record()), context.Cause(ctx)); err != nil {
		r.machine.ApplyNotStarted()
		return err
	}
	return nil
}

// runEngine stores the journal on its own while the engine works, so that it does not wait for a large state.
func (r *run) runEngine(ctx context.Context, ready ready) pipeline.Result {
	progress := pipeline.NewProgress(r.machine.Record().InFlight().Entries)
	applying, applied := context.WithCancel(context.WithoutCancel(ctx))
	var journaling sync.WaitGroup
	journaling.Go(func() { r.keepJournal(applying, progress) })
	result := ready.prepared.Apply(ctx, ready.backend, progress)
	applied()
	journaling.Wait()
	r.machine.Progressed(progress.Entries())
	return result
}

// keepJournal stores each change at once, unless they come very fast: a resource whose ID is not stored
// at a kill cannot be imported.
func (r *run) keepJournal(ctx context.Context, progress *pipeline.Progress) {
	limiter := rate.NewLimiter(journalRate, journalRate)
	for cost := 1; ; {
		select {
		case <-ctx.Done():
			return
		case <-progress.Changed():
		}
		for saved := false; !saved; {
			if limiter.WaitN(ctx, cost) != nil {
				return
			}
			entries := progress.Entries()
			r.machine.Progressed(entries)
			if cost = min(1+len(entries)/longJournal, mostJournalCost); r.session.save(r.saving, r.machine.Record()) == nil {
				saved = true
			} else {
				cost = mostJournalCost
			}
		}
	}
}

// verify reads the state back, and checks that it holds what the engine reported as done. If it
// cannot be read, the next run does that.
func (r *run) verify(working context.Context, ready ready, plan pipeline.Plan, result pipeline.Result) (outputs.Set, error) {
	ctx, cancel := context.WithCancel(r.saving)
	defer cancel()
	if working.Err() != nil { // whoever has stopped the run is waiting
		defer time.AfterFunc(stoppedReadTimeout, cancel).Stop()
	} else {
		defer context.AfterFunc(working, cancel)()
	}
	reading, err := ready.backend.Reread(ctx, ready.prepared)
	if err != nil {
		if result.Err == nil {
			r.warn("the state could not be read back, so the outputs follow with the next run", err)
		}
		return nil, nil
	}
	r.machine.StateStored(reading.State)
	r.warnOfSize(reading.State, ready.prepared.Engine)
	ready.secrets.note(reading.JSON)
	r.storeSecrets(r.saving, ready.secrets)
	if !result.Orderly {
		return nil, nil
	}
	if missing := r.machine.Verify(reading.Content.IDs).Own(); missing.Run != 0 {
		r.logDoubtful(missing, reading.Content)
		return nil, lifecycle.Fail(lifecycle.StateUnsaved, "%s lacks what the engine has just created (%s): check its backend; the log has import blocks",
			reading.State.Location, lifecycle.Some(missing.Addresses()))
	}
	// An update can leave a state as it was, by undoing drift. A delete or a new output cannot.
	counts := plan.Summary.Counts
	if result.Err == nil && reading.State.Digest == ready.state.Digest && reading.State.Content == ready.state.Content &&
		(counts.Outputs > 0 || counts.Destroy > counts.Replace) {
		r.machine.ApplyEnded(false)
		return nil, lifecycle.Fail(lifecycle.StateUnsaved, "%s is as it was before the apply: check that its backend keeps what is written", reading.State.Location)
	}
	return reading.Content.Outputs(), nil
}
