package lifecycle

import (
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

func TestWhichRevisionsArePassedOver(t *testing.T) {
	scoped := func(r *Record) {
		r.facts.Source, r.facts.Observed.Revision, r.facts.AppliedRevision, r.facts.Scope = "git", "old", "old", Scope{Digest: "same"}
	}
	for name, c := range map[string]struct {
		record func(*Record)
		seen   func(*Observation)
		passed bool
		due    Trigger
	}{
		"the same inputs":         {passed: true},
		"while a plan waits":      {record: proposed, passed: true},
		"at a scheduled time":     {record: func(r *Record) { r.next.schedule = noon }, passed: true, due: BySchedule},
		"with a retry to come":    {record: func(r *Record) { r.next.retryAt = noon }, passed: true, due: ByRetry},
		"other inputs":            {seen: func(o *Observation) { o.Poll.Inputs = "other" }, due: ByRevision},
		"not compared":            {seen: func(o *Observation) { o.Poll.Inputs = "" }, due: ByRevision},
		"no scope":                {record: func(r *Record) { r.facts.Scope = Scope{} }, seen: func(o *Observation) { o.Poll.Inputs = "" }, due: ByRevision},
		"the whole source counts": {record: func(r *Record) { r.facts.Scope.Whole = "a program" }, due: ByRevision},
		"after a crash":           {record: crashed, due: ByRevision},
		"with other settings":     {seen: func(o *Observation) { o.Observed.Files = "edited" }, due: ByChange},
		"with other values":       {seen: func(o *Observation) { o.Observed.References = "rotated" }, due: ByInputs},
	} {
		t.Run(name, func(t *testing.T) {
			seen := observation(nil)
			if seen.Source, seen.Observed.Revision, seen.Poll.Inputs = "git", "new", "same"; c.seen != nil {
				c.seen(&seen)
			}
			before := afterOneRun(scoped, c.record)
			after, decision := before.Decide(seen, noon, false)
			var due Trigger
			if decision.Run != nil {
				due = decision.Run.Trigger
			}
			want := before.Status()
			if c.passed {
				want.Revision = "new"
			}
			testenv.Equal(t, "what is due", due, c.due)
			testenv.Equal(t, "the status", after.Status(), want)
			testenv.Equal(t, "that it is to be saved", decision.PassedOver && decision.Save, c.passed)
		})
	}
}

func TestWhatAnEarlierReleaseStoredOfTheSameInputsStillMatches(t *testing.T) {
	r := afterOneRun(approvedAndHeld, func(r *Record) { r.plan.Basis.Inputs, r.facts.SyncedInputs = "former", "former" })
	for former, stands := range map[string]bool{"former": true, "other": false} {
		run, _ := r.Begin(Request{approved: true}, observation(nil), "", noon)
		run.Fetched(Inputs{Digest: "present", FormerDigest: former, Bounded: true})
		_, toApply := run.SavedPlan()
		testenv.Equal(t, "that the approval stands", toApply, stands)
		testenv.Equal(t, "that the inputs count as synced", run.Record().Facts().SyncedInputs == "present", stands)
	}
}
