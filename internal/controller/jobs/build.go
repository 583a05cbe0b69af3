// Package jobs makes the Job that carries out one run, and says what has become of it.
package jobs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/workspace"
)

const (
	containerName = "tfagent"
	// afterAnnotation is the workspace's latest run when the Job was made.
	afterAnnotation = "tfagent.dev/after-run"
	// occasionAnnotation identifies what the workspace was like then.
	occasionAnnotation = "tfagent.dev/cause"
	// fleetAnnotation marks the Job of a server that takes every labelled workspace.
	fleetAnnotation = "tfagent.dev/fleet"
	// specAnnotation is a digest of the Job as it was made.
	specAnnotation = "tfagent.dev/spec"
)

// Name is the one name of a workspace's Job, so that of several replicas only one can create it.
func Name(workspace string) string {
	return fmt.Sprintf("tfagent-%s-%.8s", strings.TrimRight(workspace[:min(len(workspace), 40)], "-"), digest.Text(workspace))
}

// CheckTemplate says why a CronJob cannot be the template.
func CheckTemplate(name string, template *batchv1.CronJob) error {
	switch {
	case template == nil:
		return fmt.Errorf("there is no CronJob %s: create it, suspended, or correct --job-template", name)
	case template.Spec.Suspend == nil || !*template.Spec.Suspend:
		return fmt.Errorf("the CronJob %s is only a template: set its spec.suspend to true", name)
	case agentOf(&template.Spec.JobTemplate.Spec.Template.Spec) == nil:
		return fmt.Errorf("the CronJob %s has no container named %s: give that name to the one that runs `tfagent run`", name, containerName)
	}
	return nil
}

func agentOf(pod *corev1.PodSpec) *corev1.Container {
	if at := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == containerName }); at >= 0 {
		return &pod.Containers[at]
	}
	return nil
}

// AssignmentVariable holds, in a Job's container, the Assignment that the Job was made for. Unlike a
// flag, it is no error to an older image.
const AssignmentVariable = "TFAGENT_ASSIGNMENT"

// Assignment identifies what decides who runs a workspace: its job settings, and its label. A pod can
// take minutes to start, and must not run a workspace for which another Job would be made by now.
func Assignment(settings workspace.Job, labelled bool) string {
	text, _ := json.Marshal(settings) // plain data always encodes
	return digest.Text(string(text), strconv.FormatBool(labelled))
}

// Run is the run that a Job is for.
type Run struct {
	Workspace string
	// After is the workspace's latest run so far.
	After int
	// Occasion changes with anything that could make another Job fare better.
	Occasion string
	Settings workspace.Job
	// Labelled reports that the workspace has the fleet's label, and Fleet that the server goes by that.
	Labelled, Fleet bool
	// Flags follow the workspace's name in the container's arguments.
	Flags []string
}

// fromTemplate returns a Job that has a label, as its pod has, and the workspace's settings.
func fromTemplate(template *batchv1.CronJob, name, label, value string, settings workspace.Job) (*batchv1.Job, error) {
	from := template.Spec.JobTemplate.DeepCopy()
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: from.Labels, Annotations: from.Annotations}, Spec: from.Spec}
	pod := &job.Spec.Template
	metav1.SetMetaDataLabel(&job.ObjectMeta, label, value)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, label, value)
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, kube.FormatAnnotation, kube.FormatVersion)
	job.Spec.BackoffLimit, pod.Spec.RestartPolicy = new(int32(0)), corev1.RestartPolicyNever // the server retries
	if account := settings.ServiceAccountName; account != "" {
		pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = account, account
	}
	agent := agentOf(&pod.Spec)
	agent.Resources.Requests = with(agent.Resources.Requests, settings.Resources.Requests)
	agent.Resources.Limits = with(agent.Resources.Limits, settings.Resources.Limits)
	return job, selectNodes(&pod.Spec, settings.NodeSelector)
}

// PreviewLabel names the workspace on a preview's Job. It lacks the owner's label, or it would pass for a run's.
const PreviewLabel = "tfagent.dev/preview-of"

// PreviewName is the one name of the Job of a workspace's previews. A run's ends in a digest.
func PreviewName(workspace string) string { return Name(workspace) + "-p" }

// BuildPreview returns the Job that carries out an order. It ends and goes by itself if its server does not see to that.
func BuildPreview(template *batchv1.CronJob, name, order string, settings *workspace.Settings) (*batchv1.Job, error) {
	wanted := settings.Job
	wanted.ServiceAccountName = cmp.Or(wanted.PreviewServiceAccountName, wanted.ServiceAccountName)
	job, err := fromTemplate(template, PreviewName(name), PreviewLabel, name, wanted)
	agent := agentOf(&job.Spec.Template.Spec)
	agent.Args = slices.Concat(agent.Args, []string{name, "--preview-order=" + order}) // an older image refuses the flag, and so makes no run
	job.Spec.ActiveDeadlineSeconds, job.Spec.TTLSecondsAfterFinished = new(int64(settings.Timeout.Seconds())+1), new(int32(600))
	return job, err
}

// Build returns the Job for a run, from a template that CheckTemplate accepts.
func Build(template *batchv1.CronJob, run Run) (*batchv1.Job, error) {
	job, err := fromTemplate(template, Name(run.Workspace), kube.OwnerLabel, run.Workspace, run.Settings)
	agent := agentOf(&job.Spec.Template.Spec)
	agent.Args = slices.Concat(agent.Args, []string{run.Workspace}, run.Flags)
	agent.Env = append(agent.Env, corev1.EnvVar{Name: AssignmentVariable, Value: Assignment(run.Settings, run.Labelled)})
	spec, _ := job.Spec.Marshal() // generated code that has no way to fail, and sorts its maps
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, specAnnotation, digest.Bytes(spec))
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, afterAnnotation, strconv.Itoa(run.After))
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, occasionAnnotation, run.Occasion)
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, fleetAnnotation, strconv.FormatBool(run.Fleet))
	return job, err
}

func with(list corev1.ResourceList, wanted workspace.Quantities) corev1.ResourceList {
	merged := corev1.ResourceList{}
	maps.Copy(merged, list)
	for name, text := range map[corev1.ResourceName]string{corev1.ResourceCPU: wanted.CPU, corev1.ResourceMemory: wanted.Memory} {
		if amount, err := resource.ParseQuantity(text); err == nil { // only one that is unset fails
			merged[name] = amount
		}
	}
	return merged
}

// selectNodes lets a workspace narrow the operator's choice of nodes, and never leave it.
func selectNodes(pod *corev1.PodSpec, wanted map[string]string) error {
	merged := map[string]string{}
	maps.Copy(merged, wanted)
	for _, key := range slices.Sorted(maps.Keys(pod.NodeSelector)) {
		if value, set := wanted[key]; set && value != pod.NodeSelector[key] {
			return fmt.Errorf("job.nodeSelector sets %s, which the operator's template has as %q: remove it", key, pod.NodeSelector[key])
		}
		merged[key] = pod.NodeSelector[key]
	}
	pod.NodeSelector = merged
	return nil
}

// OfFleet reports a Job whose workspace is served only while it has the label.
func OfFleet(job *batchv1.Job) bool { return job.Annotations[fleetAnnotation] == "true" }

// Alike reports whether two Jobs were built from the same template and settings.
func Alike(a, b *batchv1.Job) bool {
	return a.Annotations[specAnnotation] == b.Annotations[specAnnotation]
}
