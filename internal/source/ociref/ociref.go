// Package ociref reads the name of an OCI artifact as people write it.
package ociref

import (
	"errors"
	"fmt"
	"strings"

	"oras.land/oras-go/v2/registry"
)

// Reference names an artifact by tag or by digest.
type Reference struct {
	registry.Reference
	// PlainHTTP is set for a registry without TLS.
	PlainHTTP bool
}

// Parse reads [oci://|https://|http://]host/repository[:tag][@digest]. The default tag is latest,
// and a digest wins over a tag. No error repeats the text, which may hold a password.
func Parse(text string) (Reference, error) {
	scheme, name, hasScheme := strings.Cut(strings.TrimSpace(text), "://")
	if !hasScheme {
		scheme, name = "oci", scheme
	}
	host, _, hasPath := strings.Cut(name, "/")
	switch {
	case scheme != "oci" && scheme != "https" && scheme != "http":
		return Reference{}, errors.New("starts with an unknown scheme: use none, oci://, or http:// for a registry without TLS")
	case hasPath && strings.Contains(host, "@"):
		return Reference{}, errors.New("holds a credential, and a ConfigMap is not secret: move it to a Secret and set secretName")
	case !hasPath || !hasScheme && host != "localhost" && !strings.ContainsAny(host, ".:"):
		return Reference{}, errors.New("names no registry: write it like registry.example.com/infra:v3 or docker.io/team/infra:v3")
	}
	parsed, err := registry.ParseReference(name)
	if err != nil {
		return Reference{}, fmt.Errorf("is not host/repository:tag or host/repository@sha256:digest%s", hint(name))
	}
	parsed.Reference = parsed.ReferenceOrDefault()
	return Reference{Reference: parsed, PlainHTTP: scheme == "http"}, nil
}

func hint(name string) string {
	if _, err := registry.ParseReference(strings.ToLower(name)); err == nil {
		return ": write the repository and the digest in lower case"
	}
	return ""
}

// At gives a valid reference another tag or digest.
func At(text, version string) string {
	parsed, _ := Parse(text)
	scheme, separator := "oci://", ":"
	if parsed.PlainHTTP {
		scheme = "http://"
	}
	if strings.Contains(version, ":") {
		separator = "@"
	}
	return scheme + parsed.Registry + "/" + parsed.Repository + separator + version
}
