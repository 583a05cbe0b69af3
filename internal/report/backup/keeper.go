package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/store"
	"github.com/tfagent/tfagent/internal/text/logs"
	"github.com/tfagent/tfagent/statestore"
	"github.com/tfagent/tfagent/workspace"
)

// Keeper sends a workspace's snapshots. It shares nothing with the workspace's runs, so it can work beside them.
type Keeper struct {
	Client *kube.Client
	States *statestore.Cluster
	Stores *Stores
	Name   lifecycle.Name
	Log    *slog.Logger
}

func (k Keeper) stateStore(record lifecycle.Record) *statestore.Store {
	owner := statestore.Owner{Namespace: k.Name.Namespace, Name: k.Name.Workspace}
	return k.States.Store(statestore.Options{Address: statestore.Address(record.State().Location.Address), Owner: owner})
}

// Settle sends the snapshots that are owed, and has the record say what still is. settings is nil if
// there is to be no backup. It logs what goes wrong, and reports whether all is done.
//
// A backup that succeeds at once takes no Lease, and writes neither the record nor the status.
func (k Keeper) Settle(ctx context.Context, settings *workspace.Backup, record lifecycle.Record) (done bool) {
	var debt lifecycle.BackupDebt
	var err error
	if settings != nil {
		debt, err = k.send(ctx, *settings, record)
	}
	if err != nil && (debt.Problem != record.Facts().Backup.Problem || debt.Count == 0) {
		k.Log.Warn("could not back the state up; that is tried again", "error", err)
	}
	if err != nil && debt.Count == 0 || ctx.Err() != nil { // nothing is known of what is owed
		return false
	}
	if noteErr := k.note(ctx, debt, record); noteErr != nil {
		k.Log.Debug("could not note what backups are owed", "error", noteErr)
		return false
	}
	return err == nil
}

func (k Keeper) send(ctx context.Context, settings workspace.Backup, record lifecycle.Record) (lifecycle.BackupDebt, error) {
	folder := FolderOf(settings, k.Name)
	prepare := sync.OnceValues(func() (store.History, error) {
		if err := folder.Connect(ctx, k.Client, k.Name.Namespace, Agent); err != nil {
			return store.History{}, err
		}
		return store.New(k.Client, k.Name).History(ctx, record)
	})
	owed, err := k.stateStore(record).BackUp(ctx, folder.Destination(), func(snapshot statestore.Snapshot, write func(io.Writer) error) error {
		started := time.Now()
		history, err := prepare()
		if err == nil {
			err = k.Stores.inTurn(ctx, settings.Endpoint, func() error { return folder.send(ctx, snapshot, write, history) })
		}
		if err == nil {
			k.Log.Info("backed the state up", "snapshot", snapshot.ID, "to", folder.String(), "took", time.Since(started))
		}
		return err
	})
	if debt := record.Unsnapshotted(); err == nil && debt.Count > 0 {
		return debt, errors.New(debt.Problem)
	} else if len(owed) == 0 {
		return lifecycle.BackupDebt{}, err
	}
	return lifecycle.BackupDebt{Count: len(owed), Since: owed[len(owed)-1].Time, Problem: logs.Line(err.Error(), 1000)}, err
}

var errRunUnderWay = errors.New("the record is not at rest")

// note stores debt in the record and the status, if it has changed. It fails rather than wait for the Lease, since
// the holder tries the backup again afterwards.
func (k Keeper) note(ctx context.Context, debt lifecycle.BackupDebt, known lifecycle.Record) error {
	if known.Facts().Backup.Equal(debt) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	lock, err := k.stateStore(known).TryLock(ctx, "tfagent")
	if err != nil {
		return err
	}
	defer func() { _ = lock.Release(ctx) }() // failing that, the next run takes it over
	stored := store.New(k.Client, k.Name)
	record, err := stored.OpenRecord(ctx)
	status, statusErr := stored.OpenStatus(ctx)
	if err = cmp.Or(err, statusErr); err != nil {
		return err
	}
	noted, shown, atRest := record.Value().OwingBackups(debt, known, status.Value())
	if !atRest {
		return errRunUnderWay
	}
	if err := record.Save(ctx, noted, lock.ID()); err != nil {
		return err
	}
	return status.Save(ctx, shown)
}
