package admin

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/runner"
	"github.com/tfagent/tfagent/statestore"
)

// ExecOptions has the fields of agent.ExecOptions.
type ExecOptions struct {
	Arguments []string
	Reason    string
	Terminal  runner.Terminal
}

// execution is one command of the engine, under the workspace's Lease.
type execution struct {
	located
	env      *run.Environment
	session  *run.Session
	command  engineCommand
	options  ExecOptions
	redactor *redact.Redactor
}

// Exec is agent.Agent.Exec.
func Exec(ctx context.Context, env *run.Environment, name string, options ExecOptions) (status int, err error) {
	command, err := parseCommand(lifecycle.Name{Namespace: env.Namespace, Workspace: name}, options.Arguments)
	if err != nil {
		return 0, err
	}
	l, err := locate(ctx, env, name)
	if err != nil {
		return 0, err
	}
	e := execution{located: l, env: env, command: command, options: options, redactor: &redact.Redactor{}}
	if l.workspace.Leases.HoldFor("exec"); command.name == forceUnlock {
		return 0, e.forceUnlock(ctx)
	}
	err = l.workspace.WithLease(ctx, l.record, l.location, env.LockTimeout, func(s *run.Session) (err error) {
		e.session, e.seen, e.location = s, s.Seen, s.Location
		e.seen.Spec.Purpose.Command = command.name
		if err := cmp.Or(l.workspace.RecoverRecord(ctx, s), checkNotMoved(s.Record()), checkNothingUnsaved(s.Record(), command)); err != nil {
			return err
		}
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		defer context.AfterFunc(s.Lock.Safe(), func() { stop(context.Cause(s.Lock.Safe())) })()
		return e.withEngine(ctx, env, e.console(), func(scratch *pipeline.Pipeline, prepared pipeline.Prepared) (err error) {
			status, err = e.run(ctx, stop, scratch, prepared)
			return err
		})
	})
	if e.session != nil && slices.Contains(edits, command.name) {
		l.workspace.BackUp(ctx, e.seen, e.session.Record())
	}
	if err != nil {
		err = redactedError{err, e.redactor.Text(err.Error())}
	}
	return status, err
}

func (e execution) console() pipeline.Console {
	return pipeline.Console{Log: slog.New(logs.Redacting(e.workspace.Log.Handler(), e.redactor)), Redactor: e.redactor}
}

// redactedError is an error whose text may be shown.
type redactedError struct {
	error
	text string
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.error }

// checkNothingUnsaved refuses an edit while a pod may hold a newer state, which could then only become a snapshot.
func checkNothingUnsaved(record lifecycle.Record, command engineCommand) error {
	if slices.Contains(edits, command.name) && record.MayHaveUnsavedState() {
		return fmt.Errorf("the apply of run %d did not end well, and its pod may still hold a newer state: let the next run recover that first", record.Latest().Number)
	}
	return nil
}

// forceUnlock frees the Lease too, which stands for the lock of a Managed state.
func (e execution) forceUnlock(ctx context.Context) error {
	ids := e.command.operands()
	if len(ids) != 1 {
		return lifecycle.Fail(lifecycle.InvalidRequest, "force-unlock takes one lock ID: the status and `tfagent doctor` show it")
	}
	freed, err := e.unlock(ctx, e.env, ids[0], e.options.Reason)
	if err == nil {
		_, err = fmt.Fprintln(e.options.Terminal.Out, DescribeUnlock(freed))
	}
	return err
}

// DescribeUnlock says what Unlock has found.
func DescribeUnlock(freed bool) string {
	if freed {
		return "the lock is free now"
	}
	return "the lock was free already"
}

