package lifecycle

import (
	"fmt"
	"strings"
)

// memoryMark leads, in a status, to what is known of the memory of a run that has not ended. It is kept
// there and not in the record, since whoever knows it may not write the record.
const memoryMark = "; " + string(OutOfMemory) + ": "

// ShortOfMemory returns the status with what is known of that, if it still tells of the run with this number.
func (s Status) ShortOfMemory(run int, known string) (_ Status, changed bool) {
	changed = s.Running() && s.Number() == run && !strings.Contains(s.Message, memoryMark)
	s.Message += memoryMark + known
	return s, changed
}

// MemoryOf returns what the status knows of that, for a run that has crashed, or "".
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

// Pod is that of the latest run, if it was in one.
func (r Record) Pod() string { return r.work.Pod }
