package export

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// replace writes a file beside path and renames it, so that path is always
// whole. The temporary name is fixed, so a rerun clears what a kill left.
func replace(path string, write func(io.Writer) error, finish func(temp string) error) error {
	temp := filepath.Join(filepath.Dir(path), fmt.Sprintf(".shardfs-%016x.part", digest(filepath.Base(path))))
	file, err := claim(temp)
	if err != nil {
		return err
	}
	// NFS reports a full disk only at a close, and the lock has to outlast that.
	lock, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	defer unix.Close(lock) //nolint:errcheck // the other close has flushed
	if err = errors.Join(write(file), file.Close()); err == nil {
		err = finish(temp)
	}
	if err == nil {
		return os.Rename(temp, path)
	}
	_ = os.Remove(temp) // the first error is the one to report
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == temp {
		failure.Path = path
	}
	return err
}

// claim returns the empty, locked file at temp, once no other export is writing it.
func claim(temp string) (*os.File, error) {
	for {
		file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW, 0o644)
		if err != nil {
			return nil, err
		}
		lockErr := unix.Flock(int(file.Fd()), unix.LOCK_EX) // Lustre may be mounted without locks
		held, err := file.Stat()
		named, gone := os.Lstat(temp)
		if err == nil && gone == nil && os.SameFile(held, named) && !errors.Is(lockErr, unix.EINTR) {
			if held.Size() > 0 {
				err = file.Truncate(0)
			}
			if err == nil {
				return file, nil
			}
		}
		if errors.Is(gone, fs.ErrNotExist) { // the other export has renamed it
			gone = nil
		}
		if err := errors.Join(err, gone, file.Close()); err != nil {
			return nil, err
		}
	}
}
