package agent

import (
	"context"

	"github.com/tfagent/tfagent/internal/admin"
	"github.com/tfagent/tfagent/statestore"
)

// Backup is one backup of a state, as far as its name tells.
type Backup struct {
	Name string
	// Snapshot has only the start of its lineage, and its size is that of the encrypted object.
	Snapshot statestore.Snapshot
}

// Backups lists a workspace's backups, oldest first, or none without state.backup. namespace is where
// the workspace was when it made them, if that is not the agent's.
func (a *Agent) Backups(ctx context.Context, name, namespace string) ([]Backup, error) {
	found, err := admin.Backups(ctx, a.env, name, namespace)
	var backups []Backup
	for _, each := range found {
		backups = append(backups, Backup{each.Name(), each.Snapshot})
	}
	return backups, err
}

// BackupChoice says which backup RestoreBackup takes.
type BackupChoice struct {
	// Identity is a file of age private keys.
	Identity []byte
	// Backup is its name, or its snapshot's ID or serial. The default is the newest.
	Backup string
	// Namespace is where the workspace was when it made the backup, if that is not the agent's.
	Namespace string
}

// The errors of a RestoreBackup that names no backup, and has found nothing to do.
var (
	ErrNoBackup     = admin.ErrNoBackup
	ErrStateIsAhead = admin.ErrStateIsAhead
)

// RestoreBackup makes a backup the workspace's state, and brings back its audit trail. The next changes
// await approval. A backup that is not whole, or is another workspace's, changes nothing.
func (a *Agent) RestoreBackup(ctx context.Context, name string, choice BackupChoice) (statestore.Snapshot, error) {
	return admin.RestoreBackup(ctx, a.env, name, admin.BackupChoice(choice))
}

// Workspaces names the ConfigMaps of the namespace that hold a workspace.yaml.
func (a *Agent) Workspaces(ctx context.Context) ([]string, error) {
	return admin.Workspaces(ctx, a.env)
}
