package lifecycle

import "slices"

// maxJournal bounds the record. The oldest finished entries go first, and are the likeliest to be
// in the stored state.
const maxJournal = 4000

// Journal is what an apply is known to have started.
type Journal struct {
	Run     int     `json:"run"`
	Entries []Entry `json:"entries,omitempty"`
	// Aim identifies what the apply was to bring about. An older release did not store it.
	Aim string `json:"aim,omitempty"`
}

// Entry is an action that was in flight, or a create that finished. Any other finished action needs
// no entry: the next refresh finds it.
type Entry struct {
	Address  string `json:"address"`
	Action   string `json:"action"`
	ID       string `json:"id,omitempty"`
	Finished bool   `json:"finished,omitempty"`
	// Earlier marks a resource that an earlier apply created, that the state lacks, and that this apply does not
	// import.
	Earlier bool `json:"earlier,omitempty"`
}

// Note records an action, replacing any earlier entry for the same address and action. A finished action is kept
// only if it is a create.
func (j *Journal) Note(entry Entry) {
	j.Entries = slices.DeleteFunc(j.Entries, func(e Entry) bool { return e.Address == entry.Address && e.Action == entry.Action })
	if entry.Finished && entry.Action != "create" {
		return
	}
	if j.Entries = append(j.Entries, entry); len(j.Entries) > maxJournal {
		oldest := max(slices.IndexFunc(j.Entries, func(e Entry) bool { return e.Finished }), 0)
		j.Entries = slices.Delete(j.Entries, oldest, oldest+1)
	}
}

// without drops the creates that a state holds. ids are that state's IDs by address.
func (j Journal) without(ids map[string]string) Journal {
	j.Entries = slices.DeleteFunc(slices.Clone(j.Entries), func(entry Entry) bool {
		id, stored := ids[entry.Address]
		return entry.Finished && stored && (id == "" || entry.ID == "" || id == entry.ID)
	})
	return j
}

// Own returns the journal without the entries that an earlier apply left and this one does not import. It returns
// the zero Journal if no finished entry remains.
func (j Journal) Own() Journal {
	j.Entries = slices.DeleteFunc(slices.Clone(j.Entries), func(entry Entry) bool { return entry.Earlier })
	if !slices.ContainsFunc(j.Entries, func(entry Entry) bool { return entry.Finished }) {
		return Journal{}
	}
	return j
}

// Addresses lists the resources in the journal.
func (j Journal) Addresses() (addresses []string) {
	for _, entry := range j.Entries {
		addresses = append(addresses, entry.Address)
	}
	return addresses
}
