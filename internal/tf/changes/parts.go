package changes

import (
	"regexp"
	"strings"
)

// Parts is a plan's rendering, taken apart.
type Parts struct {
	// Resources has the text of each of the diff's, in their order, with its decoded values.
	Resources []string
	// Drift is what the engine has found changed outside, and Other is all else, such as data that is read during the apply.
	Drift, Other []string
	Outputs      string
}

var driftHeading = regexp.MustCompile(`^ {1,2}# .* has (changed|been deleted)$`)

// Parts takes time in proportion to the text.
func (d Diff) Parts() Parts {
	parts, places := Parts{Resources: make([]string, len(d.Resources))}, placesOf(d.Resources)
	add := func(at int, text string) {
		parts.Resources[at] = strings.TrimPrefix(parts.Resources[at]+"\n\n"+text, "\n\n")
	}
	for _, section := range sectionsOf("\n\n" + strings.Trim(d.Text, "\n")) {
		heading, _, _ := strings.Cut(section, "\n")
		title, isResource := strings.CutPrefix(strings.TrimLeft(heading, " "), "# ")
		switch address := places.addressIn(title); {
		case heading == "Changes to Outputs:":
			parts.Outputs = body(strings.TrimPrefix(section, heading+"\n"))
		case !isResource:
		case driftHeading.MatchString(heading) && !strings.Contains(d.Operation, "refresh-only"):
			parts.Drift = append(parts.Drift, body(section))
		case address == "":
			parts.Other = append(parts.Other, body(section))
		default:
			add(places.take(address, actionIn(strings.TrimPrefix(title, address))), body(section))
		}
	}
	for _, decoded := range d.Decoded {
		text := strings.Trim(Diff{Decoded: []Decoded{decoded}}.DecodedText(), "\n")
		if at := places[place{address: decoded.Address}]; len(at) == 1 {
			add(at[0], text)
		} else {
			parts.Other = append(parts.Other, text)
		}
	}
	return parts
}

// places indexes resources by address, and by address and action. Several have one address if some are
// deposed, or their keys are redacted.
type places map[place][]int

type place struct{ address, action string }

func placesOf(resources []Resource) places {
	all := places{}
	for at, resource := range resources {
		for _, key := range []place{{address: resource.Address}, {resource.Address, resource.Action}} {
			all[key] = append(all[key], at)
		}
	}
	return all
}

// take returns the next resource with that address and action, or else the first with the address.
func (p places) take(address, action string) int {
	key := place{address, action}
	if left := p[key]; action != "" && len(left) > 0 {
		p[key] = left[1:]
		return left[0]
	}
	return p[place{address: address}][0]
}

func actionIn(heading string) string {
	for _, said := range [][2]string{{"replace", "be replaced"}, {"delete", "be destroyed"}, {"create", "be created"}, {"update", "be updated"}} {
		if strings.Contains(heading, said[1]) {
			return said[0]
		}
	}
	return ""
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
func (p places) addressIn(title string) string {
	if _, moved, isMove := strings.Cut(title, " has moved to "); isMove && p[place{address: moved}] != nil {
		return moved
	}
	title += " "
	for at := range min(len(title), maxAddress) {
		if title[at] != ' ' {
			continue
		}
		if p[place{address: title[:at]}] != nil {
			return title[:at]
		}
	}
	return ""
}

var modulePath = regexp.MustCompile(`^(module\.[\pL\pN_-]+(\[(\d+|"([^"\\]|\\.)*")\])?\.)+`)

// Module splits an address into its module, which is empty for the root, and the rest.
func Module(address string) (module, rest string) {
	module = modulePath.FindString(address)
	return strings.TrimSuffix(module, "."), address[len(module):]
}
