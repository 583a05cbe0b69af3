package store

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tfagent/tfagent/internal/engine/providers"
	"github.com/tfagent/tfagent/internal/lifecycle"
)

// History is what goes into a backup beside the state, since no run could make it again. It is a stored format.
type History struct {
	FormatVersion string                 `json:"formatVersion"`
	Audit         []lifecycle.AuditEntry `json:"audit"`
	// Secrets are the values to redact, and Pins the providers of a source with no lock file.
	Secrets [][]byte       `json:"secrets,omitempty"`
	Pins    providers.Pins `json:"pins,omitempty"`
}

// History reads the workspace's, with the audit entries that are still in its record.
func (s Store) History(ctx context.Context, record lifecycle.Record) (History, error) {
	history := History{FormatVersion: lifecycle.FormatVersion}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		history.Audit, err = s.Audit(ctx, record.Unfiled()...)
		return err
	})
	reads.Go(func() (err error) {
		history.Pins, err = s.Pins(ctx)
		return err
	})
	reads.Go(func() error {
		values, err := s.Secrets(ctx)
		for _, value := range values {
			history.Secrets = append(history.Secrets, []byte(value))
		}
		return err
	})
	err := reads.Wait()
	return history, err
}

// Restore adds a History to what is stored. Its providers replace any that a run without the state has chosen.
func (s Store) Restore(ctx context.Context, history History, hadState bool) error {
	values, err := s.Secrets(ctx)
	for _, value := range history.Secrets {
		values = append(values, string(value))
	}
	if err == nil && len(history.Secrets) > 0 {
		err = s.SetSecrets(ctx, slices.Compact(slices.Sorted(slices.Values(values))))
	}
	if err == nil && len(history.Pins) > 0 && !hadState {
		err = s.SetPins(ctx, history.Pins)
	}
	if err == nil {
		_, err = s.File(ctx, history.Audit)
	}
	return err
}
