package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// MemoryAdvice ends a sentence about a process that got a SIGKILL.
const MemoryAdvice = ", which in a pod means that it ran out of memory: raise the container's memory limit"

// Crash is a provider that ended in the middle of a call.
type Crash struct {
	// Provider is its address and version, as far as they are known.
	Provider string
	// Killed reports a SIGKILL.
	Killed bool
	// Panic is the panic's message, or how else the provider ended.
	Panic string
	// Frame is the first function in the provider's own code, with its file and line.
	Frame string
	// Address and Operation say what it was doing.
	Address, Operation string
	// FollowOn counts the errors that came of its end.
	FollowOn int
}

// Describe says in one sentence what happened during a command.
func (c *Crash) Describe(command string) string {
	doing := "during " + command
	if c.Address != "" {
		doing = fmt.Sprintf("during %s of %s", cmp.Or(c.Operation, command), c.Address)
	}
	if c.Killed {
		return fmt.Sprintf("provider %s was killed %s%s", c.Provider, doing, MemoryAdvice)
	}
	sentence := fmt.Sprintf("provider %s crashed %s: %s", c.Provider, doing, c.Panic)
	if c.Frame != "" {
		sentence += " at " + c.Frame
	}
	return sentence
}

func (c *Crash) lines() []string {
	lines := []string{"Error: provider " + c.Provider + " ended unexpectedly", "  cause: " + c.Panic}
	if c.Frame != "" {
		lines = append(lines, "  first frame in the provider: "+c.Frame)
	}
	if c.Address != "" {
		lines = append(lines, strings.TrimSuffix("  resource: "+c.Address+", "+c.Operation, ", "))
	}
	return append(lines, fmt.Sprintf("  follow-on errors, not shown: %d", c.FollowOn))
}

// traceParser picks the stack traces out of the engine's error output.
type traceParser struct {
	plugin           string
	provider, engine []string
	into             *[]string
}

var traceHeading = regexp.MustCompile(`^Stack trace from the (.+) plugin:$`)

// line takes one line, and reports whether it belongs to a trace.
func (p *traceParser) line(line string) bool {
	switch heading := traceHeading.FindStringSubmatch(line); {
	case heading != nil && p.plugin == "":
		p.plugin, p.into = heading[1], &p.provider
	case heading != nil:
		p.into = new([]string)
	case p.into == nil && (strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")):
		p.engine, p.into = []string{line}, &p.engine
	case p.into != nil && line != "" && len(*p.into) < 400:
		*p.into = append(*p.into, line)
	}
	return p.into != nil
}

// exit is the end of a provider's process, as the engine logged it.
type exit struct{ path, how string }

var exitLine = regexp.MustCompile(`plugin process exited: (?:plugin|path)="?([^" ]+)"? .*error="([^"]+)"`)

func parseExit(line string) (exit, bool) {
	if !strings.Contains(line, "plugin process exited") {
		return exit{}, false
	}
	found := exitLine.FindStringSubmatch(line)
	if found == nil {
		return exit{}, false
	}
	return exit{path: found[1], how: found[2]}, true
}

// provider reads .../providers/HOST/NAMESPACE/TYPE/VERSION/PLATFORM/FILE.
func (e exit) provider() string {
	parts := strings.Split(e.path, "/")
	if n := len(parts); n >= 7 && parts[n-7] == "providers" {
		return path.Join(parts[n-6:n-3]...) + " " + parts[n-3]
	}
	return path.Base(e.path)
}

func followsCrash(d Diagnostic) bool {
	text := d.Summary + " " + d.Detail
	return !d.Warning && slices.ContainsFunc([]string{
		"Plugin did not respond", "Request cancelled", "Plugin error", "transport is closing", "connection is shut down",
		"rpc error: code = Unavailable", "rpc error: code = Canceled",
	}, func(symptom string) bool { return strings.Contains(text, symptom) })
}

// Crash returns the provider crash that made the command fail, or nil.
func (r *Report) Crash() *Crash {
	followOn := slices.DeleteFunc(r.all(), func(d Diagnostic) bool { return !followsCrash(d) })
	if r.trace.plugin == "" && (len(followOn) == 0 || len(r.exits) == 0) {
		return nil
	}
	crash := &Crash{Provider: r.trace.plugin, FollowOn: len(followOn)}
	for _, ended := range r.exits {
		if r.trace.plugin == "" || path.Base(ended.path) == r.trace.plugin {
			crash.Provider, crash.Panic = ended.provider(), ended.how
			break
		}
	}
	crash.Killed = r.trace.plugin == "" && crash.Panic == "signal: killed"
	if len(r.trace.provider) > 0 {
		crash.Panic, crash.Frame = r.trace.provider[0], firstOwnFrame(r.trace.provider)
	}
	r.blame(crash, followOn)
	return crash
}

var callName = regexp.MustCompile(`GRPCProvider\)\.(\w+)`)

var operations = map[string]string{
	"ReadResource": "read", "ReadDataSource": "read", "PlanResourceChange": "plan", "ApplyResourceChange": "apply",
	"ImportResourceState": "import", "UpgradeResourceState": "state upgrade", "ValidateResourceConfig": "validation",
}

// blame picks the resource whose call is in the trace. Every call in flight fails with the provider,
// so if several match, it is the first of them.
func (r *Report) blame(crash *Crash, followOn []Diagnostic) {
	trace := strings.Join(r.trace.provider, "\n")
	for _, d := range followOn {
		call := callName.FindStringSubmatch(d.Detail)
		if d.Address == "" || call == nil {
			continue
		}
		inTrace := strings.Contains(trace, ")."+call[1]+"(")
		if crash.Address == "" || inTrace {
			crash.Address, crash.Operation = d.Address, cmp.Or(r.actions[d.Address], operations[call[1]], call[1])
		}
		if inTrace {
			return
		}
	}
}

// firstOwnFrame skips the standard library, gRPC and the plugin frameworks.
func firstOwnFrame(trace []string) string {
	for i := 1; i < len(trace); i++ {
		function, place := trace[i-1], strings.Fields(trace[i])
		if !strings.HasPrefix(trace[i], "\t") || len(place) == 0 || !strings.HasSuffix(function, ")") {
			continue
		}
		function = function[:max(strings.LastIndex(function, "("), 0)]
		top, _, nested := strings.Cut(function, "/")
		own := strings.HasPrefix(function, "main.") || nested && (strings.Contains(top, ".") || strings.Contains(top, "provider"))
		if own && !strings.HasPrefix(function, "github.com/hashicorp/terraform-plugin-") && top != "google.golang.org" {
			return fmt.Sprintf("%s (%s)", path.Base(function), path.Base(place[0]))
		}
	}
	return ""
}
