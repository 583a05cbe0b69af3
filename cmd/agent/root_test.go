package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

func TestAFlagFromTheEnvironmentIsCheckedLikeOneThatIsTyped(t *testing.T) {
	for _, c := range []struct{ variable, value, typed, want string }{
		{"TFAGENT_ALL", "true", "state restore network --from-backup --identity key", "leave it out, or the name"},
		{"TFAGENT_IDENTITY", "key", "state restore --from-backup", "NAME is missing"},
		{"TFAGENT_DISCOVER", "true", "init", "--discover needs --git-url"},
	} {
		t.Run(c.variable, func(t *testing.T) {
			t.Setenv(c.variable, c.value)
			root := newRoot(&options{})
			root.SetArgs(strings.Fields(c.typed))
			testenv.Contains(t, fmt.Sprint(root.Execute()), c.want)
		})
	}
}
