package export

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A product is a file to put in place.
type product struct {
	size    int64 // may be an estimate
	modTime time.Time
	origin  string // of its record, if it belongs to one
	write   func(io.Writer) error
}

// stampAttribute is the extended attribute that says what made a file. It
// saves a rerun from comparing the content, which it does where there is none.
const stampAttribute = "user.shardfs"

// A stamp is a digest of a file's origin, then one of all else that it depends on.
type stamp [2 * digestSize]byte

const digestSize = 12

func digest(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return sum[:digestSize]
}

// stamp covers the file as it is on disk too, so that editing it breaks the stamp.
func (e *exporter) stamp(at string, p product, onDisk fs.FileInfo) stamp {
	rest := fmt.Sprintf("%q %q %d %d %d %d", e.Recipe, at, p.size, p.modTime.UnixNano(), onDisk.Size(), onDisk.ModTime().UnixNano())
	return stamp(slices.Concat(digest(p.origin), digest(rest)))
}

func readStamp(path string) (s stamp, ok bool) {
	n, err := unix.Lgetxattr(path, stampAttribute, s[:])
	return s, err == nil && n == len(s)
}

// place makes the file at a path of the tree hold p.
func (e *exporter) place(at string, p product) error {
	kept, err := e.placeAt(filepath.Join(e.To, at), at, p)
	if err != nil {
		return err
	}
	e.files.Add(1)
	e.bytes.Add(p.size)
	if kept {
		e.kept.Add(1)
	}
	return nil
}

func (e *exporter) placeAt(path, at string, p product) (kept bool, err error) {
	if e.DryRun {
		return false, nil
	}
	onDisk, err := os.Lstat(path)
	if err == nil && onDisk.Mode().IsRegular() {
		if s, ok := readStamp(path); ok && s == e.stamp(at, p, onDisk) {
			return true, nil
		}
		if onDisk.Size() == p.size && holds(path, p) {
			return true, e.finish(path, at, p)
		}
	}
	err = replace(path, p.write, func(temp string) error { return e.finish(temp, at, p) })
	if _, damaged := errors.AsType[sourceError](err); damaged && onDisk != nil {
		// What is there came from another version of the source.
		return false, fmt.Errorf("%w; the file from an earlier export is out of date", err)
	}
	return false, err
}

// finish gives a complete file its time and stamp.
func (e *exporter) finish(path, at string, p product) error {
	if err := os.Chtimes(path, time.Time{}, p.modTime); err != nil {
		return err
	}
	onDisk, err := os.Lstat(path)
	if err == nil {
		s := e.stamp(at, p, onDisk)
		_ = unix.Lsetxattr(path, stampAttribute, s[:], 0) // optional: see stampAttribute
	}
	return err
}

// replace writes a file beside path and renames it, so that path is always
// whole. The temporary name is fixed, so a rerun clears what a kill left.
func replace(path string, write func(io.Writer) error, finish func(temp string) error) error {
	temp := filepath.Join(filepath.Dir(path), fmt.Sprintf(".shardfs-%x.part", digest(filepath.Base(path))))
	create := func() (*os.File, error) { return os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) }
	file, err := create()
	if errors.Is(err, fs.ErrExist) && os.Remove(temp) == nil {
		file, err = create()
	}
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Close()); err == nil {
		err = finish(temp)
	}
	if err == nil {
		return os.Rename(temp, path)
	}
	_ = os.Remove(temp) // the first error is the one to report
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == temp {
		failure.Path = path
	}
	return err
}

// holds reports whether the file at path has exactly the content of p.
func holds(path string, p product) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	if p.write(&comparer{want: file}) != nil {
		return false
	}
	_, err = file.Read(make([]byte, 1))
	return errors.Is(err, io.EOF)
}

// A comparer is a writer that fails at the first byte that want does not have.
type comparer struct {
	want io.Reader
	buf  []byte
}

var errDiffers = errors.New("content differs")

func (c *comparer) Write(data []byte) (int, error) {
	c.buf = slices.Grow(c.buf[:0], len(data))[:len(data)]
	if _, err := io.ReadFull(c.want, c.buf); err != nil || !bytes.Equal(c.buf, data) {
		return 0, errDiffers
	}
	return len(data), nil
}

// removeOutdated removes the files in a record's folder that an export made
// from an older version of it, such as a fock_b.npy that a rerun no longer has.
func (e *exporter) removeOutdated(at, origin string, since time.Time) error {
	dir := filepath.Join(e.To, at)
	entries, err := os.ReadDir(dir)
	for i := 0; i < len(entries) && err == nil; i++ {
		path := filepath.Join(dir, entries[i].Name())
		if s, ok := readStamp(path); ok && !bytes.HasPrefix(s[:], digest(origin)) {
			var info fs.FileInfo
			if info, err = entries[i].Info(); err == nil && info.ModTime().Before(since) {
				err = os.Remove(path)
			}
		}
	}
	return err
}

func (e *exporter) makeDir(at string) (existed bool, err error) {
	e.folders.Add(1)
	if e.DryRun {
		return false, nil
	}
	path := filepath.Join(e.To, at)
	if os.Mkdir(path, 0o755) == nil {
		return false, nil
	}
	return true, os.MkdirAll(path, 0o755)
}

func (e *exporter) setTime(at string, modTime time.Time) error {
	if e.DryRun {
		return nil
	}
	err := os.Chtimes(filepath.Join(e.To, at), time.Time{}, modTime)
	if errors.Is(err, fs.ErrPermission) { // a shared folder that someone else made
		return nil
	}
	return err
}
