package runner

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tfagent/tfagent/internal/engine/diagnose"
	"github.com/tfagent/tfagent/internal/engine/launch"
	"github.com/tfagent/tfagent/internal/system/memory"
	"github.com/tfagent/tfagent/internal/system/proc"
	"github.com/tfagent/tfagent/internal/text/logs"
)

// Ending says how a command that failed came to its end.
type Ending int

// The endings.
const (
	// Failed is an engine that reported errors and exited by itself.
	Failed Ending = iota
	// Stopped is an engine that was asked to stop, and did.
	Stopped
	// Killed is an engine that was asked to stop, after which it or one of its processes was killed.
	Killed
	// OutOfMemory is an engine or a provider that got a SIGKILL which was not ours.
	OutOfMemory
	// ProviderCrashed is a provider that panicked or exited.
	ProviderCrashed
	// Crashed is an engine that panicked or died of a signal.
	Crashed
)

// Error is a command that did not succeed. Its text is not redacted.
type Error struct {
	Ending  Ending
	message string
	cause   error
}

func (e *Error) Error() string { return e.message }

// Unwrap returns the cause of the context's end, if that stopped the command.
func (e *Error) Unwrap() error { return e.cause }

// command is one call into terraform-exec.
type command struct {
	name string
	do   func(context.Context) error
	// stdout gets each line of output. Left nil, the output is data that may hold secrets, and is dropped.
	stdout func(line string, report *diagnose.Report)
	exited func()
	// handled reports errors that are not to be logged.
	handled func(*diagnose.Report) bool
}

// lineWriter takes the whole lines that terraform-exec writes. It never fails: the library would
// stop reading, and the engine would block on a full pipe.
type lineWriter func(string)

func (w lineWriter) Write(line []byte) (int, error) {
	w(strings.TrimRight(string(line), "\r\n"))
	return len(line), nil
}

func (r *Runner) print(line string) { r.config.Log.Info(line, logs.FromEngine) }

func (r *Runner) run(ctx context.Context, c command) error {
	if ctx.Err() != nil {
		return &Error{Ending: Stopped, message: c.name + " was not started", cause: context.Cause(ctx)}
	}
	if err := os.RemoveAll(r.scratch(pidFile)); err != nil {
		return err
	}
	report := &diagnose.Report{Providers: filepath.Join(r.config.Dir, ".terraform", "providers"), MasksVariables: r.config.Engine.masksVariables()}
	closeLog, err := r.followLog(report)
	if err != nil {
		return err
	}
	var stdout io.Writer
	if c.stdout != nil {
		// Before its first command the library asks for the version, and passes that answer on too.
		version := launch.VersionLine(r.config.Engine.Version)
		stdout = lineWriter(func(line string) {
			if line != version {
				c.stdout(line, report)
			}
		})
	}
	r.stdout = stdout
	r.tf.SetStdout(stdout)
	r.tf.SetStderr(lineWriter(report.Stderr))
	unfollow := memory.Follow(ctx, r.pid)
	stop, err := r.supervise(ctx, c.do)
	killedForMemory := unfollow()
	closeLog()
	report.Stopped = stop != Failed
	if c.exited != nil {
		c.exited()
	}
	if c.handled == nil || !report.Failed() || !c.handled(report) {
		for _, line := range report.Lines() {
			r.print(line)
		}
	}
	if c.name == "plan" || c.name == "apply" {
		r.warnings = append(r.warnings, report.Warnings()...)
	}
	// A kill may come before the stop that goes with it is noticed. Either way the engine's state may lack something.
	if ctx.Err() != nil && stop != Killed && (killedForMemory || signalOf(err) == syscall.SIGKILL) {
		return &Error{Ending: Killed, message: c.name + " was being stopped, and a process of it was killed", cause: context.Cause(ctx)}
	}
	if stop != Failed {
		return r.stopped(ctx, c.name, stop)
	}
	if err != nil {
		return r.explain(c.name, err, report)
	}
	return nil
}

