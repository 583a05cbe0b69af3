package render

import (
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tfagent/tfagent/internal/admin/validate"
	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/markdown"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

func printed[T any](t *testing.T, render func(io.Writer, T) error, value T) string {
	t.Helper()
	var out strings.Builder
	testenv.Must(t, render(&out, value))
	return out.String()
}

var padding = regexp.MustCompile(` {2,}`)

// cells shows a table with a bar between its columns.
func cells(table string) string { return padding.ReplaceAllString(table, "|") }

var awaiting = lifecycle.Status{Phase: lifecycle.AwaitingApproval, Reason: lifecycle.ApprovalRequired, Run: "7", Plan: "abc", Drifted: "a.a\na.b"}

func TestATableKeepsItsShapeWhateverItsCellsHold(t *testing.T) {
	var out strings.Builder
	testenv.Must(t, Table(&out, []string{"NAME", "NOTE"}, []string{"a\tb\nc", ""}, []string{" ", "\x1b[2Jd"}))
	testenv.Equal(t, "the table", out.String(), "NAME    NOTE\na b c   -\n-       [2Jd\n")
}

func TestADeletedWorkspaceOffersNoPlanInTheList(t *testing.T) {
	table := printed(t, StatusTable{}.Print, []client.Status{{Name: "net", Status: awaiting}, {Name: "old", Status: awaiting, Deleted: true}})
	testenv.Contains(t, cells(table), "\nnet|AwaitingApproval|ApprovalRequired|7|-|abc|-|-|-|-\nold|(deleted)|-|7|-|-|-|-|-|-\n")
}

func TestOneStatusLeavesOutWhatIsEmpty(t *testing.T) {
	testenv.Equal(t, "the status", cells(printed(t, Status, client.Status{Name: "net", Status: awaiting})),
		"Workspace:|net\nPhase:|AwaitingApproval (ApprovalRequired)\nRun:|7\nPlan:|abc\nDrifted:|a.a, a.b\n")
	testenv.Contains(t, printed(t, Status, client.Status{Name: "net", Deleted: true}), "its ConfigMap was deleted")
}

func TestAStreamHasOneHeadingAndItsLaterRowsLineUp(t *testing.T) {
	var out strings.Builder
	show := StatusTable{}.Stream(&out)
	for _, batch := range [][]client.Status{{{Name: strings.Repeat("long", 10), Status: awaiting}}, nil, {{Name: "net", Status: awaiting}}} {
		testenv.Must(t, show(batch))
	}
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	testenv.Equal(t, "the lines", len(lines), 3)
	for _, line := range lines[1:] {
		testenv.Equal(t, "the plan's column", strings.Index(line, "abc"), strings.Index(lines[0], "PLAN"))
	}
}

func TestAGraphShowsWhatIsMissingOrNewAndAnyNameIsANode(t *testing.T) {
	nodes := []client.Node{{Name: "end", Stage: 1, Missing: true}, {Name: `a"b`, Stage: 1, Phase: lifecycle.InSync}, {Name: "app", Stage: 2, DependsOn: []string{"end", `a"b`}}}
	testenv.Contains(t, cells(printed(t, Graph, nodes)), "\n1|end|(missing)|-\n1|a\"b|InSync|-\n2|app|(new)|end, a\"b\n")
	testenv.Equal(t, "the chart", printed(t, Mermaid, nodes), "flowchart LR\n  w0[\"end\"]\n  w1[\"a#quot;b\"]\n  w2[\"app\"]\n  w0 --> w2\n  w1 --> w2\n")
}

func TestRunsRolloutsAndValidationsAsRows(t *testing.T) {
	const revision = "sha256:0123456789abcdef"
	testenv.Contains(t, cells(printed(t, History, []lifecycle.RunSummary{{Number: 1}, {
		Number: 2, Started: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), Trigger: lifecycle.ByRun, SetBy: "kubectl", Revision: revision,
		Changes: &changes.Counts{Add: 1}, Steps: []lifecycle.Step{{Name: "init", Seconds: 0.26}, {Name: "plan", Seconds: 2}},
	}})), "\n2|2030-01-02T03:04:05Z|RunAnnotation|kubectl|-|-|+1 ~0 -0|0123456789ab|-|init=0.3s plan=2.0s|-|-\n")
	testenv.Contains(t, cells(printed(t, Rollout, client.Rollout{
		Name: "prod", Policy: "Parallel", MaxUnavailable: 3, Done: 1, Members: []client.Member{{Name: "a", State: "Done", Revision: revision}, {Name: "b", WaitsFor: "a place"}},
	})), "prod (Parallel): 1 of 2 done, 0 unavailable of at most 3", "\n1|a|Done|-|0123456789ab|-\n2|b|-|-|-|a place\n")
	testenv.Contains(t, cells(printed(t, Validation, []validate.Row{{Engine: "a", Valid: true}, {Engine: "b", Message: "two\nlines"}})), "\na|ok|-\nb|failed|two lines\n")
}

