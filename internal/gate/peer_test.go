package gate

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/workspace"
)

func TestADestroyWaitsForADependantOfWhichLittleIsKnown(t *testing.T) {
	const hasRun = `{"formatVersion": 1, "runs": [{"number": 1}]`
	for name, c := range map[string]struct {
		record    string
		dependsOn []string
		problem   error
		waits     bool
	}{
		"it has only planned":                       {hasRun + "}", []string{"net"}, nil, false},
		"it is in its first apply":                  {hasRun + `, "partial": true}`, []string{"net"}, nil, true},
		"it has no record, and needs nothing now":   {`{"formatVersion": 1}`, nil, nil, false},
		"it has no record, and unreadable settings": {`{"formatVersion": 1}`, nil, errors.New("unknown field"), true},
	} {
		seen := lifecycle.Observation{UID: "1", Settings: &workspace.Settings{DependsOn: c.dependsOn}, Problem: c.problem}
		find := func(context.Context, string) (Peer, error) {
			return PeerOf(seen, testenv.FromJSON[lifecycle.Record](t, c.record)), nil
		}
		why, err := liveDependants(t.Context(), []string{"net"}, []string{"app"}, find, false)
		testenv.Must(t, err)
		testenv.Equal(t, "that it waits if "+name, strings.HasSuffix(why, ": app"), c.waits)
	}
}
