package agent

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/inputs"
	"github.com/tfagent/tfagent/internal/names"
	"github.com/tfagent/tfagent/internal/record"
	"github.com/tfagent/tfagent/internal/redact"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/statestore"
)

// A change starts a run once nothing else has changed for quietPeriod, or after longestBurst.
const (
	quietPeriod  = time.Second
	longestBurst = 10 * time.Second
	pollTimeout  = time.Minute
)

// served is a workspace that a server looks after.
type served struct {
	*worker
	server *server
	seen   *observation

	polled     time.Time
	pollFailed bool
	// burst is the change that is waiting for quiet.
	burst struct {
		observed    record.Observed
		first, last time.Time
	}
	complaint string
	// idlePasses counts the passes in a row that found nothing due under the Lease.
	idlePasses int
}

// reconcile does what is due, and says when to look again unasked. It decides from the watches'
// copies, and the pass decides again under the Lease.
func (s *served) reconcile(ctx context.Context) (wake time.Time, err error) {
	if err := names.CheckWorkspace(s.name); err != nil {
		s.complain(ctx, invalid(err))
		return wake, nil
	}
	statusIsCurrent, err := s.catchUp(ctx)
	if err != nil {
		return wake, err
	}
	s.metrics.Show(s.name, s.record)
	s.look(ctx)
	if err := s.publishStored(ctx, s.record); err != nil {
		s.log.Warn("could not write the outputs; trying again in a minute", "error", err)
		wake = time.Now().Add(time.Minute)
	}
	draft := s.record.Clone()
	changed, _ := settle(draft, s.seen)
	asked, isDue := due(draft, s.seen, time.Now(), false)
	if quiet := s.awaitQuiet(asked); !changed && time.Now().Before(quiet) {
		return quiet, nil
	}
	if !changed && !isDue && statusIsCurrent && !s.leaseLeftBehind(ctx) {
		s.unblocked()
		s.idlePasses = 0
		return earliest(wake, earliest(s.record.NextRun(), s.nextPoll())), nil
	}
	return s.attend(ctx)
}

// leaseLeftBehind reports a Lease that one of our runs still holds though it has ended. If its agent
// died just then, the stock CLI would be locked out until the next trigger.
func (s *served) leaseLeftBehind(ctx context.Context) bool {
	if !s.leaseInDoubt || s.record.State.Place == (record.Place{}) {
		return false
	}
	held, err := s.store(s.record.State.Place).Holder(ctx)
	s.leaseInDoubt = err != nil || held != nil && held.Agent == s.owner().String()
	return s.leaseInDoubt
}

func (s *served) attend(ctx context.Context) (time.Time, error) {
	writer := s.record.Writer
	_, err := s.pass(ctx, s.seen, s.record, false)
	if held, locked := errors.AsType[*statestore.HeldError](err); locked {
		if s.seen.problem != nil && held.Agent != s.owner().String() {
			s.complain(ctx, err)
		}
		return time.Now().Add(s.lockPoll()), nil
	}
	if reasonOf(err) == record.InvalidSpec {
		s.complain(ctx, err)
		return time.Time{}, nil
	}
	if err != nil {
		return time.Time{}, err
	}
	if s.complaint = ""; s.record.Writer == writer { // the watches' copies are behind, and say so when they catch up
		s.idlePasses++
		return time.Now().Add(min(quietPeriod<<min(s.idlePasses-1, 6), time.Minute)), nil
	}
	return time.Now(), nil // more may be due
}

// complain reports an error that could not be recorded, once for as long as it lasts.
func (s *served) complain(ctx context.Context, err error) {
	if err.Error() != s.complaint && ctx.Err() == nil {
		s.complaint = err.Error()
		s.giveUp(ctx, s.seen, err)
	}
}

// catchUp reads the record again if the status shows that someone else has written it. It reports
// whether the status is the record's view.
func (s *served) catchUp(ctx context.Context) (bool, error) {
	shows := func(status *corev1.ConfigMap) bool {
		if s.record == nil || status == nil {
			return s.record != nil && s.record.Status().Phase == ""
		}
		return record.StatusOf(status.Data) == s.record.Status()
	}
	if shows(s.server.statuses.Get(names.Status(s.name))) {
		return true, nil
	}
	status, err := s.configMaps.Find(ctx, names.Status(s.name)) // the watch may only be behind
	if err != nil || shows(status) {
		return true, err
	}
	stored, err := record.Open(ctx, s.blobs)
	if err != nil {
		return false, err
	}
	s.recall(stored)
	return shows(status), nil
}

// look observes the workspace, and asks its source for the revision when that is due.
func (s *served) look(ctx context.Context) {
	var used []inputs.Object
	s.seen = s.observe(ctx, s.server.workspaces.Get(s.name), s.record, func(ctx context.Context, object inputs.Object) (map[string][]byte, error) {
		used = append(used, object)
		data, err := s.server.references.lookup(ctx, s.name, object)
		if err != nil {
			s.log.Warn("a change to this object will not start a run", "object", object.Name, "error", err)
			return s.lookup(ctx, object)
		}
		return data, nil
	})
	s.server.references.keep(s.name, used)
	// A run that is due anyway asks the source itself.
	_, isDue := due(s.record, s.seen, time.Now(), false)
	if poll := s.nextPoll(); !isDue && !poll.IsZero() && !time.Now().Before(poll) {
		s.poll(ctx)
	}
}

func (s *served) nextPoll() time.Time {
	if s.seen.problem != nil || !source.IsRemote(s.seen.settings.Source) || s.record.Suspended || s.record.Destroyed {
		return time.Time{}
	}
	if s.revision == "" && !s.pollFailed {
		return time.Now()
	}
	return latest(s.polled, s.record.Latest().Started).Add(s.seen.settings.Source.PollInterval)
}

func (s *served) poll(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	revision := ""
	remote, err := s.openSource(s.seen, s.record.ID)
	if err == nil {
		revision, err = remote.Resolve(ctx)
		err = errors.Join(err, s.dir.Tidy(s.seen.settings.Source.Path))
	}
	if err != nil && !s.pollFailed {
		redactor := &redact.Redactor{}
		redactor.Add(s.seen.values.Secrets...)
		s.log.Warn("cannot ask the source for its revision; trying at each poll", "error", redactor.Text(err.Error()))
	}
	if s.polled, s.pollFailed = time.Now(), err != nil; err == nil {
		s.revision, s.seen.observed.Revision = revision, revision
	}
}

// awaitQuiet returns when a run for a change may start, so that a burst of edits becomes one run.
func (s *served) awaitQuiet(asked request) time.Time {
	burst, now := &s.burst, time.Now()
	if asked.trigger != record.ByChange && asked.trigger != record.ByInputs {
		burst.first = time.Time{}
		return time.Time{}
	}
	if burst.first.IsZero() {
		burst.first, burst.last = now, now
	} else if burst.observed != s.seen.observed {
		burst.last = now
	}
	burst.observed = s.seen.observed
	return earliest(burst.last.Add(quietPeriod), burst.first.Add(longestBurst))
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
