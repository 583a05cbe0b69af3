package proc

import (
	"bytes"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/prometheus/procfs"
)

// Isolate gives a command a process group of its own, and has the kernel kill it when the thread that starts it ends.
func Isolate(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// Offspring lists the live processes that are in leader's group, or have mark as an entry of their environment.
func Offspring(leader int, mark string) (pids []int) {
	if own, _ := os.Readlink("/proc/self"); own != strconv.Itoa(os.Getpid()) { // its numbers are another namespace's
		return nil
	}
	all, _ := procfs.AllProcs()
	for _, process := range all {
		stat, err := process.Stat()
		if err != nil || stat.State == "Z" {
			continue
		}
		env, _ := os.ReadFile("/proc/" + strconv.Itoa(process.PID) + "/environ") // that of another user's is closed
		if stat.PGRP == leader || bytes.Contains(append([]byte{0}, env...), []byte("\x00"+mark+"\x00")) {
			pids = append(pids, process.PID)
		}
	}
	return pids
}
