package web

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

const (
	planPage = 400
	// A resource's text, and all that is on a page, are cut to about these sizes.
	maxResourceText = 64 << 10
	maxPageText     = 4 << 20
)

// kind is how an action is shown. They are in the order in which a reviewer wants them.
type kind struct{ action, mark, tone string }

var kinds = []kind{
	{"delete", "−", "bad"}, {"replace", "±", "bad"}, {"forget", "·", "warn"}, {"update", "~", "warn"}, {"create", "+", "good"},
	{"import", "←", "busy"}, {"move", "→", "busy"}, {"invoke", "▸", "busy"}, {"refresh", "↻", "busy"},
}

func rankOf(action string) int {
	if at := slices.IndexFunc(kinds, func(k kind) bool { return k.action == action }); at >= 0 {
		return at
	}
	return len(kinds) - 1
}

// planChanges is one page of a diff.
type planChanges struct {
	visit   *visit
	diff    changes.Diff
	parts   changes.Parts
	counts  []kindCount
	modules []module
	pager   pager
}

type kindCount struct {
	kind  kind
	count int
}

type module struct {
	name      string
	resources []resource
}

type resource struct {
	change changes.Resource
	kind   kind
	// module and name are the two parts of its address.
	module, name string
	text         string
	limit        int
	open         bool
}

func changesOf(v *visit, diff changes.Diff) planChanges {
	c := planChanges{visit: v, diff: diff, parts: diff.Parts()}
	var listed []resource
	counts, worst := make([]int, len(kinds)), map[string]int{}
	for at, change := range diff.Resources {
		r, rank := resource{change: change, text: c.parts.Resources[at]}, rankOf(change.Action)
		if counts[rank]++; cmp.Or(v.query.Get("action"), change.Action) != change.Action || !matches(v.query.Get("q"), change.Address) {
			continue
		}
		r.kind = kinds[rank]
		r.module, r.name = changes.Module(change.Address)
		listed, worst[r.module] = append(listed, r), min(worst[r.module], rank-len(kinds))
	}
	for rank, count := range counts {
		if count > 0 {
			c.counts = append(c.counts, kindCount{kinds[rank], count})
		}
	}
	// Every destroy comes before any other change, so that none is on a later page. A module can thus show twice.
	destroying := func(r resource) int { return min(rankOf(r.change.Action)/2, 1) }
	slices.SortStableFunc(listed, func(a, b resource) int {
		return cmp.Or(destroying(a)-destroying(b), worst[a.module]-worst[b.module], strings.Compare(a.module, b.module), rankOf(a.change.Action)-rankOf(b.change.Action))
	})
	listed, c.pager = paged(v, listed, planPage)
	for i, r := range listed {
		r.open = len(listed) <= 5 || destroying(r) == 0 && i < 5
		r.limit = max(maxResourceText, maxPageText/len(listed))
		if i == 0 || r.module != listed[i-1].module {
			c.modules = append(c.modules, module{name: r.module})
		}
		last := &c.modules[len(c.modules)-1]
		last.resources = append(last.resources, r)
	}
	return c
}

// diffLine is a line of the engine's rendering, which keeps its mark.
type diffLine struct{ text, class string }

func diffLines(text string) (lines []diffLine) {
	for line := range strings.Lines(text) {
		class := ""
		switch mark, _, _ := strings.Cut(strings.TrimLeft(line, " "), " "); {
		case strings.HasSuffix(strings.TrimSpace(line), "# forces replacement"):
			class = "forces"
		case mark == "+":
			class = "added"
		case mark == "-" || mark == "-/+" || mark == "+/-":
			class = "removed"
		case mark == "~":
			class = "changed"
		case mark == "#":
			class = "remark"
		}
		if last := len(lines) - 1; last >= 0 && lines[last].class == class && len(lines[last].text) < 4096 { // which keeps a large page's elements few
			lines[last].text += line
		} else {
			lines = append(lines, diffLine{line, class})
		}
	}
	return lines
}

// review is a plan with what can be decided about it.
type review struct {
	status client.Status
	// id is the plan that the page shows, or empty if that cannot be approved. run has made it.
	id, run string
	// made is that run, if it can be read.
	made lifecycle.RunSummary
	// refusal is why the viewer may not decide, if so.
	refusal string
}

// outdated says what has become of the plan that a page shows, or returns "" if it is still the workspace's.
func outdated(id, diff string, s client.Status) string {
	switch saved := cmp.Or(s.Plan, s.ApprovedPlan); {
	case id == saved && (id != "" || diff == s.DiffDigest):
		return ""
	case id == "":
		return "A later run has made another plan."
	case s.Answers(lifecycle.Reject, id):
		return "Plan " + id + " was rejected."
	case saved != "":
		return "Plan " + id + " was replaced by plan " + saved + ". Nothing can be applied from this page."
	}
	return "Plan " + id + " no longer waits: it was applied, discarded or withdrawn. Nothing can be applied from this page."
}

var planScreen = workspaceScreen("/plan", true, func(v *visit, status client.Status) (templ.Component, error) {
	if v.refresh { // the plan itself never changes under its reader
		return planStanding(status, outdated(v.query.Get("id"), v.query.Get("diff"), status), !v.query.Has("run")), nil
	}
	if number, _ := strconv.Atoi(v.query.Get("run")); number > 0 {
		diff, err := v.client.DiffOfRun(v.ctx, v.name(), number)
		return earlierPlanView(changesOf(v, diff.Diff)), err
	}
	if status.DiffDigest == "" && status.Changes == "" {
		return empty("There is no plan yet", standing(status)), nil
	}
	diff, err := v.client.Diff(v.ctx, v.name())
	if err != nil {
		return nil, err
	}
	r := review{status: status, id: cmp.Or(diff.Plan, diff.ApprovedPlan), run: strconv.Itoa(diff.Run)}
	if asked := v.query.Get("id"); asked != "" && asked != r.id { // as from an old link; nobody should take the new plan for that one
		return planStanding(status, cmp.Or(outdated(logs.Line(asked, 40), "", status), "The plan has just changed."), true), nil
	}
	r.made, _ = v.client.Run(v.ctx, v.name(), diff.Run) // the plan can do without its commit
	if r.id != "" {
		v.query.Set("id", r.id)
		if r.refusal, err = v.whyNotDecide(r.id); err != nil {
			return nil, err
		}
	}
	return planView(r, changesOf(v, diff.Diff)), nil
})

func (v *visit) whyNotDecide(plan string) (string, error) {
	switch err := v.client.WhyNotDecide(v.ctx, v.name(), plan); {
	case err == nil || kube.Unauthorized(err) || kube.Transient(err):
		return "", err
	case kube.Denied(err):
		return needsApprover(v.request.PathValue("namespace")), nil
	default:
		_, why, _ := strings.Cut(err.Error(), "denied request: ") // an admission policy's own words follow that
		return sentence(cmp.Or(why, err.Error())), nil
	}
}

// refreshPath is where the page's script asks whether the plan is still the one that it shows.
func (r review) refreshPath() string {
	return pathOf(r.status) + "/plan?" + url.Values{"id": {r.id}, "diff": {r.status.DiffDigest}}.Encode()
}
