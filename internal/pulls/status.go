package pulls

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/report/forge"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

// tally sums up a pull request's rows.
type tally struct {
	rows, failed, planning, changing int
	counts                           changes.Counts
}

func (t *tally) add(counts changes.Counts) {
	t.counts.Add, t.counts.Change, t.counts.Destroy = t.counts.Add+counts.Add, t.counts.Change+counts.Change, t.counts.Destroy+counts.Destroy
	if counts != (changes.Counts{}) {
		t.changing++
	}
}

func (p *pull) tally() (t tally) {
	for _, name := range p.touched() {
		t.rows++
		switch r := p.Rows[name]; {
		case !r.Current:
			t.planning++
		case r.Preview.Phase == preview.Failed:
			t.failed++
			fallthrough
		default:
			t.add(r.Preview.Changes.Counts)
		}
	}
	return t
}

func workspaces(count int) string {
	if count == 1 {
		return "1 workspace"
	}
	return strconv.Itoa(count) + " workspaces"
}

// verdict is an open pull request's commit status. It holds no text of a plan's, and fits GitHub's 140 characters.
func (p *pull) verdict() (forge.State, string) {
	switch t := p.tally(); {
	case p.Problem != "":
		return forge.Failure, "Cannot tell what it changes"
	case t.rows == 0:
		return forge.Success, "No workspace is touched"
	case len(p.Conflicts) > 0:
		return forge.Failure, "Not planned, since it conflicts with its base"
	case p.Trust.Head != p.Head:
		return forge.Pending, "Not planned, since the forge has not said who may write"
	case !p.Trust.allows(p.Head):
		return forge.Pending, "Not planned until a writer comments " + commandFor(p.Head)
	case t.failed > 0:
		return forge.Failure, fmt.Sprintf("Failed in %d of %s", t.failed, workspaces(t.rows))
	case t.planning > 0:
		return forge.Pending, "Planning " + workspaces(t.rows)
	case t.changing == 0:
		return forge.Success, "No changes in " + workspaces(t.rows)
	default:
		return forge.Success, fmt.Sprintf("%s in %s", t.counts, workspaces(t.changing))
	}
}

// mergedVerdict is the merged commit's status.
func (p *pull) mergedVerdict() (forge.State, string) {
	in, differs := map[runState]int{}, ""
	for _, name := range p.touched() {
		if p.Rows[name].differs() {
			differs = ", not as previewed"
		}
		in[cmp.Or(p.Rows[name].Run, &followUp{State: runPending}).State]++
	}
	for _, each := range []struct {
		run   runState
		state forge.State
	}{
		{runFailed, forge.Failure}, {runApproval, forge.Pending}, {runPending, forge.Pending}, {runLeft, forge.Success},
		{runOvertaken, forge.Success}, {runApplied, forge.Success},
	} {
		if count := in[each.run]; count == len(p.touched()) && count > 0 {
			return each.state, fmt.Sprintf("%s in %s%s", each.run, workspaces(count), differs)
		} else if count > 0 {
			return each.state, fmt.Sprintf("%s in %d of %s%s", each.run, count, workspaces(len(p.touched())), differs)
		}
	}
	return forge.Success, string(runNothing)
}

// worse orders the states by how much they hold a merge back.
func worse(a, b forge.State) bool {
	order := []forge.State{forge.Success, forge.Pending, forge.Failure}
	return slices.Index(order, a) > slices.Index(order, b)
}

// statusOf is the one status of a commit, which several pull requests may share. It has no state if nothing is to be said.
//
// An open pull request decides, and of several the worst: a harmless one must not turn it green for
// another, nor must the apply of the merge that has made the commit.
func (f *follower) statusOf(commit string) forge.Status {
	status := forge.Status{Commit: commit, Context: f.channel.context()}
	var all []*pull
	for _, p := range f.ledger.Pulls {
		if p.Head == commit || p.MergeCommit == commit {
			all = append(all, p)
		}
	}
	slices.SortFunc(all, func(a, b *pull) int { return b.Number - a.Number })
	heads := slices.DeleteFunc(slices.Clone(all), func(p *pull) bool { return p.Stage != open || p.Tip == "" })
	for _, p := range heads {
		// Anyone can open another with the same commit, and must not hold back one that a writer vouches for.
		vouched := func(other *pull) bool { return other.Base == p.Base && other.Trust.allows(commit) }
		state, why := p.verdict()
		if !p.Assessed {
			state, why = forge.Pending, "Looking at what it changes"
		}
		if len(heads) > 1 {
			why += fmt.Sprintf(" (pull request %d)", p.Number)
		}
		if (vouched(p) || !slices.ContainsFunc(heads, vouched)) && (status.State == "" || worse(state, status.State)) {
			status.Branch, status.State, status.Description = p.HeadBranch, state, why
		}
	}
	for _, p := range all {
		switch {
		case status.State != "" || p.Stage != merged || !p.Assessed || len(p.touched()) == 0:
		case p.MergeCommit == commit:
			status.Branch = p.Base
			status.State, status.Description = p.mergedVerdict()
		case p.Head == commit && f.posted[commit].State == forge.Pending && p.hadPassed(): // it was about to be planned again
			status.Branch, status.State, status.Description = p.HeadBranch, forge.Success, "Merged"
		}
	}
	return status
}

func (p *pull) hadPassed() bool {
	return !slices.ContainsFunc(p.touched(), func(name string) bool {
		return p.Rows[name].Preview == nil || p.Rows[name].Preview.Phase != preview.Planned
	})
}
