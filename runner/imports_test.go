package runner

import (
	"testing"

	"github.com/tfagent/tfagent/internal/engine/diagnose"
	"github.com/tfagent/tfagent/internal/testenv"
)

func TestEachImportGetsItsOwnRefusal(t *testing.T) {
	i := importing{imports: []Import{
		{"random_pet.x", "cat"}, {"aws_rule.r", "rule-1"}, {`module.m["a.b"].aws_key.k`, "key"}, {"thing.gone", "1"}, {"thing.a", "2"}, {"thing.a2", "3"}, {"thing.fine", "4"},
	}}
	remove, err := i.write(t.TempDir())
	testenv.Must(t, err)
	defer remove()
	for _, each := range []string{"random_pet.x", "aws_rule.r", `module.m["a.b"].aws_key.k`, "thing.fine"} {
		i.progress(each + ": Preparing import... [id=x]")
	}
	i.progress("thing.fine: Refreshing state... [id=4]")
	i.blame([]diagnose.Diagnostic{
		{Summary: "Resource Import Not Implemented"}, {Summary: `unexpected format for ID ("rule-1")`}, {Summary: "resource aws_key doesn't support import"},
		{Summary: "Configuration for import target does not exist", File: importsFile, Line: 14}, {Summary: "Throttled", Detail: "It was reading thing.a2."},
	})
	for address, want := range map[string]Refusal{
		"random_pet.x":              {"the provider cannot import it by that ID (Resource Import Not Implemented)", true},
		"aws_rule.r":                {`the provider cannot import it by that ID (unexpected format for ID ("rule-1"))`, false},
		`module.m["a.b"].aws_key.k`: {"the provider cannot import it by that ID (resource aws_key doesn't support import)", true},
		"thing.gone":                {"the engine refuses the import (Configuration for import target does not exist)", true},
		"thing.a2":                  {"the engine refuses the import (Throttled)", false}, "thing.a": {}, "thing.fine": {},
	} {
		testenv.Equal(t, address, i.refused[address], want)
	}
}
