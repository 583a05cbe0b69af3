package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/client/render"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/logs"
)

// withClient adapts a client command's work to cobra.
func (o *options) withClient(work func(context.Context, *client.Client, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, arguments []string) error {
		c, err := o.client()
		if err != nil {
			return err
		}
		return work(command.Context(), c, arguments)
	}
}

// show prints a value as JSON if that was asked for, and else with text.
func show[T any](command *cobra.Command, format *choice, value T, text func(io.Writer, T) error) error {
	if format.String() == "json" {
		return render.JSON(command.OutOrStdout(), value)
	}
	return text(command.OutOrStdout(), value)
}

func newStatus(o *options) *cobra.Command {
	command := o.onWorkspace(&cobra.Command{
		Use: "status [NAME]", Short: "Show where a workspace stands, or a table of them all",
		Example: "  tfagent status --watch\n  tfagent status -A -l team=payments\n  tfagent status network -o json",
	})
	format := outputFlag(command, "table", "json")
	watch := command.Flags().BoolP("watch", "w", false, "go on, with a row or a JSON object for each change")
	var selection client.Selection
	command.Flags().BoolVarP(&selection.AllNamespaces, "all-namespaces", "A", false, "list the workspaces of every namespace")
	selector := command.Flags().StringP("selector", "l", "", "list the workspaces whose ConfigMaps have these labels")
	command.RunE = o.withClient(func(ctx context.Context, c *client.Client, arguments []string) (err error) {
		if selection.Labels, err = labels.Parse(*selector); err != nil {
			return usage("--selector: %w", err)
		} else if len(arguments) > 0 && (selection.AllNamespaces || *selector != "") {
			return usage("--all-namespaces and --selector choose among all workspaces: leave them out, or the name")
		}
		table := render.StatusTable{ShowsNamespace: selection.AllNamespaces}
		if *watch {
			return c.WatchStatuses(ctx, strings.Join(arguments, ""), selection, statusPrinter(command.OutOrStdout(), format, table))
		}
		if len(arguments) == 0 {
			statuses, err := c.Statuses(ctx, selection)
			if err != nil {
				return err
			}
			if at := slices.IndexFunc(statuses, func(s client.Status) bool { return s.ForgeProblem != "" && !s.Deleted }); at >= 0 {
				command.PrintErrf("Warning: the pull requests of %s are not followed: %s\n", statuses[at].Name, logs.Printable(statuses[at].ForgeProblem))
			}
			if owing := client.OwingBackups(statuses); len(owing) > 0 {
				command.PrintErrf("Warning: backups are owed, and `tfagent status NAME` says why: %s\n", lifecycle.Some(owing))
			}
			return show(command, format, statuses, table.Print)
		}
		status, err := c.Status(ctx, arguments[0])
		if err != nil {
			return err
		}
		return show(command, format, status, render.Status)
	})
	return command
}

func statusPrinter(to io.Writer, format *choice, table render.StatusTable) func([]client.Status) error {
	if format.String() != "json" {
		return table.Stream(to)
	}
	return func(statuses []client.Status) (err error) {
		for _, status := range statuses {
			err = errors.Join(err, render.JSON(to, status))
		}
		return err
	}
}

func newDiff(o *options) *cobra.Command {
	command := o.onWorkspace(&cobra.Command{
		Use: "diff NAME", Short: "Show the latest plan, or an applied one, with sensitive values masked",
		Example: "  tfagent diff network\n  tfagent diff network -o markdown > comment.md",
	})
	format := outputFlag(command, "text", "markdown", "json")
	number := runFlag(command)
	command.RunE = o.withClient(func(ctx context.Context, c *client.Client, arguments []string) (err error) {
		var diff client.Diff
		if *number == 0 {
			diff, err = c.Diff(ctx, arguments[0])
		} else {
			diff, err = c.DiffOfRun(ctx, arguments[0], *number)
		}
		if err != nil {
			return err
		}
		if format.String() == "markdown" {
			return render.DiffMarkdown(command.OutOrStdout(), diff)
		}
		return show(command, format, diff, render.Diff)
	})
	return command
}

func newHistory(o *options) *cobra.Command {
	command := o.onWorkspace(&cobra.Command{Use: "history NAME", Short: "List the latest runs", Example: "  tfagent history network"})
	format := outputFlag(command, "table", "json")
	command.RunE = o.withClient(func(ctx context.Context, c *client.Client, arguments []string) error {
		runs, err := c.Runs(ctx, arguments[0])
		if err != nil {
			return err
		}
		return show(command, format, runs, render.History)
	})
	return command
}

func newAudit(o *options) *cobra.Command {
	command := o.onWorkspace(&cobra.Command{
		Use: "audit NAME", Short: "List approvals, rejections, applies and state edits, with who and why", Example: "  tfagent audit network -o json",
	})
	format := outputFlag(command, "table", "json")
	command.RunE = o.withClient(func(ctx context.Context, c *client.Client, arguments []string) error {
		entries, err := c.Audit(ctx, arguments[0])
		if err != nil {
			return err
		}
		return show(command, format, entries, render.Audit)
	})
	return command
}

func runFlag(command *cobra.Command) *int {
	return command.Flags().Int("run", 0, "the run's number (default: the latest)")
}

func newLogs(o *options) *cobra.Command {
	command := o.onWorkspace(&cobra.Command{
		Use: "logs NAME", Short: "Print a run's log, even after its pod is gone",
		Example: "  tfagent logs network --run 12\n  tfagent logs network -f",
	})
	number := runFlag(command)
	follow := command.Flags().BoolP("follow", "f", false, "go on until the run ends")
	command.RunE = o.withClient(func(ctx context.Context, c *client.Client, arguments []string) error {
		return c.Logs(ctx, arguments[0], *number, *follow, render.Terminal(command.OutOrStdout()))
	})
	return command
}

func newReport(o *options) *cobra.Command {
	command := o.onWorkspace(&cobra.Command{
		Use: "report NAME", Short: "Write a redacted bug report about a run, in Markdown",
		Example: "  tfagent report network --run 12 > report.md",
	})
	number := runFlag(command)
	command.RunE = o.withClient(func(ctx context.Context, c *client.Client, arguments []string) error {
		run, err := c.Run(ctx, arguments[0], *number)
		if err != nil {
			return err
		}
		var log strings.Builder
		if err := c.Logs(ctx, arguments[0], run.Number, false, &log); err != nil && !errors.Is(err, store.ErrNoLog) {
			return err
		}
		return render.Report(command.OutOrStdout(), currentVersion(), run, log.String())
	})
	return command
}
