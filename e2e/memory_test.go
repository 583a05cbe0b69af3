//go:build bench

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/testenv"
)

// memory reads VmRSS or VmHWM of the process alone, in MiB. It is 0 once the process has ended.
func (p *process) memory(field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.command.Process.Pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	kibibytes, _ := strconv.ParseFloat(strings.Fields(rest + " 0")[0], 64)
	return kibibytes / 1024
}

func (p *process) peakMemory() (peak float64) {
	for !p.hasExited() {
		peak = max(peak, p.memory("VmHWM"))
		time.Sleep(time.Millisecond)
	}
	p.wantExit(0)
	return peak
}

// stateOfSize has resources of 500 KB each, which gzip to about half.
func stateOfSize(megabytes int) (state string, resources int) {
	instances := make([]string, 2*megabytes)
	for i := range instances {
		bulk := make([]byte, 375_000)
		_, _ = rand.Read(bulk)
		for j := range bulk {
			bulk[j] &= 0x0f
		}
		instances[i] = fmt.Sprintf(`{"index_key":%d,"schema_version":0,"attributes":{"id":"%[1]d","triggers_replace":{"type":"string","value":%q}}}`, i, base64.StdEncoding.EncodeToString(bulk))
	}
	return `{"version":4,"terraform_version":"1.5.7","serial":1,"lineage":"bench","outputs":{},"resources":[{"mode":"managed","type":"terraform_data","name":"bulk",` +
		`"provider":"provider[\"terraform.io/builtin/terraform\"]","instances":[` + strings.Join(instances, ",") + `]}]}`, len(instances)
}

func TestBenchPeakMemory(t *testing.T) {
	w, proxy := newWorldWith(t, testenv.Terraform), cluster.Proxy(t)
	w.put(automatic, value("one"))
	fmt.Printf("| Peak memory of a cold run | %.0f MiB |\n", w.startRun().peakMemory())
	w.put(automatic, value("two"))
	w.via(proxy.Config).run(0)
	applying := proxy.Calls.Swap(0)
	w.via(proxy.Config).run(0)
	fmt.Printf("| API requests of a cold run | %d to apply, %d with no changes |\n", applying, proxy.Calls.Load())
	info, err := os.Stat(binary)
	testenv.Must(t, err)
	fmt.Printf("| The binary | %.1f MB |\n", float64(info.Size())/1e6)

	for _, megabytes := range []int{1, 10, 100} {
		// The engine only carries the bulk along. Planning it too would take many minutes.
		w := newWorldWith(t, testenv.Terraform).with("TF_CLI_ARGS_plan=-target=terraform_data.added")
		state, count := stateOfSize(megabytes)
		w.put(automatic, fmt.Sprintf("resource \"terraform_data\" \"bulk\" { count = %d }\nresource \"terraform_data\" \"added\" { count = 3 }", count))
		w.answering(state, "state", "push", "net", "-").wantExit(0)
		peak, size := w.startRun().peakMemory(), float64(len(w.stored().JSON))/(1<<20)
		fmt.Printf("| Peak memory of an apply, with %.0f MB of state | %.0f MiB, where 4 times the state and 40 MiB is %.0f |\n", size*1.048576, peak, 4*size+40)
	}
}

func TestBenchASidecarOver200Runs(t *testing.T) {
	w, proxy, address, work := newWorldWith(t, testenv.Terraform), cluster.Proxy(t), testenv.FreeAddress(t), t.TempDir()
	const settings = automatic + "rules: [{when: changes.destroy > 0}]\nenvFrom: [{secretRef: {name: in}}]\n"
	w.putSecret("in", map[string]string{"A": "1"})
	w.put(settings, value("0"))
	sidecar := w.via(proxy.Config).serve("--listen", address, "--work-dir", work)
	for run := 1; run <= 200; run++ {
		if run%2 == 0 {
			w.put(settings, value(fmt.Sprint(run)))
		}
		w.ask("run", fmt.Sprint(run))
		if run != 30 && run != 200 {
			continue
		}
		time.Sleep(2 * time.Second)
		calls := proxy.Calls.Load()
		time.Sleep(5 * time.Second)
		_, metrics := get(t, address, "/metrics")
		metric := func(name string) string {
			return regexp.MustCompile(`(?m)^` + name + ` (\d+)`).FindStringSubmatch(metrics)[1]
		}
		descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", sidecar.command.Process.Pid))
		fmt.Printf("| Idle after %d runs | %.1f MiB resident (%.1f not file-backed), %s goroutines, %d open files, %d children, %d bytes on disk, %d Secrets, %d API requests in 5 s |\n",
			run, sidecar.memory("VmRSS"), sidecar.memory("RssAnon"), metric("go_goroutines"), len(descriptors), len(sidecar.descendants()), diskUse(work),
			len(w.secretNames("")), proxy.Calls.Load()-calls)
	}
}

func diskUse(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && !entry.IsDir() {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}
