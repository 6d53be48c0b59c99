package share

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/daemon/child"
	"github.com/shardfs/shardfs/internal/daemon/mount"
)

const (
	retryDelay = 10 * time.Millisecond
	// maxAttempts allows a minute for a server that is just starting or exiting. A server
	// that is slow to open its sources uses up only one attempt.
	maxAttempts = int(time.Minute / retryDelay)
)

// errNoAnswer means that the server was just starting or ending.
var errNoAnswer = errors.New("its server does not answer")

// A Rank is this process's connection to a shared server.
type Rank struct{ conn child.Link }

// A StartFunc starts a server, passes it the listening socket, and closes its own copy. It
// returns its link to the server once the mount is ready.
type StartFunc func(listener int) (child.Link, error)

// Join makes this process a user of the server at point. If there is none, it
// calls start.
func Join(point string, settings Settings, start StartFunc) (*Rank, error) {
	name, err := mount.SocketName(socketPurpose, point)
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		conn, err := connect(&unix.SockaddrUnix{Name: name}, start)
		if err == nil {
			rank := &Rank{conn}
			if err = rank.checkSettings(point, settings); err == nil {
				return rank, nil
			}
			rank.Leave()
		}
		if !errors.Is(err, errNoAnswer) || attempt == maxAttempts {
			return nil, fmt.Errorf("cannot share the mount at %s: %w", point, err)
		}
		time.Sleep(retryDelay)
	}
}

// connect returns a connection to the server at address, which it starts if
// nobody listens there.
func connect(address *unix.SockaddrUnix, start StartFunc) (child.Link, error) {
	listener, err := newSocket(func(fd int) error {
		if err := unix.Bind(fd, address); err != nil {
			return err
		}
		return unix.Listen(fd, unix.SOMAXCONN)
	})
	switch {
	case err == nil:
		return start(listener)
	case errors.Is(err, unix.EADDRINUSE):
		return dial(address)
	}
	return child.Link{}, err
}

func dial(address *unix.SockaddrUnix) (child.Link, error) {
	fd, err := newSocket(func(fd int) error { return unix.Connect(fd, address) })
	if errors.Is(err, unix.ECONNREFUSED) {
		err = errNoAnswer
	}
	if err != nil {
		return child.Link{}, err
	}
	conn := child.LinkOf(fd)
	err = checkPeer(conn)
	if err == nil && conn.SendFD(unix.Stderr) != nil {
		err = errNoAnswer
	}
	if err != nil {
		_ = conn.Close()
	}
	return conn, err
}

func newSocket(setUp func(fd int) error) (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		if err = setUp(fd); err != nil {
			_ = unix.Close(fd)
		}
	}
	return fd, os.NewSyscallError("socket", err)
}

// checkSettings waits until the server is ready, and checks that it serves what this rank wants.
func (r *Rank) checkSettings(point string, settings Settings) error {
	var served Settings
	if json.NewDecoder(r.conn).Decode(&served) != nil {
		return errNoAnswer
	}
	if lines := differences(settings, served); lines != nil {
		return fmt.Errorf("its server was started with other settings\n%s\nGive every rank the same ones, or use another mountpoint", strings.Join(lines, "\n"))
	}
	_, err := mount.At(point)
	if errors.Is(err, mount.ErrNotMounted) {
		return errors.New("it was unmounted while other ranks still use it; use another mountpoint")
	}
	return err
}

// Leave ends the use of the server. If no other rank is using it, Leave returns
// once the mount is gone. It reports false if the server had ended already.
func (r *Rank) Leave() bool {
	defer r.conn.Close()
	_ = unix.Shutdown(int(r.conn.Fd()), unix.SHUT_WR) // if the server is gone, the read shows it
	confirmation, _ := io.ReadAll(r.conn)
	return len(confirmation) > 0
}
