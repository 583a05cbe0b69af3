package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tfagent/tfagent/workspace"
)

// terms are what the ConfigMap last said of its own deletion. The zero terms keep everything.
type terms struct {
	Destroy bool          `json:"destroy"`
	Delay   time.Duration `json:"delay"`
	// Files identifies the ConfigMap's data, which is kept to destroy from.
	Files string `json:"files"`
	// Labelled is set if a server of many workspaces may carry them out.
	Labelled bool `json:"labelled,omitempty"`
	// Doubt is why the destroy would await a person.
	Doubt string `json:"doubt,omitempty"`
}

// after returns the terms of a ConfigMap that exists.
func (t terms) after(seen Observation) terms {
	settings := seen.Settings
	switch {
	case seen.Unreadable && t.Destroy:
		t.Labelled, t.Doubt = seen.Labelled, "its last settings could not be read"
		return t
	case settings.DeletionPolicy != workspace.DeletionDestroy:
		return terms{}
	}
	t = terms{Destroy: true, Delay: settings.DeletionDelay, Files: seen.Observed.Files, Labelled: seen.Labelled}
	if seen.Suspend {
		t.Doubt = "it was suspended"
	} else if settings.ApplyPolicy == workspace.Never {
		t.Doubt = "its applyPolicy was Never"
	}
	return t
}

// deletion is a ConfigMap that has gone under deletionPolicy: Destroy. The zero deletion is none.
type deletion struct {
	// Since is when a server first found it gone.
	Since time.Time `json:"since"`
	// Off is set once a person or a rule has called the destroy off.
	Off bool `json:"off,omitempty"`
	// AfterCancel is set if the workspace's last work had been cancelled, which its return must not undo.
	AfterCancel bool `json:"afterCancel,omitempty"`
}

const changedUnseen = "its ConfigMap changed just before it was deleted"

// Likeness is what a comparison with the other workspaces has found: for a new workspace a deleted twin
// that has state, and for a deleted one a live twin or another user of its state.
type Likeness struct {
	Checked bool `json:"checked,omitempty"`
	// Why is empty if there is none.
	Why string `json:"why,omitempty"`
}

// DestroysOnDeletion reports a workspace that is destroyed if its ConfigMap is, or stays, gone.
func (r Record) DestroysOnDeletion() bool {
	return r.terms.Destroy && !r.deletion.Off && r.move == (Move{}) && (r.HasState() || r.Deleting())
}

// InFleet reports that such a workspace had the label when it was last seen.
func (r Record) InFleet() bool { return r.terms.Labelled && r.DestroysOnDeletion() }

// KeptFiles identifies the ConfigMap's data that must be kept to destroy from, or is empty if none must.
func (r Record) KeptFiles() string { return r.terms.Files }

// Deleting reports a workspace whose ConfigMap is gone, and whose destroy is still to come.
func (r Record) Deleting() bool {
	return !r.deletion.Since.IsZero() && !r.deletion.Off && !r.Destroyed()
}

// NeedsComparing reports a workspace whose next apply depends on a Likeness.
func (r Record) NeedsComparing() bool {
	return r.Deleting() || r.custody.mark.Lineage == "" && !r.custody.mark.Lost && r.goal != destroy
}

func (r *Record) noteLikeness(likeness Likeness) (changed bool) {
	if !likeness.Checked || !r.NeedsComparing() {
		return false
	}
	likeness.Checked = r.Deleting() // only a destroy needs to know, and a write for each new workspace is spared
	changed, r.likeness = likeness != r.likeness, likeness
	return changed
}

// followConfigMap keeps the terms current, starts the delay when the ConfigMap goes, and calls the
// destroy off when it returns. It reports whether the record changed.
func (r *Record) followConfigMap(seen Observation, now time.Time) bool {
	terms, deletion := r.terms, r.deletion
	switch gone := !r.deletion.Since.IsZero(); {
	case !seen.Deleted:
		if gone {
			r.endDeletion(now)
		}
		if seen.UID != "" {
			r.terms = r.terms.after(seen)
		}
	case !gone && seen.Served && !seen.Reassigned && r.DestroysOnDeletion():
		r.beginDeletion(seen, now)
	case r.Deleting() && seen.Kept && seen.Problem == nil && seen.Observed.Files != r.terms.Files:
		r.terms.Doubt = changedUnseen
	}
	return r.terms != terms || r.deletion != deletion
}

func (r *Record) beginDeletion(seen Observation, now time.Time) {
	if seen.Final != nil {
		switch final := r.terms.after(*seen.Final); {
		case !final.Destroy || r.terms.Labelled && !final.Labelled:
			r.terms = terms{}
			return
		case final != r.terms:
			r.terms.Delay, r.terms.Doubt = max(r.terms.Delay, final.Delay), cmp.Or(final.Doubt, changedUnseen)
		}
	} else if seen.AwaitsStart || r.Unfinished() {
		r.terms.Doubt = cmp.Or(r.terms.Doubt, "its ConfigMap may have changed while the workspace was busy, and no server saw how it ended")
	}
	begun := deletion{Since: now, AfterCancel: r.restsCancelled()}
	r.dropAllWork(now)
	r.deletion, r.likeness, r.outage, r.next.schedule = begun, Likeness{}, Outage{}, time.Time{}
	r.outcome = Outcome{Waiting, DeletionPending, fmt.Sprintf("its ConfigMap is gone and deletionPolicy is Destroy, so its destroy is planned at %s: "+
		"to keep its resources, create the ConfigMap again or run %s", timestamp(r.destroyTime()), seen.Name.command("cancel"))}
}

func (r Record) destroyTime() time.Time { return r.deletion.Since.Add(r.terms.Delay) }

// endDeletion handles a ConfigMap that is back, before or after the destroy: it drops the deletion and makes a run
// due.
func (r *Record) endDeletion(now time.Time) {
	r.dropAllWork(now)
	r.setGoal(converge)
	if r.next.owed = !r.deletion.AfterCancel; !r.next.owed {
		r.next.retryAt = now
		r.editLatest(func(run *RunSummary) { run.PlanOnly = true })
	}
	r.deletion, r.likeness = deletion{}, Likeness{}
	r.outcome = Outcome{Waiting, Superseded, "its ConfigMap is back, so no destroy is to come and the next run plans again"}
}

// CallOffDeletion returns the record of a deleted workspace whose resources are to stay.
func (r Record) CallOffDeletion(name Name, now time.Time) Record {
	r.dropAllWork(now)
	r.deletion.Since, r.deletion.Off = cmp.Or(r.deletion.Since, now), true
	r.outcome = Outcome{Failed, Cancelled, "the destroy is called off, and the state is kept: create the ConfigMap again to go on, or run " + name.command("forget")}
	return r
}

func (r *Record) dropAllWork(now time.Time) {
	if r.Unfinished() {
		r.closeCrashedRun(Observation{}, now)
	}
	r.abandonGoal()
	r.dropRepeat()
	r.answerApproval()
}

// doubtOfDeletion is why deletionPolicy does not stand for an approval, if there is a reason.
func (r Record) doubtOfDeletion() string {
	if !r.likeness.Checked {
		return cmp.Or(r.terms.Doubt, "the server may not list ConfigMaps, and so cannot tell whether it was renamed")
	}
	return cmp.Or(r.likeness.Why, r.terms.Doubt)
}
