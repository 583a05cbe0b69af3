package previews

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/tfagent/tfagent/internal/testenv"
)

func TestPeopleGoFirstAndABusyWorkspaceHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{size: 2, busy: map[string]bool{}}
		var mu sync.Mutex
		var started []string
		end := map[string]context.CancelFunc{}
		ask := func(name string, urgent bool) {
			ctx, cancel := context.WithCancel(t.Context())
			end[name] = cancel
			go func() {
				if release, err := p.take(ctx, name[:1], urgent, func() {}); err == nil {
					mu.Lock()
					started = append(started, name)
					mu.Unlock()
					<-ctx.Done()
					release()
				}
			}()
			synctest.Wait()
		}
		after := func(ended, want string) {
			t.Helper()
			end[ended]()
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			testenv.Equal(t, "those started after "+ended, strings.Join(started, " "), want)
		}
		for _, name := range []string{"a1", "a2", "b1", "c1", "d1"} {
			ask(name, false)
		}
		ask("e1", true)
		after("c1", "a1 b1")
		after("b1", "a1 b1 e1")
		after("e1", "a1 b1 e1 d1")
		after("a1", "a1 b1 e1 d1 a2")
	})
}
