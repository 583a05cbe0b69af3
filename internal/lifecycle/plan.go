package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tfagent/tfagent/internal/tf/changes"
)

// SavedPlan is the one plan that is stored for a later run to apply.
type SavedPlan struct {
	ID      string `json:"id"`
	Run     int    `json:"run"`
	Destroy bool   `json:"destroy,omitempty"`
	// Approved is set from the approval until the apply starts. ApprovedOn is the ConfigMap's UID at that time.
	Approved   bool      `json:"approved,omitempty"`
	ApprovedOn string    `json:"approvedOn,omitempty"`
	Approver   Signature `json:"approver,omitzero"`
	// Overridden is set if it may pass windows, dependencies and rollouts.
	Overridden bool `json:"overridden,omitempty"`
	// Partial is set if it leaves some of the configuration unplanned. Kind says what it is, unless it is ordinary.
	Partial bool           `json:"partial,omitempty"`
	Kind    string         `json:"kind,omitempty"`
	Bundle  Blob           `json:"bundle"`
	Counts  changes.Counts `json:"counts"`
	Basis   Basis          `json:"basis"`
	// Changes is the digest of what it would do.
	Changes  string `json:"changes"`
	Revision string `json:"revision,omitempty"`
	Commit   Commit `json:"commit,omitzero"`
	// Source identifies all the files that it was made among, and References the referenced values.
	Source     string `json:"source,omitempty"`
	References string `json:"references,omitempty"`
	// Unbounded is set if it may have read any file of its source. Only init shows that of a remote module.
	Unbounded bool `json:"unbounded,omitempty"`
	// Tree is set if the plan mentions the absolute path of its work folder, and so needs that path.
	Tree string `json:"tree,omitempty"`
}

// Basis is what a plan was made from. If any of it moves, the plan is stale. An older release did not
// store the optional fields.
type Basis struct {
	Inputs        string `json:"inputs"`
	Reach         string `json:"reach,omitempty"`
	State         string `json:"state"`
	Content       string `json:"content,omitempty"`
	Backend       string `json:"backend,omitempty"`
	EngineVersion string `json:"engineVersion"`
	// Installed covers the modules and providers. A saved plan brings its own, so only a new plan is compared.
	Installed string `json:"installed,omitempty"`
}

func differs(stored, current string) bool { return stored != "" && stored != current }

func (b Basis) sameInputs(current Basis) bool {
	return b.Inputs == current.Inputs && !differs(b.Reach, current.Reach)
}

func (b Basis) sameState(current Basis) bool {
	return b.State == current.State && !differs(b.Content, current.Content)
}

func (b Basis) same(current Basis) bool {
	return b.sameInputs(current) && b.sameState(current) && !differs(b.Backend, current.Backend) && b.EngineVersion == current.EngineVersion &&
		!differs(b.Installed, current.Installed)
}

// Plan returns the saved plan, if there is one.
func (r Record) Plan() (plan SavedPlan, saved bool) {
	if r.plan == nil {
		return SavedPlan{}, false
	}
	return *r.plan, true
}

func (r Record) approved() bool { return r.plan != nil && r.plan.Approved }

// Inputs identify the configuration that a run has fetched.
type Inputs struct {
	// Digest covers the modules' folders, the variables and the engine's settings.
	Digest string
	// FormerDigest is Digest as an earlier release made it, with the documents in those folders.
	FormerDigest string
	// Reach covers the paths outside those folders that the configuration names.
	Reach string
	// Bounded is set if the configuration cannot read any other file of its source.
	Bounded bool
	Scope   Scope
	// Source covers every file of the source.
	Source string
	// Revision is the one that was fetched. For a destroy it may be older than the source's.
	Revision string
	Commit   Commit
	Flags    Flags
	// Sensitive names the variables that are sensitive or ephemeral.
	Sensitive []string
}

