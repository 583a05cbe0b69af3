package controller

import (
	"bytes"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/controller/previews"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/pulls"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/workspace"
)

// reviews are a server's previews and pull requests. They are fed straight from the watches and never
// go through the queue, so no run holds them up, and they hold up no run.
type reviews struct {
	env      preview.Environment
	previews *previews.Server
	pulls    *pulls.Server
}

func newReviews(ctx context.Context, c *controller) *reviews {
	r := &reviews{env: c.options.Previews}
	options := previews.Options{Concurrency: max(c.options.PreviewConcurrency, 1), CheckJob: c.options.Jobs.checkPreviewAccount, After: c.options.Disk.TrimCache}
	if c.options.Jobs != nil {
		options.Template = jobTemplate{c.options.Jobs.Template, c.env.Client.CronJobs(c.env.Namespace)}.read
	}
	r.previews = previews.New(ctx, r.env, options)
	group := "the fleet"
	if c.options.Workspace != "" {
		group = "workspace " + c.options.Workspace
	}
	r.pulls = pulls.New(ctx, pulls.Options{
		Env: r.env, Group: group, Page: c.options.Page, Preview: r.previews.Preview, Wake: c.queue.Add,
		Status: func(name string) lifecycle.Status { return statusOf(c.watches.statuses.Get(names.Status(name))) },
	})
	return r
}

// workspaceChanged takes a nil configMap for one that has gone.
func (r *reviews) workspaceChanged(name string, configMap *corev1.ConfigMap) {
	r.previews.Notice(name, configMap)
	// Most workspaces have no pull requests, and their settings need not be parsed twice.
	text := observe.ConfigMapData(configMap)[workspace.FileName]
	mayHave := r.env.Dir != "" || bytes.Contains(text, []byte("pullRequests"))
	if !mayHave || names.CheckWorkspace(name) != nil {
		r.pulls.Set(pulls.Member{Name: name})
		return
	}
	reader := observe.NewReader(r.env.Client, lifecycle.Name{Namespace: r.env.Namespace, Workspace: name}, observe.Options{Dir: r.env.Dir})
	seen := reader.Files(configMap, lifecycle.Record{})
	member := pulls.Member{Name: name, Settings: seen.Spec.Settings, Files: seen.Observation.Observed.Files}
	if !seen.HasSettings {
		member.Settings = pulls.Salvage(text)
	}
	if member.Settings == nil {
		r.pulls.SetUnreadable(name)
	} else {
		r.pulls.Set(member)
	}
}

func (r *reviews) wait() {
	r.pulls.Wait()
	r.previews.Wait()
}
