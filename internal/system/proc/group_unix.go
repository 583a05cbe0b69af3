//go:build unix

package proc

import (
	"os/exec"
	"syscall"
)

// KillGroupOnCancel gives a command a process group of its own, all of which ends with its context.
func KillGroupOnCancel(command *exec.Cmd) {
	ownGroup(command)
	command.Cancel = func() error {
		KillGroup(command.Process.Pid)
		return nil
	}
}

func ownGroup(command *exec.Cmd) { command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// TerminateGroup asks the process group that leader started to stop.
func TerminateGroup(leader int) { _ = syscall.Kill(-leader, syscall.SIGTERM) }

// Kill kills one process.
func Kill(pid int) { _ = syscall.Kill(pid, syscall.SIGKILL) }

// KillGroup kills what is left of the process group that leader started.
func KillGroup(leader int) { _ = syscall.Kill(-leader, syscall.SIGKILL) }

// Terminate asks one process to stop.
func Terminate(pid int) { _ = syscall.Kill(pid, syscall.SIGTERM) }

// MakePipe makes a named pipe that only this user can open.
func MakePipe(path string) error { return syscall.Mkfifo(path, 0o600) }