// Fetched checks an approval against the configuration as it is now.
func (a *ActiveRun) Fetched(inputs Inputs) {
	a.inputs, a.basis.Inputs, a.basis.Reach = inputs, inputs.Digest, inputs.Reach
	r := &a.record
	r.upgradeDigests(inputs)
	r.facts.Sensitive = inputs.Sensitive
	r.editLatest(func(run *RunSummary) { run.Commit = inputs.Commit })
	if !r.rejection.Inputs.sameInputs(a.basis) {
		r.rejection = rejection{}
	}
	if len(inputs.Flags.Replace) == 0 {
		r.tries.Replaced = ""
	}
	if r.goal == oneOff && r.plan != nil && !r.plan.Approved && !r.plan.Basis.sameInputs(a.basis) {
		a.Warn(fmt.Sprintf("the one-off plan %s is dropped, since its inputs have changed", r.plan.ID))
		r.endOneOff()
	}
	if !a.record.approved() {
		return
	}
	plan := a.record.plan
	sameSource := plan.Source == inputs.Source || plan.Source == "" && plan.Revision == a.revision() && !a.seen.FromDir
	switch {
	case !plan.Basis.sameInputs(a.basis):
		a.Refuse("its files, variables or engine have changed")
	case a.mode == applySaved && !sameSource && (!inputs.Bounded || plan.Unbounded):
		a.mode = planAndCompare
	}
}

// EngineVersion is the version that made the approved plan, or empty if the run may choose one.
func (a *ActiveRun) EngineVersion() string {
	if a.mode == planAnew {
		return ""
	}
	return a.record.plan.Basis.EngineVersion
}

// Installed notes the run's engine.
func (a *ActiveRun) Installed(name, version string) {
	a.basis.EngineVersion = version
	a.record.editLatest(func(run *RunSummary) { run.Engine = name })
}

// Initialised checks an approval against the settings of a Configured backend, which a saved plan
// carries with it.
func (a *ActiveRun) Initialised(backend string) {
	a.basis.Backend = backend
	if a.record.approved() && differs(a.record.plan.Basis.Backend, backend) {
		a.Refuse("the backend's settings have changed")
	}
}

// Pinned notes the modules and providers that init has chosen.
func (a *ActiveRun) Pinned(installed string) { a.basis.Installed = installed }

// SavedPlan returns the plan that the run is to apply in place of making one.
func (a *ActiveRun) SavedPlan() (plan SavedPlan, toApply bool) {
	if a.mode != applySaved {
		return SavedPlan{}, false
	}
	return a.record.Plan()
}

// Refuse drops the approved plan. A run that was to apply it makes a new one, and applies nothing.
func (a *ActiveRun) Refuse(why string) {
	if a.mode != planAnew {
		a.refusal = fmt.Sprintf("plan %s was not applied because %s", a.record.plan.ID, why)
		a.mode = planAnew
		a.forbidApply()
	}
	a.record.plan, a.unsaved = nil, true
	a.record.endOneOff()
	a.record.outcome = a.planning()
	a.record.editLatest(func(run *RunSummary) { run.User = "" })
}

// Refusal says why the approved plan was not applied, if it was not.
func (a *ActiveRun) Refusal() string { return a.refusal }

// Proposal is a plan that has changes.
type Proposal struct {
	Counts changes.Counts
	// Digest is equal for plans that would do the same. It may be empty unless the plan is to be
	// saved or compared with the saved one.
	Digest string
	// Fingerprint is equal for plans that read the same.
	Fingerprint string
	// Drifted are the redacted addresses of resources that were changed outside.
	Drifted []string
	// Resources are the first few changes, redacted.
	Resources []string
	// Imports are the IDs that it imports, by address. Recovers is set if tfagent has added any of them, or has had to leave one out for a cause that may pass.
	Imports  map[string]string
	Recovers bool
	kind     string
}

// describe gives the counts, and tells changes made outside from those to the configuration.
func (p Proposal) describe() string {
	text := p.Counts.Describe()
	if p.kind != "" && p.kind != "destroy" { // the message of a destroy says so itself
		text += " (" + p.kind + ")"
	}
	if len(p.Drifted) > 0 {
		text += " (changed outside: " + Some(p.Drifted) + ")"
	}
	return text
}

// maxDrifted bounds the addresses in the record and the status. The log and the diff have them all.
const maxDrifted = 100

