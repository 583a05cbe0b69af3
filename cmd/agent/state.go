package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tfagent/tfagent/agent"
	"github.com/tfagent/tfagent/internal/admin"
	"github.com/tfagent/tfagent/statestore"
)

// onState finishes a command that works on a workspace's state.
func (o *options) onState(command *cobra.Command, work func(context.Context, *agent.Agent, []string) error) *cobra.Command {
	o.stateFlags(command.Flags())
	command.RunE = func(command *cobra.Command, arguments []string) error {
		err := o.withAgent(command.ErrOrStderr(), func(a *agent.Agent) error { return work(command.Context(), a, arguments) })
		if _, held := errors.AsType[*statestore.HeldError](err); held {
			return &exit{exitLocked, err}
		}
		return err
	}
	return o.onWorkspace(command)
}

func newState(o *options) *cobra.Command {
	return group("state", "Read, replace and restore a workspace's state", newStatePull(o), newStatePush(o), newStateHistory(o), newStateRestore(o))
}

func newStatePull(o *options) *cobra.Command {
	command := &cobra.Command{
		Use: "pull NAME", Short: "Print the state's JSON, secrets included", Example: "  tfagent state pull network > terraform.tfstate",
	}
	snapshot := command.Flags().String("snapshot", "", "print the snapshot with this serial or ID instead")
	return o.onState(command, func(ctx context.Context, a *agent.Agent, arguments []string) error {
		state, err := a.PullState(ctx, arguments[0], *snapshot)
		if err == nil {
			_, err = command.OutOrStdout().Write(state)
		}
		return err
	})
}

func newStatePush(o *options) *cobra.Command {
	command := &cobra.Command{
		Use: "push NAME FILE", Short: "Replace the state with a file, or with standard input if FILE is -",
		Example: "  terraform state pull | tfagent state push network -",
	}
	force := command.Flags().Bool("force", false, "replace a state of another lineage, a newer serial or another workspace, or a damaged one")
	return o.onState(command, func(ctx context.Context, a *agent.Agent, arguments []string) error {
		state, err := readFile(command, arguments[1])
		if err != nil {
			return &exit{exitInvalid, err}
		}
		return stored(command)(a.PushState(ctx, arguments[0], state, *force))
	})
}

// readFile takes text as Windows tools save it too: PowerShell's > writes UTF-16.
func readFile(command *cobra.Command, path string) ([]byte, error) {
	from := command.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		from = file
	}
	const limit = 1 << 30 // above the largest state that PushState accepts
	return io.ReadAll(io.LimitReader(transform.NewReader(from, unicode.BOMOverride(transform.Nop)), limit))
}

func stored(command *cobra.Command) func(statestore.Snapshot, error) error {
	return func(written statestore.Snapshot, err error) error {
		if err == nil {
			_, err = fmt.Fprintf(command.OutOrStdout(), "stored serial %d of lineage %s\n", written.Serial, written.Lineage)
		}
		return err
	}
}

func newUnlock(o *options) *cobra.Command {
	command := &cobra.Command{
		Use: "unlock NAME LOCK_ID", Short: "Free the Lease or the backend's lock, if this ID holds it",
		Long: `Free the Lease, or the lock of a Configured backend, if this ID holds it. An agent's Lease expires by
itself, so this is for the lock of an engine that died. A backend's lock takes the engine and the backend's
credentials: if only the agent's pod has those, run it there.`,
		Example: "  tfagent unlock network 6f1c2a9e-0d47-4b0c-9a55-3f8e1b7c2d10",
	}
	return o.onState(command, func(ctx context.Context, a *agent.Agent, arguments []string) error {
		freed, err := a.Unlock(ctx, arguments[0], arguments[1])
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), admin.DescribeUnlock(freed))
		return err
	})
}
