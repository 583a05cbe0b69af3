package changes

import (
	"regexp"
	"slices"
	"strings"
)

// Parts is a plan's rendering, taken apart.
type Parts struct {
	// Resources has the text of each by its address, with its decoded values. An address has several if some of its objects are deposed.
	Resources map[string]string
	// Drift is what the engine has found changed outside, and Other is all else, such as data that is read during the apply.
	Drift, Other []string
	Outputs      string
}

var driftHeading = regexp.MustCompile(`^ {1,2}# .* has (changed|been deleted)$`)

// Parts takes time in proportion to the text.
func (d Diff) Parts() Parts {
	parts := Parts{Resources: map[string]string{}}
	for _, resource := range d.Resources {
		parts.Resources[resource.Address] = ""
	}
	for _, section := range sectionsOf("\n\n" + strings.Trim(d.Text, "\n")) {
		heading, _, _ := strings.Cut(section, "\n")
		title, isResource := strings.CutPrefix(strings.TrimLeft(heading, " "), "# ")
		address := parts.addressIn(title)
		switch {
		case heading == "Changes to Outputs:":
			parts.Outputs = body(strings.TrimPrefix(section, heading+"\n"))
		case !isResource:
		case driftHeading.MatchString(heading) && !strings.Contains(d.Operation, "refresh-only"):
			parts.Drift = append(parts.Drift, body(section))
		case address == "":
			parts.Other = append(parts.Other, body(section))
		default:
			parts.add(address, body(section))
		}
	}
	for _, decoded := range d.Decoded {
		parts.add(decoded.Address, strings.Trim(Diff{Decoded: []Decoded{decoded}}.DecodedText(), "\n"))
	}
	return parts
}

func (p Parts) add(address, text string) {
	p.Resources[address] = strings.TrimPrefix(p.Resources[address]+"\n\n"+text, "\n\n")
}

// body drops the prose that can follow a section, which unlike a plan is not indented.
func body(section string) string {
	for at := 0; ; at += len("\n\n") {
		next := strings.Index(section[at:], "\n\n")
		if at += next; next < 0 {
			return section
		}
		if rest := strings.TrimLeft(section[at:], "\n"); rest != "" && rest[0] != ' ' && rest[0] != '+' && rest[0] != '-' {
			return section[:at]
		}
	}
}

// addressIn finds the resource that a heading is of. A key in an address can hold spaces.
func (p Parts) addressIn(title string) string {
	if _, moved, isMove := strings.Cut(title, " has moved to "); isMove {
		title = moved
	}
	title += " "
	for at := range min(len(title), maxAddress) {
		if title[at] != ' ' {
			continue
		}
		if _, listed := p.Resources[title[:at]]; listed {
			return title[:at]
		}
	}
	return ""
}

var forcing = regexp.MustCompile(`(?m)^ +(?:[-+~] )?"?([\w.-]+).* # forces replacement$`)

// Forcing names the attributes and blocks in a resource's text that force its replacement.
func Forcing(text string) (names []string) {
	if !strings.Contains(text, "# forces replacement") {
		return nil
	}
	for _, match := range forcing.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

var modulePath = regexp.MustCompile(`^(module\.[\pL\pN_-]+(\[(\d+|"([^"\\]|\\.)*")\])?\.)+`)

// Module splits an address into its module, which is empty for the root, and the rest.
func Module(address string) (module, rest string) {
	module = modulePath.FindString(address)
	return strings.TrimSuffix(module, "."), address[len(module):]
}
