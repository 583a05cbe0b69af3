// Package backup copies a state's snapshots to an S3-compatible store, encrypted with age, and reads them back.
//
// A backup is two objects. NAME.tfstate.gz.age is the state, and NAME.history.json.gz.age is the audit
// trail with what else a restore needs. Both are stored formats.
package backup

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/statestore"
)

const (
	stateSuffix   = ".tfstate.gz.age"
	historySuffix = ".history.json.gz.age"
	timeLayout    = "20060102T150405.000Z"
)

// Backup is what a backup's name says of it. Equal snapshots get equal names, so one that is sent twice
// makes no second backup, and no name ever stands for two states.
type Backup struct {
	// Snapshot has only the start of its lineage, and the size of the object, if it comes from a listing.
	Snapshot statestore.Snapshot
	// Keys is a short digest of the recipients. A change to them has the kept snapshots sent again.
	Keys string
}

// Name is the name of the backup's objects, less their endings.
func (b Backup) Name() string {
	s := b.Snapshot
	return fmt.Sprintf("%s_%s_%s_%s_%s", s.Time.UTC().Format(timeLayout), s.ID, s.Cause, shortLineage(s.Lineage), b.Keys)
}

var startOfUUID = regexp.MustCompile(`^[0-9a-f]{8}`)

// shortLineage takes any text, since only the engines make a lineage a UUID.
func shortLineage(lineage string) string {
	return cmp.Or(startOfUUID.FindString(lineage), digest.Text(lineage)[:8])
}

// Answers reports whether a person may mean this backup by a text: its name, its object's, its snapshot's ID or its serial.
func (b Backup) Answers(text string) bool {
	return slices.Contains([]string{b.Name(), b.Snapshot.ID, strconv.FormatUint(b.Snapshot.Serial, 10)}, strings.TrimSuffix(text, stateSuffix))
}

var objectName = regexp.MustCompile(`^([\dT.]+Z)_((\d+)-[0-9a-f]{8})_([A-Za-z]+)_([0-9a-f]{8})_([0-9a-f]+)` + regexp.QuoteMeta(stateSuffix) + `$`)

// parseName returns false for an object that is no backup's state.
func parseName(object string) (Backup, bool) {
	parts := objectName.FindStringSubmatch(object)
	if parts == nil {
		return Backup{}, false
	}
	taken, timeErr := time.Parse(timeLayout, parts[1])
	serial, serialErr := strconv.ParseUint(parts[3], 10, 64)
	snapshot := statestore.Snapshot{ID: parts[2], Serial: serial, Cause: statestore.Cause(parts[4]), Lineage: parts[5], Time: taken}
	return Backup{snapshot, parts[6]}, timeErr == nil && serialErr == nil
}

// compare puts the older first. The snapshots of an older release may share a second.
func compare(a, b Backup) int {
	return cmp.Or(a.Snapshot.Time.Compare(b.Snapshot.Time), cmp.Compare(a.Snapshot.Serial, b.Snapshot.Serial), strings.Compare(a.Snapshot.ID, b.Snapshot.ID))
}

func keysOf(recipients []string) string {
	return digest.Text(slices.Compact(slices.Sorted(slices.Values(recipients)))...)[:6]
}
