package lifecycle

import (
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

func TestAStateWithNoSnapshotIsOwedABackup(t *testing.T) {
	var r Record
	owed := func(stored State) int {
		stored.Exists, stored.Lineage = true, "one"
		r.custody.mark.note(stored)
		return r.Unsnapshotted().Count
	}
	testenv.Equal(t, "with its snapshot", owed(State{Digest: "a", Snapshot: "a"}), 0)
	testenv.Equal(t, "read again", owed(State{Digest: "a"}), 0)
	testenv.Equal(t, "after an apply at a full quota", owed(State{Digest: "b", Snapshot: "a"}), 1)
	testenv.Equal(t, "once there is room", owed(State{Digest: "b", Snapshot: "b"}), 0)
	testenv.Equal(t, "in another backend", owed(State{Digest: "c", Location: Location{Backend: "s3"}}), 0)
}
