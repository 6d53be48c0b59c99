package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"regexp"

	"golang.org/x/sys/unix"
)

var tempPattern = regexp.MustCompile(`^\.shardfs-[0-9a-f]+\.part$`)

// IsTemp reports whether a name is that of a temporary file of this package.
func IsTemp(name string) bool { return name[0] == '.' && tempPattern.MatchString(name) }

// RemoveIfAbandoned removes a temporary file unless a writer holds its lock, and reports
// whether it did. On some cluster filesystems, locks are not visible from other nodes. The
// file of a writer on another node is then removed, and that writer fails with
// [fs.ErrNotExist].
func RemoveIfAbandoned(temp string) (bool, error) {
	file, err := os.OpenFile(temp, os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err == nil {
		defer file.Close()
		if errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) || !hasName(file, temp) {
			return false, nil
		}
		err = os.Remove(temp)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) { // the writer has finished, or is another user
		return false, nil
	}
	return err == nil, err
}

// hasName reports whether file is still at path, and has not been renamed.
func hasName(file *os.File, path string) bool {
	held, err := file.Stat()
	named, lstatErr := os.Lstat(path)
	return err == nil && lstatErr == nil && os.SameFile(held, named)
}

// Mark creates an empty, locked temporary file in dir, which release removes. If the process
// is killed first, the file stays behind, and shows a later run that work in dir was
// interrupted.
func Mark(dir string) (release func() error, err error) {
	file, err := os.CreateTemp(dir, ".shardfs-*.part")
	if err != nil {
		return nil, err
	}
	_ = unix.Flock(int(file.Fd()), unix.LOCK_EX) // Lustre may be mounted without locks
	return func() error {
		// Close first: NFS only renames a file that is removed while it is open.
		err := errors.Join(file.Close(), os.Remove(file.Name()))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}, nil
}
