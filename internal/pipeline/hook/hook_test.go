//go:build linux

package hook

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/system/proc"
	"github.com/tfagent/tfagent/internal/testenv"
)

func shell(text string) []string { return []string{"sh", "-c", text} }

func TestAHookThatMisbehavesGetsAClearErrorAndLeavesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		arguments []string
		says      string
	}{
		"it succeeds":               {shell(`cat; test "$GIVEN" = 'a b' && test -f plain.sh`), "<nil>"},
		"it is in its own PATH":     {[]string{"own"}, "<nil>"},
		"its arguments stay text":   {[]string{"test", "$GIVEN; exit 1", "=", "$GIVEN; exit 1"}, "<nil>"},
		"it fails":                  {shell("echo first; echo last >&2; echo; exit 3"), "failed (exit status 3): last"},
		"it is missing":             {[]string{"plain.sh"}, "not on PATH"},
		"its path is missing":       {[]string{"./make all"}, "which is no file"},
		"it is not executable":      {[]string{"./plain.sh"}, "not executable"},
		"it has CRLF":               {[]string{"bin/crlf"}, "without CRLF"},
		"it has no interpreter":     {[]string{"bin/bare"}, "start it with #!/bin/sh"},
		"it floods":                 {[]string{"yes", strings.Repeat("y", 1000)}, "printed more than 8 MiB"},
		"it floods one line":        {[]string{"cat", "/dev/zero"}, "printed more than 8 MiB"},
		"it leaves a child":         {shell("sleep 100 &"), "left 1 of its processes running"},
		"it leaves a daemon":        {shell("setsid sleep 100 > /dev/null 2>&1 &"), "left 1 of its processes running"},
		"its child ends soon after": {shell("sleep 0.1 &"), "<nil>"},
		"it hangs":                  {shell("sleep 100"), "longer than its timeout of 100ms"},
		"it hangs past SIGTERM":     {shell("trap '' TERM; setsid sleep 100 & sleep 100"), "longer than its timeout of 100ms"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			command, printed := commandIn(t, c.arguments), 0
			command.Print = func(line string) { printed += len(line) }
			if strings.Contains(name, "hangs") {
				command.Timeout, command.StopTimeout = 100*time.Millisecond, 100*time.Millisecond
			}
			testenv.Contains(t, fmt.Sprint(command.Run(t.Context())), c.says)
			testenv.Equal(t, "what is left", len(proc.Offspring(-1, command.Mark)), 0)
			testenv.Equal(t, "that its output is bounded", printed <= MaxOutput, true)
		})
	}
}

func commandIn(t *testing.T, arguments []string) Command {
	dir := testenv.Files{"plain.sh": "true", "bin/own": "#!/bin/sh\n", "bin/crlf": "#!/bin/sh\r\n", "bin/bare": "true\n"}.WriteTo(t, t.TempDir())
	for _, name := range []string{"own", "crlf", "bare"} {
		testenv.Must(t, os.Chmod(filepath.Join(dir, "bin", name), 0o755))
	}
	return Command{Arguments: arguments, Dir: dir, Env: []string{"PATH=bin:" + os.Getenv("PATH"), "GIVEN=a b"}, Mark: "MARK=" + dir, StopTimeout: time.Minute}
}

func TestAHookGetsTheRunsStopSignal(t *testing.T) {
	ctx, stop := context.WithCancelCause(t.Context())
	command, cause := commandIn(t, shell("trap 'echo cleaned up; exit 0' TERM; echo ready; while :; do sleep 0.01; done")), errors.New("cancelled")
	var lines []string
	command.Print = func(line string) {
		lines = append(lines, line)
		stop(cause)
	}
	testenv.Equal(t, "the error", command.Run(ctx), cause)
	testenv.Contains(t, fmt.Sprint(lines), "cleaned up")
}

func TestWhatAKilledAgentsHookHasLeftEndsBeforeTheNextHookStarts(t *testing.T) {
	command := commandIn(t, shell("true"))
	orphan := exec.CommandContext(t.Context(), "sleep", "100")
	orphan.Env = []string{command.Mark}
	testenv.Must(t, orphan.Start())
	testenv.Must(t, command.Run(t.Context())) // a process that outlasted it would count as its own
	testenv.Contains(t, fmt.Sprint(orphan.Wait()), "killed")
}
