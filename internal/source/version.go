package source

import (
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// A Version tells one content of a file from another. The zero Version stands
// for a file that is absent. Compare versions with [Version.Check], not with ==.
type Version struct {
	// content changes with any write: it is the size and the time, or a hash of a tag.
	content [2]int64
	inode   int64
	changed int64 // the ctime, in nanoseconds
}

// TagVersion returns the version that storage identifies by a tag, such as an
// ETag or a checksum.
func TagVersion(tag string) Version {
	sum := sha256.Sum256([]byte(tag))
	return Version{content: [2]int64{int64(binary.LittleEndian.Uint64(sum[:])), int64(binary.LittleEndian.Uint64(sum[8:]))}}
}

// ChangedAt adds to a [TagVersion] the time at which the file was uploaded.
func (v Version) ChangedAt(t time.Time) Version {
	v.changed = t.UnixNano()
	return v
}

// FileVersion returns the version of a POSIX file. The device number is no part
// of it, because that differs between the nodes of a cluster.
func FileVersion(size int64, modified, changed time.Time, inode uint64) Version {
	return Version{content: [2]int64{size + 1, modified.UnixNano()}, inode: int64(inode), changed: changed.UnixNano()}
}

// IsZero reports whether the version is that of an absent file.
func (v Version) IsZero() bool { return v == Version{} }

// Check returns [ErrStale] unless found is the same content as v. It is the one place
// that decides whether a file has changed.
//
// The size and the time must be equal, and so must either the inode number or the ctime.
// A file that replaces another differs in both, even if it was given the same time. One
// difference alone is harmless: sshfs can give a file a new inode number, and chmod or a
// new hard link changes the ctime.
func (v Version) Check(found Version) error {
	if v.content != found.content || v.inode != found.inode && v.changed != found.changed {
		return ErrStale
	}
	return nil
}

// changedAfter reports whether the ctime or upload time is later than t. Unlike the
// modification time, a user cannot set those.
func (v Version) changedAfter(t time.Time) bool { return v.changed > t.UnixNano() }

// AppendBinary implements [encoding.BinaryAppender].
func (v Version) AppendBinary(data []byte) ([]byte, error) {
	return binary.Append(data, binary.LittleEndian, [4]int64{v.content[0], v.content[1], v.inode, v.changed})
}
