package release

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/hashicorp/go-version"
	"github.com/opentofu/tofudl/branding"
)

const (
	maxIndexSize   = 32 << 20
	maxArchiveSize = 512 << 20
)

// OpenTofu is OpenTofu's site, or a mirror that serves api.json and v<version>/<file>.
// Empty fields mean OpenTofu's own. It streams, where tofudl holds each release in memory.
type OpenTofu struct {
	URL, Key string
	// silence is how long the site may send nothing. Only tests set it.
	silence time.Duration
}

func (o OpenTofu) indexURL() string {
	if o.URL == "" {
		return branding.DefaultDownloadAPIURL
	}
	return strings.TrimRight(o.URL, "/") + "/api.json"
}

func (o OpenTofu) fileURL(v *version.Version, name string) string {
	base := cmp.Or(strings.TrimRight(o.URL, "/"), "https://github.com/opentofu/opentofu/releases/download")
	return fmt.Sprintf("%s/v%s/tofu_%[2]s_%s", base, v, name)
}

// Versions implements Site.
func (o OpenTofu) Versions(ctx context.Context) ([]*version.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	var data bytes.Buffer
	if err := o.getter().get(ctx, o.indexURL(), &data, maxIndexSize); err != nil {
		return nil, err
	}
	var index struct{ Versions []struct{ ID string } }
	if err := json.Unmarshal(data.Bytes(), &index); err != nil {
		return nil, fmt.Errorf("read api.json: %w", err)
	}
	var versions []*version.Version
	for _, entry := range index.Versions {
		if v, err := version.NewVersion(entry.ID); err == nil {
			versions = append(versions, v)
		}
	}
	return versions, nil
}

// Download implements Site.
func (o OpenTofu) Download(ctx context.Context, v *version.Version, dir string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	keys, err := openpgp.ReadArmoredKeyRing(strings.NewReader(cmp.Or(o.Key, branding.DefaultGPGKey)))
	if err != nil {
		return fmt.Errorf("read the signing key: %w", err)
	}
	digests, err := o.getter().signedDigests(ctx, keys, o.fileURL(v, "SHA256SUMS"))
	if err != nil {
		return err
	}
	stem, platform := fmt.Sprintf("tofu_%s_", v), runtime.GOOS+"_"+runtime.GOARCH
	name, unpack := platform+".tar.gz", untar
	if digests[stem+name] == "" { // 1.6.0 to 1.6.2 have only a zip
		name, unpack = platform+".zip", unzip
	}
	want := digests[stem+name]
	if want == "" {
		return fmt.Errorf("the signed checksums do not list %s.tar.gz or .zip", stem+platform)
	}
	archive, err := os.CreateTemp(dir, "archive")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, archive.Close(), os.Remove(archive.Name())) }()
	if err := o.getter().verified(ctx, o.fileURL(v, name), want, archive); err != nil {
		return err
	}
	return unpack(archive.Name(), dir)
}

func (o OpenTofu) getter() getter { return getter{o.silence} }
