//go:build !linux

package proc

import (
	"errors"
	"os/exec"
)

// Conceal does nothing outside Linux.
func Conceal() error { return nil }

// Supervise fails outside Linux, where this program is never PID 1.
func Supervise() (int, error) { return 0, errors.ErrUnsupported }

// DieWithParent does nothing outside Linux.
func DieWithParent(*exec.Cmd) {}

// Isolate gives a command a process group of its own, where there is such a thing.
func Isolate(command *exec.Cmd) { ownGroup(command) }

// Offspring finds none outside Linux.
func Offspring(int, string) []int { return nil }
