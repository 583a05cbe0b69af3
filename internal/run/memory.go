package run

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/system/memory"
)

// guardMemory has the run stopped when the container is near its limit. The status says so at once,
// since the kernel may yet be quicker than the engine.
func (r *run) guardMemory(ctx context.Context) (_ context.Context, done func()) {
	var telling sync.WaitGroup
	ctx, tracked := r.workspace.env.Pipeline.Memory.Track(ctx, func(cause *memory.Error) {
		r.stop(cause)
		telling.Go(func() {
			ctx, cancel := context.WithTimeout(r.saving, reporterTimeout)
			defer cancel()
			_ = r.workspace.Store.NoteShortOfMemory(ctx, r.number, cause.Error()) // the run's end says the same
		})
	})
	return ctx, func() {
		r.machine.Measured(tracked.End())
		telling.Wait()
	}
}

// ownPod is the name of this process's pod, unless that sets another hostname, or "" outside a cluster.
func ownPod() string {
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return ""
	}
	name, _ := os.Hostname()
	return name
}

// memoryOfCrash returns what shows that the record's last run has crashed for want of memory, or "".
// Reading its pod takes a right that an agent need not have.
func (w *Workspace) memoryOfCrash(ctx context.Context, record lifecycle.Record, shown lifecycle.Status) string {
	if !record.Unfinished() {
		return ""
	}
	crashed := record.Latest()
	if known := shown.MemoryOf(crashed); known != "" || record.Pod() == "" {
		return known
	}
	pod, err := w.env.Client.Pods(w.Name.Namespace).Find(ctx, record.Pod())
	if err == nil && pod != nil && wasOOMKilled(pod, crashed.Started) {
		return lifecycle.KilledForMemory
	}
	return ""
}

// wasOOMKilled looks for an agent's container that was there when a run started, and was killed afterwards.
// In a pod of several, only the name tells which is the agent's.
func wasOOMKilled(pod *corev1.Pod, started time.Time) bool {
	all := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for _, container := range all {
		for _, end := range []*corev1.ContainerStateTerminated{container.State.Terminated, container.LastTerminationState.Terminated} {
			if end != nil && end.Reason == "OOMKilled" && (len(all) == 1 || container.Name == "tfagent") &&
				!end.StartedAt.After(started) && !end.FinishedAt.Time.Before(started.Truncate(time.Second)) {
				return true
			}
		}
	}
	return false
}
