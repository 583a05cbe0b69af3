//go:build !unix

package proc

import (
	"errors"
	"os/exec"
)

// Engines run only on Unix. These let the client commands build elsewhere.

// KillGroupOnCancel leaves the command to be killed alone.
func KillGroupOnCancel(*exec.Cmd) {}

func ownGroup(*exec.Cmd) {}

// TerminateGroup does nothing.
func TerminateGroup(int) {}

// Kill does nothing.
func Kill(int) {}

// KillGroup does nothing.
func KillGroup(int) {}

// Terminate does nothing.
func Terminate(int) {}

// MakePipe fails.
func MakePipe(string) error { return errors.ErrUnsupported }
