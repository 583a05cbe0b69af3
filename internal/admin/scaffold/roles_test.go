package scaffold

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

func TestRolesNeverGrantEverySecret(t *testing.T) {
	for want, workspaces := range map[string][]string{"there is no workspace": nil, `""`: {""}, `"*"`: {"net", "*"}} {
		manifest, err := Roles("", workspaces)
		testenv.Contains(t, fmt.Sprint(err), want)
		testenv.Equal(t, "what is printed", string(manifest), "")
	}
	manifest, err := Roles("team", []string{"net", "net"})
	testenv.Must(t, err)
	testenv.Equal(t, "the rules with Secrets", strings.Count(string(manifest), "resources: [secrets]"), 2)
	testenv.Equal(t, "the rules with the trail", strings.Count(string(manifest), "tfagent-net.audit"), 2)
	testenv.Lacks(t, string(manifest), ".record", ".plan", ".outputs", ".snapshot.", ".secrets", ".kept", "tfstate")
}
