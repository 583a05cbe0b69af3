package changes

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/text/redact"
)

const (
	// maxDecoded is the most of one value that is decoded, and maxDecodedTotal of one plan's.
	maxDecoded      = 1 << 20
	maxDecodedTotal = 16 << 20
	// minEncoded is the shortest text that is taken for base64. Shorter ones are mostly names.
	minEncoded = 16
)

// Decoded is a change to an attribute that holds base64, or gzip in base64.
type Decoded struct {
	Address   string `json:"address"`
	Attribute string `json:"attribute"`
	Encoding  string `json:"encoding"`
	// Diff is a unified diff of the text, or the size and digest of binary data.
	Diff string `json:"diff"`
}

// DecodedText renders the decoded changes, to follow the plan's own text.
func (d Diff) DecodedText() string {
	var text strings.Builder
	for _, decoded := range d.Decoded {
		fmt.Fprintf(&text, "\n  # %s: %s, decoded from %s\n", decoded.Address, decoded.Attribute, decoded.Encoding)
		for line := range strings.Lines(decoded.Diff) {
			text.WriteString("    " + line)
		}
	}
	return text.String()
}

// MayHoldEncoded reports whether a plan's text has a value that decodes.
func MayHoldEncoded(text string) bool {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '"' || unicode.IsSpace(r) }) {
		if content, ok := decode(word); ok && content.telling() {
			return true
		}
	}
	return false
}

// content is a decoded value.
type content struct {
	data     []byte
	encoding string
	// tooLarge is set instead of data.
	tooLarge bool
}

func decode(value string) (content, bool) {
	if len(value) < minEncoded {
		return content{}, false
	}
	data, err := base64.StdEncoding.Strict().DecodeString(value)
	if err != nil {
		return content{}, false
	}
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return content{data: data, encoding: "base64", tooLarge: len(data) > maxDecoded}, true
	}
	plain, _, err := gz.Chunks{data}.Decompress(maxDecoded)
	if err != nil {
		return content{data: data, encoding: "gzip+base64", tooLarge: errors.Is(err, gz.ErrTooLarge)}, true
	}
	return content{data: plain, encoding: "gzip+base64"}, true
}

func (c content) isText() bool {
	return !c.tooLarge && utf8.Valid(c.data) &&
		!bytes.ContainsFunc(c.data, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
}

// telling is false of short binary data, which any ID or hash of the right length decodes to.
func (c content) telling() bool { return c.isText() || len(c.data) > 96 || c.encoding != "base64" }

// cost is the bytes that were decoded, also if they were then thrown away.
func (c content) cost() int {
	if c.tooLarge {
		return max(len(c.data), maxDecoded)
	}
	return len(c.data)
}

func (c content) describe() string {
	if c.tooLarge {
		return fmt.Sprintf("over %d MiB, not decoded", maxDecoded>>20)
	}
	return fmt.Sprintf("%d bytes, sha256 %x", len(c.data), sha256.Sum256(c.data))
}

// decoder finds the encoded values that one plan changes.
type decoder struct {
	redactor *redact.Redactor
	found    []Decoded
	spent    int
}

// walk takes values whose sensitive parts are masked, so none of those can be decoded.
func (d *decoder) walk(address string, path []string, before, after any) {
	was, _ := before.(string)
	if is, isString := after.(string); isString && is != was && was != sensitiveMask && d.spent < maxDecodedTotal {
		d.compare(address, path, was, is)
	}
	earlier, inner := children(before), children(after)
	for _, key := range slices.Sorted(maps.Keys(inner)) {
		path = append(path, key)
		d.walk(address, path, earlier[key], inner[key])
		path = path[:len(path)-1]
	}
}

func (d *decoder) compare(address string, path []string, was, is string) {
	after, ok := decode(is)
	if !ok || !after.telling() {
		return
	}
	before, _ := decode(was)
	change := Decoded{Address: address, Attribute: d.redactor.Text(strings.Join(path, ".")), Encoding: after.encoding}
	d.spent += before.cost() + after.cost() + len(change.Attribute)
	// A known secret inside the text is redacted line by line below. One that is the whole value stays shut.
	if d.redactor.Knows(was) || d.redactor.Knows(is) {
		return
	}
	switch {
	case before.isText() && after.isText():
		change.Diff = lineDiff(Redacted(string(before.data), d.redactor), Redacted(string(after.data), d.redactor))
	case before.encoding == "":
		change.Diff = "+ " + after.describe() + "\n"
	default:
		change.Diff = "- " + before.describe() + "\n+ " + after.describe() + "\n"
	}
	d.found = append(d.found, change)
}

// lineDiff is a unified diff without its file names, and with a space after each mark as in a plan.
func lineDiff(before, after string) string {
	var text strings.Builder
	lines := slices.Collect(strings.Lines(udiff.Unified("", "", before, after)))
	for _, line := range lines[min(len(lines), 2):] {
		if !strings.HasPrefix(line, "@@") {
			line = line[:1] + " " + line[1:]
		}
		text.WriteString(line)
	}
	return cmp.Or(text.String(), "  (only redacted text, line ends or the compression changed)\n")
}

// Redacted is text of many lines without its secrets, also those that span lines.
func Redacted(text string, redactor *redact.Redactor) string {
	lines := redact.Lines{Redactor: redactor}
	var redacted strings.Builder
	for line := range strings.Lines(text) {
		redacted.WriteString(lines.Line(strings.TrimRight(line, "\r\n")) + "\n")
	}
	return redacted.String()
}
