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
	// WholeSeconds makes the backend wait until the second of a file's time has ended, on
	// any filesystem. Every later write then changes [source.Inputs.Portable]. It is set
	// before the first use.
	WholeSeconds bool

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

// DescriptorShare returns how many descriptors each source may hold, given the number of
// sources. Together they use at most half of the process's limit.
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

// Resolve implements [source.Resolver]. It does not clean the path: if dir is a link,
// only the kernel can resolve ".." from the link's target.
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
	st, err := b.settledStatus(ctx, unix.AT_FDCWD, path)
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

// explain examines an error that says that path does not exist. It returns ENOENT if the
// file is really absent, and another error if a link on the way dangles or the whole
// source has disappeared. The difference matters, since an absent chunk reads as its
// fill value. Other errors are returned unchanged.
func (b *Backend) explain(path string, cause error) error {
	if !isAbsence(cause) {
		return cause
	}
	for at := path; ; at = filepath.Dir(at) {
		var target [unix.PathMax]byte
		n, err := retry(func() (int, error) { return unix.Readlink(at, target[:]) })
		switch {
		case at == b.root && b.seemsUnmounted():
			return errRootGone
		case errors.Is(err, unix.EINVAL): // at exists, and is not a link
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

// seemsUnmounted reports whether the root had entries and now has none. That is what a
// mount point looks like while its filesystem is unmounted.
func (b *Backend) seemsUnmounted() bool {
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

// explainLink is explain for the case that the longest part of path that exists is a link.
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

// isAbsence reports whether err means that a path does not exist, which includes a path
// through a regular file.
func isAbsence(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// retry repeats a system call while it fails with EINTR, which can happen on network filesystems.
func retry[T any](call func() (T, error)) (T, error) {
	for {
		if result, err := call(); !errors.Is(err, unix.EINTR) {
			return result, err
		}
	}
}
