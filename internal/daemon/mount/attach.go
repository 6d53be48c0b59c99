package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const device = "/dev/fuse"

// Options describe a mount.
type Options struct {
	Source     string // what df and mount show
	AllowOther bool
}

// Attach mounts a new FUSE connection at a point that [Prepare] returned, and
// returns its descriptor. It goes through fusermount3 if mount(2) is refused.
func Attach(point string, opts Options) (int, Mount, error) {
	unlock, err := Lock(point)
	if err != nil {
		return 0, Mount{}, err
	}
	defer unlock()
	if _, err := At(point); err == nil {
		return 0, Mount{}, fmt.Errorf("shardfs is already mounted at %s; for other sources or flags, run `shardfs unmount` on it first. `shardfs refresh` rereads the same sources", point)
	}
	fd, err := Direct(point, opts)
	if errors.Is(err, fs.ErrPermission) {
		fd, err = throughHelper(point, opts)
	}
	if err != nil {
		return 0, Mount{}, explain(point, err)
	}
	m, err := At(point)
	return fd, m, err
}

// Direct mounts with mount(2), which needs CAP_SYS_ADMIN in the namespace.
func Direct(point string, opts Options) (int, error) {
	fd, err := openDevice()
	if err != nil {
		return 0, err
	}
	data := fmt.Sprintf("fd=%d,rootmode=%o,user_id=%d,group_id=%d", fd, unix.S_IFDIR, os.Getuid(), os.Getgid())
	if opts.AllowOther {
		data += ",allow_other"
	}
	if err := unix.Mount(opts.Source, point, fsType, unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, data); err != nil {
		_ = unix.Close(fd)
		return 0, os.NewSyscallError("mount", err)
	}
	return fd, nil
}

func openDevice() (int, error) { return unix.Open(device, unix.O_RDWR|unix.O_CLOEXEC, 0) }

// ErrBusy means that a process has a file or its working directory in a mount.
var ErrBusy = errors.New("the mount is in use")

// Unmount removes the mount unless it is in use.
func (m Mount) Unmount() error {
	// The kernel may hold on to a file for a moment after it is closed.
	for delay := 5 * time.Millisecond; ; delay *= 2 {
		err := m.remove(false)
		if !errors.Is(err, ErrBusy) || delay > 200*time.Millisecond {
			return err
		}
		time.Sleep(delay)
	}
}

// Detach unmounts lazily: the mount disappears at once, but files that are open stay
// usable while the server runs.
func (m Mount) Detach() error { return m.remove(true) }

func (m Mount) remove(lazy bool) error {
	if m.gone() {
		return nil
	}
	flags, helperFlags := unix.UMOUNT_NOFOLLOW, "-u"
	if lazy {
		flags, helperFlags = flags|unix.MNT_DETACH, "-uz"
	}
	err := unix.Unmount(m.Point, flags)
	if errors.Is(err, unix.EPERM) {
		err = runHelper(nil, helperFlags, "--", m.Point)
	}
	switch {
	case err == nil || m.gone(): // another process may have unmounted it first
		return nil
	case errors.Is(err, unix.EBUSY) || helperSaid(err, "busy"):
		err = ErrBusy
	}
	return fmt.Errorf("cannot unmount %s: %w", m.Point, err)
}

// gone reports whether m has been unmounted. Another mount may have taken its place.
func (m Mount) gone() bool {
	now, err := At(m.Point)
	return errors.Is(err, ErrNotMounted) || errors.Is(err, fs.ErrNotExist) || err == nil && now.device != m.device
}
