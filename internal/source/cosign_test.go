package source

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/workspace"
)

func TestOnlyAListedCosignKeyPasses(t *testing.T) {
	t.Parallel()
	registry := testenv.StartRegistry(t, testenv.NoLogin)
	listed, rsa, other := testenv.NewCosignKey(t), testenv.NewCosignRSAKey(t), testenv.NewCosignKey(t)
	asSaved := "\ufeff# the release key\r\n" + strings.ReplaceAll(listed.Public+"\n"+rsa.Public, "\n", "\r\n")
	predicate := filepath.Join(files{"scan.json": "{}"}.WriteTo(t, t.TempDir()), "scan.json")
	for format, tagSuffix := range map[string]string{"--new-bundle-format=true": "", "--new-bundle-format=false": ".sig"} {
		p, pushes := newPod(t), 0
		push := func() string {
			pushes++
			return registry.Oras("infra:v1", files{"main.tf": fmt.Sprint(format, pushes)}.WriteTo(t, t.TempDir()), "main.tf")
		}
		source := workspace.Source{OCI: &workspace.OCISource{Reference: "http://" + registry.Host + "/infra:v1"}}
		try := func(keys string, change Change) error {
			_, err := p.tryChange(source, change, map[string][]byte{"cosign.pub": []byte(keys)})
			return err
		}
		first := push()
		_, err := p.tryChange(source, Change{}, nil) // which caches it
		testenv.Must(t, err)
		wantUnsigned(t, try(asSaved, Change{}), first, "not signed")
		other.Cosign(registry, "sign", "infra@"+first, format)
		wantUnsigned(t, try(asSaved, Change{}), first, "no listed key")
		listed.Cosign(registry, "sign", "infra@"+first, format)
		testenv.Must(t, try(asSaved, Change{}))
		wantUnsigned(t, try(rsa.Public, Change{}), first, "no listed key")

		moved := push()
		wantUnsigned(t, try(asSaved, Change{}), moved, "not signed")
		testenv.Must(t, try(asSaved, Change{Ref: first}))
		signatures := func(digest string) string { return strings.Replace(digest, ":", "-", 1) + tagSuffix }
		testenv.Must(t, exec.Command(testenv.Tool("bin", "oras"), "tag", "--plain-http", registry.Host+"/infra:"+signatures(first), signatures(moved)).Run())
		if err := try(asSaved, Change{}); err == nil || !strings.Contains(err.Error(), moved+" is not planned") {
			t.Errorf("another artifact's signature gives %v", err)
		}

		attested := push()
		listed.Cosign(registry, "attest", "infra@"+attested, format, "--predicate="+predicate)
		wantUnsigned(t, try(asSaved, Change{}), attested, "signed")
		rsa.Cosign(registry, "sign", "infra@"+attested, format)
		testenv.Must(t, try(asSaved, Change{}))
	}
}

func TestABadCosignKeyIsNamed(t *testing.T) {
	t.Parallel()
	good := testenv.NewCosignKey(t).Public
	source := workspace.Source{OCI: &workspace.OCISource{Reference: "http://" + testenv.FreeAddress(t) + "/infra@sha256:" + strings.Repeat("0", 64)}}
	for keys, want := range map[string]string{
		"": "missing or damaged", good[:60]: "missing or damaged", strings.TrimSpace(good) + good: "line break", good + good[:60]: "damaged",
		strings.ReplaceAll(good, "PUBLIC", "ENCRYPTED SIGSTORE PRIVATE"): "private key", good + testenv.PrivateCA(): "number 2",
	} {
		_, err := newPod(t).tryChange(source, Change{}, map[string][]byte{"cosign.pub": []byte(keys)})
		testenv.Contains(t, fmt.Sprint(err), "cosign.pub in source.verify's Secret", want)
	}
}

// withReferrersAPI stands in front of a registry that lacks that API. It lists junk descriptors first.
func withReferrersAPI(t *testing.T, registry *testenv.Registry, junk *atomic.Int64) *testenv.Registry {
	var mu sync.Mutex
	referrers := map[string][]ocispec.Descriptor{}
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Host})
	front := *registry
	front.Host = strings.TrimPrefix(testenv.ServeHTTP(t, func(response http.ResponseWriter, request *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if _, subject, asks := strings.Cut(request.URL.Path, "/referrers/"); asks {
			index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
			for i := range junk.Load() {
				index.Manifests = append(index.Manifests, content.NewDescriptorFromBytes(ocispec.MediaTypeImageManifest, fmt.Append(nil, i)))
			}
			index.Manifests = append(index.Manifests, referrers[subject]...)
			response.Header().Set("Content-Type", index.MediaType)
			_ = json.NewEncoder(response).Encode(index)
			return
		}
		if request.Method == http.MethodPut && strings.Contains(request.URL.Path, "/manifests/") {
			if strings.Contains(request.URL.Path, "/manifests/sha256-") {
				t.Error("cosign has fallen back to a tag")
			}
			body, _ := io.ReadAll(request.Body)
			var manifest ocispec.Manifest
			if request.Body = io.NopCloser(bytes.NewReader(body)); json.Unmarshal(body, &manifest) == nil && manifest.Subject != nil {
				subject := manifest.Subject.Digest.String()
				referrers[subject] = append(referrers[subject], content.NewDescriptorFromBytes(manifest.MediaType, body))
				response.Header().Set("OCI-Subject", subject)
			}
		}
		forward.ServeHTTP(response, request)
	}), "http://")
	return &front
}

func TestASignatureIsFoundThroughTheReferrersAPIAmongSoManyObjects(t *testing.T) {
	t.Parallel()
	var junk atomic.Int64
	registry, key := withReferrersAPI(t, testenv.StartRegistry(t, testenv.NoLogin), &junk), testenv.NewCosignKey(t)
	pushed := registry.Oras("infra:v1", files{"main.tf": ""}.WriteTo(t, t.TempDir()), "main.tf")
	try := func() error {
		source := workspace.Source{OCI: &workspace.OCISource{Reference: "http://" + registry.Host + "/infra:v1"}}
		_, err := newPod(t).tryChange(source, Change{}, map[string][]byte{"cosign.pub": []byte(key.Public)})
		return err
	}
	wantUnsigned(t, try(), pushed, "not signed")
	key.Cosign(registry, "sign", "infra@"+pushed)
	junk.Store(198) // the signature is a manifest and a layer
	testenv.Must(t, try())
	junk.Store(199)
	wantUnsigned(t, try(), pushed, "first 200 objects")
}
