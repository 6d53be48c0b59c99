package fs

import (
	"errors"
	"log/slog"
	"path"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree/readahead"
	"github.com/shardfs/shardfs/views"
)

// errRetired is the answer to a node id from before a swap. It is routine: the
// kernel looks the path up again.
var errRetired = errors.New("the node is not in the current tree")

const estale = fuse.Status(syscall.ESTALE)

// errno is the one place where an error becomes an errno. A source's own errno
// is never passed on, or a lost chunk file would look like a name that is not in
// the tree. dir and name are for the log, and dir may be nil.
func (r *rawFS) errno(err error, dir *slot, name string) fuse.Status {
	switch {
	case err == nil:
		return fuse.OK
	case errors.Is(err, readahead.ErrCancelled):
		return fuse.EINTR
	case errors.Is(err, errRetired):
		return estale
	case errors.Is(err, views.ErrNotFound):
		return fuse.ENOENT
	}
	status, label := fuse.EIO, "EIO"
	if errors.Is(err, source.ErrStale) {
		status, label = estale, "ESTALE"
	}
	if dir != nil {
		name = path.Join(dir.path(), name)
	}
	r.failures.Add(1)
	r.opts.Log.Error(err.Error(), slog.Group("request", "path", name, "errno", label))
	return status
}
