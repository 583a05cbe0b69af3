package backup

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tfagent/tfagent/internal/system/turns"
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
	turns turns.Keyed

	mu          sync.Mutex
	silentUntil map[string]time.Time
}

// inTurn calls send, unless the store has just been silent.
func (s *Stores) inTurn(ctx context.Context, endpoint string, send func() error) error {
	release, err := s.turns.Take(ctx, endpoint, atOnce)
	if err != nil {
		return err
	}
	defer release()
	s.mu.Lock()
	silent := time.Now().Before(s.silentUntil[endpoint])
	s.mu.Unlock()
	if silent {
		return errSilent
	}
	err = send()
	if _, refused := errors.AsType[*refusal](err); refused && errors.Is(err, context.DeadlineExceeded) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.silentUntil == nil {
			s.silentUntil = map[string]time.Time{}
		}
		s.silentUntil[endpoint] = time.Now().Add(silentFor)
	}
	return err
}
