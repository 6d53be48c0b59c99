// Package local is the [source.Backend] of a file or folder that the kernel has
// mounted, be it on a disk, on Lustre, on NFS or behind sshfs.
package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/source"
)

// A Backend reads the file or folder at its root.
type Backend struct {
	root string
	pool *pool
	// hadEntries is set once the root has been seen as a folder with something in it.
	hadEntries atomic.Bool
}

// New returns the backend of an absolute path. It holds at most the given
// number of descriptors, whether idle or in use. With 0 it uses one at a time.
func New(root string, descriptors int) *Backend {
	return &Backend{root: root, pool: newPool(descriptors)}
}

// DescriptorShare returns how many descriptors each of so many sources may
// hold. Together they leave half of the process's limit to everything else.
func DescriptorShare(sources int) int {
	const enough = 512
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // fails only for an unknown resource
	return int(min(limit.Cur/2/uint64(max(sources, 1)), enough))
}

// Locate implements [source.Backend].
func (b *Backend) Locate(name string) string {
	switch {
	case name == ".":
		return b.root
	case filepath.IsAbs(name): // from Resolve
		return name
	}
	return strings.TrimSuffix(b.root, "/") + "/" + name
}

// Resolve implements [source.Resolver]. It leaves ".." to the kernel, which
// takes it from where a linked folder really is.
func (b *Backend) Resolve(dir, reference string) string {
	if filepath.IsAbs(reference) {
		return reference
	}
	return b.Locate(dir) + "/" + reference
}

// CloseIdle implements [source.Backend].
func (b *Backend) CloseIdle() { b.pool.closeIdle() }

// Stat implements [source.Backend].
func (b *Backend) Stat(ctx context.Context, name string) (source.Info, error) {
	path := b.Locate(name)
	st, err := settledStatus(ctx, unix.AT_FDCWD, path)
	if err != nil {
		return source.Info{}, b.explain(path, err)
	}
	return st.Info, nil
}

// List implements [source.Backend]. A POSIX listing has no sizes.
func (b *Backend) List(ctx context.Context, name string, limit int) ([]source.Entry, error) {
	if err := b.pool.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer b.pool.endTurn()
	defer b.pool.reserve()()
	path := b.Locate(name)
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, b.explain(path, errors.Unwrap(err))
	}
	defer dir.Close()
	found, err := dir.ReadDir(limit)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.Unwrap(err)
	}
	if name == "." && len(found) > 0 {
		b.hadEntries.Store(true)
	} else if name == "." && b.hadEntries.Load() {
		return nil, errRootGone
	}
	entries := make([]source.Entry, len(found))
	for i, entry := range found {
		entries[i] = source.Entry{Name: entry.Name(), Info: source.Info{IsDir: entry.IsDir()}, IsLink: entry.Type() == fs.ModeSymlink}
	}
	return entries, nil
}

var errRootGone = errors.New("the source itself is gone or shows as empty; is its filesystem still mounted?")

// explain tells a file that is absent from one that only seems to be, because a
// link on the way to it dangles or because the whole source has disappeared.
// The difference matters, since an absent chunk reads as its fill value.
func (b *Backend) explain(path string, cause error) error {
	if !isAbsence(cause) {
		return cause
	}
	for at := path; ; at = filepath.Dir(at) {
		var target [unix.PathMax]byte
		n, err := retry(func() (int, error) { return unix.Readlink(at, target[:]) })
		switch {
		case at == b.root && b.isAway():
			return errRootGone
		case errors.Is(err, unix.EINVAL): // it exists, and is no link
			return unix.ENOENT
		case err == nil:
			return explainLink(path, at, string(target[:n]))
		case !isAbsence(err):
			return err
		case at == b.root && at != path:
			return errRootGone
		case at == b.root, at == filepath.Dir(at):
			return unix.ENOENT
		}
	}
}

// isAway reports whether the root had entries and now has none. While a
// filesystem is unmounted, the empty folder below it shows in its place.
func (b *Backend) isAway() bool {
	if !b.hadEntries.Load() {
		return false
	}
	dir, err := os.OpenFile(b.root, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return isAbsence(err)
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// explainLink is explain where the nearest name that exists, link, is a link.
func explainLink(path, link, target string) error {
	switch _, err := statusOf(unix.AT_FDCWD, link); {
	case err == nil:
		return unix.ENOENT
	case !isAbsence(err):
		return err
	case link == path:
		return fmt.Errorf("is a link to %q, which is missing, so %w", target, source.ErrNotFetched)
	default:
		return fmt.Errorf("%s is a link to %q, which is missing, so %w", link, target, source.ErrNotFetched)
	}
}

// isAbsence lets a path through a regular file count as one that does not exist.
func isAbsence(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// retry repeats a system call that a signal has interrupted, as network
// filesystems allow.
func retry[T any](call func() (T, error)) (T, error) {
	for {
		if result, err := call(); !errors.Is(err, unix.EINTR) {
			return result, err
		}
	}
}
