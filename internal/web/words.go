package web

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

// look is how a phase is shown: never by its colour alone.
type look struct{ label, tone, icon string }

// notRun stands for the empty phase, in an address too.
const notRun lifecycle.Phase = "New"

// phases has those that need a person first.
var phases = []lifecycle.Phase{
	lifecycle.AwaitingApproval, lifecycle.Failed, lifecycle.Drifted, lifecycle.Applying, lifecycle.Planning,
	lifecycle.Waiting, notRun, lifecycle.Suspended, lifecycle.InSync, lifecycle.Destroyed,
}

// The icons are paths on a grid of 16.
var looks = map[lifecycle.Phase]look{
	lifecycle.AwaitingApproval: {"Awaiting approval", "ask", "M5.5 5.5a2.5 2.5 0 1 1 3.6 2.3c-.8.4-1.1 .9-1.1 1.7M8 12.5v.1"},
	lifecycle.Failed:           {"Failed", "bad", "M4 4l8 8M12 4l-8 8"},
	lifecycle.Drifted:          {"Drifted", "warn", "M3 6h10M3 10h10M10.5 3l-5 10"},
	lifecycle.Applying:         {"Applying", "busy", "M5 3.5v9l7.5-4.5z"},
	lifecycle.Planning:         {"Planning", "busy", "M7 3a4 4 0 1 0 0 8a4 4 0 0 0 0-8M10 10l3 3"},
	lifecycle.Waiting:          {"Waiting", "wait", "M8 2.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 0 0 0-11M8 5v3l2 1.5"},
	notRun:                     {"Not run yet", "idle", "M8 3.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9"},
	lifecycle.Suspended:        {"Suspended", "idle", "M6 4v8M10 4v8"},
	lifecycle.InSync:           {"In sync", "good", "M3.5 8.5l3 3 6-7"},
	lifecycle.Destroyed:        {"Destroyed", "idle", "M3.5 8h9"},
}

func lookOf(phase lifecycle.Phase) look {
	return cmp.Or(looks[cmp.Or(phase, notRun)], look{string(phase), "idle", looks[notRun].icon})
}

func previewLook(outcome preview.Outcome) look {
	phase := map[preview.Phase]lifecycle.Phase{preview.Queued: lifecycle.Waiting, preview.Planned: lifecycle.InSync}[outcome.Phase]
	shown := lookOf(cmp.Or(phase, lifecycle.Phase(outcome.Phase)))
	shown.label = string(outcome.Phase)
	return shown
}

// needsAPerson leaves out what a person has decided already, and a deleted workspace that nothing will be done to.
func needsAPerson(s client.Status) bool {
	decided := s.Reason.Chosen() || s.Reason == lifecycle.Cancelled || s.Deleted && !s.DestroyIsToCome()
	return !decided && (s.Phase == lifecycle.AwaitingApproval || s.Phase == lifecycle.Failed || s.Phase == lifecycle.Drifted)
}

// sentence makes one of a message.
func sentence(message string) string {
	first, size := utf8.DecodeRuneInString(message)
	if message == "" || strings.ContainsAny(strings.SplitN(message, " ", 2)[0], "._/") { // it starts with a file or an address
		return message
	}
	return strings.TrimSuffix(string(unicode.ToUpper(first))+message[size:], ".") + "."
}

// standing says where a workspace stands. The page has a button in place of the command that approves.
func standing(s client.Status) string {
	if s.Phase == "" {
		return "No agent has run it yet."
	}
	return sentence(s.Outcome().WithoutCommand())
}

