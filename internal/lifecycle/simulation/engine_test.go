package simulation

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/tf/changes"
)

// inputs are the version of everything that a configuration reads. Each that is not 0 asks for one resource.
type inputs struct{ files, root, outside, hidden, secret, upstream int }

func (in inputs) addresses() (addresses []string) {
	kinds := []string{"files", "hidden", "outside", "root", "secret", "upstream"}
	for i, version := range []int{in.files, in.hidden, in.outside, in.root, in.secret, in.upstream} {
		if version != 0 {
			addresses = append(addresses, kinds[i]+"."+strconv.Itoa(version))
		}
	}
	return addresses
}

// named leaves out what no reading of the configuration can find.
func (in inputs) named() inputs {
	in.hidden = 0
	return in
}

func key(numbers ...int) string {
	var text []byte
	for _, number := range numbers {
		text = append(strconv.AppendInt(text, int64(number), 10), '.')
	}
	return string(text)
}

// state is one version of a state. It is never changed, and nil is none.
type state struct {
	lineage string
	serial  int
	ids     map[string]string
}

func (s *state) idsByAddress() map[string]string {
	if s == nil {
		return nil
	}
	return s.ids
}

func (s *state) has(t thing) bool { return s.idsByAddress()[t.address] == t.id }

// after returns the state once an action is done. id is that of a create.
func (s *state) after(a action, id string) *state {
	next := &state{s.lineage, s.serial + 1, map[string]string{}}
	maps.Copy(next.ids, s.ids)
	if next.ids[a.address] = id; a.verb == remove {
		delete(next.ids, a.address)
	}
	return next
}

// output is the version of the files that the state was applied from.
func (s *state) output() string {
	for _, address := range slices.Sorted(maps.Keys(s.idsByAddress())) {
		if version, found := strings.CutPrefix(address, "files."); found {
			return version
		}
	}
	return ""
}

func (w *world) describe(m *member, s *state) lifecycle.State {
	found := lifecycle.State{Location: w.location(m), WasStored: m.stored.marked}
	if s == nil {
		return found
	}
	found.Exists, found.Lineage, found.Serial, found.Digest = true, s.lineage, uint64(s.serial), s.lineage+"/"+strconv.Itoa(s.serial)
	if found.Location.Managed() {
		found.Owner, found.Address = m.name.String(), found.Location.Address
	}
	return found
}

// The verbs. An import's is followed by its ID.
const create, remove, adopt = "create", "delete", "import "

type action struct{ verb, address string }

// plan is what the engine would do, and what it was made from.
type plan struct {
	// key is set once it is saved.
	key     string
	inputs  inputs
	destroy bool
	// oneOff is set for any one-off plan, and partial for one with a target.
	oneOff, partial bool
	state           *state
	actions         []action
	// imports are the IDs by address.
	imports map[string]string
}

func (m *member) plan(in inputs, destroy bool, from *state) plan {
	p, ids := plan{inputs: in, destroy: destroy, state: from}, from.idsByAddress()
	var wanted []string
	if !destroy {
		wanted = in.addresses()
	}
	for _, address := range wanted {
		if !slices.ContainsFunc(m.cloud, func(t thing) bool { return t.id == ids[address] }) {
			p.actions = append(p.actions, action{create, address})
		}
	}
	for _, address := range slices.Sorted(maps.Keys(ids)) {
		if !slices.Contains(wanted, address) {
			p.actions = append(p.actions, action{remove, address})
		}
	}
	return p
}

// limitedTo applies a one-off operation, whose addresses are a kind of resource.
func (p plan) limitedTo(operation lifecycle.Operation) plan {
	p.oneOff, p.partial = true, len(operation.Targets) > 0
	if p.partial {
		p.actions = slices.DeleteFunc(p.actions, func(a action) bool { return !strings.HasPrefix(a.address, operation.Targets[0]) })
		return p
	}
	address := p.inputs.addresses()[0]
	if !slices.Contains(p.actions, action{create, address}) {
		p.actions = append(p.actions, action{remove, address}, action{create, address})
	}
	return p
}

func (p plan) summary() (summary changes.Summary) {
	for _, a := range p.actions {
		switch a.verb {
		case create:
			summary.Counts.Add++
		case remove:
			summary.Counts.Destroy++
		default:
			summary.Counts.Imported++
		}
		summary.Digest += a.verb + " " + a.address + ";"
	}
	summary.DeletesAll = p.destroy
	return summary
}

// perform changes the cloud, and returns the state as the engine then has it.
func (w *world) perform(m *member, a action, local *state) (next *state, id string) {
	if a.verb == create {
		id = w.newID("thing")
		m.cloud = append(m.cloud, thing{address: a.address, id: id})
	} else {
		m.cloud = slices.DeleteFunc(m.cloud, func(t thing) bool { return t.id == local.ids[a.address] })
	}
	w.note(m, func() string { return "really does: " + a.verb + " " + a.address })
	return local.after(a, id), id
}
