package run

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tfagent/tfagent/internal/gate"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/report"
	"github.com/tfagent/tfagent/internal/report/explain"
	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/statestore"
)

// run is what every step of one run needs. What a step finds, it returns.
type run struct {
	workspace *Workspace
	session   *Session
	machine   *lifecycle.ActiveRun
	// number and applies are the record's, for goroutines that may not touch the machine.
	number, applies int
	namespace       gate.Namespace
	console         pipeline.Console
	// stop ends the steps early. saving outlasts them, for as long as there is time to save state.
	stop   context.CancelCauseFunc
	saving context.Context
}

// run makes the run that is due. An error means that it could not even be recorded.
func (w *Workspace) run(ctx context.Context, s *Session, record lifecycle.Record, request lifecycle.Request, namespace gate.Namespace) (Result, error) {
	transcript, redactor := &logs.Transcript{}, &redact.Redactor{}
	machine, crash := record.Begin(request, s.Seen.Observation, redactor.Text(s.Seen.SetBy(request.Annotation)), now())
	machine.RedactWith(redactor.Text)
	machine.RunsIn(ownPod())
	both := slog.NewMultiHandler(w.env.Log.Handler(), logs.Text{To: transcript})
	log := slog.New(logs.Redacting(both, redactor)).With(logs.WorkspaceKey, w.Name.Workspace, logs.RunKey, machine.Number())
	r := &run{workspace: w, session: s, machine: machine, number: machine.Number(), applies: record.Facts().Applies, namespace: namespace}
	r.console = pipeline.Console{Log: log, Redactor: redactor}
	if s.Location != unknownLocation {
		machine.Locate(s.Location)
	}
	if machine.ExpectsApply() && gate.Windows(s.Seen.Spec.Settings).Check(gate.Proposal{Consent: machine.Consent(), Now: now()}).Action == lifecycle.Allow &&
		r.turn().Free(ctx) {
		machine.Unhindered()
	}
	if err := s.Publish(ctx, machine.Record()); err != nil {
		return Result{}, err
	}
	log.Info("run started", "trigger", request.Trigger)
	if crash.Phase != "" {
		log.Warn(crash.Message)
		w.Announcer.tell(ctx, report.News{Outcome: crash, Changed: true, Record: machine.Record(), Log: log})
	}

	started, stopCopying := time.Now(), r.copyLog(ctx, transcript)
	working, done := r.bound(ctx)
	defer done()
	working, stopGuarding := r.guardMemory(working)
	failure, _ := errors.AsType[*lifecycle.Failure](r.steps(working))
	stopGuarding()
	stopCopying()
	r.tidy(failure)
	ended := machine.End(lifecycle.Ending{Failure: failure, Signalled: ctx.Err() != nil, Tidy: r.tidyOutcome}, now())
	result := r.finish(record, ended, request, transcript)
	if ended.Latest().Revision != "" {
		result.Resolved = started
	}
	return result, nil
}

func (r *run) tidyOutcome(outcome lifecycle.Outcome) lifecycle.Outcome {
	return explain.Tidy(outcome, r.console.Redactor)
}

// bound returns the context of the steps. It ends on a signal, the timeout, an interruption or danger to the Lease.
func (r *run) bound(ctx context.Context) (context.Context, func()) {
	timeout, stopTimeout := r.session.Seen.Spec.Settings.Timeout, r.workspace.env.Pipeline.StopTimeout
	timed, stopTimer := context.WithTimeoutCause(ctx, timeout,
		lifecycle.Fail(lifecycle.TimedOut, "the run took longer than its timeout of %s: raise timeout if it needs more", timeout))
	saving, stopSaving := clock.Outlive(timed, stopTimeout+saveMargin)
	working, stop := context.WithCancelCause(timed)
	r.saving, r.stop = saving, stop
	r.stopWith(r.session.Lock)
	stopWatching := r.workspace.Interrupter.watch(working, r.machine.Record(), time.Now().Add(timeout+stopTimeout+5*time.Minute), stop)
	return working, func() {
		stopWatching()
		stop(nil)
		stopSaving()
		stopTimer()
	}
}

// stopWith stops the steps when a Lease is no longer safe.
func (r *run) stopWith(lock *statestore.Lock) {
	context.AfterFunc(lock.Safe(), func() { r.stop(context.Cause(lock.Safe())) })
}

// copyLog keeps the stored log up to date, for those who follow it and in case of a crash.
func (r *run) copyLog(ctx context.Context, transcript *logs.Transcript) (stop func()) {
	summary, stored := r.machine.Record().Latest(), 0
	return clock.Every(context.WithoutCancel(ctx), time.Second, func(ctx context.Context) {
		if log := transcript.Excerpt(); log.Length() != stored && r.workspace.Store.SaveLog(ctx, summary, log) == nil {
			stored = log.Length()
		}
	})
}

