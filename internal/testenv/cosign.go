package testenv

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// CosignKey is a key pair with which real cosign signs, with no transparency log.
type CosignKey struct {
	// Public is the content of cosign.pub.
	Public string
	t      testing.TB
	dir    string
}

// NewCosignKey makes one of cosign's default kind.
func NewCosignKey(t testing.TB) CosignKey { return newCosignKey(t, t.TempDir(), "generate-key-pair") }

// NewCosignRSAKey imports one.
func NewCosignRSAKey(t testing.TB) CosignKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	Must(t, err)
	encoded := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	return newCosignKey(t, Files{"rsa.pem": string(encoded)}.WriteTo(t, t.TempDir()), "import-key-pair", "--key=rsa.pem", "--output-key-prefix=cosign")
}

func newCosignKey(t testing.TB, dir string, arguments ...string) CosignKey {
	NeedsTools(t)
	k := CosignKey{t: t, dir: dir}
	k.run(dir, arguments...)
	public, err := os.ReadFile(filepath.Join(dir, "cosign.pub"))
	Must(t, err)
	k.Public = string(public)
	return k
}

// Cosign runs `cosign sign` or `attest` on an artifact, given as NAME@DIGEST.
func (k CosignKey) Cosign(r *Registry, command, artifact string, flags ...string) {
	k.t.Helper()
	k.run(r.dir, append([]string{command, "--yes", "--key=cosign.key", "--use-signing-config=false", "--tlog-upload=false", r.Host + "/" + artifact}, flags...)...)
}

func (k CosignKey) run(home string, arguments ...string) {
	k.t.Helper()
	command := exec.Command(Tool("bin", "cosign"), arguments...)
	command.Dir = k.dir
	command.Env = append(os.Environ(), "COSIGN_PASSWORD=", "HOME="+home, "DOCKER_CONFIG="+home, "SSL_CERT_FILE="+filepath.Join(home, "ca.crt"),
		"HTTPS_PROXY=http://127.0.0.1:0") // which keeps it from Sigstore's servers, and not from loopback
	if output, err := command.CombinedOutput(); err != nil {
		k.t.Fatalf("cosign %v: %v\n%s", arguments, err, output)
	}
}