func TestOnlyATerminalGetsColourAndOnlyOurs(t *testing.T) {
	for line, want := range map[string]string{
		"  + create\n":                 "  <32m+ create<0m\n",
		"-/+ resource\n":               "<35m-/+ resource<0m\n",
		"12:00 net 7 │     - id = 1\n": "12:00 net 7 │     <31m- id = 1<0m\n",
		"12:00 net 7 WARN late\n":      "12:00 net 7 <33mWARN late<0m\n",
		"a - b\n":                      "a - b\n",
		"\x1b[2Jplain\n":               "[2Jplain\n",
	} {
		var coloured, piped strings.Builder
		count, err := io.WriteString(io.MultiWriter(painter{&coloured, true}, Terminal(&piped)), line)
		testenv.Must(t, err)
		testenv.Equal(t, "the bytes taken", count, len(line))
		testenv.Equal(t, "the line on a terminal", strings.ReplaceAll(coloured.String(), "\x1b[", "<"), want)
		testenv.Equal(t, "the line in a pipe", piped.String(), strings.ReplaceAll(line, "\x1b", ""))
	}
}

func TestADiffSaysHowToApplyItOnlyIfAPlanWaits(t *testing.T) {
	diff := client.Diff{Workspace: "net", Diff: changes.Diff{Run: 7}}
	testenv.Equal(t, "an empty plan", printed(t, Diff, diff), "No changes, as of run 7.\n")
	testenv.Contains(t, printed(t, DiffMarkdown, diff), "No changes.")
	diff.Text, diff.Resources = "  ~ resource {\n      + a = 1\n    }", []changes.Resource{{Address: `a.b["x|y"]`, Action: "update", Drifted: true}}
	testenv.Lacks(t, printed(t, Diff, diff)+printed(t, DiffMarkdown, diff), "approv")
	diff.Plan = "abc"
	testenv.Contains(t, printed(t, Diff, diff), diff.Text, "Plan abc awaits approval")
	testenv.Contains(t, printed(t, DiffMarkdown, diff),
		"| `a.b[\"x\\|y\"]` | update (changed outside) |\n", "```diff\n~   resource {\n+       a = 1\n    }\n```\n", "`tfagent approve net abc`")
}

func TestAHugePlanFitsInOneComment(t *testing.T) {
	for _, length := range []int{20, 300} {
		diff := client.Diff{Workspace: "net", Plan: "abc", Diff: changes.Diff{Text: strings.Repeat("  + a line\n", 10_000) + "Plan: 250 to add"}}
		for range 250 {
			diff.Resources = append(diff.Resources, changes.Resource{Address: strings.Repeat("a", length), Action: "create"})
		}
		comment := printed(t, DiffMarkdown, diff)
		testenv.Contains(t, comment, fmt.Sprintf("| and %d more |", 250-strings.Count(comment, "| create |")), "Plan: 250 to add\n```", "tfagent approve net abc")
		if size := utf8.RuneCountInString(comment); size > 65_536 {
			t.Errorf("with addresses of %d characters the comment has %d, and GitHub takes 65,536", length, size)
		}
	}
}

func TestNoTextEndsItsCodeSpanOrBlock(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 1)), []string{"`", "```", "`\x00`", "\n", " ", "|", "a", "</details>"}
	fenceOf := func(markdown string) string { return markdown[:len(markdown)-len(strings.TrimLeft(markdown, "`"))] }
	for range 2000 {
		text := "a"
		for range random.IntN(8) {
			text = pieces[random.IntN(len(pieces))] + text + pieces[random.IntN(len(pieces))]
		}
		for _, markdown := range []string{markdown.Code(text), strings.TrimSuffix(block("text", text), "\n")} {
			fence := fenceOf(markdown)
			if inside, closed := strings.CutSuffix(markdown[len(fence):], fence); !closed || strings.Contains(inside, fence) || strings.HasSuffix(inside, "`") {
				t.Fatalf("%q became %q", text, markdown)
			}
		}
		testenv.Lacks(t, strings.ReplaceAll(markdown.Code(text), `\|`, ""), "|", "\n")
	}
}

func TestABugReportHoldsTheOutcomeAndTheLogAsLiteralText(t *testing.T) {
	var out strings.Builder
	run := lifecycle.RunSummary{Number: 7, Engine: "OpenTofu 1.11.5", Outcome: lifecycle.Outcome{Phase: lifecycle.Failed, Reason: lifecycle.ProviderCrashed, Message: "@someone"}}
	testenv.Must(t, Report(&out, "v1", run, "a ``` b\n"))
	testenv.Contains(t, out.String(), "## Failed: ProviderCrashed\n\n```text\n@someone\n```\n", "`OpenTofu 1.11.5`", "`tfagent v1`", "Log of run 7", "``````text\na ``` b\n``````\n")
}
