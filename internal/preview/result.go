// Package preview plans other code than a workspace's own against its real state. It takes no Lease and
// no lock, and writes nothing that a run reads, so what it makes can never be approved.
package preview

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/report/explain"
	"github.com/tfagent/tfagent/internal/store/blob"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

// Phase is how far a preview has come.
type Phase string

// The phases.
const (
	Queued   Phase = "Queued"
	Planning Phase = "Planning"
	Planned  Phase = "Planned"
	Failed   Phase = "Failed"
)

// Outcome is a phase, with why. Its message is redacted.
type Outcome struct {
	Phase   Phase            `json:"phase"`
	Reason  lifecycle.Reason `json:"reason"`
	Message string           `json:"message"`
}

// Ended reports a preview that has its answer.
func (o Outcome) Ended() bool { return o.Phase == Planned || o.Phase == Failed }

func (o Outcome) String() string { return fmt.Sprintf("%s (%s): %s", o.Phase, o.Reason, o.Message) }

// Result is a preview as far as it has come. It is a stored format, and is redacted.
type Result struct {
	ID        string `json:"id"`
	Workspace string `json:"workspace"`
	Outcome
	// Revision is empty for a folder.
	Revision string `json:"revision,omitempty"`
	Engine   string `json:"engine,omitempty"`
	// DuringApply reports that an apply was changing the state meanwhile.
	DuringApply bool `json:"duringApply"`
	// ChangedOutputs are names, and Dependants the workspaces that take any of them.
	ChangedOutputs []string    `json:"changedOutputs,omitempty"`
	Dependants     []Dependant `json:"dependants,omitempty"`
	changes.Diff

	// Scope is the part of the source that the plan depends on.
	Scope lifecycle.Scope `json:"scope,omitzero"`
	Log   logs.Excerpt    `json:"log,omitzero"`
}

// Dependant is a workspace with the changed outputs that it takes. Outputs is empty if its settings cannot be read.
type Dependant struct {
	Workspace string   `json:"workspace"`
	Outputs   []string `json:"outputs,omitempty"`
}

// HasChanges reports a plan that would do something.
func (r Result) HasChanges() bool { return r.Text != "" || r.Counts != changes.Counts{} }

// FailedWith is the outcome of an error. If ctx has ended, its cause is why.
func FailedWith(ctx context.Context, err error, fallback lifecycle.Reason, redactor *redact.Redactor) Outcome {
	failure := explain.Failure(ctx, err, fallback)
	message := failure.Error()
	if failure.Reason == lifecycle.Interrupted {
		message = "the agent was told to stop: ask again"
	}
	return Outcome{Failed, failure.Reason, explain.Tidy(lifecycle.Outcome{Reason: failure.Reason, Message: message}, redactor).Message}
}

func failure(ctx context.Context, err error) Result {
	return Result{Outcome: FailedWith(ctx, err, lifecycle.InternalError, &redact.Redactor{})}
}

// fitting returns the result, or as much of it as one Secret holds.
func (r Result) fitting() Result {
	fits := func() bool {
		data, _ := json.Marshal(r) // plain data always encodes
		return len(data) <= blob.MaxDocumentSize && len(gz.Compress(data)) == 1
	}
	whole := r
	for limit := 4 << 20; limit > 0 && !fits(); limit /= 4 {
		r.Diff, r.Log = whole.Within(limit), logs.Excerpt{Head: logs.Shorten(whole.Log.From(0), max(limit/4, 100))}
		r.ChangedOutputs, r.Scope = whole.ChangedOutputs[:min(len(whole.ChangedOutputs), limit/100)], lifecycle.Scope{}
	}
	return r
}