func (r *run) tidy(failure *lifecycle.Failure) {
	if failure != nil && failure.Reason != lifecycle.Superseded {
		r.workspace.Pipeline.Forget() // the fault may lie in what was kept
	}
	if err := r.workspace.Pipeline.Tidy(r.session.Seen.Spec.Settings.Source.Path); err != nil {
		r.console.Log.Warn("could not clean the work folder", "error", err)
	}
}

// finish records the end of the run, and tells of it.
func (r *run) finish(before, ended lifecycle.Record, request lifecycle.Request, transcript *logs.Transcript) Result {
	summary, log := ended.Latest(), r.console.Log
	outcome, level := summary.Outcome, slog.LevelInfo
	if outcome.Phase == lifecycle.Failed {
		level = slog.LevelError
	}
	log.Log(r.saving, level, outcome.String(), "took", summary.Ended.Sub(summary.Started))
	late, cancelLate := clock.Outlive(r.saving, recordMargin-saveMargin)
	defer cancelLate()
	ctx, cancel := context.WithTimeout(late, max(2*r.workspace.env.LeaseDuration, time.Minute))
	defer cancel()
	if err := r.recordEnd(ctx, before, ended, transcript); err != nil {
		log.Error("could not record the end of the run; the next run will count it as interrupted", "error", err)
		if outcome.Phase != lifecycle.Failed {
			outcome = explain.Outcome(ctx, err, r.console.Redactor)
		}
	}
	r.workspace.Announcer.tell(ctx, report.News{
		Outcome: outcome, Changed: r.machine.IsNews(), Asked: request.Annotation != "" && outcome.Reason != lifecycle.Superseded,
		Run: &summary, Record: ended, Log: log,
	})
	return Result{Record: r.session.Record(), Status: ended.Status().With(outcome)}
}

// recordEnd writes the status last, so that whoever it wakes finds the log and the record whole.
func (r *run) recordEnd(ctx context.Context, before, ended lifecycle.Record, transcript *logs.Transcript) error {
	w := r.workspace
	var storing sync.WaitGroup
	storing.Go(func() {
		if err := r.withRoom(ctx, func() error { return w.Store.SaveLog(ctx, ended.Latest(), transcript.Excerpt()) }); err != nil {
			w.Log.Warn("could not store the run's log", "error", err)
		}
	})
	err := kube.Persist(ctx, func() error { return r.session.save(ctx, ended) })
	if err == nil {
		r.session.file(ctx)
		dropUnused(ctx, w, before, ended)
	}
	if storing.Wait(); err != nil {
		return err
	}
	return kube.Persist(ctx, func() error { return r.session.status.Save(ctx, ended.Status()) })
}

// withRoom makes a write that may need a new Secret. If the quota is full, it first prunes the
// snapshots to their limit and then deletes old logs and diffs, until the write fits.
func (r *run) withRoom(ctx context.Context, write func() error) error {
	err := write()
	if !kube.OverQuota(err) {
		return err
	}
	if r.session.Lock.Prune(ctx, int(r.session.Seen.Spec.Settings.State.HistoryLimit)) == nil {
		err = write()
	}
	for kube.OverQuota(err) {
		if dropped, _ := r.workspace.Store.DropOldest(ctx, r.number, r.applies); !dropped {
			break
		}
		r.console.Log.Warn("the quota on Secrets is reached: deleted the oldest log or diff to make room")
		err = write()
	}
	return err
}

// warn notes in the log and the status something that went wrong and does not stop the run.
func (r *run) warn(what string, err error) {
	r.console.Log.Warn(what, "error", err)
	r.machine.Warn(what + ": " + err.Error())
}

// noteWarnings puts the first of the engine's warnings into the status. The log has them all already.
func (r *run) noteWarnings(warnings []string) {
	const shown, length = 3, 300
	// The diff keeps this one. In the status it would outlast the apply that settles it.
	warnings = slices.DeleteFunc(slices.Clone(warnings), func(warning string) bool { return strings.Contains(warning, "assertion known after apply") })
	for _, warning := range warnings[:min(len(warnings), shown)] {
		r.machine.Warn(logs.Shorten(strings.TrimSuffix(r.console.Redactor.Text(warning), "."), length))
	}
	if len(warnings) > shown {
		r.machine.Warn(fmt.Sprintf("%d more in the log", len(warnings)-shown))
	}
}
