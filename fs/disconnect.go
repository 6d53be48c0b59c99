package fs

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// disconnect ends the connection from the server's side.
//
// The kernel ends it once nothing refers to the open /dev/fuse. Closing the
// descriptor would not do that, since each worker that is blocked in read(2) holds
// a reference, and the others could use the number after it has been given to
// another file. So /dev/null takes its place, and a signal restarts the blocked
// reads, which then find the end of that file. Waiting in poll(2) for either a
// request or a stop would instead cost every request a system call.
func (c *conn) disconnect() error {
	c.closing.RLock()
	defer c.closing.RUnlock()
	if c.closed {
		return nil
	}
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(null) //nolint:errcheck // nothing is written to it
	if err := unix.Dup3(null, c.fd, unix.O_CLOEXEC); err != nil {
		return err
	}
	c.end()
	return interruptThreads()
}

// interruptThreads sends SIGURG to all threads, since a worker may be on any. Go
// preempts goroutines with that signal, so every Go program gets it at any time.
func interruptThreads() error {
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			_ = unix.Tgkill(os.Getpid(), id, unix.SIGURG) // the thread may have ended
		}
	}
	return err
}
