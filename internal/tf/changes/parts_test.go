package changes

import (
	"fmt"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"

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

  # module.m["x has moved to y"].thing.b must be replaced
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
	const replaced = `module.m["x has moved to y"].thing.b`
	parts := Diff{Text: renderedPlan, Resources: []Resource{
		{Address: "thing.a", Action: "delete"}, {Address: "thing.a", Action: "update"}, {Address: replaced, Action: "replace"}, {Address: "thing.c", Action: "move"},
	}}.Parts()
	testenv.Contains(t, parts.Resources[0], "deposed")
	testenv.Contains(t, parts.Resources[1], "2 -> 1")
	testenv.Lacks(t, parts.Resources[1], "1 -> 2", "deposed")
	testenv.Equal(t, "the move", parts.Resources[3], "  # thing.old has moved to thing.c\n    resource \"thing\" \"c\" {}")
	testenv.Contains(t, parts.Resources[2], "zone", "disk {")
	testenv.Equal(t, "the outputs", parts.Outputs, `  + name = "a"`)
	testenv.Contains(t, fmt.Sprint(parts.Drift), "1 -> 2")
	testenv.Lacks(t, fmt.Sprint(parts.Drift), "will perform")
	testenv.Contains(t, fmt.Sprint(parts.Other), "data.thing.d")
}

func TestWhatForcesAReplacementIsNamedWithoutItsKeys(t *testing.T) {
	change := testenv.FromJSON[tfjson.Change](t, `{"replace_paths": [["zone"], ["keepers", "secret"], ["keepers", "other"], []]}`)
	testenv.Equal(t, "the attributes", fmt.Sprint(forcing(&change)), "[keepers zone]")
}
