package explain

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/internal/store/blob"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/statestore"
)

func forbidden(why string) error {
	return &kube.Error{Verb: "create", Resource: "secrets", Err: apierrors.NewForbidden(schema.GroupResource{Resource: "secrets"}, "a", errors.New(why))}
}

func TestAnErrorGetsTheReasonThatSaysWhatToDo(t *testing.T) {
	for want, all := range map[lifecycle.Reason][]error{
		lifecycle.LeaseLost:       {statestore.ErrLost, statestore.ErrUnrenewed, blob.ErrChanged, errors.Join(forbidden("exceeded quota"), statestore.ErrLost)},
		lifecycle.OutOfMemory:     {&runner.Error{Ending: runner.OutOfMemory}},
		lifecycle.ProviderCrashed: {&runner.Error{Ending: runner.ProviderCrashed}},
		lifecycle.Locked:          {&statestore.HeldError{}},
		lifecycle.NameConflict:    {&kube.NameConflictError{}},
		lifecycle.Forbidden:       {forbidden(`User "agent" cannot create resource "secrets"`)},
		lifecycle.QuotaExceeded:   {forbidden("exceeded quota: q")},
		lifecycle.APIError:        {forbidden("an admission policy denied it"), &kube.Error{Err: errors.New("connection refused")}},
		lifecycle.InvalidSpec:     {&tfconfig.OutsideError{}, &tfconfig.LimitError{}, runner.ErrUnsupported},
		lifecycle.StateUnsaved:    {&lifecycle.Failure{Reason: lifecycle.StateUnsaved, Err: forbidden("exceeded quota")}},
		lifecycle.PlanFailed:      {errors.New("anything else"), &runner.Error{Ending: runner.Failed}},
	} {
		for _, err := range all {
			testenv.Equal(t, fmt.Sprintf("the reason for %T %[1]v", err), Failure(t.Context(), fmt.Errorf("in a step: %w", err), lifecycle.PlanFailed).Reason, want)
		}
	}
}

func TestAStoppedRunGivesWhyItWasStoppedUnlessAStateIsAtStake(t *testing.T) {
	cancelled, broken := lifecycle.Fail(lifecycle.Cancelled, "a person cancelled it"), &kube.Error{Verb: "get", Err: context.Canceled}
	for name, c := range map[string]struct {
		cause, err error
		want       string
	}{
		"a cancel":         {cancelled, broken, "Cancelled: a person cancelled it"},
		"a signal":         {context.Canceled, broken, "Interrupted: the agent was told to stop; the next run carries on"},
		"a lost Lease":     {statestore.ErrLost, broken, "LeaseLost: the Lease was lost"},
		"a stopped engine": {cancelled, fmt.Errorf("half applied%w", &runner.Error{Ending: runner.Stopped}), "Cancelled: half applied: a person cancelled it"},
		"an unsaved state": {cancelled, lifecycle.Fail(lifecycle.StateUnsaved, "it is in /work"), "StateUnsaved: it is in /work"},
		"a state set aside": {
			cancelled, fmt.Errorf("%w; %w 7-abc", statestore.ErrLost, state.ErrKept), "LeaseLost: the Lease was lost; kept as a snapshot 7-abc",
		},
	} {
		ctx, stop := context.WithCancelCause(t.Context())
		stop(c.cause)
		failure := Failure(ctx, c.err, lifecycle.ApplyFailed)
		testenv.Equal(t, name, fmt.Sprintf("%s: %v", failure.Reason, failure), c.want)
	}
}

func tidied(reason lifecycle.Reason, message string) string {
	redactor := &redact.Redactor{}
	redactor.Add("canary-4711", "open sesame now")
	return Tidy(lifecycle.Outcome{Reason: reason, Message: message}, redactor).Message
}

func TestAMessageBecomesOneRedactedLine(t *testing.T) {
	for message, want := range map[string]string{
		"Error:\n\n  it\tbroke\r\n": "Error: it broke",
		"\x1b[2Jcleared\a":          "[2Jcleared",
		"with canary-4711.":         "with [redacted].",
		"open\n   sesame now":       "[redacted]",
		"canary\x00-4711":           "[redacted]",
	} {
		testenv.Equal(t, "the message", tidied(lifecycle.ApplyFailed, message), want)
	}
	testenv.Equal(t, "a list of mistakes", tidied(lifecycle.InvalidSpec, "line 1: a\nline 2: b"), "line 1: a; line 2: b")
}

func TestALongMessageKeepsBothEndsAndNoPartOfASecret(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 1)), []string{"canary-4711 ", "open\nsesame now ", "é", "😀", "\n"}
	for range 100 {
		var middle strings.Builder
		for range random.IntN(2000) {
			middle.WriteString(pieces[random.IntN(len(pieces))])
		}
		got := tidied(lifecycle.ApplyFailed, "first "+middle.String()+" last")
		testenv.Contains(t, got, "first ", " last")
		testenv.Lacks(t, got, "can", "711", "open", "now", "\n")
		testenv.Equal(t, "that it fits and is whole", len(got) <= maxMessage && utf8.ValidString(got), true)
	}
}
