package testenv

import (
	"os/exec"
	"runtime"
	"sync"
	"syscall"
)

// starter owns a thread that never ends, since the parent-death signal follows the thread.
var starter = sync.OnceValue(func() chan<- func() {
	jobs := make(chan func())
	go func() {
		runtime.LockOSThread()
		for job := range jobs {
			job()
		}
	}()
	return jobs
})

// StartTied starts a command that dies with this process, even if that panics or is killed.
func StartTied(command *exec.Cmd) error {
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	command.SysProcAttr.Pdeathsig = syscall.SIGKILL
	started := make(chan error)
	starter() <- func() { started <- command.Start() }
	return <-started
}
