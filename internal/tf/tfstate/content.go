package tfstate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tfagent/tfagent/internal/text/digest"
)

// Output is one of the root module's outputs, as `terraform output -json` gives it.
type Output struct {
	Sensitive bool            `json:"sensitive"`
	Type      json.RawMessage `json:"type"`
	Value     json.RawMessage `json:"value"`
}

// Content is what tfagent needs from a readable state. It shares memory with the state's bytes.
type Content struct {
	outputs map[string]struct {
		Sensitive   bool
		Type, Value view
	}
	resources  []resource
	encryption string
}

// Encrypted reports a state that OpenTofu has encrypted. It seems to have no content.
func (c Content) Encrypted() bool { return c.encryption != "" }

// Empty reports a state with no resources.
func (c Content) Empty() bool { return len(c.resources) == 0 }

// view is a JSON value in place. A copy would double the memory that a large state takes.
type view []byte

func (v *view) UnmarshalJSON(value []byte) error {
	*v = value
	return nil
}

type resource struct {
	Module, Mode, Type, Name, Provider string
	Instances                          []instance
}

type instance struct {
	Key     view `json:"index_key"`
	Deposed string
	// Provider is set in place of the resource's where OpenTofu has one for each instance.
	Provider   string
	Attributes view
	Sensitive  [][]step `json:"sensitive_attributes"`
}

// step is an attribute's name, or an index, which wraps its key in an object.
type step struct{ Value view }

// Parse reads a state. No data is an empty state.
func Parse(data []byte) (Content, error) {
	var content Content
	if len(data) == 0 {
		return content, nil
	}
	fields := struct {
		Outputs    any
		Resources  *[]resource
		Encryption *string `json:"encryption_version"`
	}{&content.outputs, &content.resources, &content.encryption}
	if err := json.Unmarshal(data, &fields); err != nil {
		return Content{}, fmt.Errorf("read the state: %w", err)
	}
	return content, nil
}

// ContentDigest identifies a state's resources and outputs, whatever its serial says.
func ContentDigest(data []byte) string {
	var fields struct{ Resources, Outputs view }
	_ = json.Unmarshal(data, &fields) // what does not parse has no content
	return digest.Bytes(fields.Resources, fields.Outputs)
}

// Outputs returns copies of the root module's outputs, which do not keep the state in memory.
func (c Content) Outputs() map[string]Output {
	outputs := map[string]Output{}
	for name, output := range c.outputs {
		outputs[name] = Output{output.Sensitive, bytes.Clone(output.Type), bytes.Clone(output.Value)}
	}
	return outputs
}

// Providers returns the addresses of the providers that the state's resources have.
func (c Content) Providers() (addresses []string) {
	for _, r := range c.resources {
		configuration := r.Provider
		if configuration == "" && len(r.Instances) > 0 {
			configuration = r.Instances[0].Provider
		}
		_, rest, _ := strings.Cut(configuration, `provider["`)
		if address, _, found := strings.Cut(rest, `"]`); found && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// SensitiveValues returns the sensitive outputs and attributes.
func (c Content) SensitiveValues() (values []json.RawMessage) {
	for _, output := range c.outputs {
		if output.Sensitive {
			values = append(values, json.RawMessage(output.Value))
		}
	}
	for _, r := range c.resources {
		for _, i := range r.Instances {
			for _, path := range i.Sensitive {
				values = append(values, json.RawMessage(i.Attributes.at(path)))
			}
		}
	}
	return values
}

// at follows a path as far as it leads. A path into a set ends at the set, all of which then counts.
func (v view) at(path []step) view {
	for _, s := range path {
		key := s.Value
		var index struct{ Value view }
		if json.Unmarshal(key, &index) == nil {
			key = index.Value
		}
		var name string
		var object map[string]view
		var list []view
		if json.Unmarshal(key, &name) == nil && json.Unmarshal(v, &object) == nil {
			v = object[name]
		} else if i, err := strconv.Atoi(string(key)); err == nil && json.Unmarshal(v, &list) == nil && i >= 0 && i < len(list) {
			v = list[i]
		} else {
			break
		}
	}
	// An attribute of any type is stored with its type beside it.
	var dynamic struct{ Value, Type view }
	if json.Unmarshal(v, &dynamic) == nil && dynamic.Value != nil && dynamic.Type != nil {
		return dynamic.Value
	}
	return v
}

// IDs maps the address of each managed resource to its id attribute, which may be empty.
func (c Content) IDs() map[string]string {
	ids := map[string]string{}
	for _, r := range c.resources {
		for _, i := range r.Instances {
			if r.Mode == "managed" && i.Deposed == "" {
				var attributes struct{ ID string }
				_ = json.Unmarshal(i.Attributes, &attributes) // an id that is no string counts as none
				ids[r.address(i)] = attributes.ID
			}
		}
	}
	return ids
}

func (r resource) address(i instance) string {
	address := r.Type + "." + r.Name
	if r.Module != "" {
		address = r.Module + "." + address
	}
	var name string
	switch {
	case len(i.Key) == 0 || string(i.Key) == "null":
		return address
	case json.Unmarshal(i.Key, &name) == nil:
		return address + "[" + Quote(name) + "]"
	default:
		return address + "[" + string(i.Key) + "]"
	}
}

// Quote writes a string as the engine does in an address, which is also an HCL literal.
func Quote(text string) string {
	var quoted strings.Builder
	for _, c := range text {
		switch {
		case strings.ContainsRune("\n\r\t\"\\", c):
			quoted.WriteString(strconv.Quote(string(c))[1:3])
		case unicode.IsPrint(c):
			quoted.WriteRune(c)
		case c <= 0xffff:
			fmt.Fprintf(&quoted, `\u%04x`, c)
		default:
			fmt.Fprintf(&quoted, `\U%08x`, c)
		}
	}
	return `"` + strings.NewReplacer("${", "$${", "%{", "%%{").Replace(quoted.String()) + `"`
}
