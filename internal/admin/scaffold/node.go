package scaffold

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// node edits YAML in place, which keeps the order and the comments of the shipped manifests.
type node struct{ *yaml.Node }

func mapping() node { return node{&yaml.Node{Kind: yaml.MappingNode}} }

func sequence(items ...node) node { return node{&yaml.Node{Kind: yaml.SequenceNode}}.add(items...) }

func plain(value string) node { return node{&yaml.Node{Kind: yaml.ScalarNode, Value: value}} }

func number(value int) node { return plain(strconv.Itoa(value)) }

var (
	word = regexp.MustCompile(`^(--|/)?[a-zA-Z][\w./=-]*$`)
	// kubectl reads YAML 1.1, where these are not text.
	keyword = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

// text is a string that every YAML parser reads back exactly. It is quoted unless it is plainly safe.
func text(value string) node {
	scalar := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Style: yaml.DoubleQuotedStyle}
	switch {
	case word.MatchString(value) && !keyword.MatchString(value):
		scalar.Style = 0
	case fitsABlock(value):
		scalar.Style = yaml.LiteralStyle
	}
	return node{scalar}
}

// fitsABlock reports lines that a literal block keeps. A block changes line breaks other than \n,
// takes leading space for its own indent, and lets blank lines at its end run into what follows.
func fitsABlock(value string) bool {
	return strings.HasSuffix(value, "\n") && !strings.HasSuffix(value, "\n\n") && value == strings.TrimLeftFunc(value, unicode.IsSpace) &&
		!strings.ContainsFunc(value, func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsPrint(r) })
}

func (n node) inline() node {
	n.Style = yaml.FlowStyle
	return n
}

func (n node) first() node { return node{n.Content[0]} }

func (n node) add(items ...node) node {
	for _, item := range items {
		n.Content = append(n.Content, item.Node)
	}
	return n
}

// index is the place of a key's value in Content, or -1.
func (n node) index(key string) int {
	for i := 0; i+1 < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return i + 1
		}
	}
	return -1
}

// at follows keys, and makes an empty mapping of any that is absent.
func (n node) at(keys ...string) node {
	for _, key := range keys {
		if i := n.index(key); i < 0 || n.Content[i].Tag == "!!null" {
			n.set(key, mapping())
		}
		n = node{n.Content[n.index(key)]}
	}
	return n
}

func (n node) set(key string, value node) node {
	i := n.index(key)
	if i < 0 {
		return n.add(text(key), value)
	}
	value.LineComment, n.Content[i] = n.Content[i].LineComment, value.Node
	return n
}

func decode(data []byte) (documents []node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, node{document.Content[0]})
	}
}

func encode(documents ...node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	for _, document := range documents {
		if err := encoder.Encode(document.Node); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return out.Bytes(), err
}