// supervise calls do and stops the engine when ctx ends. It returns Stopped or Killed if it had to.
//
// The library never sees ctx. It would signal only the engine itself, return before a child that it
// has just started, and report errors that panic when printed.
func (r *Runner) supervise(ctx context.Context, do func(context.Context) error) (Ending, error) {
	pipes, closePipes := context.WithCancel(context.WithoutCancel(ctx))
	defer closePipes()
	exited, ending := make(chan struct{}), make(chan Ending)
	go func() {
		stop := r.stopWhenDone(ctx, exited)
		closePipes()
		ending <- stop
	}()
	// The engine is killed when the thread that started it ends.
	runtime.LockOSThread()
	err := do(pipes)
	runtime.UnlockOSThread()
	close(exited)
	stop := <-ending
	if pid := r.pid(); pid > 0 {
		proc.KillGroup(pid)
	}
	return stop, err
}

func (r *Runner) stopWhenDone(ctx context.Context, exited <-chan struct{}) Ending {
	select {
	case <-exited:
		return Failed
	case <-ctx.Done():
	}
	deadline := time.After(r.config.StopTimeout)
	pid := r.pid()
	for ; pid == 0; pid = r.pid() {
		select {
		case <-exited:
			return Stopped
		case <-time.After(time.Millisecond):
		}
	}
	r.config.Log.Warn("stopping the engine", "cause", context.Cause(ctx), "within", r.config.StopTimeout)
	proc.Terminate(pid) // Terraform 1.0 ignores a SIGINT that is not sent to its whole group
	select {
	case <-exited:
		return Stopped
	case <-deadline:
		proc.KillGroup(pid)
		return Killed
	}
}

func (r *Runner) pid() int {
	text, _ := os.ReadFile(r.scratch(pidFile))
	pid, _ := strconv.Atoi(string(text))
	return pid
}

func (r *Runner) stopped(ctx context.Context, name string, ending Ending) error {
	how := "was stopped"
	if ending == Killed {
		how = fmt.Sprintf("did not stop within %s and was killed", r.config.StopTimeout)
	}
	return &Error{Ending: ending, message: name + " " + how, cause: context.Cause(ctx)}
}

// signalOf returns the signal that a command has died of, or 0.
func signalOf(err error) syscall.Signal {
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		if status, _ := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			return status.Signal()
		}
	}
	return 0
}

func (r *Runner) explain(name string, err error, report *diagnose.Report) error {
	engine, signal := string(r.config.Engine.Name), signalOf(err)
	switch crash := report.Crash(); {
	case signal == syscall.SIGKILL:
		return &Error{Ending: OutOfMemory, message: engine + " was killed during " + name + diagnose.MemoryAdvice}
	case crash != nil && crash.Killed:
		return &Error{Ending: OutOfMemory, message: crash.Describe(name)}
	case crash != nil:
		return &Error{Ending: ProviderCrashed, message: crash.Describe(name)}
	case signal != 0:
		return &Error{Ending: Crashed, message: fmt.Sprintf("%s died during %s: %s", engine, name, signal)}
	case report.EnginePanic() != "":
		return &Error{Ending: Crashed, message: fmt.Sprintf("%s crashed during %s: %s", engine, name, report.EnginePanic())}
	case report.Failed():
		return &Error{message: report.Summary()}
	default:
		return &Error{message: fmt.Sprintf("%s %s: %.500s", engine, name, strings.Join(strings.Fields(err.Error()), " "))}
	}
}

// followLog reads the engine's own log from a named pipe, until the function it returns is called.
// On stderr the library would keep all of it in memory, and in a file it would lie unredacted.
func (r *Runner) followLog(report *diagnose.Report) (func(), error) {
	path := r.scratch(logPipe)
	if err := errors.Join(os.RemoveAll(path), proc.MakePipe(path)); err != nil {
		return nil, fmt.Errorf("make the engine's log pipe: %w", err)
	}
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	const end = "\x00end of log\n"
	var reading sync.WaitGroup
	reading.Go(func() {
		for reader, shown := bufio.NewReader(pipe), r.debugging(); ; {
			line, err := reader.ReadString('\n')
			if err != nil || strings.HasSuffix(line, end) {
				return
			}
			line = strings.TrimRight(line, "\r\n")
			report.Log(line)
			if shown {
				r.print(line)
			}
		}
	})
	return func() {
		_, _ = pipe.WriteString(end)
		reading.Wait()
		_ = pipe.Close()
	}, nil
}
