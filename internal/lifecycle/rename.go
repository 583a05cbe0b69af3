package lifecycle

import (
	"fmt"
	"slices"
	"time"
)

// Move is a rename that has begun. While a record has one, its workspace runs nothing. The old name
// keeps it for good, so that a ConfigMap which GitOps puts back creates nothing again.
type Move struct {
	// To is set under the old name, and From under the new one.
	To   string `json:"to,omitempty"`
	From string `json:"from,omitempty"`
	// Copied is set once the new name has everything, so that the old one can be emptied.
	Copied bool `json:"copied,omitempty"`
}

// Move returns the rename that stops the workspace, or the zero Move.
func (r Record) Move() Move { return r.move }

// MovingTo returns the old name's record once a rename has begun.
func (r Record) MovingTo(name string) Record {
	r.move = Move{To: name}
	return r
}

// MoveCopied returns the old name's record once the new name has everything.
func (r Record) MoveCopied() Record {
	r.move.Copied = true
	return r
}

// MoveEnded returns the new name's record once it may run.
func (r Record) MoveEnded() Record {
	r.move = Move{}
	return r
}

// Vacated is all that stays of a record under its old name.
func (r Record) Vacated() Record { return Record{id: r.id, move: r.move} }

// RenamedFrom returns the record as it is first stored under a new name, with its state at location.
// seen is the workspace of that name, whose annotations count as used.
func (r Record) RenamedFrom(old string, location Location, seen Observation, entry AuditEntry, now time.Time) Record {
	r.move, r.custody.mark.Location, r.likeness = Move{From: old}, location, Likeness{}
	r.facts.FormerNames = append(slices.Clone(r.facts.FormerNames), old)
	r.spendAll(seen)
	r.abandonGoal()
	r.deletion, r.terms, r.next.retryAt, r.next.held = deletion{}, terms{}, now, ""
	r.editLatest(func(run *RunSummary) { run.PlanOnly = true })
	if r.addToAudit(entry); !r.Destroyed() {
		r.outcome = Outcome{Waiting, Renamed, "it was renamed from " + old + ", and its next run plans again"}
	}
	return r
}

func (m Move) outcome() Outcome {
	if m.To == "" {
		return Outcome{Waiting, Renamed, fmt.Sprintf("it is being renamed from %s: if that was cut off, repeat the command", m.From)}
	}
	if !m.Copied {
		return Outcome{Waiting, Renamed, fmt.Sprintf("it is being renamed to %s: keep its ConfigMap, and if that was cut off, repeat the command", m.To)}
	}
	return Outcome{Failed, Renamed, fmt.Sprintf("it was renamed to %s, so nothing runs under this name: delete this ConfigMap, in git too; "+
		"if the rename was cut off, repeat it; `tfagent forget` then frees the name", m.To)}
}
