package record

import "slices"

// maxJournal bounds the record. The oldest finished entries go first, and are the likeliest to be
// in the stored state.
const maxJournal = 4000

// Journal is what an apply is known to have started.
type Journal struct {
	Run     int     `json:"run"`
	Entries []Entry `json:"entries,omitempty"`
}

// Entry is an action that was in flight, or a create that finished. Any other finished action needs
// no entry: the next refresh finds it.
type Entry struct {
	Address  string `json:"address"`
	Action   string `json:"action"`
	ID       string `json:"id,omitempty"`
	Finished bool   `json:"finished,omitempty"`
}

// Note adds an action, in place of its own start.
func (j *Journal) Note(entry Entry) {
	j.Forget(entry.Address, entry.Action)
	if entry.Finished && entry.Action != "create" {
		return
	}
	if j.Entries = append(j.Entries, entry); len(j.Entries) > maxJournal {
		oldest := max(slices.IndexFunc(j.Entries, func(e Entry) bool { return e.Finished }), 0)
		j.Entries = slices.Delete(j.Entries, oldest, oldest+1)
	}
}

// Forget drops an action whose end the engine has dealt with.
func (j *Journal) Forget(address, action string) {
	j.Entries = slices.DeleteFunc(j.Entries, func(e Entry) bool { return e.Address == address && e.Action == action })
}
