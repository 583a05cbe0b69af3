package run

import (
	"context"
	"slices"

	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/text/redact"
)

// pruneAbove is how many values are remembered before those that have left the state are dropped.
// Until then they stay, since a snapshot that is restored may bring them back.
const pruneAbove = 100

// secrets finds the secret values that have reached the state or a plan. After a Secret is rotated,
// nothing else says that its old value must stay hidden.
type secrets struct {
	// found have been seen there, in this run or an earlier one. unseen are this run's other values.
	found, unseen []string
	// current are all of this run's values.
	current []string
	changed bool
}

func (r *run) recallSecrets(ctx context.Context, config pipeline.Configuration) (*secrets, error) {
	found, err := r.workspace.Store.Secrets(ctx)
	r.console.Redactor.Add(found...)
	current := slices.Compact(slices.Sorted(slices.Values(slices.Concat(config.Source.Spec.Secrets(), config.Secrets))))
	return &secrets{found: found, unseen: without(current, found), current: current}, err
}

func without(values, known []string) []string {
	return slices.DeleteFunc(slices.Clone(values), func(value string) bool { return slices.Contains(known, value) })
}

func (r *run) storeSecrets(ctx context.Context, s *secrets) {
	if !s.changed {
		return
	}
	if err := r.withRoom(ctx, func() error { return r.workspace.Store.SetSecrets(ctx, s.found) }); err != nil {
		r.warn("a secret in the state will not be redacted once it is rotated", err)
	}
	s.changed = false
}

// noteState notes the secrets in the state that the run starts from. If more than pruneAbove are remembered, it
// first forgets those that this state lacks.
func (s *secrets) noteState(state []byte) {
	if len(s.found) > pruneAbove {
		kept := occurring(s.found, state)
		s.changed = len(kept) < len(s.found)
		s.found, s.unseen = kept, without(s.current, kept)
	}
	s.note(state)
}

func (s *secrets) note(text []byte) {
	for _, value := range occurring(s.unseen, text) {
		s.found, s.changed = append(s.found, value), true
		s.unseen = slices.DeleteFunc(s.unseen, func(other string) bool { return other == value })
	}
}

// occurring returns the values that a text holds in any encoding. Usually that is none, which one scan shows.
func occurring(values []string, text []byte) []string {
	if len(values) == 0 || !holdsAny(values, text) {
		return nil
	}
	if len(values) == 1 {
		return slices.Clone(values)
	}
	half := len(values) / 2
	return append(occurring(values[:half], text), occurring(values[half:], text)...)
}

// holdsAny goes piece by piece, so that a large state is not copied.
func holdsAny(values []string, text []byte) bool {
	const piece, overlap = 1 << 20, 1 << 10
	redactor := &redact.Redactor{}
	redactor.Add(values...)
	for start := 0; start < len(text); start += piece {
		if redactor.Finds(string(text[start:min(start+piece+overlap, len(text))])) {
			return true
		}
	}
	return false
}
