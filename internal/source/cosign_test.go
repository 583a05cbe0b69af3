package source

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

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
