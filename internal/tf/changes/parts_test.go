package changes

import (
	"fmt"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

const renderedPlan = `Note: Objects have changed outside of Terraform

  # thing.a has changed
  ~ resource "thing" "a" {
      ~ size = 1 -> 2
    }

Terraform will perform the following actions:

  # data.thing.d will be read during apply
 <= data "thing" "d" {}

  # module.m["x y"].thing.b must be replaced
-/+ resource "thing" "b" {
      ~ zone = "a" -> "b" # forces replacement

      - disk { # forces replacement
        }
    }

  # thing.a will be updated in-place
  ~ resource "thing" "a" {
      ~ size = 2 -> 1
    }

  # thing.a (deposed object 1234) will be destroyed
  - resource "thing" "a" {}

  # thing.old has moved to thing.c
    resource "thing" "c" {}

Plan: 1 to add, 1 to change, 2 to destroy.

Changes to Outputs:
  + name = "a"
`

func TestEachPartOfAPlanGoesToItsResource(t *testing.T) {
	const replaced = `module.m["x y"].thing.b`
	parts := Diff{Text: renderedPlan, Resources: []Resource{{Address: "thing.a"}, {Address: replaced}, {Address: "thing.c"}}}.Parts()
	testenv.Contains(t, parts.Resources["thing.a"], "2 -> 1", "deposed")
	testenv.Lacks(t, parts.Resources["thing.a"], "1 -> 2")
	testenv.Equal(t, "the move", parts.Resources["thing.c"], "  # thing.old has moved to thing.c\n    resource \"thing\" \"c\" {}")
	testenv.Equal(t, "what forces it", fmt.Sprint(Forcing(parts.Resources[replaced])), "[disk zone]")
	testenv.Equal(t, "the outputs", parts.Outputs, `  + name = "a"`)
	testenv.Contains(t, fmt.Sprint(parts.Drift), "1 -> 2")
	testenv.Lacks(t, fmt.Sprint(parts.Drift), "will perform")
	testenv.Contains(t, fmt.Sprint(parts.Other), "data.thing.d")
}
