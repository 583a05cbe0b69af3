// Package relay stands in for the engine under Terragrunt. Terragrunt is given a link to this very program,
// which sees that name while it initialises, answers what it can from the files beside the link, and passes
// the one command that matters to the agent. So the agent runs the engine itself, and Terragrunt neither
// signals nor retries it. This package imports little, so that it initialises early.
package relay

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// The files of a relay's folder.
const (
	// Program is the link.
	Program = "tfagent-relay"
	// VersionFile holds the answer to -version.
	VersionFile = "version"
	// CommandFile holds the command that the agent waits for.
	CommandFile = "command"
	// UnitFile holds the unit's folder.
	UnitFile = "unit"
	// InitFile receives the Call of its init.
	InitFile = "init"
	// OutputsFolder has a folder under each other unit's path.
	OutputsFolder = "outputs"
	// OutputsFile, in such a folder, is the answer to `output -json`.
	OutputsFile = ".outputs.json"
	// OtherOutputs, if it exists, is that answer for all other units.
	OtherOutputs = "other-outputs.json"
	// CallFile receives the Call of the command.
	CallFile = "call"
	// CalledPipe then gets a byte.
	CalledPipe = "called"
	// AnswerPipe gives the engine's error, or nothing after a success, up to a NUL.
	AnswerPipe = "answer"
)

// Cache is the folder of a unit in which Terragrunt works.
const Cache = ".terragrunt-cache"

// Call is how Terragrunt would have started the engine.
type Call struct {
	Dir            string
	Arguments, Env []string
}

func (c Call) encode() []byte {
	fields := append([]string{c.Dir, strconv.Itoa(len(c.Arguments))}, c.Arguments...)
	return []byte(strings.Join(append(fields, c.Env...), "\x00"))
}

// ReadCall reads CallFile or InitFile.
func ReadCall(path string) (Call, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Call{}, err
	}
	fields := append(strings.Split(string(data), "\x00"), "")
	count, err := strconv.Atoi(fields[1])
	if err != nil || count < 1 || len(fields) < count+3 {
		return Call{}, errors.New("the relay's call is cut off")
	}
	return Call{fields[0], fields[2 : 2+count], fields[2+count : len(fields)-1]}, nil
}

func init() {
	if len(os.Args) < 2 || filepath.Base(os.Args[0]) != Program {
		return
	}
	dir, err := os.Getwd()
	if err == nil {
		err = folder(filepath.Dir(os.Args[0])).answer(Call{dir, os.Args[1:], os.Environ()})
	}
	if err != nil {
		_, _ = os.Stderr.WriteString("Error: " + err.Error() + "\n")
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

type folder string

func (f folder) path(names ...string) string {
	return filepath.Join(append([]string{string(f)}, names...)...)
}

func (f folder) text(name string) string {
	data, _ := os.ReadFile(f.path(name)) // the agent has written it
	return string(data)
}

func (f folder) answer(call Call) error {
	unit, _, _ := strings.Cut(call.Dir, "/"+Cache+"/")
	if resolved, err := filepath.EvalSymlinks(unit); err == nil {
		unit = resolved
	}
	switch command, isOurs := call.Arguments[0], unit == f.text(UnitFile); {
	case strings.TrimLeft(command, "-") == "version":
		_, err := os.Stdout.WriteString(f.text(VersionFile) + "\n")
		return err
	case command == "init" && isOurs:
		return os.WriteFile(f.path(InitFile), call.encode(), 0o600)
	case command == "init":
		return nil
	case command == "output" && !isOurs:
		return f.printOutputs(unit)
	case command == f.text(CommandFile) && isOurs:
		return f.pass(call)
	default:
		return errors.New("tfagent runs the engine itself, so neither Terragrunt nor its hooks can run `" + command + "` through it: give the hook the engine's own name")
	}
}

func (f folder) printOutputs(unit string) error {
	outputs, err := os.ReadFile(f.path(OutputsFolder, unit, OutputsFile))
	if err != nil {
		outputs, err = os.ReadFile(f.path(OtherOutputs))
	}
	if err != nil {
		return errors.New("no workspace is known to have the outputs of " + unit + ": name it under terragrunt.dependencies")
	}
	_, err = os.Stdout.Write(outputs)
	return err
}

// pass waits for the agent to run the command. It does so once, whatever Terragrunt's retry blocks say.
func (f folder) pass(call Call) error {
	file, err := os.OpenFile(f.path(CallFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return errors.New("the command is not repeated within a run")
	}
	_, err = file.Write(call.encode())
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	answers, err := os.Open(f.path(AnswerPipe))
	if err != nil {
		return err
	}
	if err := os.WriteFile(f.path(CalledPipe), []byte{1}, 0o600); err != nil {
		return err
	}
	answer, _ := io.ReadAll(answers) // without its end it is no answer
	switch failure, whole := strings.CutSuffix(string(answer), "\x00"); {
	case !whole:
		return errors.New("the run has ended without this command")
	case failure != "":
		return errors.New(failure)
	}
	return nil
}
