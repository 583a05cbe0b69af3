// Package graph orders workspaces by what they depend on.
package graph

import (
	"maps"
	"slices"
	"strings"
)

// CycleError reports workspaces that depend on each other. The first is also the last.
type CycleError struct{ Path []string }

func (e *CycleError) Error() string {
	return "the dependencies form a cycle, " + strings.Join(e.Path, " -> ") + ": remove one from dependsOn or an outputRef, or a unit's dependency"
}

// Walk returns the workspaces from, and all that they depend on, each after its dependencies. It asks
// needs once for each.
func Walk(needs func(name string) ([]string, error), from ...string) ([]string, error) {
	w := walker{needs: needs, finished: map[string]bool{}}
	for _, name := range from {
		if err := w.visit(name); err != nil {
			return nil, err
		}
	}
	return w.order, nil
}

type walker struct {
	needs func(string) ([]string, error)
	// finished is false for those on path.
	finished    map[string]bool
	path, order []string
}

func (w *walker) visit(name string) error {
	if finished, met := w.finished[name]; finished {
		return nil
	} else if met {
		return &CycleError{append(w.path[slices.Index(w.path, name):], name)}
	}
	needs, err := w.needs(name)
	if err != nil {
		return err
	}
	w.finished[name], w.path = false, append(w.path, name)
	for _, need := range needs {
		if err := w.visit(need); err != nil {
			return err
		}
	}
	w.finished[name], w.path, w.order = true, w.path[:len(w.path)-1], append(w.order, name)
	return nil
}

// Stages returns the workspaces in groups that can be applied side by side, each after the last.
func Stages(needs map[string][]string) ([][]string, error) {
	order, err := Walk(func(name string) ([]string, error) { return needs[name], nil }, slices.Sorted(maps.Keys(needs))...)
	var stages [][]string
	stageOf := map[string]int{}
	for _, name := range order {
		for _, need := range needs[name] {
			stageOf[name] = max(stageOf[name], stageOf[need]+1)
		}
		if stageOf[name] == len(stages) {
			stages = append(stages, nil)
		}
		stages[stageOf[name]] = append(stages[stageOf[name]], name)
	}
	for _, stage := range stages {
		slices.Sort(stage)
	}
	return stages, err
}
