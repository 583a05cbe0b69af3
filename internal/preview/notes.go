package preview

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/markdown"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

// Note is something that a reader should know of a preview. Its lead is our own text, and its quotes are not.
type Note struct {
	Lead   string
	Quotes []string
}

// NoteList is all that goes with one diff.
type NoteList []Note

// Notes words the parts of a Result that are neither its outcome nor its diff.
func Notes(duringApply bool, verdicts []changes.Verdict, dependants []Dependant, warnings []string) (notes NoteList) {
	if duringApply {
		notes = append(notes, Note{Lead: "An apply was under way, so the state was changing"})
	}
	for _, verdict := range verdicts {
		lead := "A rule asks for approval"
		if verdict.Denies() {
			lead = "A rule denies it"
		}
		notes = append(notes, Note{lead, []string{verdict.Message}})
	}
	if len(dependants) > 0 {
		reached := Note{Lead: "A changed output would reach"}
		for _, dependant := range dependants {
			reached.Quotes = append(reached.Quotes, fmt.Sprintf("%s (%s)", dependant.Workspace, cmp.Or(strings.Join(dependant.Outputs, ", "), "if it reads that output")))
		}
		notes = append(notes, reached)
	}
	for _, warning := range warnings {
		notes = append(notes, Note{"Warning", []string{warning}})
	}
	return notes
}

func (l NoteList) lines(quote func(string) string, most int) (lines []string) {
	for _, note := range l {
		var quotes []string
		for _, text := range note.Quotes[:min(len(note.Quotes), most)] {
			quotes = append(quotes, quote(text))
		}
		if more := len(note.Quotes) - most; more > 0 {
			quotes = append(quotes, fmt.Sprintf("and %d more", more))
		}
		lines = append(lines, strings.TrimSuffix(note.Lead+": "+strings.Join(quotes, ", "), ": ")+"\n")
	}
	return lines
}

// Text has a line for each.
func (l NoteList) Text() string {
	return strings.Join(l.lines(func(text string) string { return text }, math.MaxInt), "")
}

// Markdown has a paragraph of bounded length for each.
func (l NoteList) Markdown() []string {
	return l.lines(func(text string) string { return markdown.Code(logs.Line(text, 300)) }, 20)
}

// ReportsMarkdown has a paragraph for each report, of about limit bytes together.
func ReportsMarkdown(reports changes.Reports, limit int) (paragraphs []string) {
	for _, report := range reports.Within(limit) {
		paragraphs = append(paragraphs, fmt.Sprintf("The hook %s %s:\n\n%s", markdown.Code(report.Hook), report.Consequence(), markdown.Block("text", report.Text())))
	}
	return paragraphs
}
