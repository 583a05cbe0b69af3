package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/text/markdown"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

func notesOf(result preview.Result) preview.NoteList {
	return preview.Notes(result.DuringApply, result.Verdicts, result.Dependants, result.Warnings)
}

// Preview prints a preview as the engine rendered it. It prints nothing of one that made no plan.
func Preview(to io.Writer, result preview.Result) error {
	text := result.Text + result.DecodedText()
	if result.Reason == lifecycle.NoChanges {
		text = "No changes.\n"
	}
	if notes := notesOf(result).Text(); notes != "" {
		text += "\n" + notes
	}
	_, err := io.WriteString(Terminal(to), text+result.Reports.Text())
	return err
}

// PreviewMarkdown prints a preview for a pull request, also one that has failed.
func PreviewMarkdown(to io.Writer, result preview.Result) error {
	var out strings.Builder
	headline := markdown.Code(result.Counts.Describe())
	if result.Phase == preview.Failed {
		headline = "failed"
	}
	fmt.Fprintf(&out, "### Preview of %s: %s\n\n", markdown.Code(result.Workspace), headline)
	if result.Revision != "" {
		fmt.Fprintf(&out, "At %s.\n\n", markdown.Code(shortRevision(result.Revision)))
	}
	if result.Phase == preview.Failed {
		out.WriteString(block("text", string(result.Reason)+": "+result.Message) + "\n")
	}
	for _, note := range append(notesOf(result).Markdown(), preview.ReportsMarkdown(result.Reports, maxReports)...) {
		if out.Len()+len(note) < maxTable {
			out.WriteString(note + "\n")
		}
	}
	if result.Reason == lifecycle.NoChanges {
		out.WriteString("No changes.\n")
	} else if result.Text != "" {
		text, omitted := changes.Cut(changes.Actions(result.Text)+"\n"+result.DecodedText(), maxBlock)
		fmt.Fprintf(&out, "<details><summary>The diff</summary>\n\n%s\n</details>\n", markdown.Block("diff", markdown.Highlighted(text)))
		if omitted > 0 {
			fmt.Fprintf(&out, "\n%d more changes do not fit.\n", omitted)
		}
	}
	_, err := io.WriteString(to, out.String())
	return err
}
