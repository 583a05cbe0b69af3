package pulls

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

func (c *cluster) outcome(ctx context.Context, member Member, commit string) (reached bool, plan realPlan, err error) {
	revision, overwritten := member.Status.Revision, []string{}
	if revision == "" {
		return false, plan, nil
	}
	err = c.withHistory(ctx, func(ctx context.Context, history source.History) (err error) {
		has := func(revision string) (bool, error) { return history.Contains(ctx, revision, commit) }
		if reached, err = has(revision); err != nil || !reached {
			return err
		}
		var appliedAt string
		if plan, appliedAt, err = realPlanOf(ctx, c.store(member.Name), has); err != nil || !plan.Applied && member.Status.Phase != lifecycle.InSync {
			return err
		}
		ours, err := history.Changed(ctx, "", commit)
		later, laterErr := history.Changed(ctx, commit, cmp.Or(appliedAt, revision))
		slices.Sort(later)
		overwritten = slices.DeleteFunc(ours, func(name string) bool {
			_, both := slices.BinarySearch(later, name)
			return !both
		})
		return cmp.Or(err, laterErr)
	})
	if err == nil {
		plan.Overtaken, err = c.touches(ctx, member, commit, overwritten)
	}
	return reached, plan, err
}

// realPlanOf goes by the audit trail, and by the latest run if that has no apply. appliedAt is the revision of the first apply that succeeded.
func realPlanOf(ctx context.Context, stored store.Store, has func(revision string) (bool, error)) (plan realPlan, appliedAt string, err error) {
	trail, err := stored.Audit(ctx)
	record, recordErr := stored.ReadRecord(ctx)
	if err = cmp.Or(err, recordErr); err != nil {
		return plan, "", err
	}
	var first lifecycle.AuditEntry
	for _, entry := range slices.Backward(trail) {
		if entry.Action != lifecycle.AuditApply || entry.Operation != "" {
			continue
		}
		if contains, _ := has(entry.Revision); !contains { // an old revision may be one that a force-push has removed
			break
		}
		if first, plan.Tried = entry, true; entry.Result == string(lifecycle.Applied) {
			plan.Applied, appliedAt = true, entry.Revision
		}
	}
	var diff changes.Diff
	_, awaits := record.Plan()
	switch latest := record.Latest(); {
	case plan.Applied || plan.Tried && !awaits:
		diff, err = stored.AppliedDiff(ctx, first)
	case latest.Planned() && latest.Operation == "" && record.Facts().Diff != lifecycle.Blob{}: // otherwise the diff is an earlier run's
		diff, err = stored.ReadDiff(ctx, record.Facts().Diff)
	default:
		return plan, appliedAt, nil
	}
	if errors.Is(err, store.ErrGone) {
		return plan, appliedAt, nil
	}
	plan.Diff = &diff
	return plan, appliedAt, err
}
