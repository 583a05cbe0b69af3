package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/lifecycle"
)

// Progress is what has become of a Job.
type Progress struct {
	Job lifecycle.Job
	// Imminent is set for a stuck Job that an autoscaler may be making room for.
	Imminent bool
}

// Live reports a Job whose agent runs, or is likely to soon.
func (p Progress) Live() bool {
	return p.Job.Stage == lifecycle.JobStarting || p.Job.Stage == lifecycle.JobRunning || p.Imminent
}

// How long a Job may go without a pod, and a pod without a node or a container, before it is given up on.
const (
	podPatience       = 10 * time.Second
	nodePatience      = time.Minute
	containerPatience = 2 * time.Minute
)

// Of says what has become of a Job. pods may hold those of other Jobs too.
func Of(job *batchv1.Job, pods []*corev1.Pod, now time.Time) Progress {
	var pod *corev1.Pod
	for _, each := range pods {
		if metav1.IsControlledBy(each, job) && (pod == nil || pod.CreationTimestamp.Before(&each.CreationTimestamp)) {
			pod = each
		}
	}
	p := stageOf(job, pod, now)
	p.Job.Name, p.Job.UID, p.Job.Occasion = job.Name, string(job.UID), job.Annotations[occasionAnnotation]
	p.Job.After, _ = strconv.Atoi(job.Annotations[afterAnnotation])
	if pod != nil && agentEnd(pod) != nil {
		p.Job.OutOfMemory = agentEnd(pod).Reason == "OOMKilled"
	}
	return p
}

func at(stage lifecycle.JobStage, cause string) Progress {
	return Progress{Job: lifecycle.Job{Stage: stage, Cause: cause}}
}

func stageOf(job *batchv1.Job, pod *corev1.Pod, now time.Time) Progress {
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			return at(lifecycle.JobSucceeded, "")
		case condition.Type == batchv1.JobFailed:
			return at(lifecycle.JobCrashed, cmp.Or(lastWords(pod), condition.Message))
		}
	}
	switch {
	case pod == nil && job.Status.Active+job.Status.Failed+job.Status.Succeeded == 0 && now.Sub(job.CreationTimestamp.Time) > podPatience:
		return at(lifecycle.JobStuck, "it has no pod, as when a quota, Pod Security or a missing service account forbids one")
	case pod == nil:
		return at(lifecycle.JobStarting, "")
	case agentEnd(pod) != nil:
		return ofEnded(pod, now)
	case pod.Status.Phase == corev1.PodFailed:
		return at(lifecycle.JobCrashed, lastWords(pod))
	case pod.DeletionTimestamp != nil && now.After(pod.DeletionTimestamp.Time): // that is the end of its grace period
		return at(lifecycle.JobCrashed, "its pod was deleted and does not end, as when its node is down")
	case pod.Status.Phase != corev1.PodPending:
		return at(lifecycle.JobRunning, "")
	}
	return ofPending(pod, now)
}

// ofEnded goes by the agent's container, since another may keep the pod running for ever.
func ofEnded(pod *corev1.Pod, now time.Time) Progress {
	p, end := at(lifecycle.JobSucceeded, ""), agentEnd(pod)
	if end.ExitCode != 0 {
		p = at(lifecycle.JobCrashed, lastWords(pod))
	}
	p.Job.Lingers = pod.Status.Phase == corev1.PodRunning && now.Sub(end.FinishedAt.Time) > podPatience
	return p
}

func ofPending(pod *corev1.Pod, now time.Time) Progress {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			p := at(lifecycle.JobStuck, "its pod cannot be scheduled: "+condition.Message)
			p.Imminent = now.Sub(pod.CreationTimestamp.Time) < nodePatience
			return p
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch waiting := container.State.Waiting; {
		case waiting == nil || waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing":
		case strings.Contains(waiting.Reason, "Image"): // the kubelet's words alternate, and the status should not
			return at(lifecycle.JobStuck, "its pod cannot pull the image "+container.Image)
		default:
			return at(lifecycle.JobStuck, fmt.Sprintf("its container %s cannot start: %s: %s", container.Name, waiting.Reason, waiting.Message))
		}
	}
	if now.Sub(pod.CreationTimestamp.Time) > containerPatience {
		return at(lifecycle.JobStuck, "its pod has not started, as when a volume cannot be mounted")
	}
	return at(lifecycle.JobStarting, "")
}

func agentEnd(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	for _, container := range pod.Status.ContainerStatuses {
		if container.Name == containerName {
			return container.State.Terminated
		}
	}
	return nil
}

func lastWords(pod *corev1.Pod) string {
	if pod == nil {
		return ""
	}
	if end := agentEnd(pod); end != nil {
		return cmp.Or(strings.TrimSpace(end.Message), fmt.Sprintf("%s, with exit status %d", end.Reason, end.ExitCode))
	}
	return cmp.Or(pod.Status.Message, "its pod has failed")
}
