// Package strictyaml decodes the YAML that people type into structs, and reports each mistake with
// its line, its field and the fix.
//
// Fields are named by `yaml` tags. A string field with an `enum:"A,B"` tag takes those values in any
// letter case. A field tagged `default:"text"` gets that value when it is empty or absent, and
// one tagged `required:"true"` must be given.
package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agext/levenshtein"
	"go.yaml.in/yaml/v3"
)

// Limits on a document, with its aliases expanded.
const (
	MaxSize  = 1 << 20
	maxNodes = 200_000
	maxDepth = 100
	// maxText is the bytes of all keys and values. An alias repeats a long value at almost no cost to the file.
	maxText = 4 << 20
)

// Document collects the problems of one file.
type Document struct {
	file     string
	lines    map[string]int
	problems []error
	// outer are the fields of the mappings around the one that is being decoded.
	outer []string
}

// Decode fills the struct that into points to. Problems are reported by Err.
func Decode(file string, data []byte, into any) *Document {
	d := &Document{file: file, lines: map[string]int{}}
	root, err := parse(data)
	if err != nil {
		d.problems = append(d.problems, fmt.Errorf("%s: %s", file, strings.TrimPrefix(err.Error(), "yaml: ")))
		return d
	}
	d.decode(root, reflect.ValueOf(into).Elem(), "", "")
	return d
}

func parse(data []byte) (*yaml.Node, error) {
	if len(data) > MaxSize {
		return nil, errors.New("is larger than 1 MiB: move large values to a variable file")
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, explainSyntax(data, err)
		}
		if node := document.Content[0]; !isNull(node) {
			if root != nil {
				return nil, fmt.Errorf("line %d: a second document starts here: keep one", document.Line)
			}
			root = node
		}
	}
	return root, checkSize(root, 0, &expanded{})
}

// explainSyntax names what pasting often brings along, and an editor does not show.
func explainSyntax(data []byte, err error) error {
	for _, known := range []struct{ text, fix string }{
		{"\n\t", "indent with spaces, not tabs"},
		{"\u00a0", "the file has a no-break space: type a plain one"},
		{"```", "remove the Markdown fence"},
	} {
		if bytes.Contains(data, []byte(known.text)) {
			return fmt.Errorf("%w: %s", err, known.fix)
		}
	}
	if text := err.Error(); strings.Contains(text, "did not find expected") || strings.Contains(text, "mapping values are not allowed") {
		return fmt.Errorf("%w: check the indentation and the quotes from that line on", err)
	}
	return err
}

// expanded counts a document as if each alias were written out.
type expanded struct{ nodes, text int }

func checkSize(node *yaml.Node, depth int, total *expanded) error {
	if node == nil {
		return nil
	}
	if total.nodes++; total.nodes > maxNodes || depth > maxDepth {
		return fmt.Errorf("line %d: more than %d values or %d levels, aliases included", node.Line, maxNodes, maxDepth)
	}
	if total.text += len(Resolve(node).Value); total.text > maxText {
		return fmt.Errorf("line %d: more than %d MiB of text, aliases included: move large values to a variable file", node.Line, maxText>>20)
	}
	for _, child := range Resolve(node).Content {
		if err := checkSize(child, depth+1, total); err != nil {
			return err
		}
	}
	return nil
}

// Problem notes a mistake in the field at path, such as "variables[2].name".
func (d *Document) Problem(path, format string, args ...any) {
	place := d.file
	for at := path; ; at = at[:max(strings.LastIndexAny(at, ".["), 0)] {
		if line, known := d.lines[at]; known {
			place += " line " + strconv.Itoa(line)
			break
		} else if at == "" {
			break
		}
	}
	if path != "" {
		place += ": " + path
	}
	d.problems = append(d.problems, fmt.Errorf("%s: %s", place, fmt.Sprintf(format, args...)))
}

// Err returns the first ten problems, or nil.
func (d *Document) Err() error { return errors.Join(d.problems[:min(len(d.problems), 10)]...) }

func isNull(node *yaml.Node) bool { return node == nil || Resolve(node).ShortTag() == "!!null" }

func (d *Document) decode(node *yaml.Node, into reflect.Value, path string, tag reflect.StructTag) {
	if node != nil {
		if _, known := d.lines[path]; !known {
			d.lines[path] = node.Line
		}
		node = Resolve(node)
	}
	if text, set := tag.Lookup("default"); set && (isNull(node) || node.Kind == yaml.ScalarNode && node.Value == "") {
		node = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	}
	custom, isCustom := reflect.TypeAssert[yaml.Unmarshaler](into.Addr())
	switch kind := into.Kind(); {
	case isCustom && node == nil:
	case isCustom:
		if err := custom.UnmarshalYAML(node); err != nil {
			d.Problem(path, "%v", err)
		}
	case kind == reflect.Struct:
		d.decodeStruct(node, into, path)
	case isNull(node):
	case kind == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.decode(node, into.Elem(), path, tag)
	case kind == reflect.Slice:
		d.decodeList(node, into, path, tag)
	case kind == reflect.Map:
		d.decodeMap(node, into, path)
	case node.Kind != yaml.ScalarNode:
		d.Problem(path, "needs a single value, not a list or a mapping")
	default:
		if err := decodeScalar(node.Value, into, tag); err != nil {
			d.Problem(path, "%v", err)
		}
	}
}

