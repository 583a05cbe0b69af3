// Package agent runs the workspaces of one namespace. Agent.Run makes one pass over a workspace, and
// Agent.Serve makes one whenever a trigger is due.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/tfagent/tfagent/internal/controller"
	"github.com/tfagent/tfagent/internal/controller/jobs"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/internal/system/memory"
	"github.com/tfagent/tfagent/internal/text/names"

	"k8s.io/client-go/rest"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/report"
	"github.com/tfagent/tfagent/internal/report/metrics"
	"github.com/tfagent/tfagent/internal/report/notify"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/statestore"
)

// Config describes an Agent. Cluster, Namespace and WorkDir are required.
type Config struct {
	Cluster   *rest.Config
	Namespace string
	// Dir, if set, holds the configuration's files and workspace.yaml. It is never written to.
	Dir string
	// WorkDir is where engines work. State that could not be saved stays there.
	WorkDir string
	// CacheDir keeps engines, providers and sources. The default is a folder in WorkDir.
	CacheDir string
	// CacheLimit is the bytes that CacheDir is trimmed to, and also the most that the work folders
	// of Serve keep between runs. The default is 4 GiB.
	CacheLimit int64
	// Rollout names the rollout that the workspace is in, for an account that may not list ConfigMaps.
	Rollout string
	// OutputsDir, if set, receives the outputs as files.
	OutputsDir string
	// TerraformMirror and OpenTofuMirror say where engines are downloaded from.
	TerraformMirror, OpenTofuMirror runner.Mirror
	// TerragruntMirror says where Terragrunt is.
	TerragruntMirror runner.Mirror
	// LeaseDuration is how long a dead holder keeps the Lease. The default is 30 s.
	LeaseDuration time.Duration
	// LockTimeout is how long Run and the state methods wait for the Lease.
	LockTimeout time.Duration
	// StopTimeout is how long an engine has to stop before it is killed. The default is 25 s.
	StopTimeout time.Duration
	// MemoryThreshold is the percentage of the container's memory limit at which the largest engine is
	// stopped. The default is 92, and 100 stops none.
	MemoryThreshold int
	// UIURL is where `tfagent ui` is served, if notifications and comments are to link to it.
	UIURL string
	// Log gets everything, redacted. Its handler must not block. The default is slog's.
	Log *slog.Logger
}

// Agent runs the workspaces of one namespace.
type Agent struct {
	env      *run.Environment
	notifier *notify.Notifier
	disk     controller.Disk
}

// New returns an Agent. It does not contact the cluster.
func New(config Config) (*Agent, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	client, err := kube.New(config.Cluster)
	if err != nil {
		return nil, err
	}
	states, err := statestore.Connect(config.Cluster)
	if err != nil {
		return nil, err
	}
	notifier, gauges := notify.New(client.Secrets(config.Namespace)), metrics.New()
	notifier.Page = config.UIURL
	env := &run.Environment{
		Client: client, States: states, Namespace: config.Namespace, Dir: config.Dir, OutputsDir: config.OutputsDir, Rollout: config.Rollout,
		Pipeline: pipeline.Options{WorkDir: config.WorkDir, StopTimeout: config.StopTimeout, Memory: memory.NewGuard(config.MemoryThreshold), Installer: runner.Installer{
			CacheDir: config.CacheDir, Terraform: config.TerraformMirror, OpenTofu: config.OpenTofuMirror, Terragrunt: config.TerragruntMirror,
		}},
		LeaseDuration: config.LeaseDuration, LockTimeout: config.LockTimeout, Log: config.Log, Metrics: gauges,
		Reporters: []report.Reporter{gauges, notifier, report.Events{Events: client.Events(config.Namespace)}},
	}
	return &Agent{env: env, notifier: notifier, disk: controller.Disk{CacheDir: config.CacheDir, Limit: config.CacheLimit, Log: config.Log}}, nil
}

