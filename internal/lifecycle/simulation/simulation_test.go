package simulation

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/workspace"
)

var (
	histories = flag.Int("histories", defaultHistories(), "how many histories to simulate")
	until     = flag.String("until", "", "stop at the first history that breaks this invariant")
	firstSeed = flag.Int("seed", 1, "the seed of the first history")
)

const fullSweep = 20_000

// defaultHistories is fewer under the race detector, which is slow and finds nothing here: only one
// of a history's agents moves at a time.
func defaultHistories() int {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return fullSweep / 40
	}
	return fullSweep
}

type event struct {
	kind           kind
	member, choice int
}

type history struct {
	scenario scenario
	events   []event
}

func generate(seed int) (h history) {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	s := &h.scenario
	s.Executor, _ = pick(random.Int(), servers, servers, jobs, jobs, cronJob)
	s.Shape, _ = pick(random.Int(), alone, alone, alone, alone, alone, chain, chain, twins, orderedRollout, parallelRollout)
	s.Policy, _ = pick(random.Int(), workspace.Automatic, workspace.Manual)
	s.Configured, s.Remote, s.Prompt, s.Serialised = oneIn(3), !oneIn(3), oneIn(2), oneIn(64)
	s.Unbounded, s.Overridable, s.Limited, s.Doomed = s.Remote && oneIn(3), oneIn(3), oneIn(4), oneIn(3)
	s.BackedUp, s.Imports, s.Checked = !s.Configured && s.Shape == alone && oneIn(3), oneIn(2), oneIn(3)
	if !oneIn(4) { // most start from workspaces that have been applied
		for member := range 3 {
			h.events = append(h.events, event{agentsWork, 0, 0}, event{personApproves, member, 1})
		}
		h.events = append(h.events, event{agentsWork, 0, 0})
	}
	// A fair mix of events would seldom strike a run in the middle, so they come in episodes.
	for range 1 + random.IntN(5) {
		member := random.IntN(6)
		maybe := func(percent int, k kind) {
			if random.IntN(100) < percent {
				h.events = append(h.events, event{k, member, random.IntN(1 << 24)})
			}
		}
		if s.BackedUp {
			maybe(40, clusterIsLost)
			maybe(30, personRestoresABackup)
		}
		maybe(90, draw(random, requests))
		if oneIn(2) {
			maybe(90, agentsWork)
			maybe(30, draw(random, secondThoughts))
			maybe(90, personApproves)
		}
		for range 1 + random.IntN(3) {
			maybe(85, agentGoesOn)
			maybe(55, draw(random, faults))
			maybe(60, draw(random, secondThoughts))
			maybe(15, draw(random, secondThoughts))
			maybe(25, timePasses)
			if s.BackedUp {
				maybe(40, backupIsTried)
				maybe(15, personRestoresABackup)
			}
		}
		maybe(70, agentsWork)
		maybe(50, personRepairsTheState)
	}
	return h
}

func draw(random *rand.Rand, from []weighted) kind {
	total := 0
	for _, each := range from {
		total += each.weight
	}
	for i, left := 0, random.IntN(total); ; i++ {
		if left -= from[i].weight; left < 0 {
			return from[i].kind
		}
	}
}

// play returns the first invariant that a history breaks, or nil.
func (h history) play(covered *coverage, trace *[]string) *violation {
	w := newWorld(h.scenario, covered)
	w.trace = trace
	tell := func(do func() string) {
		if trace == nil {
			do()
			return
		}
		at := len(*trace)
		if line := do(); line != "" {
			*trace = slices.Insert(*trace, at, "  "+line)
		}
	}
	for _, e := range h.events {
		m := w.members[e.member%len(w.members)]
		tell(func() string {
			line := e.kind(w, m, e.choice)
			if trace != nil && line != "" {
				line = m.name.Workspace + ": " + line
			}
			return line
		})
		if w.violation != nil {
			break
		}
	}
	if w.violation == nil {
		tell(func() string {
			w.settle()
			return "every fault is lifted, and the agents finish"
		})
	}
	for _, m := range w.members {
		for index := range m.agents {
			w.kill(m, index)
		}
	}
	return w.violation
}

// shrink drops events for as long as the history still breaks the invariant.
func (h history) shrink(invariant string) history {
	for size := len(h.events) / 2; size > 0; {
		before := len(h.events)
		for start := 0; start+size <= len(h.events); start++ {
			shorter := history{h.scenario, slices.Delete(slices.Clone(h.events), start, start+size)}
			if broken := shorter.play(newCoverage(), nil); broken != nil && broken.invariant == invariant {
				h, start = shorter, start-1
			}
		}
		if len(h.events) == before {
			size = min(size/2, len(h.events))
		}
	}
	return h
}

func report(seed int, invariant string) string {
	var trace []string
	shortest := generate(seed).shrink(invariant)
	broken := shortest.play(newCoverage(), &trace)
	return fmt.Sprintf("broken: %s: %s\nrepeat it with -seed %d -histories 1; its shortest history, with %+v:\n%s",
		broken.invariant, broken.detail, seed, shortest.scenario, strings.Join(trace, "\n"))
}

// coverage counts what the histories have reached.
type coverage struct {
	applies, approvedApplies int
	reasons                  map[lifecycle.Reason]int
	moves                    map[move]int
}

type move struct{ from, to lifecycle.Stage }

func newCoverage() *coverage {
	return &coverage{reasons: map[lifecycle.Reason]int{}, moves: map[move]int{}}
}

func (c *coverage) moved(from, to lifecycle.Stage) {
	if from != to {
		c.moves[move{from, to}]++
	}
}

func (c *coverage) add(other *coverage) {
	c.applies += other.applies
	c.approvedApplies += other.approvedApplies
	for reason, count := range other.reasons {
		c.reasons[reason] += count
	}
	for m, count := range other.moves {
		c.moves[m] += count
	}
}

// simulated plays the histories once for all tests. It returns the seeds that break each invariant.
var simulated = sync.OnceValues(func() (*coverage, map[string][]int) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // the live heap is tiny, so it would collect all the time
	total, seeds, workers := newCoverage(), map[string][]int{}, runtime.GOMAXPROCS(0)
	var mu sync.Mutex
	var enough atomic.Bool
	var playing sync.WaitGroup
	for worker := range workers {
		playing.Go(func() {
			covered := newCoverage()
			for seed := *firstSeed + worker; seed < *firstSeed+*histories && !enough.Load(); seed += workers {
				if broken := generate(seed).play(covered, nil); broken != nil {
					if broken.invariant == *until {
						enough.Store(true)
					}
					mu.Lock()
					seeds[broken.invariant] = append(seeds[broken.invariant], seed)
					mu.Unlock()
				}
			}
			mu.Lock()
			defer mu.Unlock()
			total.add(covered)
		})
	}
	playing.Wait()
	return total, seeds
})

func TestNoHistoryBreaksAnInvariant(t *testing.T) {
	covered, seeds := simulated()
	for _, invariant := range slices.Sorted(maps.Keys(seeds)) {
		broken := slices.Sorted(slices.Values(seeds[invariant]))
		t.Errorf("%s\n%d histories break it; the first seeds are %v", report(broken[0], invariant), len(broken), broken[:min(len(broken), 20)])
	}
	t.Logf("%d histories had %d applies, %d of them approved", *histories, covered.applies, covered.approvedApplies)
}
