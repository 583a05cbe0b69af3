package inputs

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/tfagent/tfagent/workspace"
)

// handedOver is Values as a server gives them to a preview's Job. Text is in bytes, since JSON would
// mend a string that is not UTF-8.
type handedOver struct {
	Variables             []handedVariable
	Env, Secrets          [][]byte
	BackendConfig         []Argument
	SourceSecret, Signers map[string][]byte
	Digest                string
	Units                 []Unit
}

type handedVariable struct {
	Name, Typed string
	JSON, Text  []byte
	Secret      bool
	Origin      *workspace.OutputRef
}

func convert[To, From string | []byte](from []From) (to []To) {
	for _, each := range from {
		to = append(to, To(each))
	}
	return to
}

// MarshalJSON implements json.Marshaler. The result holds secrets.
func (v Values) MarshalJSON() ([]byte, error) {
	h := handedOver{
		Env: convert[[]byte](v.Env), Secrets: convert[[]byte](v.Secrets), BackendConfig: v.BackendConfig,
		SourceSecret: v.SourceSecret, Signers: v.Signers, Digest: v.Digest, Units: v.Units,
	}
	for _, each := range v.variables {
		h.Variables = append(h.Variables, handedVariable{each.name, each.value.Text, each.value.JSON, []byte(each.text), each.secret, each.origin})
	}
	return json.Marshal(h)
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *Values) UnmarshalJSON(data []byte) error {
	var h handedOver
	err := json.Unmarshal(data, &h)
	*v = Values{
		Env: convert[string](h.Env), Secrets: convert[string](h.Secrets), BackendConfig: h.BackendConfig,
		SourceSecret: h.SourceSecret, Signers: h.Signers, Digest: h.Digest, Units: h.Units,
	}
	for _, each := range h.Variables {
		v.variables = append(v.variables, variable{each.Name, workspace.Value{JSON: each.JSON, Text: each.Typed}, string(each.Text), each.Secret, each.Origin})
	}
	return err
}

// WithoutSourceKeys drops some keys of the source's Secret, and every trace of their values.
func (v Values) WithoutSourceKeys(keys ...string) Values {
	v.SourceSecret, v.Secrets = maps.Clone(v.SourceSecret), slices.Clone(v.Secrets)
	for _, key := range keys {
		value, has := v.SourceSecret[key]
		if at := slices.Index(v.Secrets, string(value)); has && at >= 0 { // only once: a variable may have the same value
			v.Secrets = slices.Delete(v.Secrets, at, at+1)
		}
		delete(v.SourceSecret, key)
	}
	return v
}
