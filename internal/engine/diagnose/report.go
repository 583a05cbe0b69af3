package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Report gathers what one engine command said. Its methods may be called at the same time.
type Report struct {
	// Providers is the folder of installed providers.
	Providers string
	// MasksVariables is set for an engine that is known to hide a sensitive variable when its validation fails.
	MasksVariables bool
	// Stopped is set, once the command has ended, if it was asked to stop.
	Stopped bool

	mu             sync.Mutex
	stdout, stderr textParser
	structured     []Diagnostic
	printed        printedTraces
	log            engineLog
	// actions are what each resource last started.
	actions map[string]string
}

// Stdout takes a line of text output, and reports whether it is part of a diagnostic.
func (r *Report) Stdout(line string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stdout.line(line)
}

// Stderr takes a line of error output.
func (r *Report) Stderr(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.printed.line(line) {
		r.stderr.line(line)
	}
}

// Log takes a line of the engine's own log.
func (r *Report) Log(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log.line(line)
}

// Add takes a diagnostic from the JSON stream.
func (r *Report) Add(d Diagnostic) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.structured = append(r.structured, d)
}

// Started notes what a resource is doing.
func (r *Report) Started(address, action string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.actions == nil {
		r.actions = map[string]string{}
	}
	r.actions[address] = action
}

// The methods below are for when the command has ended.

func (r *Report) all() []Diagnostic {
	all := slices.Concat(r.structured, r.stdout.found, r.stderr.found)
	for i, d := range all {
		if !r.MasksVariables && d.Summary == "Invalid value for variable" {
			all[i].Snippet.Values = nil
		}
	}
	return all
}

// Errors returns the diagnostics that are no warnings.
func (r *Report) Errors() []Diagnostic {
	return slices.DeleteFunc(r.all(), func(d Diagnostic) bool { return d.Warning })
}

// Failed reports whether there was an error.
func (r *Report) Failed() bool { return len(r.Errors()) > 0 }

// Summary is the first error on one line, and how many more there are.
func (r *Report) Summary() string {
	errors := r.Errors()
	if len(errors) > 1 && strings.Contains(errors[0].heading(), "encountered problems during initiali") { // it only announces the next
		errors = errors[1:]
	}
	summary := errors[0].heading()
	if detail := errors[0].Detail; detail != "" {
		summary += ": " + detail
	}
	summary += errors[0].Snippet.brief()
	if len(errors) > 1 {
		summary = fmt.Sprintf("%s (and %d more in the log)", summary, len(errors)-1)
	}
	return summary
}

// Warnings returns a line for each: its heading, and the first paragraph of its detail.
func (r *Report) Warnings() (warnings []string) {
	for _, d := range r.all() {
		first, _, _ := strings.Cut(d.Detail, "\n")
		if strings.HasSuffix(first, ":") { // its last sentence leads into what is left out
			first = first[:strings.LastIndex(first, ". ")+1]
		}
		if d.Warning {
			warnings = append(warnings, strings.TrimSuffix(d.heading()+": "+first, ": "))
		}
	}
	return warnings
}

// Lines renders the diagnostics for the log. Those that only follow from a crash become a count.
func (r *Report) Lines() (lines []string) {
	crash := r.Crash()
	for _, d := range r.all() {
		if crash == nil || !followsCrash(d) {
			lines = append(lines, d.lines()...)
		}
	}
	if crash != nil {
		lines = append(lines, crash.lines()...)
	}
	panicked := r.printed.engine.lines
	return append(lines, panicked[:min(len(panicked), 20)]...)
}

// EnginePanic is the message with which the engine itself panicked, if it did.
func (r *Report) EnginePanic() string {
	if len(r.printed.engine.lines) == 0 {
		return ""
	}
	return r.printed.engine.lines[0]
}
