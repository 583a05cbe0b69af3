package previews

import (
	"context"
	"slices"
	"sync"
)

// pool shares the slots of previews, which are apart from those of runs. A workspace has one preview at
// a time, and people's requests go before pull requests.
type pool struct {
	size int

	mu      sync.Mutex
	busy    map[string]bool
	waiting []*ticket
}

type ticket struct {
	workspace string
	urgent    bool
	granted   chan struct{}
}

// take waits for a slot. queued is called first if none is free.
func (p *pool) take(ctx context.Context, workspace string, urgent bool, queued func()) (release func(), err error) {
	t := &ticket{workspace, urgent, make(chan struct{})}
	release = func() {
		p.change(func() {
			if at := slices.Index(p.waiting, t); at >= 0 {
				p.waiting = slices.Delete(p.waiting, at, at+1)
			} else {
				delete(p.busy, workspace)
			}
		})
	}
	p.change(func() { p.waiting = append(p.waiting, t) })
	select {
	case <-t.granted:
		return release, nil
	default:
		queued()
	}
	select {
	case <-t.granted:
		return release, nil
	case <-ctx.Done():
		release()
		return nil, context.Cause(ctx)
	}
}

// change makes an edit, and then hands out the slots that are free.
func (p *pool) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	for _, urgent := range []bool{true, false} {
		p.waiting = slices.DeleteFunc(p.waiting, func(t *ticket) bool {
			granted := t.urgent == urgent && len(p.busy) < p.size && !p.busy[t.workspace]
			if granted {
				p.busy[t.workspace] = true
				close(t.granted)
			}
			return granted
		})
	}
}
