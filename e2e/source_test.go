package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/source"
	"github.com/tfagent/tfagent/internal/testenv"
)

// mount writes files as the kubelet writes a ConfigMap volume.
func mount(t *testing.T, dir string, content files) string {
	version := "..2026_" + rand.Text()
	content.WriteTo(t, filepath.Join(dir, version))
	testenv.Must(t, os.Symlink(version, filepath.Join(dir, "..data_tmp")))
	testenv.Must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	for name := range content {
		_ = os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)) // it is there after the first version
	}
	return dir
}

func TestAMountedConfigMapIsReadAndNeverWritten(t *testing.T) {
	w := newWorld(t)
	dir := mount(t, t.TempDir(), files{"main.tf": "\ufeff" + strings.ReplaceAll(value("one"), "\n", "\r\n"), "workspace.yaml": automatic})
	before := source.Folder{Path: filepath.Dir(dir + "/")}.Stamp()
	entries, _ := os.ReadDir(dir)
	w.run(0, "--dir", dir)
	after, _ := os.ReadDir(dir)
	testenv.Equal(t, "the folder", fmt.Sprint(source.Folder{Path: dir}.Stamp(), after), fmt.Sprint(before, entries))
	testenv.Equal(t, "the keys of the ConfigMap that the agent made", len(w.configMap("net").Data), 0)

	w.putConfigMap("net", files{"main.tf": value("from the key")})
	w.run(0, "--dir", dir)
	testenv.Equal(t, "the output", w.output("value"), `"from the key"`)
	w.kubectl("delete", "configmap", "net")
	testenv.Contains(t, w.run(4, "--dir", dir), "is gone", "the state is kept")
	testenv.Contains(t, w.run(4, "--dir", dir, "--outputs-dir", filepath.Join(dir, "out")), "lies within --dir")
}

func module(text string) files {
	return files{"main.tf": fmt.Sprintf("output \"value\" { value = %q }\n", text)}
}

func calling(sources map[string]string) string {
	text := ""
	for name, from := range sources {
		text += fmt.Sprintf("module %q { source = %q }\noutput %[1]q { value = module.%[1]s.value }\n", name, from)
	}
	return text
}

func gitSource(url, ref, more string) string {
	return fmt.Sprintf("source:\n  git: {url: %q, ref: %q%s}\n  path: envs/prod\n", url, ref, more)
}

func TestGitByBranchTagAndCommit(t *testing.T) {
	w := newWorld(t)
	repository := testenv.NewRepository(t, t.TempDir())
	commit := func(text string) string {
		return repository.Commit(files{"envs/prod/main.tf": calling(map[string]string{"local": "../../modules/m"}), "modules/m/main.tf": module(text)["main.tf"]})
	}
	first, tagged := commit("first"), commit("tagged")
	repository.Git("tag", "--annotate", "--message=v1", "v1")
	tip, url := commit("tip"), "file://"+repository.Dir
	for _, c := range [][3]string{{"", tip, "tip"}, {"v1", tagged, "tagged"}, {"main", tip, "tip"}, {first, first, "first"}} {
		w.put(automatic+gitSource(url, c[0], ""), "")
		w.run(0)
		testenv.Equal(t, "the revision and the output", w.status().Revision+w.output("local"), c[1]+`"`+c[2]+`"`)
	}
	w.put(automatic+gitSource(url, "main", ""), module("laid over")["main.tf"])
	w.run(0)
	testenv.Equal(t, "the output", w.output("value"), `"laid over"`)

	testenv.Must(t, os.Symlink(t.TempDir(), filepath.Join(repository.Dir, "out")))
	repository.Commit(nil)
	for settings, message := range map[string]string{
		gitSource(url, "mian", ""):                                         `has no branch or tag "mian"`,
		gitSource(url, tip[:8], ""):                                        "give all 40 digits",
		gitSource(url, strings.Repeat("a", 40), ""):                        "check source.git.ref",
		gitSource(url+"/none", "main", ""):                                 "check source.git.url",
		strings.Replace(gitSource(url, "main", ""), "prod", "prd", 1):      `has no folder "envs/prd"`,
		strings.Replace(gitSource(url, "main", ""), "envs/prod", "out", 1): "cannot follow a link out of it",
	} {
		w.put(automatic+settings, "")
		w.run(1)
		w.wantStatus(lifecycle.Failed, lifecycle.FetchFailed, message)
	}
}

