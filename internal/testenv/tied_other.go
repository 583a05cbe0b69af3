//go:build !linux

package testenv

import "os/exec"

// StartTied starts a command. Only Linux can tie it to this process.
func StartTied(command *exec.Cmd) error { return command.Start() }
