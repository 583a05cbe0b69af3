package pulls

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/report/forge"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

// ledger is what is remembered of a repository's pull requests. It is a stored format. Losing it costs
// new previews and the follow-up of those that were merged: comments are found again by their marker.
type ledger struct {
	// Since is when the repository was first followed.
	Since time.Time     `json:"since"`
	Pulls map[int]*pull `json:"pulls"`
}

type stage string

const (
	open   stage = "Open"
	merged stage = "Merged"
	closed stage = "Closed"
	// done has had its last report. It is remembered for a while, so that it is not taken up again.
	done stage = "Done"
)

type pull struct {
	Number int   `json:"number"`
	Stage  stage `json:"stage"`
	// Head and Tip are commits. Tip is that of the branch Base.
	Head       string `json:"head"`
	HeadBranch string `json:"headBranch"`
	Base       string `json:"base"`
	Tip        string `json:"tip"`
	// ShownTip is the one that the comment names. A base that has moved and changed nothing else is not
	// worth an edit: each merge would take one for every open pull request.
	ShownTip string `json:"shownTip"`
	// Activity is the forge's when the comments were last read. Settled is set once they were read twice at that.
	Activity string `json:"-"`
	Settled  bool   `json:"-"`
	Trust    trust  `json:"trust"`

	// Assessed is set once the rows are those of Head and Tip. Problem is why they cannot be found out.
	Assessed  bool            `json:"assessed"`
	Problem   string          `json:"problem,omitempty"`
	Conflicts []string        `json:"conflicts,omitempty"`
	Rows      map[string]*row `json:"rows"`

	MergeCommit string    `json:"mergeCommit,omitempty"`
	Ended       time.Time `json:"ended,omitzero"`

	// Comment is the ID of ours, and Written identifies what it says.
	Comment int64  `json:"comment,omitempty"`
	Written string `json:"written,omitempty"`
}

// row is one workspace's part in a pull request.
type row struct {
	// Absorbed is set if the base has come to hold the change. It usually means that the merge is about to show.
	Absorbed bool `json:"absorbed,omitempty"`
	// Preview is nil until one has ended. It is outdated unless Current is set.
	Preview *previewed `json:"preview,omitempty"`
	Current bool       `json:"current,omitempty"`
	// Waiting is why its preview has not started.
	Waiting string    `json:"-"`
	Run     *followUp `json:"run,omitempty"`
}

// occasion is all that a preview rests on.
type occasion struct {
	Merge source.Merge `json:"merge"`
	// Workspace identifies its settings, its values and its state.
	Workspace string `json:"workspace"`
	// Command is the latest comment that has asked for a preview.
	Command int64 `json:"command,omitempty"`
}

// previewed is as much of a preview.Result as a comment takes.
type previewed struct {
	For occasion `json:"for"`
	// Tries counts the previews in a row for that occasion.
	Tries int `json:"tries"`
	preview.Outcome
	Changes     planned             `json:"changes"`
	Text        string              `json:"text,omitempty"`
	Omitted     int                 `json:"omitted,omitempty"`
	Warnings    []string            `json:"warnings,omitempty"`
	Verdicts    []changes.Verdict   `json:"verdicts,omitempty"`
	Reports     changes.Reports     `json:"hooks,omitempty"`
	Dependants  []preview.Dependant `json:"dependants,omitempty"`
	DuringApply bool                `json:"duringApply,omitempty"`
	Scope       lifecycle.Scope     `json:"scope,omitzero"`
}

// maxReports is how much of the hooks' summaries a comment has for one workspace.
const maxReports = 6_000

// previewedOf keeps at most limit bytes of the plan's text.
func previewedOf(result preview.Result, made occasion, limit int) *previewed {
	const listed = 10
	p := &previewed{
		For: made, Tries: 1, Outcome: result.Outcome, Changes: plannedOf(result.Diff), DuringApply: result.DuringApply, Scope: result.Scope,
		Dependants: result.Dependants, Reports: result.Reports[:min(len(result.Reports), listed)].Within(min(limit, maxReports)),
	}
	for _, warning := range result.Warnings[:min(len(result.Warnings), listed)] {
		p.Warnings = append(p.Warnings, logs.Line(warning, 300))
	}
	for _, verdict := range result.Verdicts[:min(len(result.Verdicts), listed)] {
		p.Verdicts = append(p.Verdicts, changes.Verdict{Action: verdict.Action, Message: logs.Line(verdict.Message, 300)})
	}
	if result.Text != "" {
		p.Text, p.Omitted = changes.Cut(strings.TrimRight(changes.Actions(result.Text)+"\n"+result.DecodedText(), "\n"), limit)
	}
	return p
}

// maxTries bounds the previews of one occasion that fail for reasons which may pass.
const maxTries = 3

// worthRetrying reports a failure that is not the change's fault.
func (p *previewed) worthRetrying() bool {
	return p.Phase == preview.Failed && p.Tries < maxTries && slices.Contains([]lifecycle.Reason{
		lifecycle.FetchFailed, lifecycle.InstallFailed, lifecycle.APIError, lifecycle.Forbidden, lifecycle.JobFailed, lifecycle.LeaseLost, lifecycle.Interrupted,
		lifecycle.Queued,
	}, p.Reason)
}

// mayServe reports a preview that would come out the same for another merge, if that has the same inputs.
func (p *previewed) mayServe(wanted occasion) bool {
	return p.For.Workspace == wanted.Workspace && p.For.Command == wanted.Command && p.Phase == preview.Planned && !p.DuringApply &&
		p.Scope.Digest != "" && p.Scope.Whole == ""
}

// touched returns the names of the rows that count, in order.
func (p *pull) touched() (names []string) {
	for name, r := range p.Rows {
		if !r.Absorbed {
			names = append(names, name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

// plannable reports a pull request whose code may be run, and can be merged.
func (p *pull) plannable() bool {
	return p.Stage == open && p.Trust.allows(p.Head) && p.Problem == "" && len(p.Conflicts) == 0
}

// planning reports previews that are still to end.
func (p *pull) planning() bool {
	return p.plannable() && slices.ContainsFunc(p.touched(), func(name string) bool { return !p.Rows[name].Current })
}

// move takes a pull request's commits as they are now.
func (p *pull) move(listed forge.Pull, tip string) {
	if listed.Head != p.Head || listed.Base != p.Base || tip != p.Tip {
		p.Assessed = false
	}
	if listed.Head != p.Head || listed.Base != p.Base {
		maps.DeleteFunc(p.Rows, func(_ string, r *row) bool { return r.Absorbed })
		for _, r := range p.Rows {
			r.Current = false
		}
	}
	p.Head, p.HeadBranch, p.Base, p.Tip = listed.Head, listed.HeadBranch, listed.Base, tip
}

// touch makes the rows those of these workspaces.
func (p *pull) touch(names []string) {
	for name, r := range p.Rows {
		if r.Absorbed = true; !slices.Contains(names, name) && (r.Preview == nil || r.Preview.For.Merge.Head != p.Head) {
			delete(p.Rows, name)
		}
	}
	for _, name := range names {
		p.Rows[name] = cmp.Or(p.Rows[name], &row{})
		p.Rows[name].Absorbed = false
	}
}
