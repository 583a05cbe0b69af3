package pulls

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/report/forge"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

var head = strings.Repeat("ab", 20)

func TestOnlyAWriterCanHaveCodeRun(t *testing.T) {
	writer, outsider := forge.User{Login: "writer"}, forge.User{Login: "outsider"}
	say := func(user forge.User, body string) []forge.Comment {
		return []forge.Comment{{ID: 7, Author: user, Body: body}}
	}
	for _, c := range []struct {
		author   forge.User
		fork     bool
		comments []forge.Comment
		want     bool
	}{
		{writer, false, nil, true},
		{writer, true, nil, false},
		{outsider, false, nil, false},
		{outsider, true, say(writer, commandFor(head)), true},
		{outsider, true, say(writer, "\r\n /TFagent\tpreview  "+strings.ToUpper(head)+" \r\nI have read it."), true},
		{outsider, true, say(outsider, commandFor(head)), false},
		{outsider, true, say(writer, commandFor(head[:12])), false},
		{outsider, true, say(writer, commandFor(head)+"0"), false},
		{outsider, true, say(writer, commandFor(strings.Repeat("cd", 20))), false},
		{outsider, true, say(writer, "> "+commandFor(head)), false},
		{outsider, true, say(writer, "Never say\n"+commandFor(head)), false},
	} {
		found, err := trustOf(forge.Pull{Author: c.author, Fork: c.fork, Head: head}, c.comments, func(user forge.User) (bool, error) { return user == writer, nil })
		testenv.Equal(t, fmt.Sprint("the trust in ", c), err == nil && found.allows(head), c.want)
		testenv.Equal(t, "the trust in another commit", found.allows("other"), false)
	}
	found, err := trustOf(forge.Pull{Author: writer, Head: head}, nil, func(forge.User) (bool, error) { return true, io.EOF })
	testenv.Equal(t, "the trust when the forge fails", fmt.Sprint(found.allows(head), err), "false EOF")
}

func TestAProblemShowsAfterTwoRoundsAndStaysAsItWasFirstPut(t *testing.T) {
	var h health
	var shown []string
	for i, code := range []int{0, 502, 0, 502, 502, 502, 401, 0, 0} {
		if h.begin(); code != 0 {
			h.fail(code, fmt.Sprint(code, "@", i))
		}
		shown = append(shown, *cmp.Or(h.opinion(), new("?")))
	}
	testenv.Equal(t, "what the status says", strings.Join(shown, ","), "?,,,,502@4,502@4,401@6,401@6,")
}

func diffOf(value string, addresses ...string) changes.Diff {
	diff := changes.Diff{Text: "Terraform will perform the following actions:"}
	for _, address := range addresses {
		diff.Counts.Add++
		diff.Resources = append(diff.Resources, changes.Resource{Address: address, Action: "create"})
		diff.Text += fmt.Sprintf("\n\n  # %s will be created\n  + resource {\n      + a = %s\n    }", address, value)
	}
	return diff
}

func goodPreview(diff changes.Diff) preview.Result {
	return preview.Result{Outcome: preview.Outcome{Phase: preview.Planned, Reason: lifecycle.ConfigurationChanged}, Diff: diff}
}

func TestARealPlanIsComparedWithItsPreview(t *testing.T) {
	before := previewedOf(goodPreview(diffOf("1", "a.a", "a.b")), occasion{}, maxComment)
	drifted := diffOf("1", "a.a", "a.b")
	drifted.Text = "Note: Objects have changed outside\n\n" + drifted.Text
	for want, diff := range map[string]changes.Diff{
		"As previewed []": drifted, "**Other values than previewed** []": diffOf("2", "a.b", "a.a"),
		"**Not as previewed** [not previewed: create a.c only previewed: create a.b]": diffOf("1", "a.a", "a.c"),
	} {
		verdict, details := likeness(before, new(plannedOf(diff)))
		testenv.Equal(t, "the likeness", fmt.Sprint(string(verdict), " ", details), want)
	}
}

