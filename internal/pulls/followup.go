package pulls

import (
	"cmp"
	"slices"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

// planned is enough of a plan to tell it from another. It is a stored format.
type planned struct {
	Counts changes.Counts `json:"counts"`
	// Digest is of the rendering, and ActionsDigest of the actions with their addresses. Actions are the first few.
	Digest        string   `json:"digest"`
	ActionsDigest string   `json:"actionsDigest"`
	Actions       []string `json:"actions,omitempty"`
}

const listedActions = 100

func plannedOf(diff changes.Diff) planned {
	var actions []string
	for _, resource := range diff.Resources {
		actions = append(actions, logs.Line(resource.Action+" "+resource.Address, 200))
	}
	slices.Sort(actions)
	return planned{diff.Counts, digest.Text(changes.Actions(diff.Text)), digest.Text(actions...), slices.Clone(actions[:min(len(actions), listedActions)])}
}

// followUp is what has become of a merged change in one workspace. It is a stored format.
type followUp struct {
	State runState `json:"state"`
	// Outcome and Plan are the status's. Seen identifies the status that this was found from.
	Outcome lifecycle.Outcome `json:"outcome,omitzero"`
	Plan    string            `json:"plan,omitempty"`
	Seen    string            `json:"seen"`
	// Changes are the real plan's, or nil if there is none yet.
	Changes *planned `json:"changes,omitempty"`
	// Overtaken is set if later commits had changed the same files by the time that the workspace came into sync.
	Overtaken bool `json:"overtaken,omitempty"`
}

type runState string

const (
	runPending   runState = "Waiting"
	runApproval  runState = "Awaiting approval"
	runFailed    runState = "Failed"
	runApplied   runState = "Applied"
	runNothing   runState = "Nothing to apply"
	runLeft      runState = "Not applied"
	runOvertaken runState = "Changed again before it was applied"
)

// final reports a state after which whatever the workspace does is no longer about this change.
func (f *followUp) final() bool {
	return f != nil && (f.State == runApplied || f.State == runNothing || f.Overtaken)
}

// realPlan is a workspace's plan of a revision that has the change.
type realPlan struct {
	// Diff is that of the first apply, or with none that of the latest plan. It is nil if it is not kept.
	Diff *changes.Diff
	// Tried is set once an apply has started, and Applied once one has succeeded.
	Tried, Applied bool
	// Overtaken is followUp's.
	Overtaken bool
}

// follow takes a workspace's status, and whether that is of a revision which has the change.
func follow(status lifecycle.Status, reached bool, plan realPlan) followUp {
	f := followUp{State: runPending, Outcome: status.Outcome()}
	if plan.Diff != nil {
		f.Changes = new(plannedOf(*plan.Diff))
	}
	switch {
	case plan.Overtaken:
		f.State, f.Outcome, f.Overtaken = runOvertaken, lifecycle.Outcome{}, true
	case plan.Applied || plan.Tried && status.Phase == lifecycle.InSync:
		f.State, f.Outcome = runApplied, lifecycle.Outcome{}
	case status.Phase == lifecycle.Destroyed:
		f.State = runLeft
	case !reached && status.Reason != lifecycle.InvalidSpec && status.Phase != lifecycle.Suspended: // it says nothing of this change yet
		f.Outcome = lifecycle.Outcome{}
	case status.Phase == lifecycle.Failed:
		f.State = runFailed
	case status.Operation != "" || status.Running(): // a one-off plan or a destroy is not this change's
		f.Outcome = lifecycle.Outcome{}
	case status.Phase == lifecycle.InSync:
		f.State, f.Outcome, f.Changes = runNothing, lifecycle.Outcome{}, new(plannedOf(changes.Diff{}))
	case status.Phase == lifecycle.AwaitingApproval:
		f.State, f.Plan = runApproval, status.Plan
	case status.Phase == lifecycle.Drifted:
		f.State = runLeft
	}
	return f
}

// after keeps what a later run must not change of an earlier one, which may be nil.
func (f followUp) after(earlier *followUp) followUp {
	switch {
	case earlier == nil:
	case f.Overtaken && earlier.State == runFailed: // as after a revert
		f = *earlier
		f.Overtaken = true
	case earlier.Outcome.Phase == lifecycle.Drifted && !f.final(): // or under Never, each run would edit every merged pull request
		f = *earlier
	case earlier.State == runFailed && f.State != runApproval: // a retry plans only what is left
		f.Changes = cmp.Or(earlier.Changes, f.Changes)
	}
	return f
}

// comparison is in the comment's words.
type comparison string

const (
	notCompared  comparison = "-"
	notPreviewed comparison = "Not previewed"
	asPreviewed  comparison = "As previewed"
	otherValues  comparison = "**Other values than previewed**"
	otherActions comparison = "**Not as previewed**"
)

// differs reports a real plan that is not the one which was previewed.
func (r *row) differs() bool {
	if r.Run == nil {
		return false
	}
	verdict, _ := likeness(r.Preview, r.Run.Changes)
	return verdict == otherValues || verdict == otherActions
}

// likeness says how a real plan compares with the preview. details lists the actions that only one of them has.
func likeness(before *previewed, after *planned) (verdict comparison, details []string) {
	switch {
	case after == nil:
		return notCompared, nil
	case before == nil || before.Phase != preview.Planned && before.Reason != lifecycle.PolicyDenied:
		return notPreviewed, nil
	case before.Changes.Digest == after.Digest:
		return asPreviewed, nil
	case before.Changes.ActionsDigest == after.ActionsDigest:
		return otherValues, nil
	}
	only := func(label string, these, others []string) {
		for _, action := range these {
			if !slices.Contains(others, action) && len(others) < listedActions {
				details = append(details, label+action)
			}
		}
	}
	only("not previewed: ", after.Actions, before.Changes.Actions)
	only("only previewed: ", before.Changes.Actions, after.Actions)
	return otherActions, details
}
