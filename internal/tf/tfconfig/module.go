package tfconfig

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// module is one folder's files, with the override files merged in.
type module struct {
	files            int // not counting override files, which are no configuration by themselves
	requiredVersions []string
	tofuVersions     []string // what OpenTofu checks from 1.12 on, where no file overrides another
	hasLanguage      bool
	backend          Backend
	variables        map[string]Variable
	calls            map[string]string // module name to source
	encrypted        bool
	constants        *evaluator
}

func readModule(root, dir string, openTofu bool, constants *evaluator, required *requirements) (*module, error) {
	primary, overrides, err := files(dir, openTofu)
	if err != nil {
		return nil, err
	}
	m := &module{files: len(primary), variables: map[string]Variable{}, calls: map[string]string{}, constants: constants}
	for i, name := range slices.Concat(primary, overrides) {
		path := filepath.Join(dir, name)
		shown, _ := filepath.Rel(root, path)
		file, err := ParseFile(path, shown)
		if err != nil {
			return nil, err
		}
		required.addFile(filepath.Dir(shown), name, file)
		m.merge(file.Body, i >= len(primary))
		if openTofu {
			m.readTofuVersions(file.Body, filepath.Ext(strings.TrimSuffix(name, ".json")) == ".tofu")
		}
	}
	return m, constants.err
}

// content returns what a body has of these attributes and blocks. A block is "type" or "type label".
// What is wrong beyond syntax is left to the engine, which says it better.
func content(body hcl.Body, attributes []string, blocks ...string) *hcl.BodyContent {
	schema := &hcl.BodySchema{}
	for _, name := range attributes {
		schema.Attributes = append(schema.Attributes, hcl.AttributeSchema{Name: name})
	}
	for _, block := range blocks {
		words := strings.Fields(block)
		schema.Blocks = append(schema.Blocks, hcl.BlockHeaderSchema{Type: words[0], LabelNames: words[1:]})
	}
	found, _, _ := body.PartialContent(schema)
	return found
}

func text(value cty.Value) (string, bool) {
	if value.IsNull() || !value.IsKnown() || value.Type() != cty.String {
		return "", false
	}
	return value.AsString(), true
}

func (m *module) merge(body hcl.Body, override bool) {
	for _, block := range content(body, nil, "terraform", "variable name", "module name").Blocks {
		switch block.Type {
		case "terraform":
			m.mergeSettings(block.Body, override)
		case "variable":
			m.variables[block.Labels[0]] = m.mergeVariable(m.variables[block.Labels[0]], block.Body)
		case "module":
			if source, ok := text(m.constants.literal(content(block.Body, []string{"source"}).Attributes["source"])); ok {
				m.calls[block.Labels[0]] = source
			}
		}
	}
}

func (m *module) mergeSettings(body hcl.Body, override bool) {
	settings := content(body, []string{"required_version"}, "backend type", "cloud", "encryption", "state_store type")
	if constraint, ok := text(m.constants.literal(settings.Attributes["required_version"])); ok {
		if override {
			m.requiredVersions = nil
		}
		m.requiredVersions = append(m.requiredVersions, constraint)
	}
	for _, block := range settings.Blocks {
		switch block.Type {
		case "encryption":
			m.encrypted = true
		case "backend":
			m.backend = readBackend(block.Labels[0], block.Body, m.constants)
		default:
			m.backend = Backend{Type: block.Type}
		}
	}
}

// readTofuVersions reads language blocks in any file, and required_version in .tofu files only.
func (m *module) readTofuVersions(body hcl.Body, tofuFile bool) {
	add := func(body hcl.Body, name string) {
		if constraint, ok := text(m.constants.literal(content(body, []string{name}).Attributes[name])); ok {
			m.tofuVersions = append(m.tofuVersions, constraint)
		}
	}
	for _, block := range content(body, nil, "terraform", "language").Blocks {
		if block.Type == "language" {
			m.hasLanguage = true
			for _, compatible := range content(block.Body, nil, "compatible_with").Blocks {
				add(compatible.Body, "opentofu")
			}
		} else if tofuFile {
			add(block.Body, "required_version")
		}
	}
}

func (m *module) mergeVariable(variable Variable, body hcl.Body) Variable {
	for name, attribute := range content(body, []string{"type", "sensitive", "ephemeral", "default"}).Attributes {
		var value cty.Value
		if name != "type" {
			value = m.constants.literal(attribute)
		}
		switch name {
		case "type":
			if variable.Type = hcl.ExprAsKeyword(attribute.Expr); !slices.Contains([]string{"string", "number", "bool"}, variable.Type) {
				variable.Type = Complex
			}
		case "sensitive":
			variable.Sensitive = !value.IsNull() && !value.RawEquals(cty.False)
		case "ephemeral":
			variable.Ephemeral = !value.IsNull() && !value.RawEquals(cty.False)
		case "default":
			variable.Default, variable.HasDefault = value, true
		}
	}
	return variable
}

// ReadVariableFile returns the values in a .tfvars or .tfvars.json file. One that is not a constant is null.
func ReadVariableFile(path, shown string) (map[string]cty.Value, error) {
	file, err := ParseFile(path, shown)
	if err != nil {
		return nil, err
	}
	attributes, _ := file.Body.JustAttributes()
	var constants evaluator
	values := map[string]cty.Value{}
	for name, attribute := range attributes {
		values[name] = cty.NilVal
		if value, diagnostics := constants.value(attribute.Expr, nil); !diagnostics.HasErrors() {
			values[name] = value
		}
	}
	if constants.err != nil {
		return nil, constants.err
	}
	return values, nil
}
