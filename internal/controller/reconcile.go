package controller

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/report/explain"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/statestore"
)

// served is a workspace that the controller reconciles. The queue gives it to one worker at a time.
type served struct {
	name       string
	controller *controller
	workspace  *run.Workspace

	// record is a brief of the one last read or written, once hasRecord is set. shown is the status ConfigMap's data.
	record    lifecycle.Record
	hasRecord bool
	shown     lifecycle.Status
	seen      observe.Workspace
	source    sourcePoll
	// comparison is the latest check of whether a new revision changes the workspace's inputs. undecided is set while
	// the answer for the current revision is awaited.
	comparison comparison
	undecided  bool
	// peers are the dependencies that this controller does not serve, as of their statuses.
	peers map[string]cachedPeer

	edits    debounce[lifecycle.Observed]
	heldText debounce[string]
	// queued is set while the workspace waits for a slot, for memory or for a comparison, so that it keeps its slot or
	// its place in line. dueSince is when the wait began.
	queued   bool
	dueSince time.Time
	// undueSince is when a run that waits to start first seemed not to be due.
	undueSince  time.Time
	attempts    lifecycle.Attempts
	warm        warmFolder
	backupTries backupTries
	// complaint is the last error that could not be recorded.
	complaint string
	// idlePasses counts the passes in a row that found nothing to do under the Lease.
	idlePasses int
}

// errShown is a failure that the status tells of already.
var errShown = errors.New("see the status")

// process reconciles the workspace, and then frees its slot unless it still needs it.
func (s *served) process(ctx context.Context) (time.Time, error) {
	c := s.controller
	s.queued = false
	wake, err := s.reconcile(ctx)
	if c.executor.occupies(s.name) {
		c.slots.Occupy(s.name)
	} else if !s.queued {
		c.slots.Leave(s.name)
		s.dueSince = time.Time{}
	}
	if err != nil {
		s.complain(ctx, err)
	}
	return lifecycle.Earliest(wake, s.backUp()), err
}

// reconcile does what is due, and says when to reconcile again unasked.
func (s *served) reconcile(ctx context.Context) (wake time.Time, err error) {
	if err := names.CheckWorkspace(s.name); err != nil {
		s.complain(ctx, lifecycle.Invalid(err))
		return wake, nil
	}
	if err := s.catchUp(ctx); err != nil {
		s.workspace.Announcer.Observed(s.workspace.Reader.Files(s.controller.watches.workspaces.Get(s.name), s.record))
		return wake, err
	}
	s.controller.env.Metrics.Show(s.name, s.record, s.shown.Phase)
	if wake, err = s.observe(ctx); err != nil {
		return wake, err
	}
	if err := s.workspace.Outputs.ServeStored(ctx, s.record, s.workspace.Log); err != nil {
		s.workspace.Log.Warn("could not write the outputs; trying again in a minute", "error", err)
		wake = lifecycle.Earliest(wake, time.Now().Add(time.Minute))
	}
	next, err := s.act(ctx)
	return lifecycle.Earliest(wake, next), err
}

func (s *served) act(ctx context.Context) (time.Time, error) {
	executor := s.controller.executor
	_, decision := s.record.Decide(s.seen.Observation, time.Now(), false)
	due := decision.Run
	// A withdrawal is recorded at once, without waiting for a slot or a Job. So is a lost record.
	urgent := decision.Save || s.shown.Number() > s.record.Latest().Number && !s.seen.Observation.Deleted
	if later := s.putOff(due); !urgent && time.Now().Before(later) {
		return later, nil
	}
	if due != nil && due.Trigger == lifecycle.ByRevision && s.undecided {
		return s.awaitComparison(ctx, urgent)
	}
	if due != nil && s.seen.NeedsEngine() {
		if urgent {
			return s.pass(ctx, run.Engineless)
		}
		return executor.execute(ctx, s, due)
	}
	if urgent || due != nil || !s.shown.AwaitsStart() && !executor.waits(s) {
		s.undueSince = time.Time{}
	} else if s.mayLackRevision() {
		return time.Time{}, nil
	}
	wake, err := executor.execute(ctx, s, nil)
	if err != nil {
		return wake, err
	}
	if urgent || due != nil || !s.statusIsCurrent() || s.workspace.Leases.LeftBehind(ctx, s.record) {
		return s.pass(ctx, run.Engineless)
	}
	s.workspace.Leases.Unblocked()
	s.idlePasses = 0
	return lifecycle.Earliest(wake, s.record.NextRun()), nil
}

