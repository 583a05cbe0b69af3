package lifecycle

import (
	"fmt"
	"slices"
	"strings"
)

// Lost returns what an apply has created and the state lacks.
func (r Record) Lost() []Entry {
	return slices.DeleteFunc(slices.Clone(r.CutOff().Entries), func(entry Entry) bool { return !entry.Finished })
}

// imported returns the lost resources that the run's plan imports, by tfagent's blocks or the user's.
func (a *ActiveRun) imported() []Entry {
	return slices.DeleteFunc(a.record.Lost(), func(entry Entry) bool {
		id, imports := a.proposal.Imports[entry.Address]
		return !imports || id != "" && id != entry.ID
	})
}

// inherited returns the entries that an apply's journal starts with: the lost resources that its plan imports. A
// partial apply also keeps the other lost resources, since nobody has agreed to forget them.
func (a *ActiveRun) inherited() (entries []Entry) {
	imported := a.imported()
	for _, entry := range a.record.Lost() {
		if entry.Earlier = !slices.Contains(imported, entry); !entry.Earlier || a.appliesPart {
			entries = append(entries, entry)
		}
	}
	return entries
}

// describeDoubts says what the run's plan does about an apply that was cut off, or returns "".
func (a *ActiveRun) describeDoubts() string {
	var imported, left, inFlight, parts []string
	byPlan := a.imported()
	for _, entry := range a.record.CutOff().Entries {
		switch {
		case slices.Contains(byPlan, entry):
			imported = append(imported, entry.Address)
		case entry.Finished:
			left = append(left, entry.Address)
		default:
			inFlight = append(inFlight, entry.Address)
		}
	}
	if len(imported) > 0 {
		parts = append(parts, "it imports "+Some(imported))
	}
	if len(left) > 0 {
		parts = append(parts, fmt.Sprintf("it does not import %s: delete or import that before you approve, or it stays unmanaged and may exist twice", Some(left)))
	}
	if len(inFlight) > 0 {
		parts = append(parts, "check "+Some(inFlight))
	}
	if len(left)+len(inFlight) > 0 {
		parts = append(parts, "the log has import blocks")
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, "; ") + ")"
}
