package lifecycle

import (
	"maps"
	"slices"

	"github.com/tfagent/tfagent/workspace"
)

// Units returns the workspaces that a configuration knows by their folders: those that its settings
// name, and those that a run has found.
func (r Record) Units(settings *workspace.Settings) map[string]string {
	units := map[string]string{}
	if settings.Terragrunt != nil {
		maps.Copy(units, r.facts.Units)
		maps.Copy(units, settings.Units())
	}
	return units
}

// Dependencies returns all the workspaces that this one depends on, sorted.
func (r Record) Dependencies(settings *workspace.Settings) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(settings.Dependencies(), maps.Values(r.Units(settings))))))
}

// FoundUnits takes the workspaces of the folders that the configuration depends on and the settings do
// not name. If they are not those that the run has reckoned with, that ends it, and another follows.
func (a *ActiveRun) FoundUnits(units map[string]string) error {
	if maps.Equal(units, a.record.facts.Units) {
		return nil
	}
	a.record.facts.Units = units
	return Fail(Superseded, "the unit's dependencies have changed, and the next run reckons with them")
}
