package export

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
)

// A product is a file to put in place.
type product struct {
	size    int64 // may be an estimate
	modTime time.Time
	// origin is that of its record, and recipe what else its content depends
	// on. Without an origin, only the content can show that a file is current.
	origin, recipe string
	write          func(io.Writer) error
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
		if s, ok := readStamp(path); ok && p.origin != "" && s == e.stamp(at, p, onDisk) {
			return true, nil
		}
		if onDisk.Size() == p.size && holds(path, p) {
			return true, e.finish(path, at, p)
		}
	}
	err = atomicfile.Write(path, atomicfile.Options{Mode: 0o644, Finish: func(temp string) error { return e.finish(temp, at, p) }}, p.write)
	if _, damaged := errors.AsType[sourceError](err); damaged && onDisk != nil {
		// What is there came from another version of the source.
		return false, fmt.Errorf("%w; the file from an earlier export is out of date", err)
	}
	return false, err
}

// finish gives a complete file its time and stamp.
func (e *exporter) finish(path, at string, p product) error {
	if err := os.Chtimes(path, time.Time{}, p.modTime); err != nil || p.origin == "" {
		return err
	}
	onDisk, err := os.Lstat(path)
	if err == nil {
		e.stamp(at, p, onDisk).write(path)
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
