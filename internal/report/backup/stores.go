package backup

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// atOnce bounds the memory that the backups to one store take: each holds one gzipped state.
	atOnce = 2
	// silentFor is how long a store that has not answered is left alone.
	silentFor = 10 * time.Second
)

var errSilent = errors.New("the store has just failed to answer in time (check the store and state.backup.endpoint)")

// Stores has the backups to each store take turns, so that one which hangs holds up no other, and each
// of its own workspaces soon learns of it. The zero Stores is ready.
type Stores struct {
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	turns       chan struct{}
	silentUntil time.Time
}

// inTurn calls send, unless the store has just been silent.
func (s *Stores) inTurn(ctx context.Context, endpoint string, send func() error) error {
	s.mu.Lock()
	if s.queues == nil {
		s.queues = map[string]*queue{}
	}
	if s.queues[endpoint] == nil {
		s.queues[endpoint] = &queue{turns: make(chan struct{}, atOnce)}
	}
	q := s.queues[endpoint]
	s.mu.Unlock()
	select {
	case q.turns <- struct{}{}:
		defer func() { <-q.turns }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	s.mu.Lock()
	silent := time.Now().Before(q.silentUntil)
	s.mu.Unlock()
	if silent {
		return errSilent
	}
	err := send()
	if _, refused := errors.AsType[*refusal](err); refused && errors.Is(err, context.DeadlineExceeded) {
		s.mu.Lock()
		defer s.mu.Unlock()
		q.silentUntil = time.Now().Add(silentFor)
	}
	return err
}
