package lifecycle

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/tfagent/tfagent/internal/text/digest"
)

// applyStage is how far the latest apply is known to have come.
type applyStage int

const (
	// complete: there has been none, or the workspace has been in sync since.
	complete applyStage = iota
	// inFlight: the engine is applying, or its agent died meanwhile.
	inFlight
	// unverified: the engine has ended, and its journal is yet to be compared with the stored state.
	unverified
	// incomplete: the stored state has all that it did, and changes may be left.
	incomplete
	// cutOff: it may have done things that the stored state lacks, so the next changes await a person.
	cutOff
	// orphaned: a later plan was empty, and the state still lacks something that it created. The next
	// changes await a person.
	orphaned
)

// lastApply is the latest apply. Its journal has no entries once it is complete or incomplete.
type lastApply struct {
	stage   applyStage
	journal Journal
}

// orphans returns what is left of an apply once the workspace is in sync.
func (l lastApply) orphans() lastApply {
	created := slices.DeleteFunc(slices.Clone(l.journal.Entries), func(entry Entry) bool { return !entry.Finished })
	if len(created) == 0 {
		return lastApply{}
	}
	return lastApply{orphaned, Journal{Run: l.journal.Run, Entries: created}}
}

// tries is what keeps Automatic from doing the same thing over and over.
type tries struct {
	// Failed counts the applies of Inputs that have started and not succeeded.
	Inputs string `json:"inputs,omitempty"`
	Failed int    `json:"failed,omitempty"`
	// Replaced identifies the -replace flags in TF_CLI_ARGS that an apply has had.
	Replaced string `json:"replaced,omitempty"`
}

// Partial reports that the workspace has not been in sync since its latest apply started.
func (r Record) Partial() bool { return r.apply.stage != complete && r.apply.stage != orphaned }

// InFlight returns what the apply under way has started.
func (r Record) InFlight() Journal { return r.journalAt(inFlight) }

// CutOff returns what an apply may have done that the state lacks. Its Run is 0 if no apply was cut off.
func (r Record) CutOff() Journal { return r.journalAt(cutOff, orphaned) }

func (r Record) journalAt(stages ...applyStage) Journal {
	if !slices.Contains(stages, r.apply.stage) {
		return Journal{}
	}
	return r.apply.journal
}

// Relevance says whether a newer revision of the source concerns the workspace.
type Relevance int

// The relevances.
const (
	// Irrelevant is also that of a source that has not moved.
	Irrelevant Relevance = iota
	// InDoubt is a change to files that the configuration does not name and could still read.
	InDoubt
	Relevant
)

// Confirm is the last check before an apply, against the workspace as it stands now. An error ends
// the run, and nothing is applied.
func (a *ActiveRun) Confirm(fresh Observation, newer Relevance, now time.Time) error {
	if cause := a.record.StopCause(fresh); cause != nil && (!fresh.Deleted || fresh.Kept) {
		return cause
	}
	if a.record.withdraw(fresh, now) || a.record.denyUnderNever(fresh, now) {
		a.forbidApply()
		return cmp.Or(late(fresh.Problem), Fail(Superseded, "%s", a.record.outcome.Message))
	}
	was, is := a.seen.Observed, fresh.Observed
	switch {
	case fresh.Problem != nil:
		return late(fresh.Problem)
	case is.Files != was.Files || is.References != was.References || fresh.UID != a.seen.UID && a.seen.UID != "":
		return a.superseded("the workspace changed")
	case a.mode == planAnew && a.record.noteLikeness(fresh.Likeness) && fresh.Likeness.Why != "":
		return a.superseded("another workspace came or went")
	// If the last run was superseded by a commit and this plan is the same, a commit in doubt does not supersede it
	// again. Otherwise a busy repository could keep the apply from ever starting.
	case newer == Relevant || newer == InDoubt && a.before.work.Superseded != a.proposal.Fingerprint:
		a.record.work.Superseded = a.proposal.Fingerprint
		return a.superseded("the source got a new commit")
	}
	a.confirmed = a.allowed
	return nil
}

func (a *ActiveRun) superseded(what string) error {
	return Fail(Superseded, "%s was not applied, since %s during the run: the next run plans again", a.proposal.describe(), what)
}

// StartApply uses up the plan and its approval. The record must be stored before the engine starts,
// so that no crash lets an approval work twice.
func (a *ActiveRun) StartApply(now time.Time) error {
	if !a.confirmed {
		return Fail(InternalError, "an apply was about to start without the consent of every gate")
	}
	r := &a.record
	a.beforeApply = *r
	r.openAudit(a.applyEntry(now))
	r.tries = tries{Inputs: a.triedInputs(), Failed: a.failedApplies() + 1, Replaced: a.inputs.Flags.replacements()}
	r.facts.AppliedRevision, r.facts.Applies = a.plannedRevision(), r.facts.Applies+1
	if a.appliesPart = a.partial(); !a.appliesPart {
		r.review, r.rejection = "", rejection{}
	} else {
		r.review = cmp.Or(r.review, a.doubtOfTheRest())
	}
	if !r.Deleting() {
		r.likeness = Likeness{}
	}
	r.plan, r.apply = nil, lastApply{inFlight, Journal{Run: a.Number(), Aim: a.aim(), Entries: a.inherited()}}
	r.unchecked = ""
	if r.goal == oneOff { // after a failure or a crash, nobody has asked for the rest to be applied
		r.next.owed = false
		a.forbidApply()
	}
	r.outcome = Outcome{Applying, Reason(a.request.Trigger), "applying " + a.proposal.describe()}
	r.editLatest(func(run *RunSummary) { run.Outcome = r.outcome })
	return nil
}