func TestOneCredentialServesTheSourceItsSubmodulesAndPrivateModules(t *testing.T) {
	t.Parallel()
	const password = "canary p@ss/w:rd"
	for protocol, wrong := range map[string][2]string{"https": {"password", "check username and password"}, "ssh": {"known_hosts", "Host key verification failed"}} {
		t.Run(protocol, func(t *testing.T) {
			w, root := newWorld(t), t.TempDir()
			server, other := testenv.ServeGitHTTPS(t, root, password), testenv.ServeGitHTTPS(t, root, "another password")
			if protocol == "ssh" {
				server, other = testenv.ServeGitSSH(t, root), testenv.ServeGitSSH(t, root)
				server.Secret["identity"] = strings.ReplaceAll(strings.TrimSpace(server.Secret["identity"]), "\n", "\r\n")
			}
			testenv.NewRepository(t, filepath.Join(root, "private")).Commit(module("private"))
			shared := testenv.NewRepository(t, filepath.Join(root, "shared"))
			shared.Commit(files{"README.md": "the module is on another branch"})
			shared.Git("switch", "--quiet", "--create", "side")
			pinned := shared.Commit(module("pinned"))
			shared.Commit(module("later"))
			shared.Git("switch", "--quiet", "main")
			infra := testenv.NewRepository(t, filepath.Join(root, "infra"))
			infra.Git("submodule", "--quiet", "add", "../shared", "shared")
			infra.Git("-C", "shared", "checkout", "--quiet", pinned)
			infra.Commit(files{"envs/prod/main.tf": calling(map[string]string{"sub": "../../shared", "private": "git::" + server.URL + "/private"})})
			w.put(automatic+gitSource(server.URL+"/infra", "main", ", secretName: git"), "")

			bad := maps.Clone(server.Secret)
			bad[wrong[0]] = other.Secret[wrong[0]]
			w.putSecret("git", bad)
			w.run(1)
			w.wantStatus(lifecycle.Failed, lifecycle.FetchFailed, wrong[1])

			w.putSecret("git", server.Secret)
			testenv.Lacks(t, w.run(0), password)
			testenv.Equal(t, "the modules' outputs", w.output("sub")+w.output("private"), `"pinned""private"`)
		})
	}
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func TestGitFetchesNoHistoryAndOnlyWhatMoved(t *testing.T) {
	w, root := newWorld(t), t.TempDir()
	server, infra := testenv.ServeGitHTTPS(t, root, "password"), testenv.NewRepository(t, filepath.Join(root, "infra"))
	const size = 300_000
	infra.Commit(files{"large": noise(size)})
	infra.Commit(files{"large": noise(size), "envs/prod/main.tf": value("one")})
	w.putSecret("git", server.Secret)
	w.put(automatic+gitSource(server.URL+"/infra", "main", ", secretName: git"), "")
	w.run(0)
	if sent := server.Sent.Swap(0); sent < size || sent > size*3/2 {
		t.Fatalf("the first fetch took %d bytes, want one version of a file of %d", sent, size)
	}
	infra.Commit(files{"envs/prod/main.tf": value("two")})
	w.run(0)
	testenv.Equal(t, "the output", w.output("value"), `"two"`)
	if sent := server.Sent.Load(); sent > size/10 {
		t.Fatalf("a small commit took %d bytes", sent)
	}
}

func TestAnEngineComesFromASignedMirrorAndThenFromTheCache(t *testing.T) {
	onEngines(t, bothEngines, func(t *testing.T, w *world) {
		mirror := testenv.NewMirror(t, w.engine, w.engine.Path(), testenv.Sound)
		key, flag := files{"key": mirror.Key}.WriteTo(t, t.TempDir())+"/key", "--"+strings.ToLower(w.engine.Name)
		w = w.with("PATH="+testenv.Terraform1_5.Dir(), "TFAGENT_CACHE_DIR="+t.TempDir())
		w.put(automatic, value("one"), files{"versions.tf": `terraform { required_version = "~> 1.10" }`})
		w.run(1)
		w.wantStatus(lifecycle.Failed, lifecycle.InstallFailed, flag+"-mirror")
		w.run(0, flag+"-mirror", mirror.URL, flag+"-key", key)
		testenv.Equal(t, "the engine", w.status().Engine, w.engine.Name+" "+w.engine.Version)
		w.newPod().run(0)
		testenv.Equal(t, "the downloads", mirror.Downloads.Load(), 1)

		w.put(automatic, value("one"), files{"versions.tf": `terraform { required_version = "~> 1.98" }`})
		w.run(1, flag+"-mirror", mirror.URL)
		w.wantStatus(lifecycle.Failed, lifecycle.InstallFailed, "no release of "+w.engine.Name+` meets "~> 1.98"`)
	})
}

func TestASidecarFollowsATagInAPrivateRegistry(t *testing.T) {
	w, registry := newWorld(t), testenv.StartRegistry(t, testenv.BearerLogin)
	push := func(text string) string {
		tree := files{"envs/prod/main.tf": calling(map[string]string{"local": "../../modules/m"}), "modules/m/main.tf": module(text)["main.tf"]}
		return registry.Flux("infra:v1", tree.WriteTo(t, t.TempDir()))
	}
	first := push("one")
	w.putSecret("pull", map[string]string{".dockerconfigjson": registry.PullSecret("a wrong canary"), "ca.crt": testenv.PrivateCA()})
	w.put(automatic+"source:\n  oci: {reference: '"+registry.Host+"/infra:v1', secretName: pull}\n  path: envs/prod\n  pollInterval: 1s\n", "")
	testenv.Lacks(t, w.run(1), "canary")
	w.wantStatus(lifecycle.Failed, lifecycle.FetchFailed, "401", "source.oci.secretName")

	w.putSecret("pull", map[string]string{".dockerconfigjson": registry.PullSecret(testenv.RegistryPassword), "ca.crt": testenv.PrivateCA()})
	sidecar := w.serve()
	testenv.Equal(t, "the revision and the output", w.awaitRun(2).Revision+w.output("local"), first+`"one"`)
	second := push("two")
	testenv.Equal(t, "the revision and the output", w.awaitRun(3).Revision+w.output("local"), second+`"two"`)
	testenv.Lacks(t, sidecar.text(), "canary")
}

func TestAnArchiveComesThroughTheWorkspacesProxyUnderThePodsCA(t *testing.T) {
	w, repository, proxy := newWorld(t), testenv.NewRepository(t, t.TempDir()), testenv.NewWebProxy(t, "canary")
	repository.Commit(files{"main.tf": value("one")})
	repository.Git("archive", "--prefix=infra-1.0/", "--output=infra.zip", "HEAD")
	archive, err := os.ReadFile(filepath.Join(repository.Dir, "infra.zip"))
	testenv.Must(t, err)
	server, sum := testenv.ServeHTTPS(t, http.FileServer(http.Dir(repository.Dir)).ServeHTTP), fmt.Sprintf("%x", sha256.Sum256(archive))
	w = w.with("SSL_CERT_FILE=" + files{"ca.crt": testenv.PrivateCA()}.WriteTo(t, t.TempDir()) + "/ca.crt")
	w.putSecret("proxy", map[string]string{"HTTPS_PROXY": proxy.URL})
	w.put(automatic+fmt.Sprintf("source: {http: {url: %q, sha256: %s}}\nenvFrom: [{secretRef: {name: proxy}}]\n", testenv.BehindProxy(server)+"/infra.zip", sum), "")
	testenv.Lacks(t, w.run(0), "canary")
	testenv.Equal(t, "the revision and the output", w.status().Revision+w.output("value"), "sha256:"+sum+`"one"`)
}

func TestAKillBetweenTwoLayersLeavesNoHalfSourceInTheCache(t *testing.T) {
	w, registry := newWorld(t), testenv.StartRegistry(t, testenv.NoLogin)
	const second = `output "second" { value = "here" }`
	registry.Oras("infra:v1", files{"main.tf": value("one"), "second.tf": second}.WriteTo(t, t.TempDir()), "main.tf", "second.tf")
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Host})
	var stalled atomic.Bool
	front := testenv.ServeHTTP(t, func(response http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, fmt.Sprintf("%x", sha256.Sum256([]byte(second)))) && !stalled.Swap(true) {
			<-request.Context().Done()
			return
		}
		forward.ServeHTTP(response, request)
	})
	w.put(automatic+"source: {oci: {reference: '"+front+"/infra:v1'}}", "")
	run := w.startRun()
	testenv.Await(t, "the second layer", stalled.Load)
	run.kill()
	w.run(0)
	testenv.Equal(t, "the outputs", w.output("value")+w.output("second"), `"one""here"`)
}

