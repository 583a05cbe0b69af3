package web

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/a-h/templ"
	"golang.org/x/sync/errgroup"

	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/store"
)

// header is what every screen of a workspace starts with.
type header struct {
	status client.Status
	tab    string
	mayAsk bool
}

var tabs = []struct{ path, label string }{
	{"", "Overview"}, {"/plan", "Plan"}, {"/runs", "Runs"}, {"/audit", "Audit trail"}, {"/previews", "Previews"}, {"/outputs", "Outputs"}, {"/snapshots", "Snapshots"},
}

func (v *visit) status() (client.Status, error) {
	status, err := v.client.Status(v.ctx, v.name())
	if _, isNew := errors.AsType[*client.NeverRanError](err); isNew {
		return client.Status{Name: v.name(), Namespace: v.request.PathValue("namespace")}, nil
	}
	return status, err
}

// workspaceScreen puts the header above a tab's content, or above why that cannot be shown. Content that
// is costly to read stays as it was loaded, unless live says otherwise.
func workspaceScreen(tab string, live bool, content func(*visit, client.Status) (templ.Component, error)) screen {
	return func(v *visit) (_ templ.Component, err error) {
		h := header{tab: tab}
		if h.status, err = v.status(); err != nil {
			return nil, err
		}
		v.title, v.section = h.status.Name+" · "+lookOf(h.status.Phase).label, "fleet"
		var asking errgroup.Group
		if len(h.actions()) > 0 {
			asking.Go(func() (err error) {
				h.mayAsk, err = v.client.MayAsk(v.ctx, h.status)
				return err
			})
		}
		var main templ.Component = templ.NopComponent
		switch {
		case h.status.Phase == "":
			main = empty("Nothing here yet", "This fills in with its first run.")
		case live || !v.refresh:
			main, err = content(v, h.status)
		}
		missing, err := partial(err)
		if err = cmp.Or(asking.Wait(), err); missing != nil {
			main = problemBox(*missing)
		}
		return workspaceView(h, live, main), err
	}
}

// runLog is a run with the end of its log.
type runLog struct {
	run   lifecycle.RunSummary
	lines []string
	// earlier counts the lines that are left out.
	earlier int
}

func (v *visit) runLog(number, most int) (l runLog, err error) {
	if l.run, err = v.client.Run(v.ctx, v.name(), number); err != nil {
		return l, err
	}
	var text strings.Builder
	if err := v.client.Logs(v.ctx, v.name(), l.run.Number, false, &text); err != nil && !errors.Is(err, store.ErrNoLog) {
		return l, err
	}
	l.lines = slices.Collect(strings.Lines(text.String()))
	l.earlier = max(len(l.lines)-most, 0)
	l.lines = l.lines[l.earlier:]
	return l, nil
}

// logLine is a line without the date and the run, which every line repeats.
type logLine struct{ time, text, tone string }

var logLead = regexp.MustCompile(`^\S+ (\d\d:\d\d:\d\d) \S+ ?`)

func parseLine(line string) logLine {
	parsed := logLine{text: strings.TrimSuffix(line, "\n")}
	if lead := logLead.FindStringSubmatch(parsed.text); lead != nil {
		parsed.time, parsed.text = lead[1], parsed.text[len(lead[0]):]
	}
	switch word, _, _ := strings.Cut(parsed.text, " "); word {
	case "ERROR":
		parsed.tone = "bad"
	case "WARN":
		parsed.tone = "warn"
	}
	return parsed
}

var overviewScreen = workspaceScreen("", true, func(v *visit, status client.Status) (templ.Component, error) {
	if status.Number() == 0 { // it was suspended from the start
		return overviewView(status, runLog{}, nil), nil
	}
	latest, err := v.runLog(0, 300)
	missing, err := partial(err)
	return overviewView(status, latest, missing), err
})

var runScreen = workspaceScreen("/runs", true, func(v *visit, status client.Status) (templ.Component, error) {
	number, err := strconv.Atoi(v.request.PathValue("number"))
	if err != nil || number < 1 {
		return nil, errNotFound
	}
	found, err := v.runLog(number, 5000)
	return runView(status, found), err
})

// newestFirst reverses a list that the client has returned.
func newestFirst[T any](items []T, err error) ([]T, error) {
	slices.Reverse(items)
	return items, err
}

var runsScreen = workspaceScreen("/runs", false, func(v *visit, status client.Status) (templ.Component, error) {
	runs, err := newestFirst(v.client.Runs(v.ctx, v.name()))
	return runsView(status, runs), err
})

var auditScreen = workspaceScreen("/audit", true, func(v *visit, status client.Status) (templ.Component, error) {
	entries, err := newestFirst(v.client.Audit(v.ctx, v.name()))
	entries, place := paged(v, entries, 50)
	return auditView(status, entries, place), err
})

var previewsScreen = workspaceScreen("/previews", true, func(v *visit, status client.Status) (templ.Component, error) {
	answers, err := newestFirst(v.client.Previews(v.ctx, v.name()))
	return previewsView(status, answers), err
})

var previewScreen = workspaceScreen("/previews", false, func(v *visit, _ client.Status) (templ.Component, error) {
	answers, err := v.client.Previews(v.ctx, v.name())
	at := slices.IndexFunc(answers, func(answer preview.Answer) bool { return strconv.Itoa(answer.Number) == v.request.PathValue("number") })
	if err != nil || at < 0 {
		return empty("This preview has expired", "Previews are kept for a day."), err
	}
	result, err := v.client.PreviewResult(v.ctx, v.name(), answers[at])
	return previewView(answers[at], result, changesOf(v, result.Diff)), err
})

var outputsScreen = workspaceScreen("/outputs", true, func(v *visit, _ client.Status) (templ.Component, error) {
	outputs, err := v.client.Outputs(v.ctx, v.name())
	return outputsView(outputs), err
})

var snapshotsScreen = workspaceScreen("/snapshots", true, func(v *visit, status client.Status) (templ.Component, error) {
	snapshots, err := newestFirst(v.client.Snapshots(v.ctx, v.name()))
	return snapshotsView(status, snapshots), err
})

func runPath(s client.Status, number int) string { return pathOf(s) + "/runs/" + strconv.Itoa(number) }
