package release

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/hashicorp/go-version"
)

// gruntworkFingerprint is that of the key which signs Terragrunt's releases. Each release carries the key itself.
const gruntworkFingerprint = "68c80f86df98e710c0f22e2e577774aca847cc49"

// Terragrunt is its releases on GitHub, or a mirror that serves api.json and v<version>/<file>. Empty fields mean Terragrunt's own.
type Terragrunt struct{ URL, Key string }

func (t Terragrunt) fileURL(v *version.Version, name string) string {
	return fmt.Sprintf("%s/v%s/%s", cmp.Or(strings.TrimRight(t.URL, "/"), "https://github.com/gruntwork-io/terragrunt/releases/download"), v, name)
}

// Versions implements Site. GitHub lists the latest hundred.
func (t Terragrunt) Versions(ctx context.Context) (versions []*version.Version, err error) {
	if t.URL != "" {
		return OpenTofu{URL: t.URL}.Versions(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	var data bytes.Buffer
	var releases []struct {
		Tag string `json:"tag_name"`
	}
	err = getter{}.get(ctx, "https://api.github.com/repos/gruntwork-io/terragrunt/releases?per_page=100", &data, maxIndexSize)
	if err = cmp.Or(err, json.Unmarshal(data.Bytes(), &releases)); err != nil {
		return nil, err
	}
	for _, release := range releases {
		if v, err := version.NewVersion(release.Tag); err == nil {
			versions = append(versions, v)
		}
	}
	return versions, nil
}

// Download implements Site.
func (t Terragrunt) Download(ctx context.Context, v *version.Version, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	keys, err := t.keys(ctx, v)
	if err != nil {
		return err
	}
	digests, err := getter{}.signedDigests(ctx, keys, t.fileURL(v, "SHA256SUMS"))
	if err != nil {
		return err
	}
	name := "terragrunt_" + runtime.GOOS + "_" + runtime.GOARCH
	if digests[name] == "" {
		return fmt.Errorf("the signed checksums do not list %s", name)
	}
	program, err := os.OpenFile(filepath.Join(dir, "terragrunt"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	return errors.Join(getter{}.verified(ctx, t.fileURL(v, name), digests[name], program), program.Sync(), program.Close())
}

// keys are those that were given, or else the release's own if that has the known fingerprint.
func (t Terragrunt) keys(ctx context.Context, v *version.Version) (openpgp.EntityList, error) {
	armoured := bytes.NewBufferString(t.Key)
	if t.Key == "" {
		if err := (getter{}).get(ctx, t.fileURL(v, "terragrunt-signing-key.asc"), armoured, 1<<20); err != nil {
			return nil, err
		}
	}
	keys, err := openpgp.ReadArmoredKeyRing(armoured)
	if err != nil {
		return nil, fmt.Errorf("read the signing key: %w", err)
	}
	keys = slices.DeleteFunc(keys, func(key *openpgp.Entity) bool {
		return t.Key == "" && hex.EncodeToString(key.PrimaryKey.Fingerprint) != gruntworkFingerprint
	})
	if len(keys) == 0 {
		return nil, errors.New("the release's signing key is not the one that Gruntwork is known to have")
	}
	return keys, nil
}
