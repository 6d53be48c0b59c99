package fs

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

// lingerTime is how long a worker looks out for the next request before it sleeps.
const lingerTime = 100 * time.Microsecond

// linger returns once a request is waiting, or after lingerTime.
//
// A program that walks the tree or loads a small file sends its next request
// within microseconds of the last reply. Waking a core that has gone idle takes
// longer than most requests do, so one worker stays awake. It yields its core to
// any other thread that wants it.
func (c *conn) linger() {
	if parallel.Cores == 1 || !c.lingering.CompareAndSwap(false, true) {
		return
	}
	defer c.lingering.Store(false)
	device, noWait := unix.PollFd{Fd: int32(c.fd), Events: unix.POLLIN}, unix.Timespec{}
	for began := time.Now(); time.Since(began) < lingerTime; {
		// These calls do not block, so Go's scheduler need not hear of them.
		if ready, _, _ := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&device)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0); ready != 0 {
			return
		}
		unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
}
