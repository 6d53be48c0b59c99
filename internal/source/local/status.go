package local

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/source"
)

// A status is the attributes of a file.
type status struct {
	source.Info
	regular bool
	changed time.Time
}

// statusOf describes the file at path, or the open file fd if path is empty. It
// makes NFS and FUSE ask their servers, since attributes from their caches may
// be a minute old and would hide a change.
func statusOf(fd int, path string) (status, error) {
	flags := unix.AT_STATX_FORCE_SYNC
	if fd != unix.AT_FDCWD {
		flags |= unix.AT_EMPTY_PATH
	}
	const wanted = unix.STATX_TYPE | unix.STATX_INO | unix.STATX_SIZE | unix.STATX_MTIME | unix.STATX_CTIME
	st, err := retry(func() (st unix.Statx_t, err error) {
		err = unix.Statx(fd, path, flags, wanted, &st)
		return st, err
	})
	if err != nil {
		return status{}, err
	}
	s := status{regular: st.Mode&unix.S_IFMT == unix.S_IFREG, changed: time.Unix(st.Ctime.Sec, int64(st.Ctime.Nsec))}
	s.Size, s.ModTime = int64(st.Size), time.Unix(st.Mtime.Sec, int64(st.Mtime.Nsec))
	s.Version = source.FileVersion(s.Size, s.ModTime, s.changed, st.Ino)
	s.IsDir = st.Mode&unix.S_IFMT == unix.S_IFDIR
	if s.IsDir {
		s.FolderID = [2]uint64{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino}
	}
	return s, nil
}

// settledStatus is statusOf for a version that will be compared with later ones.
//
// File times advance in ticks: up to 10 ms on a local disk, and a whole second
// on Lustre or sshfs. A file that was written in the current tick could be
// written again without any change to its times. So this waits for that tick to
// end, after which every write shows.
func (b *Backend) settledStatus(ctx context.Context, fd int, path string) (status, error) {
	s, err := statusOf(fd, path)
	if err != nil || !s.regular {
		return s, err
	}
	const shortestTick = 10 * time.Millisecond
	tick := shortestTick
	if s.changed.Nanosecond() == 0 {
		tick += time.Second
	}
	wait := restOf(s.changed, tick)
	if b.WholeSeconds {
		wait = max(wait, restOf(s.ModTime.Truncate(time.Second), time.Second+shortestTick))
	}
	if wait == 0 {
		return s, nil
	}
	select {
	case <-time.After(wait):
		return statusOf(fd, path)
	case <-ctx.Done():
		return status{}, ctx.Err()
	}
}

// restOf returns how much longer a period lasts, or 0 if it has ended or not begun.
func restOf(start time.Time, length time.Duration) time.Duration {
	age := time.Since(start)
	if age < 0 {
		return 0
	}
	return max(length-age, 0)
}
