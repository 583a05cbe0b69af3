package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"filippo.io/age"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/observe"
	"github.com/tfagent/tfagent/internal/report/backup"
	"github.com/tfagent/tfagent/internal/run"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
	"github.com/tfagent/tfagent/statestore"
)

// BackupChoice has the fields of agent.BackupChoice.
type BackupChoice struct {
	Identity          []byte
	Backup, Namespace string
}

// The errors of a restore that has found nothing to do.
var (
	ErrNoBackup     = errors.New("there is no backup")
	ErrStateIsAhead = errors.New("its state is as new as its newest backup")
)

// folderOf connects to the backups that a workspace made in a namespace. The Folder is nil without state.backup.
func folderOf(ctx context.Context, env *run.Environment, seen observe.Workspace, namespace string) (*backup.Folder, error) {
	settings := seen.Spec.Settings.State.Backup
	if settings == nil {
		return nil, nil
	}
	folder := backup.FolderOf(*settings, lifecycle.Name{Namespace: cmp.Or(namespace, env.Namespace), Workspace: seen.Observation.Name.Workspace})
	return folder, folder.Connect(ctx, env.Client, env.Namespace, backup.Person)
}

// Backups is agent.Agent.Backups.
func Backups(ctx context.Context, env *run.Environment, name, namespace string) ([]backup.Backup, error) {
	if err := names.CheckWorkspace(name); err != nil {
		return nil, err
	}
	seen, _, err := env.Workspace(name, observe.Options{}).Reader.Read(ctx)
	if err != nil {
		return nil, err
	}
	folder, err := folderOf(ctx, env, seen, namespace)
	if folder == nil || err != nil {
		return nil, err
	}
	return folder.List(ctx)
}

// Workspaces is agent.Agent.Workspaces.
func Workspaces(ctx context.Context, env *run.Environment) (found []string, err error) {
	configMaps, err := observe.WithSettings(ctx, env.Client, env.Namespace)
	for _, configMap := range configMaps {
		found = append(found, configMap.Name)
	}
	return found, err
}

// RestoreBackup is agent.Agent.RestoreBackup.
func RestoreBackup(ctx context.Context, env *run.Environment, name string, choice BackupChoice) (statestore.Snapshot, error) {
	identities, err := backup.ParseIdentities(choice.Identity)
	if err = cmp.Or(err, names.CheckWorkspace(name)); err != nil {
		return statestore.Snapshot{}, err
	}
	w := env.Workspace(name, observe.Options{})
	seen, _, err := w.Reader.Read(ctx)
	if err == nil && !seen.HasSettings {
		err = seen.Observation.Problem
	}
	if err != nil {
		return statestore.Snapshot{}, err
	}
	folder, err := folderOf(ctx, env, seen, choice.Namespace)
	if folder == nil {
		return statestore.Snapshot{}, fmt.Errorf("%w, since its settings have no state.backup", ErrNoBackup)
	} else if err != nil {
		return statestore.Snapshot{}, err
	}
	r := restoration{workspace: w, folder: folder, choice: choice}
	listed, err := folder.List(ctx)
	if err == nil {
		r.backup, r.content, err = fetch(ctx, folder, slices.Clone(listed), choice.Backup, identities)
	}
	if err != nil {
		return statestore.Snapshot{}, err
	}
	if other := otherLineage(listed, r.backup); other != "" && choice.Backup == "" {
		w.Log.Warn(other)
	}
	return replaceState(ctx, env, name, replacement{command: "state restore --from-backup " + r.backup.Name(), choose: r.choose, begin: lifecycle.Record.BeginRestore, finish: r.finish})
}

// otherLineage tells of backups before one that are of another state, as after a first apply that was approved by mistake.
func otherLineage(listed []backup.Backup, chosen backup.Backup) string {
	for _, b := range slices.Backward(listed[:slices.Index(listed, chosen)]) {
		if b.Snapshot.Lineage != chosen.Snapshot.Lineage && b.Snapshot.Cause != statestore.Lost {
			return "earlier backups are of another lineage: if the workspace was started anew by mistake, restore " + b.Name() + " by name"
		}
	}
	return ""
}

// fetch reads the backup that a person has named, or else the newest.
func fetch(ctx context.Context, folder *backup.Folder, listed []backup.Backup, named string, identities []age.Identity) (backup.Backup, backup.Content, error) {
	candidates, err := candidatesOf(listed, named, folder)
	for i, candidate := range slices.Backward(candidates) {
		var content backup.Content
		content, err = folder.Fetch(ctx, candidate, identities)
		// After a change of recipients, one snapshot has two backups.
		if errors.Is(err, backup.ErrWrongKey) && i > 0 && candidates[i-1].Snapshot.ID == candidate.Snapshot.ID {
			continue
		}
		if err != nil || named != "" || i == 0 || !isBlank(candidate, content.State) {
			return candidate, content, err
		}
	}
	return backup.Backup{}, backup.Content{}, err
}

