package pulls

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/report/forge"
	"github.com/tfagent/tfagent/internal/text/digest"
)

const (
	// A merge is taken up for this long after it has happened, and then followed for followFor.
	noticeWithin = 12 * time.Hour
	followFor    = 30 * 24 * time.Hour
)

// poll asks the forge what has happened. With nothing new that takes the list of open pull requests,
// and the tip of each branch that they are for.
func (f *follower) poll(ctx context.Context, members []Member, now time.Time) {
	f.polls, f.hurry = f.polls+1, false
	f.health.begin()
	bases := map[string]string{}
	for _, member := range members {
		bases[member.Name], _ = f.world.basis(ctx, member) // a row that needs it reports the error
	}
	if err := f.catchUp(ctx, members, now); err != nil {
		f.fail(ctx, err)
	} else {
		f.polled, f.bases = true, bases
	}
	maps.DeleteFunc(f.ledger.Pulls, func(number int, p *pull) bool {
		expired := p.Stage == done && now.Sub(p.Ended) > 2*noticeWithin || p.Stage != open && now.Sub(p.Ended) > followFor
		if expired {
			delete(f.work, number)
		}
		return expired
	})
	inUse := map[string]bool{}
	for _, p := range f.ledger.Pulls {
		inUse[p.Head], inUse[p.MergeCommit] = true, true
	}
	maps.DeleteFunc(f.posted, func(commit string, _ forge.Status) bool { return !inUse[commit] })
}

// interval is the shortest pollInterval. It is less while a preview waits for a poll, and after a first
// failure, to learn whether that lasts.
func (f *follower) interval(members []Member) time.Duration {
	interval := slices.MinFunc(members, func(a, b Member) int {
		return cmp.Compare(a.Settings.Source.PollInterval, b.Settings.Source.PollInterval)
	}).Settings.Source.PollInterval
	if h := f.health; h.failed && !h.failedBefore || f.hurry && !h.failed {
		return min(interval, 5*time.Second)
	}
	return interval
}

func (f *follower) fail(ctx context.Context, err error) {
	if ctx.Err() == nil {
		f.health.fail(forge.Code(err), f.world.redact(err))
	}
}

func (f *follower) catchUp(ctx context.Context, members []Member, now time.Time) (err error) {
	if f.forge, err = f.world.connect(ctx, members); err != nil {
		return err
	}
	listed, err := f.forge.Open(ctx)
	if err != nil {
		return err
	}
	// The workspaces' own polls show when a branch has moved, as a merge makes it.
	revisions := digest.New()
	for _, member := range members {
		revisions.Text(member.Status.Revision)
	}
	moved := revisions.String() != f.revisions
	if moved || slices.ContainsFunc(listed, f.isNew) {
		if f.defaultBranch, err = f.forge.DefaultBranch(ctx); err != nil {
			return err
		}
	}
	r := reading{follower: f, members: members, now: now, tips: map[string]string{}, writers: map[forge.User]bool{}}
	for number, p := range f.ledger.Pulls {
		unlisted := p.Stage == open && !slices.ContainsFunc(listed, func(other forge.Pull) bool { return other.Number == number })
		if unlisted && r.failed(ctx, r.reread(ctx, number)) {
			p.Tip, p.Assessed = "", false // it is not planned while it may have been merged
		}
	}
	for _, each := range listed {
		r.failed(ctx, r.takeOpen(ctx, each))
	}
	if moved && !r.failed(ctx, r.findMerged(ctx)) {
		f.revisions = revisions.String()
	}
	return nil
}

func (f *follower) isNew(listed forge.Pull) bool {
	p := f.ledger.Pulls[listed.Number]
	return p == nil || p.Base != listed.Base
}

// reading is one poll. It asks for each tip and each person's rights once.
type reading struct {
	follower *follower
	members  []Member
	now      time.Time
	tips     map[string]string
	writers  map[forge.User]bool
}

// failed notes an error with one pull request, which stops no other.
func (r reading) failed(ctx context.Context, err error) bool {
	if err != nil {
		r.follower.fail(ctx, err)
	}
	return err != nil
}

