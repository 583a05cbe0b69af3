package lifecycle

import (
	"fmt"
	"slices"
	"strings"
)

// DroppedImport is a lost resource that a plan does not import.
type DroppedImport struct{ Address, Why string }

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

// describeDoubts says what the run's plan does about an apply that was cut off, or returns "".
func (a *ActiveRun) describeDoubts() string {
	imported := Journal{Entries: a.imported()}.Addresses()
	doubtful := slices.DeleteFunc(a.record.CutOff().Addresses(), func(address string) bool { return slices.Contains(imported, address) })
	var parts []string
	if len(imported) > 0 {
		parts = append(parts, "it imports "+Some(imported))
	}
	if len(doubtful) > 0 {
		parts = append(parts, fmt.Sprintf("check %s; the log has import blocks", Some(doubtful)))
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, "; ") + ")"
}
