package changes

import (
	"regexp"
	"slices"
	"strings"
)

// Actions returns a plan's rendering from its first change on: without the legend, and without the notes on drift.
func Actions(text string) string {
	if _, rest, found := strings.Cut(text, " will perform the following actions:\n"); found {
		return strings.Trim(rest, "\n")
	}
	if at := strings.Index(text, "Changes to Outputs:\n"); at >= 0 {
		text = text[at:]
	}
	return strings.Trim(text, "\n")
}

// Values are indented further, so none can pose as a heading.
var sectionStart = regexp.MustCompile(`\n\n( {1,2}# |Plan: |Changes to Outputs:\n)`)

func sectionsOf(text string) (sections []string) {
	start := 0
	for _, match := range sectionStart.FindAllStringIndex(text, -1) {
		sections, start = append(sections, text[start:match[0]]), match[0]+len("\n\n")
	}
	return append(sections, text[start:])
}

var destroys = regexp.MustCompile(`^ {1,2}# .* (be destroyed|be replaced)`)

// Cut shortens a rendering to limit bytes by leaving out whole resources, and those that are destroyed
// last of all. It returns how many sections it has left out.
func Cut(text string, limit int) (_ string, omitted int) {
	if len(text) <= limit {
		return text, 0
	}
	sections := sectionsOf(text)
	kept := make([]string, len(sections))
	keep := func(i int, part string) {
		if cost := len(part) + len("\n\n"); kept[i] == "" && cost <= limit {
			kept[i], limit = part, limit-cost
		}
	}
	for i, section := range sections {
		if heading, _, _ := strings.Cut(section, "\n"); destroys.MatchString(heading) || strings.HasPrefix(heading, "Plan: ") {
			keep(i, heading)
		}
	}
	for _, headed := range []bool{true, false} {
		for i, section := range sections {
			if heading := kept[i]; headed && heading != "" && len(section)-len(heading) <= limit {
				kept[i], limit = section, limit-(len(section)-len(heading))
			} else if !headed {
				keep(i, section)
			}
		}
	}
	for i, section := range sections {
		if kept[i] != section {
			omitted++
		}
	}
	return strings.Join(slices.DeleteFunc(kept, func(section string) bool { return section == "" }), "\n\n"), omitted
}