func nextStep(s client.Status) string {
	switch {
	case len(s.Queued) > 0:
		return "An agent has yet to take the request to " + strings.Join(s.Queued, " and to ") + "."
	case s.Deleted && !s.DestroyIsToCome():
		return "Its ConfigMap was deleted, and this is its last status."
	case s.Phase == "":
		return sentence(names.HowToStart(s.Namespace, s.Name))
	case s.Phase == lifecycle.AwaitingApproval:
		return "Review the plan, and approve or reject it."
	case s.Running():
		return "Nothing to do but follow its log."
	case s.Reason == lifecycle.Cancelled:
		return "A person has cancelled it. Plan or apply when you want another run."
	case s.Reason == lifecycle.Rejected:
		return "A person has rejected these changes. Change the configuration, or plan again."
	case s.Phase == lifecycle.Failed && s.NextRunTime != "":
		return "Read the log and fix the cause. It runs again by itself."
	case s.Phase == lifecycle.Failed:
		return "Read the log and fix the cause, then apply or plan again."
	case s.Phase == lifecycle.Drifted:
		return "Review the plan. Then change the configuration to match, or apply it under an `applyPolicy` that allows that."
	case s.Phase == lifecycle.Suspended:
		return "When runs may start again, resume it, or unset `suspend` if its settings have that."
	case s.Phase == lifecycle.Destroyed:
		return "Apply it to create everything again."
	case s.Phase == lifecycle.Waiting:
		return "It goes on by itself once that cause is gone."
	}
	return "Nothing to do."
}

// span is a part of a message. Messages put commands between backticks.
type span struct {
	text   string
	isCode bool
}

func spans(message string) (all []span) {
	parts := strings.Split(logs.Printable(message), "`")
	if len(parts)%2 == 0 {
		return []span{{text: logs.Printable(message)}}
	}
	for i, part := range parts {
		all = append(all, span{part, i%2 == 1})
	}
	return all
}

func timeIn(text string) time.Time {
	parsed, _ := time.Parse(time.RFC3339, text) // an empty one is no time
	return parsed
}

// relative is coarse, so that a page which refreshes seldom changes for it.
func relative(at, now time.Time) string {
	distance, pattern := now.Sub(at), "%d %s ago"
	if distance < 0 {
		distance, pattern = -distance, "in %d %s"
	}
	switch {
	case distance < time.Minute && at.After(now):
		return "in a moment"
	case distance < time.Minute:
		return "just now"
	case distance < time.Hour:
		return fmt.Sprintf(pattern, distance/time.Minute, "min")
	case distance < 48*time.Hour:
		return fmt.Sprintf(pattern, distance/time.Hour, "h")
	}
	return fmt.Sprintf(pattern, distance/(24*time.Hour), "days")
}

func seconds(count float64) string {
	if count < 60 {
		return fmt.Sprintf("%.1f s", count)
	}
	return time.Duration(count * float64(time.Second)).Round(time.Second).String()
}

func shortRevision(revision string) string {
	return fmt.Sprintf("%.8s", strings.TrimPrefix(revision, "sha256:"))
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(count) + " " + noun + "s"
}

// segment is a part of a bar, in percent of its width.
type segment struct {
	tone, title string
	from, width float64
}

// proportioned takes segments whose widths are any amounts.
func proportioned(parts []segment) []segment {
	var total, from float64
	for _, part := range parts {
		total += part.width
	}
	for i, part := range parts {
		parts[i].from, parts[i].width = from, 100*part.width/cmp.Or(total, 1)
		from += parts[i].width
	}
	return parts
}

func percent(value float64) string { return fmt.Sprintf("%.3f%%", value) }

func stepBar(run lifecycle.RunSummary) (parts []segment) {
	for _, step := range run.Steps {
		parts = append(parts, segment{tone: stepTone(step.Name), title: step.Name + " " + seconds(step.Seconds), width: step.Seconds})
	}
	return proportioned(parts)
}

func stepTone(name string) string {
	return cmp.Or(map[string]string{"plan": "busy", "apply": "good", "init": "ask"}[name], "idle")
}

func countTone(word string) string {
	if strings.TrimSuffix(word[1:], ",") == "0" {
		return "muted"
	}
	return map[byte]string{'+': "added", '~': "changed", '-': "removed"}[word[0]]
}

func reportTone(report changes.Report) string {
	switch {
	case report.Fails():
		return "bad"
	case report.AsksApproval():
		return "ask"
	case report.Failure != "":
		return "warn"
	}
	return "idle"
}
