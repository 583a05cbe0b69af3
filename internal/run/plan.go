package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tfagent/tfagent/internal/gate"
	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/workspace"
)

// plan makes or reads the plan, and asks the gates. Unless they all allow it, that concludes the run.
func (r *run) plan(ctx context.Context, ready ready) (plan pipeline.Plan, err error) {
	err = r.step(ctx, "plan", lifecycle.PlanFailed, func() (_ []any, err error) {
		plan, err = r.makePlan(ctx, ready)
		ready.secrets.note([]byte(plan.Text))
		r.storeSecrets(ctx, ready.secrets)
		r.noteWarnings(plan.Warnings)
		r.noteWarnings(plan.Reports.Ignored())
		switch {
		case err != nil:
		case plan.HasChanges:
			err = r.judge(ctx, ready.prepared, plan)
		default:
			err = r.takeEmptyPlan(ctx, ready, plan)
		}
		return []any{"changes", plan.Summary.Counts.Describe()}, err
	})
	// The JSON plan can be as large as the state, and the apply does not need it.
	return pipeline.Plan{Summary: plan.Summary, Operation: plan.Operation}, err
}

func (r *run) takeEmptyPlan(ctx context.Context, ready ready, plan pipeline.Plan) error {
	if ready.prepared.HasChecks() && r.machine.OwesChecks() {
		if err := r.check(ctx, ready, ready.outputs); err != nil {
			return err
		}
	}
	if r.machine.NoChanges(now()); len(plan.Warnings)+len(plan.Reports) == 0 {
		return nil
	}
	return r.show(ctx, ready.prepared, plan)
}

func (r *run) makePlan(ctx context.Context, ready ready) (pipeline.Plan, error) {
	record, settings := r.machine.Record(), r.session.Seen.Spec.Settings
	oneOff, _ := record.OneOff()
	operation := pipeline.Operation{Destroy: record.Destroying(), RefreshOnly: oneOff.RefreshOnly, Targets: oneOff.Targets, Replace: oneOff.Replace}
	plan, err := ready.prepared.PlanRecovering(ctx, ready.backend, operation, pipeline.Loss{Entries: record.Lost(), Stored: ready.ids})
	if err == nil {
		r.tellOfImports(plan)
	}
	if err != nil || !plan.HasChanges {
		return plan, err
	}
	// A plain plan that is applied at once needs nothing that its text does not say.
	_, hasSaved := record.Plan()
	mayHaveDrifted := ready.prepared.Config.Inputs.Digest == record.Facts().SyncedInputs || record.Latest().Trigger == lifecycle.BySchedule
	mayBeSaved := hasSaved || settings.OverridePolicy == workspace.Allow
	if plan.Plain && !mayBeSaved && !mayHaveDrifted && len(settings.Rules) == 0 && r.askGates(plan).Action == lifecycle.Allow {
		return plan, nil
	}
	return ready.prepared.Inspect(ctx, plan)
}

// tellOfImports says what became of each resource that a cut-off apply has left out of the state.
func (r *run) tellOfImports(plan pipeline.Plan) {
	const inStatus = 3
	for _, address := range plan.Recovered {
		r.console.Log.Info("the plan imports a resource that was created and not stored", "resource", address)
	}
	for i, dropped := range plan.Dropped {
		why := logs.Line(r.console.Redactor.Text(dropped.Refusal.Why), 300)
		if r.console.Log.Warn("a resource that was created and not stored is not imported", "resource", dropped.Address, "why", why); i < inStatus {
			r.machine.Warn(fmt.Sprintf("tfagent adds no import of %s, since %s", dropped.Address, why))
		}
	}
	if more := len(plan.Dropped) - inStatus; more > 0 {
		r.machine.Warn(fmt.Sprintf("%d more imports are dropped, and named in the log", more))
	}
}

func (r *run) askGates(plan pipeline.Plan) lifecycle.Verdict {
	proposal := gate.Proposal{Summary: plan.Summary, Plan: plan.JSON, Reports: plan.Reports, Consent: r.machine.Consent(), Now: now()}
	return gate.Decide(proposal, gate.Gates(r.session.Seen.Spec.Settings)...)
}

