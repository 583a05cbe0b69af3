package reads

import (
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tfagent/tfagent/internal/tf/tfconfig"
)

// instance is a module as one block calls it. All that count and for_each make of it are one instance.
type instance struct {
	analysis *analysis
	module   *module
	// dir is its folder in the source, and path is what path.module gives.
	dir, path string
	// caller is nil for the root module. call is the name of the caller's block, and key is the module's in init's manifest.
	caller    *instance
	call, key string

	known  map[string]value
	called map[string][]*instance
}

// remembered computes a named value once. One that depends on itself is unknown.
func (in *instance) remembered(name string, compute func() value) value {
	if v, known := in.known[name]; known {
		return v
	}
	if in.known == nil {
		in.known = map[string]value{}
	}
	in.known[name] = textValue(suspect)
	v := compute()
	in.known[name] = v
	return v
}

// within is the scope of the arguments of the blocks with this name.
func (in *instance) within(block string) *scope {
	return (&scope{instance: in}).with("each", func() value {
		return in.remembered("each "+block, func() value {
			over := (&scope{instance: in}).all(in.module.argument(block, "for_each"))
			return in.analysis.iterator(in.analysis.keys(over), over)
		})
	})
}

// iterator is an object like each.
func (a *analysis) iterator(keys, over value) value {
	return value{entries: []entry{{keys: []string{"key"}, value: keys}, {keys: []string{"value"}, value: a.index(over, unknown)}}}
}

// argument returns what the blocks of a name give an argument.
func (in *instance) argument(block, name string) value {
	return in.remembered(block+" "+name, func() value { return in.within(block).all(in.module.argument(block, name)) })
}

func (in *instance) local(name string) value {
	return in.remembered("local."+name, func() value { return (&scope{instance: in}).all(in.module.locals[name]) })
}

func (in *instance) variable(name string) value {
	a, block := in.analysis, "variable."+name
	return in.remembered(block, func() value {
		all := []value{in.argument(block, "default"), a.given(a.Variables[name])}
		if len(in.module.argument(block, "sensitive"))+len(in.module.argument(block, "ephemeral")) > 0 {
			all[0] = a.concealed(all[0])
		}
		converts := false
		if in.caller != nil {
			all[1] = in.caller.argument("module."+in.call, name)
		}
		// Its type may hold defaults, at any depth.
		for _, declared := range in.module.argument(block, "type") {
			_ = hclsyntax.VisitAll(declared, func(node hclsyntax.Node) hcl.Diagnostics { // the visitor reports nothing
				if call, isCall := node.(*hclsyntax.FunctionCallExpr); isCall && call.Name == "optional" && len(call.Args) == 2 {
					all = append(all, a.flat((&scope{instance: in}).value(call.Args[1])))
				}
				if keyword, isKeyword := node.(*hclsyntax.ScopeTraversalExpr); isKeyword {
					converts = converts || slices.Contains([]string{"number", "bool"}, keyword.Traversal.RootName())
				}
				return nil
			})
		}
		if converts {
			return a.converted(a.union(all...))
		}
		return a.union(all...)
	})
}

// attribute is that of a resource. One that the configuration does not set is unknown.
func (in *instance) attribute(resource, name string) value {
	if strings.HasPrefix(resource, "resource.terraform_data.") && name == "output" {
		name = "input"
	}
	if len(in.module.argument(resource, name)) == 0 {
		return textValue(unknown)
	}
	a, v := in.analysis, in.argument(resource, name)
	if len(v.texts)+len(v.entries) == 0 || in.module.ignoresChanges(resource, name) { // null leaves it to the provider
		return a.union(v, textValue(unknown))
	}
	return a.converted(v)
}

// resource is a whole one: an object, or a list or a map of them.
func (in *instance) resource(name string) value {
	a := in.analysis
	return in.remembered(name, func() value {
		var object value
		set := []string{}
		for _, block := range in.module.named[name] {
			for _, argument := range slices.Sorted(maps.Keys(block.Body.Attributes)) {
				if roleOfArgument("", argument, toProvider) != unused {
					set = append(set, argument)
					object.entries = append(object.entries, entry{keys: []string{argument}, value: in.attribute(name, argument)})
				}
			}
		}
		object.entries = append(object.entries, entry{keys: []string{plain}, value: textValue(unknown), except: set})
		if len(in.module.argument(name, "count")) > 0 {
			return listOf(object)
		} else if len(in.module.argument(name, "for_each")) > 0 {
			return value{entries: []entry{{keys: append([]string{}, a.keys(in.argument(name, "for_each")).texts...), value: object}}}
		}
		return object
	})
}

