package controller

import (
	"context"
	"sync"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/report/backup"
	"github.com/tfagent/tfagent/workspace"
)

const (
	// A backup that has failed is tried again after twice as long each time, between these.
	firstBackupRetry = 2 * time.Second
	lastBackupRetry  = 5 * time.Minute
)

// backups sends snapshots beside the runs, so that a slow store holds up no workspace.
type backups struct {
	// ctx outlasts the server, for the snapshot of a run that its end has stopped.
	ctx     context.Context
	wake    func(name string)
	sending sync.WaitGroup
}

// backupOccasion changes whenever there may be something new to send.
type backupOccasion struct {
	run                           int
	snapshot, destination, secret string
}

// backupTries is what a server remembers of one workspace's backups.
type backupTries struct {
	occasion backupOccasion
	// done gives the result of the try that is under way, if one is.
	done     chan bool
	failures int
	retryAt  time.Time
}

// backUp starts to send what may be owed, and returns when to do so again unasked, or zero.
func (s *served) backUp() time.Time {
	tries, settings := &s.backupTries, s.seen.Spec.Settings
	if tries.collect(time.Now()); tries.done != nil || !s.seen.HasSettings || s.record.ID() == "" {
		return time.Time{}
	}
	owes := s.record.Facts().Backup.Count > 0
	if settings.State.Backup == nil && !owes || s.controller.executor.occupies(s.name) { // a Job's pod tries first
		return time.Time{}
	}
	occasion := backupOccasion{run: s.record.LastEnded().Number, snapshot: s.record.State().Snapshot}
	if wanted := settings.State.Backup; wanted != nil {
		occasion.destination, occasion.secret = backup.FolderOf(*wanted, s.workspace.Name).Destination(), wanted.SecretName+" "+wanted.Region
	}
	if occasion == tries.occasion && (tries.failures == 0 && !owes || time.Now().Before(tries.retryAt)) {
		if tries.failures == 0 && !owes {
			return time.Time{}
		}
		return tries.retryAt
	}
	tries.occasion, tries.done = occasion, s.controller.backups.start(s.workspace.Backups, settings.State.Backup, s.record)
	return time.Time{}
}

// collect takes the result of the try under way, if it has one. Even after a success the next try waits
// a little, since the record that was read may not show it yet.
func (t *backupTries) collect(now time.Time) {
	select {
	case succeeded := <-t.done:
		if t.done, t.failures = nil, t.failures+1; succeeded {
			t.failures = 0
		}
		t.retryAt = now.Add(min(firstBackupRetry<<min(max(t.failures-1, 0), 10), lastBackupRetry))
	default:
	}
}

func (b *backups) start(keeper backup.Keeper, settings *workspace.Backup, record lifecycle.Record) chan bool {
	done := make(chan bool, 1)
	b.sending.Go(func() {
		done <- keeper.Settle(b.ctx, settings, record)
		b.wake(keeper.Name.Workspace)
	})
	return done
}
