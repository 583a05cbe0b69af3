package release

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
)

// getter downloads the files of a release whose checksums are signed. silence is how long the site may send nothing, or 0.
type getter struct{ silence time.Duration }

// verified downloads a file that must have a SHA-256.
func (g getter) verified(ctx context.Context, url, want string, into io.Writer) error {
	got := sha256.New()
	if err := g.get(ctx, url, io.MultiWriter(into, got), maxArchiveSize); err != nil {
		return err
	}
	if hex.EncodeToString(got.Sum(nil)) != want {
		return errDigest
	}
	return nil
}

// signedDigests returns the digests in a file of checksums, by name.
func (g getter) signedDigests(ctx context.Context, keys openpgp.EntityList, url string) (map[string]string, error) {
	var sums, signature bytes.Buffer
	if err := g.get(ctx, url, &sums, maxIndexSize); err != nil {
		return nil, err
	}
	if err := g.get(ctx, url+".gpgsig", &signature, maxIndexSize); err != nil {
		return nil, err
	}
	if _, err := openpgp.CheckDetachedSignature(keys, bytes.NewReader(sums.Bytes()), &signature, nil); err != nil {
		return nil, fmt.Errorf("the checksums' signature does not hold: %w", err)
	}
	digests := map[string]string{}
	for line := range strings.Lines(sums.String()) {
		if fields := strings.Fields(line); len(fields) == 2 {
			digests[fields[1]] = fields[0]
		}
	}
	return digests, nil
}

func (g getter) get(ctx context.Context, url string, into io.Writer, limit int64) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := newClient(g.silence).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", request.URL.Redacted(), response.Status)
	}
	if _, err := io.Copy(into, http.MaxBytesReader(nil, response.Body, limit)); err != nil {
		return fmt.Errorf("the download of %s was cut short: %w", request.URL.Redacted(), err)
	}
	return nil
}
