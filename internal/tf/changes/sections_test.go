package changes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

func rendered(address, fate string, lines int) string {
	return fmt.Sprintf("  # %s %s\n  + resource {\n%s    }", address, fate, strings.Repeat("      + a = <<-EOT\n\n          # b will be destroyed\n        EOT\n", lines))
}

func TestOnlyAPlansActionsAreCompared(t *testing.T) {
	actions := rendered("a.b", "will be created", 1) + "\n\nPlan: 1 to add, 0 to change, 0 to destroy."
	testenv.Equal(t, "the actions", Actions("Note: Objects have changed outside\n\nOpenTofu will perform the following actions:\n\n"+actions+"\n"), actions)
	testenv.Equal(t, "the outputs", Actions("Note: drift\n\nChanges to Outputs:\n  + a = 1\n"), "Changes to Outputs:\n  + a = 1")
}

func TestAPlanIsCutBetweenResourcesAndKeepsItsDestroys(t *testing.T) {
	const totals = "Plan: 3 to add, 0 to change, 2 to destroy."
	sections := []string{
		rendered("a.first", "will be created", 1), rendered("a.large", "will be created", 100), rendered("a.gone", "will be destroyed", 1),
		rendered("a.replaced", "must be replaced", 100), totals,
	}
	whole := strings.Join(sections, "\n\n")
	text, omitted := Cut(whole, 400)
	testenv.Equal(t, "what is kept", text, strings.Join([]string{sections[0], sections[2], "  # a.replaced must be replaced", totals}, "\n\n"))
	testenv.Equal(t, "how many are left out", omitted, 2)
	for limit := range len(whole) + 1 {
		if limit%37 != 0 && limit != len(whole) {
			continue
		}
		text, omitted := Cut(whole, limit)
		testenv.Equal(t, fmt.Sprint("that it fits ", limit, " and says if it is cut"), len(text) <= limit && (omitted == 0) == (text == whole), true)
		testenv.Equal(t, "that each resource is whole", strings.Count(text, "+ resource {"), strings.Count(text, "\n    }"))
	}
}
