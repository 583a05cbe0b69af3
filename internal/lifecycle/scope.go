package lifecycle

// Scope is the part of a remote source that a workspace's plans depend on. The zero Scope is not known.
type Scope struct {
	Subset Subset `json:"subset,omitzero"`
	// Digest identifies the subset with its files, as of the revision that was last observed.
	Digest string `json:"digest,omitempty"`
	// Whole is why any commit could change a plan, if one could.
	Whole string `json:"whole,omitempty"`
}

// Subset names the modules, paths and patterns of a source that a workspace reads. It mirrors source.Subset.
type Subset struct {
	Modules  []string `json:"modules,omitempty"`
	Paths    []string `json:"paths,omitempty"`
	Patterns []string `json:"patterns,omitempty"`
}

// ToCompare returns the scope if a new revision is all that has changed, and may not concern the
// workspace. The caller then finds the scope's digest at that revision, for Poll.Inputs.
func (r Record) ToCompare(seen Observation) (Scope, bool) {
	scope := r.facts.Scope
	resting := !r.Unfinished() && !r.suspended && !r.Destroyed() && r.deletion.Since.IsZero() && r.move == (Move{})
	return scope, resting && scope.Digest != "" && scope.Whole == "" && seen.Problem == nil && seen.Source == r.facts.Source &&
		r.facts.Observed.Revision != "" && r.changeIn(seen) == ByRevision
}

// passOver moves to a revision that has the same inputs, and reports whether it did. All that was
// true of the last revision is true of this one.
func (r *Record) passOver(seen Observation) bool {
	if scope, may := r.ToCompare(seen); !may || seen.Poll.Inputs != scope.Digest {
		return false
	}
	if r.facts.AppliedRevision == r.facts.Observed.Revision {
		r.facts.AppliedRevision = seen.Observed.Revision
	}
	r.facts.Observed.Revision = seen.Observed.Revision
	return true
}

// Examined takes the inputs as they are known once init has fetched the modules.
func (a *ActiveRun) Examined(inputs Inputs) {
	a.inputs.Scope, a.inputs.Bounded = inputs.Scope, inputs.Bounded
}

// scope is the one that the run has found, unless it planned an earlier revision than it has observed.
func (a *ActiveRun) scope() Scope {
	if a.inputs.Revision != a.record.facts.Observed.Revision {
		return Scope{}
	}
	return a.inputs.Scope
}

// upgradeDigests replaces the digests that an earlier release has stored of the same inputs.
func (r *Record) upgradeDigests(inputs Inputs) {
	if inputs.FormerDigest == "" {
		return
	}
	if r.facts.SyncedInputs == inputs.FormerDigest {
		r.facts.SyncedInputs = inputs.Digest
	}
	if r.plan != nil && r.plan.Basis.Inputs == inputs.FormerDigest {
		plan := *r.plan
		plan.Basis.Inputs = inputs.Digest
		r.plan = &plan
	}
}
