package agent

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/tfagent/tfagent/internal/controller"
	"github.com/tfagent/tfagent/internal/text/names"
)

// ServeOptions adjust Serve.
type ServeOptions struct {
	// Workspace is the one to serve. If it is empty, every ConfigMap in the namespace that is
	// labelled tfagent.dev/workspace=true is served.
	Workspace string
	// Concurrency is how many workspaces run at a time. The default is 1.
	Concurrency int
	// PreviewConcurrency is how many previews are made at a time, besides the runs. The default is 1.
	PreviewConcurrency int
	// Spread is the longest that a scheduled run is put off, so that equal schedules do not start together.
	Spread time.Duration
	// Jobs, if set, has each run made in a Job.
	Jobs *JobOptions
	// Listener, if set, serves /healthz, /readyz and /metrics until Serve returns.
	Listener net.Listener
}

// JobOptions make Serve start each run in a Job of its own.
type JobOptions struct {
	// Template names a suspended CronJob, whose container named tfagent runs `tfagent run`.
	Template string
	// ServiceAccounts are those that a workspace may pick besides the template's.
	ServiceAccounts []string
}

// Serve runs workspaces whenever a trigger is due, until ctx ends. Then it stops any run
// gracefully and returns nil. It returns an error only if it cannot start.
func (a *Agent) Serve(ctx context.Context, options ServeOptions) error {
	if err := a.checkServeOptions(options); err != nil {
		return err
	}
	defer a.flush(ctx)
	return controller.Serve(ctx, a.env, controller.Options{
		Workspace: options.Workspace, Concurrency: options.Concurrency, Spread: options.Spread,
		Jobs: (*controller.JobOptions)(options.Jobs), Listener: options.Listener, Disk: &a.disk,
		Previews: a.previews(), PreviewConcurrency: options.PreviewConcurrency, Page: a.notifier.Page,
	})
}

func (a *Agent) checkServeOptions(options ServeOptions) error {
	if options.Jobs != nil && a.env.Dir != "" {
		return errors.New("a Job cannot see this pod's --dir: give the workspace a source, or do without --job-template")
	}
	if options.Workspace != "" {
		return names.CheckWorkspace(options.Workspace)
	}
	if a.env.Dir != "" || a.env.OutputsDir != "" || a.env.Rollout != "" {
		return errors.New("--dir, --outputs-dir and --rollout are for one workspace: give --workspace")
	}
	return nil
}
