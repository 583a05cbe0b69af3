package memory

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfagent/tfagent/internal/testenv"
)

// container has a limit of 1000 MiB, and engines whose sizes a test sets.
type container struct {
	guard *Guard
	mu    sync.Mutex
	sizes map[int]int64
	acts  []string
}

func newContainer(threshold int) *container {
	c := &container{guard: NewGuard(threshold), sizes: map[int]int64{}}
	c.guard.read = func() Reading {
		c.mu.Lock()
		defer c.mu.Unlock()
		return Reading{(c.sizes[1] + c.sizes[2]) << 20, 1000 << 20}
	}
	c.guard.measure = func(pid int) family {
		c.mu.Lock()
		defer c.mu.Unlock()
		return family{c.sizes[pid] << 20, 10 * pid}
	}
	c.guard.kill = func(pid int) { c.note(fmt.Sprint("kill ", pid)) }
	return c
}

func (c *container) note(act string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.acts = append(c.acts, act)
}

// at returns what the guard does within 200 ms of the engines' having these sizes.
func (c *container) at(first, second int64) (acts string) {
	c.mu.Lock()
	c.sizes[1], c.sizes[2], c.acts = first, second, nil
	c.mu.Unlock()
	time.Sleep(200 * time.Millisecond) // of the bubble's clock
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.acts, "; ")
}

func (c *container) start(t *testing.T, pid int) (*Run, func() bool) {
	ctx, run := c.guard.Track(t.Context(), func(cause *Error) { c.note(fmt.Sprint("stop ", pid, ": ", cause)) })
	return run, Follow(ctx, func() int { return pid })
}

func TestTheLargestEngineIsStoppedAndKilledOnlyAsALastResort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newContainer(DefaultThreshold)
		small, endSmall := c.start(t, 1)
		large, endLarge := c.start(t, 2)
		testenv.Equal(t, "with room", c.at(300, 490)+c.guard.Crowded(), "")
		testenv.Equal(t, "with a tenth to spare", c.at(300, 610), "")
		testenv.Contains(t, c.guard.Crowded(), "910Mi of its limit of 1000Mi")
		testenv.Contains(t, c.at(300, 620), "stop 2: the container was using 920Mi of its limit of 1000Mi, with 620Mi for this run's", "--concurrency")
		testenv.Equal(t, "while that one stops", c.at(500, 470), "")
		testenv.Equal(t, "at the very limit", c.at(300, 690), "kill 20")
		testenv.Equal(t, "after the kill", c.at(300, 20), "")
		testenv.Equal(t, "that the large one was killed", endLarge(), true)
		testenv.Equal(t, "that its peak has its engine's", large.End() > 690<<20, true)

		testenv.Contains(t, c.at(990, 0), "stop 1: ", "engine.parallelism", "; kill 10")
		testenv.Equal(t, "that the other was killed", endSmall(), true)
		small.End()
		testenv.Equal(t, "with no run under way", c.at(990, 0)+c.guard.Crowded(), "")
	})
}

func TestARunWithNoEngineIsNotStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newContainer(DefaultThreshold)
		run, end := c.start(t, 1)
		testenv.Equal(t, "that it was killed", end(), false)
		testenv.Equal(t, "what is done", c.at(990, 0), "")
		run.End()
		c.at(0, 0)
	})
}

func TestAFamilyHasTheMemoryOfEveryDescendant(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Equal(t, "the family", familyOf(os.Getpid()), family{})
		return
	}
	command := exec.Command("sh", "-c", "(head -c 30M /dev/zero; cat) | (tail -c 1G > /dev/null; true)")
	input, err := command.StdinPipe()
	testenv.Must(t, err)
	testenv.Must(t, command.Start())
	testenv.Await(t, "30 MiB", func() bool { return familyOf(command.Process.Pid).total > 30<<20 })
	name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", familyOf(command.Process.Pid).largest))
	testenv.Equal(t, "the largest", fmt.Sprint(string(name), err), "tail\n<nil>")
	testenv.Must(t, input.Close())
	testenv.Must(t, command.Wait())
}

func TestTheNextIsStoppedOnceTheLastHasNoEngineAndATinyOneIsNeverKilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newContainer(DefaultThreshold)
		first, endFirst := c.start(t, 1)
		second, _ := c.start(t, 2)
		testenv.Contains(t, c.at(900, 30), "stop 1")
		endFirst()
		first.End()
		acts := c.at(985, 5) // which no engine holds now
		testenv.Contains(t, acts, "stop 2", "memory-backed volumes")
		testenv.Lacks(t, acts, "kill")
		second.End()
		c.at(0, 0)
	})
}
