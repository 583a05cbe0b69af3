package run

import (
	"bytes"
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/gate"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/pipeline/workdir"
	"github.com/tfagent/tfagent/internal/report"
	"github.com/tfagent/tfagent/internal/report/explain"
	"github.com/tfagent/tfagent/internal/state"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/system/clock"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
)

// Mode says which run a pass may make.
type Mode int

// The modes.
const (
	// WhenDue makes the run that is due, if the Lease is free.
	WhenDue Mode = iota
	// Dispatched makes the run that is due, and waits for the Lease.
	Dispatched
	// Commanded makes a run whether or not one is due, and waits for the Lease.
	Commanded
	// Engineless leaves any run that needs an engine to a later pass.
	Engineless
)

// Pass describes one pass.
type Pass struct {
	Mode Mode
	// Seen and Record were read before. They say where the Lease is, and Seen has what a server's polls have found.
	Seen      observe.Workspace
	Record    lifecycle.Record
	Namespace gate.Namespace
}

// Result is where a pass has left the workspace.
type Result struct {
	Record lifecycle.Record
	// Seen is the workspace as it was read under the Lease.
	Seen observe.Workspace
	// Status is the record's view, unless the end of a run could not be recorded.
	Status lifecycle.Status
	// Resolved is when a run asked the source for the revision that the record has, or zero.
	Resolved time.Time
	// Overtaken reports that another agent had written the record since the caller read it.
	Overtaken bool
}

// maxReplans is how often one command plans again for changes that arrive while it plans.
const maxReplans = 3

// Once makes a pass for a process that then exits. Whatever goes wrong is in the status that it returns.
func (w *Workspace) Once(ctx context.Context, mode Mode) lifecycle.Status {
	if err := names.CheckWorkspace(w.Name.Workspace); err != nil {
		return lifecycle.Status{}.With(w.Announcer.GiveUp(ctx, lifecycle.Record{}, nil, lifecycle.Invalid(err)))
	}
	// With no right to watch, this is how the run sees a cancel.
	defer clock.Every(ctx, time.Second, func(context.Context) { w.Interrupter.Notice() })()
	var probing sync.WaitGroup
	defer probing.Wait()
	late, cancel := clock.Outlive(ctx, w.env.Pipeline.StopTimeout)
	defer cancel()
	for replans := 0; ; replans++ {
		seen, stored, err := w.Reader.Read(ctx)
		w.Announcer.Observed(seen)
		if err != nil {
			return lifecycle.Status{}.With(w.Announcer.GiveUp(ctx, lifecycle.Record{}, nil, err))
		}
		probing.Go(func() { w.env.Pipeline.Installer.Probe(ctx, seen.Spec.Settings.Engine.Name) }) // while the Lease is being taken
		result, err := w.Pass(ctx, Pass{Mode: mode, Seen: seen, Record: stored.Value(), Namespace: w.Reader.Namespace(w.env.Rollout)})
		if err != nil {
			return lifecycle.Status{}.With(w.Announcer.GiveUp(ctx, stored.Value(), seen.Observation.Problem, err))
		}
		if result.Status.Reason != lifecycle.Superseded || replans == maxReplans || ctx.Err() != nil {
			w.BackUp(late, result.Seen, result.Record)
			return result.Status
		}
		mode = Dispatched
	}
}

// Pass takes the Lease and does what is due: the annotations that need no engine, and at most one
// run. An error means that nothing could be recorded.
func (w *Workspace) Pass(ctx context.Context, pass Pass) (result Result, err error) {
	problem := pass.Seen.Observation.Problem
	if pass.Seen.Observation.Deleted && pass.Record.Latest().Number == 0 {
		return result, problem // a mistyped name should leave nothing behind
	}
	if err := w.ensureConfigMap(ctx, pass.Seen); err != nil {
		return result, err
	}
	var patience time.Duration
	if (pass.Mode == Commanded || pass.Mode == Dispatched) && problem == nil {
		patience = w.env.LockTimeout
	}
	err = w.WithLease(ctx, pass.Record, w.firstLocation(ctx, pass), patience, func(s *Session) (err error) {
		w.Announcer.Observed(s.Seen)
		overtaken := s.Record().Writer() != pass.Record.Writer()
		if err := w.RecoverRecord(ctx, s); err != nil {
			return err
		}
		result, err = w.decide(ctx, s, pass)
		result.Seen, result.Overtaken = s.Seen, overtaken
		return err
	})
	return result, err
}

// ensureConfigMap gives a workspace that lives in --dir a ConfigMap to carry its annotations.
func (w *Workspace) ensureConfigMap(ctx context.Context, seen observe.Workspace) error {
	if seen.ConfigMap != nil || seen.Observation.Deleted {
		return nil
	}
	_, err := w.env.Client.ConfigMaps(w.Name.Namespace).Write(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.Name.Workspace}})
	if kube.Raced(err) {
		return nil
	}
	return err
}