func (r reading) entry(listed forge.Pull) *pull {
	pulls := r.follower.ledger.Pulls
	pulls[listed.Number] = cmp.Or(pulls[listed.Number], &pull{Number: listed.Number, Rows: map[string]*row{}})
	return pulls[listed.Number]
}

func (r reading) takeOpen(ctx context.Context, listed forge.Pull) (err error) {
	f, p := r.follower, r.entry(listed)
	if p.MergeCommit != "" { // the list was read before the merge
		return nil
	}
	p.Stage = open
	if len(f.following(r.members, listed.Base)) == 0 {
		p.move(listed, "") // one into a branch that no workspace follows gets no status, which would also count for other branches
		return nil
	}
	if r.tips[listed.Base] == "" {
		if r.tips[listed.Base], err = f.forge.Tip(ctx, listed.Base); err != nil {
			p.move(listed, "")
			return err
		}
	}
	p.move(listed, r.tips[listed.Base])
	unchanged := p.Activity == listed.Activity && p.Trust.Head == listed.Head
	if unchanged && p.Settled { // the forge's times are in seconds, so a comment can follow a reading unseen
		return nil
	}
	comments, err := f.readComments(ctx, p)
	if err != nil {
		return err
	}
	found, err := trustOf(listed, comments, func(user forge.User) (bool, error) { return r.canWrite(ctx, user) })
	if err == nil {
		p.Trust, p.Activity, p.Settled = found, listed.Activity, unchanged
	}
	return err
}

func (r reading) canWrite(ctx context.Context, user forge.User) (bool, error) {
	if writer, known := r.writers[user]; known {
		return writer, nil
	}
	writer, err := r.follower.forge.CanWrite(ctx, user)
	if err == nil {
		r.writers[user] = writer
	}
	return writer, err
}

// reread is for a pull request that is not among the open ones.
func (r reading) reread(ctx context.Context, number int) error {
	found, err := r.follower.forge.Pull(ctx, number)
	switch {
	case forge.Code(err) == http.StatusNotFound:
		delete(r.follower.ledger.Pulls, number)
		delete(r.follower.work, number)
		return nil
	case err != nil:
		return err
	case found.Open: // it has slipped between two pages
		return r.takeOpen(ctx, found)
	}
	p := r.entry(found)
	if p.Stage, p.Ended = closed, r.now; found.MergeCommit != "" {
		p.move(found, cmp.Or(found.FormerBase, p.Tip))
		p.Stage, p.MergeCommit, p.Assessed = merged, found.MergeCommit, false
	}
	if p.Comment == 0 && len(r.follower.following(r.members, p.Base)) == 0 {
		p.Stage = done
	}
	return nil
}

// findMerged takes up the pull requests that were opened and merged between two polls.
func (r reading) findMerged(ctx context.Context) error {
	f := r.follower
	listed, err := f.forge.Closed(ctx)
	for _, each := range listed {
		known := f.ledger.Pulls[each.Number]
		if each.MergeCommit != "" && (known == nil || known.MergeCommit == "") && each.MergedAt.After(f.ledger.Since) && r.now.Sub(each.MergedAt) < noticeWithin {
			err = cmp.Or(err, r.reread(ctx, each.Number))
		}
	}
	return err
}

// readComments also finds ours. The marker alone proves nothing, since anyone can write it.
func (f *follower) readComments(ctx context.Context, p *pull) ([]forge.Comment, error) {
	comments, err := f.forge.Comments(ctx, p.Number)
	if err != nil {
		return nil, err
	}
	var found forge.Comment
	for _, comment := range comments {
		switch ours := comment.Ours && strings.HasPrefix(comment.Body, f.channel.marker()); {
		case found.ID == 0 && (ours || comment.ID == p.Comment):
			found = comment
		case ours: // a request that was given up on has landed after all
			if err := f.forge.DeleteComment(ctx, p.Number, comment.ID); err != nil && forge.Code(err) != http.StatusNotFound {
				return nil, err
			}
		}
	}
	if p.Comment = found.ID; gist(found.Body) != p.Written { // someone has edited or deleted it
		p.Written = ""
	}
	return comments, nil
}
