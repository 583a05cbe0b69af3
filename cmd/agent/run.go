package main

import (
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tfagent/tfagent/agent"
	"github.com/tfagent/tfagent/internal/admin/validate"
	"github.com/tfagent/tfagent/internal/client/render"
	"github.com/tfagent/tfagent/internal/lifecycle"
)

func needsEngines(*cobra.Command, []string) error {
	if runtime.GOOS == "windows" {
		return usage("this command runs an engine, which needs Linux or macOS: run it in a pod or in WSL")
	}
	return nil
}

func newRun(o *options) *cobra.Command {
	var detailed, ifDue bool
	var order string
	command := o.onWorkspace(&cobra.Command{
		Use:   "run NAME",
		Short: "Make one pass over a workspace, then exit",
		Long: `Make one pass over a workspace: apply a plan that is approved, or else plan and follow applyPolicy.

Exit status: 0 done or awaiting approval; 1 failed; 2 changes are left (with --detailed-exitcode);
3 the Lease stayed held by another; 4 invalid settings or usage; 5 stopped by a signal.`,
		Example: "  tfagent run network\n  tfagent run network --dir ./infra --detailed-exitcode",
		PreRunE: needsEngines,
		RunE: func(command *cobra.Command, arguments []string) error {
			if order != "" {
				return o.carryOutOrder(command, arguments[0], order)
			}
			return o.withAgent(command.OutOrStdout(), func(a *agent.Agent) error {
				run := a.Run
				if ifDue {
					run = a.RunIfDue
				}
				result, err := run(command.Context(), arguments[0])
				o.terminate(fmt.Sprintf("%s (%s): %s", result.Phase, result.Reason, result.Message))
				left := []lifecycle.Phase{lifecycle.AwaitingApproval, lifecycle.Drifted, lifecycle.Waiting}
				switch {
				case err != nil && command.Context().Err() != nil && result.Reason != string(lifecycle.StateUnsaved):
					return &exit{status: exitStopped}
				case err != nil:
					return &exit{status: statusOf(lifecycle.Reason(result.Reason))}
				case detailed && slices.Contains(left, lifecycle.Phase(result.Phase)):
					return &exit{status: exitChanges}
				}
				return nil
			})
		},
	})
	o.runFlags(command.Flags())
	command.Flags().BoolVar(&ifDue, "if-due", false, "make a run only if serve would: for a change, an annotation, the schedule or a retry")
	command.Flags().StringVar(&order, "preview-order", "", "make the preview that a server has stored under this ID, and no run")
	command.Flags().Lookup("preview-order").Hidden = true // only a server gives it
	command.Flags().BoolVar(&detailed, "detailed-exitcode", false, "exit with 2 if changes are left to apply")
	return command
}

func newServe(o *options) *cobra.Command {
	var serve agent.ServeOptions
	var address string
	var jobs agent.JobOptions
	command := &cobra.Command{
		Use:   "serve",
		Short: "Stay up, and run workspaces whenever they are due",
		Long: `Stay up, and run a workspace on first sight, when its settings, files, inputs or source change,
on its schedule, and when an annotation asks.`,
		Example: "  tfagent serve --workspace network --listen :8080 --outputs-dir /outputs",
		PreRunE: needsEngines,
		Args:    takes,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if serve.Concurrency < 1 || serve.PreviewConcurrency < 1 {
				return usage("--concurrency must be at least 1, and so must --preview-concurrency")
			}
			if jobs.Template != "" {
				serve.Jobs = &jobs
			} else if len(jobs.ServiceAccounts) > 0 {
				return usage("--job-service-accounts needs --job-template")
			}
			if serve.Workspace != "" && !command.Flags().Changed("spread") {
				serve.Spread = 0
			}
			if address != "" {
				if serve.Listener, err = new(net.ListenConfig).Listen(command.Context(), "tcp", address); err != nil {
					return usage("--listen takes an address like :8080: %w", err)
				}
			}
			return o.withAgent(command.OutOrStdout(), func(a *agent.Agent) error {
				if err := a.Serve(command.Context(), serve); err != nil {
					return &exit{exitInvalid, err}
				}
				return nil
			})
		},
	}
	flags := command.Flags()
	o.runFlags(flags)
	flags.StringVar(&serve.Workspace, "workspace", "", "the workspace to serve (default: every ConfigMap labelled tfagent.dev/workspace=true)")
	flags.IntVar(&serve.Concurrency, "concurrency", 2, "how many workspaces run at a time")
	flags.IntVar(&serve.PreviewConcurrency, "preview-concurrency", 2, "how many previews are made at a time, besides the runs")
	flags.DurationVar(&serve.Spread, "spread", 30*time.Second, "the longest that a scheduled run is put off, so that equal schedules start apart; 0s with --workspace")
	flags.StringVar(&jobs.Template, "job-template", "", "a suspended CronJob from which each run gets a Job of its own (default: run in this process)")
	flags.StringSliceVar(&jobs.ServiceAccounts, "job-service-accounts", nil, "the service accounts that a workspace may pick for its Jobs")
	flags.StringVar(&address, "listen", "", "an address for /healthz, /readyz and /metrics (default: off)")
	return command
}

func newValidate(o *options) *cobra.Command {
	var check validate.Check
	command := &cobra.Command{
		Use:     "validate",
		Short:   "Check settings and configuration, with no cluster",
		Example: "  tfagent validate --dir ./infra --engine-version 1.5.7,1.9.8",
		PreRunE: needsEngines,
		Args:    takes,
	}
	format := outputFlag(command, "table", "json")
	o.engineFlags(command.Flags())
	command.Flags().StringVar(&check.Dir, "dir", ".", "the folder with the configuration and workspace.yaml")
	command.Flags().StringSliceVar(&check.Versions, "engine-version", nil, "versions to check with, a row each (default: the one that a run would use)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := o.completeEngineOptions(); err != nil {
			return err
		}
		check.Installer = installerOf(o.agent)
		rows, err := check.Run(command.Context())
		if err != nil && command.Context().Err() == nil {
			return &exit{exitInvalid, err}
		}
		err = errors.Join(err, show(command, format, rows, render.Validation))
		if err == nil && slices.ContainsFunc(rows, func(row validate.Row) bool { return !row.Valid }) {
			return &exit{status: exitFailed}
		}
		return err
	}
	return command
}
