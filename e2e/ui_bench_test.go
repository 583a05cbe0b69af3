//go:build bench

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/testenv"
)

// copyWorkspace makes more workspaces whose ConfigMaps are those of this one.
func (w *world) copyWorkspace(count int) {
	for _, suffix := range []string{"", "-status"} {
		original := w.configMap(w.name + suffix)
		for i := range count {
			copied, name := original.DeepCopy(), fmt.Sprint("w", i)
			copied.ObjectMeta = metav1.ObjectMeta{Name: name + suffix, Labels: copied.Labels, Annotations: copied.Annotations}
			for label, value := range copied.Labels {
				copied.Labels[label] = strings.Replace(value, w.name, name, 1)
			}
			_, err := w.configMaps().Write(w.t.Context(), copied)
			testenv.Must(w.t, err)
		}
	}
}

func TestBenchPage(t *testing.T) {
	w := newWorldWith(t, testenv.Terraform)
	w.enlist(w.name, manual, "resource \"terraform_data\" \"a\" {\n  count = 3000\n  input = { name = \"host-${count.index}\", ports = [80, 443] }\n}\n").plan()
	w.copyWorkspace(999)
	server, origin, printed := w.ui()
	b := testenv.StartBrowser(t)
	b.Open(printed)
	for _, screen := range []struct{ on, path, shows, command string }{
		{"1000 workspaces", "/", "of 1000", "status"}, {"3000 resources", w.page() + "/plan", "of 3000", "diff " + w.name},
	} {
		samples := interleave(15, func() float64 {
			b.Open(origin + "/healthz")
			defer func() { testenv.Contains(t, b.Text(".pages"), screen.shows) }()
			return timed(func() {
				b.Open(origin + screen.path)
				b.Eval("new Promise(requestAnimationFrame)")
			})
		}, func() float64 { return 2*timed(func() { w.says(strings.Fields(screen.command)...) }) + 0.3 })
		row{"The page in a browser ÷ (2 × `" + strings.Fields(screen.command)[0] + "` + 0.3 s)", screen.on, 1}.print(samples[0], samples[1], "s")
	}
	_, key, _ := strings.Cut(printed, "token=")
	var viewers sync.WaitGroup
	for viewer := range 20 { // who never pause
		viewers.Go(func() {
			for turn := range 10 {
				status, _ := fetch(t, origin+[]string{"/", w.page() + "/plan"}[(viewer+turn)%2], nil, "Authorization", "Bearer "+key)
				testenv.Equal(t, "the status", status, http.StatusOK)
			}
		})
	}
	viewers.Wait()
	limit("The page's server at its peak, in MiB resident", "20 viewers of both", server.memory("VmHWM"), 100)
}
