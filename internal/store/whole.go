package store

import (
	"cmp"
	"context"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/store/blob"
)

// What follows deals with all of a workspace's Secrets at once. Their keys are known, so that takes no right to list.

// readableParts is how many Secrets of a diff a viewer is granted. Each holds about 1 MiB of gzip.
const readableParts = 8

func historyKeys() []string {
	keys := []string{auditKey, shownKey}
	for slot := range lifecycle.KeptRuns {
		keys = append(keys, logKey(slot))
	}
	for slot := range KeptDiffs {
		keys = append(keys, appliedKey(slot))
	}
	return keys
}

// RedactedSecrets names the Secrets of a workspace that hold only redacted text.
func RedactedSecrets(workspace string) (names []string) {
	names = blob.PartNames(workspace, string(Diff), readableParts)
	for _, key := range append(historyKeys(), "snapshots") { // which is only statestore's list of them
		names = append(names, blob.PartNames(workspace, key, 1)...)
	}
	return names
}

// CopyTo gives another workspace all but the record, the status, the saved plan and what was kept to destroy
// from. The audit trails and the lists of dependants are merged.
func (s Store) CopyTo(ctx context.Context, to Store) error {
	entries, err := s.Audit(ctx)
	if err == nil {
		_, err = to.File(ctx, entries)
	}
	dependants, dependantsErr := s.Dependants(ctx)
	err = cmp.Or(err, dependantsErr, to.Delete(ctx, Plan))
	for _, name := range dependants {
		err = cmp.Or(err, to.SetDependant(ctx, name, true))
	}
	for _, key := range append(historyKeys(), string(Diff), string(Outputs), providersKey, secretsKey) {
		if err == nil && key != auditKey {
			err = s.blobs.CopyTo(ctx, to.blobs, key)
		}
	}
	return err
}

// Empty deletes all but the record, the status, and the secret values that a state may still hold.
func (s Store) Empty(ctx context.Context) error {
	for _, key := range append(historyKeys(), string(Plan), string(Diff), string(Outputs), providersKey, dependantsKey, keptKey) {
		if err := s.blobs.Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// DropSecrets deletes what SetSecrets has stored.
func (s Store) DropSecrets(ctx context.Context) error { return s.blobs.Delete(ctx, secretsKey) }

// DropStatus deletes the status ConfigMap.
func (s Store) DropStatus(ctx context.Context) error {
	stored, err := s.OpenStatus(ctx)
	if err != nil || stored.configMap.ResourceVersion == "" {
		return err
	}
	return s.configMaps.Delete(ctx, stored.configMap.Name, "")
}

// DropRecord deletes the record.
func (s Store) DropRecord(ctx context.Context) error { return s.blobs.Delete(ctx, recordKey) }
