package state

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/pipeline"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/internal/tf/tfstate"
	"github.com/tfagent/tfagent/runner"
)

// configured is a state that the engine keeps in the configuration's own backend.
type configured struct {
	access Access
	saving context.Context
	stored lifecycle.State
}

func (c *configured) ReadOnly() bool { return false }

func (c *configured) Load(context.Context) (lifecycle.State, bool, error) {
	return lifecycle.State{Location: c.access.Location}, false, nil
}

func (c *configured) Accept(context.Context, lifecycle.StateMark) (lifecycle.State, error) {
	return c.stored, nil
}

func (c *configured) Attach(ctx context.Context, prepared pipeline.Prepared) (Reading, error) {
	reading, err := pull(ctx, prepared, c.access.Location)
	reading.State.WasStored = c.access.Lock.Marked()
	c.stored = reading.State
	return reading, err
}

func (c *configured) Fence(ctx context.Context, _ pipeline.Prepared) (lifecycle.State, error) {
	return c.stored, c.access.Lock.Confirm(ctx)
}

func (c *configured) Track(prepared pipeline.Prepared, apply func(exited func())) error {
	apply(nil)
	if errored := c.access.keepErrored(prepared); errored != nil {
		return c.access.keepLost(c.saving, errored, lifecycle.Fail(lifecycle.StateUnsaved, "the engine could not write to the %s backend", c.access.Location.Backend))
	}
	return nil
}

func (c *configured) Reread(ctx context.Context, prepared pipeline.Prepared) (Reading, error) {
	return pull(ctx, prepared, c.access.Location)
}

func pull(ctx context.Context, prepared pipeline.Prepared, location lifecycle.Location) (Reading, error) {
	data, err := prepared.Runner.PullState(ctx)
	if err != nil {
		return Reading{State: lifecycle.State{Location: location}}, err
	}
	return readPulled(data, location, prepared.Console.Redactor)
}

func readPulled(data []byte, location lifecycle.Location, redactor *redact.Redactor) (Reading, error) {
	reading := Reading{State: lifecycle.State{Location: location}}
	// With no state, some backends print nothing and some an empty one with a lineage made up on the spot.
	if len(bytes.TrimSpace(data)) == 0 {
		return reading, nil
	}
	header, err := tfstate.ParseHeader(data)
	if err != nil {
		return reading, fmt.Errorf("what the engine has pulled from %s is %w", location, err)
	} else if header.Empty && header.Serial == 0 {
		return reading, nil
	}
	found := &reading.State
	found.Exists, found.Lineage, found.Serial, found.Size = true, header.Lineage, header.Serial, len(data)
	found.Digest, found.Content = fmt.Sprintf("%s/%d", header.Lineage, header.Serial), tfstate.ContentDigest(data)
	reading.JSON = data
	reading.Content, err = learnSecrets(data, redactor)
	return reading, err
}

// DescribeLock says who holds a Configured backend's own lock.
func DescribeLock(lock runner.BackendLock, location lifecycle.Location) string {
	text := fmt.Sprintf("%s is locked by %s", location, cmp.Or(lock.Who, "an unknown holder"))
	if lock.Created != "" {
		text += " since " + lock.Created
	}
	if lock.ID != "" {
		text += " (lock ID " + lock.ID + ")"
	}
	return text
}

// AdviseOnLock turns the error of an engine that found its backend locked into Locked, with how to
// free that. It returns any other error as it is.
func AdviseOnLock(err error, location lifecycle.Location, name lifecycle.Name) error {
	lock, held := runner.HeldLock(err)
	if !held {
		return err
	}
	return lifecycle.Fail(lifecycle.Locked, "%s, so this run changed nothing: wait for it, or if that process is gone run `tfagent unlock %s %s -n %s`",
		DescribeLock(lock, location), name.Workspace, cmp.Or(lock.ID, "unknown"), name.Namespace)
}
