package lifecycle

import (
	"fmt"
	"strings"
)

// memoryMark precedes the out-of-memory note in a status message. The note goes into the status because those who
// learn of the shortage may not write the record.
const memoryMark = "; " + string(OutOfMemory) + ": "

// ShortOfMemory returns the status with an out-of-memory note added. Store it only if changed is true: the status
// shows this run as under way, and had no such note.
func (s Status) ShortOfMemory(run int, known string) (_ Status, changed bool) {
	changed = s.Running() && s.Number() == run && !strings.Contains(s.Message, memoryMark)
	s.Message += memoryMark + known
	return s, changed
}

// MemoryOf returns the status's out-of-memory note about a run that has crashed, or "".
func (s Status) MemoryOf(crashed RunSummary) string {
	if _, known, _ := strings.Cut(s.Message, memoryMark); s.Number() == crashed.Number && (s.Running() || s.Reason == JobFailed) {
		return known
	}
	return ""
}

// KilledForMemory is what a pod's status tells of a container that the kernel has killed.
const KilledForMemory = "the kernel killed its container at the memory limit: raise that"

// Measured notes the most bytes that the run has taken.
func (a *ActiveRun) Measured(peak int64) {
	a.record.editLatest(func(run *RunSummary) { run.PeakMemory = peak })
}

// Memory is PeakMemory as a pod's resources write it, or "" if that is not known.
func (r RunSummary) Memory() string {
	if r.PeakMemory == 0 {
		return ""
	}
	return fmt.Sprintf("%dMi", (r.PeakMemory+1<<20-1)>>20)
}

// RunsIn notes the run's pod, whose status may tell later why it has crashed.
func (a *ActiveRun) RunsIn(pod string) { a.record.work.Pod = pod }

// Pod returns the name of the pod that made the latest run, or "" if it ran outside a cluster.
func (r Record) Pod() string { return r.work.Pod }
