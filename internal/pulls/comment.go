package pulls

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/markdown"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

// maxComment is in bytes. GitHub takes 65,536 characters, and nobody reads more elsewhere.
const (
	maxComment = 60_000
	maxTable   = 20_000
)

// channel is what a comment and a status are kept apart by.
type channel struct {
	name, namespace string
	// page is the address of the web page, if it has one.
	page string
}

func (c channel) marker() string  { return "<!-- tfagent: " + c.name + " -->" }
func (c channel) context() string { return "tfagent/" + c.name }

// entry is a workspace's part of a comment. Its cells hold no text that a change can choose.
type entry struct {
	name string
	// link is its address on the web page, if any.
	link string
	// rank puts failures first, and then destroys.
	rank  int
	cells []string
	// notes are Markdown. preview has the diff, if one is to be shown.
	notes   []string
	preview *previewed
}

// The ranks.
const (
	failing = iota
	destroying
	changing
	pending
	unchanged
)

// comment renders a pull request. Text from plans, errors and file names is only ever in code.
func (c channel) comment(p *pull) string {
	var out strings.Builder
	_, headline := p.verdict()
	of := fmt.Sprintf("For %s on top of %s at %s", shortCommit(p.Head), markdown.Code(logs.Line(p.Base, 100)), shortCommit(p.ShownTip))
	switch {
	case p.Stage == closed:
		headline, of = "Closed", "Nothing was applied. It was last at "+shortCommit(p.Head)
	case p.Stage == merged:
		_, headline = p.mergedVerdict()
		of = "Merged as " + shortCommit(p.MergeCommit)
	case !p.Trust.allows(p.Head) && p.Problem == "" && len(p.Conflicts) == 0 && len(p.touched()) > 0:
		headline = "Not planned"
	}
	fmt.Fprintf(&out, "%s\n### tfagent %s: %s\n\n%s.\n", c.marker(), markdown.Code(c.name), headline, of)
	switch {
	case p.Stage == merged:
		writeEntries(&out, []string{"Workspace", "Run", "Changes", "Real plan"}, c.entries(p, func(name string, r *row) entry { return c.mergedEntry(p, name, r) }))
	case p.Stage == closed:
	case p.plannable():
		if p.tally().failed > 0 {
			fmt.Fprintf(&out, "To plan it again as it is, a writer can comment %s.\n", markdown.Code(commandFor(p.Head)))
		}
		writeEntries(&out, []string{"Workspace", "Preview", "Changes"}, c.entries(p, openEntry))
	default:
		writeRefusal(&out, p)
	}
	return out.String()
}

func shortCommit(commit string) string { return markdown.Code(fmt.Sprintf("%.12s", commit)) }

