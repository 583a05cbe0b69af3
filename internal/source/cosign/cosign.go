// Package cosign checks the signatures that `cosign sign --key` puts beside an artifact. It asks no transparency log.
package cosign

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
)

const (
	bundleType          = "application/vnd.dev.sigstore.bundle"
	signatureAnnotation = "dev.cosignproject.cosign/signature"
	// Whoever can push can attach anything, so a check reads only so many objects, of at most this size.
	maxObjects     = 200
	maxObjectBytes = 1 << 20
)

var (
	errTrusted = errors.New("a listed key has signed it")
	errTooMany = fmt.Errorf("none of the first %d objects that are attached to it is a listed key's signature", maxObjects)
)

// search looks through an artifact's signatures, and ends with errTrusted at a good one.
type search struct {
	repository *remote.Repository
	artifact   digest.Digest
	keys       Keys
	objects    int
	why        string
}

// Distrust says why an artifact cannot be trusted, or returns "" if one of the keys has signed it. An error is the registry's.
func Distrust(ctx context.Context, repository *remote.Repository, artifact digest.Digest, keys Keys) (why string, err error) {
	s := &search{repository: repository, artifact: artifact, keys: keys, why: "it is not signed"}
	tagged := s.tagged(ctx)
	if errors.Is(tagged, errTrusted) {
		return "", nil
	}
	s.objects = 0
	switch err := errors.Join(tagged, s.bundles(ctx)); {
	case errors.Is(err, errTrusted):
		return "", nil
	case errors.Is(err, errTooMany):
		return errTooMany.Error(), nil
	default:
		return s.why, err
	}
}

// read returns nil for an object that is missing or too large.
func (s *search) read(ctx context.Context, object ocispec.Descriptor) ([]byte, error) {
	if s.objects++; s.objects > maxObjects {
		return nil, errTooMany
	}
	if object.Size > maxObjectBytes || object.Digest.Validate() != nil {
		return nil, nil
	}
	data, err := content.FetchAll(ctx, s.repository, object)
	if errors.Is(err, errdef.ErrNotFound) {
		return nil, nil
	}
	return data, err
}

// eachLayer reads the layers of a manifest that are wanted.
func (s *search) eachLayer(ctx context.Context, described ocispec.Descriptor, wanted func(ocispec.Descriptor) bool, check func(ocispec.Descriptor, []byte) error) error {
	data, err := s.read(ctx, described)
	if err != nil {
		return err
	}
	for _, layer := range decoded[ocispec.Manifest](data).Layers {
		if !wanted(layer) {
			continue
		}
		data, err := s.read(ctx, layer)
		if err == nil && data != nil {
			err = check(layer, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// decoded is empty for what is not such JSON, and so is no signature.
func decoded[T any](data []byte) T {
	var value, none T
	if json.Unmarshal(data, &value) != nil {
		return none
	}
	return value
}

// judge takes a signature, and whether what it signs says that it is for the artifact.
func (s *search) judge(signed, signature []byte, isForArtifact bool) error {
	switch listed := s.keys.haveSigned(signed, signature); {
	case listed && isForArtifact:
		return errTrusted
	case listed:
		s.why = "what a listed key has signed is an attestation, or another artifact"
	default:
		s.why = "no listed key has made its signature"
	}
	return nil
}

// tagged reads the format of cosign 2, and of --new-bundle-format=false.
func (s *search) tagged(ctx context.Context) error {
	manifest, err := s.repository.Resolve(ctx, strings.Replace(s.artifact.String(), ":", "-", 1)+".sig")
	if errors.Is(err, errdef.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	type simpleSigning struct {
		Critical struct {
			Image struct {
				Digest digest.Digest `json:"docker-manifest-digest"`
			}
		}
	}
	isSignature := func(layer ocispec.Descriptor) bool { return layer.Annotations[signatureAnnotation] != "" }
	return s.eachLayer(ctx, manifest, isSignature, func(layer ocispec.Descriptor, payload []byte) error {
		signature, _ := base64.StdEncoding.DecodeString(layer.Annotations[signatureAnnotation]) // a part of one does not verify
		return s.judge(payload, signature, decoded[simpleSigning](payload).Critical.Image.Digest == s.artifact)
	})
}

// bundles reads the format of cosign 3.
func (s *search) bundles(ctx context.Context) error {
	isBundle := func(layer ocispec.Descriptor) bool { return strings.HasPrefix(layer.MediaType, bundleType) }
	// It cannot filter by type, since the index that stands in for the referrers API gives a bundle the empty one.
	return s.repository.Referrers(ctx, ocispec.Descriptor{Digest: s.artifact}, "", func(referrers []ocispec.Descriptor) error {
		for _, referrer := range referrers {
			if err := s.eachLayer(ctx, referrer, isBundle, s.checkBundle); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *search) checkBundle(_ ocispec.Descriptor, data []byte) error {
	type subject struct{ Digest map[digest.Algorithm]string }
	envelope := decoded[struct {
		DSSEEnvelope struct {
			Payload     []byte
			PayloadType string
			Signatures  []struct{ Sig []byte }
		}
	}](data).DSSEEnvelope
	statement := decoded[struct {
		PredicateType string
		Subject       []subject
	}](envelope.Payload)
	// The same key can attest anything of an artifact, even that it has failed a scan.
	isForArtifact := strings.HasSuffix(statement.PredicateType, "cosign/sign/v1") &&
		slices.ContainsFunc(statement.Subject, func(of subject) bool { return of.Digest[s.artifact.Algorithm()] == s.artifact.Encoded() })
	if len(envelope.Signatures) != 1 { // as a bundle must have
		return nil
	}
	signed := fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(envelope.PayloadType), envelope.PayloadType, len(envelope.Payload), envelope.Payload)
	return s.judge(signed, envelope.Signatures[0].Sig, isForArtifact)
}
