package lifecycle

import (
	"maps"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/text/digest"
)

// Annotation is one of those that people set on a workspace's ConfigMap.
type Annotation string

// The annotations.
const (
	Plan    Annotation = "tfagent.dev/plan"
	Run     Annotation = "tfagent.dev/run"
	Approve Annotation = "tfagent.dev/approve"
	Destroy Annotation = "tfagent.dev/destroy"
	Cancel  Annotation = "tfagent.dev/cancel"
	Suspend Annotation = "tfagent.dev/suspend"
	Adopt   Annotation = "tfagent.dev/adopt"
	// OneOff holds JSON. Its value in an Observation is the request's ID.
	OneOff   Annotation = "tfagent.dev/one-off"
	Reject   Annotation = "tfagent.dev/reject"
	Override Annotation = "tfagent.dev/override"
	// Preview holds JSON. It never reaches the record.
	Preview Annotation = "tfagent.dev/preview"
	// ApprovedBy and Why say who made a decision and why. Signs names that decision, so that a name or reason equal to
	// the previous one is not taken for a leftover.
	ApprovedBy Annotation = "tfagent.dev/approved-by"
	Why        Annotation = "tfagent.dev/reason"
	Signs      Annotation = "tfagent.dev/signs"
)

// Short is the name without its prefix.
func (a Annotation) Short() string { return strings.TrimPrefix(string(a), "tfagent.dev/") }

// decisions are the annotations that name a plan.
var decisions = []Annotation{Approve, Reject, Override}

// Decides reports an annotation that names a plan.
func (a Annotation) Decides() bool { return slices.Contains(decisions, a) }

// runRequests are the annotations that start a run, in the order in which they are taken.
var runRequests = []Request{
	{Trigger: ByDestroy, Annotation: Destroy, planOnly: true},
	{Trigger: ByPlan, Annotation: Plan, planOnly: true},
	{Trigger: ByOneOff, Annotation: OneOff, planOnly: true},
	{Trigger: ByRun, Annotation: Run},
	{Trigger: ByAdoption, Annotation: Adopt},
}

const (
	rememberedValues = 32
	maxAnswerLength  = 4096
)

// handled is what is remembered of one annotation.
type handled struct {
	// Digests are those of its latest values, oldest first.
	Digests []string `json:"digests"`
	// Answered is the latest value whose request has reached a final phase.
	Answered string `json:"answered,omitempty"`
}

// ledger remembers which values of the annotations have been used. Its methods return a new ledger.
type ledger map[Annotation]handled

// isNew reports a value that has not been used. An empty one asks for nothing.
func (l ledger) isNew(annotation Annotation, value string) bool {
	return value != "" && !slices.Contains(l[annotation].Digests, digest.Text(value))
}

// spend marks a value as used, so that it starts nothing again.
func (l ledger) spend(annotation Annotation, value string) ledger {
	if !l.isNew(annotation, value) {
		return l
	}
	entry := l[annotation]
	kept := entry.Digests[max(len(entry.Digests)-rememberedValues+1, 0):]
	entry.Digests = append(slices.Clone(kept), digest.Text(value))
	return l.with(annotation, entry)
}

// answer spends a value and shows it in the status.
func (l ledger) answer(annotation Annotation, value string) ledger {
	if value == "" {
		return l
	}
	entry := l.spend(annotation, value)[annotation]
	entry.Answered = value[:min(len(value), maxAnswerLength)]
	return l.with(annotation, entry)
}

func (l ledger) with(annotation Annotation, entry handled) ledger {
	changed := ledger{}
	maps.Copy(changed, l)
	changed[annotation] = entry
	return changed
}

// asks reports an annotation whose value has not been used.
func (r Record) asks(seen Observation, annotation Annotation) bool {
	return r.ledger.isNew(annotation, seen.Annotations[annotation])
}

// answer answers an annotation's present value, unless that has been used.
func (r *Record) answer(seen Observation, annotation Annotation) {
	if r.asks(seen, annotation) {
		r.ledger = r.ledger.answer(annotation, seen.Annotations[annotation])
	}
}

// answerAll answers every annotation that could start a run.
func (r *Record) answerAll(seen Observation) {
	r.answerApproval()
	r.answer(seen, Approve)
	r.answer(seen, Override)
	for _, request := range runRequests {
		r.answer(seen, request.Annotation)
	}
}

// spendAll is answerAll with the withdrawals too, for annotations that were set for another record.
func (r *Record) spendAll(seen Observation) {
	r.answerAll(seen)
	r.answer(seen, Cancel)
	r.answer(seen, Reject)
}

func (r *Record) answerApproval() {
	r.ledger = r.ledger.answer(Approve, r.approval).answer(Override, r.override)
	r.approval, r.override = "", ""
}