func (c *Config) complete() (err error) {
	if c.Cluster == nil || c.Namespace == "" || c.WorkDir == "" {
		return errors.New("an agent needs a cluster, a namespace and a work folder")
	}
	if err := names.CheckPageBase(c.UIURL); err != nil {
		return err
	}
	c.CacheDir = cmp.Or(c.CacheDir, filepath.Join(c.WorkDir, ".cache"))
	c.CacheLimit = cmp.Or(c.CacheLimit, 4<<30)
	c.LeaseDuration = cmp.Or(c.LeaseDuration, 30*time.Second)
	c.StopTimeout = cmp.Or(c.StopTimeout, 25*time.Second)
	c.Log = cmp.Or(c.Log, slog.Default())
	if c.MemoryThreshold = cmp.Or(c.MemoryThreshold, memory.DefaultThreshold); c.MemoryThreshold < 50 || c.MemoryThreshold > 100 {
		return errors.New("the memory threshold is a percentage from 50 to 100")
	}
	if c.LeaseDuration < time.Second || c.StopTimeout < 0 || c.LockTimeout < 0 {
		return errors.New("the Lease duration must be at least 1s, and no timeout can be negative")
	}
	for _, dir := range []*string{&c.Dir, &c.WorkDir, &c.CacheDir, &c.OutputsDir} {
		if *dir == "" {
			continue
		}
		if *dir, err = filepath.Abs(*dir); err != nil {
			return err
		}
		if inner, err := filepath.Rel(c.Dir, *dir); c.Dir != "" && dir != &c.Dir && err == nil && filepath.IsLocal(inner) {
			return fmt.Errorf("%s lies within --dir, which is never written to: choose a folder outside it", *dir)
		}
	}
	if info, err := os.Stat(c.Dir); c.Dir != "" && (err != nil || !info.IsDir()) {
		return fmt.Errorf("--dir %s is not a folder", c.Dir)
	}
	return nil
}

// Result is where a run left its workspace. The fields are the status ConfigMap's.
type Result struct {
	Phase, Reason, Message string
	// Run is the run's number, or 0 if none could start.
	Run int
	// Plan is the ID of the plan that awaits approval, if any.
	Plan string
}

// Run makes one pass over a workspace: it applies a plan that is approved, or else plans and follows
// applyPolicy. When ctx ends it stops the engine gracefully, saves the state and frees the Lease.
// The error, which is logged already, is set exactly when the phase is Failed. Afterwards it answers
// any request for a preview, which has no bearing on the result.
func (a *Agent) Run(ctx context.Context, name string) (Result, error) {
	return a.once(ctx, name, run.Commanded)
}

// RunIfDue is Run, except that it makes a run only if Serve would.
func (a *Agent) RunIfDue(ctx context.Context, name string) (Result, error) {
	return a.once(ctx, name, run.Dispatched)
}

func (a *Agent) once(ctx context.Context, name string, mode run.Mode) (Result, error) {
	var options observe.Options
	assignment := os.Getenv(jobs.AssignmentVariable)
	if assignment != "" {
		options.Assigned = func(w observe.Workspace) bool {
			return jobs.Assignment(w.Spec.Settings.Job, w.Labelled()) == assignment
		}
	}
	workspace := a.env.Workspace(name, options)
	status := workspace.Once(ctx, mode)
	workspace.Close()
	a.flush(ctx)
	if assignment == "" && ctx.Err() == nil { // a Job leaves previews to its server
		a.previews().AnswerOnce(ctx, name)
	}
	a.disk.TrimCache()
	result := Result{Phase: string(status.Phase), Reason: string(status.Reason), Message: status.Message, Run: status.Number(), Plan: status.Plan}
	if status.Phase == lifecycle.Failed {
		return result, errors.New(status.Message)
	}
	return result, nil
}

func (a *Agent) previews() preview.Environment {
	env := a.env
	return preview.Environment{Client: env.Client, States: env.States, Namespace: env.Namespace, Dir: env.Dir, Pipeline: env.Pipeline, Patience: env.LeaseDuration, Log: env.Log}
}

// flush gives notifications time to leave, after the Lease is free. After a signal there is little.
func (a *Agent) flush(ctx context.Context) {
	ctx, cancel := clock.Outlive(ctx, time.Second)
	defer cancel()
	a.notifier.Flush(ctx)
}
