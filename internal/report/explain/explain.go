// Package explain turns errors into the reasons and messages that people read.
package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline/inputs"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/internal/store/blob"
	"github.com/tfagent/tfagent/internal/system/memory"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/statestore"
)

func is[T error](err error) bool {
	_, found := errors.AsType[T](err)
	return found
}

// Reason names an error, or returns "" if only the step that it came from can.
func Reason(err error) lifecycle.Reason {
	if known, found := errors.AsType[*lifecycle.Failure](err); found {
		return known.Reason
	}
	engine, _ := errors.AsType[*runner.Error](err)
	switch {
	case errors.Is(err, statestore.ErrLost) || errors.Is(err, statestore.ErrUnrenewed) || errors.Is(err, blob.ErrChanged):
		return lifecycle.LeaseLost
	case engine != nil && engine.Ending == runner.OutOfMemory || is[*memory.Error](err):
		return lifecycle.OutOfMemory
	case engine != nil && engine.Ending == runner.ProviderCrashed:
		return lifecycle.ProviderCrashed
	case is[*statestore.HeldError](err):
		return lifecycle.Locked
	case is[*kube.NameConflictError](err):
		return lifecycle.NameConflict
	case kube.Denied(err):
		return lifecycle.Forbidden
	case kube.OverQuota(err):
		return lifecycle.QuotaExceeded
	case is[*kube.Error](err):
		return lifecycle.APIError
	case is[*source.UnsignedError](err):
		return lifecycle.Unsigned
	case is[*tfconfig.SyntaxError](err):
		return lifecycle.InitFailed
	case is[*inputs.Error](err) || is[*tfconfig.OutsideError](err) || is[*tfconfig.LimitError](err) || is[*source.LinkError](err) ||
		errors.Is(err, runner.ErrUnsupported):
		return lifecycle.InvalidSpec
	}
	return ""
}

// Failure names a failure once. If ctx has ended, its cause is why, whatever broke as a result.
func Failure(ctx context.Context, err error, fallback lifecycle.Reason) *lifecycle.Failure {
	reason, cause := Reason(err), context.Cause(ctx)
	if cause == nil || reason == lifecycle.StateUnsaved || errors.Is(err, state.ErrKept) {
		return &lifecycle.Failure{Reason: cmp.Or(reason, fallback), Err: err}
	}
	if reason = Reason(cause); reason == "" {
		reason, cause = lifecycle.Interrupted, errors.New("the agent was told to stop; the next run carries on")
	}
	if is[*runner.Error](err) {
		cause = fmt.Errorf("%s: %w", err.Error(), cause)
	}
	return &lifecycle.Failure{Reason: reason, Err: cause}
}

// Outcome is that of something which has failed with err.
func Outcome(ctx context.Context, err error, redactor *redact.Redactor) lifecycle.Outcome {
	failure := Failure(ctx, err, lifecycle.InternalError)
	return Tidy(lifecycle.Outcome{Phase: lifecycle.Failed, Reason: failure.Reason, Message: failure.Error()}, redactor)
}

// maxMessage keeps a message, with its phase and reason, within a pod's termination message.
const maxMessage = 2000

// Tidy makes a message fit for the status: redacted, on one line, and short.
func Tidy(outcome lifecycle.Outcome, redactor *redact.Redactor) lifecycle.Outcome {
	message := outcome.Message
	if outcome.Reason == lifecycle.InvalidSpec {
		message = strings.ReplaceAll(message, "\n", "; ")
	}
	message = strings.Join(strings.Fields(logs.Printable(redactor.Text(message))), " ")
	outcome.Message = logs.Shorten(redactor.Text(message), maxMessage)
	return outcome
}
