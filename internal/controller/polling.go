package controller

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/report/explain"
	"github.com/tfagent/tfagent/internal/source/poll"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/redact"
)

// pollsBeforeOutage is how many polls in a row must fail before the status says so.
const pollsBeforeOutage = 2

// sourcePoll is what is known of a workspace's remote source.
type sourcePoll struct {
	// revision is the source's as of asked. An answer from before that could take the workspace backwards.
	revision string
	asked    time.Time
	// failures counts the polls in a row that failed, which outage describes.
	failures int
	outage   lifecycle.Outage
}

// pollKey is equal for workspaces that can share an answer: the same source, asked in the same way.
func (s *served) pollKey() string {
	seen, values := s.seen.Observation, s.seen.Spec.Values
	if seen.Source == "" || seen.Problem != nil || seen.Kept || s.record.Move() != (lifecycle.Move{}) || s.record.Suspended() || s.record.Destroyed() {
		return ""
	}
	sum := digest.New().Text(seen.Source)
	for _, key := range slices.Sorted(maps.Keys(values.SourceSecret)) {
		sum.Text(key).Bytes(values.SourceSecret[key])
	}
	for _, entry := range values.Env {
		if reachesSource.MatchString(entry) {
			sum.Text(entry)
		}
	}
	return sum.String()
}

// reachesSource matches the variables that bear on how a source is reached. Cloud credentials do not.
var reachesSource = regexp.MustCompile(`(?i)^(GIT_\w*|SSH_\w*|SSL_\w*|\w*_PROXY|HOME|PATH)=`)

// poll puts the source's latest answer into the observation, and has the source asked again when that
// is due. It returns the time of the next poll, or zero.
func (s *served) poll() time.Time {
	key := s.pollKey()
	answer := s.controller.poller.Follow(s.name, key)
	if key == "" {
		return time.Time{}
	}
	if answer.Asked.After(s.source.asked) {
		s.takeAnswer(answer)
	}
	seen, source := &s.seen.Observation, s.source
	seen.Observed.Revision, seen.Poll.Reachable = source.revision, source.revision != "" && source.failures == 0
	if source.failures >= pollsBeforeOutage {
		seen.Poll.Outage = source.outage
	}
	next := source.asked.Add(seen.Settings.Source.PollInterval)
	if time.Now().Before(next) && (source.revision != "" || source.failures > 0) {
		return next
	}
	// A run that is due anyway asks the source itself.
	if _, decision := s.record.Decide(*seen, time.Now(), false); decision.Run == nil {
		s.askSource()
	}
	return time.Time{}
}

func (s *served) askSource() {
	options, spec := s.controller.env.Pipeline, s.seen.Spec
	s.controller.poller.Ask(s.name, func(ctx context.Context) (string, error) { return pipeline.Poll(ctx, options, spec) })
}

func (s *served) takeAnswer(answer poll.Answer) {
	if answer.Err == nil {
		s.source = sourcePoll{revision: answer.Revision, asked: answer.Asked}
		return
	}
	redactor := &redact.Redactor{}
	redactor.Add(s.seen.Spec.Secrets()...)
	s.source.outage.Error = explain.Tidy(lifecycle.Outcome{Message: answer.Err.Error()}, redactor).Message
	if s.source.failures == 0 {
		s.source.outage.Since = answer.Asked.UTC()
		s.workspace.Log.Warn("cannot ask the source for its revision; trying at each poll", "error", s.source.outage.Error)
	}
	s.source.asked = answer.Asked
	s.source.failures++
}

// mayLackRevision reports whether to leave alone a waiting run that this replica does not find due. Another
// replica may have started it for a commit not yet seen here, so it is true until a new poll of the source
// succeeds. Otherwise the replicas would keep undoing each other's Job and status.
func (s *served) mayLackRevision() bool {
	if s.pollKey() == "" {
		return false
	}
	if s.undueSince.IsZero() {
		s.undueSince = time.Now()
	}
	if s.source.asked.After(s.undueSince) {
		return s.source.failures > 0
	}
	s.askSource()
	return true
}