// firstLocation says whose Lease to take until the record has a location. A remote source is not
// fetched for that, since no status could show the wait: the run moves on if its backend block names
// another. Any error here comes again under the Lease, and is recorded then.
func (w *Workspace) firstLocation(ctx context.Context, pass Pass) lifecycle.Location {
	if pass.Record.State().Location != (lifecycle.Location{}) || pass.Mode == Engineless || !pass.Seen.NeedsEngine() {
		return unknownLocation
	}
	location, err := state.Locate(w.Name, pass.Seen.Spec.Settings.State, tfconfig.Backend{}, nil)
	if pass.Seen.Observation.Source == "" {
		location, err = w.Locate(ctx, pass.Seen, pass.Record)
	}
	if err != nil {
		return unknownLocation
	}
	return location
}

// Locate fetches the configuration, and works out where it and the settings put the state.
func (w *Workspace) Locate(ctx context.Context, seen observe.Workspace, record lifecycle.Record) (lifecycle.Location, error) {
	if problem := seen.Observation.Problem; problem != nil {
		return lifecycle.Location{}, problem
	}
	settings := seen.Spec.Settings
	ctx, cancel := context.WithTimeout(ctx, settings.Timeout)
	defer cancel()
	if _, err := w.Pipeline.Open(record.ID()); err != nil {
		return lifecycle.Location{}, err
	}
	defer func() { _ = w.Pipeline.Tidy(settings.Source.Path) }() // a run would report the failure
	location, err := w.locateAt(ctx, seen.Spec, "")
	if applied := record.Facts().AppliedRevision; pipeline.Vanished(err) && applied != "" { // its folder may have moved
		if earlier, earlierErr := w.locateAt(ctx, seen.Spec, applied); earlierErr == nil {
			return earlier, nil
		}
	}
	return location, err
}

func (w *Workspace) locateAt(ctx context.Context, spec pipeline.Spec, revision string) (lifecycle.Location, error) {
	source, err := w.Pipeline.ResolveAt(ctx, spec, revision)
	if err != nil {
		return lifecycle.Location{}, err
	}
	backend, err := w.Pipeline.Backend(ctx, source)
	if err != nil {
		return lifecycle.Location{}, err
	}
	return state.Locate(w.Name, spec.Settings.State, backend, source.Env)
}

func (w *Workspace) decide(ctx context.Context, s *Session, pass Pass) (Result, error) {
	seen, err := w.complete(ctx, s, pass)
	if err != nil {
		return Result{}, err
	}
	s.Seen.Observation = seen
	record, decision := s.Record().Decide(seen, now(), pass.Mode == Commanded)
	if err := w.keepConfigMap(ctx, s, record); err != nil {
		return Result{}, err
	}
	if decision.Save {
		if err := w.recordDecision(ctx, s, record, decision); err != nil {
			return Result{}, err
		}
	}
	if decision.Run != nil && (pass.Mode != Engineless || !s.Seen.NeedsEngine()) {
		return w.run(ctx, s, record, *decision.Run, pass.Namespace)
	}
	result := Result{Record: s.Record(), Status: s.Record().Status()}
	if decision.Run != nil { // the status may say why that run has not started
		return result, nil
	}
	if pass.Mode == Commanded && !decision.Save {
		w.Log.Info(result.Status.Outcome().String())
	}
	if err := s.status.Save(ctx, result.Status); err != nil || pass.Mode != Commanded {
		return result, err
	}
	return result, w.Outputs.ServeStored(ctx, result.Record, w.Log)
}

// keepConfigMap stores what a destroy after a deletion needs, before the record that counts on it. Any pass
// stores it again if it has been lost.
func (w *Workspace) keepConfigMap(ctx context.Context, s *Session, record lifecycle.Record) error {
	was, is := s.Record().KeptFiles(), record.KeptFiles()
	switch {
	case is == "" && was != "":
		return w.Store.Keep(ctx, nil)
	case is == "" || s.Seen.ConfigMap == nil || !s.Seen.HasSettings:
		return nil
	}
	keys := observe.ConfigMapData(s.Seen.ConfigMap)
	if kept, err := w.Store.Kept(ctx); err != nil || kept != nil && maps.EqualFunc(kept, keys, bytes.Equal) {
		return err
	}
	return w.Store.Keep(ctx, keys)
}

func now() time.Time { return time.Now().UTC() }

