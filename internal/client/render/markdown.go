package render

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/markdown"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

// GitHub takes a comment of 65,536 characters.
const (
	maxBlock     = 48_000
	maxRows      = 100
	maxTable     = 12_000
	maxWarnings  = 4_000
	maxReports   = 6_000
	maxOperation = 500
)

func block(language, text string) string {
	return markdown.Block(language, logs.Shorten(logs.Printable(text), maxBlock))
}

// Diff prints a plan as the engine rendered it.
func Diff(to io.Writer, diff client.Diff) error {
	text := diff.Text + diff.DecodedText()
	if diff.Text == "" {
		text = fmt.Sprintf("%s, as of run %d.\n", withoutText(diff), diff.Run)
	}
	if len(diff.Warnings) > 0 {
		text += "\n" + warnings(diff)
	}
	if text += diff.Reports.Text(); diff.Operation != "" {
		text += fmt.Sprintf("\nThis is not an ordinary plan: %s.\n", diff.Operation)
	}
	if diff.Plan != "" {
		text += fmt.Sprintf("\nPlan %s awaits approval.\n", diff.Plan)
	} else if diff.ApprovedPlan != "" {
		text += fmt.Sprintf("\nPlan %s is approved, and not yet applied.\n", diff.ApprovedPlan)
	}
	_, err := io.WriteString(Terminal(to), text)
	return err
}

// withoutText describes a plan that has no rendering.
func withoutText(diff client.Diff) string {
	if diff.Counts == (changes.Counts{}) {
		return "No changes"
	}
	return "The engine's text was not stored; the changes are " + diff.Counts.Describe()
}

func warnings(diff client.Diff) string {
	return "Warning: " + strings.Join(diff.Warnings, "\nWarning: ") + "\n"
}

// DiffMarkdown prints a plan for a pull request.
func DiffMarkdown(to io.Writer, diff client.Diff) error {
	var out strings.Builder
	fmt.Fprintf(&out, "### Plan for %s: %s\n\n", markdown.Code(diff.Workspace), markdown.Code(diff.Counts.Describe()))
	if diff.Operation != "" {
		fmt.Fprintf(&out, "This is not an ordinary plan: %s.\n\n", markdown.Code(logs.Shorten(diff.Operation, maxOperation)))
	}
	for _, paragraph := range preview.ReportsMarkdown(diff.Reports, maxReports) {
		if out.Len()+len(paragraph) < maxTable {
			out.WriteString(paragraph + "\n")
		}
	}
	if len(diff.Resources) > 0 {
		out.WriteString("| Resource | Action |\n|---|---|\n")
	}
	rows := 0
	for _, resource := range diff.Resources[:min(len(diff.Resources), maxRows)] {
		if resource.Drifted {
			resource.Action += " (changed outside)"
		}
		row := fmt.Sprintf("| %s | %s |\n", markdown.Code(resource.Address), resource.Action)
		if out.Len()+len(row) > maxTable {
			break
		}
		out.WriteString(row)
		rows++
	}
	if more := len(diff.Resources) - rows; more > 0 {
		fmt.Fprintf(&out, "| and %d more | |\n", more)
	}
	if diff.Text == "" {
		out.WriteString(withoutText(diff) + ".\n")
	} else {
		text := markdown.Highlighted(diff.Text + diff.DecodedText())
		fmt.Fprintf(&out, "\n<details><summary>The whole plan</summary>\n\n%s\n</details>\n", block("diff", text))
	}
	if len(diff.Warnings) > 0 {
		out.WriteString("\n" + block("text", logs.Shorten(warnings(diff), maxWarnings)))
	}
	if diff.Plan != "" {
		fmt.Fprintf(&out, "\nApply it with %s.\n", markdown.Code("tfagent approve "+diff.Workspace+" "+diff.Plan))
	}
	_, err := io.WriteString(to, out.String())
	return err
}

// Report prints a bug report about one run. Its log was redacted when it was stored.
func Report(to io.Writer, version string, run lifecycle.RunSummary, log string) error {
	var out strings.Builder
	fmt.Fprintf(&out, "## %s: %s\n\n%s\n| | |\n|---|---|\n", run.Outcome.Phase, run.Outcome.Reason, block("text", run.Outcome.Message))
	for _, row := range [][2]string{
		{"Engine", run.Engine}, {"Reported with", "tfagent " + version}, {"Started", run.Started.Format(time.RFC3339)},
		{"Trigger", string(run.Trigger)}, {"Changes", changesOf(run)}, {"Steps", steps(run)},
	} {
		fmt.Fprintf(&out, "| %s | %s |\n", row[0], markdown.Code(row[1]))
	}
	fmt.Fprintf(&out, "\n<details><summary>Log of run %d (redacted; read it before you post it)</summary>\n\n%s\n</details>\n", run.Number, block("text", log))
	_, err := io.WriteString(to, out.String())
	return err
}
