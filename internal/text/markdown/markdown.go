// Package markdown puts any text into a forge's comment so that it stays text: it ends no fence,
// mentions nobody and runs no command.
package markdown

import (
	"regexp"
	"strings"

	"github.com/tfagent/tfagent/internal/text/logs"
)

// ticks returns a run of backticks that is longer than any in text.
func ticks(text string, least int) string {
	fence := strings.Repeat("`", least)
	for strings.Contains(text, fence) {
		fence += fence
	}
	return fence
}

// Code is for text within a line or a table's cell.
func Code(text string) string {
	text = strings.ReplaceAll(strings.Join(strings.Fields(logs.Printable(text)), " "), "|", `\|`)
	if text == "" {
		return "-"
	}
	fence := ticks(text, 1)
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

// GitLab and many bots find fences and slash commands by the start of a line, without parsing Markdown.
var activeLine = regexp.MustCompile("(?m)^[/`]")

// Block is for lines of text.
func Block(language, text string) string {
	text = activeLine.ReplaceAllString(strings.TrimRight(logs.Printable(text), "\n"), " $0")
	fence := ticks(text, 3)
	return fence + language + "\n" + text + "\n" + fence + "\n"
}

var indentedMark = regexp.MustCompile(`(?m)^( +)([-+~]) `)

// Highlighted moves a plan's marks to the first column, by which a diff block is coloured.
func Highlighted(plan string) string { return indentedMark.ReplaceAllString(plan, "$2$1 ") }
