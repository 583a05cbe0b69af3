package runner

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfagent/tfagent/internal/engine/diagnose"
)

// BackendLock is the lock of the configuration's own backend, as the engine found it held. The
// backend may leave any field empty.
type BackendLock struct{ ID, Who, Created string }

var (
	lockField     = regexp.MustCompile(`(?m)^\s+(ID|Who|Created):[ \t]*(.*)$`)
	httpHolder    = regexp.MustCompile(`already locked: ID=(\S+)`)
	alreadyLocked = regexp.MustCompile(`(?i)already locked|PreconditionFailed|ConditionalCheckFailed`)
)

// HeldLock returns the lock that kept a command from starting, if that is why it failed.
func HeldLock(err error) (lock BackendLock, held bool) {
	failed, isEngines := errors.AsType[*Error](err)
	if !isEngines || failed.Ending != Failed || !strings.HasPrefix(failed.message, "Error acquiring the state lock") {
		return lock, false
	}
	for _, match := range lockField.FindAllStringSubmatch(failed.message, -1) {
		switch match[1] {
		case "ID":
			lock.ID = match[2]
		case "Who":
			lock.Who = match[2]
		default:
			lock.Created = match[2]
		}
	}
	// The http backend of some releases gives the caller's own lock as the one that is held.
	if match := httpHolder.FindStringSubmatch(failed.message); match != nil && match[1] != lock.ID {
		lock = BackendLock{ID: match[1]}
	}
	// Without these, the engine says the same of a backend that it could not reach or was refused by.
	return lock, lock != BackendLock{} || alreadyLocked.MatchString(failed.message)
}

// ProbeLock takes and frees the backend's lock, and changes no state. HeldLock reads its error.
func (r *Runner) ProbeLock(ctx context.Context) error {
	// No command only locks. This one does before it finds that there is no such resource.
	err := r.run(ctx, command{name: "state rm", handled: func(*diagnose.Report) bool { return true }, do: func(ctx context.Context) error {
		return r.tf.StateRm(ctx, "terraform_data.tfagent_lock_probe", tfexec.DryRun(true), tfexec.Lock(true))
	}})
	if err != nil && (strings.Contains(err.Error(), "Invalid target address") || strings.Contains(err.Error(), "No state file was found")) {
		return nil
	}
	return err
}

// ForceUnlock frees the backend's lock. Some backends do so whatever the ID.
func (r *Runner) ForceUnlock(ctx context.Context, id string) error {
	return r.run(ctx, command{name: "force-unlock", do: func(ctx context.Context) error { return r.tf.ForceUnlock(ctx, id) }})
}
