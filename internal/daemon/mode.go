package daemon

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/daemon/child"
	"github.com/shardfs/shardfs/internal/daemon/share"
)

// A Mode holds what differs between the commands that start a server: where it
// logs, whom it tells that the mount is ready, and what ends it. Each command
// passes its own to [Serve].
type Mode struct {
	needsLogFile       bool // the server closes stderr once it is ready
	onlyWarnsOnStderr  bool // stderr is shared with another program, so info messages stay off it
	ignoresStopSignals bool // SIGINT, SIGTERM and SIGQUIT do not end the server
	// abandoned, if set, is closed when nobody waits for the server to start any more.
	abandoned <-chan struct{}
	// ready is called once the tree can be read. The server unmounts and exits when the
	// returned channel is closed. The channel may be nil.
	ready func(*serverLog) (unused <-chan struct{}, err error)
}

// Foreground is the mode of `mount -f` and `serve`, under a terminal or systemd.
func Foreground() Mode {
	return Mode{ready: func(log *serverLog) (<-chan struct{}, error) {
		// A shell in tmux or in a container may inherit the variable from a service that is gone.
		if _, err := systemd.SdNotify(true, systemd.SdNotifyReady); err != nil {
			log.Warn("could not tell NOTIFY_SOCKET that the mount is ready", "err", err)
		}
		return nil, nil
	}}
}

// Background is the mode of the daemon that `mount` starts. Until the mount is
// ready the daemon stays on the user's terminal, so that it can report its own
// errors there and Ctrl-C stops it.
func Background(launcher child.Link) Mode {
	return Mode{needsLogFile: true, onlyWarnsOnStderr: true, ready: func(log *serverLog) (<-chan struct{}, error) {
		defer launcher.Close()
		if err := log.leaveTerminal(); err != nil {
			return nil, err
		}
		return nil, daemonize(launcher)
	}}
}

// Job is the mode of the server of `run` or of a Python program, which ends when
// its launcher does. A scheduler sends SIGTERM to every process of a job. The server
// ignores it, so that the command can still read while it saves its work.
func Job(launcher child.Link) Mode {
	launcherGone := make(chan struct{})
	go func() {
		launcher.Receive()
		close(launcherGone)
	}()
	return Mode{onlyWarnsOnStderr: true, ignoresStopSignals: true, abandoned: launcherGone, ready: func(*serverLog) (<-chan struct{}, error) {
		return launcherGone, daemonize(launcher)
	}}
}

// Shared is the mode of the server of `run --shared`. It differs from [Job] in
// that it also serves the ranks that connect to listener, and ends with the last.
func Shared(launcher child.Link, listener int, settings share.Settings) Mode {
	return Mode{onlyWarnsOnStderr: true, ignoresStopSignals: true, ready: func(log *serverLog) (<-chan struct{}, error) {
		if err := daemonize(launcher); err != nil {
			return nil, err
		}
		return share.Admit(launcher, listener, settings, log.Logger)
	}}
}

var errAbandoned = errors.New("the command that started this server is gone")

// daemonize leaves the launcher's session and working directory, and drops its descriptors
// except stderr. It then tells the launcher that the mount is ready.
func daemonize(launcher child.Link) error {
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
		return errAbandoned
	}
	return nil
}

func redirect(fd int, to *os.File) error { return unix.Dup3(int(to.Fd()), fd, 0) }

// dropInherited points every inherited descriptor above stderr at /dev/null, so
// that the server keeps none of the caller's pipes or locks open. Go sets
// close-on-exec on all that it opens, so the inherited ones are those without.
func dropInherited(null *os.File) error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		flags, closed := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if fd > unix.Stderr && closed == nil && flags&unix.FD_CLOEXEC == 0 {
			err = errors.Join(err, redirect(fd, null))
		}
	}
	return err
}
