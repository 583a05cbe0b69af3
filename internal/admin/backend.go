package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/runner"
)

// withEngine calls use with an engine that is initialised in a folder of its own.
// It takes this process's credentials, with the workspace's env on top. console gets the output of a wrapper's hooks.
func (l located) withEngine(ctx context.Context, env *run.Environment, console pipeline.Console, use func(*pipeline.Pipeline, pipeline.Prepared) error) error {
	if problem := l.seen.Observation.Problem; problem != nil {
		return problem
	}
	former, err := l.workspace.Store.Secrets(ctx)
	if err != nil {
		return err
	}
	console.Redactor.Add(former...)
	return withFetched(ctx, env, l.workspace, l.seen.Spec, console, func(scratch *pipeline.Pipeline, config pipeline.Configuration) (err error) {
		with := pipeline.Preparation{Location: l.location, Console: quiet(console.Redactor)}
		if with.Engine, err = scratch.Install(ctx, config, "", with.Console.Log); err != nil {
			return err
		}
		if with.Pins, err = l.workspace.Store.Pins(ctx); err != nil {
			return err
		}
		prepared, err := scratch.Prepare(ctx, config, with)
		if err != nil {
			return err
		}
		return use(scratch, prepared)
	})
}

// unlockBackend frees the lock of a Configured backend if id holds it. It holds the Lease meanwhile, so
// the lock cannot be that of a run which is still alive.
func (l located) unlockBackend(ctx context.Context, env *run.Environment, id string) (freed bool, err error) {
	redactor := &redact.Redactor{}
	err = l.workspace.WithLease(ctx, l.record, l.location, env.LockTimeout, func(*run.Session) error {
		return l.withEngine(ctx, env, quiet(redactor), func(_ *pipeline.Pipeline, prepared pipeline.Prepared) error {
			err := prepared.Runner.ProbeLock(ctx)
			switch lock, held := runner.HeldLock(err); {
			case !held:
				return err
			case lock.ID != "" && lock.ID != id:
				return fmt.Errorf("nothing was unlocked, since that is not the holder's ID: %s", state.DescribeLock(lock, l.location))
			}
			if err := prepared.Runner.ForceUnlock(ctx, id); err != nil {
				return err
			}
			// Some backends report success and leave the lock to its holder's connection.
			err = prepared.Runner.ProbeLock(ctx)
			freed = err == nil
			return err
		})
	})
	if _, fromEngine := errors.AsType[*runner.Error](err); fromEngine {
		err = fmt.Errorf("the engine could not unlock %s from here: %s; if it lacks credentials, run this in the agent's pod", l.location, redactor.Text(err.Error()))
	}
	return freed, err
}

// checkConfigured reads a Configured state through the engine, and tries its lock unless a run is under way.
func (d *doctor) checkConfigured(ctx context.Context) (Finding, error) {
	w := d.workspace
	if d.config == nil || d.record.State().Location != d.location { // init could create a workspace in the backend
		return skipped(fmt.Sprintf("it is in %s, which no run has reached yet", d.location)), nil
	}
	holder, err := w.Leases.Store(d.location).Holder(ctx)
	if err != nil {
		return Finding{}, err
	}
	var reading state.Reading
	err = located{w, *d.seen, d.record, d.location}.withEngine(ctx, d.env, quiet(d.redactor), func(_ *pipeline.Pipeline, prepared pipeline.Prepared) (err error) {
		if reading, err = state.OpenReadOnly(d.location, nil).Attach(ctx, prepared); err != nil || holder != nil {
			return err
		}
		return prepared.Runner.ProbeLock(ctx)
	})
	if _, held := runner.HeldLock(err); held {
		return Finding{}, state.AdviseOnLock(err, d.location, w.Name)
	} else if err != nil {
		return doubtful(lifecycle.InitFailed, "%s cannot be read from here, as when only the agent's pod has its credentials: %v", d.location, err), nil
	}
	return d.judge(ctx, reading.State)
}
