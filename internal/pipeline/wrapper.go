package pipeline

import (
	"context"

	"github.com/tfagent/tfagent/internal/tf/reads"
)

// This file is all that the other steps know of a program such as Terragrunt, which generates the root
// module and surrounds the engine's commands.

// Purpose is what a configuration is fetched for, as far as that is known then. The zero Purpose is to read it.
type Purpose struct {
	// Command is the engine's: plan, or one of `tfagent exec`.
	Command string
	Destroy bool
	// Mocks is set for a plan that can never be applied, in which mocks may stand in for missing outputs.
	Mocks bool
}

// generated describes a root module that a wrapper has made. It is zero for one that is taken as it is.
type generated struct {
	// from is the folder of the source that it was made of, and top the folder of the tree that holds the result.
	from, top string
	// modules and found are what the root module calls and reads, by their paths in the tree.
	modules, found []string
	// commands are the wrapper's own hooks.
	commands []reads.Command
	// constraint limits the engine's version further.
	constraint string
	// dependencies are the folders of the source that must be applied first.
	dependencies []string
	warnings     []string
}

// wrapper surrounds the engine's commands during one run.
type wrapper interface {
	// wrapped returns a Source with the environment that the wrapper has for the engine.
	wrapped(from Source) Source
	// beforePlan, beforeExec and beforeApply prepare the engine for that command. precedesApply reports that beforeApply does anything.
	beforePlan(ctx context.Context, p Prepared, operation Operation) error
	beforeExec(ctx context.Context, p Prepared, command string) error
	beforeApply(ctx context.Context, p Prepared, operation Operation) error
	precedesApply() bool
	// finish follows any command but an apply, which afterApply follows. Its error is the wrapper's own.
	finish(failure error) error
	afterApply(failure error)
	// check tries out what an apply has made, if hasChecks.
	check(ctx context.Context) error
	hasChecks() bool
	// save writes the private files that must go with a saved plan. restore reads them, and returns the engine's environment.
	save(private string) (paths []string, err error)
	restore(private string, env []string) []string
	// abort ends the wrapper before it can do any more.
	abort()
}

// bare is the wrapper of an engine that has none.
type bare struct{}

func (bare) wrapped(from Source) Source                             { return from }
func (bare) beforePlan(context.Context, Prepared, Operation) error  { return nil }
func (bare) beforeExec(context.Context, Prepared, string) error     { return nil }
func (bare) beforeApply(context.Context, Prepared, Operation) error { return nil }
func (bare) precedesApply() bool                                    { return false }
func (bare) finish(error) error                                     { return nil }
func (bare) afterApply(error)                                       {}
func (bare) check(context.Context) error                            { return nil }
func (bare) hasChecks() bool                                        { return false }
func (bare) save(string) ([]string, error)                          { return nil, nil }
func (bare) restore(_ string, env []string) []string                { return env }
func (bare) abort()                                                 {}
