//go:build soak

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

// trial is what one kill cost.
type trial struct {
	created, lost int
	// lostOld were finished over a second before the kill, and unnamed are lost and not in the next run's log.
	lostOld, unnamed int
	// imported are the lost ones that one approval has brought into the state. twice were created again,
	// since the kill came before the journal had their IDs, and twiceAge is the age of the oldest at the kill.
	imported, twice int
	twiceAge        time.Duration
	// recovery is from the kill to the end of the next good run, or 0 if none could start.
	recovery time.Duration
}

// working bounds the applies under way. A trial that only waits for its Lease takes no turn.
var working = make(chan struct{}, 3)

var chain = things(strings.Split("a b c d e f g h i j", " ")...)

// killAtRandom kills an apply of ten resources of 250 ms each, and returns the IDs that the state lacks.
func killAtRandom(w *world, start func() *process, after time.Duration) (result trial, lost []string, killed time.Time) {
	working <- struct{}{}
	defer func() { <-working }()
	victim := start()
	victim.awaitText("Creating...")
	time.Sleep(after)
	victim.kill()
	killed = time.Now()
	recorded := slices.Collect(maps.Values(w.content().IDs()))
	for _, id := range w.existing() {
		if result.created++; !slices.Contains(recorded, id) {
			lost = append(lost, id)
			if info, err := os.Stat(filepath.Join(w.cloud, id)); err == nil && killed.Sub(info.ModTime()) > time.Second {
				result.lostOld++
			}
		}
	}
	result.lost = len(lost)
	return result, lost, killed
}

func killAgent(w *world, after time.Duration) trial {
	w.put(automatic, chain)
	result, lost, killed := killAtRandom(w, func() *process { return w.startRun() }, after)
	journal := w.record().InFlight().Entries
	log := w.newPod().run(0)
	result.recovery = time.Since(killed)
	for _, id := range lost {
		if !strings.Contains(log, "resource=trial_thing."+strings.Split(id, "-")[1]) {
			result.unnamed++
		}
	}
	if status := w.status(); status.Reason == lifecycle.Applied || len(lost) > 0 && status.Phase != lifecycle.AwaitingApproval {
		w.t.Errorf("with %d resources lost, the next run ended %s (%s)", len(lost), status.Phase, status.Reason)
	}
	if w.engine == testenv.Terraform && result.lostOld > 0 {
		w.t.Errorf("%d resources that had finished a second before the kill were lost", result.lostOld)
	}
	if plan := w.status().Plan; plan != "" {
		working <- struct{}{}
		defer func() { <-working }()
		w.annotate("approve", plan)
		w.newPod().with("TRIAL_DELAY=0").run(0)
	}
	recorded := slices.Collect(maps.Values(w.content().IDs()))
	for _, id := range lost {
		if slices.Contains(recorded, id) {
			result.imported++
			continue
		}
		info, err := os.Stat(filepath.Join(w.cloud, id))
		testenv.Must(w.t, err)
		result.twice, result.twiceAge = result.twice+1, max(result.twiceAge, killed.Sub(info.ModTime()))
		if slices.ContainsFunc(journal, func(entry lifecycle.Entry) bool { return entry.ID == id }) {
			w.t.Errorf("%s was in the journal, and was created again", id)
		}
	}
	testenv.Equal(w.t, "the phase, and the resources managed and made", fmt.Sprint(w.status().Phase, len(recorded), len(w.existing())), fmt.Sprint(lifecycle.InSync, 10, 10+result.twice))
	return result
}

func killStock(w *world, after time.Duration) trial {
	var person stock
	result, _, killed := killAtRandom(w, func() *process {
		person = w.stock(chain)
		return person.start("apply", "-auto-approve")
	}, after)
	if result.unnamed = result.lost; person.start("plan", "-lock-timeout=35s").wait() == 0 {
		result.recovery = time.Since(killed)
	}
	return result
}

func TestSoakKillsAtRandomMoments(t *testing.T) {
	var all sync.WaitGroup
	for _, engine := range bothEngines {
		for _, c := range []struct {
			name  string
			count int
			kill  func(*world, time.Duration) trial
		}{{"tfagent", 100, killAgent}, {"stock backend", 15, killStock}} {
			all.Go(func() {
				random, trials := rand.New(rand.NewPCG(1, 1)), make([]trial, c.count)
				var running sync.WaitGroup
				for i := range trials {
					after := time.Duration(random.IntN(2400)) * time.Millisecond
					running.Go(func() {
						t.Run(fmt.Sprint(c.name, engine, i), func(t *testing.T) { trials[i] = c.kill(newWorldWith(t, engine).with("TRIAL_DELAY=250ms"), after) })
					})
				}
				running.Wait()
				summarise(c.name+", "+engine.Name, trials)
			})
		}
	}
	all.Wait()
}

func summarise(name string, trials []trial) {
	var total trial
	var recoveries []time.Duration
	for _, each := range trials {
		total.created, total.lost = total.created+each.created, total.lost+each.lost
		total.lostOld, total.unnamed = total.lostOld+each.lostOld, total.unnamed+each.unnamed
		total.imported, total.twice, total.twiceAge = total.imported+each.imported, total.twice+each.twice, max(total.twiceAge, each.twiceAge)
		if each.recovery > 0 {
			recoveries = append(recoveries, each.recovery)
		}
	}
	recovery := "never"
	if slices.Sort(recoveries); len(recoveries) > 0 {
		recovery = fmt.Sprintf("%s at the median, in %d", recoveries[len(recoveries)/2].Round(time.Second), len(recoveries))
	}
	fmt.Printf("| %s | %d kills | %d created | %d not in the state | %d of them over 1 s old | %d of them unnamed | %d imported | %d made twice, at most %s old | next good run: %s |\n",
		name, len(trials), total.created, total.lost, total.lostOld, total.unnamed, total.imported, total.twice, total.twiceAge.Round(time.Millisecond), recovery)
}
