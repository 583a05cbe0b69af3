// Package memory stops an engine before the kernel's OOM killer does. Under cgroup v2 that would take the
// whole container, and with it the agent that has yet to save the state.
//
// It polls, so it cannot catch a process that takes the last of the memory within a few milliseconds.
package memory

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/tfagent/tfagent/internal/system/proc"
)

// The percentages of the limit at which a Guard acts.
const (
	// DefaultThreshold is where it stops the largest engine. A run that fits with a tenth to spare stays below.
	DefaultThreshold = 92
	// crowdedBelow is how far under the threshold it lets no further run start.
	crowdedBelow = 12
	// lastResort is where it kills the largest process, if stopping has not helped.
	lastResort = 98
)

const (
	// sampleInterval is how often the runs are measured. The container is read more often the nearer its
	// limit is, so that a process which grows by fastestGrowth bytes a second is caught.
	sampleInterval, shortestInterval = 100 * time.Millisecond, 2 * time.Millisecond
	fastestGrowth                    = 2 << 30
	// A command that has just started is measured every earlyInterval, or a short one would be missed.
	earlyInterval, early = 25 * time.Millisecond, 250 * time.Millisecond
	// afterKill is the time that the kernel gets to take back a killed process's memory.
	afterKill = 250 * time.Millisecond
)

// Error is why a run was stopped.
type Error struct {
	Container Reading
	// Engine is what its engine took, with all that it had started, and Runs is how many were under way.
	Engine int64
	Runs   int
}

func (e *Error) Error() string {
	advice := "raise the container's memory limit, or lower engine.parallelism"
	if e.Runs == 1 && e.Engine < e.Container.Used/4 {
		advice = "raise the container's memory limit, or keep --work-dir and --cache-dir out of memory-backed volumes"
	} else if e.Runs > 1 {
		advice = fmt.Sprintf("raise the container's memory limit, or lower --concurrency, since %d runs were under way", e.Runs)
	}
	return fmt.Sprintf("the container was using %s, with %s for this run's engine and providers: %s", e.Container, mebibytes(e.Engine), advice)
}

// Guard watches the runs of one process. A nil Guard does nothing.
type Guard struct {
	threshold int
	read      func() Reading
	measure   func(pid int) family
	kill      func(pid int)

	mu       sync.Mutex
	runs     map[*Run]bool
	watching bool
	// nextKill and nextTrim are the earliest times for those.
	nextKill, nextTrim time.Time
	// lastStart is that of the latest command, and started wakes the watch for it.
	lastStart time.Time
	started   chan struct{}
}

// NewGuard returns a Guard that stops an engine at a percentage of the limit. At 100 it only measures.
func NewGuard(threshold int) *Guard {
	own := sync.OnceValue(func() cgroup { return findCgroup("/") })
	g := &Guard{threshold: threshold, read: func() Reading { return own().read() }, measure: familyOf, kill: proc.Kill, runs: map[*Run]bool{}, started: make(chan struct{}, 1)}
	if threshold >= 100 {
		g.read = func() Reading { return Reading{} }
	}
	return g
}

// Run is one run or preview under a Guard.
type Run struct {
	guard *Guard
	stop  func(*Error)
	// commands are those under way: the engine or a hook, and any Terragrunt that waits for it.
	commands map[*command]bool
	// total is what they take, and largest is the one that takes the most.
	total, peak int64
	largest     *command
	stopped     bool
}

type command struct {
	leader func() int
	family family
	killed bool
}

type runKey struct{}

// Track adds a run, until End. Commands that are given the context count as its own. stop is called at
// most once, and must not block.
func (g *Guard) Track(ctx context.Context, stop func(*Error)) (context.Context, *Run) {
	if g == nil {
		return ctx, nil
	}
	r := &Run{guard: g, stop: stop, commands: map[*command]bool{}}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.runs[r] = true; !g.watching {
		g.watching = true
		go g.watch()
	}
	return context.WithValue(ctx, runKey{}, r), r
}

// End returns the most bytes that the run and this process have taken together, or 0 if that is not known.
func (r *Run) End() int64 {
	if r == nil {
		return 0
	}
	r.guard.mu.Lock()
	defer r.guard.mu.Unlock()
	delete(r.guard.runs, r)
	return max(r.peak, anonymous(os.Getpid()))
}

