package preview

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/store/blob"
	"github.com/tfagent/tfagent/internal/text/gz"
	"github.com/tfagent/tfagent/internal/text/names"
)

// Store reaches what is kept of one workspace's previews: the answers in a ConfigMap, and the rest in Secrets.
type Store struct {
	workspace  string
	configMaps kube.Resource[*corev1.ConfigMap]
	blobs      blob.Store
}

// NewStore does not contact the cluster.
func NewStore(client *kube.Client, name lifecycle.Name) Store {
	return Store{name.Workspace, client.ConfigMaps(name.Namespace), blob.NewStore(client, name.Namespace, name.Workspace)}
}

const (
	uploadKey = "upload"
	// A server gives a Job its order under one key, and gets its reply under the other.
	orderKey = "preview-order"
	replyKey = "preview-reply"
)

func resultKey(slot int) string { return "preview." + strconv.Itoa(slot) }

// ResultSecrets names the Secrets with a workspace's results, which hold only redacted text.
func ResultSecrets(workspace string) (names []string) {
	for slot := 1; slot <= keptResults; slot++ {
		names = append(names, blob.PartNames(workspace, resultKey(slot), 1)...)
	}
	return names
}

// UploadSecrets describes the names of the Secrets that hold a folder on its way to an agent.
func UploadSecrets(workspace string) string {
	names := blob.PartNames(workspace, uploadKey, source.MaxUpload/gz.ChunkSize)
	return fmt.Sprintf("%s and %s to %s", names[0], names[1], names[len(names)-1])
}

// Answers reads the answers.
func (s Store) Answers(ctx context.Context) (Answers, error) {
	configMap, err := s.configMaps.FindOwned(ctx, names.Previews(s.workspace), s.workspace)
	if err != nil {
		return Answers{}, err
	}
	return answersIn(configMap.Data), nil
}

// amend edits the answers, and starts over when another agent came first. It stores none where there are none.
func (s Store) amend(ctx context.Context, edit func(*Answers)) error {
	for {
		configMap, err := s.configMaps.FindOwned(ctx, names.Previews(s.workspace), s.workspace)
		if err != nil {
			return err
		}
		answers := answersIn(configMap.Data)
		edit(&answers)
		data := answers.data()
		if answers.Count == 0 || maps.Equal(data, configMap.Data) {
			return nil
		}
		configMap.Data = data
		if _, err := s.configMaps.Write(ctx, configMap); !kube.Raced(err) {
			return err
		}
	}
}

// Result returns a preview's result as far as it is stored. One that has no ID is not stored.
func (s Store) Result(ctx context.Context, answer Answer) (Result, error) {
	if answer.Slot == 0 {
		return Result{}, nil
	}
	document, err := blob.Open[Result](ctx, s.blobs, resultKey(answer.Slot))
	if err != nil || document.Value.ID != answer.ID {
		return Result{}, err
	}
	return document.Value, nil
}

func (s Store) saveResult(ctx context.Context, answer Answer, result Result) error {
	result.ID, result.Workspace = answer.ID, s.workspace
	_, err := blob.Update(ctx, s.blobs, resultKey(answer.Slot), func(stored *Result) { *stored = result.fitting() })
	return err
}

// PutUpload stores a packed folder, in place of any other. The agent that takes it deletes it.
func (s Store) PutUpload(ctx context.Context, packed gz.Chunks) (*Upload, error) {
	ref, err := s.blobs.Put(ctx, uploadKey, packed)
	return &Upload{ref.Parts, ref.Digest}, err
}

// UploadReplaced is the reason of a preview whose folder another's had replaced before it was taken.
const UploadReplaced lifecycle.Reason = "UploadReplaced"

// TakeUpload deletes a folder, unless another has replaced it, and returns it.
func (s Store) TakeUpload(ctx context.Context, upload Upload) (gz.Chunks, error) {
	packed, err := s.blobs.Get(ctx, blob.Ref{Key: uploadKey, Parts: upload.Parts, Digest: upload.Digest})
	if errors.Is(err, blob.ErrGone) {
		return nil, lifecycle.Fail(UploadReplaced, "the folder is no longer stored, as when another was sent at the same time: ask again")
	} else if err != nil {
		return nil, err
	}
	return packed, s.blobs.Delete(ctx, uploadKey)
}

// Erase deletes everything.
func (s Store) Erase(ctx context.Context) error {
	keys := []string{uploadKey, orderKey, replyKey}
	for slot := 1; slot <= keptResults; slot++ {
		keys = append(keys, resultKey(slot))
	}
	for _, key := range keys {
		if err := s.blobs.Delete(ctx, key); err != nil {
			return err
		}
	}
	configMap, err := s.configMaps.FindOwned(ctx, names.Previews(s.workspace), s.workspace)
	if err != nil || configMap.ResourceVersion == "" {
		return err
	}
	return s.configMaps.Delete(ctx, configMap.Name, "")
}
