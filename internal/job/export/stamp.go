package export

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"
)

// stampAttribute is the extended attribute that says what made a file. It
// saves a rerun from comparing the content, which it does where there is none.
const stampAttribute = "user.shardfs"

// A stamp holds digests, and is small enough to fit in an inode. It is stored as
// its fields in order, little-endian.
//
// Version 1 has only the first four fields. Its Origin covers an inode number, so
// it never equals that of a later version, and the file's content has to decide.
type stamp struct {
	Path    uint64 // in the tree, which tells an exported file from the user's copy of one
	Sources uint64 // their paths
	Origin  uint64 // the calculation and the version of its shard
	Recipe  uint64 // all else that the content depends on
	OnDisk  uint64 // the file's size and time, which an edit changes
	Version uint8
}

const (
	stampVersion = 2
	version1Size = 4 * 8
)

func digest(values ...any) uint64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", values))
	return binary.LittleEndian.Uint64(sum[:])
}

func (e *exporter) stamp(at string, p product, onDisk fs.FileInfo) stamp {
	return stamp{
		Path: digest(at), Sources: digest(e.Sources), Origin: digest(p.origin),
		Recipe: digest(e.Version, p.recipe, p.size, p.modTime.UnixNano()),
		OnDisk: digestOnDisk(onDisk), Version: stampVersion,
	}
}

func digestOnDisk(info fs.FileInfo) uint64 { return digest(info.Size(), info.ModTime().UnixNano()) }

// edited reports whether the file is known to have changed since it was stamped.
func (s stamp) edited(onDisk fs.FileInfo) bool {
	return s.Version > 1 && s.OnDisk != digestOnDisk(onDisk)
}

func (s stamp) write(path string) {
	if data, err := binary.Append(nil, binary.LittleEndian, s); err == nil {
		_ = unix.Lsetxattr(path, stampAttribute, data, 0) // optional: see stampAttribute
	}
}

// readStamp takes a stamp of a later version for none, which is always safe.
func readStamp(path string) (s stamp, ok bool) {
	data := make([]byte, binary.Size(s))
	n, err := unix.Lgetxattr(path, stampAttribute, data)
	if err == nil {
		_, err = binary.Decode(data, binary.LittleEndian, &s)
	}
	if err == nil && n == version1Size {
		s.Version = 1
		return s, true
	}
	return s, err == nil && s.Version == stampVersion
}
