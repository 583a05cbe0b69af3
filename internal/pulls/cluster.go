package pulls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/report/forge"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/internal/tf/changes"
	"github.com/tfagent/tfagent/workspace"
)

// cluster is the real world.
type cluster struct {
	options Options
	// news takes what previews have to tell, and previews waits for them.
	news     chan news
	previews sync.WaitGroup

	access Access
	forge  forge.Forge
	// known is what has been found out of each member.
	known map[string]*known
}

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

// gitTimeout leaves room for the first fetch of a long history. A silent server fails far sooner.
const gitTimeout = 15 * time.Minute

// connect takes the credentials of the first member that has them.
func (c *cluster) connect(ctx context.Context, members []Member) (_ forge.Forge, first error) {
	const tried = 5
	maps.DeleteFunc(c.known, func(name string, _ *known) bool {
		return !slices.ContainsFunc(members, func(member Member) bool { return member.Name == name })
	})
	for _, member := range members[:min(len(members), tried)] {
		err := c.connectAs(ctx, member)
		if err == nil {
			return c.forge, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, cmp.Or(first, errors.New("no workspace follows the repository"))
}

func (c *cluster) connectAs(ctx context.Context, member Member) error {
	env := c.options.Env
	seen, _, err := env.Read(ctx, member.Name)
	if err != nil {
		return err
	}
	settings := seen.Spec.Settings
	if settings.PullRequests == nil || ownerOf(env.Namespace, settings) != ownerOf(env.Namespace, member.Settings) ||
		settings.Source.Git.SecretName != "" && seen.Spec.Values.SourceSecret == nil {
		return cmp.Or(seen.Observation.Problem, fmt.Errorf("the settings of %s have just changed", member.Name))
	}
	access, err := ReadAccess(ctx, env.Client, env.Namespace, seen.Spec)
	if err != nil {
		return err
	}
	if c.forge == nil || access.key() != c.access.key() { // otherwise it keeps what it knows of rate limits and ETags
		opened, err := access.Open()
		if err != nil {
			return err
		}
		c.forge = opened
	}
	c.access = access
	return nil
}

func (c *cluster) redact(err error) string { return c.access.Redact(err) }

func (c *cluster) withHistory(ctx context.Context, use func(context.Context, source.History) error) error {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	return pipeline.WithHistory(c.options.Env.Pipeline, c.access.Spec, func(history source.History) error { return use(ctx, history) })
}

func (c *cluster) merge(ctx context.Context, merge source.Merge) (merged source.Merged, err error) {
	err = c.withHistory(ctx, func(ctx context.Context, history source.History) (err error) {
		merged, err = history.Merge(ctx, merge)
		return err
	})
	return merged, err
}

func (c *cluster) changed(ctx context.Context, commit string) (changed []string, err error) {
	err = c.withHistory(ctx, func(ctx context.Context, history source.History) (err error) {
		changed, err = history.Changed(ctx, commit)
		return err
	})
	return changed, err
}

func (c *cluster) store(name string) store.Store {
	return store.New(c.options.Env.Client, lifecycle.Name{Namespace: c.options.Env.Namespace, Workspace: name})
}

// know reads a member's record once after each run. During a run the state is moving, so what was known stays.
func (c *cluster) know(ctx context.Context, member Member) (*known, error) {
	k := cmp.Or(c.known[member.Name], &known{})
	c.known[member.Name] = k
	seen := member.Files + member.Status.Run
	if k.seen == seen || member.Status.Running() && strings.HasPrefix(k.seen, member.Files) {
		return k, nil
	}
	record, err := c.store(member.Name).ReadRecord(ctx)
	if err != nil {
		return nil, err
	}
	facts, mark := record.Facts(), record.State()
	if k.seen = seen; member.Status.Running() {
		k.seen = member.Files
	}
	k.basis = digest.Text(member.Files, facts.Observed.References, mark.Lineage, fmt.Sprint(mark.Serial, facts.Applies))
	if key := digest.Text(member.Files, facts.Observed.References, facts.Scope.Whole); key != k.scopeKey {
		k.scopeKey, k.scope, k.commit = key, lifecycle.Scope{}, ""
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
		k.scope, err = c.scopeAt(ctx, member, commit)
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

// scopeAt reads the configuration, and starts no engine.
func (c *cluster) scopeAt(ctx context.Context, member Member, commit string) (_ lifecycle.Scope, err error) {
	env := c.options.Env
	seen, record, err := env.Read(ctx, member.Name)
	if err != nil || kube.Transient(seen.Observation.Problem) {
		return lifecycle.Scope{}, cmp.Or(err, seen.Observation.Problem)
	}
	scratch, remove, err := pipeline.Scratch(env.Pipeline, lifecycle.Name{Namespace: env.Namespace, Workspace: member.Name})
	if err != nil {
		return lifecycle.Scope{}, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	spec, last := seen.Spec, record.Facts().Scope
	spec.Change.Merge = source.Merge{Base: commit, Head: commit}
	var config pipeline.Configuration
	from, unread := scratch.ResolveAt(ctx, spec, commit)
	if unread == nil {
		config, unread = scratch.Fetch(ctx, from, &redact.Redactor{})
	}
	if unread != nil {
		return assumedScope(member.Settings, last, pipeline.Vanished(unread)), context.Cause(ctx)
	}
	scope := config.Scope()
	if config.Inputs.Scope.Digest == "" { // only a run can examine its remote modules
		scope.Whole = last.Whole
	}
	return scope, nil
}

// assumedScope is for a workspace that cannot be read at the base. A pull request may be adding it, or mending it.
func assumedScope(settings *workspace.Settings, last lifecycle.Scope, absent bool) lifecycle.Scope {
	scope := lifecycle.Scope{Subset: last.Subset, Whole: last.Whole}
	scope.Subset.Paths = append(slices.Clone(last.Subset.Paths), settings.Source.Path)
	for _, file := range slices.Concat(settings.VariableFiles, settings.State.BackendFiles()) {
		scope.Subset.Paths = append(scope.Subset.Paths, path.Join(settings.Source.Path, file))
	}
	scope.Subset.Patterns = slices.Concat(last.Subset.Patterns, settings.Source.Watched())
	if !absent && last.Digest == "" {
		scope.Whole = "it has never been read"
	}
	return scope
}

func (c *cluster) holds(ctx context.Context, member Member, merge source.Merge, scope lifecycle.Scope) bool {
	seen, _, err := c.options.Env.Read(ctx, member.Name)
	if err != nil || seen.Observation.Problem != nil {
		return false
	}
	seen.Spec.Change.Merge = merge // with the workspace's own settings, which may ask for signatures
	sum, err := pipeline.Compare(ctx, c.options.Env.Pipeline, seen.Spec, "", scope)
	return err == nil && sum == scope.Digest
}

func (c *cluster) start(ctx context.Context, of previewKey, made occasion) (stop func()) {
	previewing, cancel := context.WithCancelCause(ctx)
	tell := func(result preview.Result) {
		if previewing.Err() == nil {
			select {
			case c.news <- news{of, made, result}:
			case <-previewing.Done():
			}
		}
	}
	c.previews.Go(func() {
		task := preview.Task{Workspace: of.workspace, Label: "pull-" + strconv.Itoa(of.number), Change: source.Change{Merge: made.Merge}}
		var told atomic.Bool
		tell(c.options.Preview(previewing, task, func(sofar preview.Result) {
			if queued := sofar.Phase == preview.Queued; told.Swap(queued) != queued {
				select { // a preview does not wait for a follower that is busy
				case c.news <- news{of, made, preview.Result{Outcome: sofar.Outcome}}:
				default:
				}
			}
		}))
	})
	return func() { cancel(lifecycle.Fail(lifecycle.Superseded, "the pull request has moved on")) }
}

func (c *cluster) outcome(ctx context.Context, member Member, commit string) (reached bool, plan realPlan, err error) {
	err = c.withHistory(ctx, func(ctx context.Context, history source.History) (err error) {
		if member.Status.Revision == "" {
			return nil
		}
		has := func(revision string) (bool, error) { return history.Contains(ctx, revision, commit) }
		if reached, err = has(member.Status.Revision); err == nil && reached {
			plan, err = realPlanOf(ctx, c.store(member.Name), member.Status, has)
		}
		return err
	})
	return reached, plan, err
}

// realPlanOf returns the first whole apply of a revision that has a change, or else the latest plan.
func realPlanOf(ctx context.Context, stored store.Store, status lifecycle.Status, has func(revision string) (bool, error)) (plan realPlan, err error) {
	trail, err := stored.Audit(ctx)
	if err != nil {
		return plan, err
	}
	var first lifecycle.AuditEntry
	for _, entry := range slices.Backward(trail) {
		if entry.Action != lifecycle.AuditApply || entry.Result != string(lifecycle.Applied) || entry.Operation != "" {
			continue
		}
		// An old revision may be one that a force-push has removed.
		if contains, _ := has(entry.Revision); !contains {
			break
		}
		first, plan.Applied = entry, true
	}
	var diff changes.Diff
	switch {
	case plan.Applied:
		diff, err = stored.AppliedDiff(ctx, first)
	case status.DiffDigest != "" && status.Changes != "" && status.Operation == "":
		diff, err = stored.FindDiff(ctx, status.DiffDigest)
	default:
		return plan, nil
	}
	if errors.Is(err, store.ErrGone) {
		return plan, nil
	}
	plan.Diff = &diff
	return plan, err
}
