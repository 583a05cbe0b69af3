// Package admin is what an operator does by hand: check a workspace, read or edit its state, and rename or forget it.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/report/explain"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/internal/text/redact"
)

// Finding has the fields of agent.Finding.
type Finding struct{ Check, Result, Reason, Message string }

func sound(format string, args ...any) Finding {
	return Finding{Result: "OK", Message: fmt.Sprintf(format, args...)}
}

func doubtful(reason lifecycle.Reason, format string, args ...any) Finding {
	return Finding{Result: "Warning", Reason: string(reason), Message: fmt.Sprintf(format, args...)}
}

func skipped(why string) Finding { return Finding{Result: "Skipped", Message: why} }

// doctor checks one workspace. Each check leaves what it has read for the later ones, nil if it could not.
type doctor struct {
	env       *run.Environment
	workspace *run.Workspace
	// account is the service account whose rights are checked, or zero for the caller's own.
	account  kube.Account
	redactor *redact.Redactor

	seen     *observe.Workspace
	record   lifecycle.Record
	config   *pipeline.Configuration
	location lifecycle.Location
}

// Doctor is agent.Agent.Doctor.
func Doctor(ctx context.Context, env *run.Environment, name, serviceAccount string) ([]Finding, error) {
	if err := names.CheckWorkspace(name); err != nil {
		return nil, err
	}
	d := &doctor{env: env, workspace: env.Workspace(name, observe.Options{}), redactor: &redact.Redactor{}}
	if serviceAccount != "" {
		d.account = kube.Account{Namespace: env.Namespace, Name: serviceAccount}
	}
	var findings []Finding
	var failures []error
	for _, check := range []struct {
		name   string
		reason lifecycle.Reason
		do     func(context.Context) (Finding, error)
	}{
		{"settings", lifecycle.InternalError, d.checkSettings},
		{"source", lifecycle.FetchFailed, d.checkSource},
		{"engine", lifecycle.InstallFailed, d.checkEngine},
		{"state", lifecycle.InternalError, d.checkState},
		{"lease", lifecycle.InternalError, d.checkLease},
		{"rights", lifecycle.Forbidden, d.checkRights},
		{"last run", lifecycle.InternalError, d.checkLastRun},
		{"backups", lifecycle.BackupFailed, d.checkBackups},
		{"previews", lifecycle.Forbidden, d.checkPreviewAccount},
		{"pull requests", lifecycle.ForgeFailed, d.checkPullRequests},
	} {
		found, err := check.do(ctx)
		if err == nil && found == (Finding{}) { // it is of a feature that the workspace does not use
			continue
		}
		if ctx.Err() != nil {
			return findings, context.Cause(ctx)
		}
		if err != nil {
			found = Finding{Result: "Failed", Reason: string(cmp.Or(explain.Reason(err), check.reason)), Message: err.Error()}
		}
		found.Check = check.name
		found.Message = explain.Tidy(lifecycle.Outcome{Reason: lifecycle.Reason(found.Reason), Message: found.Message}, d.redactor).Message
		if findings = append(findings, found); err != nil {
			failures = append(failures, errors.New(found.Message))
		}
	}
	return findings, errors.Join(failures...)
}

func (d *doctor) checkSettings(ctx context.Context) (Finding, error) {
	seen, stored, err := d.workspace.Reader.Read(ctx)
	if err != nil {
		return Finding{}, err
	}
	d.seen, d.record = &seen, stored.Value()
	d.redactor.Add(seen.Spec.Secrets()...)
	if err := cmp.Or(seen.Observation.Problem, d.checkOwnedNames(ctx)); err != nil {
		return Finding{}, err
	}
	if seen.Observation.Suspend {
		return doubtful("", "the workspace is suspended: to resume, remove `suspend` from the settings and the annotation %s", lifecycle.Suspend), nil
	}
	if missing := seen.Upstream.Missing; missing != "" {
		return doubtful(lifecycle.DependencyNotReady, "%s", missing), nil
	}
	return sound("they are valid, with applyPolicy %s, and all that they refer to exists", seen.Spec.Settings.ApplyPolicy), nil
}

