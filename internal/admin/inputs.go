package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/internal/text/redact"
)

// Input is agent.Input.
type Input struct{ Path, Why string }

// Inputs is agent.Agent.Inputs.
func Inputs(ctx context.Context, env *run.Environment, name string) ([]Input, error) {
	if err := names.CheckWorkspace(name); err != nil {
		return nil, err
	}
	w, redactor := env.Workspace(name, observe.Options{}), &redact.Redactor{}
	seen, stored, err := w.Reader.Read(ctx)
	if err = cmp.Or(err, seen.Observation.Problem); err != nil {
		return nil, err
	}
	var found pipeline.Explanation
	seen.Spec.Purpose.Mocks = true // nothing is planned with them
	err = withFetched(ctx, env, w, seen.Spec, quiet(redactor), func(scratch *pipeline.Pipeline, config pipeline.Configuration) (err error) {
		found, err = scratch.Explain(config)
		return err
	})
	if err != nil {
		return nil, redactedError{err, redactor.Text(err.Error())}
	}
	var inputs []Input
	switch lastRun := stored.Value().Facts().Scope; {
	case found.Whole != "":
		inputs = []Input{{"**", "the whole source counts: " + found.Whole}}
	case found.Remote && lastRun.Whole != "":
		inputs = []Input{{"**", "the whole source counted in the last run, which examined the remote modules: " + lastRun.Whole}}
	case found.Remote && lastRun.Digest == "":
		inputs = []Input{{"**", "the whole source counts until a run has examined the remote modules"}}
	}
	for _, each := range found.Paths {
		inputs = append(inputs, Input(each))
	}
	for i, input := range inputs {
		inputs[i] = Input{redactor.Text(input.Path), redactor.Text(input.Why)}
	}
	return inputs, nil
}

// quiet returns a console that shows nothing, and collects the secrets that it meets.
func quiet(redactor *redact.Redactor) pipeline.Console {
	return pipeline.Console{Log: pipeline.Quiet().Log, Redactor: redactor}
}

// withFetched calls use with a workspace's latest files, in a folder of their own.
func withFetched(ctx context.Context, env *run.Environment, w *run.Workspace, spec pipeline.Spec, console pipeline.Console,
	use func(*pipeline.Pipeline, pipeline.Configuration) error) (err error) {
	console.Redactor.Add(spec.Secrets()...)
	if err := spec.CheckEnv(); err != nil {
		return err
	}
	scratch, remove, err := pipeline.Scratch(env.Pipeline, w.Name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, remove()) }()
	limit := spec.Settings.Timeout
	fetching, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the fetch took more than %s: check the source's server, or raise timeout", limit))
	defer cancel()
	source, err := scratch.Resolve(fetching, spec)
	if err != nil {
		return err
	}
	config, err := scratch.Fetch(fetching, source, console)
	if err != nil {
		return err
	}
	return use(scratch, config)
}
