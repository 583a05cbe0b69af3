// Package turns limits how much work of one kind goes on at a time, so that a kind that hangs stops no other.
package turns

import (
	"context"
	"sync"
)

// Keyed has a queue for each key that is in use. The zero Keyed is ready.
type Keyed struct {
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	taken chan struct{}
	users int
}

// Take waits until fewer than limit others hold a turn for key, or ctx ends. release ends the turn.
func (k *Keyed) Take(ctx context.Context, key string, limit int) (release func(), err error) {
	q := k.join(key, limit)
	select {
	case q.taken <- struct{}{}:
		return func() {
			<-q.taken
			k.leave(key, q)
		}, nil
	case <-ctx.Done():
		k.leave(key, q)
		return nil, context.Cause(ctx)
	}
}

func (k *Keyed) join(key string, limit int) *queue {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.queues == nil {
		k.queues = map[string]*queue{}
	}
	if k.queues[key] == nil {
		k.queues[key] = &queue{taken: make(chan struct{}, limit)}
	}
	k.queues[key].users++
	return k.queues[key]
}

func (k *Keyed) leave(key string, q *queue) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if q.users--; q.users == 0 {
		delete(k.queues, key)
	}
}
