package turns

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfagent/tfagent/internal/testenv"
)

func TestAKeyThatIsFullStopsNoOtherAndItsWaitCanEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keyed Keyed
		var held []func()
		for _, key := range []string{"full", "full", "other"} {
			release, err := keyed.Take(t.Context(), key, 2)
			testenv.Must(t, err)
			held = append(held, release)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := keyed.Take(ctx, "full", 2)
		testenv.Equal(t, "that a third has waited in vain", errors.Is(err, context.DeadlineExceeded), true)
		for _, release := range held {
			release()
		}
		testenv.Equal(t, "the queues that are left", len(keyed.queues), 0)
	})
}
