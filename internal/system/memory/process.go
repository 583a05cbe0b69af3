package memory

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// family is the memory of a process and all under it.
type family struct {
	total int64
	// largest is the one that takes the most.
	largest int
}

// familyOf leaves out mapped files, which are cache. It needs Linux's /proc.
func familyOf(pid int) (f family) {
	most := int64(0)
	for members := []int{pid}; len(members) > 0; members = append(members[1:], childrenOf(members[0])...) {
		size := anonymous(members[0])
		if f.total += size; size > most {
			most, f.largest = size, members[0]
		}
	}
	return f
}

func anonymous(pid int) int64 {
	var virtual, resident, shared int64
	pages, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid)) // it may have just ended
	_, _ = fmt.Sscan(string(pages), &virtual, &resident, &shared)
	return (resident - shared) * int64(os.Getpagesize())
}

func childrenOf(pid int) (children []int) {
	tasks := fmt.Sprintf("/proc/%d/task", pid)
	threads, _ := os.ReadDir(tasks)
	for _, thread := range threads {
		list, _ := os.ReadFile(filepath.Join(tasks, thread.Name(), "children"))
		for field := range strings.FieldsSeq(string(list)) {
			if child, err := strconv.Atoi(field); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}
