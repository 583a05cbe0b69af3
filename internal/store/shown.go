package store

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tfagent/tfagent/internal/store/blob"
	"github.com/tfagent/tfagent/internal/store/outputs"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
)

const shownKey = "shown-outputs"

// ShownOutput is an output as a viewer may see it. It is a stored format.
type ShownOutput struct {
	Name string `json:"name"`
	// Value is indented JSON, or a string as it is. It is empty if Sensitive is set.
	Value     string `json:"value"`
	Sensitive bool   `json:"sensitive,omitempty"`
}

type shownOutputs struct {
	Outputs []ShownOutput `json:"outputs"`
}

// SetShownOutputs stores a redacted copy of the outputs, cut to fit one Secret. It writes nothing if that is there already.
func (s Store) SetShownOutputs(ctx context.Context, set outputs.Set, redactor *redact.Redactor) error {
	const most, longest, inAll = 1000, 16 << 10, 512 << 10
	var shown []ShownOutput
	isSecret := func(text string) bool { return redactor.Text(text) != text }
	for _, name := range slices.Sorted(maps.Keys(set))[:min(len(set), most)] {
		// An output can lose its mark on the way, or be made from a Secret that no variable calls sensitive.
		output := ShownOutput{Name: logs.Line(redactor.Text(name), 200), Sensitive: set[name].Sensitive || set.Holds(name, isSecret)}
		if !output.Sensitive {
			output.Value = logs.Shorten(readable(set[name].Value), min(longest, inAll/min(len(set), most)))
		}
		shown = append(shown, output)
	}
	document, err := blob.Open[shownOutputs](ctx, s.blobs, shownKey)
	if err != nil || slices.Equal(document.Value.Outputs, shown) {
		return err
	}
	document.Value.Outputs = shown
	return document.Save(ctx)
}

func readable(value json.RawMessage) string {
	var text string
	if bytes.HasPrefix(value, []byte(`"`)) && json.Unmarshal(value, &text) == nil {
		return text
	}
	var indented bytes.Buffer
	if len(value) > 64<<10 || json.Indent(&indented, value, "", "  ") != nil { // indenting what is nested deep takes far more room
		return string(value)
	}
	return indented.String()
}

// ShownOutputs returns what SetShownOutputs has stored.
func (s Store) ShownOutputs(ctx context.Context) ([]ShownOutput, error) {
	document, err := blob.Open[shownOutputs](ctx, s.blobs, shownKey)
	if err != nil {
		return nil, err
	}
	return document.Value.Outputs, nil
}
