// Package atomicfile writes a file so that it appears whole or not at all.
//
// The content goes into a temporary file beside the target, which is then
// renamed. The temporary name follows from the target's, so the next write of
// the same target clears what a killed process has left.
package atomicfile

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Options adjust [Write].
type Options struct {
	// Mode is the file's permissions, before the umask.
	Mode fs.FileMode
	// Sync makes the content durable before the file appears.
	Sync bool
	// KeepExisting makes Write fail with [fs.ErrExist] if the target exists.
	KeepExisting bool
	// Finish, if set, is given the complete temporary file, to set its attributes.
	Finish func(temp string) error
}

// Write creates or replaces the file at path with the bytes that write produces. Concurrent
// writers of one path take turns, if the filesystem has locks.
func Write(path string, opts Options, write func(io.Writer) error) error {
	temp := tempName(path)
	file, err := openLocked(temp, opts.Mode)
	if err != nil {
		return err
	}
	// NFS reports a full disk only when a file is closed, but the lock has to be
	// held until the rename. A second descriptor keeps it.
	lock, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	defer unix.Close(lock) //nolint:errcheck // the other close has flushed
	err = write(file)
	if err == nil && opts.Sync {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil && opts.Finish != nil {
		err = opts.Finish(temp)
	}
	if err == nil {
		err = publish(temp, path, opts.KeepExisting)
	}
	if err != nil {
		_ = os.Remove(temp) // the first error is the one to report
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == temp {
		failure.Path = path
	}
	return err
}

// tempName returns the path of the temporary file for path. The formula must not change, or
// the temporary files that another release left behind would not be reused.
func tempName(path string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", []any{filepath.Base(path)}))
	return filepath.Join(filepath.Dir(path), fmt.Sprintf(".shardfs-%016x.part", binary.LittleEndian.Uint64(sum[:])))
}

func publish(temp, path string, keepExisting bool) error {
	// Other writers wait for the lock, so none can come between this and the rename.
	if _, err := os.Lstat(path); keepExisting && err == nil {
		return &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
	}
	return os.Rename(temp, path)
}

// openLocked opens or creates the file at temp, waits for its lock, and empties it. The
// writer that held the lock may have renamed the file meanwhile, so it starts again unless
// the locked file is still at temp.
func openLocked(temp string, mode fs.FileMode) (*os.File, error) {
	for {
		file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW, mode)
		if err != nil {
			return nil, err
		}
		lockErr := unix.Flock(int(file.Fd()), unix.LOCK_EX) // Lustre may be mounted without locks
		held, err := file.Stat()
		named, lstatErr := os.Lstat(temp)
		if err == nil && lstatErr == nil && os.SameFile(held, named) && !errors.Is(lockErr, unix.EINTR) {
			if held.Size() > 0 {
				err = file.Truncate(0)
			}
			if err == nil {
				return file, nil
			}
		}
		if errors.Is(lstatErr, fs.ErrNotExist) { // the other writer has renamed it
			lstatErr = nil
		}
		if err := errors.Join(err, lstatErr, file.Close()); err != nil {
			return nil, err
		}
	}
}

// SyncDir makes the names in a folder outlast a power failure.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); !errors.Is(err, unix.EINVAL) { // some filesystems cannot sync a folder
		return err
	}
	return nil
}
