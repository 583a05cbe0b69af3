package terragrunt

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/engine/cliargs"
	"github.com/tfagent/tfagent/internal/engine/relay"
	"github.com/tfagent/tfagent/internal/pipeline/hook"
	"github.com/tfagent/tfagent/internal/system/proc"
	"github.com/tfagent/tfagent/internal/text/logs"
)

// Session is a Terragrunt that has prepared its unit and run its before hooks, and waits for the engine.
type Session struct {
	// Command is what Start was given.
	Command []string
	// Top is the folder that the module's source was copied or fetched into, and Root the root module within it. Both start at the Tool's Tree.
	Top, Root string
	// Env is the engine's, with the inputs as TF_VAR_* and the arguments as TF_CLI_ARGS_*.
	Env []string

	mark    string
	answers *os.File
	stop    context.CancelFunc
	ended   chan error
}

// Start has Terragrunt run a command of the engine, up to where it would start that. The Session ends with ctx.
func (t Tool) Start(ctx context.Context, command ...string) (_ *Session, err error) {
	if err := t.equip(command[0]); err != nil {
		return nil, err
	}
	called, err := t.openPipe(relay.CalledPipe)
	if err != nil {
		return nil, err
	}
	defer called.Close()
	s := &Session{Command: command, mark: t.mark(), ended: make(chan error, 1)}
	if s.answers, err = t.openPipe(relay.AnswerPipe); err != nil {
		return nil, err
	}
	ctx, s.stop = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = s.answers.Close() }) // or Terragrunt would wait for the relay
	go func() {
		s.ended <- t.run(ctx, nil, append([]string{"run", "--"}, command...)...)
		_, _ = called.Write([]byte{0}) // unless it is closed, since the relay has called
	}()
	signal := make([]byte, 1)
	if _, err = called.Read(signal); err == nil && signal[0] == 0 {
		s.stop()
		return nil, cmp.Or(<-s.ended, error(&Error{"Terragrunt has ended without running " + command[0] + ": remove any exclude block that holds for the unit, or delete the workspace"}))
	}
	if err == nil {
		err = s.take(t)
	}
	if err != nil {
		s.Abort()
		return nil, err
	}
	return s, nil
}

func (t Tool) openPipe(name string) (*os.File, error) {
	path := filepath.Join(t.Private, name)
	if err := proc.MakePipe(path); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

// take reads the relay's call.
func (s *Session) take(t Tool) error {
	call, err := relay.ReadCall(filepath.Join(t.Private, relay.CallFile))
	if err != nil {
		return err
	}
	s.Root = t.fromTop(call.Dir)
	cache := filepath.ToSlash(filepath.Join(t.Unit, relay.Cache)) + "/"
	inner, isCached := strings.CutPrefix(s.Root+"/", cache)
	const depth = 2 // Terragrunt's digests of the unit's path and of the source
	if folders := strings.Split(inner, "/"); isCached && len(folders) > depth {
		s.Top = cache + strings.Join(folders[:depth], "/")
	} else {
		return &Error{"Terragrunt works in " + call.Dir + ", outside the unit's " + relay.Cache + ": remove download_dir"}
	}
	s.Env = slices.DeleteFunc(call.Env, func(entry string) bool {
		return strings.HasPrefix(entry, "TG_") || strings.HasPrefix(entry, "TFAGENT_")
	})
	s.addFlags(call.Arguments[0], slices.DeleteFunc(call.Arguments[1:], func(argument string) bool { return slices.Contains(s.Command[1:], argument) }))
	initialised, err := relay.ReadCall(filepath.Join(t.Private, relay.InitFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err == nil {
		s.addFlags("init", initialised.Arguments[1:])
	}
	return err
}

func (s *Session) addFlags(command string, arguments []string) {
	if command == "destroy" { // the engine applies a saved plan for that
		command = "apply"
	}
	variable := cliargs.Variable(command)
	if added := cliargs.OfWords(arguments).Without("no-color", "input", "auto-approve"); len(added) > 0 {
		s.Env = append(s.Env, variable+"="+append(cliargs.In(s.Env, variable), added...).String())
	}
}

// Finish tells Terragrunt how the engine has ended, and waits for its after and error hooks. failure is
// the engine's error, or empty. After a failure, what Terragrunt says of it is no news.
func (s *Session) Finish(failure string) error {
	s.answer(failure)
	err := <-s.ended
	if s.stop(); failure != "" {
		return nil
	}
	return err
}

// Dismiss lets a Terragrunt that has no hook to run end while the engine works. Finish then only waits for it.
func (s *Session) Dismiss() { s.answer("") }

func (s *Session) answer(failure string) {
	const fitsThePipe = 4000
	_, _ = s.answers.WriteString(logs.Shorten(strings.ReplaceAll(failure, "\x00", ""), fitsThePipe) + "\x00") // if it is closed, it has its answer or the context has ended
	_ = s.answers.Close()
}

// Abort ends Terragrunt before it can run another hook, and waits for that.
func (s *Session) Abort() {
	hook.KillMarked(s.mark)
	s.stop()
	<-s.ended
}
