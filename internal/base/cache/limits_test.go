//go:build !race && !checkbuffers

package cache

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// leaveAddressSpace limits the process to so many more bytes until the test ends.
func leaveAddressSpace(t *testing.T, bytes int64) {
	var before unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_AS, &before)
	if err := errors.Join(err, unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: uint64(usage(0) + bytes), Max: before.Max})); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Setrlimit(unix.RLIMIT_AS, &before) })
}

func TestALimitOnAddressSpace(t *testing.T) {
	const left = 384 << 20
	leaveAddressSpace(t, left)
	c := New(1 << 40)
	defer c.Close()
	for part := range int64(left>>20 + 1) {
		e, err := c.Bytes(Key{Part: part}, 1<<20, func([]byte) error { return nil })
		if err != nil {
			t.Fatal(err)
		}
		e.Release()
	}
	if stats := c.Stats(); stats.Capacity > left/2 || stats.Used < left/8 {
		t.Errorf("got %+v", stats)
	}
	if _, err := c.Scratch(2 * left); !errors.Is(err, ErrNoMemory) || !strings.Contains(err.Error(), "`ulimit -v` limits") {
		t.Errorf("a buffer of more than is left gives %v", err)
	}
}

func TestTheCacheMakesWayWhenTheKernelRefuses(t *testing.T) {
	const size = 128 << 20
	c := New(4 * size)
	defer c.Close()
	for part := range int64(4) {
		touch(t, c, part, size/4)
	}
	leaveAddressSpace(t, size-1<<20)
	e, err := c.Scratch(size)
	if err != nil {
		t.Fatal(err)
	}
	e.Release()
}
