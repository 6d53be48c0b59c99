package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/daemon/child"
	"github.com/shardfs/shardfs/internal/daemon/mount"
)

// The exit statuses that shells give a command that cannot start.
const (
	cannotExecute = 126
	notFound      = 127
)

// MountPrivately mounts in the starter's namespace and hands the descriptor to
// the launcher. It reports false if the launcher has to find another way.
func MountPrivately(launcher child.Link, point string, opts mount.Options) bool {
	// As a slave, the namespace still gets what the automounter adds outside.
	if unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") != nil {
		return false
	}
	fd, err := mount.Direct(point, opts)
	return err == nil && launcher.GiveFD(fd) == nil
}

// Become waits until the mount at point answers, and replaces the starter with
// the command. It returns only if that fails or is called off.
func Become(launcher child.Link, point string, command []string) (status int, err error) {
	runtime.LockOSThread() // capabilities and the death signal belong to a thread
	if err := errors.Join(dropCapabilities(), unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0)); err != nil {
		return cannotExecute, err
	}
	if _, ok := launcher.Receive(); !ok {
		return 0, nil
	}
	// A working directory at the mountpoint is still the one underneath.
	if dir, err := unix.Getwd(); err == nil && mount.Within(dir, point) {
		if err := os.Chdir(dir); err != nil {
			return cannotExecute, err
		}
	}
	path, err := exec.LookPath(command[0])
	if err == nil || errors.Is(err, exec.ErrDot) { // the user's PATH is the user's business
		err = unix.Exec(path, command, os.Environ())
	}
	if errors.Is(err, unix.ENOEXEC) { // a script without "#!", as execvp has it
		err = unix.Exec("/bin/sh", append([]string{"sh", "--", path}, command[1:]...), os.Environ())
	}
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	}
	status = cannotExecute
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		status = notFound
	}
	return status, fmt.Errorf("cannot run %s: %w", command[0], err)
}

// dropCapabilities empties the inheritable set, and with it the ambient one,
// which is all that an ordinary user's capabilities can cross exec by.
func dropCapabilities() error {
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return os.NewSyscallError("capset", unix.Capset(&header, &sets[0]))
}
