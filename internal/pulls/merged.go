package pulls

import (
	"context"
	"slices"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/digest"
)

// assessMerged has each row follow its workspace's real run.
func (f *follower) assessMerged(ctx context.Context, p *pull, members []Member) error {
	if !p.Assessed {
		if err := f.findMergedRows(ctx, p, members); err != nil {
			return err
		}
	}
	for name, r := range p.Rows {
		at := slices.IndexFunc(members, func(member Member) bool { return member.Name == name })
		if r.Run.final() {
			continue
		} else if at < 0 {
			r.Run = &followUp{State: runLeft, Outcome: lifecycle.Outcome{Reason: lifecycle.Cancelled, Message: "the workspace is gone, cannot be read, or no longer follows this branch"}}
			continue
		}
		status := members[at].Status
		seen := digest.Text(status.Run, status.Revision, status.Outcome().String())
		if r.Run != nil && (r.Run.Seen == seen || r.Run.State == runFailed && status.Running()) { // a retry does not hide the failure
			continue
		}
		reached, plan, err := f.world.outcome(ctx, members[at], p.MergeCommit)
		if err != nil {
			return err
		}
		r.Run = new(follow(status, reached, plan).after(r.Run))
		r.Run.Seen = seen
	}
	return nil
}

// findMergedRows is for the head that was merged, which no poll may have seen. Tip is from before the merge.
func (f *follower) findMergedRows(ctx context.Context, p *pull, members []Member) error {
	changed, err := f.world.changed(ctx, p.MergeCommit)
	if err != nil {
		return err
	}
	// That is all but for a rebase or a fast-forward. A forge may no longer have the head, or name a base that has it.
	if whole, err := f.world.merge(ctx, source.Merge{Base: p.Tip, Head: p.Head}); err == nil {
		changed = slices.Concat(changed, whole.Changed)
	}
	touched, err := f.touched(ctx, members, p.MergeCommit, changed)
	if err != nil {
		return err
	}
	for name, r := range p.Rows {
		if r.Preview != nil && r.Preview.For.Merge.Head == p.Head {
			touched = append(touched, name)
		} else {
			r.Preview = nil
		}
	}
	p.touch(touched)
	p.Assessed, p.Problem, p.Conflicts = true, "", nil
	return nil
}