// checkOwnedNames finds objects of other people's where a run would write.
func (d *doctor) checkOwnedNames(ctx context.Context) error {
	name, wanted := d.workspace.Name, d.seen.Spec.Settings.Outputs
	_, err := d.workspace.Store.ReadStatus(ctx)
	if err == nil && wanted.ConfigMapName != "" {
		_, err = d.env.Client.ConfigMaps(name.Namespace).FindOwned(ctx, wanted.ConfigMapName, name.Workspace)
	}
	if err == nil && wanted.SecretName != "" {
		_, err = d.env.Client.Secrets(name.Namespace).FindOwned(ctx, wanted.SecretName, name.Workspace)
	}
	return err
}

func (d *doctor) hasSettings() bool { return d.seen != nil && d.seen.Observation.Problem == nil }

func (d *doctor) checkSource(ctx context.Context) (Finding, error) {
	if !d.hasSettings() {
		return skipped("it needs the settings"), nil
	}
	var missing []string
	err := withFetched(ctx, d.env, d.workspace, d.seen.Spec, quiet(d.redactor), func(scratch *pipeline.Pipeline, config pipeline.Configuration) error {
		d.config, missing = &config, scratch.MissingHooks(config)
		return nil
	})
	if err != nil {
		return Finding{}, err
	} else if len(missing) > 0 {
		return doubtful(lifecycle.HookFailed, "%s", strings.Join(missing, "; ")), nil
	}
	if revision := d.config.Source.Revision; revision != "" {
		return sound("revision %s has a root module that can be read", revision), nil
	}
	return sound("the root module can be read"), nil
}

func (d *doctor) checkEngine(ctx context.Context) (Finding, error) {
	if !d.hasSettings() || d.config == nil && d.seen.Spec.Settings.Engine.Version == "" {
		return skipped("it needs engine.version, or the source's required_version"), nil
	}
	wanted := d.seen.Spec.Settings.Engine
	if d.config != nil {
		wanted.Version = d.config.Constraint()
	}
	engine, err := d.env.Pipeline.Installer.Find(ctx, wanted.Name, wanted.Version)
	switch {
	case err != nil && engine.Version != "": // a mirror of one version needs no index
		return doubtful(lifecycle.InstallFailed, "%v", err), nil
	case err != nil:
		return Finding{}, err
	case engine.Path == "":
		return sound("%s is released, and the next run downloads it", engine), nil
	}
	return sound("%s is at %s", engine, engine.Path), nil
}

// checkLastRun warns of what the other checks may have found already. It fails for what only the
// status knows: a Job or a quota that lets no run be recorded.
func (d *doctor) checkLastRun(ctx context.Context) (Finding, error) {
	if d.seen == nil {
		return skipped("the record cannot be read"), nil
	}
	shown, _ := d.workspace.Store.ReadStatus(ctx) // checkSettings has reported any error
	name, last, ended := d.workspace.Name, d.record.Latest(), d.record.Status().Outcome()
	switch {
	case shown.Reason == lifecycle.JobFailed || shown.Reason == lifecycle.QuotaExceeded && shown.Outcome() != ended:
		return Finding{}, lifecycle.Fail(shown.Reason, "%s", shown.Message)
	case shown.AwaitsStart() && shown.Reason != lifecycle.Locked:
		return doubtful(shown.Reason, "%s", shown.Message), nil
	case shown.Number() > last.Number:
		return doubtful(lifecycle.RecordLost, "the status knows of run %d and the record does not: the next run rebuilds it, and its changes await approval", shown.Number()), nil
	case last.Number == 0:
		return sound("there has been none: if no agent has it yet, %s", names.HowToStart(name.Namespace, name.Workspace)), nil
	case d.record.Unfinished():
		return doubtful("", "run %d has not ended: follow it with `tfagent logs %s -f -n %s`; if its pod is gone, the next run takes over",
			last.Number, name.Workspace, name.Namespace), nil
	case ended.Phase == lifecycle.Failed:
		return doubtful(ended.Reason, "run %d failed: %s", last.Number, ended.Message), nil
	case d.mayHideOOMKill(ctx):
		return doubtful("", "run %d left it %s; a recent run was cut off, and with `get` on `pods` the agent could tell whether it ran out of memory", last.Number, ended), nil
	case ended.Warns():
		return doubtful("", "run %d left it %s", last.Number, ended), nil
	}
	return sound("run %d left it %s", last.Number, ended), nil
}
