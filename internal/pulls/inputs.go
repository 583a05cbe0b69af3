package pulls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/workspace"
)

// known is what a member's previews depend on.
type known struct {
	// seen identifies the member when its record was read.
	seen, basis string
	// scopeKey identifies what its scope rests on besides the source.
	scopeKey string
	scope    lifecycle.Scope
	// footprint is that of the scope at the commit.
	commit    string
	footprint source.Footprint
}

// know reads a member once after each run, and at each poll while it makes no runs. During a run the
// state is moving, so what was known stays.
func (c *cluster) know(ctx context.Context, member Member) (*known, error) {
	k := cmp.Or(c.known[member.Name], &known{})
	c.known[member.Name] = k
	seen := member.Files + member.Status.Run
	switch phase := member.Status.Phase; {
	case phase == lifecycle.Suspended || phase == lifecycle.Destroyed:
		seen += fmt.Sprint(" ", c.polls)
	case member.Status.Running():
		seen = member.Files
	}
	if k.seen == seen || member.Status.Running() && strings.HasPrefix(k.seen, seen) {
		return k, nil
	}
	read, record, err := c.options.Env.Read(ctx, member.Name)
	if err != nil {
		return nil, err
	}
	facts, mark, values := record.Facts(), record.State(), read.Observation.Observed.References
	k.seen, k.basis = seen, digest.Text(member.Files, values, mark.Lineage, fmt.Sprint(mark.Serial, facts.Applies))
	if key := digest.Text(member.Files, values, facts.Scope.Whole); key != k.scopeKey {
		k.scopeKey, k.scope.Digest, k.commit = key, "", ""
	}
	return k, nil
}

func (c *cluster) basis(ctx context.Context, member Member) (string, error) {
	k, err := c.know(ctx, member)
	if err != nil {
		return "", err
	}
	return k.basis, nil
}

func (c *cluster) touches(ctx context.Context, member Member, commit string, changed []string) (bool, error) {
	k, err := c.know(ctx, member)
	if err == nil && k.commit != commit && len(changed) > 0 {
		err = c.withHistory(ctx, func(ctx context.Context, history source.History) error {
			return c.trace(ctx, history, member, commit, k)
		})
	}
	return err == nil && len(changed) > 0 && (k.scope.Whole != "" || k.footprint.Touched(changed)), err
}

// trace finds what a workspace reads of a commit of its base. Most commits leave that as it was.
func (c *cluster) trace(ctx context.Context, history source.History, member Member, commit string, k *known) error {
	holds := false
	k.commit = ""
	err := history.Use(ctx, commit, func(files source.Folder) error {
		holds = k.scope.Digest != "" && k.scope.Whole == "" && pipeline.Holds(k.scope, files)
		return nil
	})
	if err == nil && !holds {
		var found lifecycle.Scope
		if found, err = c.scopeAt(ctx, member, commit, k.scope.Subset); err == nil {
			k.scope = found
		}
	}
	if err != nil {
		return err
	}
	err = history.Use(ctx, commit, func(files source.Folder) (err error) {
		k.footprint, err = source.Subset(k.scope.Subset).Footprint(files)
		return err
	})
	if _, badLink := errors.AsType[*source.LinkError](err); badLink || errors.Is(err, source.ErrTooLarge) { // a fault of this workspace alone
		k.scope.Whole, err = err.Error(), nil
	}
	if err == nil {
		k.commit = commit
	}
	return err
}

// scopeAt reads the configuration, and starts no engine. former is what it has read of an earlier commit.
func (c *cluster) scopeAt(ctx context.Context, member Member, commit string, former lifecycle.Subset) (_ lifecycle.Scope, err error) {
	env := c.options.Env
	seen, record, err := env.Read(ctx, member.Name)
	if err != nil || kube.Transient(seen.Observation.Problem) {
		return lifecycle.Scope{}, cmp.Or(err, seen.Observation.Problem)
	}
	if last := record.Facts().Scope; member.Settings.Terragrunt != nil { // only by running its code could it be read
		if last.Digest == "" {
			last.Whole = cmp.Or(last.Whole, "no run has found the unit's inputs")
		}
		return assumedScope(member.Settings, last, former), nil
	}
	scratch, remove, err := pipeline.Scratch(env.Pipeline, lifecycle.Name{Namespace: env.Namespace, Workspace: member.Name})
	if err != nil {
		return lifecycle.Scope{}, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	spec, last := seen.Spec, record.Facts().Scope
	// It keeps the settings that it is a member by, if the present ones are invalid. No code runs, so none need be signed.
	spec.Settings = new(*member.Settings)
	spec.Settings.Source.Verify, spec.Values.Signers, spec.Change.Merge = nil, nil, source.Merge{Base: commit, Head: commit}
	var config pipeline.Configuration
	from, unread := scratch.ResolveAt(ctx, spec, commit)
	if unread == nil {
		config, unread = scratch.Fetch(ctx, from, pipeline.Quiet())
	}
	if unread != nil {
		return assumedScope(member.Settings, last, former), context.Cause(ctx)
	}
	scope := config.Scope()
	if config.Inputs.Scope.Digest == "" { // only a run can examine its remote modules
		scope.Whole = last.Whole
	}
	return scope, nil
}

// assumedScope is for a workspace that cannot be read at the base. A pull request may be adding it, or mending it.
func assumedScope(settings *workspace.Settings, last lifecycle.Scope, former lifecycle.Subset) lifecycle.Scope {
	paths := []string{settings.Source.Path}
	for _, file := range slices.Concat(settings.VariableFiles, settings.State.BackendFiles()) {
		paths = append(paths, path.Join(settings.Source.Path, file))
	}
	union := func(lists ...[]string) []string {
		return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
	}
	return lifecycle.Scope{Whole: last.Whole, Subset: lifecycle.Subset{
		Modules: union(last.Subset.Modules, former.Modules), Paths: union(last.Subset.Paths, former.Paths, paths),
		Patterns: union(last.Subset.Patterns, former.Patterns, settings.Source.Watched()),
	}}
}
