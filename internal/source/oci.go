package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/tfagent/tfagent/internal/source/cosign"
	"github.com/tfagent/tfagent/internal/source/ociref"
	"github.com/tfagent/tfagent/workspace"
)

const (
	maxManifestBytes = 4 << 20
	// `oras push` marks a folder, which it packs as a tar.gz, with this annotation.
	folderAnnotation = "io.deis.oras.content.unpack"
	fluxLayer        = "application/vnd.cncf.flux.content.v1.tar+gzip"
)

// artifact is files in an OCI registry. Its revision is the manifest's digest.
type artifact struct {
	*web
	repository     *remote.Repository
	cacheDir, root string
	// signers is nil if any revision will do, and verified is one that they have signed.
	signers  map[string][]byte
	verified string
}

func openOCI(settings workspace.OCISource, root string, options Options) (Remote, error) {
	reference, err := ociref.Parse(settings.Reference)
	if err != nil {
		return nil, err
	}
	client, err := newWeb(reference.String(), "source.oci", "reference", options)
	if err != nil {
		return nil, err
	}
	find, err := pullCredential(reference.Reference, settings.SecretName, options)
	if err != nil {
		return nil, err
	}
	registry := &auth.Client{Client: client.client, Cache: auth.NewCache(), Header: http.Header{"User-Agent": {"tfagent"}}}
	registry.Credential = func(ctx context.Context, host string) (auth.Credential, error) {
		if host != reference.Host() {
			return auth.EmptyCredential, nil
		}
		found := find(ctx)
		client.secrets.Add(found.Password, found.RefreshToken, found.AccessToken)
		return found, nil
	}
	repository := &remote.Repository{Client: registry, Reference: reference.Reference, PlainHTTP: reference.PlainHTTP}
	return &artifact{web: client, repository: repository, cacheDir: options.CacheDir, root: root, signers: options.Signers}, nil
}

// Resolve asks no server about a digest. For a tag it makes a HEAD request, which is not counted as a pull.
func (a *artifact) Resolve(ctx context.Context) (string, error) {
	if pinned, err := a.repository.Reference.Digest(); err == nil {
		return pinned.String(), nil
	}
	manifest, err := a.repository.Resolve(ctx, a.repository.Reference.Reference)
	return manifest.Digest.String(), a.finish(ctx, registryError(err))
}

func (a *artifact) Use(ctx context.Context, revision string, read func(Folder) error) error {
	if err := a.verify(ctx, revision); err != nil { // even if it is cached, which another workspace may have done
		return err
	}
	return withShelf(ctx, a.cacheDir, "oci "+a.name, func(s *shelf) error {
		if !s.holds(revision) {
			if err := a.finish(ctx, registryError(a.pull(ctx, s, revision))); err != nil {
				return err
			}
		}
		return read(s.source(a.root))
	})
}

func (a *artifact) verify(ctx context.Context, revision string) error {
	if a.signers == nil || a.verified == revision {
		return nil
	}
	keys, err := cosign.ParseKeys(cleanText(a.signers["cosign.pub"]))
	if err != nil {
		return fmt.Errorf("cosign.pub in source.verify's Secret %w", err)
	}
	parsed, err := digest.Parse(revision)
	if err != nil {
		return err
	}
	if why, err := cosign.Distrust(ctx, a.repository, parsed, keys); err != nil {
		return a.finish(ctx, registryError(err))
	} else if why != "" {
		return &UnsignedError{revision, why}
	}
	a.verified = revision
	return nil
}

// registryError puts the library's errors into the terms of ours.
func registryError(err error) error {
	refusal, refused := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case refused && len(refusal.Errors) > 0:
		return &statusError{code: refusal.StatusCode, said: "with: " + refusal.Errors[0].Message}
	case refused:
		return &statusError{code: refusal.StatusCode}
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return &statusError{code: http.StatusUnauthorized}
	case errors.Is(err, errdef.ErrNotFound):
		return &statusError{code: http.StatusNotFound}
	case errors.Is(err, content.ErrMismatchedDigest) || errors.Is(err, content.ErrTrailingData):
		return advised("the registry served content that does not match its digest: push the artifact again")
	}
	return err
}

func (a *artifact) pull(ctx context.Context, s *shelf, revision string) error {
	layers, err := a.layers(ctx, revision)
	if err != nil {
		return err
	}
	return s.replace(label{Revision: revision}, func(into *unpacker) error {
		for _, layer := range layers {
			if err := a.pullLayer(ctx, s, layer, func(file download) error {
				if isArchive(layer, len(layers) == 1) {
					return into.archive(ctx, file)
				}
				return into.add(entry{name: layer.Annotations[ocispec.AnnotationTitle], size: file.Size(), content: file})
			}); err != nil {
				return err
			}
		}
		return nil
	})
}

// layers reads the manifest, and refuses by its sizes what could not be unpacked.
func (a *artifact) layers(ctx context.Context, revision string) ([]ocispec.Descriptor, error) {
	described, body, err := a.repository.FetchReference(ctx, revision)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	if described.Size > maxManifestBytes {
		return nil, advised("its manifest is over %d MiB: push a folder, not each file", maxManifestBytes>>20)
	}
	text, err := content.ReadAll(body, described)
	if err != nil {
		return nil, err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(text, &manifest); err != nil {
		return nil, err
	}
	layers := slices.DeleteFunc(manifest.Layers, func(layer ocispec.Descriptor) bool { return layer.MediaType == ocispec.MediaTypeEmptyJSON })
	if len(layers) == 0 {
		return nil, advised("it is a %s with no files: name an artifact that has some, and of an index one manifest by its digest", described.MediaType)
	}
	left := int64(MaxBytes)
	for _, layer := range layers {
		if left -= layer.Size; layer.Size < 0 || left < 0 {
			return nil, ErrTooLarge
		}
	}
	return layers, nil
}

func (a *artifact) pullLayer(ctx context.Context, s *shelf, layer ocispec.Descriptor, use func(download) error) error {
	if err := layer.Digest.Validate(); err != nil {
		return advised("a layer's digest is not valid: %v: push the artifact again", err)
	}
	body, err := a.repository.Blobs().Fetch(ctx, layer)
	if err != nil {
		return err
	}
	defer body.Close()
	verified := content.NewVerifyReader(body, layer)
	return s.download(verified, func(file download) error {
		if err := verified.Verify(); err != nil {
			return err
		}
		return use(file)
	})
}

// isArchive tells a layer to unpack from a file. A zip beside other files is one of them, such as a
// function's code, but an archive that was pushed alone can only be the source.
func isArchive(layer ocispec.Descriptor, alone bool) bool {
	title := strings.ToLower(layer.Annotations[ocispec.AnnotationTitle])
	packed := slices.ContainsFunc([]string{".tar.gz", ".tgz", ".tar", ".zip"}, func(end string) bool { return strings.HasSuffix(title, end) })
	return title == "" || layer.Annotations[folderAnnotation] == "true" || layer.MediaType == fluxLayer || alone && packed
}
