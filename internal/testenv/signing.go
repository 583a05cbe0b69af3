package testenv

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh"
)

// SigningKey is an SSH key that signs commits.
type SigningKey struct {
	// AllowedSigner is its line in an allowed_signers file.
	AllowedSigner string
	path          string
}

// NewSigningKey makes one.
func NewSigningKey(t testing.TB) SigningKey {
	signer, private := newKey(t)
	key := SigningKey{"test@example.com " + string(ssh.MarshalAuthorizedKey(signer.PublicKey())), filepath.Join(t.TempDir(), "key")}
	Must(t, os.WriteFile(key.path, []byte(private), 0o600))
	return key
}

// Git is Repository.Git, with this key for whatever the command signs.
func (k SigningKey) Git(r Repository, arguments ...string) string {
	r.t.Helper()
	return r.Git(append([]string{"-c", "gpg.format=ssh", "-c", "user.signingKey=" + k.path}, arguments...)...)
}

// Sign replaces the latest commit with a signed one, and returns its ID.
func (k SigningKey) Sign(r Repository) string {
	r.t.Helper()
	k.Git(r, "commit", "--quiet", "--amend", "--no-edit", "--allow-empty", "--gpg-sign")
	return r.Git("rev-parse", "HEAD")
}
