package inputs

import (
	"encoding/json"
	"slices"

	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
)

// Unit is another workspace's outputs, for a configuration that knows it by its folder.
type Unit struct {
	// Path starts at the top of the source. Outputs are as `output -json` prints them.
	Path    string
	Outputs []byte
	// direct is false of a dependency's dependency.
	direct  bool
	secrets []string
}

// UnitOf describes the workspace at a path.
func UnitOf(path string, outputs map[string]tfstate.Output, direct bool) Unit {
	unit := Unit{Path: path, Outputs: []byte("{}"), direct: direct}
	if len(outputs) > 0 {
		unit.Outputs, _ = json.Marshal(outputs) // they came from JSON
	}
	for _, output := range outputs {
		if output.Sensitive {
			unit.secrets = append(unit.secrets, redact.Leaves(output.Value)...)
		}
	}
	return unit
}

// WithUnits adds them to the values.
func (v Values) WithUnits(units []Unit) Values {
	v.Units, v.Secrets = units, slices.Clone(v.Secrets)
	for _, unit := range units {
		if v.Secrets = append(v.Secrets, unit.secrets...); unit.direct {
			v.Digest = digest.New().Text(v.Digest, unit.Path).Bytes(unit.Outputs).String()
		}
	}
	return v
}
