package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
)

// UnsignedError reports a revision that none of source.verify's keys has signed.
type UnsignedError struct{ Revision, Why string }

func (e *UnsignedError) Error() string {
	return fmt.Sprintf("revision %s is not planned, since %s: sign it with a key in the Secret that source.verify.secretName names, or add its key there", e.Revision, e.Why)
}

const (
	pgpSignature = "-----BEGIN PGP SIGNATURE-----"
	sshSignature = "-----BEGIN SSH SIGNATURE-----"
)

// verify comes before a commit is checked out. A merge that is made here has no signature, so both its parents need one.
func (g *git) verify(ctx context.Context, commit string) error {
	if g.options.Signers == nil || g.verified == commit {
		return nil
	}
	signed := []string{commit}
	if g.merge != (Merge{}) {
		signed = []string{g.merge.Base, g.merge.Head}
	}
	err := g.withObjects(ctx, func(dir string) error {
		if err := g.fetchAll(ctx, dir, signed...); err != nil {
			return err
		}
		for _, each := range signed {
			if why, err := g.distrust(ctx, dir, "commit", each); err != nil {
				return err
			} else if why != "" && !g.hasSignedTag(ctx, dir, each) {
				if each == g.merge.Base {
					why += " (it is the tip of the base, and no part of this change)"
				}
				return &UnsignedError{each, why}
			}
		}
		return nil
	})
	if err == nil {
		g.verified = commit
	}
	return err
}

// hasSignedTag reports that the ref is a tag of the commit, signed under that very name: an old tag
// that someone has pushed under a new name would roll the workspace back.
func (g *git) hasSignedTag(ctx context.Context, dir, commit string) bool {
	if g.use == forMerges {
		return false
	}
	const keptAs = "refs/tfagent/tag"
	name := strings.TrimPrefix(g.Ref, "refs/tags/")
	if _, err := g.run(ctx, dir, "fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "origin", "+refs/tags/"+name+":"+keptAs); err != nil {
		return false
	}
	tag, err := g.run(ctx, dir, "cat-file", "tag", keptAs)
	if err != nil || !strings.HasPrefix(tag, fmt.Sprintf("object %s\ntype commit\ntag %s\n", commit, name)) {
		return false
	}
	why, err := g.distrust(ctx, dir, "tag", keptAs)
	return err == nil && why == ""
}

// distrust says what is wrong with the signature of a commit or a tag, or returns "".
func (g *git) distrust(ctx context.Context, dir, kind, object string) (why string, err error) {
	text, err := g.run(ctx, dir, "cat-file", kind, object)
	if err != nil {
		return "", err
	}
	payload, signature := splitCommit(text)
	if kind == "tag" {
		payload, signature = splitTag(text)
	}
	switch {
	case signature == "":
		return "it is not signed", nil
	case strings.HasPrefix(signature, pgpSignature):
		return g.distrustPGP(payload, signature)
	case strings.HasPrefix(signature, sshSignature):
		return g.distrustSSH(ctx, dir, kind, object)
	}
	return "its signature is neither an SSH nor an OpenPGP one", nil
}

func splitCommit(text string) (payload, signature string) {
	header, message, _ := strings.Cut(text, "\n\n")
	var signed, signing strings.Builder
	inSignature := false
	for line := range strings.Lines(header + "\n") {
		first, starts := strings.CutPrefix(line, "gpgsig ")
		switch inSignature = starts || inSignature && line[0] == ' '; {
		case starts:
			signing.WriteString(first)
		case inSignature:
			signing.WriteString(line[1:])
		default:
			signed.WriteString(line)
		}
	}
	return signed.String() + "\n" + message, signing.String()
}

func splitTag(text string) (payload, signature string) {
	at := strings.LastIndex(text, "\n-----BEGIN ")
	if at < 0 {
		return text, ""
	}
	return text[:at+1], text[at+1:]
}

func (g *git) distrustPGP(payload, signature string) (why string, err error) {
	var ring openpgp.EntityList
	for name, data := range g.options.Signers {
		if !strings.EqualFold(path.Ext(name), ".asc") {
			continue
		}
		for _, armoured := range strings.SplitAfter(cleanText(data), "-----END PGP PUBLIC KEY BLOCK-----") {
			keys, err := openpgp.ReadArmoredKeyRing(strings.NewReader(armoured))
			if err != nil && armoured != "" {
				return "", fmt.Errorf("%s in source.verify's Secret is not what `gpg --export --armor` prints: %w", name, err)
			}
			ring = append(ring, keys...)
		}
	}
	switch _, err := openpgp.CheckArmoredDetachedSignature(ring, strings.NewReader(payload), strings.NewReader(signature), nil); {
	case errors.Is(err, pgperrors.ErrUnknownIssuer):
		return "its OpenPGP key is not listed", nil
	case err != nil:
		return "its OpenPGP signature does not hold (" + err.Error() + ")", nil
	}
	return "", nil
}

// distrustSSH goes by git's exit status alone, since git also calls the signature of a key that is not listed "Good".
func (g *git) distrustSSH(ctx context.Context, dir, kind, object string) (why string, err error) {
	if _, err := exec.LookPath("ssh-keygen"); err != nil {
		return "", fmt.Errorf("an SSH signature is checked with ssh-keygen: %w", err)
	}
	listed := filepath.Join(g.options.PrivateDir, "allowed_signers")
	if err := os.WriteFile(listed, []byte(cleanText(g.options.Signers["allowed_signers"])+"\n"), 0o600); err != nil {
		return "", err
	}
	settings := []string{"-c", "gpg.ssh.allowedSignersFile=" + listed, "-c", "gpg.ssh.program=ssh-keygen", "-c", "gpg.minTrustLevel=fully",
		"-c", "gpg.openpgp.program=false", "-c", "gpg.x509.program=false"}
	if _, err := g.runWith(ctx, dir, settings, "verify-"+kind, object); err != nil {
		return "its SSH signature is not that of a key in allowed_signers", context.Cause(ctx)
	}
	return "", nil
}
