package controller

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/system/turns"
)

// comparer finds out in the background whether new revisions concern workspaces, so that a slow fetch holds no worker.
type comparer struct {
	ctx     context.Context
	options pipeline.Options
	wake    func(workspace string)
	working sync.WaitGroup
	// turns bounds the comparisons of each source apart, so that one that hangs stops no other.
	turns turns.Keyed
}

// comparisonsAtOnce is for one source.
const comparisonsAtOnce = 2

// comparison is that of one revision with one scope. The zero comparison is none.
type comparison struct {
	// from is the record's revision when it began.
	from, revision, scope string
	// digest points to nil while it is under way, and to an empty text if it has failed.
	digest *atomic.Pointer[string]
}

func (c *comparer) start(s *served, scope lifecycle.Scope) comparison {
	name, spec, seen := s.name, s.seen.Spec, s.seen.Observation
	ctx, cancel := context.WithTimeout(c.ctx, spec.Settings.Timeout)
	started := comparison{from: s.record.Facts().Observed.Revision, revision: seen.Observed.Revision, scope: scope.Digest, digest: &atomic.Pointer[string]{}}
	c.working.Go(func() {
		defer cancel()
		var sum string
		if release, err := c.turns.Take(ctx, seen.Source, comparisonsAtOnce); err == nil {
			sum, _ = pipeline.Compare(ctx, c.options, spec, started.revision, scope) // the run that follows reports a failure
			release()
		}
		started.digest.Store(&sum)
		c.wake(name)
	})
	return started
}

// compare puts into the observation whether a new revision has the workspace's inputs, or sets about finding that out.
func (s *served) compare() {
	seen := &s.seen.Observation
	scope, may := s.record.ToCompare(*seen)
	s.undecided = may
	var sum *string
	if last := s.comparison.digest; last != nil {
		if sum = last.Load(); sum == nil {
			return // even an outdated one is left to end, since a fetch that is cut short begins again from nothing
		}
	}
	last := s.comparison
	switch current := last.scope == scope.Digest && last.from == s.record.Facts().Observed.Revision; {
	case !may: // a commit that was taken back says nothing of the next
		s.comparison = comparison{}
	case current && last.revision == seen.Observed.Revision:
		seen.Poll.Inputs, s.undecided = *sum, false
	case current && *sum != scope.Digest: // or else a stream of commits could keep the run from ever starting
		s.undecided = false
	default:
		s.comparison = s.controller.comparer.start(s, scope)
	}
}

// awaitComparison holds back a run that is due only for a revision which may not concern the workspace.
func (s *served) awaitComparison(ctx context.Context, urgent bool) (time.Time, error) {
	if urgent {
		return s.pass(ctx, run.Engineless)
	}
	s.queued = true
	return s.showWait(ctx, lifecycle.Queued, fmt.Sprintf("revision %.12s is being fetched, to see whether it changes the workspace's inputs", s.comparison.revision)), nil
}
