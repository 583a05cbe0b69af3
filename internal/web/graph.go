package web

import (
	"fmt"
	"slices"

	"github.com/a-h/templ"

	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/lifecycle"
)

// The drawing's measures, in pixels.
const (
	nodeWidth, nodeHeight = 208, 52
	columnGap, rowGap     = 72, 16
	margin                = 8
	// maxDrawn is the most workspaces that one drawing has.
	maxDrawn = 300
)

// drawing is one namespace's dependencies.
type drawing struct {
	namespace     string
	nodes         []node
	edges         []edge
	width, height int
	// alone counts the workspaces with no dependency or dependant, and omitted those that do not fit.
	alone, omitted int
	problem        *problem
}

type node struct {
	client.Node
	x, y int
}

type edge struct{ path, title string }

func (n node) look() look {
	if n.Missing {
		return look{"Missing", "bad", looks[lifecycle.Failed].icon}
	}
	return lookOf(n.Phase)
}

// shownNamespaces are those of the options, or else all that have a workspace.
func (v *visit) shownNamespaces() ([]string, error) {
	if len(v.namespaces) > 0 {
		return v.namespaces, nil
	}
	statuses, _, err := v.statuses()
	return namespacesOf(statuses), err
}

func graphScreen(v *visit) (templ.Component, error) {
	v.title, v.section = "Dependencies", "graph"
	namespaces, err := v.shownNamespaces()
	var drawings []drawing
	for _, namespace := range namespaces {
		nodes, unread := v.client.In(namespace).Graph(v.ctx)
		d := draw(namespace, nodes, v.query.Get("q"))
		if d.problem, err = partial(unread); err != nil {
			break
		} else if d.problem != nil || len(d.nodes) > 0 {
			drawings = append(drawings, d)
		}
	}
	return graphView(v, drawings), err
}

// related returns the workspaces that match a search, with all that they depend on and all that depend on them.
func related(nodes []client.Node, search string) map[string]bool {
	below, above := map[string]bool{}, map[string]bool{}
	for _, n := range nodes { // each comes after its dependencies
		below[n.Name] = matches(search, n.Name) || slices.ContainsFunc(n.DependsOn, func(need string) bool { return below[need] })
	}
	for _, n := range slices.Backward(nodes) {
		if above[n.Name] || matches(search, n.Name) {
			below[n.Name] = true
			for _, need := range n.DependsOn {
				above[need] = true
			}
		}
	}
	return below
}

// draw puts each stage in a column, and each workspace near those that it depends on.
func draw(namespace string, nodes []client.Node, search string) drawing {
	d, linked, wanted := drawing{namespace: namespace}, map[string]bool{}, related(nodes, search)
	for _, n := range nodes {
		for _, need := range n.DependsOn {
			linked[n.Name], linked[need] = true, true
		}
	}
	var columns [][]client.Node
	drawn := 0
	for _, n := range nodes {
		switch {
		case !linked[n.Name]:
			d.alone++
		case !wanted[n.Name]:
		case drawn == maxDrawn:
			d.omitted++
		default:
			columns = append(columns, make([][]client.Node, max(n.Stage-len(columns), 0))...)
			columns[n.Stage-1], drawn = append(columns[n.Stage-1], n), drawn+1
		}
	}
	placed := map[string]node{}
	for i, column := range columns {
		d.place(column, margin+i*(nodeWidth+columnGap), placed)
	}
	return d
}

func (d *drawing) place(column []client.Node, x int, placed map[string]node) {
	level := func(n client.Node) (sum int) {
		for _, need := range n.DependsOn {
			sum += placed[need].y
		}
		return sum / max(len(n.DependsOn), 1)
	}
	slices.SortStableFunc(column, func(a, b client.Node) int { return level(a) - level(b) })
	free := margin
	for _, each := range column {
		n := node{each, x, max(free, level(each))}
		placed[n.Name], d.nodes, free = n, append(d.nodes, n), n.y+nodeHeight+rowGap
		d.width, d.height = x+nodeWidth+margin, max(d.height, n.y+nodeHeight+margin)
		for _, need := range n.DependsOn {
			if from, isDrawn := placed[need]; isDrawn {
				d.edges = append(d.edges, edge{curve(from, n), n.Name + " depends on " + need})
			}
		}
	}
}

// curve runs from a dependency to its dependant, and ends in an arrow. One that skips a column runs between the rows.
func curve(from, to node) string {
	const bend = columnGap / 2
	x, y, endX, endY := from.x+nodeWidth, from.y+nodeHeight/2, to.x-2, to.y+nodeHeight/2
	path := fmt.Sprintf("M%d %d", x, y)
	if to.x-x > columnGap {
		lane := to.y + nodeHeight + rowGap/2 - 1
		path += fmt.Sprintf("C%d %d %d %d %d %[4]dH%[6]d", x+bend, y, x+bend, lane, x+columnGap, to.x-columnGap)
		x, y = to.x-columnGap, lane
	}
	return path + fmt.Sprintf("C%d %d %d %d %d %[4]dm-6-5l6 5-6 5", x+bend, y, endX-bend, endY, endX)
}

func clipped(name string) string {
	const most = 22
	if len(name) <= most {
		return name
	}
	return name[:most/2] + "…" + name[len(name)-most/2+1:]
}
