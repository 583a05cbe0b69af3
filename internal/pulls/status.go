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
	in := map[runState]int{}
	for _, name := range p.touched() {
		in[cmp.Or(p.Rows[name].Run, &followUp{State: runPending}).State]++
	}
	for _, each := range []struct {
		run   runState
		state forge.State
	}{
		{runFailed, forge.Failure}, {runApproval, forge.Pending}, {runPending, forge.Pending}, {runLeft, forge.Success}, {runApplied, forge.Success},
	} {
		if count := in[each.run]; count == len(p.touched()) && count > 0 {
			return each.state, fmt.Sprintf("%s in %s", each.run, workspaces(count))
		} else if count > 0 {
			return each.state, fmt.Sprintf("%s in %d of %s", each.run, count, workspaces(len(p.touched())))
		}
	}
	return forge.Success, string(runNothing)
}

// worse orders the states by how much they hold a merge back.
func worse(a, b forge.State) bool {
	order := []forge.State{forge.Success, forge.Pending, forge.Failure}
	return slices.Index(order, a) > slices.Index(order, b)
}