// Follow counts a command toward the run of ctx, if it has one. leader gives its process ID, or 0 until
// it has started. end reports whether any of its processes had to be killed.
func Follow(ctx context.Context, leader func() int) (end func() (killed bool)) {
	r, tracked := ctx.Value(runKey{}).(*Run)
	if !tracked {
		return func() bool { return false }
	}
	g, c := r.guard, &command{leader: leader}
	g.mu.Lock()
	defer g.mu.Unlock()
	r.commands[c], g.lastStart = true, time.Now()
	select {
	case g.started <- struct{}{}:
	default:
	}
	return func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(r.commands, c)
		return c.killed
	}
}

// RetryInterval is how often to ask Crowded again.
const RetryInterval = 500 * time.Millisecond

// Crowded says why no further run should start now, or returns "". With none under way, one always may.
func (g *Guard) Crowded() string {
	if g == nil {
		return ""
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.runs) == 0 {
		return ""
	}
	if reading := g.read(); reading.reaches(g.threshold - crowdedBelow) {
		return fmt.Sprintf("the container is using %s, so it waits for another run to end: raise the memory limit, or lower --concurrency", reading)
	}
	return ""
}

func (g *Guard) watch() {
	var sampled time.Time
	for {
		g.mu.Lock()
		if g.watching = len(g.runs) > 0; !g.watching {
			g.mu.Unlock()
			return
		}
		reading, now, interval := g.read(), time.Now(), sampleInterval
		if now.Sub(g.lastStart) < early {
			interval = earlyInterval
		}
		if now.Sub(sampled) >= interval {
			sampled = now
			g.sample()
		}
		g.act(reading, now)
		g.mu.Unlock()
		select {
		case <-g.started:
		case <-time.After(min(interval, g.interval(reading))):
		}
	}
}

func (g *Guard) interval(reading Reading) time.Duration {
	if reading.Limit == 0 {
		return sampleInterval
	}
	room := float64(reading.Limit*int64(g.threshold)/100 - reading.Used)
	return min(max(time.Duration(room/fastestGrowth*float64(time.Second)), shortestInterval), sampleInterval)
}

// sample measures the runs, and returns the one whose command takes the most, or nil.
func (g *Guard) sample() (largest *Run) {
	own := anonymous(os.Getpid())
	for r := range g.runs {
		r.total, r.largest = 0, nil
		for c := range r.commands {
			if pid := c.leader(); pid > 0 {
				c.family = g.measure(pid)
			}
			if r.total += c.family.total; r.largest == nil || c.family.total > r.largest.family.total {
				r.largest = c
			}
		}
		if r.peak = max(r.peak, own+r.total); r.total > 0 && (largest == nil || r.total > largest.total) {
			largest = r
		}
	}
	return largest
}

// act stops one run at a time, since its end may make room for the others.
func (g *Guard) act(reading Reading, now time.Time) {
	if reading.reaches(g.threshold-crowdedBelow) && now.After(g.nextTrim) { // our own garbage must not cost a run
		g.nextTrim = now.Add(5 * time.Second)
		go proc.Rest()
	}
	desperate := reading.reaches(max(lastResort, g.threshold)) && now.After(g.nextKill)
	if !reading.reaches(g.threshold) || g.isStopping() && !desperate {
		return
	}
	largest := g.sample()
	if largest == nil {
		return
	}
	if !largest.stopped {
		largest.stopped = true
		largest.stop(&Error{Container: reading, Engine: largest.total, Runs: len(g.runs)})
	}
	// Kill only the largest process: if it is a provider or a provisioner, the engine survives to write its state. A
	// command that holds under 2% of the limit is spared.
	if victim := largest.largest; desperate && victim.family.total*100 >= reading.Limit*(100-lastResort) {
		victim.killed, g.nextKill = true, now.Add(afterKill)
		g.kill(victim.family.largest)
	}
}

func (g *Guard) isStopping() bool {
	for r := range g.runs {
		if r.stopped && len(r.commands) > 0 {
			return true
		}
	}
	return false
}
