package statestore_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/statestore"
)

func TestEachArrivalOfASnapshotIsBackedUpOnceAndInOrder(t *testing.T) {
	store, errDown := newPlace(t).store(), errors.New("down")
	take := func(serial int, cause statestore.Cause) {
		_, err := store.Snapshot(t.Context(), stateOf(serial, 3), cause)
		testenv.Must(t, err)
	}
	var all []statestore.Snapshot
	// backUp fails from the snapshot with a serial on, and says what was sent and how many are owed.
	backUp := func(destination string, failing uint64, meanwhile func()) (sent string) {
		owed, err := store.BackUp(t.Context(), destination, func(snapshot statestore.Snapshot, write func(io.Writer) error) error {
			if snapshot.Serial == failing {
				return errDown
			}
			var chunks gz.Chunks
			testenv.Must(t, write(&chunks))
			data, _, err := chunks.Decompress(1 << 30)
			testenv.Equal(t, "that it is whole", err == nil && bytes.Equal(data, stateOf(int(snapshot.Serial), 3)), true)
			sent, all = sent+fmt.Sprint(snapshot.Serial, " ", snapshot.Cause, ", "), append(all, snapshot)
			meanwhile()
			return nil
		})
		testenv.Equal(t, "that it failed", errors.Is(err, errDown), failing != 0)
		return fmt.Sprint(sent, len(owed), " owed")
	}
	nothing := func() {}
	for serial := 1; serial <= 3; serial++ {
		take(serial, statestore.Applied)
	}
	testenv.Equal(t, "a failure", backUp("one", 2, nothing), "3 Applied, 2 owed")
	testenv.Equal(t, "the retry", backUp("one", 0, func() { take(4, statestore.Applied) }), "2 Applied, 1 Applied, 0 owed")
	testenv.Equal(t, "what came meanwhile", backUp("one", 0, nothing), "4 Applied, 0 owed")
	take(4, statestore.Replaced)
	take(1, statestore.Pushed)
	testenv.Equal(t, "a state that is back", backUp("one", 0, nothing), "1 Pushed, 0 owed")
	slices.SortFunc(all, func(a, b statestore.Snapshot) int { return a.Time.Compare(b.Time) })
	var order []uint64
	for _, snapshot := range slices.CompactFunc(all, func(a, b statestore.Snapshot) bool { return a.Time.Equal(b.Time) }) {
		order = append(order, snapshot.Serial)
	}
	testenv.Equal(t, "the order of their times", fmt.Sprint(order), "[1 2 3 4 1]")
	testenv.Equal(t, "another destination", backUp("two", 3, nothing), "1 Pushed, 4 Applied, 2 owed")

	testenv.Equal(t, "while all are dropped", backUp("two", 0, func() { testenv.Must(t, store.DropSnapshots(t.Context())) }), "3 Applied, 0 owed")
	left, err := store.Snapshots(t.Context())
	testenv.Equal(t, "the snapshots", fmt.Sprint(left, err), "[] <nil>")
}
