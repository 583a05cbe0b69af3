package pulls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/report/forge"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/store"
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
	polls int
	// unreadableNames is the Server's.
	unreadableNames func() []string
}

// gitTimeout leaves room for the first fetch of a long history. A silent server fails far sooner.
const gitTimeout = 15 * time.Minute

// connect takes the credentials of the first member that has them.
func (c *cluster) connect(ctx context.Context, members []Member) (_ forge.Forge, first error) {
	const tried = 5
	c.polls++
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

func (c *cluster) unreadable() []string { return c.unreadableNames() }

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
		changed, err = history.Changed(ctx, "", commit)
		return err
	})
	return changed, err
}

func (c *cluster) store(name string) store.Store {
	return store.New(c.options.Env.Client, lifecycle.Name{Namespace: c.options.Env.Namespace, Workspace: name})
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
