package pipeline

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tfagent/tfagent/internal/lifecycle"
)

// DependencyError reports a configuration that depends on other folders of its source, and lacks the outputs of some.
type DependencyError struct {
	// unnamed are all its dependencies that the settings give no workspace for.
	unnamed, lacking []string
}

func (e *DependencyError) Error() string {
	return fmt.Sprintf("it depends on the unit %s, and no workspace has applied that yet: `tfagent status` says what it waits for", lifecycle.Some(e.lacking))
}

// Needs are the dependencies that only a configuration's files name.
type Needs struct {
	// Paths are their folders, from the top of the source.
	Paths []string
	// Unmet is set if the fetch has failed for lack of a dependency's outputs.
	Unmet bool
}

// NeedsOf takes the results of a fetch. known is false if that failed before it could tell.
func NeedsOf(config Configuration, err error) (needs Needs, known bool) {
	if lack, lacks := errors.AsType[*DependencyError](err); lacks {
		return Needs{lack.unnamed, true}, true
	} else if err != nil {
		return Needs{}, false
	}
	return Needs{Paths: config.Source.Spec.unnamed(config.tree.generated.dependencies)}, true
}

// unnamed leaves out the folders that the settings give a workspace for.
func (s Spec) unnamed(paths []string) []string {
	named := s.Settings.DependenciesByPath()
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return named[path] != "" })
}
