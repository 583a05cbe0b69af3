package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/tfagent/tfagent/agent"
	"github.com/tfagent/tfagent/internal/client/render"
	"github.com/tfagent/tfagent/internal/text/names"
)

func newInputs(o *options) *cobra.Command {
	command := o.onWorkspace(&cobra.Command{
		Use: "inputs NAME", Short: "List the paths of the source that count as inputs, and why",
		Long: `List the paths of a workspace's source that count as its inputs, and why. A commit that changes none of them starts no run.
A module's folder counts without its Markdown files, its .github folder and the other modules below it.

It fetches the source from where this command runs, with the workspace's credential, and changes nothing.`,
		Example: "  tfagent inputs network\n  kubectl exec deploy/tfagent -- tfagent inputs network -o json",
	})
	o.stateFlags(command.Flags())
	format := outputFlag(command, "table", "json")
	command.RunE = func(command *cobra.Command, arguments []string) error {
		if err := names.CheckWorkspace(arguments[0]); err != nil {
			return &exit{exitInvalid, err}
		}
		return o.withAgent(command.ErrOrStderr(), func(a *agent.Agent) error {
			inputs, err := a.Inputs(command.Context(), arguments[0])
			if err != nil {
				return err
			}
			return show(command, format, inputs, inputsTable)
		})
	}
	return command
}

func inputsTable(to io.Writer, inputs []agent.Input) error {
	rows := [][]string{{"PATH", "WHY"}}
	for _, input := range inputs {
		rows = append(rows, []string{input.Path, input.Why})
	}
	return render.Table(to, rows...)
}
