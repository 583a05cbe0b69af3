package lifecycle

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// FormatVersion is the layout of the record and the status.
const FormatVersion = "1"

// storedRecord is a Record as JSON. It is a stored format: add fields, and never rename or reuse one.
type storedRecord struct {
	ID      string       `json:"id"`
	Writer  string       `json:"writer"`
	Outcome Outcome      `json:"outcome"`
	Runs    []RunSummary `json:"runs"`
	Work    work         `json:"work,omitzero"`

	Destroying bool       `json:"destroying,omitempty"`
	Destroyed  bool       `json:"destroyed,omitempty"`
	Suspended  bool       `json:"suspended,omitempty"`
	Plan       *SavedPlan `json:"plan,omitempty"`
	Approval   string     `json:"approval,omitempty"`
	Handled    ledger     `json:"handled,omitempty"`

	OneOff    *Operation `json:"oneOff,omitempty"`
	Override  string     `json:"override,omitempty"`
	Signed    signed     `json:"signed,omitzero"`
	Contested string     `json:"contested,omitempty"`
	Rejection rejection  `json:"rejection,omitzero"`
	Leaves    bool       `json:"leaves,omitempty"`
	Audit     audit      `json:"audit,omitzero"`
	Tries     tries      `json:"tries,omitzero"`

	Terms    terms    `json:"terms,omitzero"`
	Deletion deletion `json:"deletion,omitzero"`
	Likeness Likeness `json:"likeness,omitzero"`
	Move     Move     `json:"move,omitzero"`

	Partial    bool     `json:"partial,omitempty"`
	Journal    *Journal `json:"journal,omitempty"`
	Unverified *Journal `json:"unverified,omitempty"`
	CutOff     *Journal `json:"cutOff,omitempty"`
	Unchecked  string   `json:"unchecked,omitempty"`
	Review     Reason   `json:"review,omitempty"`

	State     StateMark `json:"state,omitzero"`
	Adoptions int       `json:"adoptions,omitempty"`
	Rebuilt   time.Time `json:"rebuilt,omitzero"`

	Owed         bool      `json:"owed,omitempty"`
	RetryAt      time.Time `json:"retryAt,omitzero"`
	Held         Reason    `json:"held,omitempty"`
	Failures     int       `json:"failures,omitempty"`
	NextSchedule time.Time `json:"nextSchedule,omitzero"`
	Outage       Outage    `json:"outage,omitzero"`

	// Facts is embedded because its keys are stored at the top level.
	Facts
}

// MarshalJSON implements json.Marshaler.
func (r Record) MarshalJSON() ([]byte, error) {
	journalIf := func(stages ...applyStage) *Journal {
		if !slices.Contains(stages, r.apply.stage) {
			return nil
		}
		return &r.apply.journal
	}
	var operation *Operation
	if r.goal == oneOff {
		operation = &r.operation
	}
	return json.Marshal(storedRecord{
		ID: r.id, Writer: r.writer, Outcome: r.outcome, Runs: r.runs, Work: r.work,
		Destroying: r.Destroying(), Destroyed: r.Destroyed(), Suspended: r.suspended,
		Plan: r.plan, Approval: r.approval, Handled: r.ledger,
		OneOff: operation, Override: r.override, Signed: r.signed, Contested: r.contested,
		Rejection: r.rejection, Leaves: r.leaves, Audit: r.audit, Tries: r.tries,
		Terms: r.terms, Deletion: r.deletion, Likeness: r.likeness, Move: r.move,
		Partial: r.Partial(), Journal: journalIf(inFlight), Unverified: journalIf(unverified), CutOff: journalIf(cutOff, orphaned), Unchecked: r.unchecked, Review: r.review,
		State: r.custody.mark, Adoptions: r.custody.adoptions, Rebuilt: r.custody.rebuilt,
		Owed: r.next.owed, RetryAt: r.next.retryAt, Held: r.next.held, Failures: r.next.failures, NextSchedule: r.next.schedule,
		Outage: r.outage, Facts: r.facts,
	})
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *Record) UnmarshalJSON(data []byte) error {
	var s storedRecord
	if err := json.Unmarshal(data, &s); err != nil {
		return err
	}
	*r = Record{
		id: s.ID, writer: s.Writer, outcome: s.Outcome, runs: s.Runs, work: s.Work,
		goal: s.goal(), suspended: s.Suspended, plan: s.Plan, approval: s.Approval, ledger: s.Handled,
		operation: *cmp.Or(s.OneOff, &Operation{}), override: s.Override, signed: s.Signed, contested: s.Contested,
		rejection: s.Rejection, leaves: s.Leaves, audit: s.Audit, tries: s.Tries,
		terms: s.Terms, deletion: s.Deletion, likeness: s.Likeness, move: s.Move,
		apply: s.lastApply(), unchecked: s.Unchecked, review: s.Review, custody: custody{mark: s.State, adoptions: s.Adoptions, rebuilt: s.Rebuilt},
		next:   next{owed: s.Owed, retryAt: s.RetryAt, held: s.Held, failures: s.Failures, schedule: s.NextSchedule},
		outage: s.Outage, facts: s.Facts,
	}
	// An older release could keep a destroy plan, and its approval, after the destroy was withdrawn.
	if r.plan != nil && r.plan.Destroy != r.Destroying() {
		r.plan = nil
	}
	// It did not note the applied revision either.
	for _, run := range slices.Backward(r.runs) {
		if run.Outcome.Phase == InSync {
			r.facts.AppliedRevision = cmp.Or(r.facts.AppliedRevision, run.Revision)
		}
	}
	return nil
}

func (s storedRecord) goal() goal {
	switch {
	case s.Destroyed:
		return stayDestroyed
	case s.Destroying:
		return destroy
	case s.OneOff != nil:
		return oneOff
	}
	return converge
}

func (s storedRecord) lastApply() lastApply {
	switch {
	case s.Journal != nil:
		return lastApply{inFlight, *s.Journal}
	case s.CutOff != nil && !s.Partial:
		return lastApply{orphaned, *s.CutOff}
	case s.CutOff != nil:
		return lastApply{cutOff, *s.CutOff}
	case s.Unverified != nil:
		return lastApply{unverified, *s.Unverified}
	case s.Partial:
		return lastApply{stage: incomplete}
	}
	return lastApply{}
}
