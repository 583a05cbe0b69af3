//go:build bench

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/record"
	"github.com/tfagent/tfagent/internal/redact"
	"github.com/tfagent/tfagent/internal/testenv"
)

// compare runs two things in turn, and prints the median and the quartiles of their ratio.
func compare(name string, rounds int, ours, baseline func() time.Duration) {
	var ratios []float64
	var base []time.Duration
	for round := range rounds {
		var a, b time.Duration
		if round%2 == 0 {
			a, b = ours(), baseline()
		} else {
			b, a = baseline(), ours()
		}
		ratios, base = append(ratios, float64(a)/float64(b)), append(base, b)
	}
	slices.Sort(ratios)
	slices.Sort(base)
	fmt.Printf("| %s | %.2f | %.2f to %.2f | %s |\n", name, ratios[rounds/2], ratios[rounds/4], ratios[rounds*3/4], base[rounds/2].Round(time.Millisecond))
}

func timed(work func()) time.Duration {
	started := time.Now()
	work()
	return time.Since(started)
}

// workloads are one resource, with no provider and with a large one.
func eachWorkload(t *testing.T, measure func(name string, fresh func() (*world, string))) {
	for _, engine := range bothEngines {
		measure(engine.Name+", no provider", func() (*world, string) { return newWorldWith(t, engine), value("one") })
		measure(engine.Name+", kubernetes provider", func() (*world, string) {
			w := newWorldWith(t, engine)
			return w, fmt.Sprintf("resource \"kubernetes_config_map_v1\" \"m\" {\n metadata {\n name = \"made\"\n namespace = %q\n }\n}\n", w.namespace)
		})
	}
}

// coldRun has an empty work folder and an empty cache, as a CronJob's pod has.
func coldRun(w *world, main string) time.Duration {
	w.put(automatic, main)
	pod := w.with("TFAGENT_CACHE_DIR=" + w.t.TempDir())
	return timed(func() { pod.run(0) })
}

func script(w *world, main string) time.Duration {
	s := stock{w, files{"main.tf": main, "backend.tf": w.backend(w.name)}.WriteTo(w.t, w.t.TempDir())}
	return timed(func() {
		s.run(0, "init")
		s.run(0, "plan", "-out=plan")
		s.run(0, "apply", "plan")
	})
}

func TestBenchColdRun(t *testing.T) {
	eachWorkload(t, func(name string, fresh func() (*world, string)) {
		compare("Cold run that applies ÷ script; "+name, 9,
			func() time.Duration { return coldRun(fresh()) }, func() time.Duration { return script(fresh()) })
		ours, main := fresh()
		theirs, theirMain := fresh()
		coldRun(ours, main)
		script(theirs, theirMain)
		compare("Cold run, no changes ÷ script; "+name, 7,
			func() time.Duration { return coldRun(ours.newPod(), main) }, func() time.Duration { return script(theirs, theirMain) })
	})
}

func TestBenchWarmSidecar(t *testing.T) {
	eachWorkload(t, func(name string, fresh func() (*world, string)) {
		w, main := fresh()
		work, changes, asked := t.TempDir(), make(chan struct{}, 100), 0
		w.put(automatic, main)
		defer w.serve("--work-dir", work).kill()
		w.awaitRun(1)
		bare := stock{w, files{"main.tf": main, "terraform.tfstate": string(w.stored().JSON)}.WriteTo(t, t.TempDir())}
		bare.run(0, "init")
		plan := func() time.Duration { return timed(func() { bare.run(0, "plan", "-detailed-exitcode") }) }
		status := w.configMaps().WatchName(t.Context(), "net-status", func(string) { changes <- struct{}{} })
		request := func(midway func()) (untilMidway, untilAnswer time.Duration) {
			testenv.Await(t, "an idle sidecar", func() bool { return w.holder() == "" })
			time.Sleep(50 * time.Millisecond) // for what follows a run, such as giving memory back
			asked++
			started := time.Now()
			w.annotate("run", fmt.Sprint(asked))
			midway()
			untilMidway = time.Since(started)
			for <-changes; record.StatusOf(status.Get("net-status").Data).HandledRun != fmt.Sprint(asked); {
				<-changes
			}
			return untilMidway, time.Since(started)
		}
		compare("Warm, annotation to final status ÷ bare plan; "+name, 11, func() time.Duration {
			_, took := request(func() {})
			return took
		}, plan)
		pidFile := filepath.Join(work, w.namespace, "net", "private", "engine.pid")
		compare("Warm, annotation to engine start ÷ bare plan; "+name, 7, func() time.Duration {
			took, _ := request(func() {
				for _, err := os.Stat(pidFile); err != nil; _, err = os.Stat(pidFile) {
					time.Sleep(200 * time.Microsecond)
				}
			})
			return took
		}, plan)
	})
}

func TestBenchManyInstantResources(t *testing.T) {
	const main = "resource \"terraform_data\" \"a\" {\n  count = 300\n  input = format(\"%01500d\", count.index)\n}\n"
	for _, engine := range bothEngines {
		for _, folder := range [][2]string{{"disk", ""}, {"memory", "/dev/shm"}} {
			compare(fmt.Sprintf("300 instant resources ÷ script; %s, work folder in %s", engine.Name, folder[0]), 3, func() time.Duration {
				work, err := os.MkdirTemp(folder[1], "tfagent-bench")
				testenv.Must(t, err)
				defer os.RemoveAll(work)
				return coldRun(newWorldWith(t, engine).with("TFAGENT_WORK_DIR="+work), main)
			}, func() time.Duration { return script(newWorldWith(t, engine), main) })
		}
	}
}

func TestBenchRedaction(*testing.T) {
	line := "2026-01-01T00:00:00Z [DEBUG] provider.example: HTTP response: id=" + noise(24) + " url=https://example.com/v1/things status=200"
	with := func(secrets int) func() time.Duration {
		redactor := &redact.Redactor{}
		for range secrets {
			redactor.Add("token-" + noise(24))
		}
		return func() time.Duration {
			lines := redact.Lines{Redactor: redactor}
			runtime.GC()
			return timed(func() {
				for done := 0; done < 100<<20; done += len(line) {
					lines.Line(line + strings.Repeat("=", done%3))
				}
			})
		}
	}
	compare("Redacting 100 MB, 1,000 secrets ÷ 10 secrets", 3, with(1000), with(10))
}
