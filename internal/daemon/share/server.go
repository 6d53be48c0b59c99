package share

import (
	"encoding/json"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/daemon/child"
)

// A user is a connected rank, as the server sees it.
type user struct {
	conn   child.Link
	stderr int
}

func (u *user) close() {
	_ = unix.Close(u.stderr)
	_ = u.conn.Close()
}

// A host keeps track of the users of a server.
type host struct {
	settings []byte        // as JSON
	unused   chan struct{} // closed when the last user has left

	mu    sync.Mutex
	users []*user // oldest first
	// last is the user who left last, or nil while the server is in use. Its
	// connection stays open until this process exits, which is after the unmount.
	last *user
}

// Admit counts the rank that started this process as the first user, and takes
// in those that connect to listener. The returned channel is closed when the
// last of them has left. The caller must then unmount and exit.
//
// The process's stderr is always that of its oldest user. Warnings thus reach
// the job's output once, and no pipe of a rank that has ended is kept open,
// which mpirun would wait for.
func Admit(first child.Link, listener int, settings Settings, log *slog.Logger) (unused <-chan struct{}, err error) {
	stderr, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	h := &host{unused: make(chan struct{}), users: []*user{{first, stderr}}}
	h.settings, _ = json.Marshal(settings) // a map of strings cannot fail
	go h.serve(h.users[0])
	go func() {
		for {
			fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
			if err != nil {
				log.Error("cannot take in a rank", "cause", err)
				time.Sleep(retryDelay) // descriptors may have run out
				continue
			}
			go h.admit(child.LinkOf(fd))
		}
	}()
	return h.unused, nil
}

func (h *host) admit(conn child.Link) {
	u := &user{conn: conn}
	err := checkPeer(conn)
	if err == nil {
		u.stderr, err = conn.ReceiveFD()
	}
	switch {
	case err != nil:
		_ = conn.Close()
	case h.add(u):
		h.serve(u)
	default:
		u.close()
	}
}

// serve sends the settings to a user, and waits until that user leaves.
func (h *host) serve(u *user) {
	_, _ = u.conn.Write(h.settings) // if the rank is gone, Receive shows it
	u.conn.Receive()
	u.conn.Send(0)
	if wasLast := h.remove(u); !wasLast {
		u.close()
	}
}

// add registers a user. It reports false if the server is already exiting.
func (h *host) add(u *user) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.last != nil {
		return false
	}
	h.users = append(h.users, u)
	return true
}

// remove drops a user, and reports whether that was the last one.
func (h *host) remove(u *user) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.users = slices.DeleteFunc(h.users, func(other *user) bool { return other == u })
	if len(h.users) > 0 {
		_ = unix.Dup3(h.users[0].stderr, unix.Stderr, 0) // on failure, the earlier one stays
		return false
	}
	h.last = u
	close(h.unused)
	return true
}
