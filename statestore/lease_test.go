package statestore_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/statestore"
)

func heldBy(t *testing.T, store *statestore.Store) *statestore.HeldError {
	t.Helper()
	_, err := store.TryLock(t.Context(), "test")
	held, isHeld := errors.AsType[*statestore.HeldError](err)
	if !isHeld {
		t.Fatalf("TryLock returned %v, want a HeldError", err)
	}
	return held
}

func awaitLock(t *testing.T, store *statestore.Store) (lock *statestore.Lock) {
	t.Helper()
	testenv.Await(t, "the Lease", func() bool {
		lock, _ = store.TryLock(t.Context(), "test")
		return lock != nil
	})
	return lock
}

func cutAll(*http.Request) testenv.Fault { return testenv.Cut }

func TestARaceForTheLeaseHasOneWinner(t *testing.T) {
	p := newPlace(t)
	connection, err := statestore.Connect(cluster.Config)
	testenv.Must(t, err)
	for range 2 { // once to create the Lease, once to update it
		var winners, losers atomic.Int64
		var won atomic.Pointer[statestore.Lock]
		var racing sync.WaitGroup
		start, clients := make(chan struct{}), size(100, 1000)
		for range clients {
			store := connection.Store(statestore.Options{Address: p.address, LeaseDuration: time.Hour})
			racing.Go(func() {
				<-start
				if lock, err := store.TryLock(t.Context(), "race"); err == nil {
					winners.Add(1)
					won.Store(lock)
				} else if _, held := errors.AsType[*statestore.HeldError](err); held {
					losers.Add(1)
				}
			})
		}
		close(start)
		racing.Wait()
		testenv.Equal(t, "winners", winners.Load(), 1)
		testenv.Equal(t, "losers", losers.Load(), int64(clients-1))
		testenv.Must(t, won.Load().Release(t.Context()))
	}
}

func TestClientsThatCountUnderTheLeaseLoseNoIncrement(t *testing.T) {
	p, clients, rounds := newPlace(t), size(8, 100), size(8, 100)
	addOne := func(store *statestore.Store) error {
		lock, err := store.TryLock(t.Context(), "count")
		for _, held := errors.AsType[*statestore.HeldError](err); held; _, held = errors.AsType[*statestore.HeldError](err) {
			<-time.After(time.Duration(clients) * 2 * time.Millisecond) // spares the server; nothing depends on it
			lock, err = store.TryLock(t.Context(), "count")
		}
		if err != nil {
			return err
		}
		state, err := lock.Load(t.Context())
		if err == nil {
			_, err = lock.Save(t.Context(), fmt.Appendf(nil, `{"version":4,"lineage":"one","serial":%d}`, state.Serial+1))
		}
		return errors.Join(err, lock.Release(t.Context()))
	}
	var counting sync.WaitGroup
	for range clients {
		store := p.store()
		counting.Go(func() {
			for range rounds {
				if err := addOne(store); err != nil {
					t.Error(err)
				}
			}
		})
	}
	counting.Wait()
	state, err := p.store().Read(t.Context())
	testenv.Must(t, err)
	testenv.Equal(t, "the total", state.Serial, uint64(clients*rounds))
}

func TestOnlyALeaseThatGoesUnrenewedIsTakenOver(t *testing.T) {
	p, proxy := newPlace(t), cluster.Proxy(t)
	first, _ := p.load(p.via(proxy.Config, 2*time.Second))
	rival, calls := p.store(), proxy.Calls.Load()
	testenv.Await(t, "more than a whole duration of renewals", func() bool {
		testenv.Equal(t, "the holder", heldBy(t, rival).ID, first.ID())
		return proxy.Calls.Load() > calls+8
	})
	proxy.Set(cutAll)
	second := awaitLock(t, rival)
	if cause := context.Cause(first.Safe()); !errors.Is(cause, statestore.ErrUnrenewed) {
		t.Fatalf("at the takeover the first holder knew of %v, want ErrUnrenewed", cause)
	}
	proxy.Set(nil)
	testenv.Must(t, first.Release(t.Context()))
	testenv.Equal(t, "the holder after the first's release", heldBy(t, p.store()).ID, second.ID())
}

// The stock CLI leaves our annotations and renewTime in place when it locks.
func TestAPersonsLockIsNeverTakenEvenWithOurFieldsOnIt(t *testing.T) {
	p, proxy := newPlace(t), cluster.Proxy(t)
	p.load(p.via(proxy.Config, time.Second))
	proxy.Set(cutAll)
	info, _ := json.Marshal(`{"ID":"person","Who":"user@laptop","Created":"2020-01-02T03:04:05Z"}`)
	_, err := cluster.Client.Leases(p.address.Namespace).Patch(t.Context(), "lock-tfstate-default-net",
		fmt.Appendf(nil, `{"metadata":{"annotations":{"app.terraform.io/lock-info":%s}},"spec":{"holderIdentity":"person"}}`, info))
	testenv.Must(t, err)

	// An abandoned Lease of twice the duration, watched alongside, shows that enough time has passed.
	clock := newPlace(t)
	clock.load(clock.via(cluster.Proxy(t).Config, time.Hour))
	_, err = cluster.Client.Leases(clock.address.Namespace).Patch(t.Context(), "lock-tfstate-default-net", []byte(`{"spec":{"leaseDurationSeconds":2}}`))
	testenv.Must(t, err)
	rival, clockRival := p.store(), clock.store()
	testenv.Await(t, "the other Lease to expire", func() bool {
		testenv.Contains(t, heldBy(t, rival).Error(), "user@laptop", "2020-01-02T03:04:05Z", "lock ID person")
		lock, _ := clockRival.TryLock(t.Context(), "test")
		return lock != nil
	})
}

func TestUnlockNeedsTheHoldersID(t *testing.T) {
	p := newPlace(t)
	freed, err := p.store().Unlock(t.Context(), "any")
	testenv.Must(t, err)
	testenv.Equal(t, "freeing a Lease that does not exist", freed, false)
	lock, _ := p.load(p.store())
	if _, err := p.store().Unlock(t.Context(), "wrong"); err == nil {
		t.Fatal("a wrong ID was accepted")
	}
	p.forceUnlock(lock)
	if err := lock.Confirm(t.Context()); !errors.Is(err, statestore.ErrLost) {
		t.Fatalf("Confirm returned %v, want ErrLost", err)
	}
}

func TestALeaseIsTakenAndFreedThoughRepliesAreLost(t *testing.T) {
	p, proxy := newPlace(t), cluster.Proxy(t)
	var writes atomic.Int64
	proxy.Set(func(request *http.Request) testenv.Fault {
		if request.Method != http.MethodGet && writes.Add(1)%3 == 1 {
			return testenv.DropReply
		}
		return testenv.Pass
	})
	lock, _ := p.load(p.via(proxy.Config, time.Hour))
	testenv.Equal(t, "the holder", heldBy(t, p.store()).ID, lock.ID())
	testenv.Must(t, lock.Release(t.Context()))
	p.load(p.store())
}