// pass makes a pass under the Lease, and says when to reconcile again.
func (s *served) pass(ctx context.Context, mode run.Mode) (time.Time, error) {
	w, writer := s.workspace, s.record.Writer()
	result, err := w.Pass(ctx, run.Pass{Mode: mode, Seen: s.seen, Record: s.record, Namespace: s.namespace()})
	if held, locked := errors.AsType[*statestore.HeldError](err); locked {
		if s.seen.Observation.Problem != nil && !w.Leases.IsOurs(held) {
			s.complain(ctx, err)
		}
		return time.Now().Add(w.Leases.Poll()), nil
	}
	if explain.Reason(err) == lifecycle.InvalidSpec {
		s.complain(ctx, err)
		return time.Time{}, nil
	} else if err != nil {
		return time.Time{}, err
	}
	s.complaint = ""
	s.afterPass(result)
	if s.record.Writer() == writer { // the watches' copies are behind, and wake us when they catch up
		s.idlePasses++
		return time.Now().Add(min(quietPeriod<<min(s.idlePasses-1, 6), time.Minute)), nil
	}
	return time.Now(), nil // more may be due
}

func (s *served) afterPass(result run.Result) {
	if s.record.Unfinished() && !result.Overtaken {
		s.controller.executor.tookOver(s)
	}
	switch {
	case !result.Resolved.IsZero():
		s.source = sourcePoll{revision: result.Record.Facts().Observed.Revision, asked: result.Resolved}
	case result.Overtaken || result.Record.AwaitsRevision() && !s.record.AwaitsRevision():
		s.source = sourcePoll{asked: time.Now()}
	}
	s.record = result.Record.Brief()
}

// complain reports an error that could not be recorded, once for as long as it lasts.
func (s *served) complain(ctx context.Context, err error) {
	if !errors.Is(err, errShown) && err.Error() != s.complaint && ctx.Err() == nil {
		s.complaint = err.Error()
		s.workspace.Announcer.GiveUp(ctx, s.record, s.seen.Observation.Problem, err)
	}
}

func statusOf(configMap *corev1.ConfigMap) lifecycle.Status {
	if configMap == nil {
		return lifecycle.Status{}
	}
	return lifecycle.StatusOf(configMap.Data)
}

// statusIsCurrent reports that the status is exactly the record's view.
func (s *served) statusIsCurrent() bool {
	view := s.record.Status()
	return s.shown == view || s.shown.Phase == "" && view.Phase == ""
}

// catchUp reads the record again if the status shows that someone else has written it.
func (s *served) catchUp(ctx context.Context) error {
	matches := func() bool {
		return s.hasRecord && (s.statusIsCurrent() || s.shown.AwaitsStart() && s.shown == s.record.Status().With(s.shown.Outcome()))
	}
	if s.shown = statusOf(s.controller.watches.statuses.Get(names.Status(s.name))); matches() {
		return nil
	}
	if s.hasRecord { // the watch may only be behind our own write
		status, err := s.controller.env.Client.ConfigMaps(s.controller.env.Namespace).Find(ctx, names.Status(s.name))
		if s.shown = statusOf(status); err != nil || matches() {
			return err
		}
	}
	record, err := s.workspace.Store.ReadRecord(ctx)
	if err != nil {
		return err
	}
	if !s.hasRecord || record.Writer() != s.record.Writer() {
		s.source = sourcePoll{asked: time.Now()} // another agent may have run a newer revision
		s.workspace.Leases.Doubt()
	}
	s.record, s.hasRecord = record.Brief(), true
	return nil
}
