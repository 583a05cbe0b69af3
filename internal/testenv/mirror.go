package testenv

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Flaw is what is wrong with a Mirror.
type Flaw string

// The flaws.
const (
	Sound        Flaw = "sound"
	BadDigest    Flaw = "bad digest"
	BadSignature Flaw = "bad signature"
	ExpiredKey   Flaw = "expired key"
	CutDownload  Flaw = "cut download"
)

// Mirror serves one release in its engine's layout, signed with a throwaway key.
type Mirror struct {
	URL, Key string
	// Downloads counts the requests for the archive.
	Downloads atomic.Int64
}

// NewMirror serves program as the engine's release. Its index also lists an old and an unstable one.
func NewMirror(t testing.TB, engine Engine, program string, flaw Flaw) *Mirror {
	t.Helper()
	content, err := os.ReadFile(program)
	Must(t, err)
	stem, platform := engine.Program+"_"+engine.Version+"_", runtime.GOOS+"_"+runtime.GOARCH
	dir, name, signatureName, archive := "/v"+engine.Version+"/", stem+platform+".tar.gz", stem+"SHA256SUMS.gpgsig", tarOf
	if engine.Program == "terraform" {
		dir, name, signatureName, archive = "/terraform/"+engine.Version+"/", stem+platform+".zip", stem+"SHA256SUMS.sig", zipOf
	}
	if engine.Program == "terragrunt" {
		stem, name, signatureName = "", "terragrunt_"+platform, "SHA256SUMS.gpgsig"
		archive = func(_ testing.TB, _ string, content []byte) []byte { return content }
	}
	files := map[string][]byte{dir + name: archive(t, engine.Program, content)}
	sum := sha256.Sum256(files[dir+name])
	if flaw == BadDigest {
		sum[0]++
	}
	sums := fmt.Appendf(nil, "%x  %s\n", sum, name)
	mirror := &Mirror{}
	files[dir+stem+"SHA256SUMS"] = sums
	mirror.Key, files[dir+signatureName] = sign(t, sums, flaw)
	files[dir+"terragrunt-signing-key.asc"] = []byte(mirror.Key)
	release := fmt.Sprintf(`{"name":"terraform","version":%q,"shasums":%q,"shasums_signature":%q,"builds":[{"os":%q,"arch":%q,"filename":%q,"url":%q}]}`,
		engine.Version, stem+"SHA256SUMS", signatureName, runtime.GOOS, runtime.GOARCH, name, dir+name)
	files[dir+"index.json"] = []byte(release)
	files["/terraform/index.json"] = fmt.Appendf(nil, `{"versions":{%q:%s,"0.13.7":{"version":"0.13.7"},"1.99.0-rc1":{"version":"1.99.0-rc1"}}}`, engine.Version, release)
	files["/api.json"] = fmt.Appendf(nil, `{"versions":[{"id":"1.99.0-dev"},{"id":"nonsense"},{"id":%q}]}`, engine.Version)
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		body, found := files[request.URL.Path]
		if !found {
			http.NotFound(response, request)
			return
		}
		response.Header().Set("Content-Type", "application/json")
		response.Header().Set("Content-Length", strconv.Itoa(len(body)))
		if request.URL.Path == dir+name {
			response.Header().Set("Content-Type", "application/zip")
			if mirror.Downloads.Add(1); flaw == CutDownload {
				body = body[:len(body)/2]
			}
		}
		_, _ = response.Write(body)
	}))
	t.Cleanup(server.Close)
	mirror.URL = server.URL + "/"
	return mirror
}

func sign(t testing.TB, data []byte, flaw Flaw) (publicKey string, signature []byte) {
	config := &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}
	if flaw == ExpiredKey {
		config.KeyLifetimeSecs, config.Time = 60, func() time.Time { return time.Now().Add(-time.Hour) }
	}
	signer, err := openpgp.NewEntity("test releases", "", "", config)
	Must(t, err)
	if flaw == BadSignature {
		data = append([]byte("other "), data...)
	}
	var signed bytes.Buffer
	Must(t, openpgp.DetachSign(&signed, signer, bytes.NewReader(data), config))
	var key strings.Builder
	armoured, err := armor.Encode(&key, openpgp.PublicKeyType, nil)
	Must(t, err)
	Must(t, errors.Join(signer.Serialize(armoured), armoured.Close()))
	return key.String(), signed.Bytes()
}

func write(t testing.TB, to io.Writer, content []byte) {
	_, err := to.Write(content)
	Must(t, err)
}

func zipOf(t testing.TB, name string, content []byte) []byte {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	file, err := writer.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
	Must(t, err)
	write(t, file, content)
	Must(t, writer.Close())
	return archive.Bytes()
}

func tarOf(t testing.TB, name string, content []byte) []byte {
	var archive bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&archive, gzip.NoCompression)
	Must(t, err)
	writer := tar.NewWriter(zipped)
	Must(t, writer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
	write(t, writer, content)
	Must(t, errors.Join(writer.Close(), zipped.Close()))
	return archive.Bytes()
}
