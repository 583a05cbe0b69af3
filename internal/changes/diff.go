package changes

import (
	"encoding/json"
	"regexp"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfagent/tfagent/internal/redact"
)

// MaxDiffSize caps the decompression of a stored Diff.
const MaxDiffSize = 512 << 20

// Diff is a plan for people and programs to read. It is a stored format, and is redacted.
type Diff struct {
	Run       int        `json:"run"`
	Counts    Counts     `json:"changes"`
	Resources []Resource `json:"resources"`
	Decoded   []Decoded  `json:"decoded,omitempty"`
	// Text is the engine's own rendering.
	Text string `json:"text"`
}

// NewDiff describes a plan. plan is its JSON form, or nil if that was not needed.
func NewDiff(run int, text string, summary Summary, plan *tfjson.Plan, redactor *redact.Redactor) Diff {
	diff := Diff{Run: run, Counts: summary.Counts, Resources: []Resource{}, Text: redactLines(hideEncodedSecrets(text, redactor), redactor)}
	details := map[string]*tfjson.Change{}
	if plan != nil {
		for _, change := range plan.ResourceChanges {
			if _, listed := details[change.Address]; !listed || change.DeposedKey == "" {
				details[change.Address] = change.Change
			}
		}
	}
	encoded := decoder{redactor: redactor}
	show := func(text string) string { return redactor.Text(hideEncodedSecrets(text, redactor)) }
	for _, resource := range summary.Resources {
		change := details[resource.Address]
		resource.Address = redactor.Text(resource.Address)
		if change != nil {
			before, after := shown(change, func(text string) string { return text })
			encoded.walk(resource.Address, "", before, after)
			before, after = shown(change, show)
			resource.Before, _ = json.Marshal(before)
			resource.After, _ = json.Marshal(after)
		}
		diff.Resources = append(diff.Resources, resource)
	}
	diff.Decoded = encoded.found
	return diff
}

// gzipStart is how every gzip stream starts in base64.
var gzipStart = regexp.MustCompile(`H4sI[A-Za-z0-9+/]{12,}=*`)

// hideEncodedSecrets masks compressed values that hold a secret, which no search of the text could find.
func hideEncodedSecrets(text string, redactor *redact.Redactor) string {
	return gzipStart.ReplaceAllStringFunc(text, func(encoded string) string {
		if content, ok := decode(encoded); ok && (content.tooLarge || redactor.Text(string(content.data)) != string(content.data)) {
			return redact.Mask
		}
		return encoded
	})
}
