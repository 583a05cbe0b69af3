package changes

import (
	"encoding/json"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
)

// MaxDiffSize caps the decompression of a stored Diff.
const MaxDiffSize = 512 << 20

// Diff is a plan for people and programs to read. It is a stored format, and is redacted.
type Diff struct {
	Run    int    `json:"run"`
	Counts Counts `json:"changes"`
	// Operation says what kind of plan it is, unless it is an ordinary one.
	Operation string     `json:"operation,omitempty"`
	Resources []Resource `json:"resources"`
	Decoded   []Decoded  `json:"decoded,omitempty"`
	// Warnings are the engine's, with the checks that have failed.
	Warnings []string  `json:"warnings,omitempty"`
	Verdicts []Verdict `json:"verdicts,omitempty"`
	Reports  Reports   `json:"hooks,omitempty"`
	// Text is the engine's own rendering.
	Text string `json:"text"`
}

// Verdict is that of a rule which holds for a plan. Action is RequireApproval or Deny.
type Verdict struct {
	Action  string `json:"action"`
	Message string `json:"message"`
}

// Denies is false of a rule that only asks for approval.
func (v Verdict) Denies() bool { return v.Action == "Deny" }

// NewDiff describes a plan. plan is its JSON form, or nil if that was not needed.
func NewDiff(run int, text string, summary Summary, plan *tfjson.Plan, redactor *redact.Redactor) Diff {
	diff := Diff{Run: run, Counts: summary.Counts, Resources: []Resource{}, Text: Redacted(text, redactor)}
	details := map[string]*tfjson.Change{}
	if plan != nil {
		for _, change := range slices.Concat(plan.ResourceDrift, plan.ResourceChanges) { // a refresh-only plan has only the first
			if _, listed := details[change.Address]; !listed || change.DeposedKey == "" {
				details[change.Address] = change.Change
			}
		}
	}
	encoded := decoder{redactor: redactor}
	for _, resource := range summary.Resources {
		change := details[resource.Address]
		resource.Address = redactor.Text(resource.Address)
		if change != nil {
			before, after := shown(change, func(text string) string { return text })
			encoded.walk(resource.Address, nil, before, after)
			before, after = shown(change, redactor.Text)
			resource.Before, _ = json.Marshal(before)
			resource.After, _ = json.Marshal(after)
		}
		diff.Resources = append(diff.Resources, resource)
	}
	diff.Decoded = encoded.found
	return diff
}

// Within returns the diff without the resources' values, and with its text and lists cut to about limit bytes each.
func (d Diff) Within(limit int) Diff {
	const note = "This diff was too large to keep whole."
	d.Text, d.Decoded, d.Warnings = logs.Shorten(d.Text, limit), nil, []string{note}
	d.Reports = d.Reports.Within(limit)
	resources, left := []Resource{}, limit
	for _, resource := range d.Resources {
		if left -= len(resource.Address); left < 0 {
			break
		}
		resources = append(resources, Resource{Address: resource.Address, Action: resource.Action, Drifted: resource.Drifted})
	}
	d.Resources = resources
	return d
}
