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

// memory reads a field of /proc/PID/status, for the process alone, in MiB. It is 0 once the process has ended.
func (p *process) memory(field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.command.Process.Pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	kibibytes, _ := strconv.ParseFloat(strings.Fields(rest + " 0")[0], 64)
	return kibibytes / 1024
}

// footprint gives both figures. The resident one includes pages of the program's file, which the
// kernel can drop and which the pods of a node share.
func (p *process) footprint() string {
	return fmt.Sprintf("%.1f MiB anonymous, %.1f MiB resident", p.memory("RssAnon"), p.memory("VmRSS"))
}

// cpu is the seconds that the process has used, without its children. It is 0 once the process has ended.
func (p *process) cpu() (seconds float64) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.command.Process.Pid))
	for _, thread := range threads {
		text, _ := os.ReadFile(thread)
		nanoseconds, _ := strconv.ParseFloat(strings.Fields(string(text) + " 0")[0], 64)
		seconds += nanoseconds / 1e9
	}
	return seconds
}

// cost is what the agent itself has used by its end. Memory is the peak in MiB; the kernel keeps
// no peak of anonymous memory, so that one is sampled.
type cost struct{ seconds, anonymous, resident float64 }

func (p *process) cost() (c cost) {
	for !p.hasExited() {
		c = cost{max(c.seconds, p.cpu()), max(c.anonymous, p.memory("RssAnon")), max(c.resident, p.memory("VmHWM"))}
		time.Sleep(5 * time.Millisecond)
	}
	p.wantExit(0)
	return c
}

// bulkOf returns texts of 500 KB each, which gzip to about half.
func bulkOf(megabytes int) []string {
	texts := make([]string, 2*megabytes)
	for i := range texts {
		bulk := make([]byte, 375_000)
		_, _ = rand.Read(bulk)
		for j := range bulk {
			bulk[j] &= 0x0f
		}
		texts[i] = base64.StdEncoding.EncodeToString(bulk)
	}
	return texts
}

func TestBenchFootprint(t *testing.T) {
	w, proxy := newWorldWith(t, testenv.Terraform), cluster.Proxy(t)
	w.put(automatic, value("one"))
	cold := w.startRun().cost()
	figure("Peak memory of a cold run", "", "%.0f MiB anonymous, %.0f MiB resident", cold.anonymous, cold.resident)
	w.put(automatic, value("two"))
	w.via(proxy.Config).run(0)
	applying := proxy.Calls.Swap(0)
	w.via(proxy.Config).run(0)
	figure("API requests of a cold run", "", "%d to apply, %d with no changes", applying, proxy.Calls.Load())
	w.via(proxy.Config).serve()
	w.ask("run", "first")
	testenv.Await(t, "an idle sidecar", func() bool { return w.holder() == "" })
	proxy.Calls.Store(0)
	w.requester()("")
	figure("API requests of a warm run", "", "%d with no changes", proxy.Calls.Load())
	info, err := os.Stat(binary)
	testenv.Must(t, err)
	figure("The binary", "", "%.1f MB", float64(info.Size())/1e6)
}

func TestBenchTenTimes(t *testing.T) {
	for _, work := range []struct {
		name   string
		rounds int
		setUp  func(w *world, times int) *world
	}{
		{"100 MB of state ÷ 10 MB", 1, func(w *world, times int) *world {
			w.put(automatic, fmt.Sprintf("resource \"terraform_data\" \"bulk\" { count = %d }\nresource \"terraform_data\" \"added\" {}", 20*times))
			w.answering(stateHolding(bulkOf(10*times)...), "state", "push", "net", "-").wantExit(0)
			return w.with("TF_CLI_ARGS_plan=-target=terraform_data.added") // the engine would take many minutes to plan the bulk
		}},
		{"A saved plan of 3,000 resources ÷ 300", 3, func(w *world, times int) *world {
			w.put(manual, fmt.Sprintf("resource \"terraform_data\" \"a\" {\n count = %d\n input = format(\"%%0500d\", count.index)\n}", 300*times))
			return w
		}},
		{"200,000 lines of log ÷ 20,000", 3, func(w *world, times int) *world {
			w.put(automatic, fmt.Sprintf("resource \"terraform_data\" \"a\" {\n provisioner \"local-exec\" { command = \"seq -f %%080g %d\" }\n}", 20_000*times))
			return w
		}},
	} {
		var anonymous, resident [2][]float64
		at := func(size, times int) func() float64 {
			return func() float64 {
				used := work.setUp(newWorldWith(t, testenv.Terraform), times).startRun().cost()
				anonymous[size], resident[size] = append(anonymous[size], used.anonymous), append(resident[size], used.resident)
				return used.seconds
			}
		}
		row{work.name, "the agent's own CPU time", 12}.compare(work.rounds, at(1, 10), at(0, 1))
		row{work.name, "the agent's own peak anonymous memory", 12}.print(anonymous[1], anonymous[0], "MiB")
		row{work.name, "the agent's own peak resident memory", 12}.print(resident[1], resident[0], "MiB")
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
		figure("An idle sidecar", fmt.Sprint("after ", run, " runs"),
			"%s, %s goroutines, %d open files, %d children, %d bytes on disk, %d Secrets, %d API requests in 5 s",
			sidecar.footprint(), metric("go_goroutines"), len(descriptors), len(sidecar.descendants()), diskUse(work),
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
