// Package blob keeps a workspace's own data in Secrets, gzipped: blobs of any size, and small
// documents that are written conditionally. Everything is read by name, so nothing needs `list`.
package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/internal/text/gz"
)

const (
	dataKey         = "data"
	partsAnnotation = "tfagent.dev/parts"
)

// ErrGone reports a blob that was deleted, replaced or damaged since its Ref was made.
var ErrGone = errors.New("is missing or has changed")

// Store holds the blobs and documents of one workspace.
type Store struct {
	secrets kube.Resource[*corev1.Secret]
	owner   string
}

// NewStore returns the store of the workspace owner.
func NewStore(client *kube.Client, namespace, owner string) Store {
	return Store{secrets: client.Secrets(namespace), owner: owner}
}

// Ref finds a blob and proves it whole.
type Ref struct {
	Key    string `json:"key"`
	Parts  int    `json:"parts"`
	Digest string `json:"digest"`
}

// SecretName is where a key's first part lives. A workspace's name has no dot, so no two collide.
func (s Store) SecretName(key string) string { return "tfagent-" + s.owner + "." + key }

// PartNames are the Secrets of a workspace's blob of so many parts.
func PartNames(owner, key string, parts int) (names []string) {
	for index := range parts {
		names = append(names, Store{owner: owner}.partName(key, index))
	}
	return names
}

func (s Store) partName(key string, index int) string {
	if index == 0 {
		return s.SecretName(key)
	}
	return s.SecretName(key) + ".part-" + strconv.Itoa(index)
}

// Put stores chunks under key, in place of what was there. The first part counts the others and is
// written first, so Delete finds whatever a crash left.
func (s Store) Put(ctx context.Context, key string, chunks gz.Chunks) (Ref, error) {
	for index, chunk := range chunks {
		var trimmed error
		_, err := s.secrets.Ensure(ctx, s.partName(key, index), s.owner, func(secret *corev1.Secret) bool {
			if index == 0 {
				trimmed = s.trim(ctx, key, secret, len(chunks))
				metav1.SetMetaDataAnnotation(&secret.ObjectMeta, partsAnnotation, strconv.Itoa(len(chunks)))
			}
			secret.Data = map[string][]byte{dataKey: chunk}
			return trimmed == nil
		})
		if err = errors.Join(trimmed, err); err != nil {
			return Ref{}, err
		}
	}
	return Ref{Key: key, Parts: len(chunks), Digest: digest.Bytes(chunks...)}, nil
}

// trim deletes the parts that first counts, from index keep on.
func (s Store) trim(ctx context.Context, key string, first *corev1.Secret, keep int) error {
	parts, _ := strconv.Atoi(first.Annotations[partsAnnotation])
	for index := max(parts, 1) - 1; index >= keep; index-- { // a document has no count
		if index > 0 {
			_, err := s.secrets.FindOwned(ctx, s.partName(key, index), s.owner)
			if _, foreign := errors.AsType[*kube.NameConflictError](err); foreign {
				continue
			} else if err != nil {
				return err
			}
		}
		if err := s.secrets.Delete(ctx, s.partName(key, index), ""); err != nil {
			return err
		}
	}
	return nil
}

// Get returns exactly the chunks that ref was made for, or ErrGone.
func (s Store) Get(ctx context.Context, ref Ref) (chunks gz.Chunks, err error) {
	err = s.each(ctx, ref, func(chunk []byte) error {
		chunks = append(chunks, chunk)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return chunks, nil
}

// WriteTo is Get with one chunk in memory at a time. After an error, what it has written is of no use.
func (s Store) WriteTo(ctx context.Context, ref Ref, to io.Writer) error {
	return s.each(ctx, ref, func(chunk []byte) error {
		_, err := to.Write(chunk)
		return err
	})
}

func (s Store) each(ctx context.Context, ref Ref, take func(chunk []byte) error) error {
	sum := digest.New()
	for index := range ref.Parts {
		secret, err := s.secrets.FindOwned(ctx, s.partName(ref.Key, index), s.owner)
		if err != nil {
			return err
		}
		sum.Bytes(secret.Data[dataKey])
		if err := take(secret.Data[dataKey]); err != nil {
			return err
		}
	}
	if sum.String() != ref.Digest {
		return s.gone(ref.Key)
	}
	return nil
}

func (s Store) gone(key string) error {
	return fmt.Errorf("the Secret %s %w", s.SecretName(key), ErrGone)
}

// GetByDigest is Get for one who does not know the number of parts.
func (s Store) GetByDigest(ctx context.Context, key, sum string) (gz.Chunks, error) {
	chunks, err := s.Find(ctx, key)
	if err != nil {
		return nil, err
	}
	if digest.Bytes(chunks...) != sum {
		return nil, s.gone(key)
	}
	return chunks, nil
}

// Find returns the chunks under a key for one who has no Ref, or none. It also finds a document.
// Only gzip's checksum then proves them whole.
func (s Store) Find(ctx context.Context, key string) (chunks gz.Chunks, err error) {
	for parts := 1; len(chunks) < parts; {
		secret, err := s.secrets.FindOwned(ctx, s.partName(key, len(chunks)), s.owner)
		if err != nil || secret.ResourceVersion == "" {
			return chunks, err
		}
		if chunks = append(chunks, secret.Data[dataKey]); len(chunks) == 1 {
			parts, _ = strconv.Atoi(secret.Annotations[partsAnnotation]) // a document has no count
		}
	}
	return chunks, nil
}

// CopyTo makes another store hold under a key what this one does, which may be nothing.
func (s Store) CopyTo(ctx context.Context, to Store, key string) error {
	chunks, err := s.Find(ctx, key)
	if err != nil {
		return err
	}
	if chunks == nil {
		return to.Delete(ctx, key)
	}
	_, err = to.Put(ctx, key, chunks)
	return err
}

// Read returns a blob's data, if it decompresses to at most limit bytes.
func (s Store) Read(ctx context.Context, ref Ref, limit int) ([]byte, error) {
	chunks, err := s.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	data, _, err := chunks.Decompress(limit)
	return data, err
}

// Delete removes the blob under key, if there is one.
func (s Store) Delete(ctx context.Context, key string) error {
	first, err := s.secrets.FindOwned(ctx, s.SecretName(key), s.owner)
	if err != nil || first.ResourceVersion == "" {
		return err
	}
	return s.trim(ctx, key, first, 0)
}