// isBlank reports the empty state that a stock `init` stores where it finds none, as in a new cluster.
func isBlank(of backup.Backup, state []byte) bool {
	if of.Snapshot.Cause != statestore.Found || of.Snapshot.Serial > 1 {
		return false
	}
	header, _ := tfstate.ParseHeader(state)
	return header.Empty
}

// candidatesOf returns the backups that may be meant, oldest first. A write that lost was never the state.
func candidatesOf(listed []backup.Backup, named string, folder *backup.Folder) ([]backup.Backup, error) {
	candidates := slices.DeleteFunc(listed, func(b backup.Backup) bool {
		return named == "" && b.Snapshot.Cause == statestore.Lost || named != "" && !b.Answers(named)
	})
	switch {
	case len(candidates) == 0 && named == "":
		return nil, fmt.Errorf("%w in %s", ErrNoBackup, folder)
	case len(candidates) == 0:
		return nil, fmt.Errorf("%s has no backup %s: `tfagent state history NAME` lists them", folder, named)
	case named != "" && slices.ContainsFunc(candidates, func(b backup.Backup) bool { return b.Snapshot.ID != candidates[0].Snapshot.ID }):
		return nil, fmt.Errorf("several backups have the serial %s: give an ID from `tfagent state history NAME`", named)
	}
	return candidates, nil
}

// restoration is a backup on its way into a cluster.
type restoration struct {
	workspace *run.Workspace
	folder    *backup.Folder
	choice    BackupChoice
	backup    backup.Backup
	content   backup.Content
}

func (r restoration) choose(ctx context.Context, current lifecycle.State, record lifecycle.Record) ([]byte, error) {
	header, err := tfstate.ParseHeader(r.content.State)
	if err != nil {
		return nil, err
	}
	if conflict := conflictIn(current, r.workspace.Name); conflict != "" {
		return nil, fmt.Errorf("%s: nothing was changed", conflict)
	}
	// After a restore that was cut off, the state is there and the record does not know of it.
	isCutOff := current.Digest == digest.Bytes(r.content.State) && record.State().Lineage != current.Lineage
	if r.choice.Backup == "" && !isCutOff {
		snapshots, err := r.workspace.Leases.Snapshots().Snapshots(ctx)
		if err != nil {
			return nil, err
		}
		if err := objectionToNewest(header, current, record, snapshots); err != nil {
			return nil, fmt.Errorf("%w, so nothing was changed; to replace it anyway, name the backup: %s", err, r.backup.Name())
		}
	}
	// The history comes first: no run may see the state without knowing what is secret in it.
	if err := r.workspace.Store.Restore(ctx, r.content.History, record.HasState()); err != nil {
		return nil, err
	}
	if isCutOff || record.State().Serial == 0 && current.Serial == 0 {
		return r.content.State, nil
	}
	return withNextSerial(ctx, r.workspace.Leases.Snapshots(), r.content.State, max(current.Serial, record.State().Serial))
}

// objectionToNewest keeps a restore that names no backup from undoing what has happened since.
func objectionToNewest(restored tfstate.Header, current lifecycle.State, record lifecycle.Record, snapshots []statestore.Snapshot) error {
	mark := record.State()
	switch isKnown := mark.Lineage == "" || mark.Lineage == current.Lineage; {
	case !current.Exists:
	case current.Lineage == restored.Lineage && current.Serial >= restored.Serial:
		return fmt.Errorf("%w (serial %d)", ErrStateIsAhead, current.Serial)
	case current.Lineage != restored.Lineage && isKnown && (current.Serial > 1 || record.Facts().Applies > 0):
		return fmt.Errorf("its state is of lineage %s, and its newest backup of %s", current.Lineage, restored.Lineage)
	}
	for _, kept := range slices.Backward(snapshots) {
		if kept.Lineage == restored.Lineage && kept.Serial > restored.Serial && kept.Cause != statestore.Lost {
			return fmt.Errorf("its snapshot %s is newer than its newest backup, and `tfagent state restore NAME %[1]s` restores that", kept.ID)
		}
	}
	return nil
}

// finish spares the store a copy of what has just come from it, so that a rehearsal writes nothing there.
func (r restoration) finish(ctx context.Context, s *run.Session, stored lifecycle.State) lifecycle.Record {
	if r.choice.Backup+r.choice.Namespace == "" && r.backup.Keys == r.folder.Keys() {
		// Whatever this leaves owed is sent afterwards.
		_, _ = r.workspace.Leases.Snapshots().BackUp(ctx, r.folder.Destination(), func(snapshot statestore.Snapshot, _ func(io.Writer) error) error {
			if snapshot.ID != r.backup.Snapshot.ID {
				return ErrNoBackup
			}
			return nil
		})
	}
	return s.Record().StateRestored(stored, s.Seen.Observation, time.Now().UTC())
}