// Planned takes the plan that the run has made or restored. A saved plan that it repeats keeps its ID
// and its approval, and any other is dropped. If that was a one-off plan, this concludes the run.
func (a *ActiveRun) Planned(proposal Proposal, now time.Time) {
	proposal.kind = a.kind()
	a.proposal, a.record.facts.Resources = proposal, proposal.Resources
	a.record.facts.Changes, a.record.facts.Drifted = &proposal.Counts, proposal.Drifted[:min(len(proposal.Drifted), maxDrifted)]
	a.record.editLatest(func(run *RunSummary) { run.Changes, run.Operation = &proposal.Counts, proposal.kind })
	switch saved := a.record.plan; {
	case saved == nil:
	case a.mode == applySaved:
		a.record.editLatest(func(run *RunSummary) { run.Plan = saved.ID })
	case saved.Basis.same(a.basis) && saved.Changes == proposal.Digest && saved.Partial == a.partial():
		kept := *saved
		kept.Source, kept.References = a.inputs.Source, a.seen.Observed.References
		a.record.plan = &kept
		a.record.editLatest(func(run *RunSummary) { run.Plan = saved.ID })
	case a.record.goal == oneOff: // nobody has asked for this one, and an ordinary plan is next
		if saved.Approved {
			a.Refuse("a new plan has other changes")
		}
		a.record.endOneOff()
		a.retryAt = now
		a.conclude(Waiting, Superseded, fmt.Sprintf("the one-off plan %s is dropped, since it would now do something else", saved.ID))
	case saved.Approved:
		a.Refuse("a new plan has other changes")
	default:
		a.record.plan = nil
	}
}

// NoChanges concludes a run whose plan is empty.
func (a *ActiveRun) NoChanges(now time.Time) {
	a.Planned(Proposal{}, now)
	if a.record.facts.Diff = (Blob{}); a.Concluded() {
		return
	}
	if a.partial() {
		a.leaveRest(fmt.Sprintf("the plan (%s) has no changes", a.proposal.kind))
		return
	}
	// After a cut-off apply, an empty plan is proof that nothing is missing only if its inputs are those of that
	// apply.
	if r := &a.record; r.apply.stage == cutOff && differs(r.apply.journal.Aim, a.aim()) {
		r.review = cmp.Or(r.review, Interrupted)
	}
	wasPartial := a.record.Partial()
	a.inSync(NoChanges, "the infrastructure matches the configuration", now)
	if left := a.record.CutOff(); left.Run != 0 && wasPartial {
		a.Warn(fmt.Sprintf("run %d created %s, which the state lacks: import or delete that; the next changes await approval", left.Run, Some(left.Addresses())))
	}
}

// Saved notes that the run's plan is stored. If it repeats the saved plan, that one's ID stands and id is not used.
func (a *ActiveRun) Saved(id string, bundle Blob, tree string) {
	plan := SavedPlan{ID: id, Run: a.Number()}
	if a.record.plan != nil {
		plan = *a.record.plan
	}
	plan.Destroy, plan.Bundle, plan.Tree, plan.Basis = a.record.Destroying(), bundle, tree, a.basis
	plan.Counts, plan.Changes = a.proposal.Counts, a.proposal.Digest
	plan.Revision, plan.Source, plan.References = a.plannedRevision(), a.inputs.Source, a.seen.Observed.References
	plan.Commit, plan.Partial, plan.Kind, plan.Unbounded = a.inputs.Commit, a.partial(), a.proposal.kind, !a.inputs.Bounded
	a.record.plan = &plan
	a.record.editLatest(func(run *RunSummary) { run.Plan = plan.ID })
}

// AwaitApproval concludes a run whose plan is saved. because is the grounds of the gates.
func (a *ActiveRun) AwaitApproval(reason Reason, because string, now time.Time) {
	plan := a.record.plan
	if plan.Approved {
		a.retryAt = now
		a.conclude(Waiting, Approved, fmt.Sprintf("plan %s of %s is unchanged, and stays approved", plan.ID, a.proposal.describe()))
		return
	}
	if because != "" {
		because = " because " + because
	}
	if a.defersARun() {
		because += ", unless the run that was already due under Automatic applies it first"
	}
	because += a.describeDoubts()
	command := a.seen.Name.annotate(Approve, plan.ID)
	if a.record.Deleting() {
		command = a.seen.Name.command("approve", plan.ID)
	}
	a.conclude(AwaitingApproval, reason, fmt.Sprintf("plan %s of %s awaits approval%s%s%s", plan.ID, a.proposal.describe(), because, commandSeparator, command))
}
