package workspace

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tfagent/tfagent/internal/text/names"
)

// OutputRef names an output of another workspace in the same namespace.
type OutputRef struct {
	// The workspace.
	Workspace string `yaml:"workspace" required:"true"`
	// The output. If it is sensitive, the variable must be declared so too.
	Name string `yaml:"name" required:"true"`
	// Whether the variable is left to its default, and not waited for, when the output is absent or null.
	Optional bool `yaml:"optional"`
}

// Dependencies returns the workspaces that dependsOn, the outputRefs and terragrunt.dependencies name, sorted and once each.
func (s *Settings) Dependencies() []string {
	all := slices.AppendSeq(slices.Clone(s.DependsOn), maps.Values(s.DependenciesByPath()))
	for _, variable := range s.Variables {
		if from := variable.ValueFrom; from != nil && from.OutputRef != nil {
			all = append(all, from.OutputRef.Workspace)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (c checker) dependencies(s *Settings) {
	for i, name := range s.DependsOn {
		c.check(fmt.Sprintf("dependsOn[%d]", i), names.CheckWorkspace(name))
	}
	for i, variable := range s.Variables {
		if from := variable.ValueFrom; from != nil && from.OutputRef != nil {
			c.check(fmt.Sprintf("variables[%d].valueFrom.outputRef.workspace", i), names.CheckWorkspace(from.OutputRef.Workspace))
		}
	}
	if len(s.Dependencies()) > maxListLength {
		c.Problem("dependsOn", "a workspace can depend on at most %d others, those of its outputRefs included", maxListLength)
	}
}
