package preview

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tfagent/tfagent/internal/engine/providers"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/internal/tf/changes"
	"github.com/tfagent/tfagent/statestore"
	"github.com/tfagent/tfagent/workspace"
)

// Environment is what all the previews of a process share.
type Environment struct {
	Client    *kube.Client
	States    *statestore.Cluster
	Namespace string
	// Dir is the flag of that name of a server or a run.
	Dir      string
	Pipeline pipeline.Options
	// Patience is how long an agent may be silent before its previews count as interrupted.
	Patience time.Duration
	Log      *slog.Logger
}

func (e Environment) name(workspace string) lifecycle.Name {
	return lifecycle.Name{Namespace: e.Namespace, Workspace: workspace}
}

// Task says what to preview.
type Task struct {
	Workspace string
	// Label tells the preview from others in a log.
	Label  string
	Change source.Change
	// Upload, if set, is the folder to preview.
	Upload gz.Chunks
	// Asked is set for a person's request to an agent, which previewPolicy must allow.
	Asked bool
}

// Order is a task with all that it takes but the state, so that a Job needs no other right. It holds secrets.
type Order struct {
	Task   Task
	Spec   pipeline.Spec
	Record lifecycle.Record
	Pins   providers.Pins
	// FormerSecrets are values in the state that no Secret holds any more.
	FormerSecrets []string
	// settings is the text of Spec.Settings, if they are in the ConfigMap.
	settings []byte
}

// Executor carries out an order, and tells progress how far it has come.
type Executor func(ctx context.Context, order Order, progress func(Result)) Result

// Preview reads a workspace as it stands, and has execute plan the task.
func (e Environment) Preview(ctx context.Context, task Task, execute Executor, progress func(Result)) (result Result) {
	defer func() { result.Workspace = task.Workspace }()
	order, err := e.order(ctx, task)
	if err != nil {
		return failure(ctx, err)
	}
	limit := order.Spec.Settings.Timeout
	timed, cancel := context.WithTimeoutCause(ctx, limit,
		lifecycle.Fail(lifecycle.TimedOut, "the preview took longer than the workspace's timeout of %s: raise timeout if it needs more", limit))
	defer cancel()
	result = execute(timed, order, progress)
	if result.DuringApply, result.Dependants = false, nil; ctx.Err() != nil {
		return result
	}
	if result.DuringApply, err = e.appliedSince(ctx, task.Workspace, order.Record); err == nil {
		result.Dependants, err = e.dependants(ctx, order, result.ChangedOutputs)
	}
	if before := order.Record.Status(); result.HasChanges() && hasUnapplied(before) {
		result.Warnings = append(result.Warnings, fmt.Sprintf("The workspace is %s with changes of its own (%s), which may show here too.", before.Phase, before.Changes))
	}
	if err != nil {
		result.Warnings = append(result.Warnings, "an apply under way or a dependant may be missing here: "+failure(ctx, err).Message)
	}
	return result
}

func hasUnapplied(status lifecycle.Status) bool {
	return slices.Contains([]lifecycle.Phase{lifecycle.AwaitingApproval, lifecycle.Drifted, lifecycle.Waiting, lifecycle.Failed}, status.Phase) &&
		status.Operation == "" && status.Changes != "" && status.Changes != changes.Counts{}.String()
}

// Read reads a workspace for a preview.
func (e Environment) Read(ctx context.Context, name string) (observe.Workspace, lifecycle.Record, error) {
	if err := names.CheckWorkspace(name); err != nil {
		return observe.Workspace{}, lifecycle.Record{}, lifecycle.Invalid(err)
	}
	seen, stored, err := observe.NewReader(e.Client, e.name(name), observe.Options{Dir: e.Dir}).Read(ctx)
	if err != nil {
		return seen, lifecycle.Record{}, err
	}
	return seen, stored.Value(), nil
}

