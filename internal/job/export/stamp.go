package export

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/views"
)

// stampAttribute is the extended attribute that says what made a file. It
// saves a rerun from comparing the content, which it does where there is none.
const stampAttribute = "user.shardfs"

// A stamp holds digests, and is small enough to fit in an inode.
type stamp struct{ Path, Sources, Origin, Rest uint64 }

func digest(values ...any) uint64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", values))
	return binary.LittleEndian.Uint64(sum[:])
}

// stamp covers the file as it is on disk too, so that editing it breaks the stamp.
func (e *exporter) stamp(at string, p product, onDisk fs.FileInfo) stamp {
	return stamp{
		Path: digest(at), Sources: digest(e.Sources), Origin: digest(p.origin),
		Rest: digest(e.Version, p.recipe, p.size, p.modTime.UnixNano(), onDisk.Size(), onDisk.ModTime().UnixNano()),
	}
}

func (s stamp) write(path string) {
	if data, err := binary.Append(nil, binary.LittleEndian, s); err == nil {
		_ = unix.Lsetxattr(path, stampAttribute, data, 0) // optional: see stampAttribute
	}
}

func readStamp(path string) (s stamp, ok bool) {
	data := make([]byte, binary.Size(s))
	n, err := unix.Lgetxattr(path, stampAttribute, data)
	if err == nil {
		_, err = binary.Decode(data[:n], binary.LittleEndian, &s)
	}
	return s, err == nil
}

// removeOutdated clears a record's folder of what an export made from another
// version of it, such as a fock_b.npy that a rerun no longer has.
func (e *exporter) removeOutdated(at, origin string, dir views.Dir) error {
	entries, err := os.ReadDir(filepath.Join(e.To, at))
	for k := 0; k < len(entries) && err == nil; k++ {
		lacking := false
		if i, err := dir.Find(entries[k].Name()); err == nil {
			if _, present := dir.Entry(i); present {
				continue
			}
			lacking = true
		}
		err = e.removeIfOutdated(path.Join(at, entries[k].Name()), origin, lacking)
	}
	return err
}

// removeIfOutdated spares a file that the user put or copied there. It also
// spares one from other sources, which may be a copy of these, unless the
// record is known to be lacking it.
func (e *exporter) removeIfOutdated(at, origin string, lacking bool) error {
	path := filepath.Join(e.To, at)
	s, ok := readStamp(path)
	if e.DryRun || !ok || s.Path != digest(at) || s.Origin == digest(origin) || !lacking && s.Sources != digest(e.Sources) {
		return nil
	}
	e.Log.Warn("removing a file that was exported from another version of its calculation", "path", path)
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
