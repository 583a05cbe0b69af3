package memory

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Reading is a container's memory, in bytes, without the cache that the kernel can drop. Limit is 0 if it has none.
type Reading struct{ Used, Limit int64 }

// reaches reports that a percentage of the limit is used.
func (r Reading) reaches(percent int) bool {
	return r.Limit > 0 && r.Used*100 >= r.Limit*int64(percent)
}

func (r Reading) String() string {
	return fmt.Sprintf("%s of its limit of %s", mebibytes(r.Used), mebibytes(r.Limit))
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%dMi", bytes>>20) }

// cgroup is this process's memory controller.
type cgroup struct {
	// dirs are its own and those above it, any of which may have the limit.
	dirs    []string
	unified bool
}

// findCgroup reads /proc/self under root. Where there is no such thing, the cgroup has no dirs.
func findCgroup(root string) (found cgroup) {
	memberships, _ := os.ReadFile(filepath.Join(root, "proc/self/cgroup"))
	mounts, _ := os.ReadFile(filepath.Join(root, "proc/self/mountinfo"))
	path := ""
	for line := range strings.Lines(string(memberships)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, own, _ := strings.Cut(rest, ":")
		if found.unified, path = controllers == "", own; !found.unified && slices.Contains(strings.Split(controllers, ","), "memory") {
			break // with both versions mounted, the controller is the first's
		}
	}
	for line := range strings.Lines(string(mounts)) {
		before, after, _ := strings.Cut(line, " - ")
		mount, kind := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(kind) < 3 || found.unified && kind[0] != "cgroup2" ||
			!found.unified && (kind[0] != "cgroup" || !slices.Contains(strings.Split(kind[2], ","), "memory")) {
			continue
		}
		// A container without a cgroup namespace has its own folder mounted as the top.
		if inner, err := filepath.Rel(mount[3], path); err == nil && filepath.IsLocal(inner) && !strings.HasPrefix(path, "/..") {
			for found.dirs = nil; inner != "."; inner = filepath.Dir(inner) {
				found.dirs = append(found.dirs, filepath.Join(root, mount[4], inner))
			}
			found.dirs = append(found.dirs, filepath.Join(root, mount[4]))
		}
	}
	return found
}

// read returns the limit that is nearest to being reached. It reads the limits anew, since a pod can be resized.
func (c cgroup) read() (nearest Reading) {
	const unlimited = 1 << 55 // version 1 writes a number near the largest
	limitFile := "memory.limit_in_bytes"
	if c.unified {
		limitFile = "memory.max"
	}
	for _, dir := range c.dirs {
		limit := number(filepath.Join(dir, limitFile))
		if limit <= 0 || limit >= unlimited {
			continue
		}
		if reading := (Reading{c.used(dir), limit}); nearest.Limit == 0 || share(reading) > share(nearest) {
			nearest = reading
		}
	}
	return nearest
}

func share(r Reading) float64 { return float64(r.Used) / float64(r.Limit) }

// used counts files in a tmpfs, which cannot be dropped. It adds up counters of one file, and does not
// subtract the cache from the total, since that would count whatever is cached between the two reads.
func (c cgroup) used(dir string) (bytes int64) {
	counted := []string{"total_rss", "total_shmem"}
	if c.unified {
		counted = []string{"anon", "shmem", "kernel_stack", "pagetables", "slab_unreclaimable", "sock"}
	}
	stat, _ := os.ReadFile(filepath.Join(dir, "memory.stat")) // what cannot be read stops nothing
	for line := range strings.Lines(string(stat)) {
		if key, value, _ := strings.Cut(line, " "); slices.Contains(counted, key) {
			amount, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			bytes += amount
		}
	}
	return bytes
}

// number is 0 for a file that is missing or says "max".
func number(path string) int64 {
	text, _ := os.ReadFile(path)
	value, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return value
}
