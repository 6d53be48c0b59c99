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
// the launcher. It reports false if this kind of namespace does not allow that.
func MountPrivately(launcher child.Link, point string, opts mount.Options) bool {
	// With MS_SLAVE our mount stays in the namespace, while mounts that the
	// automounter makes outside still appear in it.
	if unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") != nil {
		return false
	}
	fd, err := mount.Direct(point, opts)
	return err == nil && launcher.GiveFD(fd) == nil
}

// Exec waits until the launcher says that the mount at point is ready, and
// replaces the starter with the command. It returns only if that fails, or if
// the launcher closes the link instead.
func Exec(launcher child.Link, point string, command []string) (status int, err error) {
	runtime.LockOSThread() // capabilities and the death signal belong to a thread
	if err := errors.Join(dropCapabilities(), unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0)); err != nil {
		return cannotExecute, err
	}
	if _, ok := launcher.Receive(); !ok {
		return 0, nil
	}
	// A working directory at the mountpoint still refers to the directory that
	// the mount now hides, so enter it again.
	if dir, err := unix.Getwd(); err == nil && mount.Within(dir, point) {
		if err := os.Chdir(dir); err != nil {
			return cannotExecute, err
		}
	}
	path, err := exec.LookPath(command[0])
	if err == nil || errors.Is(err, exec.ErrDot) { // like a shell, accept "." in PATH
		err = unix.Exec(path, command, os.Environ())
	}
	if errors.Is(err, unix.ENOEXEC) { // like execvp, give a script without "#!" to sh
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

// dropCapabilities keeps the command from inheriting the capability that the
// starter mounted with. An ordinary user's capabilities survive exec only in
// the ambient set, which the kernel empties along with the inheritable set.
func dropCapabilities() error {
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return os.NewSyscallError("capset", unix.Capset(&header, &sets[0]))
}
