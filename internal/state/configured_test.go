package state

import (
	"fmt"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/redact"
)

func TestOnlyNothingOrAnUnusedStateFromABackendMeansNoState(t *testing.T) {
	for printed, want := range map[string]string{
		"":   "exists: false, refused: false",
		"\n": "exists: false, refused: false",
		`{"version": 4, "serial": 0, "lineage": "made-up", "resources": []}`: "exists: false, refused: false",
		`{"version": 4, "serial": 3, "lineage": "real", "resources": []}`:    "exists: true, refused: false",
		`{"version": 4, "serial": 3, "lin`:                                   "exists: false, refused: true",
		"A banner from a wrapper script":                                     "exists: false, refused: true",
	} {
		reading, err := readPulled([]byte(printed), lifecycle.Location{Backend: "s3"}, &redact.Redactor{})
		testenv.Equal(t, "the reading of "+printed, fmt.Sprintf("exists: %t, refused: %t", reading.State.Exists, err != nil), want)
	}
}