func (r *run) turn() gate.Turn {
	return gate.Turn{Namespace: r.namespace, Seen: r.session.Seen.Observation, Upstream: r.session.Seen.Upstream, Record: r.machine.Record(), Now: now()}
}

func (r *run) judge(ctx context.Context, prepared pipeline.Prepared, plan pipeline.Plan) (err error) {
	if r.machine.Planned(plan.Proposal(r.console.Redactor), now()); r.machine.Concluded() {
		return r.show(ctx, prepared, plan)
	}
	verdict := r.askGates(plan)
	if err := r.machine.Judged(verdict); err != nil {
		return cmp.Or(r.show(ctx, prepared, plan), err)
	}
	if err := r.show(ctx, prepared, plan); err != nil {
		return err
	}
	if verdict.Action == lifecycle.RequireApproval {
		return r.awaitApproval(ctx, prepared, plan, verdict)
	}
	if verdict.Action == lifecycle.Allow {
		if verdict, err = r.turn().Take(ctx); err == nil {
			err = r.machine.Judged(verdict)
		}
	}
	if err != nil || !r.machine.SavesHeldPlan() {
		return err
	}
	return r.savePlan(ctx, prepared, plan)
}

// show logs the plan, and keeps it for `tfagent diff`. A plan that repeats the saved one has been shown already.
func (r *run) show(ctx context.Context, prepared pipeline.Prepared, plan pipeline.Plan) error {
	record, log := r.machine.Record(), r.console.Log
	if prepared.Restored {
		return nil
	}
	// A check can start to fail while the same plan waits, and a hook can change its mind.
	if _, repeated := record.Plan(); repeated && len(plan.Warnings)+len(r.session.Seen.Spec.Settings.Hooks) == 0 {
		if stillStored, err := r.workspace.Store.Has(ctx, record.Facts().Diff); stillStored || err != nil {
			return err
		}
	}
	diff := plan.Diff(r.machine.Number(), r.console.Redactor)
	if diff.Operation = record.Latest().Operation; plan.HasChanges {
		diff.Verdicts = gate.Verdicts(r.session.Seen.Spec.Settings, gate.Proposal{Summary: plan.Summary, Plan: plan.JSON}, r.console.Redactor)
	}
	for line := range strings.Lines(diff.Text + diff.DecodedText()) {
		log.Info(strings.TrimSuffix(line, "\n"), logs.FromEngine)
	}
	for _, address := range plan.Summary.Drifted() {
		log.Warn("changed outside of this workspace", "resource", address)
	}
	data, err := json.Marshal(diff)
	if err != nil {
		return err
	}
	stored, err := r.put(ctx, store.Diff, gz.Compress(data))
	if r.machine.StoredDiff(stored); kube.OverQuota(err) {
		r.warn("the diff is only in the log", err)
		return nil
	}
	return err
}

func (r *run) put(ctx context.Context, key store.Key, chunks gz.Chunks) (stored lifecycle.Blob, err error) {
	err = r.withRoom(ctx, func() (err error) {
		stored, err = r.workspace.Store.Put(ctx, key, chunks)
		return err
	})
	return stored, err
}

func (r *run) awaitApproval(ctx context.Context, prepared pipeline.Prepared, plan pipeline.Plan, verdict lifecycle.Verdict) error {
	if err := r.savePlan(ctx, prepared, plan); err != nil {
		return err
	}
	if r.machine.Record().Destroying() {
		live, err := r.turn().LiveDependants(ctx)
		if err != nil {
			return err
		} else if live != "" {
			verdict.Message += " (" + live + ")"
		}
	}
	r.machine.AwaitApproval(verdict.Reason, verdict.Message, now())
	return nil
}

// savePlan stores the plan, unless it repeats the saved one and that is still there.
func (r *run) savePlan(ctx context.Context, prepared pipeline.Prepared, plan pipeline.Plan) error {
	saved, _ := r.machine.Record().Plan()
	if stillStored, err := r.workspace.Store.Has(ctx, saved.Bundle); stillStored || err != nil {
		return err
	}
	chunks, tree, err := prepared.Pack(plan)
	if err != nil {
		return err
	}
	bundle, err := r.put(ctx, store.Plan, chunks)
	if err != nil {
		return err
	}
	r.machine.Saved(strings.ToLower(rand.Text()[:12]), bundle, tree)
	return nil
}
