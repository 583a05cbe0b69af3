package lifecycle_test

import (
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

func TestWhatTheStatusKnowsOfMemoryCountsOnlyForItsOwnRun(t *testing.T) {
	applying := lifecycle.Status{Phase: lifecycle.Applying, Run: "7", Message: "applying +1 ~0 -0"}
	noted, changed := applying.ShortOfMemory(7, "it was using 99Mi")
	testenv.Equal(t, "that it is noted", changed, true)
	testenv.Equal(t, "what is known", noted.MemoryOf(lifecycle.RunSummary{Number: 7}), "it was using 99Mi")
	testenv.Equal(t, "of another run", noted.MemoryOf(lifecycle.RunSummary{Number: 8}), "")
	testenv.Equal(t, "without a note", applying.MemoryOf(lifecycle.RunSummary{Number: 7}), "")
	for name, status := range map[string]lifecycle.Status{"twice": noted, "after the end": {Phase: lifecycle.Failed, Run: "7"}, "in a later run": {Phase: lifecycle.Planning, Run: "8"}} {
		_, changed := status.ShortOfMemory(7, "more")
		testenv.Equal(t, name, changed, false)
	}
}