func TestAnArtifactIsPlannedOnceItIsSignedAndNoSooner(t *testing.T) {
	w, engine := newWorld(t).counted()
	registry, key := testenv.StartRegistry(t, testenv.BearerLogin), testenv.NewCosignKey(t)
	push := func(tag, text string) string {
		return registry.Flux("infra:"+tag, files{"main.tf": value(text)}.WriteTo(t, t.TempDir()))
	}
	first, next := push("v1", "one"), push("next", "two")
	w.putSecret("pull", map[string]string{".dockerconfigjson": registry.PullSecret(testenv.RegistryPassword), "ca.crt": testenv.PrivateCA()})
	w.putSecret("signers", map[string]string{"cosign.pub": key.Public})
	w.put(automatic+allowPreviews+"source:\n  oci: {reference: '"+registry.Host+"/infra:v1', secretName: pull}\n  pollInterval: 1s\n  verify: {secretName: signers}\n", "")
	w.serve()
	w.awaitOutcome(lifecycle.Failed, lifecycle.Unsigned, first)
	testenv.Contains(t, w.preview(1, "--ref=next").text(), next, "it is not signed")
	engine.want("what is not signed", "")

	key.Cosign(registry, "sign", "infra@"+first) // which changes no revision
	w.awaitOutcome(lifecycle.InSync, lifecycle.Applied, "")
	key.Cosign(registry, "sign", "infra@"+next, "--new-bundle-format=false")
	testenv.Contains(t, w.preview(2, "--ref=next", "--detailed-exitcode").output(), `"one" -> "two"`)
	w.awaitOutcome(lifecycle.Failed, lifecycle.Unsigned, push("v1", "three"))
	testenv.Equal(t, "the output", w.output("value"), `"one"`)
}