// doubtOfTheRest returns why the changes left after a partial apply still need approval, or "". The approver has
// seen only the partial plan.
func (a *ActiveRun) doubtOfTheRest() Reason {
	switch {
	case a.unrestored != "":
		return StateMissing
	case a.record.CutOff().Run != 0:
		return Interrupted
	case a.record.likeness.Why != "":
		return PossibleRename
	}
	return ""
}

func (a *ActiveRun) applyEntry(now time.Time) AuditEntry {
	run := a.record.Latest()
	plan := SavedPlan{Revision: a.plannedRevision(), Commit: run.Commit, Counts: a.proposal.Counts, Kind: run.Operation}
	if a.mode != planAnew {
		plan = *a.record.plan
	} else if a.record.Deleting() {
		plan.Approver.Reason = "deletionPolicy is Destroy"
	}
	entry := plan.entry(AuditApply, plan.Approver, "", now)
	entry.Run, entry.PlannedIn, entry.Apply, entry.Diff = run.Number, plan.Run, a.record.facts.Applies+1, a.record.facts.Diff
	return entry
}

// triedInputs leaves out the rest of the source, so that a busy repository does not lift applyRetryLimit.
func (a *ActiveRun) triedInputs() string {
	return digest.Text(a.inputs.Digest, a.inputs.Reach, a.seen.Observed.References, strconv.FormatBool(a.record.Destroying()))
}

func (a *ActiveRun) failedApplies() int {
	if a.record.tries.Failed == 0 || a.record.tries.Inputs != a.triedInputs() {
		return 0
	}
	return a.record.tries.Failed
}

// aim identifies what the run's plans would bring about.
func (a *ActiveRun) aim() string {
	sum := digest.New().Text(a.inputs.Digest, a.inputs.Reach, strconv.FormatBool(a.record.Destroying()))
	if !a.inputs.Bounded {
		sum.Text(a.inputs.Source)
	}
	return sum.String()
}

// ApplyNotStarted undoes StartApply when the engine is known to have done nothing. An approval stands.
func (a *ActiveRun) ApplyNotStarted() {
	r, before := &a.record, a.beforeApply
	r.plan, r.review, r.apply, r.rejection, r.tries = before.plan, before.review, before.apply, before.rejection, before.tries
	r.unchecked = before.unchecked
	r.audit.Open, r.likeness, r.facts.AppliedRevision, r.facts.Applies = AuditEntry{}, before.likeness, before.facts.AppliedRevision, before.facts.Applies
}

// Progressed takes the journal of the apply under way.
func (a *ActiveRun) Progressed(entries []Entry) { a.record.apply.journal.Entries = entries }

// ApplyEnded notes that the engine has exited. orderly is set if it wrote all that it did, and that was stored.
func (a *ActiveRun) ApplyEnded(orderly bool) {
	a.record.apply.stage = cutOff
	if orderly {
		a.record.apply.stage = unverified
	}
}

// Verify compares the latest apply's journal with a stored state, given as its IDs by address. It
// returns the actions that are in doubt.
func (a *ActiveRun) Verify(ids func() map[string]string) Journal {
	last := &a.record.apply
	if len(last.journal.Entries) > 0 {
		last.journal = last.journal.without(ids())
	}
	if last.stage == orphaned {
		*last = last.orphans()
	}
	if last.stage == unverified {
		last.stage = cutOff
		if !slices.ContainsFunc(last.journal.Entries, func(entry Entry) bool { return entry.Finished }) {
			last.stage, last.journal.Entries = incomplete, nil
		}
	}
	return a.record.CutOff()
}

// Applied concludes a run whose apply succeeded. If the state could not be verified, another run follows.
func (a *ActiveRun) Applied(now time.Time) {
	last, saved := a.record.apply, a.beforeApply.plan
	a.record.closeAudit(string(Applied))
	if a.appliesPart {
		a.record.apply, a.record.tries, a.record.facts.ReadySince = a.beforeApply.apply, a.beforeApply.tries, now
		a.leaveRest("applied " + a.proposal.describe())
	} else {
		a.inSync(Applied, "applied "+a.proposal.describe(), now)
	}
	if last.stage == unverified {
		a.record.apply, a.retryAt = last, now.Add(firstRetry)
	}
	// A saved plan knows nothing of an environment that has changed since it was made.
	if saved != nil && !saved.Destroy && differs(saved.References, a.seen.Observed.References) {
		a.retryAt = now
	}
}
