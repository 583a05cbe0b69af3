package cosign

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Keys are the public keys that may sign. Each checks a signature of a SHA-256 sum.
type Keys []func(sum, signature []byte) bool

// ParseKeys reads one or more keys in PEM form.
func ParseKeys(text string) (keys Keys, err error) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if strings.Contains(block.Type, "PRIVATE") {
			return nil, errors.New("has a private key: put what `cosign public-key` prints in its place")
		}
		key, _ := x509.ParsePKIXPublicKey(block.Bytes) // nil is neither kind
		if curved, is := key.(*ecdsa.PublicKey); is && curved.Curve == elliptic.P256() {
			keys = append(keys, func(sum, signature []byte) bool { return ecdsa.VerifyASN1(curved, sum, signature) })
		} else if factored, is := key.(*rsa.PublicKey); is {
			keys = append(keys, func(sum, signature []byte) bool {
				return rsa.VerifyPKCS1v15(factored, crypto.SHA256, sum, signature) == nil
			})
		} else {
			return nil, fmt.Errorf("has a key, number %d, that is no ECDSA P-256 or RSA public key: use one from `cosign generate-key-pair`", len(keys)+1)
		}
	}
	if len(keys) == 0 || len(keys) != strings.Count(text, "-----BEGIN") {
		return nil, errors.New("is missing or damaged: put what `cosign public-key` prints there, with a line break between keys")
	}
	return keys, nil
}

func (k Keys) haveSigned(signed, signature []byte) bool {
	sum := sha256.Sum256(signed)
	return slices.ContainsFunc(k, func(verifies func(sum, signature []byte) bool) bool { return verifies(sum[:], signature) })
}
