package lifecycle

import (
	"errors"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/workspace"
)

func TestWhatACancelCovers(t *testing.T) {
	type change = func(*Observation)
	resolved := func(references string) change {
		return func(o *Observation) { o.Observed.References, o.Observed.Unresolved = references, false }
	}
	missing := func(o *Observation) { o.Observed.References, o.Observed.Unresolved = "missing", true }
	edited := func(o *Observation) { o.Observed.Files = "edited" }
	ended := func(phase Phase, reason Reason, more func(*Record)) func(*Record) {
		return func(r *Record) {
			r.runs[0].Outcome, r.next.owed = Outcome{Phase: phase, Reason: reason}, true
			if more != nil {
				more(r)
			}
		}
	}
	lackedDependency := ended(Waiting, DependencyNotReady, func(r *Record) { r.facts.Observed = Observed{References: "missing", Unresolved: true} })
	for name, c := range map[string]struct {
		record    func(*Record)
		cancel    string
		commanded bool
		// seen are the workspace with the cancel, and then as it changes.
		seen []change
		want Trigger
	}{
		"the edit that superseded the run": {record: ended(Waiting, Superseded, nil), cancel: "1", seen: []change{edited, edited}},
		"a due run, by its number":         {cancel: "2", seen: []change{edited, edited}},
		"a held run, by its next number": {
			record: func(r *Record) { r.next.held = RolloutPending }, cancel: "2", seen: []change{resolved(""), func(o *Observation) { o.Released = true }},
		},
		"a command that waits": {cancel: "2", commanded: true, seen: []change{resolved("")}},
		"a run owed behind a plan": {
			record: func(r *Record) { proposed(r); r.plan.Run, r.next.owed = 2, true }, cancel: "1", seen: []change{resolved(""), resolved("")},
		},
		"a schedule that is overdue": {
			record: ended(Failed, PlanFailed, func(r *Record) { r.next.schedule = noon.Add(-time.Minute) }), cancel: "1", seen: []change{resolved(""), resolved("")},
		},
		"a Secret that goes and returns": {record: ended(Failed, PlanFailed, nil), cancel: "1", seen: []change{resolved(""), missing, resolved("")}},
		"a dependency that comes":        {record: lackedDependency, cancel: "1", seen: []change{missing, resolved("outputs"), resolved("outputs")}},

		"not that dependency's next output": {record: lackedDependency, cancel: "1", seen: []change{missing, resolved("one"), resolved("two")}, want: ByInputs},
		"not a later edit":                  {record: ended(Failed, PlanFailed, nil), cancel: "1", seen: []change{resolved(""), edited}, want: ByChange},
	} {
		record, seen := afterOneRun(c.record), observation(annotations{Cancel: c.cancel})
		seen.Settings.Schedule = &workspace.Schedule{Cron: "@hourly", TimeZone: "UTC"}
		var due Trigger
		for _, change := range c.seen {
			change(&seen)
			testenv.Equal(t, name+": what was due earlier", due, "")
			var decision Decision
			if record, decision = record.Decide(seen, noon, c.commanded); decision.Run != nil {
				due = decision.Run.Trigger
			}
		}
		testenv.Equal(t, name, due, c.want)
	}
}

func TestACancelledRebuildLeavesTheWorkspaceDestroyed(t *testing.T) {
	record, _ := afterOneRun(destroyed).Decide(observation(annotations{Run: "again", Cancel: "2"}), noon, false)
	testenv.Equal(t, "the status", string(record.Status().Phase)+" "+string(record.Status().Reason), "Destroyed Cancelled")
}

func TestNeverVoidsAnApprovalThatASuspensionHasKeptWaiting(t *testing.T) {
	seen := observation(annotations{Approve: "abc"})
	seen.Suspend, seen.Settings.ApplyPolicy = true, workspace.Never
	record, _ := afterOneRun(proposed).Decide(seen, noon, false)
	_, decision := record.Decide(observation(seen.Annotations), noon, false)
	testenv.Equal(t, "the run after both are lifted", decision.Run, nil)
}

func TestAConfigMapThatComesBackAfterItStoppedARunStartsAnother(t *testing.T) {
	present, gone := observation(nil), observation(nil)
	present.Observed.Files, gone.Deleted, gone.Problem = "files", true, Invalid(errors.New("gone"))
	a, _ := afterOneRun().Begin(Request{Trigger: ByChange}, present, "", noon)
	_, decision := end(a, a.Record().StopCause(gone)).Decide(present, noon, false)
	testenv.Equal(t, "that a run is due", decision.Run != nil, true)
}

func TestAnEmptyPlanClearsACutOffApplyOnlyIfItWantsTheSame(t *testing.T) {
	for inputs, want := range map[string]Reason{"the same": "", "reverted": Interrupted} {
		a := allowedRun(t, afterOneRun())
		a.Fetched(Inputs{Digest: "the same"})
		testenv.Must(t, errors.Join(a.Confirm(observation(nil), Irrelevant, noon), a.StartApply(noon)))
		next, _ := a.Record().Begin(Request{Trigger: ByRecovery}, observation(nil), "", noon)
		next.Fetched(Inputs{Digest: inputs})
		next.NoChanges(noon)
		testenv.Equal(t, "the review with "+inputs+" inputs", allowedRun(t, end(next, nil)).Consent().Review, want)
	}
}

func TestARunThatALostRecordSwallowsIsNamed(t *testing.T) {
	record, _ := Record{}.Recover(Traces{Status: Status{Run: "3", Phase: Destroyed}}, observation(annotations{Run: "9"}), noon)
	testenv.Contains(t, record.Status().Message, "tfagent.dev/run=9 counts as used")
}

func TestACancelCoversTheRevisionOfACrashThatNoRetryHasReached(t *testing.T) {
	at := func(revision string, set annotations) Observation {
		seen := observation(set)
		seen.Source, seen.Observed.Revision = "repository", revision
		return seen
	}
	first, _ := afterOneRun(func(r *Record) { r.facts.Observed.Revision = "old" }).Begin(Request{Trigger: ByRevision}, at("new", nil), "", noon)
	retry, _ := first.Record().Begin(Request{Trigger: ByRecovery}, at("", nil), "", noon)
	record, _ := end(retry, Fail(FetchFailed, "the source is down")).Decide(at("", annotations{Cancel: "2"}), noon, false)
	for revision, want := range map[string]bool{"new": false, "newer": true} {
		_, decision := record.Decide(at(revision, nil), noon.Add(time.Hour), false)
		testenv.Equal(t, "that a run is due for "+revision, decision.Run != nil, want)
	}
}

func TestAPlanThatDropsAHeldOneOffOwesNoApply(t *testing.T) {
	for held, want := range map[goal]bool{oneOff: false, converge: true} {
		record := afterOneRun(approvedAndHeld, func(r *Record) { r.goal = held })
		a, _ := record.Begin(Request{Trigger: ByPlan, Annotation: Plan, planOnly: true}, observation(annotations{Plan: "1"}), "", noon)
		testenv.Equal(t, "that a run which may apply follows", a.defersARun(), want)
	}
}