func (e Environment) order(ctx context.Context, task Task) (order Order, err error) {
	seen, record, err := e.Read(ctx, task.Workspace)
	if err == nil {
		err = e.checkPreviewable(seen, record, task)
	}
	if err != nil {
		return Order{}, err
	}
	order = Order{Task: task, Spec: seen.Spec, Record: record, settings: observe.ConfigMapData(seen.ConfigMap)[workspace.FileName]}
	stored := store.New(e.Client, e.name(task.Workspace))
	var reads errgroup.Group
	reads.Go(func() (err error) {
		order.Pins, err = stored.Pins(ctx)
		return err
	})
	order.FormerSecrets, err = stored.Secrets(ctx)
	err = cmp.Or(err, reads.Wait())
	return order, err
}

var errDenied = lifecycle.Fail(lifecycle.PolicyDenied, "previewPolicy is Deny, since a preview runs its code in the agent's pod: "+
	"set it to Allow, or plan with your own rights by adding --here")

func (e Environment) checkPreviewable(seen observe.Workspace, record lifecycle.Record, task Task) error {
	_, hasSettings := observe.ConfigMapData(seen.ConfigMap)[workspace.FileName]
	switch observed := seen.Observation; {
	case e.Dir == "" && record.Facts().FromDir && !hasSettings:
		return lifecycle.Fail(lifecycle.InvalidRequest, "the workspace's settings are in its agent's --dir, which cannot be read from here: ask that agent, without --here")
	case observed.Problem != nil:
		return observed.Problem
	case observed.Deleted || observed.Kept:
		return lifecycle.Fail(lifecycle.InvalidRequest, "the workspace's ConfigMap is gone: create it again to go on")
	case record.Move() != lifecycle.Move{}:
		return lifecycle.Fail(lifecycle.Renamed, "%s", record.Status().Message)
	case task.Asked && seen.Spec.Settings.PreviewPolicy != workspace.Allow:
		return errDenied
	case seen.Upstream.Missing != "":
		return lifecycle.Fail(lifecycle.DependencyNotReady, "%s", seen.Upstream.Missing)
	}
	return seen.Spec.CheckEnv()
}

func (e Environment) appliedSince(ctx context.Context, name string, before lifecycle.Record) (bool, error) {
	after, err := store.New(e.Client, e.name(name)).ReadRecord(ctx)
	return err == nil && (before.Status().Applies() || after.Status().Applies() || after.Facts().Applies != before.Facts().Applies), err
}

// dependants finds the workspaces that take any of some outputs.
func (e Environment) dependants(ctx context.Context, order Order, outputs []string) (reached []Dependant, err error) {
	if len(outputs) == 0 {
		return nil, nil
	}
	known := append([]string{order.Task.Workspace}, order.Record.Facts().FormerNames...)
	registered, err := store.New(e.Client, e.name(order.Task.Workspace)).Dependants(ctx)
	for _, name := range slices.Sorted(slices.Values(registered)) {
		configMap, err := e.Client.ConfigMaps(e.Namespace).Find(ctx, name)
		if err != nil {
			return reached, err
		} else if configMap == nil {
			continue
		}
		text, readable := observe.ConfigMapData(configMap)[workspace.FileName]
		settings, err := workspace.Parse(text)
		if err != nil || !readable {
			reached = append(reached, Dependant{Workspace: name})
		} else if settings.Terragrunt != nil { // which of them it takes, only Terragrunt could tell
			reached = append(reached, Dependant{Workspace: name})
		} else if taken := outputsTaken(settings, known, outputs); len(taken) > 0 {
			reached = append(reached, Dependant{name, taken})
		}
	}
	return reached, err
}

func outputsTaken(settings *workspace.Settings, from, among []string) (taken []string) {
	for _, variable := range settings.Variables {
		if source := variable.ValueFrom; source != nil && source.OutputRef != nil &&
			slices.Contains(from, source.OutputRef.Workspace) && slices.Contains(among, source.OutputRef.Name) {
			taken = append(taken, source.OutputRef.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(taken)))
}
