package reads

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"go.yaml.in/yaml/v3"
)

// These stand in a text for what is not known of it, or mark what is.
const (
	// plain is any text that cannot climb: none of its segments is made of dots alone.
	plain = "\x00"
	// unknown is any text at all, and suspect one that was made from a path.
	unknown = "\x01"
	suspect = "\x02"
	// anchor takes no room, and marks a text that was made with path.module or its like.
	anchor = "\x03"
	// top is the absolute path of the source's top.
	top = "/\x04"

	wildcards = plain + unknown + suspect
	marks     = wildcards + anchor + "\x04"
)

// maxTexts is how many alternatives are told apart.
const maxTexts = 256

// value is all that an expression could be.
type value struct {
	// texts are the strings. They also stand for the keys and elements of a collection of unknown shape.
	texts   []string
	entries []entry
}

// entry is an element of a collection. That of a list or a set has no keys.
type entry struct {
	keys  []string
	value value
	// except are the keys that it cannot have.
	except []string
}

func textValue(texts ...string) value { return value{texts: texts} }

var unmarked = strings.NewReplacer(plain, unknown, anchor, unknown, "\x04", unknown)

func literal(text string) value { return textValue(unmarked.Replace(text)) }

func bare(text string) string { return strings.ReplaceAll(text, anchor, "") }

func isLiteral(text string) bool { return !strings.ContainsAny(text, wildcards) }

var (
	// climb is a .. that is a segment of a path, alone or among other words.
	climb       = regexp.MustCompile(`(^|[/\\\s"'=:,\x00-\x03])\.\.($|[/\\\s"',\x00-\x03])`)
	dotsSegment = regexp.MustCompile(`(^|[/\\\x00])\.+($|[/\\\x00])`)
)

// isPath reports a text that shows by itself that it is a path which may lead out of the root module.
func isPath(text string) bool {
	return strings.ContainsAny(text, suspect+anchor+"\x04") || strings.Contains(text, "..") && climb.MatchString(text)
}

// derived stands for whatever is computed from some texts.
func derived(texts []string) string {
	if slices.ContainsFunc(texts, isPath) {
		return suspect
	}
	return unknown
}

// anyOf stands for any one of some texts.
func anyOf(texts []string) string {
	if slices.ContainsFunc(texts, func(text string) bool {
		return isPath(text) || strings.Contains(text, unknown) || dotsSegment.MatchString(text)
	}) {
		return derived(texts)
	}
	return plain
}

func (a *analysis) distinct(texts []string) []string {
	if !a.spend(len(texts)) {
		return []string{unknown}
	}
	slices.Sort(texts)
	if texts = slices.Compact(texts); len(texts) > maxTexts {
		return []string{anyOf(texts)}
	}
	return texts
}

func (a *analysis) union(values ...value) (all value) {
	if len(values) == 1 {
		return values[0]
	}
	for _, v := range values {
		if a.spend(len(v.entries)) {
			all.texts, all.entries = append(all.texts, v.texts...), append(all.entries, v.entries...)
		}
	}
	all.texts = a.distinct(all.texts)
	return all
}

// eachText visits the texts of a value, and those of its keys and elements.
func (a *analysis) eachText(v value, visit func(string)) {
	a.depth++
	defer func() { a.depth-- }()
	for _, text := range v.texts {
		if a.spend(1 + len(text)/1024) {
			visit(text)
		}
	}
	for _, e := range v.entries {
		if a.spend(1) {
			a.eachText(textValue(e.keys...), visit)
			a.eachText(e.value, visit)
		}
	}
}

// flat forgets the shape of some values.
func (a *analysis) flat(values ...value) value {
	var texts []string
	for _, v := range values {
		a.eachText(v, func(text string) { texts = append(texts, text) })
	}
	return textValue(a.distinct(texts)...)
}

// index returns the elements that could have one of some keys.
func (a *analysis) index(v value, keys ...string) value {
	found := []value{textValue(v.texts...)}
	vague := func(key string) bool { return !isLiteral(key) }
	anyKey, wanted := slices.ContainsFunc(keys, vague), map[string]bool{}
	for _, key := range keys {
		wanted[bare(key)] = true
	}
	a.spend((len(keys) + len(v.entries)) / 16)
	for _, e := range v.entries {
		if !anyKey && e.except != nil && !slices.ContainsFunc(keys, func(key string) bool { return !slices.Contains(e.except, bare(key)) }) {
			continue
		}
		if anyKey || e.keys == nil || slices.ContainsFunc(e.keys, func(key string) bool { return vague(key) || wanted[bare(key)] }) {
			found = append(found, e.value)
		}
	}
	return a.union(found...)
}

