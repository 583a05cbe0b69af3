package pulls

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/report/forge"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/digest"
)

// world is all that a follower needs of git and of the cluster.
type world interface {
	// connect returns the forge, with the credential as it is now.
	connect(ctx context.Context, members []Member) (forge.Forge, error)
	// redact makes an error fit for a status or a comment.
	redact(err error) string
	merge(ctx context.Context, merge source.Merge) (source.Merged, error)
	// changed lists the files that a commit has changed.
	changed(ctx context.Context, commit string) ([]string, error)
	// touches reports whether a change to some files of a commit concerns a workspace.
	touches(ctx context.Context, member Member, commit string, changed []string) (bool, error)
	// holds reports whether a merge has the inputs that a preview was made of.
	holds(ctx context.Context, member Member, merge source.Merge, scope lifecycle.Scope) bool
	// unreadable names the workspaces whose settings are too broken to tell whether they are members.
	unreadable() []string
	// basis identifies a workspace's settings, values and state.
	basis(ctx context.Context, member Member) (string, error)
	// outcome says whether a workspace's status is of a revision that has a commit, and finds its plan of that.
	outcome(ctx context.Context, member Member, commit string) (reached bool, plan realPlan, err error)
	// start begins a preview, whose news comes back through follower.note. stop cancels it.
	start(ctx context.Context, of previewKey, made occasion) (stop func())
}

type previewKey struct {
	number    int
	workspace string
}

// news is a preview's progress or its end.
type news struct {
	of     previewKey
	made   occasion
	result preview.Result
}

type underWay struct {
	made occasion
	stop func()
}

// follower keeps one repository's pull requests reported on. It reads no clock, and one goroutine drives it.
type follower struct {
	world   world
	channel channel
	ledger  ledger
	log     *slog.Logger

	forge         forge.Forge
	defaultBranch string
	// revisions identifies the members' revisions when the merged pull requests were last listed.
	revisions string
	// polled is set once the ledger has caught up with the forge, and polls counts the polls.
	polled bool
	polls  int
	health health
	// bases are the members' from before the last poll. hurry asks for the next one soon.
	bases map[string]string
	hurry bool

	work     map[int]*work
	previews map[previewKey]underWay
	// posted are the statuses that were last set, by commit. They are not stored, since a kill can come between the two writes.
	posted map[string]forge.Status
}

// work is what is known of a pull request only in memory.
type work struct {
	merge  source.Merge
	merged source.Merged
	// members identifies those that the rows were found for.
	members string
	// stalledAt is the poll in which it has last failed, and retriedAt has the same for its previews. Each waits for the next.
	stalledAt, unpublishedAt int
	retriedAt                map[string]int
	// quietUntil holds back a comment while previews are still to end.
	quietUntil time.Time
}

func newFollower(w world, c channel, remembered ledger, log *slog.Logger, now time.Time) *follower {
	if remembered.Pulls == nil {
		remembered = ledger{Since: now, Pulls: map[int]*pull{}}
	}
	for _, p := range remembered.Pulls {
		for _, r := range p.Rows {
			if p.Stage == open && r.Preview != nil && r.Preview.Phase == preview.Failed { // a new flag or image may be what it needed
				r.Preview, r.Current = nil, false
			}
		}
	}
	return &follower{world: w, channel: c, ledger: remembered, log: log, work: map[int]*work{}, previews: map[previewKey]underWay{}, posted: map[string]forge.Status{}}
}

func (f *follower) workOn(number int) *work {
	f.work[number] = cmp.Or(f.work[number], &work{retriedAt: map[string]int{}})
	return f.work[number]
}

// inOrder has the newest pull request first.
func (f *follower) inOrder() []*pull {
	return slices.SortedFunc(maps.Values(f.ledger.Pulls), func(a, b *pull) int { return b.Number - a.Number })
}

// following returns the members that a merge into a branch would reach.
func (f *follower) following(members []Member, branch string) []Member {
	return slices.DeleteFunc(slices.Clone(members), func(m Member) bool {
		ref := m.Settings.Source.Git.Ref
		return ref == "HEAD" && branch != f.defaultBranch || ref != "HEAD" && strings.TrimPrefix(ref, "refs/heads/") != branch
	})
}

// assess brings every pull request's rows up to date, and starts and stops previews.
func (f *follower) assess(ctx context.Context, members []Member) {
	if !f.polled {
		return
	}
	for _, p := range f.inOrder() {
		w := f.workOn(p.Number)
		if w.stalledAt == f.polls || ctx.Err() != nil {
			continue
		}
		var err error
		switch p.Stage {
		case open:
			err = f.assessOpen(ctx, p, f.following(members, p.Base))
		case merged:
			err = f.assessMerged(ctx, p, f.following(members, p.Base))
		default:
		}
		if err != nil && ctx.Err() == nil {
			w.stalledAt = f.polls
			f.log.Warn("cannot tell what a pull request changes; trying at the next poll", "number", p.Number, "error", f.world.redact(err))
		}
	}
	for key, running := range f.previews {
		p := f.ledger.Pulls[key.number]
		// One whose base has moved is left to end: a stream of merges must not starve it, and its result may still serve.
		if p == nil || !p.plannable() || p.Head != running.made.Merge.Head || p.Rows[key.workspace] == nil || p.Rows[key.workspace].Absorbed {
			running.stop()
			delete(f.previews, key)
		}
	}
}

