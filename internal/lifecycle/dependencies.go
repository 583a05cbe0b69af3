package lifecycle

import (
	"maps"
	"slices"

	"github.com/tfagent/tfagent/workspace"
)

// DependenciesByPath returns the workspaces that a configuration knows by their folders: those that its
// settings name, and those that a run has found. It is nil for a configuration that can have none.
func (r Record) DependenciesByPath(settings *workspace.Settings) map[string]string {
	named := settings.DependenciesByPath()
	if named == nil {
		return nil
	}
	all := map[string]string{}
	maps.Copy(all, r.facts.FoundDependencies)
	maps.Copy(all, named)
	return all
}

// Dependencies returns all the workspaces that this one depends on, sorted.
func (r Record) Dependencies(settings *workspace.Settings) []string {
	all := slices.AppendSeq(settings.Dependencies(), maps.Values(r.DependenciesByPath(settings)))
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// FoundDependencies takes the dependencies that only the files name, by their folders. If the run has
// started with other ones, it is superseded.
func (a *ActiveRun) FoundDependencies(found map[string]string) error {
	if maps.Equal(found, a.record.facts.FoundDependencies) {
		return nil
	}
	a.record.facts.FoundDependencies = found
	return Fail(Superseded, "its dependencies have changed, and another run follows with the new ones")
}
