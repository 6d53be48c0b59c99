package source

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// ErrStale means that a source changed after the tree was built from it.
var ErrStale = errors.New("changed since it was first read; `shardfs refresh` takes the change in")

// ErrIncomplete means that a shard is still being written, or has lost the file
// that is written last.
var ErrIncomplete = errors.New("is incomplete")

// Stale returns ErrStale for the file at path.
func Stale(path string) error { return fmt.Errorf("%s: %w", path, ErrStale) }

// An Identity tells one version of a file from another. It has no device
// number, since that differs between the nodes of a cluster.
type Identity struct {
	Inode    uint64
	Size     int64
	Modified int64 // mtime, in nanoseconds
	Changed  int64 // ctime, in nanoseconds
}

// SameContent reports whether two identities are of the same bytes. Unlike ==
// it overlooks chmod, link and unlink.
func (id Identity) SameContent(other Identity) bool {
	other.Changed = id.Changed
	return id == other
}

// ModTime returns the time of the last write.
func (id Identity) ModTime() time.Time { return time.Unix(0, id.Modified) }

// Info is what [Pool.Stat] tells about a path.
type Info struct {
	Identity
	IsDir bool
}

func infoOf(st *unix.Stat_t) Info {
	return Info{
		Identity: Identity{Inode: st.Ino, Size: st.Size, Modified: st.Mtim.Nano(), Changed: st.Ctim.Nano()},
		IsDir:    st.Mode&unix.S_IFMT == unix.S_IFDIR,
	}
}
