//go:build bench

package e2e

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

// crowd is a namespace of workspaces under one server, whose API traffic is counted if it has a proxy.
type crowd struct {
	*world
	members  []*world
	proxy    *testenv.Proxy
	server   *process
	statuses *kube.Watch[*corev1.ConfigMap]
}

func newCrowd(w *world, size int, main workload, proxy *testenv.Proxy) *crowd {
	c := &crowd{world: w, proxy: proxy}
	for i := range size {
		member := w.named(fmt.Sprintf("w%dx", i))
		member.putBulkyState()
		c.members = append(c.members, w.enlist(member.name, automatic+"schedule: {cron: '@yearly'}", carriesBulk+main(member, "one")))
	}
	c.statuses = w.configMaps().WatchLabels(w.t.Context(), kube.OwnerLabel, func(*corev1.ConfigMap) {})
	c.restart()
	awaitEach(c.t, c.members, func(member *world) bool { // a state with no record awaits a person
		status := c.statuses.Get(member.name + "-status")
		waits := status != nil && status.Data["phase"] == string(lifecycle.AwaitingApproval)
		if waits {
			member.annotate("approve", status.Data["plan"])
		}
		return waits
	})
	c.awaitAll("")
	return c
}

func (c *crowd) restart() {
	if c.server != nil {
		c.server.kill()
	}
	pod := c.world
	if c.proxy != nil {
		pod = c.via(c.proxy.Config)
	}
	c.server = pod.start("serve", fmt.Sprint("--concurrency=", runtime.NumCPU()+1))
}

// awaitEach waits until each has been done once, in any order, for as long as some keep getting done.
func awaitEach[T any](t *testing.T, all []T, done func(T) bool) {
	for left := slices.Clone(all); len(left) > 0; {
		before := len(left)
		testenv.Await(t, fmt.Sprint("any of ", before, " workspaces"), func() bool {
			left = slices.DeleteFunc(left, done)
			return len(left) < before
		})
	}
}

func (c *crowd) awaitAll(handled string) {
	awaitEach(c.t, c.members, func(member *world) bool {
		status := c.statuses.Get(member.name + "-status")
		return status != nil && status.Data["phase"] == string(lifecycle.InSync) && status.Data["handledRun"] == handled
	})
}

// awaitQuiet returns once the server has made no call for two seconds.
func (c *crowd) awaitQuiet() {
	for calls := int64(-1); calls != c.proxy.Calls.Load(); time.Sleep(2 * time.Second) {
		calls = c.proxy.Calls.Load()
	}
}

func TestBenchFleetSize(t *testing.T) {
	sizes := []int{10, 100, 1000}
	var crowds []*crowd
	var measures []func() float64
	bytes := make([][]float64, len(sizes))
	for i, size := range sizes {
		c := newCrowd(newWorldWith(t, testenv.Terraform), size, withNoProvider, cluster.Proxy(t))
		request := c.members[0].requester()
		c.awaitQuiet()
		crowds, measures = append(crowds, c), append(measures, func() float64 {
			before, took := c.proxy.Bytes.Load(), request("")
			time.Sleep(50 * time.Millisecond) // for the calls that follow a run
			bytes[i] = append(bytes[i], float64(c.proxy.Bytes.Load()-before)/1000)
			return took
		})
	}
	times := interleave(31, measures...)
	for i := 1; i < len(sizes); i++ {
		on := fmt.Sprint(sizes[i], " workspaces")
		row{"A run's time ÷ that among 10", on, 1.1}.print(times[i], times[0], "s")
		row{"A run's API bytes ÷ those among 10", on, 1.1}.print(bytes[i], bytes[0], "kB")
	}
	var before []int64
	for _, c := range crowds {
		before = append(before, c.proxy.Calls.Load())
	}
	time.Sleep(65 * time.Second) // a server checks its schedules every minute
	for i, c := range crowds {
		figure("Idle", fmt.Sprint(sizes[i], " workspaces"), "%s (peak %.0f), %d API requests in 65 s",
			c.server.footprint(), c.server.memory("VmHWM"), c.proxy.Calls.Load()-before[i])
	}
	limit("Idle, in MiB resident", "1000 workspaces", crowds[len(crowds)-1].server.memory("VmRSS"), 100)
	crowds[len(crowds)-1].reportRestartAndStorage()
}

func (c *crowd) reportRestartAndStorage() {
	on, before := fmt.Sprint(len(c.members), " workspaces"), c.proxy.Calls.Load()
	c.restart()
	c.server.awaitText("watching")
	c.awaitQuiet()
	figure("A restart", on, "%d API requests, %.1f s of CPU, then %s", c.proxy.Calls.Load()-before, c.server.cpu(), c.server.footprint())
	var secrets corev1.SecretList
	testenv.Must(c.t, c.secrets().List(c.t.Context(), metav1.ListOptions{}, &secrets))
	figure("Stored for each, after one approved apply", on, "%d Secrets, %d kB", len(secrets.Items)/len(c.members), secrets.Size()/len(c.members)/1000)
}

func TestBenchFleetThroughput(t *testing.T) {
	const size = 12
	eachWorkload(t, func(on string, fresh func() *world, main workload) {
		c, round := newCrowd(fresh(), size, main, nil), 0
		defer c.server.kill()
		var folders []stock
		for _, member := range c.members {
			folders = append(folders, member.bare(carriesBulk+main(member, "one")))
		}
		// The work is equal, so a throughput of 0.85 is a time of 1.18.
		row{"A fleet's warm runs ÷ bare plans side by side", on, 1 / 0.85}.compare(7, func() float64 {
			round++
			return timed(func() {
				for _, member := range c.members {
					member.annotate("run", fmt.Sprint(round))
				}
				c.awaitAll(fmt.Sprint(round))
			})
		}, func() float64 {
			var plans errgroup.Group
			plans.SetLimit(runtime.NumCPU() + 1)
			return timed(func() {
				for _, folder := range folders {
					plans.Go(func() error {
						command := folder.w.command(folder.w.engine.Path(), "-chdir="+folder.dir, "plan", "-detailed-exitcode")
						return command.Run()
					})
				}
				testenv.Must(t, plans.Wait())
			})
		})
	})
}
