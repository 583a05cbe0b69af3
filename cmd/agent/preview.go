package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tfagent/tfagent/internal/client/render"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/system/memory"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/internal/tf/changes"
	"github.com/tfagent/tfagent/statestore"
)

// previewFlags are those of `tfagent preview`.
type previewFlags struct {
	ref, dir, id   string
	here, detailed bool
	timeout        time.Duration
}

func newPreview(o *options) *cobra.Command {
	command := o.onWorkspace(&cobra.Command{
		Use: "preview NAME", Short: "Plan a branch or a local folder against the real state, and change nothing",
		Long: `Plan a ref or a local folder against a workspace's real state, with its variables. It takes no lock, changes
nothing, and cannot be approved. An agent makes it, if previewPolicy allows; with --here this process does.
The log goes to standard error, and the result to standard output. An interrupt cancels it.

Exit status: 0 planned; 1 failed, or denied by a rule; 2 it has changes (with --detailed-exitcode);
4 invalid settings or usage; 5 stopped by a signal.`,
		Example: "  tfagent preview network --ref my-branch\n  tfagent preview network --dir . --here -o markdown > comment.md",
	})
	var p previewFlags
	flags, format := command.Flags(), outputFlag(command, "text", "markdown", "json")
	flags.StringVar(&p.ref, "ref", "", "a branch, a tag or a full commit ID of the workspace's source")
	flags.StringVar(&p.dir, "dir", "", "a folder that stands for the workspace's source; its workspace.yaml is not read")
	flags.StringVar(&p.id, "id", "", "show the preview that the annotation has asked for with this id")
	flags.BoolVar(&p.here, "here", false, "plan in this process, with your own rights and credentials")
	flags.BoolVar(&p.detailed, "detailed-exitcode", false, "exit with 2 if it has changes")
	flags.DurationVar(&p.timeout, "timeout", 0, "cancel it after this long (default: the workspace's timeout, once it has started)")
	flags.StringVar(&o.agent.WorkDir, "work-dir", "", "a writable folder for the engine, with --here (default: in the temporary folder)")
	o.engineFlags(flags)
	command.RunE = func(command *cobra.Command, arguments []string) error {
		if err := cmp.Or(names.CheckWorkspace(arguments[0]), p.check()); err != nil {
			return &exit{exitInvalid, err}
		}
		ctx := command.Context()
		if p.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, p.timeout, lifecycle.Fail(lifecycle.TimedOut, "--timeout has passed"))
			defer cancel()
		}
		result, err := o.preview(ctx, p, arguments[0], render.Terminal(command.ErrOrStderr()))
		if err != nil {
			return err
		}
		return showPreview(command, format, result, p.detailed)
	}
	return command
}

func (p previewFlags) check() error {
	switch given := len(slices.DeleteFunc([]string{p.ref, p.dir, p.id}, func(value string) bool { return value == "" })); {
	case given != 1:
		return errors.New("give exactly one of --ref, --dir and --id")
	case p.here && p.id != "":
		return errors.New("--id shows a preview that an agent has made: leave out --here")
	case p.ref != "":
		return preview.CheckRef(p.ref)
	}
	return nil
}

func (o *options) preview(ctx context.Context, p previewFlags, name string, log io.Writer) (result preview.Result, err error) {
	c, err := o.client()
	if err == nil && p.dir != "" {
		p.dir, err = c.SourceTop(ctx, name, p.dir)
	}
	var packed gz.Chunks
	switch {
	case err != nil:
		return result, err
	case p.id != "":
		return c.EarlierPreview(ctx, name, p.id, log)
	case p.here:
		return o.previewHere(ctx, preview.Task{Workspace: name, Label: "preview", Change: source.Change{Ref: p.ref, Folder: p.dir}}, log)
	case p.dir != "":
		if packed, err = (source.Folder{Path: p.dir}).Pack(); err != nil {
			return result, &exit{exitInvalid, err}
		}
	}
	return c.Preview(ctx, name, p.ref, packed, log)
}

func (o *options) previewHere(ctx context.Context, task preview.Task, log io.Writer) (preview.Result, error) {
	if err := needsEngines(nil, nil); err != nil {
		return preview.Result{}, err
	}
	env, err := o.previewEnvironment(log)
	if err != nil {
		return preview.Result{}, err
	}
	if inner, err := filepath.Rel(task.Change.Folder, env.Pipeline.WorkDir); task.Change.Folder != "" && err == nil && filepath.IsLocal(inner) {
		return preview.Result{}, usage("%s lies within --dir, which is never written to: give --work-dir a folder outside it", env.Pipeline.WorkDir)
	}
	planner := env.Planner(task.Workspace)
	defer planner.Close()
	return env.Preview(ctx, task, planner.Execute, func(preview.Result) {}), nil
}

func (o *options) previewEnvironment(log io.Writer) (env preview.Environment, err error) {
	cluster, namespace, err := o.cluster()
	if err = cmp.Or(err, o.completeEngineOptions()); err != nil {
		return env, err
	}
	c := o.agent
	if c.CacheDir, err = filepath.Abs(c.CacheDir); err != nil {
		return env, err
	}
	env = preview.Environment{Namespace: namespace, Log: slog.New(o.handler(log)), Pipeline: pipeline.Options{
		WorkDir: c.WorkDir, StopTimeout: c.StopTimeout, Installer: installerOf(c),
	}}
	if env.Client, err = kube.New(cluster); err == nil {
		env.States, err = statestore.Connect(cluster)
	}
	return env, err
}

func showPreview(command *cobra.Command, format *choice, result preview.Result, detailed bool) (err error) {
	result.Log, result.Scope = logs.Excerpt{}, lifecycle.Scope{} // the first has been printed, and the second is for agents
	if result.Resources == nil {
		result.Resources = []changes.Resource{}
	}
	if format.String() == "markdown" {
		err = render.PreviewMarkdown(command.OutOrStdout(), result)
	} else {
		err = show(command, format, result, render.Preview)
	}
	command.PrintErrln(logs.Printable(result.String()))
	switch {
	case err != nil:
		return err
	case result.Phase == preview.Failed && command.Context().Err() != nil:
		return &exit{status: exitStopped}
	case result.Phase == preview.Failed:
		return &exit{status: statusOf(result.Reason)}
	case detailed && result.HasChanges():
		return &exit{status: exitChanges}
	}
	return nil
}

// carryOutOrder is `tfagent run` in a preview's Job.
func (o *options) carryOutOrder(command *cobra.Command, name, id string) error {
	env, err := o.previewEnvironment(command.OutOrStdout())
	if err != nil {
		return err
	}
	env.Pipeline.Memory = memory.NewGuard(cmp.Or(o.agent.MemoryThreshold, memory.DefaultThreshold))
	return env.CarryOut(command.Context(), name, id)
}