func (f *follower) assessOpen(ctx context.Context, p *pull, members []Member) error {
	if len(members) == 0 {
		p.touch(nil)
		p.Assessed, p.Problem, p.Conflicts, p.Tip = true, "", nil, ""
	}
	if p.Tip == "" {
		return nil
	}
	if err := f.findRows(ctx, p, members); err != nil {
		if ctx.Err() == nil { // the first message stays, so that the comment is not edited at each poll
			p.Assessed, p.Problem = true, cmp.Or(p.Problem, f.world.redact(err))
		}
		return err
	}
	for _, member := range members {
		if r := p.Rows[member.Name]; r != nil && !r.Absorbed && p.plannable() {
			if err := f.keepCurrent(ctx, p, member, r); err != nil {
				r.Current = false
				return err
			}
		}
	}
	return nil
}

// findRows merges, and sees which workspaces that touches.
func (f *follower) findRows(ctx context.Context, p *pull, members []Member) (err error) {
	w, merge := f.workOn(p.Number), source.Merge{Base: p.Tip, Head: p.Head}
	if w.merge != merge {
		if w.merged, err = f.world.merge(ctx, merge); err != nil {
			w.merge = source.Merge{}
			return err
		}
		w.merge, w.members = merge, ""
	}
	unreadable := f.world.unreadable()
	if among := identify(members) + strings.Join(unreadable, " "); w.members != among || !p.Assessed || p.Problem != "" {
		touched, err := f.touched(ctx, members, merge.Base, w.merged.Changed)
		if err != nil {
			return err
		}
		for _, name := range unreadable {
			if r := p.Rows[name]; r != nil && !r.Absorbed {
				touched, r.Current, r.Waiting = append(touched, name), false, "Waits for its settings to be valid"
			}
		}
		p.touch(touched)
		w.members, p.Assessed, p.Problem, p.Conflicts = among, true, "", w.merged.Conflicts[:min(len(w.merged.Conflicts), 100)]
	}
	return nil
}

// identify changes with anything that could change what the members read.
func identify(members []Member) string {
	sum := digest.New()
	for _, member := range members {
		sum.Text(member.Name, member.Files, member.Status.Run, strconv.FormatBool(member.Status.Running()))
	}
	return sum.String()
}

func (f *follower) touched(ctx context.Context, members []Member, commit string, changed []string) (names []string, err error) {
	for _, member := range members {
		if touches, err := f.world.touches(ctx, member, commit, changed); err != nil {
			return nil, err
		} else if touches {
			names = append(names, member.Name)
		}
	}
	return names, nil
}

// keepCurrent starts a row's preview, unless the last one still holds or another is under way.
func (f *follower) keepCurrent(ctx context.Context, p *pull, member Member, r *row) error {
	basis, err := f.world.basis(ctx, member)
	if err != nil {
		return err
	}
	// The state may hold a merge that no poll has shown yet, perhaps this very one. A plan from the old tip would undo it.
	if basis != f.bases[member.Name] {
		r.Current, f.hurry = false, true
		return nil
	}
	key, wanted := previewKey{p.Number, member.Name}, occasion{source.Merge{Base: p.Tip, Head: p.Head}, basis, p.Trust.Command}
	running, isRunning := f.previews[key]
	if isRunning && running.made.Merge.Head == p.Head {
		r.Current = false
		return nil
	} else if isRunning {
		running.stop()
		delete(f.previews, key)
	}
	last := r.Preview
	if last != nil && last.For != wanted && last.mayServe(wanted) && f.world.holds(ctx, member, wanted.Merge, last.Scope) {
		last.For = wanted
	}
	r.Current = last != nil && last.For == wanted && !last.worthRetrying()
	if r.Current || last != nil && last.For == wanted && f.workOn(p.Number).retriedAt[member.Name] == f.polls {
		return nil
	}
	r.Waiting, f.previews[key] = "", underWay{wanted, f.world.start(ctx, key, wanted)}
	return nil
}

// note takes news of a preview. It drops that of one which was stopped, or whose workspace has changed meanwhile.
func (f *follower) note(ctx context.Context, members []Member, n news) {
	p := f.ledger.Pulls[n.of.number]
	if running, wanted := f.previews[n.of]; !wanted || running.made != n.made || p == nil || p.Rows[n.of.workspace] == nil {
		return
	}
	r := p.Rows[n.of.workspace]
	if r.Waiting = ""; !n.result.Ended() {
		if n.result.Phase == preview.Queued {
			r.Waiting = "Queued"
		}
		return
	}
	f.previews[n.of].stop()
	delete(f.previews, n.of)
	at := slices.IndexFunc(members, func(member Member) bool { return member.Name == n.of.workspace })
	if at < 0 {
		return
	} else if basis, err := f.world.basis(ctx, members[at]); err != nil || basis != n.made.Workspace {
		return
	}
	p.ShownTip = p.Tip
	// The rows share the room in the ledger, and each gets more than its share of the comment.
	made := previewedOf(n.result, n.made, min(maxComment, 4*maxComment/len(p.Rows)))
	if last := r.Preview; last != nil && last.For == n.made {
		made.Tries = last.Tries + 1
	}
	r.Preview, f.workOn(p.Number).retriedAt[n.of.workspace] = made, f.polls
}
