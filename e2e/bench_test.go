//go:build bench

package e2e

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/internal/text/redact"
	"github.com/tfagent/tfagent/statestore"
)

var printHeading = sync.OnceFunc(func() {
	fmt.Println("| Work ÷ baseline | On | Median | Quartiles | Baseline | Target |\n|---|---|---|---|---|---|")
})

// row is one line of the table. Its target is the most that the ratio may be, or 0 for none.
type row struct {
	work, on string
	target   float64
}

func (r row) print(ours, baseline []float64, unit string) {
	ratios, count := make([]float64, len(ours)), len(ours)
	for i := range ours {
		ratios[i] = ours[i] / baseline[i]
	}
	slices.Sort(ratios)
	printHeading()
	fmt.Printf("| %s | %s | %.2f | %.2f–%.2f | %.3g %s | %s |\n", r.work, r.on, ratios[count/2], ratios[count/4], ratios[count*3/4],
		slices.Sorted(slices.Values(baseline))[count/2], unit, judge(ratios[count/2], r.target))
}

// judge fails the suite, and not the test, which would print the output of every process.
func judge(measured, target float64) string {
	switch {
	case target == 0:
		return ""
	case measured > target:
		missedTargets++
		return fmt.Sprintf("%.2f, missed", target)
	}
	return fmt.Sprintf("%.2f, met", target)
}

// limit prints a measurement that is no ratio and has a target.
func limit(what, on string, measured, target float64) {
	printHeading()
	fmt.Printf("| %s | %s | %.3g | | | %s |\n", what, on, measured, judge(measured, target))
}

// figure prints a measurement that is no ratio.
func figure(what, on, format string, args ...any) {
	printHeading()
	fmt.Printf("| %s | %s | %s | | | |\n", what, on, fmt.Sprintf(format, args...))
}

// interleave takes each measurement once a round, and starts each round with the next.
func interleave(rounds int, measures ...func() float64) [][]float64 {
	samples := make([][]float64, len(measures))
	for round := range rounds {
		for turn := range measures {
			i := (round + turn) % len(measures)
			samples[i] = append(samples[i], measures[i]())
		}
	}
	return samples
}

func (r row) compare(rounds int, ours, baseline func() float64) {
	samples := interleave(rounds, ours, baseline)
	r.print(samples[0], samples[1], "s")
}

func timed(work func()) float64 {
	started := time.Now()
	work()
	return time.Since(started).Seconds()
}

// workload is a configuration of one resource, which holds some text.
type workload func(w *world, text string) string

func withNoProvider(_ *world, text string) string { return value(text) }

func withKubernetes(w *world, text string) string {
	return fmt.Sprintf("resource \"kubernetes_config_map_v1\" \"m\" {\n metadata {\n name = \"made-for-%s\"\n namespace = %q\n }\n data = { text = %q }\n}\n",
		w.name, w.namespace, text)
}

func eachWorkload(t *testing.T, measure func(on string, fresh func() *world, main workload)) {
	for _, engine := range bothEngines {
		fresh := func() *world { return newWorldWith(t, engine) }
		measure(engine.Name+", kubernetes provider", fresh, withKubernetes)
		measure(engine.Name+", no provider", fresh, withNoProvider)
	}
}

// coldRun has an empty work folder and an empty cache, as a CronJob's pod has.
func coldRun(w *world, main string) float64 {
	w.put(automatic, main)
	pod := w.newPod().with("TFAGENT_CACHE_DIR=" + w.t.TempDir())
	return timed(func() { pod.run(0) })
}

const (
	toApply  = "init; plan -out=plan; apply plan"
	toReport = "init; plan -out=plan; show -json plan; output -json"
	toDoBoth = "init; plan -out=plan; show -json plan; apply plan; output -json"
)

// script runs the engine in a new folder, on the stock backend.
func script(w *world, main, commands string) float64 {
	return stock{w, files{"main.tf": main, "backend.tf": w.backend(w.name)}.WriteTo(w.t, w.t.TempDir())}.timed(commands)
}

