package pulls

import (
	"fmt"
	"regexp"
)

// health is whether the forge does what it is asked. A round is a poll with the writes that follow it.
type health struct {
	// problem is what the status says, and kind tells it from another.
	problem string
	kind    string
	// known is set once a round has been judged.
	known bool
	// started is set during a round, failed if that has had an error, and failedBefore if the one before it had.
	started, failed, failedBefore bool
}

// begin ends the last round. Only a whole round without an error clears a problem, or a refused write
// would show and vanish with each poll.
func (h *health) begin() {
	if h.started && !h.failed {
		h.problem, h.known = "", true
	}
	h.started, h.failed, h.failedBefore = true, false, h.failed
}

var digits = regexp.MustCompile(`\d`)

// fail shows an error that has come in two rounds in a row. The first words for it stay, so that the statuses do.
func (h *health) fail(code int, message string) {
	kind := fmt.Sprintf("%d %.20s", code, digits.ReplaceAllString(message, "")) // its end may name a port or a time
	if !h.failed && h.failedBefore && (h.problem == "" || kind != h.kind) {
		h.problem, h.kind, h.known = message, kind, true
	}
	h.failed = true
}

// opinion is nil until there is one.
func (h *health) opinion() *string {
	if !h.known {
		return nil
	}
	return new(h.problem)
}