func TestAMergedChangeFollowsOnlyARunThatHasIt(t *testing.T) {
	for _, c := range []struct {
		status           lifecycle.Status
		reached, applied bool
		want             runState
	}{
		{lifecycle.Status{Phase: lifecycle.InSync}, false, false, runPending},
		{lifecycle.Status{Phase: lifecycle.AwaitingApproval}, false, false, runPending},
		{lifecycle.Status{Phase: lifecycle.Failed, Reason: lifecycle.ApplyFailed}, false, false, runPending},
		{lifecycle.Status{Phase: lifecycle.Failed, Reason: lifecycle.InvalidSpec}, false, false, runFailed},
		{lifecycle.Status{Phase: lifecycle.Applying}, true, false, runPending},
		{lifecycle.Status{Phase: lifecycle.AwaitingApproval}, true, false, runApproval},
		{lifecycle.Status{Phase: lifecycle.AwaitingApproval, Operation: "destroy"}, true, false, runPending},
		{lifecycle.Status{Phase: lifecycle.InSync}, true, false, runNothing},
		{lifecycle.Status{Phase: lifecycle.Failed}, true, true, runApplied},
		{lifecycle.Status{Phase: lifecycle.Drifted, Reason: lifecycle.Rejected}, true, false, runLeft},
	} {
		testenv.Equal(t, fmt.Sprint("the state for ", c.status.Outcome(), c.reached), follow(c.status, c.reached, realPlan{Applied: c.applied}).State, c.want)
	}
}

func TestWhatARunHasComeToIsNotUndoneByALaterOne(t *testing.T) {
	whole, rest := diffOf("1", "a.a", "a.b"), diffOf("1", "a.b")
	failed := follow(lifecycle.Status{Phase: lifecycle.Failed, Reason: lifecycle.ApplyFailed}, true, realPlan{Diff: &whole, Tried: true})
	rejected := follow(lifecycle.Status{Phase: lifecycle.Drifted, Reason: lifecycle.Rejected}, true, realPlan{Diff: &whole})
	inSync, awaiting := lifecycle.Status{Phase: lifecycle.InSync}, lifecycle.Status{Phase: lifecycle.AwaitingApproval}
	for want, got := range map[string]followUp{
		"Applied +2 ~0 -0 true":                             follow(inSync, true, realPlan{Diff: &rest, Applied: true}).after(&failed),
		"Failed +2 ~0 -0 true":                              follow(inSync, true, realPlan{Diff: &rest, Applied: true, Overtaken: true}).after(&failed),
		"Changed again before it was applied +1 ~0 -0 true": follow(inSync, true, realPlan{Diff: &rest, Applied: true, Overtaken: true}).after(nil),
		"Not applied +2 ~0 -0 false":                        follow(awaiting, true, realPlan{Diff: &rest}).after(&rejected),
		"Applied +1 ~0 -0 true":                             follow(inSync, true, realPlan{Diff: &rest, Applied: true}).after(&rejected),
	} {
		testenv.Equal(t, "the state, the changes and whether that is final", fmt.Sprint(string(got.State), " ", got.Changes.Counts, " ", got.final()), want)
	}
}

func TestInvalidSettingsStillSayWhichRepositoryTheyFollow(t *testing.T) {
	const valid = "source: {git: {url: 'git@github.com:a/b', secretName: s}, path: net}\npullRequests: {}\n"
	testenv.Equal(t, "the path", Salvage([]byte(valid+"applyPolicy: Bogus\nbogus: 1")).Source.Path, "net")
	for _, text := range []string{valid + "[", "bogus: 1 # pullRequests", "pullRequests: {}"} {
		testenv.Equal(t, "what is salvaged of "+text, Salvage([]byte(text)), nil)
	}
}

func pullWith(results map[string]preview.Result) *pull {
	p := &pull{Stage: open, Head: head, Base: "main", Trust: trust{Head: head}, Rows: map[string]*row{}}
	for name, result := range results {
		p.Rows[name] = &row{Current: true, Preview: previewedOf(result, occasion{}, maxComment)}
	}
	return p
}

