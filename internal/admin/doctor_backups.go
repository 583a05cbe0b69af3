package admin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/report/backup"
)

// checkBackups writes nothing to the store, so only an agent's own tries show whether it may.
func (d *doctor) checkBackups(ctx context.Context) (Finding, error) {
	if d.seen == nil || d.seen.Spec.Settings.State.Backup == nil {
		return Finding{}, nil
	}
	if d.location != (lifecycle.Location{}) && !d.location.Managed() {
		return doubtful("", "the state is in %s, and only a Managed state is backed up: remove state.backup", d.location), nil
	}
	if debt := d.record.Facts().Backup; debt.Count > 0 {
		return Finding{}, lifecycle.Fail(lifecycle.BackupFailed, "backups have been owed since %s: %s", debt.Since.Format(time.RFC3339), debt.Problem)
	}
	settings := *d.seen.Spec.Settings.State.Backup
	folder := backup.FolderOf(settings, d.workspace.Name)
	if err := folder.Connect(ctx, d.env.Client, d.env.Namespace, backup.Agent); err != nil && settings.SecretName == "" {
		return skipped("it needs the pod's identity: run it there with `kubectl exec`"), nil
	} else if err != nil {
		return Finding{}, err
	}
	listed, err := folder.List(ctx)
	switch {
	case backup.RulesOutWriting(err):
		return Finding{}, err
	case err != nil:
		return doubtful(lifecycle.BackupFailed, "they cannot be listed, so a first apply awaits approval: %v", err), nil
	case len(listed) == 0:
		return sound("%s has none yet", folder), nil
	case !d.record.HasState() && !d.record.Destroyed():
		return doubtful(lifecycle.StateMissing, "the workspace has no state, and %s has backups: restore it with `tfagent state restore %s --from-backup --identity FILE -n %s`",
			folder, d.workspace.Name.Workspace, d.env.Namespace), nil
	}
	newest := listed[len(listed)-1]
	return sound("%s", strings.TrimSuffix(fmt.Sprintf("%s has %d, and the newest is %s; %s", folder, len(listed), newest.Name(), otherLineage(listed, newest)), "; ")), nil
}
