package memory

import (
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

const (
	unifiedMount = "30 25 0:26 / /sys/fs/cgroup ro,nosuid - cgroup2 cgroup rw\n"
	// Of 1000 bytes in use, 700 are files and slabs that can be dropped. shmem counts among the files.
	unifiedStat = "anon 200\nfile 680\nkernel_stack 5\npagetables 10\nsock 0\nshmem 80\nfile_mapped 300\nanon_thp 100\nslab_reclaimable 100\nslab_unreclaimable 5\n"
	legacyStat  = "cache 1\nrss 1\nshmem 1\ntotal_cache 780\ntotal_rss 220\ntotal_rss_huge 100\ntotal_shmem 80\n"
)

func TestTheLimitIsFoundAndTheCacheIsLeftOut(t *testing.T) {
	for name, c := range map[string]struct {
		files testenv.Files
		want  Reading
	}{
		"version 2, in a container": {testenv.Files{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": unifiedMount, "sys/fs/cgroup/memory.max": "1024\n", "sys/fs/cgroup/memory.stat": unifiedStat,
		}, Reading{300, 1024}},
		"version 2, with the pod's limit the nearer": {testenv.Files{
			"proc/self/cgroup": "0::/pod/agent\n", "proc/self/mountinfo": unifiedMount,
			"sys/fs/cgroup/pod/agent/memory.max": "1024\n", "sys/fs/cgroup/pod/agent/memory.stat": "anon 100\n",
			"sys/fs/cgroup/pod/memory.max": "2048\n", "sys/fs/cgroup/pod/memory.stat": unifiedStat,
		}, Reading{300, 2048}},
		"version 2, with no limit": {testenv.Files{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": unifiedMount, "sys/fs/cgroup/memory.max": "max\n", "sys/fs/cgroup/memory.stat": unifiedStat,
		}, Reading{}},
		"version 1 beside version 2, with its own folder mounted": {testenv.Files{
			"proc/self/cgroup": "5:cpu,cpuacct:/pod/agent\n4:memory:/pod/agent\n0::/\n",
			"proc/self/mountinfo": "1 1 0:1 /pod/agent /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n2 1 0:2 /pod/agent /sys/fs/cgroup/memory ro master:9 - cgroup cgroup rw,memory\n" +
				"3 1 0:3 / /sys/fs/cgroup/unified ro - cgroup2 cgroup rw\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "1024\n", "sys/fs/cgroup/memory/memory.stat": legacyStat,
		}, Reading{300, 1024}},
		"version 1, with no limit": {testenv.Files{
			"proc/self/cgroup": "4:memory:/\n", "proc/self/mountinfo": "2 1 0:2 / /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n", "sys/fs/cgroup/memory/memory.stat": legacyStat,
		}, Reading{}},
		"outside what is mounted": {testenv.Files{
			"proc/self/cgroup": "0::/../other\n", "proc/self/mountinfo": unifiedMount, "sys/fs/cgroup/other/memory.max": "1024\n",
		}, Reading{}},
		"another system": {testenv.Files{}, Reading{}},
	} {
		testenv.Equal(t, name, findCgroup(c.files.WriteTo(t, t.TempDir())).read(), c.want)
	}
}