// output is one of a called module, or all of them if name is empty.
func (in *instance) output(call, name string) value {
	a, children := in.analysis, in.children(call)
	if len(children) == 0 {
		return textValue(unknown)
	}
	var all []value
	for _, child := range children {
		if name != "" && child.module.named["output."+name] != nil {
			all = append(all, child.argument("output."+name, "value"))
			continue
		}
		for _, block := range child.module.blocks {
			if block.Type == "output" && len(block.Labels) == 1 {
				all = append(all, textValue(block.Labels[0], unknown), a.flat(child.argument("output."+block.Labels[0], "value")))
			}
		}
	}
	return a.union(all...)
}

var pinned = regexp.MustCompile(`[?&]ref=[0-9a-f]{40}(&|$)`)

// children are the modules that a block could call, as far as their files are there.
func (in *instance) children(call string) []*instance {
	if children, known := in.called[call]; known {
		return children
	}
	if in.called == nil {
		in.called = map[string][]*instance{}
	}
	a, block := in.analysis, "module."+call
	in.called[call] = nil
	if in.module.named[block] == nil {
		return nil
	}
	at := site{"the module " + call, in.module.named[block][0].TypeRange}
	for _, source := range in.argument(block, "source").texts {
		child := &instance{analysis: a, caller: in, call: call, key: strings.TrimPrefix(in.key+"."+call, ".")}
		source = strings.ReplaceAll(source, `\`, "/")
		switch {
		case !isLiteral(source) || strings.ContainsAny(source, marks):
			a.unbounded(at, "has a computed source")
		case strings.HasPrefix(source, "./") || strings.HasPrefix(source, "../"):
			in.locate(child, source, at)
		default:
			if a.isRepository(source) && !pinned.MatchString(source) {
				a.unbounded(at, "is fetched from the same repository")
			}
			if child.path = a.Installed[child.key]; child.path != "" {
				child.dir = path.Join(a.Root, child.path)
			}
			a.findings.Remote = a.findings.Remote || child.dir == ""
		}
		if child.dir != "" && a.spend(10) {
			child.module = a.load(child.dir)
			in.called[call] = append(in.called[call], child)
		}
	}
	return in.called[call]
}

// locate finds a local module as the engine does: it joins the paths, and then follows links.
func (in *instance) locate(child *instance, source string, at site) {
	a, called := in.analysis, path.Join(in.dir, source)
	if !filepath.IsLocal(called) {
		return
	}
	if !slices.Contains(a.Modules, called) { // its source is no constant, or a remote module calls it
		a.add(called, at)
	}
	child.dir, child.path = filepath.ToSlash(tfconfig.Physical(a.Tree, called)), path.Join(in.path, source)
	if child.dir != called {
		relative, _ := filepath.Rel(a.Root, child.dir) // both are relative
		child.path = filepath.ToSlash(relative)
	}
}

// examine evaluates every expression of a module and of those that it calls.
func (a *analysis) examine(in *instance) {
	a.depth++
	defer func() { a.depth-- }()
	for _, block := range in.module.blocks {
		if !a.spend(1) {
			return
		}
		name := strings.Join(slices.Concat([]string{block.Type}, block.Labels), ".")
		if block.Type != "module" || len(block.Labels) != 1 {
			in.within(name).block(block, "", roleOfBlock(block.Type))
			continue
		}
		children, use := in.children(block.Labels[0]), unused
		if len(children) == 0 {
			use = toProvider
		}
		for _, argument := range slices.Sorted(maps.Keys(block.Body.Attributes)) {
			if v := in.argument(name, argument); argument != "source" {
				a.pass(v, use, site{argument, block.Body.Attributes[argument].SrcRange})
			}
		}
		if in.module.named[name][0] == block { // and not again for an override
			for _, child := range children {
				a.examine(child)
			}
		}
	}
}
