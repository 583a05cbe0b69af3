package lifecycle

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/names"
)

// Address says where the stock kubernetes backend keeps a state.
type Address struct {
	Namespace string `json:"namespace"`
	Workspace string `json:"workspace"`
	Suffix    string `json:"suffix"`
}

// Location is where a state is kept: at a Managed address, or in a Configured backend.
type Location struct {
	Address Address `json:"address,omitzero"`
	// Backend and Workspace are set for a Configured backend.
	Backend   string `json:"backend,omitempty"`
	Workspace string `json:"workspace,omitempty"`
}

// Managed reports whether the agent writes the state.
func (l Location) Managed() bool { return l.Backend == "" }

// SecretName is the first Secret of a Managed state.
func (l Location) SecretName() string { return names.State(l.Address.Workspace, l.Address.Suffix) }

func (l Location) String() string {
	if l.Managed() {
		return "the Secret " + l.Address.Namespace + "/" + l.SecretName()
	}
	return "workspace " + l.Workspace + " of the " + l.Backend + " backend"
}

// StateMark is the state as it was last seen. Until one is stored it has only a location.
type StateMark struct {
	Location Location `json:"place"`
	Lineage  string   `json:"lineage,omitempty"`
	Serial   uint64   `json:"serial,omitempty"`
	// Snapshot is the state's digest, once a snapshot holds it.
	Snapshot   string `json:"digest,omitempty"`
	StoredSize int    `json:"storedSize,omitempty"`
	// Unkept is set if no snapshot holds a Managed state.
	Unkept bool `json:"unkept,omitempty"`
	// Lost is set if a state was stored, and the record that knew its lineage is gone. Copy is a file
	// in a work folder that may hold it.
	Lost bool   `json:"lost,omitempty"`
	Copy string `json:"copy,omitempty"`
}

// custody is what makes sure that a run works on the state that its workspace had, and on no other.
type custody struct {
	mark StateMark
	// adoptions and rebuilt go into the text of an adopt annotation, so that each text works once.
	adoptions int
	rebuilt   time.Time
}

// State returns the state as it was last seen.
func (r Record) State() StateMark { return r.custody.mark }

// HasState reports that the workspace may own resources.
func (r Record) HasState() bool {
	return (r.custody.mark.Lineage != "" || r.custody.mark.Lost) && !r.Destroyed()
}

// State is a state as it was read.
type State struct {
	Location Location
	Exists   bool
	Lineage  string
	Serial   uint64
	// Digest changes with each version that is written, and Content with any edit that keeps the serial.
	Digest, Content string
	// Size is that of the JSON, and StoredSize that of a Managed state's gzip.
	Size, StoredSize int
	// Snapshot is the digest of the latest version that a snapshot holds.
	Snapshot string
	// Owner and Address are what a Managed state's Secret says of itself.
	Owner   string
	Address Address
	// Damage is why a Managed state cannot be read, if it cannot.
	Damage string
	// Unfinished reports a write that was cut off, so that the stock CLI cannot read the state.
	Unfinished bool
	// WasStored reports that its Lease says that this workspace has had a state here.
	WasStored bool
}

// LossError is a Managed state that is unreadable or falls short of the one last seen. Whoever shows it
// adds the snapshot to restore.
type LossError struct {
	What string
	Mark StateMark
	// Accept says how to take the state as it is, if that can be done.
	Accept string
}

func (e *LossError) Error() string { return e.What }

// Vet refuses a state that is another's, or not the one in the record, unless a person has adopted it.
func (r Record) Vet(found State, seen Observation) (adopted bool, err error) {
	mark := r.custody.mark
	text := r.adoptionText(found)
	accept, adopted := seen.Name.annotate(Adopt, text), seen.Annotations[Adopt] == text
	moved := mark.Lineage != "" && mark.Location != found.Location
	conflict, loss := found.Conflict(seen.Name), mark.lossIn(found)
	switch {
	case moved && !adopted:
		return false, Fail(StateMoved, "the state was in %s, and the settings now point at %s, %s: %s, or accept it with %s",
			mark.Location, found.Location, mark.Describe(found), mark.adviceOnMove(found, seen.Name), accept)
	case found.Damage != "":
		return false, &Failure{StateDamaged, &LossError{What: found.Damage, Mark: mark}}
	case !moved && conflict == "" && loss == "":
		return false, nil
	case adopted:
		return true, nil
	case conflict != "":
		return false, Fail(StateConflict, "%s %s: set state.secretSuffix to keep a state apart, or take this one over with %s", found.Location, conflict, accept)
	}
	how := "accept it as it is with "
	if !found.Exists {
		how = "accept that everything is created again with "
	}
	if found.Location.Managed() {
		return false, &Failure{StateDamaged, &LossError{fmt.Sprintf("the state in %s %s", found.Location, loss), mark, how + accept}}
	}
	return false, Fail(StateDamaged, "the state in %s %s: undo any change to the backend block or its arguments, restore it there, or %s", found.Location, loss, how+accept)
}

