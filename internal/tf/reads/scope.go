package reads

import (
	"path"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// scope is where an expression is evaluated: a module, and the names that loops and blocks have added.
type scope struct {
	instance *instance
	outer    *scope
	name     string
	bound    func() value
	// vars is set within a template, which sees nothing else.
	vars *value
}

func (s *scope) with(name string, bound func() value) *scope {
	return &scope{instance: s.instance, outer: s, name: name, bound: bound, vars: s.vars}
}

func (s *scope) withValue(name string, v value) *scope {
	return s.with(name, func() value { return v })
}

func (s *scope) each(expressions []hclsyntax.Expression) (values []value) {
	for _, expression := range expressions {
		values = append(values, s.value(expression))
	}
	return values
}

func (s *scope) all(expressions []hclsyntax.Expression) value {
	return s.instance.analysis.union(s.each(expressions)...)
}

// value evaluates every part of an expression, even those that cannot be its result, since any may read a file.
func (s *scope) value(expression hclsyntax.Expression) value {
	a := s.instance.analysis
	a.depth++
	defer func() { a.depth-- }()
	if !a.spend(1) {
		return textValue(unknown)
	}
	switch e := expression.(type) {
	case nil:
		return value{}
	case *hclsyntax.LiteralValueExpr:
		return constant(e.Val)
	case *hclsyntax.TemplateExpr:
		return a.concat(s.each(e.Parts)...)
	case *hclsyntax.TemplateWrapExpr:
		return s.value(e.Wrapped)
	case *hclsyntax.ParenthesesExpr:
		return s.value(e.Expression)
	case *hclsyntax.TemplateJoinExpr:
		return textValue(derived(a.flat(s.value(e.Tuple)).texts))
	case *hclsyntax.ConditionalExpr:
		s.value(e.Condition)
		return a.union(s.value(e.TrueResult), s.value(e.FalseResult))
	case *hclsyntax.BinaryOpExpr:
		s.each([]hclsyntax.Expression{e.LHS, e.RHS})
		return textValue(plain)
	case *hclsyntax.UnaryOpExpr:
		s.value(e.Val)
		return textValue(plain)
	case *hclsyntax.FunctionCallExpr:
		return s.call(e)
	}
	return s.collection(expression)
}

func constant(v cty.Value) value {
	if text, isText := textOf(v); isText {
		return literal(text)
	} else if v.IsNull() {
		return value{}
	}
	return textValue(plain)
}

func (s *scope) collection(expression hclsyntax.Expression) (made value) {
	a := s.instance.analysis
	switch e := expression.(type) {
	case *hclsyntax.TupleConsExpr:
		for _, element := range s.each(e.Exprs) {
			made.entries = append(made.entries, entry{value: element})
		}
	case *hclsyntax.ObjectConsExpr:
		for _, item := range e.Items {
			made.entries = append(made.entries, entry{keys: s.key(item.KeyExpr), value: s.value(item.ValueExpr)})
		}
	case *hclsyntax.ForExpr:
		over := s.value(e.CollExpr)
		inner := s.withValue(e.KeyVar, a.positions(over)).withValue(e.ValVar, a.index(over, unknown))
		inner.value(e.CondExpr)
		element := entry{value: inner.value(e.ValExpr)}
		if e.Group {
			element.value = value{entries: []entry{element}}
		}
		if e.KeyExpr != nil {
			element.keys = inner.key(e.KeyExpr)
		}
		made.entries = []entry{element}
	case *hclsyntax.SplatExpr: // it takes the attributes of a list's elements, or of one object
		s.value(e.Each)
		return a.union(a.flat(s.value(e.Source)), textValue(unknown))
	case *hclsyntax.AnonSymbolExpr:
		return textValue(unknown)
	default:
		return s.traversal(expression)
	}
	return made
}

func (s *scope) key(expression hclsyntax.Expression) []string {
	if key, isKey := expression.(*hclsyntax.ObjectConsKeyExpr); isKey {
		if name := hcl.ExprAsKeyword(key.Wrapped); name != "" && !key.ForceNonLiteral {
			return []string{name}
		}
		expression = key.Wrapped
	}
	if texts := s.value(expression).texts; len(texts) > 0 {
		return texts
	}
	return []string{plain}
}

// step is an attribute or an index in a reference. keys are what it could be.
type step struct {
	keys    []string
	isIndex bool
}

// steps splits a reference such as a.b[c].d into what it starts from and the steps from there.
func (s *scope) steps(expression hclsyntax.Expression) (start hclsyntax.Expression, steps []step) {
	var parts hcl.Traversal
	switch e := expression.(type) {
	case *hclsyntax.IndexExpr:
		start, steps = s.steps(e.Collection)
		return start, append(steps, step{s.key(e.Key), true})
	case *hclsyntax.RelativeTraversalExpr:
		start, steps = s.steps(e.Source)
		parts = e.Traversal
	case *hclsyntax.ScopeTraversalExpr:
		start, parts = e, e.Traversal[1:]
	default:
		return e, nil
	}
	for _, part := range parts {
		next := step{[]string{unknown}, true}
		if attribute, isAttribute := part.(hcl.TraverseAttr); isAttribute {
			next = step{keys: []string{attribute.Name}}
		} else if index, isIndex := part.(hcl.TraverseIndex); isIndex && !index.Key.IsNull() {
			next.keys = constant(index.Key).texts
		}
		steps = append(steps, next)
	}
	return start, steps
}

func (s *scope) traversal(expression hclsyntax.Expression) (v value) {
	start, steps := s.steps(expression)
	if root, isName := start.(*hclsyntax.ScopeTraversalExpr); isName {
		v, steps = s.reference(root.Traversal.RootName(), steps)
	} else if start == expression {
		s.instance.analysis.unbounded(site{"an expression", expression.Range()}, "is of a kind that tfagent does not know")
	} else {
		v = s.value(start)
	}
	for _, next := range steps {
		v = s.instance.analysis.index(v, next.keys...)
	}
	return v
}

// reference looks up a name with its first steps, and returns those that are left.
func (s *scope) reference(root string, steps []step) (value, []step) {
	in, a := s.instance, s.instance.analysis
	for named := s; named != nil; named = named.outer {
		if named.name == root {
			return named.bound(), steps
		}
	}
	if s.vars != nil {
		return a.index(*s.vars, root), steps
	}
	if len(steps) == 0 || len(steps[0].keys) != 1 {
		return textValue(unknown), nil
	}
	name, rest := steps[0].keys[0], steps[1:]
	switch root {
	case "var":
		return in.variable(name), rest
	case "local":
		return in.local(name), rest
	case "count":
		return textValue(plain), nil
	case "terraform", "tofu":
		return literal(a.Workspace), nil
	case "path":
		return textValue(map[string]string{"module": anchor + in.path, "root": anchor + ".", "cwd": path.Join(top, a.Root)}[name]), nil
	case "module":
		attribute, left := attributeOf(rest)
		return in.output(name, attribute), left
	case "data", "ephemeral", "resource":
		if len(rest) == 0 {
			return textValue(unknown), nil
		}
		name, rest = root+"."+name+"."+rest[0].keys[0], rest[1:]
	default:
		name = "resource." + root + "." + name
	}
	if attribute, left := attributeOf(rest); attribute != "" {
		return in.attribute(name, attribute), left
	} else if in.module.named[name] == nil {
		return textValue(unknown), nil
	}
	return in.resource(name), rest
}

// attributeOf skips the index of an instance. name is empty if the reference is to a whole object.
func attributeOf(steps []step) (name string, left []step) {
	at := slices.IndexFunc(steps, func(s step) bool { return !s.isIndex })
	if at < 0 || at > 1 {
		return "", nil
	}
	return steps[at].keys[0], steps[at+1:]
}
