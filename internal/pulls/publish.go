package pulls

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/report/forge"
	"github.com/tfagent/tfagent/internal/text/digest"
)

// quietPeriod is how long a comment waits for previews that are still to end, so that the mail which
// the forge sends of a new one has their results.
const quietPeriod = 15 * time.Second

// gist identifies what a comment says. Forges trim it.
func gist(body string) string {
	return digest.Text(strings.TrimSpace(strings.ReplaceAll(body, "\r\n", "\n")))
}

// publish makes the writes that one pull request is due, since writes are slow and a poll may be due
// meanwhile. It returns when to call it again, or zero.
func (f *follower) publish(ctx context.Context, now time.Time) (next time.Time) {
	if !f.polled || f.forge == nil {
		return time.Time{}
	}
	for _, p := range f.inOrder() {
		w := f.workOn(p.Number)
		if w.unpublishedAt == f.polls || p.Stage == done || p.Stage != closed && !p.Assessed {
			continue
		}
		body, due := f.commentDue(p, now)
		commented, commentErr := f.writeComment(ctx, p, body)
		posted, statusErr := f.writeStatuses(ctx, p)
		if err := cmp.Or(commentErr, statusErr); err != nil {
			w.unpublishedAt = f.polls
			f.fail(ctx, fmt.Errorf("report on pull request %d: %w", p.Number, err))
		} else if p.over() {
			*p = pull{Number: p.Number, Stage: done, Base: p.Base, MergeCommit: p.MergeCommit, Ended: now, Rows: map[string]*row{}, Comment: p.Comment}
			delete(f.work, p.Number)
		}
		if commented || posted {
			return now
		}
		next = lifecycle.Earliest(next, due)
	}
	return next
}

// over reports a pull request of which there will be nothing more to say.
func (p *pull) over() bool {
	return p.Stage == closed || p.Stage == merged && !slices.ContainsFunc(p.touched(), func(name string) bool { return !p.Rows[name].Run.final() })
}

// commentDue returns the comment to write now, or else when one will be due. One that touches no workspace gets none.
func (f *follower) commentDue(p *pull, now time.Time) (body string, later time.Time) {
	w := f.workOn(p.Number)
	if p.Comment == 0 && (p.Stage == closed || len(p.touched()) == 0 && p.Problem == "") {
		return "", time.Time{}
	}
	if gist(f.channel.comment(p)) == p.Written {
		w.quietUntil = time.Time{}
		return "", time.Time{}
	}
	if w.quietUntil = cmp.Or(w.quietUntil, now.Add(quietPeriod)); p.planning() && now.Before(w.quietUntil) {
		return "", w.quietUntil
	}
	w.quietUntil, p.ShownTip = time.Time{}, p.Tip
	return f.channel.comment(p), time.Time{}
}

// writeComment looks for ours before it makes one: an earlier try may have landed though it seemed to fail.
func (f *follower) writeComment(ctx context.Context, p *pull, body string) (tried bool, err error) {
	if body == "" {
		return false, nil
	}
	if p.Comment != 0 {
		if _, err = f.forge.Comment(ctx, p.Number, p.Comment, body); forge.Code(err) != http.StatusNotFound {
			return true, p.wrote(body, err)
		}
	}
	if _, err := f.readComments(ctx, p); err != nil {
		return true, err
	}
	p.Comment, err = f.forge.Comment(ctx, p.Number, p.Comment, body)
	return true, p.wrote(body, err)
}

func (p *pull) wrote(body string, err error) error {
	if p.Written = ""; err == nil {
		p.Written = gist(body)
	}
	return err
}

func (f *follower) writeStatuses(ctx context.Context, p *pull) (tried bool, err error) {
	for _, commit := range []string{p.Head, p.MergeCommit} {
		status := f.statusOf(commit)
		if commit == "" || status.State == "" || status == f.posted[commit] {
			continue
		}
		delete(f.posted, commit) // a write that seems to fail may land
		if tried, err = true, f.forge.SetStatus(ctx, status); err != nil {
			return true, err
		}
		f.posted[commit] = status
	}
	return tried, nil
}
