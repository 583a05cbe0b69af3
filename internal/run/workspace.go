// Package run makes one pass over a workspace: it takes the Lease, asks the state machine what is due,
// takes that through the pipeline and the gates, and records what came of it.
//
// pass.go is the pass, and steps.go is one run from top to bottom.
package run

import (
	"context"
	"log/slog"
	"time"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/report"
	"github.com/tfagent/tfagent/internal/report/backup"
	"github.com/tfagent/tfagent/internal/report/metrics"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/statestore"
)

// Environment is what all the workspaces of a process share.
type Environment struct {
	Client    *kube.Client
	States    *statestore.Cluster
	Namespace string
	Pipeline  pipeline.Options
	// Dir, OutputsDir and Rollout are the flags of those names.
	Dir, OutputsDir, Rollout   string
	LeaseDuration, LockTimeout time.Duration
	Log                        *slog.Logger
	Metrics                    *metrics.Metrics
	Reporters                  []report.Reporter

	stores backup.Stores
}

// Workspace is one workspace in this process, with what stays warm between its runs. One goroutine at
// a time may use it, but for Interrupter, Backups and Outputs.Ready.
type Workspace struct {
	Name        lifecycle.Name
	Log         *slog.Logger
	Reader      *observe.Reader
	Store       store.Store
	Pipeline    *pipeline.Pipeline
	Leases      *Leases
	Announcer   *Announcer
	Outputs     *Outputs
	Interrupter *Interrupter
	Backups     backup.Keeper
	env         *Environment
}

// Workspace returns the workspace with a name. It does not contact the cluster. options.Dir is filled in.
func (e *Environment) Workspace(name string, options observe.Options) *Workspace {
	w := &Workspace{Name: lifecycle.Name{Namespace: e.Namespace, Workspace: name}, env: e}
	options.Dir = e.Dir
	w.Log = slog.New(logs.Redacting(e.Log.Handler(), &redact.Redactor{})).With(logs.WorkspaceKey, name)
	w.Reader, w.Store = observe.NewReader(e.Client, w.Name, options), store.New(e.Client, w.Name)
	w.Pipeline = pipeline.New(e.Pipeline, w.Name)
	w.Announcer = &Announcer{name: w.Name, store: w.Store, log: w.Log, reporters: e.Reporters}
	w.Leases = &Leases{name: w.Name, env: e, log: w.Log, announcer: w.Announcer, stores: map[lifecycle.Address]*statestore.Store{}}
	w.Outputs = &Outputs{name: w.Name, client: e.Client, store: w.Store, dir: e.OutputsDir}
	w.Interrupter = &Interrupter{reader: w.Reader, changed: make(chan struct{}, 1)}
	w.Backups = backup.Keeper{Client: e.Client, States: e.States, Stores: &e.stores, Name: w.Name, Log: w.Log}
	return w
}

// BackUp tries once to send the backups that are owed, for a process that then exits. The Lease must be free.
func (w *Workspace) BackUp(ctx context.Context, seen observe.Workspace, record lifecycle.Record) {
	if seen.HasSettings && record.ID() != "" {
		w.Backups.Settle(ctx, seen.Spec.Settings.State.Backup, record)
	}
}

// Close lets other processes use the work folder.
func (w *Workspace) Close() {
	_ = w.Pipeline.Close() // its lock goes with the process anyway
}
