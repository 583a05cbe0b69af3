// Package logs writes logs made for `kubectl logs`: a text format, redaction, a sink that never
// blocks, and a bounded copy of each run's log.
package logs

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// The keys that lead each line of text.
const (
	WorkspaceKey = "workspace"
	RunKey       = "run"
	PreviewKey   = "preview"
)

// FromEngine marks a record whose message is a line of the engine's output.
var FromEngine = slog.String("from", "engine")

// Text is a handler for people. It makes one Write a record, so its writer must allow concurrent ones.
type Text struct {
	To    io.Writer
	attrs []slog.Attr
}

// Enabled implements slog.Handler.
func (Text) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

// WithAttrs implements slog.Handler.
func (t Text) WithAttrs(attrs []slog.Attr) slog.Handler {
	return Text{t.To, slices.Concat(t.attrs, attrs)}
}

// WithGroup implements slog.Handler. Groups are not shown.
func (t Text) WithGroup(string) slog.Handler { return t }

// Handle implements slog.Handler.
func (t Text) Handle(_ context.Context, record slog.Record) error {
	var subject, lead, rest string
	add := func(attr slog.Attr) bool {
		switch {
		case attr.Key == WorkspaceKey:
			subject = attr.Value.String() + subject
		case attr.Key == RunKey:
			subject += "#" + attr.Value.String()
		case attr.Key == PreviewKey:
			subject += "/" + attr.Value.String()
		case attr.Equal(FromEngine):
			lead = "│ "
		default:
			rest += " " + attr.Key + "=" + format(attr.Value)
		}
		return true
	}
	for _, attr := range t.attrs {
		add(attr)
	}
	record.Attrs(add)
	if record.Level > slog.LevelInfo {
		lead = record.Level.String() + " " + lead
	}
	lead = strings.TrimSpace(record.Time.UTC().Format(time.DateTime)+" "+subject) + " " + lead
	// Every line has the lead, so that no text can pose as a line of ours.
	var out []byte
	for line := range strings.SplitSeq(record.Message+rest, "\n") {
		out = append(append(out, strings.TrimRight(lead+Printable(line), " ")...), '\n')
	}
	_, err := t.To.Write(out)
	return err
}

func format(value slog.Value) string {
	if value.Kind() == slog.KindDuration {
		return value.Duration().Round(time.Millisecond).String()
	}
	if value.Kind() == slog.KindTime {
		return value.Time().UTC().Format(time.RFC3339)
	}
	if text := value.String(); text != "" && !strings.ContainsAny(text, " \"\n=") {
		return text
	}
	return strconv.Quote(value.String())
}

// Printable drops the control characters by which text could drive a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\t' && r != '\n' && unicode.IsControl(r) {
			return -1
		}
		return r
	}, text)
}

// Shorten cuts the middle out of a text that is longer than limit bytes. Redact before cutting.
func Shorten(text string, limit int) string {
	const gap = " […] "
	if len(text) <= limit {
		return text
	}
	tail := limit / 4
	return strings.ToValidUTF8(text[:limit-tail-len(gap)]+gap+text[len(text)-tail:], "")
}

// Line makes text that a person has typed one printable line of at most limit bytes.
func Line(text string, limit int) string {
	return Shorten(strings.Join(strings.Fields(Printable(text)), " "), limit)
}
