package changes

import (
	"fmt"
	"slices"

	"github.com/tfagent/tfagent/internal/text/logs"
)

// Report is what a hook has to say. It is a stored format, and is redacted.
type Report struct {
	Hook    string `json:"hook"`
	Summary string `json:"summary,omitempty"`
	// Failure says how it has failed, if it has. Policy is then its failurePolicy.
	Failure string `json:"failure,omitempty"`
	Policy  string `json:"failurePolicy,omitempty"`
}

// Fails reports a failure that fails the run.
func (r Report) Fails() bool { return r.Policy == "Fail" }

// AsksApproval reports a failure after which the plan awaits a person.
func (r Report) AsksApproval() bool { return r.Policy == "RequireApproval" }

// String is a sentence about the failure.
func (r Report) String() string { return fmt.Sprintf("the hook %s %s", r.Hook, r.Failure) }

// Text is the failure and the summary.
func (r Report) Text() string {
	switch {
	case r.Failure == "":
		return r.Summary
	case r.Summary == "":
		return "It " + r.Failure
	}
	return "It " + r.Failure + "\n" + r.Summary
}

// Consequence is our own words for what the report means, to follow the hook's name.
func (r Report) Consequence() string {
	switch {
	case r.Fails():
		return "fails the run"
	case r.AsksApproval():
		return "asks for approval"
	case r.Failure != "":
		return "has failed, which is ignored"
	}
	return "says"
}

// Reports are those of one plan, in the order in which the hooks ran.
type Reports []Report

// Ignored words the failures that change nothing.
func (r Reports) Ignored() (warnings []string) {
	for _, report := range r {
		if report.Failure != "" && !report.Fails() && !report.AsksApproval() {
			warnings = append(warnings, report.String())
		}
	}
	return warnings
}

// Within returns the reports with their summaries cut to about limit bytes together.
func (r Reports) Within(limit int) Reports {
	cut := slices.Clone(r)
	for i := range cut {
		cut[i].Summary = logs.Shorten(cut[i].Summary, max(limit/len(cut), 100))
	}
	return cut
}

// Text has a paragraph for each.
func (r Reports) Text() (text string) {
	for _, report := range r {
		text += fmt.Sprintf("\nThe hook %s %s:\n%s\n", report.Hook, report.Consequence(), report.Text())
	}
	return text
}
