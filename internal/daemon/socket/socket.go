// Package socket listens on a Unix socket in the filesystem that only its owner can use.
//
// The socket is made under a temporary name, and hard-linked to its path once it listens.
// This has three benefits: a client that sees the path can connect at once, no existing
// file is replaced, and the path may be longer than the 107 bytes that a socket address
// can hold.
package socket

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/daemon/mount"
)

// A Listener removes its socket when it is closed.
type Listener struct {
	*net.UnixListener
	path string // absolute, since the server may leave its working directory
	file fs.FileInfo
}

// Listen makes a socket at path. It fails if the path exists, unless that is a socket
// which nobody listens on, as a killed server leaves behind.
func Listen(path string) (*Listener, error) {
	l, err := listen(path)
	if err != nil {
		return nil, fmt.Errorf("cannot listen at %s: %w", path, err)
	}
	return l, nil
}

func listen(path string) (*Listener, error) {
	parent, name := filepath.Split(path)
	dir, err := os.OpenFile(parent+".", unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer dir.Close()
	folder, err := os.Readlink(shortPath(dir))
	if err != nil {
		return nil, err
	}
	l := &Listener{path: filepath.Join(folder, name)}
	// Without the lock, two servers could both find a dead socket, and one remove the other's.
	unlock, err := mount.Lock(l.path)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := clearDead(l.path); err != nil {
		return nil, err
	}

	temporary := shortPath(dir) + "/.shardfs-" + rand.Text()
	config := net.ListenConfig{Control: makePrivate}
	listener, err := config.Listen(context.Background(), "unix", temporary)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = os.Remove(temporary) }()
	l.UnixListener = listener.(*net.UnixListener)
	l.SetUnlinkOnClose(false)
	l.file, err = os.Lstat(temporary)
	if err == nil {
		err = os.Link(temporary, l.path)
	}
	if err != nil {
		return nil, errors.Join(errors.Unwrap(err), listener.Close())
	}
	return l, nil
}

// shortPath returns a path to an open file that is short enough for a socket address.
func shortPath(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }

// makePrivate sets the mode of a socket to 0600. It must run before bind, which copies
// that mode to the file that it creates.
func makePrivate(_, _ string, conn syscall.RawConn) error {
	var chmodErr error
	err := conn.Control(func(fd uintptr) { chmodErr = unix.Fchmod(int(fd), 0o600) })
	return errors.Join(err, chmodErr)
}

// clearDead removes a dead socket, and fails if anything else is at path.
func clearDead(path string) error {
	file, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return errors.New("it exists and is not a socket")
	}
	conn, err := net.Dial("unix", shortPath(file))
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return os.Remove(path)
	case err != nil:
		return fmt.Errorf("the socket that is there may be in use: %w", errors.Unwrap(err))
	}
	return errors.Join(errors.New("another server is listening there"), conn.Close())
}

// Close stops listening and removes the socket, unless another file has replaced it.
func (l *Listener) Close() error {
	var removeErr error
	if now, err := os.Lstat(l.path); err == nil && os.SameFile(now, l.file) {
		removeErr = os.Remove(l.path)
	}
	return errors.Join(removeErr, l.UnixListener.Close())
}