// codeList names the first few in code.
func codeList(names []string, shown int) string {
	var listed []string
	for _, name := range names[:min(len(names), shown)] {
		listed = append(listed, markdown.Code(logs.Line(name, 100)))
	}
	if len(names) > shown {
		listed = append(listed, fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(listed, ", ")
}

func writeRefusal(out *strings.Builder, p *pull) {
	switch touched := p.touched(); {
	case p.Problem != "":
		fmt.Fprintf(out, "\n%s\ntfagent tries again at each poll.\n", markdown.Block("text", p.Problem))
	case len(touched) == 0:
	case len(p.Conflicts) > 0:
		fmt.Fprintf(out, "\nIt conflicts in %s. Once that is resolved, tfagent plans %s.\n", codeList(p.Conflicts, 20), codeList(touched, 20))
	case p.Trust.Head != p.Head:
		fmt.Fprintf(out, "\nIt touches %s. The forge has not said who may write to the repository: `tfagent doctor` tells why.\n", codeList(touched, 20))
	default:
		fmt.Fprintf(out, "\nIt touches %s. A plan runs its code with the agent's rights, and %s. "+
			"Someone who may write to the repository can read that code, and then allow this one commit with the comment %s.\n",
			codeList(touched, 20), p.Trust.Refusal, markdown.Code(commandFor(p.Head)))
	}
}

func (c channel) entries(p *pull, entryOf func(name string, r *row) entry) (entries []entry) {
	for _, name := range p.touched() {
		e, run := entryOf(name, p.Rows[name]), cmp.Or(p.Rows[name].Run, &followUp{})
		e.link = names.Link(c.page, c.namespace, name, run.Plan)
		entries = append(entries, e)
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return a.rank - b.rank })
	return entries
}

func rankOf(counts changes.Counts) int {
	if counts.Destroy > 0 {
		return destroying
	}
	return changing
}

func failureNote(reason lifecycle.Reason, message string) string {
	return markdown.Block("text", logs.Line(string(reason)+": "+message, 2000))
}

func openEntry(name string, r *row) entry {
	if !r.Current {
		return entry{name: name, rank: pending, cells: []string{cmp.Or(r.Waiting, "Planning"), "-"}}
	}
	p := r.Preview
	e := entry{name: name, rank: rankOf(p.Changes.Counts), cells: []string{"Planned", markdown.Code(p.Changes.Counts.Describe())}, preview: p}
	switch {
	case p.Reason == lifecycle.PolicyDenied && len(p.Verdicts) > 0:
		e.rank, e.cells[0] = failing, "**Denied by a rule**"
	case p.Reason == lifecycle.HookFailed && len(p.Reports) > 0:
		e.rank, e.cells[0] = failing, "**Failed by a hook**"
	case p.Phase == preview.Failed:
		e.rank, e.cells, e.notes = failing, []string{"**Failed**", "-"}, []string{failureNote(p.Reason, p.Message)}
	case p.Reason == lifecycle.NoChanges:
		e.rank, e.cells[0] = unchanged, "No changes"
	case p.Reason == lifecycle.ApprovalRequired && len(p.Verdicts) == 0:
		e.cells[0] = "Planned; a hook asks for approval"
	case p.Reason == lifecycle.ApprovalRequired:
		e.cells[0] = "Planned; a rule asks for approval"
	}
	if p.Changes.Counts.Destroy > 0 {
		e.cells[0] += "; **destroys**"
	}
	e.notes = append(e.notes, preview.Notes(p.DuringApply, p.Verdicts, p.Dependants, p.Warnings).Markdown()...)
	e.notes = append(e.notes, preview.ReportsMarkdown(p.Reports, maxReports)...)
	return e
}

func (c channel) mergedEntry(p *pull, name string, r *row) entry {
	run := cmp.Or(r.Run, &followUp{State: runPending})
	verdict, differences := likeness(r.Preview, run.Changes)
	e := entry{name: name, rank: pending, cells: []string{string(run.State), "-", string(verdict)}, preview: r.Preview}
	if run.Changes != nil {
		e.rank, e.cells[1] = rankOf(run.Changes.Counts), markdown.Code(run.Changes.Counts.Describe())
	}
	switch {
	case run.State == runFailed:
		e.rank, e.cells[0], e.notes = failing, "**Failed**", []string{failureNote(run.Outcome.Reason, run.Outcome.Message)}
	case run.State == runApproval:
		e.notes = []string{fmt.Sprintf("Read the plan with %s, and apply it with %s.\n",
			markdown.Code("tfagent diff "+name+" -n "+c.namespace), markdown.Code("tfagent approve "+name+" "+run.Plan+" -n "+c.namespace))}
	case run.Outcome.Message != "":
		e.notes = []string{failureNote(run.Outcome.Reason, run.Outcome.Message)}
	}
	if run.Overtaken {
		e.notes = append(e.notes, "Later commits have changed the same files, and the workspace is in sync with those.\n")
	}
	if from := p.reaching(name); len(from) > 0 && r.differs() {
		e.notes = append(e.notes, "It takes a changed output of "+codeList(from, 10)+", which its preview could not have.\n")
	}
	if len(differences) > 0 {
		e.notes = append(e.notes, markdown.Block("text", logs.Shorten(strings.Join(differences, "\n"), 3000)))
	}
	return e
}

// reaching returns the workspaces whose changed outputs one takes.
func (p *pull) reaching(name string) []string {
	return slices.DeleteFunc(p.touched(), func(other string) bool {
		made := p.Rows[other].Preview
		return made == nil || !slices.ContainsFunc(made.Dependants, func(d preview.Dependant) bool { return d.Workspace == name })
	})
}

func writeEntries(out *strings.Builder, columns []string, entries []entry) {
	var same []string
	header := "\n| " + strings.Join(columns, " | ") + " |\n" + strings.Repeat("|---", len(columns)) + "|\n"
	for i, e := range entries {
		switch {
		case e.rank == unchanged:
			same = append(same, e.name)
		case out.Len() < maxTable:
			fmt.Fprintf(out, "%s| %s | %s |\n", header, e.linked(), strings.Join(e.cells, " | "))
			if header = ""; out.Len() >= maxTable && i+1 < len(entries) && entries[i+1].rank != unchanged {
				out.WriteString("\nMore rows do not fit.\n")
			}
		}
	}
	if len(same) > 0 {
		fmt.Fprintf(out, "\nNo changes in %s.\n", codeList(same, 30))
	}
	writeDetails(out, slices.DeleteFunc(entries, func(e entry) bool { return len(e.notes) == 0 && !e.hasDiff() }))
}

func (e entry) linked() string {
	if e.link == "" {
		return markdown.Code(e.name)
	}
	return "[" + markdown.Code(e.name) + "](" + e.link + ")"
}

func (e entry) hasDiff() bool {
	return e.preview != nil && (e.preview.Text != "" || e.preview.Omitted > 0)
}

// writeDetails gives the notes all that they need, in order, and shares what is left among the diffs.
func writeDetails(out *strings.Builder, entries []entry) {
	const frame, reserve = 250, 100
	room, heads, sizes := maxComment-reserve-out.Len(), []string{}, []int{}
	for _, e := range entries {
		head := fmt.Sprintf("\n#### %s\n\n%s", markdown.Code(e.name), strings.Join(e.notes, "\n"))
		if len(head)+frame > room {
			break
		}
		if room, heads = room-len(head)-frame, append(heads, head); e.hasDiff() {
			sizes = append(sizes, len(markdown.Block("diff", e.preview.Text)))
		}
	}
	share := fairShare(sizes, room)
	for i, head := range heads {
		if out.WriteString(head); entries[i].hasDiff() {
			writeDiff(out, entries[i].preview, share)
		}
	}
	if left := len(entries) - len(heads); left > 0 {
		fmt.Fprintf(out, "\nThe details of %d more do not fit.\n", left)
	}
}

// fairShare is the most that each may take so that all fit, where what a small one leaves goes to the others.
func fairShare(sizes []int, room int) int {
	slices.Sort(sizes)
	for i, size := range sizes {
		if share := room / (len(sizes) - i); size > share {
			return share
		}
		room -= size
	}
	return maxComment
}

func writeDiff(out *strings.Builder, p *previewed, limit int) {
	block, omitted := "", 0
	for within := limit; ; within = within * 3 / 4 { // a fence and its escapes take room too
		var text string
		if text, omitted = changes.Cut(p.Text, within); text == "" {
			block = ""
			break
		}
		if block = markdown.Block("diff", markdown.Highlighted(text)); len(block) <= limit {
			break
		}
	}
	if omitted += p.Omitted; omitted > 0 {
		block += fmt.Sprintf("\n%d more changes do not fit. The agent's log has them all.\n", omitted)
	}
	fmt.Fprintf(out, "\n<details><summary>The preview's diff</summary>\n\n%s\n</details>\n", block)
}
