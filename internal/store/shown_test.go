package store_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/store/outputs"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/redact"
)

func TestTheShownOutputsHoldNoSecretAndAreWrittenOnlyWhenTheyChange(t *testing.T) {
	p, redactor := newPlace(t), &redact.Redactor{}
	redactor.Add("canary<\"word")
	nested, err := json.Marshal([]string{"user:canary<\"word@host"})
	testenv.Must(t, err)
	twice, err := json.Marshal(string(nested))
	testenv.Must(t, err)
	set := outputs.Set{
		"marked": {Value: []byte(`"other"`), Sensitive: true}, "nested": {Value: nested}, "plain": {Value: []byte(`"a\nb"`)},
		"inner": {Value: twice}, "key": {Value: []byte(`{"id\nAKIAIOSFODNN7ABCDEFG": 1}`)},
		"vast": {Value: []byte(`"` + strings.Repeat("x", 2<<20) + `"`)},
	}
	testenv.Must(t, p.SetShownOutputs(t.Context(), set, redactor))
	testenv.Must(t, p.onWrite(func() testenv.Fault { return testenv.Fail }).SetShownOutputs(t.Context(), set, redactor))
	shown, err := p.ShownOutputs(t.Context())
	testenv.Must(t, err)
	testenv.Equal(t, "the outputs", fmt.Sprint(shown[:5]), "[{inner  true} {key  true} {marked  true} {nested  true} {plain a\nb false}]")
	testenv.Equal(t, "whether the vast one is cut", len(shown[5].Value) < 17<<10, true)
}
