// Package observe tells others what came of a run. No observer can fail one.
package observe

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/logs"
	"github.com/tfagent/tfagent/internal/record"
	"github.com/tfagent/tfagent/workspace"
)

// Report is something that happened to a workspace. All its text is redacted.
type Report struct {
	Namespace, Workspace string
	// UID is the workspace ConfigMap's, if there is one.
	UID     types.UID
	Outcome record.Outcome
	// Changed is false of a run that only confirmed what the status said already.
	Changed bool
	// Asked reports an answer to an annotation.
	Asked bool
	// Notifications are those of the last settings that were valid.
	Notifications []workspace.Notification
	// Run is set when a run has ended.
	Run *record.RunSummary
	// Record is the workspace's record, if it could be read. It must not be changed or kept.
	Record *record.Record
	Log    *slog.Logger
}

// Observer takes reports. It must return by the time its context ends.
type Observer interface {
	Observe(context.Context, Report)
}

// Events records changes and answers as Events on the workspace's ConfigMap. It creates each directly, since
// client-go's recorder drops what is queued when the program ends.
type Events struct{ Events kube.Resource[*corev1.Event] }

// Observe implements Observer.
func (e Events) Observe(ctx context.Context, report Report) {
	if !report.Changed && !report.Asked {
		return
	}
	host, _ := os.Hostname()
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", report.Workspace, time.Now().UnixNano())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "ConfigMap", Namespace: report.Namespace, Name: report.Workspace, UID: report.UID,
		},
		Type: corev1.EventTypeNormal, Reason: string(report.Outcome.Reason), Message: logs.Shorten(report.Outcome.Message, 1024),
		Source: corev1.EventSource{Component: "tfagent", Host: host}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	switch phase := report.Outcome.Phase; {
	case phase == record.Failed || phase == record.Drifted || report.Outcome.Reason == record.PlanStale:
		event.Type = corev1.EventTypeWarning
	case phase == record.AwaitingApproval || phase == record.Destroyed:
		event.Reason = string(phase)
	}
	if _, err := e.Events.Write(ctx, event); err != nil && !kube.Raced(err) {
		report.Log.Warn("could not record an Event", "error", err)
	}
}
