package reads

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfagent/tfagent/internal/tf/tfconfig"
)

// module is the blocks of a folder. An override file adds to those that it overrides.
type module struct {
	blocks []*hclsyntax.Block
	// named has the blocks by the words that refer to them, such as "var.a" or "data.b.c".
	named  map[string][]*hclsyntax.Block
	locals map[string][]hclsyntax.Expression
}

func (a *analysis) load(dir string) *module {
	if m := a.modules[dir]; m != nil {
		return m
	}
	m := &module{named: map[string][]*hclsyntax.Block{}, locals: map[string][]hclsyntax.Expression{}}
	a.modules[dir] = m
	names, _ := tfconfig.Files(filepath.Join(a.Tree, dir), a.OpenTofu) // the engine reports a missing module
	for _, name := range names {
		shown := path.Join(dir, name)
		file, err := tfconfig.ParseFile(filepath.Join(a.Tree, shown), shown)
		if err != nil {
			a.unbounded(site{what: shown}, "cannot be parsed")
			continue
		}
		body, isNative := file.Body.(*hclsyntax.Body)
		if !isNative {
			body = a.fromJSON(file.Body)
		}
		for _, block := range body.Blocks {
			m.blocks = append(m.blocks, block)
			m.declare(block)
		}
	}
	return m
}

func (m *module) declare(block *hclsyntax.Block) {
	name := strings.Join(slices.Concat([]string{block.Type}, block.Labels), ".")
	switch block.Type {
	case "locals":
		for name, attribute := range block.Body.Attributes {
			m.locals[name] = append(m.locals[name], attribute.Expr)
		}
	case "check":
		for _, inner := range block.Body.Blocks {
			m.declare(inner)
		}
	default:
		m.named[name] = append(m.named[name], block)
	}
}

// argument returns the expressions that the blocks of a name give an argument.
func (m *module) argument(block, name string) (found []hclsyntax.Expression) {
	for _, each := range m.named[block] {
		if attribute := each.Body.Attributes[name]; attribute != nil {
			found = append(found, attribute.Expr)
		}
	}
	return found
}

// ignoresChanges reports an argument that may keep an earlier value, which only the state has.
func (m *module) ignoresChanges(resource, argument string) (ignores bool) {
	for _, block := range m.named[resource] {
		for _, inner := range block.Body.Blocks {
			ignored := inner.Body.Attributes["ignore_changes"]
			if inner.Type != "lifecycle" || ignored == nil {
				continue
			}
			list, isList := ignored.Expr.(*hclsyntax.TupleConsExpr)
			ignores = ignores || !isList || slices.ContainsFunc(list.Exprs, func(each hclsyntax.Expression) bool {
				named := each.Variables()
				return len(named) != 1 || named[0].RootName() == argument
			})
		}
	}
	return ignores
}

// labelCounts are those of the blocks that have labels, at any depth.
var labelCounts = map[string]int{
	"resource": 2, "data": 2, "ephemeral": 2, "action": 2, "key_provider": 2, "method": 2,
	"module": 1, "variable": 1, "output": 1, "provider": 1, "check": 1, "provisioner": 1, "dynamic": 1, "backend": 1,
}

// fromJSON gives a JSON file the shape of a native one. Only a provider's schema tells an inner block
// from an object, so each is taken for both.
func (a *analysis) fromJSON(file hcl.Body) *hclsyntax.Body {
	body := &hclsyntax.Body{}
	attributes, diagnostics := file.JustAttributes()
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		attribute := attributes[name]
		data, problems := attribute.Expr.Value(nil)
		if diagnostics = append(diagnostics, problems...); !problems.HasErrors() {
			body.Blocks = append(body.Blocks, a.jsonBlocks(attribute.Name, nil, data, attribute.Range)...)
		}
	}
	if diagnostics.HasErrors() {
		a.unbounded(site{"JSON", file.MissingItemRange()}, "repeats a key")
	}
	return body
}

func (a *analysis) jsonBlocks(kind string, labels []string, data cty.Value, place hcl.Range) (blocks []*hclsyntax.Block) {
	if data.IsNull() || !data.CanIterateElements() || !a.spend(1) {
		return nil
	}
	body := &hclsyntax.Body{Attributes: hclsyntax.Attributes{}}
	isBody := data.Type().IsObjectType() && len(labels) == labelCounts[kind]
	for key, element := range data.Elements() {
		switch {
		case !data.Type().IsObjectType():
			blocks = append(blocks, a.jsonBlocks(kind, labels, element, place)...)
		case !isBody:
			blocks = append(blocks, a.jsonBlocks(kind, append(slices.Clip(labels), key.AsString()), element, place)...)
		case key.AsString() != "//":
			name, expression := key.AsString(), a.jsonExpression(element, place)
			if source, isText := textOf(element); isText && (kind == "variable" && name == "type" || kind == "dynamic" && name == "iterator") {
				expression = a.template("${"+source+"}", place)
			}
			body.Attributes[name] = &hclsyntax.Attribute{Name: name, Expr: expression, SrcRange: place}
			body.Blocks = append(body.Blocks, a.jsonBlocks(name, nil, element, place)...)
		}
	}
	if isBody {
		blocks = append(blocks, &hclsyntax.Block{Type: kind, Labels: labels, Body: body, TypeRange: place})
	}
	return blocks
}

func textOf(data cty.Value) (string, bool) {
	if data.IsNull() || !data.IsKnown() || data.Type() != cty.String {
		return "", false
	}
	return data.AsString(), true
}

func (a *analysis) jsonExpression(data cty.Value, place hcl.Range) hclsyntax.Expression {
	if source, isText := textOf(data); isText && (strings.Contains(source, "${") || strings.Contains(source, "%{")) {
		return a.template(source, place)
	} else if data.IsNull() || !data.CanIterateElements() || !a.spend(1) {
		return &hclsyntax.LiteralValueExpr{Val: data, SrcRange: place}
	}
	object, tuple := &hclsyntax.ObjectConsExpr{}, &hclsyntax.TupleConsExpr{}
	for key, element := range data.Elements() {
		expression := a.jsonExpression(element, place)
		tuple.Exprs = append(tuple.Exprs, expression)
		object.Items = append(object.Items, hclsyntax.ObjectConsItem{KeyExpr: a.jsonExpression(key, place), ValueExpr: expression})
	}
	if data.Type().IsObjectType() {
		return object
	}
	return tuple
}

// template parses a text. One that is no template stays as it is: the engine either refuses it or takes it so.
func (a *analysis) template(source string, place hcl.Range) hclsyntax.Expression {
	if a.spend(len(source) / 16) {
		parsed, err := tfconfig.ParseTemplate(source, place)
		if err == nil {
			return parsed
		} else if tfconfig.OverLimit(err) {
			a.unbounded(site{"a template", place}, "is too large to follow")
		}
	}
	return &hclsyntax.LiteralValueExpr{Val: cty.StringVal(source), SrcRange: place}
}

// examineTests looks for tests that call modules. init installs those too, and fails without them.
func (a *analysis) examineTests() {
	for _, name := range tfconfig.TestFiles(filepath.Join(a.Tree, a.Root)) {
		text, _ := os.ReadFile(filepath.Join(a.Tree, a.Root, name)) // init reports one that it cannot read
		for _, call := range localSource.FindAllSubmatch(text, -1) {
			at := site{what: "the test " + path.Join(a.Root, name)}
			a.needsAll(at, "calls a module")
			a.pass(literal(string(call[1])), asPath, at)
		}
	}
}

var localSource = regexp.MustCompile(`source"?\s*[=:]\s*"(\.[^"]*)"`)