func (s stock) timed(commands string) float64 {
	return timed(func() {
		for command := range strings.SplitSeq(commands, ";") {
			s.run(0, strings.Fields(command)...)
		}
	})
}

// bare is an initialised folder with a copy of the workspace's state.
func (w *world) bare(main string) stock {
	s := stock{w, files{"main.tf": main, "terraform.tfstate": string(w.stored().JSON)}.WriteTo(w.t, w.t.TempDir())}
	s.run(0, "init")
	return s
}

// requester returns a function that times one request, from the annotation to the final status.
// Unless main is empty, the same write puts it in place.
func (w *world) requester() func(main string) float64 {
	changes, asked := make(chan struct{}, 1000), 0
	status := w.configMaps().WatchName(w.t.Context(), w.name+"-status", func(string) { changes <- struct{}{} })
	return func(main string) float64 {
		testenv.Await(w.t, "an idle server", func() bool { return w.holder() == "" })
		asked++
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"tfagent.dev/run":"%d"}}}`, asked)
		if main != "" {
			patch = fmt.Appendf(patch[:len(patch)-1], `,"data":{"main.tf":%q}}`, main)
		}
		took := timed(func() {
			_, err := w.configMaps().Patch(w.t.Context(), w.name, patch)
			testenv.Must(w.t, err)
			for <-changes; status.Get(w.name + "-status").Data["handledRun"] != fmt.Sprint(asked); {
				<-changes
			}
		})
		testenv.Equal(w.t, "the phase", w.status().Phase, lifecycle.InSync)
		testenv.Await(w.t, "the Lease to be freed", func() bool { return w.holder() == "" })
		return took
	}
}

func TestBenchWarmSidecar(t *testing.T) {
	eachWorkload(t, func(on string, fresh func() *world, main workload) {
		w, theirs, edits := fresh(), fresh(), 0
		w.put(automatic, main(w, "0"))
		defer w.serve().kill()
		w.awaitRun(1)
		script(theirs, main(theirs, "0"), toApply)
		bare, request := w.bare(main(w, "0")), w.requester()
		samples := interleave(15, func() float64 { return request("") }, func() float64 { return bare.timed("plan -detailed-exitcode") },
			func() float64 { return script(theirs, main(theirs, "0"), toReport) })
		row{"Warm, no changes ÷ bare plan", on, 1.1}.print(samples[0], samples[1], "s")
		row{"Warm, no changes ÷ script", on, 0.6}.print(samples[0], samples[2], "s")
		edited := func(of *world) string {
			edits++
			return main(of, fmt.Sprint(edits))
		}
		row{"Warm, one edit applied ÷ script", on, 0.85}.compare(11,
			func() float64 { return request(edited(w)) }, func() float64 { return script(theirs, edited(theirs), toDoBoth) })
	})
}

func TestBenchColdRun(t *testing.T) {
	eachWorkload(t, func(on string, fresh func() *world, main workload) {
		row{"Cold run that applies ÷ script", on, 1}.compare(15, func() float64 {
			w := fresh()
			return coldRun(w, main(w, "one"))
		}, func() float64 {
			w := fresh()
			return script(w, main(w, "one"), toApply)
		})
	})
}

// carriesBulk is the configuration of the state that putBulkyState stores.
const carriesBulk = "resource \"terraform_data\" \"bulk\" {\n  count = 1\n  lifecycle { ignore_changes = all }\n}\n"

// putBulkyState stores a state that takes 100 KB gzipped.
func (w *world) putBulkyState() {
	connection, err := statestore.Connect(cluster.Config)
	testenv.Must(w.t, err)
	lock, err := connection.Store(statestore.Options{
		Address: statestore.Address{Namespace: w.namespace, Workspace: "default", Suffix: w.name}, Owner: statestore.Owner{Namespace: w.namespace, Name: w.name},
	}).TryLock(w.t.Context(), "bench")
	testenv.Must(w.t, err)
	_, err = lock.Load(w.t.Context())
	testenv.Must(w.t, err)
	_, err = lock.Save(w.t.Context(), []byte(stateHolding(noise(100_000))))
	testenv.Must(w.t, errors.Join(err, lock.Release(w.t.Context())))
}

// stateHolding has an instance of terraform_data.bulk for each text.
func stateHolding(texts ...string) string {
	instances := make([]string, len(texts))
	for i, text := range texts {
		instances[i] = fmt.Sprintf(`{"index_key":%d,"schema_version":0,"attributes":{"id":"%[1]d","triggers_replace":{"type":"string","value":%q}}}`, i, text)
	}
	return `{"version":4,"terraform_version":"1.5.7","serial":1,"lineage":"bench","outputs":{},"resources":[{"mode":"managed","type":"terraform_data","name":"bulk",` +
		`"provider":"provider[\"terraform.io/builtin/terraform\"]","instances":[` + strings.Join(instances, ",") + `]}]}`
}

func TestBenchBeside500States(t *testing.T) {
	crowded, made := newWorldWith(t, testenv.Terraform), 0
	for i := range 500 {
		crowded.named(fmt.Sprintf("w%dx", i)).putBulkyState()
	}
	eachWorkload(t, func(on string, fresh func() *world, main workload) {
		newcomer := func() *world {
			w := fresh()
			made++
			w.namespace, w.name = crowded.namespace, fmt.Sprintf("new%dx", made)
			return w.via(cluster.Config)
		}
		row{"Cold run ÷ script, beside 500 states", on, 0.15}.compare(5, func() float64 {
			w := newcomer()
			return coldRun(w, main(w, "one"))
		}, func() float64 {
			w := newcomer()
			return script(w, main(w, "one"), toApply)
		})
	})
}

func TestBenchInstantResources(t *testing.T) {
	for _, size := range []struct{ count, rounds int }{{300, 5}, {3000, 1}} {
		main := fmt.Sprintf("resource \"terraform_data\" \"a\" {\n  count = %d\n}\n", size.count)
		for _, engine := range bothEngines {
			samples := interleave(size.rounds, func() float64 { return coldRun(newWorldWith(t, engine), main) },
				func() float64 { return script(newWorldWith(t, engine), main, toApply) },
				func() float64 {
					return stock{newWorldWith(t, engine), files{"main.tf": main}.WriteTo(t, t.TempDir())}.timed(toApply)
				})
			row{fmt.Sprint(size.count, " instant resources ÷ script"), engine.Name, 1.3}.print(samples[0], samples[1], "s")
			row{fmt.Sprint(size.count, " instant resources ÷ script with local state"), engine.Name, 0}.print(samples[0], samples[2], "s")
		}
	}
}

func TestBenchRedaction(*testing.T) {
	line := "2026-01-01T00:00:00Z [DEBUG] provider.example: HTTP response: id=" + noise(24) + " url=https://example.com/v1/things status=200"
	with := func(secrets int) func() float64 {
		redactor := &redact.Redactor{}
		for range secrets {
			redactor.Add("token-" + noise(24))
		}
		return func() float64 {
			lines := redact.Lines{Redactor: redactor}
			runtime.GC()
			return timed(func() {
				for done := 0; done < 100<<20; done += len(line) {
					lines.Line(line + strings.Repeat("=", done%3))
				}
			})
		}
	}
	row{work: "Redacting 100 MB, 1,000 secrets ÷ 10"}.compare(3, with(1000), with(10))
}

func TestBenchWarmUnit(t *testing.T) {
	eachWorkload(t, func(on string, fresh func() *world, main workload) {
		w := fresh().withTerragrunt()
		unit := files{"main.tf": main(w, "0"), "terragrunt.hcl": hcl(`inputs = { unused = 1 }`)}
		w.put(automatic+"terragrunt: {}", "", unit)
		defer w.serve().kill()
		w.awaitRun(1)
		unit["terraform.tfstate"] = string(w.stored().JSON)
		dir, request := unit.WriteTo(t, t.TempDir()), w.requester()
		bare := func() float64 { return timed(func() { w.terragrunt(dir, "plan", "-detailed-exitcode").wantExit(0) }) }
		bare()
		row{"Warm unit, no changes ÷ `terragrunt run -- plan`", on, 1}.compare(15, func() float64 { return request("") }, bare)
	})
}
