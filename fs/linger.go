package fs

import (
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

const (
	// lingerTime is how long a worker polls for the next request before it sleeps.
	lingerTime = 100 * time.Microsecond
	// lingerInRead is that time after a request of the largest size. That is usually a piece
	// of a larger read, whose next piece comes once the kernel has paged in its buffer.
	lingerInRead = 500 * time.Microsecond
)

// linger returns once a request is waiting, or after a short while.
//
// A program that walks the tree or loads a small file sends its next request
// within microseconds of the last reply. Waking a core that has gone idle takes
// longer than most requests do, so one worker stays awake. It yields its core to
// any other thread that wants it.
func (w *worker) linger() {
	if parallel.Cores == 1 || !w.lingering.CompareAndSwap(false, true) {
		return
	}
	defer w.lingering.Store(false)
	limit := lingerTime
	if in := (*fuse.ReadIn)(unsafe.Pointer(&w.request)); in.Opcode == opRead && in.Size > maxRead/2 {
		limit = lingerInRead
	}
	device, noWait := unix.PollFd{Fd: int32(w.fd), Events: unix.POLLIN}, unix.Timespec{}
	for began := time.Now(); time.Since(began) < limit; {
		// These calls do not block, so Go's scheduler need not hear of them.
		if ready, _, _ := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&device)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0); ready != 0 {
			return
		}
		unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
}