func (d *Document) decodeList(node *yaml.Node, into reflect.Value, path string, tag reflect.StructTag) {
	if node.Kind != yaml.SequenceNode {
		d.Problem(path, "needs a list: put each item in [brackets] or after a dash")
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		d.decode(item, into.Index(i), fmt.Sprintf("%s[%d]", path, i), tag)
	}
}

func (d *Document) decodeMap(node *yaml.Node, into reflect.Value, path string) {
	if node.Kind != yaml.MappingNode {
		d.Problem(path, "needs a mapping: write it like {key: value}")
		return
	}
	entries, err := Entries(node)
	if err != nil {
		d.Problem(path, "%v", err)
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, entry := range entries {
		value := reflect.New(into.Type().Elem()).Elem()
		d.decode(entry.Value, value, join(path, entry.Key.Value), "")
		into.SetMapIndex(reflect.ValueOf(entry.Key.Value), value)
	}
}

func (d *Document) decodeStruct(node *yaml.Node, into reflect.Value, path string) {
	var names []string
	for field := range into.Type().Fields() {
		names = append(names, field.Tag.Get("yaml"))
	}
	given, problems := map[string]*yaml.Node{}, len(d.problems)
	if !isNull(node) {
		if node.Kind != yaml.MappingNode {
			d.Problem(path, "needs a mapping with fields from: %s", strings.Join(names, ", "))
			return
		}
		entries, err := Entries(node)
		if err != nil {
			d.Problem(path, "%v", err)
		}
		for _, entry := range entries {
			given[entry.Key.Value] = entry.Value
			d.checkKnown(entry.Key, names, path)
		}
	}
	defer func(outer []string) { d.outer = outer }(d.outer)
	d.outer = slices.Concat(d.outer, names)
	known := len(d.problems) == problems // a mistyped name need not be reported as missing too
	for i, name := range names {
		tag, before := into.Type().Field(i).Tag, len(d.problems)
		d.decode(given[name], into.Field(i), join(path, name), tag)
		if tag.Get("required") != "" && into.Field(i).IsZero() && known && len(d.problems) == before {
			d.Problem(join(path, name), "is required")
		}
	}
}

func (d *Document) checkKnown(key *yaml.Node, names []string, path string) {
	path = join(path, key.Value)
	d.lines[path] = key.Line
	switch nearest := Nearest(key.Value, names); {
	case nearest == key.Value:
	case slices.Contains(d.outer, key.Value):
		d.Problem(path, "unknown field here, but known further out: indent it less, or use one of %s", strings.Join(names, ", "))
	case levenshtein.Similarity(strings.ToLower(key.Value), strings.ToLower(nearest), nil) >= 0.5:
		d.Problem(path, "unknown field; did you mean %q?", nearest)
	default:
		d.Problem(path, "unknown field; the nearest is %q, and the known ones are %s", nearest, strings.Join(names, ", "))
	}
}

func join(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

// Nearest returns the name that is most like typed.
func Nearest(typed string, names []string) (nearest string) {
	best := math.MaxInt
	typed = strings.ToLower(typed[:min(len(typed), 100)])
	for _, name := range names {
		if distance := levenshtein.Distance(typed, strings.ToLower(name), nil); distance < best {
			nearest, best = name, distance
		}
	}
	return nearest
}

func decodeScalar(text string, into reflect.Value, tag reflect.StructTag) error {
	switch kind := into.Kind(); {
	case into.Type() == reflect.TypeFor[time.Duration]():
		duration, err := time.ParseDuration(strings.ToLower(text))
		if err != nil {
			return fmt.Errorf("%q is not a duration: write one like 90s, 30m or 24h", text)
		}
		into.SetInt(int64(duration))
	case kind == reflect.Int32:
		number, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return fmt.Errorf("%q is not a whole number", text)
		}
		into.SetInt(number)
	case kind == reflect.Bool:
		var value bool
		if yaml.Unmarshal([]byte(strings.ToLower(text)), &value) != nil {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		into.SetBool(value)
	case tag.Get("enum") != "":
		values := strings.Split(tag.Get("enum"), ",")
		nearest := Nearest(text, values)
		if !strings.EqualFold(nearest, text) {
			return fmt.Errorf("%q is not one of %s", text, strings.Join(values, ", "))
		}
		into.SetString(nearest)
	default:
		into.SetString(text)
	}
	return nil
}
