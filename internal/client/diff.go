package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

// Diff is a plan, with its ID if it awaits approval or is approved and held.
type Diff struct {
	Workspace    string `json:"workspace"`
	Plan         string `json:"plan"`
	ApprovedPlan string `json:"approvedPlan,omitempty"`
	changes.Diff
}

// Diff returns the latest plan. One with no changes has no text.
func (c *Client) Diff(ctx context.Context, name string) (Diff, error) {
	status, read, err := c.latestPlan(ctx, name)
	if err != nil {
		return Diff{}, err
	}
	diff := Diff{Workspace: name, Plan: status.Plan, ApprovedPlan: status.ApprovedPlan}
	diff.Diff = changes.Diff{Run: status.Number(), Operation: status.Operation, Resources: []changes.Resource{}}
	switch {
	case status.DiffDigest != "":
	case status.Changes == "":
		return diff, fmt.Errorf("workspace %s has no plan yet: %s", name, status.Message)
	case status.Changes == (changes.Counts{}).String():
		return diff, nil
	default:
		return diff, fmt.Errorf("the plan could not be stored, or is of an older release: read it with `tfagent logs %s -n %s`", name, c.namespace)
	}
	if diff.Diff, err = read(); err != nil && !kube.Denied(err) {
		err = fmt.Errorf("%w: if a run is under way, try again when it has ended; else `tfagent plan %s -n %s` makes it again", err, name, c.namespace)
	}
	return diff, err
}

// latestPlan prefers the record, since a status that an older release wrote does not name the diff.
func (c *Client) latestPlan(ctx context.Context, name string) (lifecycle.Status, func() (changes.Diff, error), error) {
	record, err := c.record(ctx, name)
	if kube.Denied(err) {
		status, err := c.Status(ctx, name)
		return status.Status, func() (changes.Diff, error) { return c.store(name).FindDiff(ctx, status.DiffDigest) }, err
	}
	status := record.Status()
	if counts := record.Facts().Changes; counts != nil {
		status.Changes = counts.String()
	}
	return status, func() (changes.Diff, error) { return c.store(name).ReadDiff(ctx, record.Facts().Diff) }, err
}

// DiffOfRun returns the plan that a run has made or applied. Only the latest plan is kept, and those of the last applies.
func (c *Client) DiffOfRun(ctx context.Context, name string, run int) (Diff, error) {
	if latest, err := c.Diff(ctx, name); err == nil && latest.Run == run {
		return latest, nil
	}
	entries, err := c.Audit(ctx, name)
	if err != nil {
		return Diff{}, err
	}
	for _, entry := range slices.Backward(entries) {
		if entry.Action != lifecycle.AuditApply || entry.Run != run && entry.PlannedIn != run {
			continue
		}
		if diff, err := c.store(name).AppliedDiff(ctx, entry); !errors.Is(err, store.ErrGone) {
			return Diff{Workspace: name, Diff: diff}, err
		}
	}
	return Diff{}, fmt.Errorf("no plan of run %d is kept, only the latest and those of the last %d applies: `tfagent logs %s --run %[1]d -n %[4]s` may still show it",
		run, store.KeptDiffs, name, c.namespace)
}
