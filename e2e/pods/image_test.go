//go:build pods

package pods

import (
	"archive/zip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

func withImage(tag string) string {
	return "containers: [{name: tfagent, image: 'tfagent:" + tag + "'}]"
}

func TestTheBuildArgumentBakesInOpenTofu(t *testing.T) {
	s := newSpace(t)
	settings, main := example(t)
	s.put(settings+"engine: {name: OpenTofu}", main)
	s.installForJobs(inCronJob(withImage("opentofu")))
	s.startJob("apply")
	s.awaitJob("apply", "Complete")
	testenv.Equal(t, "the engine", s.awaitStatus(lifecycle.InSync, lifecycle.Applied).Engine, "OpenTofu "+testenv.OpenTofu.Version)
}

// serveMirror serves an engine's releases and the trial provider over https, with a private CA.
func serveMirror(t *testing.T, releases *testenv.Mirror) *httptest.Server {
	platform := runtime.GOOS + "_" + runtime.GOARCH
	const provider = "/providers/example.com/tests/trial/"
	routes := http.NewServeMux()
	upstream, err := url.Parse(releases.URL)
	testenv.Must(t, err)
	routes.Handle("/releases/", http.StripPrefix("/releases", httputil.NewSingleHostReverseProxy(upstream)))
	for name, body := range (files{"index.json": `{"versions":{"1.0.0":{}}}`, "1.0.0.json": `{"archives":{"` + platform + `":{"url":"trial.zip"}}}`}) {
		routes.HandleFunc(provider+name, func(response http.ResponseWriter, _ *http.Request) {
			response.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprint(response, body)
		})
	}
	routes.HandleFunc(provider+"trial.zip", func(response http.ResponseWriter, _ *http.Request) {
		archive := zip.NewWriter(response)
		defer archive.Close()
		if err := archive.AddFS(os.DirFS(filepath.Join(sharedDir, provider, "1.0.0", platform))); err != nil {
			t.Error(err)
		}
	})
	server := httptest.NewTLSServer(routes)
	t.Cleanup(server.Close)
	return server
}

func TestThePlainImageHasNoEngineAndTakesAllFromMirrors(t *testing.T) {
	c := newSpace(t).newCloud()
	releases := testenv.NewMirror(t, testenv.Terraform, testenv.Terraform.Path(), testenv.Sound)
	server := serveMirror(t, releases)
	here := strings.NewReplacer("mirror.example.com", "mirror.example.com:"+expose(t, server.Listener.Addr().String()))
	dir := files{
		"ca.crt": testenv.CertificateOf(server), "terraform.asc": releases.Key,
		"providers.tfrc": here.Replace(codeIn(t, "docs/image.md", "From mirrors", "hcl")[0]),
	}.WriteTo(t, t.TempDir())
	c.kubectl("create", "configmap", "mirrors", "--from-file="+dir)
	c.put(automatic, things("a"))
	c.install("deployment", inDeployment(mountCloud), inDeployment(withImage("plain")),
		here.Replace(codeIn(t, "docs/image.md", "From mirrors", "yaml")[0]),
		inDeployment(`hostAliases: [{ip: `+hostAddress+`, hostnames: [mirror.example.com]}],
			containers: [{name: tfagent, env: [{name: TFAGENT_TERRAFORM_KEY, value: /mirrors/terraform.asc}]}]`))
	c.awaitStatus(lifecycle.InSync, lifecycle.Applied)
	c.wantAllRecorded(1)
	testenv.Equal(t, "the engine's downloads", releases.Downloads.Load(), 1)
	const extras = "ls /usr/local/bin; find /usr /etc -type f -perm /6000 2> /dev/null; true"
	testenv.Equal(t, "our programs, and any that gain rights", c.kubectl("exec", "deployment/tfagent", "--", "sh", "-c", extras), "ssh\nssh-keygen\ntfagent\n")
}

// BenchmarkFirstPlan times fresh pods by the runtime's own stamps on their logs: from a line that a
// shell prints before it becomes the agent, to the end of the plan.
func BenchmarkFirstPlan(b *testing.B) {
	for _, engine := range []testenv.Engine{testenv.Terraform, testenv.OpenTofu} {
		b.Run(engine.Name, func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				times = append(times, timeFirstPlan(newSpace(b), engine))
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times[len(times)/2].Seconds(), "median-s")
			b.ReportMetric(times[len(times)-1].Seconds(), "slowest-s")
		})
	}
}

func timeFirstPlan(s *space, engine testenv.Engine) time.Duration {
	settings, main := example(s.t)
	s.put(settings+"engine: {name: "+engine.Name+"}", main)
	s.installForJobs(inCronJob(`containers: [{name: tfagent, command: [sh, -c, 'echo container started; exec tfagent "$@"', sh]}]`))
	s.startJob("first")
	s.awaitJob("first", "Complete")
	lines := strings.Split(s.kubectl("logs", "job/first", "--timestamps"), "\n")
	when := func(text string) time.Time {
		found := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, text) })
		if found < 0 {
			s.t.Fatalf("the log lacks %q", text)
		}
		stamp, err := time.Parse(time.RFC3339Nano, strings.Fields(lines[found])[0])
		testenv.Must(s.t, err)
		return stamp
	}
	return when("step finished step=plan").Sub(when("container started"))
}
