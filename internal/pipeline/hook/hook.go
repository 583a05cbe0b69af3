// Package hook runs one of a user's commands, and sees to it that nothing of it is left afterwards.
package hook

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/internal/system/memory"
	"github.com/tfagent/tfagent/internal/system/proc"
	"github.com/tfagent/tfagent/internal/text/logs"
)

const (
	// MaxOutput is the most that a command may print.
	MaxOutput = 8 << 20
	// lingering is how long its children may outlast it, as those of a shell's pipelines can.
	lingering = time.Second
)

// ErrNoFile is in the error of a command whose path leads nowhere.
var ErrNoFile = errors.New("no file")

var errFlood = fmt.Errorf("printed more than %d MiB, and was stopped: make it quieter, or send its output to a file", MaxOutput>>20)

// Command is a program to run.
type Command struct {
	Arguments []string
	Dir       string
	// Env is its whole environment, in which later entries win. Mark is one more entry, which no other
	// process has. It gives away the children that leave the command's process group.
	Env  []string
	Mark string
	// Timeout is 0 for none. StopTimeout is the time from SIGTERM until SIGKILL.
	Timeout, StopTimeout time.Duration
	// Print gets each line of its output, but for the standard output if that is to go to the file Stdout.
	Print  func(line string)
	Stdout *os.File
}

// Run runs the command until it ends or ctx does. An error's text follows the command's name, and is not redacted.
func (c Command) Run(ctx context.Context) error {
	program, err := c.Find()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if c.Timeout > 0 {
		late := fmt.Errorf("took longer than its timeout of %s, and was stopped: raise that if it needs more", c.Timeout)
		defer time.AfterFunc(c.Timeout, func() { stop(late) }).Stop()
	}
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	command := &exec.Cmd{Path: program, Args: c.Arguments, Dir: c.Dir, Env: append(slices.Clone(c.Env), "PWD="+c.Dir, c.Mark), Stdout: cmp.Or(c.Stdout, input), Stderr: input}
	lastLine := make(chan string, 1)
	go func() { lastLine <- c.read(output, stop) }()
	left, err := c.supervise(ctx, command, input)
	_ = output.SetReadDeadline(time.Now().Add(lingering)) // a child that could not be found may hold the pipe
	last := <-lastLine
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && last != "":
		return fmt.Errorf("%w: %s", err, last)
	case err == nil && left > 0:
		return fmt.Errorf("left %d of its processes running, and they were killed: have it wait for them, or turn off any daemon that it starts", left)
	}
	return err
}

// Find returns the command's program. It looks in the command's own PATH, and not in this process's.
func (c Command) Find() (string, error) {
	name, dirs := c.Arguments[0], filepath.SplitList(proc.Lookup(c.Env, "PATH"))
	isPath := strings.Contains(name, "/")
	if isPath {
		dirs = []string{"."}
	}
	for _, dir := range dirs {
		path := filepath.Join(dir, name)
		if filepath.IsAbs(name) {
			path = name
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(c.Dir, path)
		}
		if _, err := exec.LookPath(path); err == nil {
			return path, nil
		} else if isPath && errors.Is(err, fs.ErrPermission) {
			return "", fmt.Errorf("cannot run %s, which is not executable: commit it with `chmod +x`, or start the command with its interpreter, such as sh", name)
		}
	}
	if isPath {
		return "", fmt.Errorf("cannot run %s, which is %w: a path starts at the root module, and each argument is an item of its own", name, ErrNoFile)
	}
	return "", fmt.Errorf("cannot run %s, which is not on PATH: add it to the image, or write ./%[1]s for a file of the root module", name)
}

// read passes the output on, and returns its last line that is not blank.
func (c Command) read(output io.Reader, stop context.CancelCauseFunc) (last string) {
	limited := &io.LimitedReader{R: output, N: MaxOutput + 1}
	for lines := bufio.NewReader(limited); ; {
		line, err := lines.ReadString('\n')
		if limited.N == 0 && err != nil { // a line that is cut off may end in part of a secret
			stop(errFlood)
			_, _ = io.Copy(io.Discard, output) // so that it does not block while it stops
			return last
		}
		if line != "" {
			c.Print(strings.TrimRight(line, "\r\n"))
		}
		if strings.TrimSpace(line) != "" {
			last = strings.TrimSpace(logs.Printable(line))
		}
		if err != nil {
			return last
		}
	}
}

// supervise starts the command and waits for it. left is how many of its processes it then had to kill.
func (c Command) supervise(ctx context.Context, command *exec.Cmd, input io.Closer) (left int, err error) {
	KillMarked(c.Mark) // those of an agent that was killed
	proc.Isolate(command)
	runtime.LockOSThread() // it is killed when the thread that started it ends
	defer runtime.UnlockOSThread()
	err = command.Start()
	if _ = input.Close(); errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("cannot run %s, since the interpreter on its first line is missing: add that to the image, and save the file without CRLF", c.Arguments[0])
	} else if err != nil {
		return 0, fmt.Errorf("cannot run %s (%w): if it is a script, start it with #!/bin/sh", c.Arguments[0], errors.Unwrap(err))
	}
	leader := command.Process.Pid
	defer memory.Follow(ctx, func() int { return leader })()
	running, ended := context.WithCancel(context.WithoutCancel(ctx))
	defer ended()
	defer context.AfterFunc(ctx, func() {
		if proc.TerminateGroup(leader); clock.Pause(running, c.StopTimeout) {
			proc.KillGroup(leader)
		}
	})()
	if err = command.Wait(); err != nil {
		err = fmt.Errorf("failed (%w)", err)
	}
	return c.sweep(leader), err
}

func (c Command) sweep(leader int) (left int) {
	const interval = 20 * time.Millisecond
	found := proc.Offspring(leader, c.Mark)
	for deadline := time.Now().Add(lingering); len(found) > 0 && time.Now().Before(deadline); found = proc.Offspring(leader, c.Mark) {
		time.Sleep(interval)
	}
	left = len(found)
	proc.KillGroup(leader)
	// One may start another just before it is killed.
	for deadline := time.Now().Add(lingering); len(found) > 0 && time.Now().Before(deadline); found = proc.Offspring(leader, c.Mark) {
		for _, pid := range found {
			proc.Kill(pid)
		}
		time.Sleep(interval)
	}
	return left
}

// KillMarked kills the processes that have a Command's Mark.
func KillMarked(mark string) {
	for _, pid := range proc.Offspring(-1, mark) {
		proc.Kill(pid)
	}
}
