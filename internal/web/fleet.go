package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/text/names"
)

const fleetPage = 100

// fleet is the screen of all workspaces.
type fleet struct {
	visit *visit
	// total counts all that can be read, and counts those that match the search.
	total  int
	counts []phaseCount
	// urgent and rest are on this page.
	urgent, rest []client.Status
	urgentTotal  int
	pager        pager
	namespaces   []string
	// problems are of the namespaces that cannot be read.
	problems     []problem
	forgeProblem string
	owingBackups []string
}

type phaseCount struct {
	phase lifecycle.Phase
	count int
}

// statuses reads every namespace that is shown. One that is denied leaves the others.
func (v *visit) statuses() (all []client.Status, problems []problem, err error) {
	if len(v.namespaces) == 0 {
		all, err = v.client.Statuses(v.ctx, client.Selection{AllNamespaces: true})
		return all, nil, err
	}
	for _, namespace := range v.namespaces {
		statuses, err := v.client.In(namespace).Statuses(v.ctx, client.Selection{})
		if denied, err := partial(err); err != nil {
			return nil, nil, err
		} else if denied != nil {
			denied.title = "Namespace " + namespace + " is not shown"
			problems = append(problems, *denied)
		}
		all = append(all, statuses...)
	}
	return all, problems, nil
}

func namespacesOf(statuses []client.Status) (namespaces []string) {
	for _, s := range statuses {
		namespaces = append(namespaces, s.Namespace)
	}
	return slices.Compact(namespaces)
}

// matches wants every word of a search somewhere in the texts, in any letter case.
func matches(search string, texts ...string) bool {
	words := strings.Fields(strings.ToLower(search))
	if len(words) == 0 {
		return true
	}
	all := strings.ToLower(strings.Join(texts, " "))
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(all, word) })
}

func urgency(s client.Status) int {
	if needsAPerson(s) {
		return slices.Index(phases, s.Phase) - len(phases)
	}
	return slices.Index(phases, cmp.Or(s.Phase, notRun))
}

func fleetScreen(v *visit) (templ.Component, error) {
	statuses, problems, err := v.statuses()
	if err != nil {
		return nil, err
	}
	f := fleetOf(v, statuses)
	if f.problems, v.title, v.section = problems, "Fleet", "fleet"; f.urgentTotal > 0 {
		v.title = fmt.Sprintf("(%d) Fleet", f.urgentTotal)
	}
	return fleetView(f), nil
}

func fleetOf(v *visit, statuses []client.Status) fleet {
	f := fleet{visit: v, total: len(statuses), namespaces: namespacesOf(statuses), owingBackups: client.OwingBackups(statuses)}
	search, namespace, phase := v.query.Get("q"), v.query.Get("namespace"), lifecycle.Phase(v.query.Get("phase"))
	in := map[lifecycle.Phase]int{}
	statuses = slices.DeleteFunc(statuses, func(s client.Status) bool {
		if namespace != "" && s.Namespace != namespace || !matches(search, s.Namespace+"/"+s.Name, string(s.Reason), s.Message, s.Revision) {
			return true
		}
		if in[cmp.Or(s.Phase, notRun)]++; s.ForgeProblem != "" && !s.Deleted {
			f.forgeProblem = s.ForgeProblem
		}
		return phase != "" && cmp.Or(s.Phase, notRun) != phase
	})
	for _, each := range phases {
		if in[each] > 0 || each == phase {
			f.counts = append(f.counts, phaseCount{each, in[each]})
		}
	}
	slices.SortStableFunc(statuses, func(a, b client.Status) int { return urgency(a) - urgency(b) })
	for f.urgentTotal < len(statuses) && needsAPerson(statuses[f.urgentTotal]) {
		f.urgentTotal++
	}
	statuses, f.pager = paged(v, statuses, fleetPage)
	split := min(max(f.urgentTotal-f.pager.from, 0), len(statuses))
	f.urgent, f.rest = statuses[:split], statuses[split:]
	return f
}

func (f fleet) bar() (parts []segment) {
	for _, each := range f.counts {
		parts = append(parts, segment{tone: lookOf(each.phase).tone, title: fmt.Sprint(lookOf(each.phase).label, ": ", each.count), width: float64(each.count)})
	}
	return proportioned(parts)
}

func (f fleet) filtered() bool {
	return f.visit.query.Get("q")+f.visit.query.Get("namespace")+f.visit.query.Get("phase") != ""
}

// toggled returns the address of this page with a filter set, or unset if it is set already.
func (v *visit) toggled(key, value string) string {
	if v.query.Get(key) == value {
		value = ""
	}
	return v.with(key, value)
}

func pathOf(s client.Status) string { return names.Page("", s.Namespace, s.Name) }

func planPathOf(s client.Status) string {
	return names.PlanPage("", s.Namespace, s.Name, cmp.Or(s.Plan, s.ApprovedPlan))
}
