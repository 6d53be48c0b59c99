package mount

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// SocketName returns the name of an abstract Unix socket that is unique to the purpose,
// the user and the mountpoint. Only one process at a time can listen on a name, and the
// kernel frees it however that process ends. So it works as a lock that leaves no file
// behind.
func SocketName(purpose, point string) (string, error) {
	// In another container, the same path is another mountpoint.
	namespace, err := os.Readlink("/proc/self/ns/mnt")
	return fmt.Sprintf("@shardfs/%s/%d/%x", purpose, os.Getuid(), sha256.Sum256([]byte(namespace+point))), err
}

const (
	lockPoll    = 10 * time.Millisecond
	lockTimeout = time.Minute
)

// Lock keeps this user's other processes from mounting at point, or clearing a
// dead mount there. Both look at the mount table and then act on the path. Without
// the lock, a process could find a dead mount, and then unmount the live one that
// another process has put in its place meanwhile.
func Lock(point string) (unlock func(), err error) {
	name, err := SocketName("lock", point)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(lockTimeout); ; time.Sleep(lockPoll) {
		held, err := net.Listen("unix", name)
		if err == nil {
			return func() { _ = held.Close() }, nil
		}
		if !errors.Is(err, unix.EADDRINUSE) || time.Now().After(deadline) {
			return nil, fmt.Errorf("waiting for another shardfs to finish with %s: %w", point, err)
		}
	}
}