// Traces finds, for a blank record, the snapshots and the unsaved state that show it to be a lost one.
func (w *Workspace) Traces(ctx context.Context, record lifecycle.Record) (traces lifecycle.Traces, err error) {
	if !record.Blank() {
		return traces, nil
	}
	snapshots, err := w.Leases.Snapshots().Snapshots(ctx)
	return lifecycle.Traces{StateStored: len(snapshots) > 0, Copy: workdir.Orphan(w.env.Pipeline.WorkDir, w.Name.Namespace, w.Name.Workspace)}, err
}

// RecoverRecord rebuilds a record that anything else shows to be lost.
func (w *Workspace) RecoverRecord(ctx context.Context, s *Session) error {
	traces, err := w.Traces(ctx, s.Record())
	if err != nil {
		return err
	}
	traces.Status, traces.StateStored = s.status.Value(), traces.StateStored || s.Lock.Marked()
	record, wasLost := s.Record().Recover(traces, s.Seen.Observation, now())
	if !wasLost {
		return nil
	}
	w.Log.Warn("the workspace's record is missing or out of date, so its annotations count as used and its next changes await approval")
	return s.Publish(ctx, record)
}

// complete adds to the observation the triggers that take more than the ConfigMap and the record to see.
func (w *Workspace) complete(ctx context.Context, s *Session, pass Pass) (seen lifecycle.Observation, err error) {
	seen, record := s.Seen.Observation, s.Record()
	seen.AwaitsStart = s.status.Value().AwaitsStart()
	seen.MemoryOfCrash = w.memoryOfCrash(ctx, record, s.status.Value())
	seen.Final = pass.Seen.Observation.Final
	if record.AsksDecision(seen) && seen.Annotations[lifecycle.ApprovedBy] != "" {
		if seen.Verified, err = w.Reader.NamesAreVerified(ctx); err != nil {
			return seen, err
		}
	}
	if seen.Likeness, err = (gate.Turn{Namespace: pass.Namespace, Seen: seen, Record: record}).Likeness(ctx); err != nil {
		return seen, err
	}
	// If another agent has run since, it may have seen a newer revision than this server's poll.
	if polled := pass.Seen.Observation; record.Writer() == pass.Record.Writer() && polled.Source == seen.Source {
		seen.Observed.Revision, seen.Poll = polled.Observed.Revision, polled.Poll
	}
	if _, decision := record.Decide(seen, now(), pass.Mode == Commanded); decision.Run != nil {
		return seen, nil
	}
	if pass.Mode == Dispatched && seen.Problem == nil && seen.Source != "" && !seen.Reassigned && !seen.Kept {
		seen.Observed.Revision, err = pipeline.Poll(ctx, w.env.Pipeline, s.Seen.Spec)
		seen.Poll.Failed = err != nil
		if scope, may := record.ToCompare(seen); may {
			seen.Poll.Inputs, _ = pipeline.Compare(ctx, w.env.Pipeline, s.Seen.Spec, seen.Observed.Revision, scope) // the run reports a failure
		}
	}
	seen, _, err = gate.Turn{Namespace: pass.Namespace, Seen: seen, Upstream: s.Seen.Upstream, Record: record, Now: now()}.Release(ctx)
	return seen, err
}

// recordDecision stores what was decided without a run, and tells of it.
func (w *Workspace) recordDecision(ctx context.Context, s *Session, record lifecycle.Record, decision lifecycle.Decision) error {
	before := s.Record()
	if err := s.Publish(ctx, record); err != nil {
		return err
	}
	if decision.PassedOver {
		w.Log.Info("the new revision changes none of the workspace's inputs, so it starts no run", "revision", record.Facts().Observed.Revision)
	}
	dropUnused(ctx, w, before, record)
	was, is := before.Status().Outcome(), explain.Tidy(record.Status().Outcome(), &redact.Redactor{})
	changed := is.Phase != was.Phase && is.Phase != "" || is.Phase == lifecycle.Failed && is.Reason != was.Reason && is.Reason != lifecycle.PlanStale
	if decision.Answered || changed {
		w.Log.Info(is.String())
		w.Announcer.tell(ctx, report.News{Outcome: is, Changed: changed, Asked: true, Record: record})
	}
	return nil
}

// dropUnused deletes the blobs that a record no longer refers to.
func dropUnused(ctx context.Context, w *Workspace, before, after lifecycle.Record) {
	_, hadPlan := before.Plan()
	_, hasPlan := after.Plan()
	for key, unused := range map[store.Key]bool{
		store.Plan: hadPlan && !hasPlan,
		store.Diff: before.Facts().Diff != lifecycle.Blob{} && after.Facts().Diff == lifecycle.Blob{},
	} {
		if !unused {
			continue
		}
		if err := w.Store.Delete(ctx, key); err != nil {
			w.Log.Warn("could not delete what is no longer needed", "error", err)
		}
	}
}