// positions are the keys of a collection that may be a list, and so have numbers for keys.
func (a *analysis) positions(v value) value {
	if len(v.texts) > 0 || slices.ContainsFunc(v.entries, func(e entry) bool { return e.keys == nil }) {
		return a.union(a.keys(v), textValue(plain))
	}
	return a.keys(v)
}

// keys are those of a map, or the elements of a set.
func (a *analysis) keys(v value) value {
	keys := slices.Clone(v.texts)
	for _, e := range v.entries {
		if keys = append(keys, e.keys...); e.keys == nil {
			keys = append(keys, e.value.texts...)
		}
	}
	return textValue(a.distinct(keys)...)
}

// concat returns every text that some parts could make in a row.
func (a *analysis) concat(parts ...value) value {
	const mostBytes = 256 << 10
	made := [][]byte{nil}
	for _, part := range parts {
		endings := part.texts
		if count := len(made) * len(endings); count == 0 || len(endings) > 1 && (count > maxTexts || count*len(made[0]) > mostBytes) {
			endings = []string{anyOf(endings)}
		}
		longer := make([][]byte, 0, len(made)*len(endings))
		for _, start := range made {
			for _, ending := range endings {
				if len(endings) > 1 {
					start = slices.Clip(start)
					a.spend(len(start) / bytesPerStep)
				}
				if !a.spend(1 + len(ending)/bytesPerStep) {
					return textValue(unknown)
				}
				longer = append(longer, append(start, ending...))
			}
		}
		made = longer
	}
	texts := make([]string, len(made))
	for i, text := range made {
		texts[i] = string(text)
	}
	return textValue(a.distinct(texts)...)
}

// spelt matches a text that a type or YAML may turn into a number or a truth value, which is then spelt otherwise.
var spelt = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|[-+.]?\d[\da-fox_.:+-]*)$`)

// converted allows for that.
func (a *analysis) converted(v value) (made value) {
	a.depth++
	defer func() { a.depth-- }()
	respelt := func(texts []string) []string {
		if slices.ContainsFunc(texts, spelt.MatchString) {
			return append(slices.Clip(texts), plain)
		}
		return texts
	}
	for _, e := range v.entries {
		if a.spend(1) {
			made.entries = append(made.entries, entry{respelt(e.keys), a.converted(e.value), e.except})
		}
	}
	made.texts = respelt(v.texts)
	return made
}

// concealed keeps of a secret only whether it can climb.
func (a *analysis) concealed(v value) value { return textValue(anyOf(a.flat(v).texts)) }

// given returns values from outside.
func (a *analysis) given(values []Given) value {
	var all []value
	for _, each := range values {
		v := a.decoded(string(each.JSON), json.Unmarshal)
		if each.Secret {
			v = a.concealed(v)
		}
		all = append(all, v)
	}
	return a.union(all...)
}

func (a *analysis) decodedYAML(text string) value {
	return a.converted(a.decoded(text, yaml.Unmarshal))
}

func (a *analysis) decoded(text string, unmarshal func([]byte, any) error) value {
	var data any
	if !isLiteral(text) || !a.spend(len(text)/16) || unmarshal([]byte(text), &data) != nil {
		return textValue(derived([]string{text}))
	}
	return fromData(data)
}

// fromData takes what a decoder has made.
func fromData(data any) (v value) {
	switch data := data.(type) {
	case nil:
	case string:
		return textValue(cty.NormalizeString(strings.ReplaceAll(data, plain, unknown)))
	case []any:
		for _, element := range data {
			v.entries = append(v.entries, entry{value: fromData(element)})
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(data)) {
			v.entries = append(v.entries, entry{keys: fromData(key).texts, value: fromData(data[key])})
		}
	case map[any]any: // YAML whose keys are not all strings
		for key, element := range data {
			v.entries = append(v.entries, entry{keys: append(fromData(key).texts, plain), value: fromData(element)})
		}
	default:
		return textValue(plain)
	}
	return v
}
