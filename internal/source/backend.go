// Package source is the only way to the files that shardfs serves from.
//
// A source is what the user names on the command line: one file, or a folder
// with all that is below it. A [Backend] does the four operations on one kind
// of storage: stat, list, open and read. Everything else in shardfs goes through
// a [Path], which adds what all backends need: errors of known types, a limit
// on the operations in flight, counts, and a record of what is stalled.
//
// # Errors
//
// Every error from a Path or a [File] names its location, and matches one of
// these with [errors.Is]:
//
//   - [io/fs.ErrNotExist]: there is no such file. Nothing else means absence.
//   - [ErrNotFetched]: a placeholder stands where the content should be.
//   - [ErrNotRegular]: a folder, pipe or device stands where a file should be.
//   - [ErrTooLarge]: the file is over the limit that its reader has set.
//   - [ErrUnreadable]: the archive that holds the file has it damaged or in an unknown form.
//   - [ErrStale]: the file is no longer the version that was first seen.
//   - [ErrUnavailable]: the storage has failed or refused, and may answer next time.
//   - [ErrClosed]: the owner of the source has closed it.
package source

import (
	"context"
	"time"
)

// A Backend is the storage of one source, and is safe for concurrent use.
//
// A name is a slash-separated path below the source's root, as [io/fs.ValidPath]
// defines it. The name "." is the root itself, which may be a file.
//
// A backend reports absence, and the other conditions that the package comment
// lists, with errors that match those there. It returns any other error as it
// comes, and [Path] turns that into [ErrUnavailable]. Its errors need not name
// the file. Package sourcetest has the suite that every backend must pass.
type Backend interface {
	// Stat describes a file or folder, and follows links.
	Stat(ctx context.Context, name string) (Info, error)
	// List returns the entries of a folder, in any order. It may stop once it has limit
	// of them. Listing a file gives [io/fs.ErrNotExist]. If the folder may have further
	// files that cannot be listed, List returns [ErrUnlisted] along with the entries.
	List(ctx context.Context, name string, limit int) ([]Entry, error)
	// Open returns the current version of a file.
	Open(ctx context.Context, name string) (Object, error)
	// Locate returns the path or URL by which the user knows a name.
	Locate(name string) string
	// CloseIdle closes the descriptors or connections that are not in use. The backend
	// and its objects stay usable.
	CloseIdle()
}

// A Remote is a Backend on a server. It keeps serving the version of the source that it
// saw first. Its latency is high, so readers request many ranges at once.
type Remote interface {
	// Renew returns a backend that will see the current version.
	Renew() Backend
}

// A Suffixer is a Backend that can reach the files beside a source that is one file.
type Suffixer interface {
	// WithSuffix returns the backend of the file whose name is the root's and a suffix.
	WithSuffix(suffix string) Backend
}

// An Object is one version of a file. It needs no closing: the backend closes idle
// descriptors by itself, and opens the file again on demand.
type Object interface {
	Info() Info
	// Read fills ranges that lie within the file, and returns how many bytes it
	// has read. It gives the bytes of this version, or fails with [ErrStale].
	Read(ctx context.Context, ranges []Range) (int, error)
	// CloseIdle says that the object is unlikely to be read again.
	CloseIdle()
}

// An Announcer is an Object on storage that is slow to answer.
type Announcer interface {
	// Announce says that a range will be read soon, and returns at once. If fetching the
	// range fails, only the later read reports the error.
	Announce(ctx context.Context, offset, length int64)
}

// A Forgetter is an Object that caches what it has fetched. Without Forget, one corrupt
// response from a server would stay in the caches for good.
type Forgetter interface {
	// Forget drops a range from the caches, so that the next read fetches it again.
	Forget(offset, length int64)
}

// A Range is a buffer for the bytes of a file from Offset on.
type Range struct {
	Offset int64
	Data   []byte
	// IsAlone is a hint that the bytes around this small range will not be read, so a
	// backend that normally fetches and caches whole pages can fetch just the range.
	IsAlone bool
}

// A Resolver is a Backend in which a file may refer to one outside the source,
// as the config of an experiment may refer to its raw data.
type Resolver interface {
	// Resolve returns a name for a reference that is absolute, or relative to dir.
	Resolve(dir, reference string) string
}

// Info describes a file or a folder.
type Info struct {
	IsDir   bool
	Size    int64
	ModTime time.Time
	// Version is never zero for a file.
	Version Version
	// FolderID is equal for all links to one folder. It is zero where the
	// storage has no links.
	FolderID [2]uint64
}

// SameFolder reports whether two links or names lead to one folder.
func (i Info) SameFolder(other Info) bool {
	return i.FolderID != [2]uint64{} && i.FolderID == other.FolderID
}

// An Entry is a name in a folder.
type Entry struct {
	Name string
	// Info is complete if HasInfo is set. Otherwise only IsDir is valid, and the other
	// fields need a stat.
	Info
	HasInfo bool
	// IsLink marks a symbolic link. A backend sets only this and Name. [Path.List]
	// follows the link, and fills in Info or Err.
	IsLink bool
	// Err is the error that any use of the entry gives. If it is set, the entry could be
	// either a file or a folder.
	Err error
}

// Newest returns the later of two times.
func Newest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