// adoptionText names one state, works once, and lapses when a run succeeds without it.
func (r Record) adoptionText(found State) string {
	name := found.Location.Backend
	sum := digest.New().Text(found.Location.String(), strconv.Itoa(r.custody.adoptions), r.facts.LastSuccess.UTC().Format(time.RFC3339Nano))
	if found.Location.Managed() {
		name = found.Location.SecretName()
	}
	if sum.Text(found.Owner, found.Lineage); !r.custody.rebuilt.IsZero() {
		sum.Text(r.custody.rebuilt.UTC().Format(time.RFC3339Nano))
	}
	return fmt.Sprintf("%s.%.8s", name, sum)
}

// Conflict says whose a Managed state is, if it is not this workspace's.
func (s State) Conflict(name Name) string {
	switch {
	case s.Address == (Address{}):
		return ""
	case s.Owner != "" && s.Owner != name.String():
		return "belongs to workspace " + s.Owner
	case s.Address != s.Location.Address:
		return fmt.Sprintf("holds the state of Terraform workspace %q with the suffix %q", s.Address.Workspace, s.Address.Suffix)
	}
	return ""
}

// lossIn says how a state falls short of the one last seen. One stock `init` turns a deleted state
// into a valid empty one, so being readable is not enough.
func (m StateMark) lossIn(found State) string {
	switch {
	case m.Lineage == "" && !m.Lost:
		return ""
	case !found.Exists:
		return "has vanished"
	case m.Lost:
		return ""
	case found.Lineage != m.Lineage:
		return fmt.Sprintf("was replaced: its lineage is %s, and was %s", found.Lineage, m.Lineage)
	case found.Serial < m.Serial:
		return fmt.Sprintf("has gone back from serial %d to %d", m.Serial, found.Serial)
	}
	return ""
}

// outdates reports a state in another location that is an earlier copy of the marked one.
func (m StateMark) outdates(found State) bool {
	return found.Exists && m.Location != found.Location && found.Lineage == m.Lineage && found.Serial < m.Serial
}

// Describe says what adopting a state would mean.
func (m StateMark) Describe(found State) string {
	switch {
	case !found.Exists:
		return "which is empty, so that everything would be created again"
	case m.outdates(found):
		return fmt.Sprintf("which holds an old copy (serial %d, not %d), so that what was made since would be created again", found.Serial, m.Serial)
	case found.Owner != "":
		return fmt.Sprintf("which holds serial %d of workspace %s", found.Serial, found.Owner)
	}
	return fmt.Sprintf("which holds serial %d", found.Serial)
}

func (m StateMark) adviceOnMove(found State, name Name) string {
	if !m.Location.Managed() && found.Location.Managed() {
		return fmt.Sprintf("undo that change, or save the engine's `state pull` from the old backend and store it with `tfagent state push %s FILE -n %s`",
			name.Workspace, name.Namespace)
	}
	return "undo that change"
}

// Locate notes where a first state will be, so that other agents wait for the same Lease.
func (a *ActiveRun) Locate(location Location) {
	if mark := &a.record.custody.mark; mark.Lineage == "" {
		mark.Location = location
	}
}

// Vet checks the state that the run has read, and makes it the record's.
func (a *ActiveRun) Vet(found State, now time.Time) (adopted bool, err error) {
	r := &a.record
	a.Locate(found.Location)
	if r.hasForgotten(found, a.seen.Name) {
		r.rebuild(Traces{StateStored: true}, a.seen, now)
		r.abandonGoal()
		a.unsaved = true
	}
	if adopted, err = r.Vet(found, a.seen); err != nil {
		return false, err
	}
	if adopted {
		if r.custody.mark.outdates(found) {
			r.review = StateOutdated
		}
		r.custody.adoptions++
		r.custody.mark, r.ledger = StateMark{}, r.ledger.spend(Adopt, a.seen.Annotations[Adopt])
	}
	a.StateStored(found)
	a.basis.State, a.basis.Content = found.Digest, found.Content
	if r.approved() && !r.plan.Basis.sameState(a.basis) {
		a.Refuse("the state has changed")
	}
	return adopted, nil
}

// StateStored notes the state as it is stored now.
func (a *ActiveRun) StateStored(stored State) { a.record.custody.mark.note(stored) }

// note leaves the mark as it was for a state that has vanished or gone back, so that the next run notices.
func (m *StateMark) note(stored State) {
	if m.lossIn(stored) == "" {
		*m = StateMark{Location: stored.Location, Lineage: stored.Lineage, Serial: stored.Serial, StoredSize: stored.StoredSize,
			Snapshot: cmp.Or(stored.Snapshot, m.Snapshot)}
		m.Unkept = stored.Exists && stored.Location.Managed() && m.Snapshot != stored.Digest
	}
}

// identity is equal for workspaces that share a state, and is empty while that cannot be known.
func (m StateMark) identity() string {
	switch {
	case m.Location.Managed() && m.Location.Address != (Address{}):
		return m.Location.Address.Namespace + "/" + m.Location.SecretName()
	case m.Lineage != "":
		return m.Location.Backend + "/" + m.Lineage
	}
	return ""
}

// StateReplaced returns the record after a person has pushed or restored a state. A run follows.
func (r Record) StateReplaced(stored State, now time.Time) Record {
	r.custody.mark = StateMark{Location: stored.Location, Lineage: stored.Lineage, Serial: stored.Serial, StoredSize: stored.StoredSize, Snapshot: stored.Snapshot}
	r.custody.mark.Unkept = stored.Snapshot != stored.Digest
	r.next.retryAt = now
	return r
}
