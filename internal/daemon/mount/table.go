// Package mount attaches a FUSE descriptor to a directory and detaches it
// again, with or without privileges. Its errors say what to do next.
package mount

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const (
	subtype = "shardfs"
	fsType  = "fuse." + subtype
)

// A Mount is a shardfs mount in this process's namespace.
type Mount struct {
	Point  string
	Source string // as in [Options]
	Mine   bool   // this user mounted it
	device uint64 // distinguishes it from a later mount at the same point
}

// List returns all shardfs mounts, oldest first.
func List() ([]Mount, error) {
	found, err := mountinfo.GetMounts(mountinfo.FSTypeFilter(fsType))
	if err != nil {
		return nil, fmt.Errorf("listing mounts: %w", err)
	}
	mine := fmt.Sprintf("user_id=%d", os.Getuid())
	mounts := make([]Mount, len(found))
	for i, info := range found {
		mounts[i] = Mount{
			Point:  info.Mountpoint,
			Source: info.Source,
			Mine:   slices.Contains(strings.Split(info.VFSOptions, ","), mine),
			device: unix.Mkdev(uint32(info.Major), uint32(info.Minor)),
		}
	}
	return mounts, nil
}

// ErrNotMounted means that a path is not the mountpoint of a shardfs.
var ErrNotMounted = errors.New("shardfs is not mounted there; `shardfs status` lists the mounts")

// At returns the newest shardfs mount at path.
func At(path string) (Mount, error) {
	point, err := canonical(path)
	if err != nil {
		return Mount{}, err
	}
	mounts, err := List()
	if err != nil {
		return Mount{}, err
	}
	for _, m := range slices.Backward(mounts) {
		if m.Point == point {
			return m, nil
		}
	}
	return Mount{}, fmt.Errorf("%s: %w", path, ErrNotMounted)
}

// Dead reports whether the mount's server has ended without unmounting.
func (m Mount) Dead() bool {
	// Unlike stat, statfs is never answered from the kernel's cache.
	err := unix.Statfs(m.Point, new(unix.Statfs_t))
	return errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED)
}

// canonical returns path as the mount table spells it. Unlike
// filepath.EvalSymlinks it sends no request to the filesystem at path, so it
// also works on a dead mount.
func canonical(path string) (string, error) {
	resolved, err := resolve(path)
	// The root of a mount that was detached between the open and the readlink
	// is called "/". A second try finds the directory that was under it.
	if resolved == "/" {
		return resolve(path)
	}
	return resolved, err
}

func resolve(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	resolved, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd))
	return resolved, errors.Join(err, unix.Close(fd))
}
