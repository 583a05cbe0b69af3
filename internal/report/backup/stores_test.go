package backup

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfagent/tfagent/internal/testenv"
)

func TestAStoreThatHangsHoldsUpNoOtherAndItsOwnWorkspacesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stores Stores
		var sending sync.WaitGroup
		started := time.Now()
		for range 100 {
			sending.Go(func() {
				err := stores.inTurn(t.Context(), "hangs", func() error {
					time.Sleep(callTimeout) // of the bubble's clock
					return &refusal{cause: context.DeadlineExceeded}
				})
				testenv.Equal(t, "that it failed", err != nil, true)
			})
		}
		synctest.Wait()
		testenv.Must(t, stores.inTurn(t.Context(), "works", func() error { return nil }))
		testenv.Equal(t, "the other store's wait", time.Since(started), 0)
		sending.Wait()
		testenv.Equal(t, "the time until all know", time.Since(started), callTimeout)
		testenv.Equal(t, "that it is left alone", errors.Is(stores.inTurn(t.Context(), "hangs", nil), errSilent), true)
		time.Sleep(silentFor)
		testenv.Must(t, stores.inTurn(t.Context(), "hangs", func() error { return nil }))
	})
}
