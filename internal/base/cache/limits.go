package cache

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrNoMemory means that the kernel refused to allocate a buffer, even after the cache had
// evicted all that it could. It does not mean that the data is damaged.
var ErrNoMemory = errors.New("out of memory")

// memoryLimits are the limits on a process that its mappings count against.
var memoryLimits = []struct {
	resource int
	command  string
	usage    int // the column of /proc/self/statm
}{{unix.RLIMIT_AS, "ulimit -v", 0}, {unix.RLIMIT_DATA, "ulimit -d", 5}}

// limitOn returns a limit in bytes, and whether there is one.
func limitOn(resource int) (int64, bool) {
	var limit unix.Rlimit
	err := unix.Getrlimit(resource, &limit)
	return int64(limit.Cur), err == nil && limit.Cur <= math.MaxInt64
}

// affordable returns the largest capacity that the process's resource limits allow, and the
// command that sets the tightest of them. The Go runtime crashes if its heap cannot grow, so
// the cache leaves heapReserve bytes for the heap, and takes only half of the rest.
func affordable() (capacity int64, command string) {
	const heapReserve, least = 128 << 20, 8 << 20
	capacity = math.MaxInt64
	for _, l := range memoryLimits {
		limit, isSet := limitOn(l.resource)
		if !isSet {
			continue
		}
		if allowed := max((limit-usage(l.usage)-heapReserve)/2, least); allowed < capacity {
			capacity, command = allowed, l.command
		}
	}
	return capacity, command
}

// LimitAgainst returns the command, such as "ulimit -v", whose limit is too low for a cache
// of the given capacity. It returns "" if the capacity is allowed.
func (c *Cache) LimitAgainst(capacity int64) string {
	if capacity <= c.maxCapacity {
		return ""
	}
	return c.limit
}

// usage returns a column of /proc/self/statm in bytes, or 0 where there is no /proc.
func usage(column int) int64 {
	var pages [6]int64
	text, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(text), &pages[0], &pages[1], &pages[2], &pages[3], &pages[4], &pages[5])
	return pages[column] * int64(pageSize)
}

func noMemory(size int) error {
	var limits strings.Builder
	for _, l := range memoryLimits {
		if limit, isSet := limitOn(l.resource); isSet {
			fmt.Fprintf(&limits, "; `%s` limits this process to %d MiB", l.command, limit>>20)
		}
	}
	return fmt.Errorf("%w for a buffer of %d bytes%s", ErrNoMemory, size, &limits)
}
