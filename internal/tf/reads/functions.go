package reads

import (
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

func oneOf(words string) func(string) bool {
	return regexp.MustCompile(`^(` + strings.Join(strings.Fields(words), "|") + `)$`).MatchString
}

var (
	// keepsShape return some of their arguments, or of those's elements in the same places.
	keepsShape = oneOf(`coalesce coalescelist compact concat distinct ephemeralasnull merge nonsensitive pathexpand reverse sensitive
		setintersection setsubtract setunion slice sort tolist tomap toset tostring try`)
	// keepsTexts put them in other places.
	keepsTexts = oneOf(`chunklist matchkeys setproduct transpose zipmap`)
	// makesPlain return numbers, truth values, digests, addresses and the like.
	makesPlain = oneOf(`abs alltrue anytrue base64(encode|gzip|sha\d+) bcrypt can ceil cidr\w+ contains endswith floor index issensitive length log
		max md5 min parseint plantimestamp pow range sha\d+ signum startswith strcontains sum timeadd timecmp timestamp tobool tonumber uuid(v5)?`)
	// probesFile read a file, and return none of its text.
	probesFile = oneOf(`fileexists filebase64(sha\d+)? filemd5 filesha\d+`)
)

func (s *scope) call(e *hclsyntax.FunctionCallExpr) value {
	a, name, arguments := s.instance.analysis, strings.TrimPrefix(e.Name, "core::"), s.each(e.Args)
	if last := len(arguments) - 1; e.ExpandFinal { // its elements may stand for any of the remaining arguments
		element := a.index(arguments[last], unknown)
		arguments = append(arguments[:last], element, element, element)
	}
	first, second, at := nth(arguments, 0), nth(arguments, 1), site{name, e.NameRange}
	switch {
	case keepsShape(name):
		return a.union(arguments...)
	case keepsTexts(name):
		return a.flat(arguments...)
	case makesPlain(name):
		return textValue(plain)
	case probesFile(name):
		a.pass(first, asPath, at)
		return textValue(plain)
	case strings.HasPrefix(name, "provider::"):
		a.pass(a.union(arguments...), roleOfFunction(name), at)
	case name == "file":
		return a.contents(first, at)
	case name == "fileset":
		return a.fileset(first, second, at)
	case name == "templatefile":
		return s.render(a.contents(first, at), second, at)
	case name == "templatestring":
		return s.render(first, second, at)
	case name == "format" && !e.ExpandFinal && len(arguments) > 0:
		return a.format(first, arguments[1:])
	}
	if v, known := a.reshaped(name, arguments); known {
		return v
	}
	if v, known := a.edited(name, arguments); known {
		return v
	}
	if change := a.onText(name); change != nil {
		var changed []value
		for _, text := range first.texts {
			if a.spend(len(text) / bytesPerStep) {
				changed = append(changed, change(text))
			}
		}
		return a.union(changed...)
	}
	return textValue(derived(a.flat(arguments...).texts))
}

func nth(values []value, n int) value {
	if n >= len(values) {
		return value{}
	}
	return values[n]
}

func listOf(element value) value { return value{entries: []entry{{value: element}}} }

func (a *analysis) reshaped(name string, arguments []value) (v value, known bool) {
	first := nth(arguments, 0)
	switch name {
	case "lookup":
		return a.union(a.index(first, nth(arguments, 1).texts...), nth(arguments, 2)), true
	case "element", "one":
		return a.index(first, unknown), true
	case "keys":
		return listOf(a.keys(first)), true
	case "values":
		return listOf(a.index(first, unknown)), true
	case "flatten":
		return a.flatten(first), true
	case "jsonencode", "yamlencode": // whoever decodes it finds the same paths
		return a.union(a.flat(first), textValue(unknown)), true
	}
	return value{}, false
}

// flatten returns a list of the elements of nested lists.
func (a *analysis) flatten(v value) value {
	a.depth++
	defer func() { a.depth-- }()
	leaf, lists := textValue(v.texts...), []value{}
	for _, e := range v.entries {
		if e.keys != nil {
			leaf.entries = append(leaf.entries, e)
		} else if a.spend(1) {
			lists = append(lists, a.flatten(e.value))
		}
	}
	return a.union(append(lists, listOf(leaf))...)
}

// onText returns a function of one text, if it is one whose result is worth knowing.
func (a *analysis) onText(name string) func(string) value {
	exactly := func(change func(string) string) func(string) value {
		return func(text string) value {
			if !isLiteral(text) {
				return textValue(derived([]string{text}))
			}
			return textValue(change(text))
		}
	}
	switch name {
	case "lower":
		return func(text string) value { return textValue(strings.ToLower(text)) }
	case "upper":
		return func(text string) value { return textValue(strings.ToUpper(text)) }
	case "trimspace":
		return exactly(strings.TrimSpace)
	case "chomp":
		return exactly(func(text string) string { return strings.TrimRight(text, "\r\n") })
	case "basename":
		return exactly(func(text string) string { return path.Base(bare(text)) })
	case "dirname":
		return exactly(func(text string) string { return anchor + path.Dir(bare(text)) })
	case "abspath":
		return exactly(func(text string) string {
			if path.IsAbs(bare(text)) {
				return path.Clean(bare(text))
			}
			return path.Join(top, a.Root, bare(text))
		})
	case "jsondecode":
		return func(text string) value { return a.decoded(text, json.Unmarshal) }
	case "yamldecode":
		return a.decodedYAML
	}
	return nil
}

// edited follows the functions that cut a text, if all their arguments are known.
func (a *analysis) edited(name string, arguments []value) (v value, known bool) {
	edit := map[string]func(text, by, with string) []string{
		"trimprefix": func(text, by, _ string) []string { return []string{strings.TrimPrefix(text, by)} },
		"trimsuffix": func(text, by, _ string) []string { return []string{strings.TrimSuffix(text, by)} },
		"replace":    func(text, by, with string) []string { return []string{strings.ReplaceAll(text, by, with)} },
		"split":      func(by, text, _ string) []string { return strings.Split(text, by) },
	}[name]
	if edit == nil || len(arguments) < 2 || slices.ContainsFunc(a.flat(arguments...).texts, func(text string) bool {
		return strings.ContainsAny(text, marks) || len(text) > maxName
	}) {
		return value{}, false
	}
	replacements := []string{""}
	if name == "replace" {
		replacements = nth(arguments, 2).texts
	}
	var made []string
	for _, text := range arguments[0].texts {
		for _, by := range arguments[1].texts {
			for _, with := range replacements {
				isPattern := name == "replace" && len(by) > 1 && by[0] == '/' && by[len(by)-1] == '/'
				if isPattern || !a.spend(1+len(text)*(1+len(with))/bytesPerStep) {
					return value{}, false
				}
				made = append(made, edit(text, by, with)...)
			}
		}
	}
	return textValue(a.distinct(made)...), true
}

var simpleVerb = regexp.MustCompile(`%[sdv]`)

// format follows the verbs that only put an argument in their place.
func (a *analysis) format(layout value, arguments []value) value {
	var made []value
	for _, text := range layout.texts {
		between := simpleVerb.Split(text, -1)
		if !isLiteral(text) || len(between) != len(arguments)+1 || strings.Count(text, "%") != len(arguments) {
			return textValue(derived(a.flat(append(slices.Clip(arguments), layout)...).texts))
		}
		parts := []value{textValue(between[0])}
		for i, argument := range arguments {
			if len(argument.entries) > 0 {
				argument = textValue(derived(a.flat(argument).texts))
			}
			parts = append(parts, argument, textValue(between[i+1]))
		}
		made = append(made, a.concat(parts...))
	}
	return a.union(made...)
}

// maxContent is the size of the largest file whose text is followed.
const maxContent = 1 << 20

// contents returns the texts of the files that some paths name.
func (a *analysis) contents(paths value, at site) value {
	a.pass(paths, asPath, at)
	var texts []string
	for _, text := range paths.texts {
		name, inSource := a.fromTop(text)
		if !inSource || !isLiteral(name) {
			texts = append(texts, unknown)
			continue
		}
		if _, known := a.texts[name]; !known {
			a.texts[name] = a.textsOf(filepath.Join(a.Tree, name))
		}
		texts = append(texts, a.texts[name]...)
	}
	return textValue(a.distinct(texts)...)
}

// textsOf returns none for a file that the engine could not read either.
func (a *analysis) textsOf(file string) []string {
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	if info.Size() > maxContent || !a.spend(int(info.Size())/bytesPerStep) {
		return []string{suspect}
	}
	data, err := os.ReadFile(file)
	if err != nil || !utf8.Valid(data) {
		return nil
	}
	return literal(string(data)).texts
}

// render evaluates templates, which may read files themselves.
func (s *scope) render(templates, vars value, at site) value {
	a, inner := s.instance.analysis, &scope{instance: s.instance, vars: &vars}
	var rendered []value
	for _, text := range templates.texts {
		if !isLiteral(text) {
			a.unbounded(at, "renders a template that cannot be read beforehand")
			return textValue(unknown)
		}
		rendered = append(rendered, inner.value(a.template(text, hcl.Range{Filename: "the template of " + at.String() + ",", Start: hcl.InitialPos})))
	}
	return a.union(rendered...)
}

// fileset notes the folder that a pattern searches, and returns the names that it finds there.
func (a *analysis) fileset(dirs, patterns value, at site) value {
	var names []string
	for _, pattern := range patterns.texts {
		// What is not known of a pattern may hold alternatives, and those may climb.
		base, rest := doublestar.SplitPattern(bare(pattern))
		if !isLiteral(pattern) || strings.Contains(rest, "..") || strings.Contains(pattern, `\`) {
			a.unbounded(at, "has a computed pattern")
			return textValue(unknown)
		}
		for _, dir := range dirs.texts {
			a.pass(textValue(dir+"/"+base), asPath, at)
			names = append(names, a.matches(dir, base, rest)...)
		}
	}
	return listOf(textValue(a.distinct(names)...))
}

// meteredFS ends a search that links lead in circles.
type meteredFS struct {
	fs.FS
	analysis *analysis
}

func (m meteredFS) ReadDir(name string) ([]fs.DirEntry, error) {
	const stepsPerFolder = 100
	if !m.analysis.spend(stepsPerFolder) {
		return nil, fs.ErrInvalid
	}
	return fs.ReadDir(m.FS, name)
}

func (a *analysis) matches(dir, base, pattern string) (names []string) {
	prefix := strings.TrimPrefix(path.Clean(base)+"/", "./")
	searched, inSource := a.fromTop(dir + "/" + base)
	if strings.ContainsAny(dir, globbing) { // its names then start with ..
		return []string{suspect}
	}
	const mostAlternatives = 4 // they multiply
	if !inSource || !isLiteral(searched) || strings.Count(pattern, "{") > mostAlternatives || len(pattern) > maxName {
		return []string{prefix + plain}
	}
	err := doublestar.GlobWalk(meteredFS{os.DirFS(filepath.Join(a.Tree, searched)), a}, pattern, func(name string, _ fs.DirEntry) error {
		if names = append(names, prefix+name); len(names) > maxTexts || !a.spend(1) {
			return fs.ErrInvalid
		}
		return nil
	}, doublestar.WithFilesOnly())
	if err != nil {
		return []string{prefix + plain}
	}
	return names
}
