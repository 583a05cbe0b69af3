package run

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/report"
	"github.com/tfagent/tfagent/internal/report/explain"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/statestore"
	"github.com/tfagent/tfagent/workspace"
)

const reporterTimeout = 3 * time.Second

// Announcer tells of what happens to a workspace, and shows what cannot be recorded.
type Announcer struct {
	name      lifecycle.Name
	store     store.Store
	log       *slog.Logger
	reporters []report.Reporter
	uid       types.UID
	// notifications are those of the last settings that could be read, since broken ones are worth telling of.
	notifications []workspace.Notification
}

// Observed notes where to tell of the workspace.
func (a *Announcer) Observed(seen observe.Workspace) {
	if a.uid = ""; seen.ConfigMap != nil {
		a.uid = seen.ConfigMap.UID
	}
	if seen.HasSettings {
		a.notifications = seen.Spec.Settings.Notifications
	}
}

func (a *Announcer) tell(ctx context.Context, news report.News) {
	ctx, cancel := context.WithTimeout(ctx, reporterTimeout)
	defer cancel()
	news.Namespace, news.Workspace, news.UID, news.Notifications = a.name.Namespace, a.name.Workspace, a.uid, a.notifications
	if news.Log == nil {
		news.Log = a.log
	}
	for _, reporter := range a.reporters {
		reporter.Tell(ctx, news)
	}
}

// Audit adds entries to the audit trail, and tells of each that is new there. It logs any error.
func (a *Announcer) Audit(ctx context.Context, entries ...lifecycle.AuditEntry) error {
	added, err := a.store.File(ctx, entries)
	if err != nil {
		a.log.Warn("could not write the audit trail", "error", err)
		return err
	}
	var telling sync.WaitGroup
	defer telling.Wait()
	for _, entry := range added {
		log := a.log
		if entry.Run != 0 {
			log = log.With(logs.RunKey, entry.Run)
		}
		log.LogAttrs(ctx, slog.LevelInfo, "audit", auditAttrs(entry)...)
		telling.Go(func() { a.tell(ctx, report.News{Audit: &entry}) })
		if err := a.store.KeepDiff(ctx, entry); err != nil {
			a.log.Warn("could not keep the diff of the apply", "error", err)
		}
	}
	return nil
}

func auditAttrs(entry lifecycle.AuditEntry) []slog.Attr {
	attrs := []slog.Attr{
		slog.String("action", string(entry.Action)), slog.String("user", entry.User), slog.Bool("verified", entry.Verified),
		slog.String("reason", entry.Reason), slog.String("plan", entry.Plan), slog.String("operation", entry.Operation),
		slog.String("revision", entry.Revision), slog.String("author", entry.Author), slog.String("subject", entry.Subject),
		slog.String("changes", entry.Changes), slog.String("result", entry.Result),
	}
	return slices.DeleteFunc(attrs, func(attr slog.Attr) bool {
		return attr.Value.String() == "" || attr.Key == "verified" && entry.User == ""
	})
}

// Show puts an outcome in the status and not in the record. It reports whether its reason is new there.
func (a *Announcer) Show(ctx context.Context, record lifecycle.Record, outcome lifecycle.Outcome) (isNew bool) {
	was, written, err := a.store.ShowWithoutLease(ctx, record.Status(), explain.Tidy(outcome, &redact.Redactor{}))
	if err != nil {
		a.log.Warn("could not write the status", "error", err)
	}
	return written && (was.Reason != outcome.Reason || was.Phase != outcome.Phase)
}

// ShowAndTell is Show, and tells of the outcome once however many replicas show it.
func (a *Announcer) ShowAndTell(ctx context.Context, record lifecycle.Record, outcome lifecycle.Outcome) {
	if outcome = explain.Tidy(outcome, &redact.Redactor{}); a.Show(ctx, record, outcome) {
		a.log.Warn(outcome.String())
		a.tell(ctx, report.News{Outcome: outcome, Changed: true, Record: record})
	}
}

// GiveUp reports a pass that could not record anything. problem is that of the workspace's settings, if any.
func (a *Announcer) GiveUp(ctx context.Context, record lifecycle.Record, problem, err error) lifecycle.Outcome {
	held, locked := errors.AsType[*statestore.HeldError](err)
	if locked && problem != nil {
		err = problem
	}
	outcome := explain.Outcome(ctx, err, &redact.Redactor{})
	a.log.Error(outcome.String())
	if a.uid == "" && !record.Deleting() || outcome.Reason == lifecycle.Interrupted || outcome.Reason == lifecycle.APIError {
		return outcome
	}
	// While one of our runs holds the Lease or may have taken it, the status is that run's to write.
	ours := locked && isRunOf(a.name, held)
	if outcome.Reason != lifecycle.LeaseLost && outcome.Reason != lifecycle.NameConflict && (!ours || outcome.Reason != lifecycle.Locked) {
		a.Show(ctx, record, outcome)
	}
	a.tell(ctx, report.News{Outcome: outcome, Changed: true, Record: record})
	return outcome
}