func TestACommentHasFailuresAndDestroysFirst(t *testing.T) {
	destroys := goodPreview(changes.Diff{Counts: changes.Counts{Destroy: 2}})
	p := pullWith(map[string]preview.Result{
		"a": {Outcome: preview.Outcome{Phase: preview.Planned, Reason: lifecycle.NoChanges}}, "b": goodPreview(diffOf("1", "a.a")), "c": destroys,
		"d": {Outcome: preview.Outcome{Phase: preview.Failed, Reason: lifecycle.PlanFailed, Message: "no such thing"}},
	})
	p.Rows["e"] = &row{}
	testenv.Contains(t, channel{name: "prod"}.comment(p), "<!-- tfagent: prod -->\n### tfagent `prod`: Failed in 1 of 5 workspaces",
		"| `d` | **Failed** | - |\n| `c` | Planned; **destroys** | `+0 ~0 -2` |\n| `b` | Planned | `+1 ~0 -0` |\n| `e` | Planning | - |\n\nNo changes in `a`.",
		"PlanFailed: no such thing", "```diff\n  # a.a will be created\n+   resource {")
	testenv.Contains(t, channel{namespace: "team", page: "https://page.example.com"}.comment(p), "| [`d`](https://page.example.com/n/team/w/d) | **Failed** |")
}

var codeInComment = regexp.MustCompile("(?s)\n`````*diff\n.*?\n`````*\n|\n`````*text\n.*?\n`````*\n|````* .*? ````*")

func TestAnyCommentFitsAndKeepsAPlansTextInCode(t *testing.T) {
	const hostile = "``` @all </details>\n/merge\n```\n| x"
	for _, size := range []struct{ workspaces, resources int }{{1, 1}, {1, 3000}, {7, 200}, {40, 20}, {1000, 1}} {
		results := map[string]preview.Result{}
		for i := range size.workspaces {
			result := goodPreview(diffOf(hostile, slices.Repeat([]string{"a.a"}, size.resources)...))
			result.Warnings, result.Verdicts = []string{hostile}, []changes.Verdict{{Message: hostile}}
			result.Reports = changes.Reports{{Hook: "scan", Summary: hostile, Failure: hostile, Policy: "Ignore"}}
			if result.Dependants = []preview.Dependant{{Workspace: "app", Outputs: []string{hostile}}}; i%5 == 4 {
				result.Outcome = preview.Outcome{Phase: preview.Failed, Reason: hostile, Message: hostile}
			}
			results[fmt.Sprintf("%057d", i)] = result
		}
		p := pullWith(results)
		for _, p.Stage = range []stage{open, merged} {
			body := channel{name: "prod"}.comment(p)
			testenv.Equal(t, fmt.Sprint("whether ", len(body), " bytes for ", size, " fit, and use the room"), len(body) <= maxComment && (size.workspaces*size.resources == 1 || len(body) > maxComment/2), true)
			testenv.Lacks(t, body, "\n/merge")
			prose := codeInComment.ReplaceAllString(body, "\n")
			testenv.Lacks(t, prose, "@all")
			testenv.Equal(t, "the folds that are closed", strings.Count(prose, "</details>"), strings.Count(prose, "<details>"))
		}
		_, description := p.verdict()
		testenv.Equal(t, "that the status fits", len(description) <= 140, true)
	}
}

func TestACommentShowsWhatTheHooksSay(t *testing.T) {
	asks, fails := goodPreview(diffOf("+ a", "a.a")), goodPreview(diffOf("+ a", "a.a"))
	asks.Reason, asks.Reports = lifecycle.ApprovalRequired, changes.Reports{{Hook: "cost", Summary: "+$120 a month", Failure: "failed", Policy: "RequireApproval"}}
	fails.Outcome = preview.Outcome{Phase: preview.Failed, Reason: lifecycle.HookFailed}
	fails.Reports = changes.Reports{{Hook: "scan", Summary: "an open bucket", Failure: "failed", Policy: "Fail"}}
	testenv.Contains(t, channel{name: "prod"}.comment(pullWith(map[string]preview.Result{"app": asks, "net": fails})),
		"| `app` | Planned; a hook asks for approval", "The hook `cost` asks for approval:\n\n```text\nIt failed\n+$120 a month\n```",
		"| `net` | **Failed by a hook**", "an open bucket")
}
