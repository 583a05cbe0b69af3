package source

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/tfagent/tfagent/internal/testenv"
)

func wantUnsigned(t *testing.T, err error, revision, why string) {
	t.Helper()
	if unsigned, is := errors.AsType[*UnsignedError](err); !is || unsigned.Revision != revision || !strings.Contains(unsigned.Why, why) {
		t.Fatalf("the error is %v, want that %s is refused since %s", err, revision, why)
	}
}

func TestOnlyAListedSSHKeyPasses(t *testing.T) {
	t.Parallel()
	p, repository := newPod(t), testenv.NewRepository(t, t.TempDir())
	listed, other := testenv.NewSigningKey(t), testenv.NewSigningKey(t)
	signers := map[string][]byte{"allowed_signers": []byte("\ufeff# team\r\n\r\n" + strings.ReplaceAll(listed.AllowedSigner, "\n", "\r\n"))}
	try := func(ref string, change Change) error {
		_, err := p.tryChange(gitSource("file://"+repository.Dir, ref), change, signers)
		return err
	}
	unsigned := repository.Commit(testenv.Files{"a": "1"})
	wantUnsigned(t, try("main", Change{}), unsigned, "not signed")
	listed.Git(repository, "tag", "--sign", "--message=release", "v1")
	testenv.Must(t, try("v1", Change{}))
	repository.Git("update-ref", "refs/tags/v2", "refs/tags/v1")
	wantUnsigned(t, try("v2", Change{}), unsigned, "not signed")

	repository.Commit(testenv.Files{"b": "1"})
	foreign := other.Sign(repository)
	wantUnsigned(t, try("main", Change{}), foreign, "not that of a key in allowed_signers")
	repository.Commit(testenv.Files{"c": "1"})
	base := listed.Sign(repository)
	testenv.Must(t, try("main", Change{}))
	repository.Commit(testenv.Files{"d": "1"})
	head := listed.Sign(repository)
	testenv.Must(t, try("main", Change{Merge: Merge{base, head}}))
	wantUnsigned(t, try("main", Change{Merge: Merge{unsigned, head}}), unsigned, "not signed")
	wantUnsigned(t, try("main", Change{Merge: Merge{base, foreign}}), foreign, "not that of a key")
}

func newPGPKey(t *testing.T) (*openpgp.Entity, string) {
	entity, err := openpgp.NewEntity("test", "", "test@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	testenv.Must(t, err)
	var public strings.Builder
	armoured, err := armor.Encode(&public, openpgp.PublicKeyType, nil)
	testenv.Must(t, errors.Join(err, entity.Serialize(armoured), armoured.Close()))
	return entity, public.String() + "\n"
}

func TestOnlyAListedOpenPGPKeyPassesAndOnlyForWhatItSigned(t *testing.T) {
	t.Parallel()
	p, repository := newPod(t), testenv.NewRepository(t, t.TempDir())
	repository.Commit(testenv.Files{"a": "1"})
	payload := repository.Git("cat-file", "commit", "HEAD") + "\n"
	_, first := newPGPKey(t)
	listed, second := newPGPKey(t)
	other, _ := newPGPKey(t)
	signers := map[string][]byte{"team.ASC": []byte(strings.ReplaceAll(first+second, "\n", "\r\n"))}
	try := func(key *openpgp.Entity, suffix string) (string, error) {
		var signature strings.Builder
		testenv.Must(t, openpgp.ArmoredDetachSign(&signature, key, strings.NewReader(payload), nil))
		text := strings.Replace(payload, "\n\n", "\ngpgsig "+strings.ReplaceAll(signature.String(), "\n", "\n ")+"\n\n", 1) + suffix
		commit := repository.Git("hash-object", "-t", "commit", "-w", filepath.Join(testenv.Files{"commit": text}.WriteTo(t, t.TempDir()), "commit"))
		repository.Git("update-ref", "refs/heads/main", commit)
		_, err := p.tryChange(gitSource("file://"+repository.Dir, "main"), Change{}, signers)
		return commit, err
	}
	_, err := try(listed, "")
	testenv.Must(t, err)
	commit, err := try(listed, "altered\n")
	wantUnsigned(t, err, commit, "does not hold")
	commit, err = try(other, "")
	wantUnsigned(t, err, commit, "is not listed")
	signers["broken.asc"] = []byte("text")
	_, err = try(listed, "")
	testenv.Contains(t, fmt.Sprint(err), "broken.asc", "gpg --export --armor")
}
