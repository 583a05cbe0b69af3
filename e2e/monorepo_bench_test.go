//go:build bench

package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

// monorepoFleet is a server of all the workspaces of one repository, which follow its branch live.
type monorepoFleet struct {
	*world
	repository testenv.Repository
	names      []string
	server     *process
	statuses   *kube.Watch[*corev1.ConfigMap]
	engine     commands
	// disk holds the server's cache and work folders, and polls has the time at which each poll began.
	disk, polls string
	edits       int
}

// newMonorepoFleet adds bulk files of 10 KB that do not compress.
func newMonorepoFleet(t *testing.T, size, bulk int) *monorepoFleet {
	f := &monorepoFleet{repository: testenv.NewRepository(t, t.TempDir()), disk: t.TempDir()}
	f.world, f.engine = newWorldWith(t, testenv.Terraform).counted()
	f.logPolls()
	f.repository.Git("config", "gc.auto", "0")
	f.repository.Git("config", "core.compression", "0")
	for i, data := 0, make([]byte, 10_000); i < bulk; i++ {
		_, _ = rand.Read(data)
		files{fmt.Sprintf("apps/a%d/f%d", i/100, i): string(data)}.WriteTo(t, f.repository.Dir)
	}
	var content files
	content, f.names = monorepoOf(size, 10)
	commit := f.repository.Commit(content)
	f.repository.Git("repack", "-adq", "--window=0")
	f.repository.Git("branch", "live")
	for _, name := range f.names {
		f.enlist(name, automatic+inRepository("file://"+f.repository.Dir, "live", name), "")
	}
	f.statuses = f.configMaps().WatchLabels(t.Context(), kube.OwnerLabel, func(*corev1.ConfigMap) {})
	f.server = f.with("TFAGENT_CACHE_DIR="+filepath.Join(f.disk, "cache"), "TFAGENT_WORK_DIR="+filepath.Join(f.disk, "work")).
		start("serve", fmt.Sprint("--concurrency=", runtime.NumCPU()+1))
	f.awaitAllAt(commit)
	f.engine.taken()
	return f
}

func (f *monorepoFleet) logPolls() {
	git, err := exec.LookPath("git")
	testenv.Must(f.t, err)
	dir := filepath.Dir(f.engine.path)
	f.polls = filepath.Join(files{"polls": ""}.WriteTo(f.t, dir), "polls")
	script := fmt.Sprintf("#!/bin/bash\n[[ $* = *ls-remote* ]] || exec %s \"$@\"\nbegan=${EPOCHREALTIME/./}\n%[1]s \"$@\" || exit\necho $began >> %s\n", git, f.polls)
	testenv.Must(f.t, os.WriteFile(filepath.Join(dir, "git"), []byte(script), 0o755))
}

func (f *monorepoFleet) awaitAllAt(commit string) {
	awaitEach(f.t, f.names, func(name string) bool {
		status := f.statuses.Get(name + "-status")
		return status != nil && status.Data["phase"] == string(lifecycle.InSync) && status.Data["revision"] == commit
	})
}

// commit returns the seconds from the poll that finds an edit until all are in sync at it, and the number of plans.
func (f *monorepoFleet) commit(name string) (seconds float64, plans int) {
	f.edits++
	old := read(f.t, f.repository.Dir, name)
	commit := f.repository.Commit(files{name: old + "\n" + hcl(data(fmt.Sprint("edit", f.edits), ""))})
	polled := func() []string { return strings.Fields(read(f.t, f.polls)) }
	before := len(polled())
	testenv.Await(f.t, "the end of a poll", func() bool { return len(polled()) > before })
	f.repository.Git("update-ref", "refs/heads/live", commit)
	before = len(polled())
	f.awaitAllAt(commit)
	began, err := strconv.ParseInt(polled()[before], 10, 64)
	testenv.Must(f.t, err)
	return time.Since(time.UnixMicro(began)).Seconds(), strings.Count(f.engine.taken(), "plan")
}

func TestBenchMonorepo(t *testing.T) {
	const size, bulk = 200, 50_000
	small, large := newMonorepoFleet(t, size, 0), newMonorepoFleet(t, size, bulk)
	for _, c := range []struct {
		what, file string
		plans      int
	}{{"A README commit", "README.md", 0}, {"A commit to one", "w100x/main.tf", 1}, {"A commit to a module that ten use", "modules/shared/main.tf", 10}} {
		measure := func(f *monorepoFleet) func() float64 {
			return func() float64 {
				seconds, plans := f.commit(c.file)
				testenv.Equal(t, "the plans for "+c.file, plans, c.plans)
				return seconds
			}
		}
		samples := interleave(9, measure(large), measure(small))
		figure(c.what, "200 workspaces", "%d plans, all in sync %.2f s after the poll", c.plans, slices.Sorted(slices.Values(samples[1]))[4])
		if c.plans == 0 {
			limit("The slowest README commit, in seconds", "200 workspaces", slices.Max(slices.Concat(samples...)), 5)
		}
		row{c.what + ", among 50,000 files ÷ without them", "200 workspaces", 1.5}.print(samples[0], samples[1], "s")
	}
	row{"Cache and work folders ÷ the repository's files", "200 workspaces", 1.1}.print([]float64{float64(diskUse(large.disk)) / 1e6}, []float64{bulk * 10_000 / 1e6}, "MB")
}

func TestBenchMonorepoOf1000(t *testing.T) {
	f := newMonorepoFleet(t, 1000, 0)
	seconds, plans := f.commit("README.md")
	figure("A README commit", "1000 workspaces", "%d plans, all in sync %.1f s after the poll", plans, seconds)
	// A server gives its free heap back once it has been idle for a second, and these poll every second.
	for _, name := range f.names {
		f.named(name).put(automatic+strings.Replace(inRepository("file://"+f.repository.Dir, "live", name), "1s", "1m", 1), "")
	}
	for _, name := range f.names {
		f.named(name).awaitRun(2)
	}
	time.Sleep(70 * time.Second)
	limit("Idle after a commit, in MiB resident", "1000 workspaces", f.server.memory("VmRSS"), 100)
}
