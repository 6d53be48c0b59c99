package daemon

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/daemon/child"
)

// A Life is how a server stands to the process that started it.
type Life struct {
	detached     bool // it gives up stderr, and so needs a log file
	quiet        bool // stderr is not its own, and takes problems only
	ignoresStops bool
	// begin is called once the mount answers. The server ends as soon as the
	// channel is closed.
	begin func(*logbook) (orphaned <-chan struct{}, err error)
}

// Foreground is the life of `mount -f`, under a terminal or systemd.
func Foreground() Life {
	return Life{begin: func(*logbook) (<-chan struct{}, error) {
		_, err := systemd.SdNotify(true, systemd.SdNotifyReady)
		return nil, err
	}}
}

// Background is the life of the daemon of `mount`. Until it is ready it shares
// its launcher's terminal, where it reports its own errors and takes Ctrl-C.
func Background(launcher child.Link) Life {
	return Life{detached: true, quiet: true, begin: func(log *logbook) (<-chan struct{}, error) {
		defer launcher.Close()
		if err := log.leaveTerminal(); err != nil {
			return nil, err
		}
		return nil, leave(launcher)
	}}
}

// Job is the life of the server of `run`, which lasts exactly as long as its
// launcher. It sits out SIGTERM, which a scheduler sends to every process of a
// job, so that the command can still read while it saves its work.
func Job(launcher child.Link) Life {
	return Life{quiet: true, ignoresStops: true, begin: func(*logbook) (<-chan struct{}, error) {
		orphaned := make(chan struct{})
		go func() {
			launcher.Receive()
			close(orphaned)
		}()
		return orphaned, leave(launcher)
	}}
}

// leave lets go of the launcher's session, directory and descriptors, except
// stderr, and then tells it that the mount is ready.
func leave(launcher child.Link) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	_, err = unix.Setsid()
	if err = errors.Join(err, os.Chdir("/"), redirect(unix.Stdin, null), redirect(unix.Stdout, null), dropInherited(null)); err != nil {
		return fmt.Errorf("leaving the terminal: %w", err)
	}
	if !launcher.Send(0) {
		return errors.New("the command that started this mount is gone")
	}
	return nil
}

func redirect(fd int, to *os.File) error { return unix.Dup3(int(to.Fd()), fd, 0) }

// dropInherited lets go of the caller's other pipes and locks. They are the
// descriptors without close-on-exec, which Go sets on all of its own.
func dropInherited(null *os.File) error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, closed := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > unix.Stderr && closed == nil && flags&unix.FD_CLOEXEC == 0 {
			err = errors.Join(err, redirect(fd, null))
		}
	}
	return err
}