func (e execution) run(ctx context.Context, stop context.CancelCauseFunc, scratch *pipeline.Pipeline, prepared pipeline.Prepared) (int, error) {
	w, s := e.workspace, e.session
	wanted, err := state.Locate(w.Name, e.seen.Spec.Settings.State, prepared.Config.Backend(), prepared.Config.Source.Env)
	if err != nil {
		return 0, err
	} else if wanted != e.location {
		return 0, lifecycle.Fail(lifecycle.StateMoved, "the state was in %s, and the settings now point at %s: undo that change, or let a run say how to accept it", e.location, wanted)
	}
	console := e.console()
	access := state.Access{Name: w.Name, Location: e.location, Store: e.store(), Lock: s.Lock, Dir: prepared.Dir, RecordID: s.Record().ID(), Console: console}
	options := w.StateOptions(prepared.Config)
	options.Cause, options.Saving, options.Stop = statestore.Edited, s.CleanUp, stop
	options.Warn = func(err error) { console.Log.Warn("the state has no snapshot", "error", err) }
	backend := state.Open(access, options)
	if e.command.name == "console" { // a person may ask it for any file
		if err := scratch.Complete(ctx, prepared.Config.Source); err != nil {
			return 0, err
		}
	}
	reading, err := e.attach(ctx, backend, prepared)
	if err == nil {
		err = scratch.Provide(ctx, prepared, reading.Content.Providers())
	}
	if err == nil && (e.command.name == "import" || e.command.name == "console") { // the others evaluate nothing
		_, err = prepared.Build(ctx, console)
	}
	if err != nil {
		return 0, err
	}
	entry := signed(ctx, e.env, lifecycle.AuditStateEdit, e.redactor.Text(e.command.String()), e.redactor.Text(e.options.Reason), nil)
	entry.Revision, entry.Commit = prepared.Config.Inputs.Revision, prepared.Config.Inputs.Commit
	if slices.Contains(edits, e.command.name) {
		return e.edit(ctx, backend, prepared, reading, entry)
	}
	// It is filed first, since a console may stay open for long and be ended by a kill.
	entry.Action, entry.Result = lifecycle.AuditRead, "Started"
	if err := w.Announcer.Audit(ctx, entry); err != nil {
		return 0, err
	}
	return prepared.Exec(ctx, e.command.name, e.command.arguments, e.options.Terminal)
}

// attach gives the engine the state, if that is the one which the record knows.
func (e execution) attach(ctx context.Context, backend state.Backend, prepared pipeline.Prepared) (state.Reading, error) {
	vet := func(found lifecycle.State) error {
		adopted, err := e.session.Record().Vet(found, e.seen.Observation)
		if adopted {
			err = fmt.Errorf("the state in %s is still to be adopted: let a run do that first", found.Location)
		}
		return state.Advise(ctx, err, e.store(), e.workspace.Name)
	}
	found, known, err := backend.Load(ctx)
	if err == nil && known {
		err = cmp.Or(vet(found), state.CheckStray(prepared.Config, found, e.workspace.Name))
	}
	if err != nil {
		return state.Reading{}, err
	}
	reading, err := backend.Attach(ctx, prepared)
	if err == nil && !known {
		err = vet(reading.State)
	}
	return reading, err
}

func (e execution) edit(ctx context.Context, backend state.Backend, prepared pipeline.Prepared, before state.Reading, entry lifecycle.AuditEntry) (status int, err error) {
	s, record := e.session, e.session.Record()
	if !before.State.Exists && e.command.name != "import" {
		return 0, fmt.Errorf("no state is stored in %s, so there is nothing to edit", e.location)
	}
	if err := e.snapshot(ctx, prepared, before); err != nil {
		return 0, fmt.Errorf("nothing was changed, since no snapshot could be taken: %w", err)
	}
	if err := s.Publish(ctx, record.BeginEdit(entry, e.location, time.Now().UTC())); err != nil {
		return 0, err
	}
	var execErr error
	if _, err = backend.Fence(ctx, prepared); err == nil {
		err = backend.Track(prepared, func(func()) {
			status, execErr = prepared.Exec(ctx, e.command.name, e.command.arguments, e.options.Terminal)
		})
	}
	if err != nil { // the record says that the state may have been edited
		return status, err
	}
	after, err := backend.Reread(s.CleanUp, prepared)
	if err != nil {
		return status, err
	}
	changed, result := &after.State, succeeded
	if after.State.Digest == before.State.Digest && after.State.Content == before.State.Content {
		changed = nil
	}
	if status != 0 || execErr != nil {
		result = failed
	}
	return status, cmp.Or(s.Publish(s.CleanUp, s.Record().EndEdit(record, changed, result)), execErr)
}

// snapshot keeps the state as it is stored. Only the engine can read a Configured state, and it decrypts it.
func (e execution) snapshot(ctx context.Context, prepared pipeline.Prepared, reading state.Reading) (err error) {
	data := reading.JSON
	switch {
	case !reading.State.Exists:
		return nil
	case e.location.Managed():
		data, err = os.ReadFile(prepared.Runner.StatePath())
	case prepared.Encrypts():
		e.workspace.Log.Warn("no snapshot is taken, since it would not be encrypted: the backend's own versions are the only way back")
		return nil
	}
	if err == nil {
		_, err = e.store().Snapshot(ctx, data, statestore.Replaced)
	}
	return cmp.Or(err, e.session.Lock.Prune(ctx, int(e.seen.Spec.Settings.State.HistoryLimit)+1))
}
