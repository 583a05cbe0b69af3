package store

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/text/names"
)

// Status is the status ConfigMap with the version at which it was read.
type Status struct {
	store Store
	// configMap is nil after a write that failed.
	configMap *corev1.ConfigMap
}

// OpenStatus reads the status, which is empty if there is none. It fails if the ConfigMap's name is taken.
func (s Store) OpenStatus(ctx context.Context) (*Status, error) {
	configMap, err := s.configMaps.FindOwned(ctx, names.Status(s.name), s.name)
	if err != nil {
		return nil, err
	}
	return &Status{s, configMap}, nil
}

// ReadStatus is OpenStatus for one who will not write.
func (s Store) ReadStatus(ctx context.Context) (lifecycle.Status, error) {
	stored, err := s.OpenStatus(ctx)
	if err != nil {
		return lifecycle.Status{}, err
	}
	return lifecycle.StatusOf(stored.configMap.Data), nil
}

// Value is the status as OpenStatus found it.
func (s *Status) Value() lifecycle.Status { return lifecycle.StatusOf(s.configMap.Data) }

// Save writes a status for the holder of the Lease, over whatever is there.
func (s *Status) Save(ctx context.Context, status lifecycle.Status) (err error) {
	if status.Phase == "" {
		return nil
	}
	data := status.Data()
	edit := func(configMap *corev1.ConfigMap) bool {
		changed := !maps.Equal(configMap.Data, data)
		configMap.Data = data
		return changed
	}
	if s.configMap != nil {
		if !edit(s.configMap) {
			return nil
		}
		if s.configMap, err = s.store.configMaps.Write(ctx, s.configMap); !kube.Raced(err) {
			return err
		}
	}
	s.configMap, err = s.store.configMaps.Ensure(ctx, names.Status(s.store.name), s.store.name, edit)
	return err
}

// ShowWithoutLease writes an outcome to the status only. view is the record's Status. If another writer comes
// first it writes nothing, so only one of several replicas sees written. was is the outcome that it replaced.
func (s Store) ShowWithoutLease(ctx context.Context, view lifecycle.Status, outcome lifecycle.Outcome) (was lifecycle.Outcome, written bool, err error) {
	return s.amendStatus(ctx, func(current lifecycle.Status) (lifecycle.Status, bool) { return current.Showing(outcome, view) })
}

// Dismiss says in the status, as it is stored now, that no server answers for the workspace. It gives way to any other writer.
func (s Store) Dismiss(ctx context.Context, recordLost bool) error {
	_, _, err := s.amendStatus(ctx, func(current lifecycle.Status) (lifecycle.Status, bool) {
		shown := current.Dismissed(recordLost)
		return shown, shown != current
	})
	return err
}

// NoteShortOfMemory adds to the status of a run under way why it is being stopped. It gives way to any other writer.
func (s Store) NoteShortOfMemory(ctx context.Context, run int, why string) error {
	_, _, err := s.amendStatus(ctx, func(current lifecycle.Status) (lifecycle.Status, bool) { return current.ShortOfMemory(run, why) })
	return err
}

func (s Store) amendStatus(ctx context.Context, amend func(lifecycle.Status) (_ lifecycle.Status, write bool)) (was lifecycle.Outcome, written bool, err error) {
	stored, err := s.OpenStatus(ctx)
	if err != nil {
		return was, false, err
	}
	current := stored.Value()
	shown, write := amend(current)
	if !write {
		return was, false, nil
	}
	stored.configMap.Data = shown.Data()
	if _, err = s.configMaps.Write(ctx, stored.configMap); kube.Raced(err) {
		return was, false, nil
	}
	return current.Outcome(), err == nil, err
}
