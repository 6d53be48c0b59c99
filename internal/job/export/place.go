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

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/job/sumlist"
	"github.com/shardfs/shardfs/views"
)

// A product is a file to put in place.
type product struct {
	size    int64 // may be an estimate
	modTime time.Time
	// origin is that of its calculation, and recipe what else its content depends
	// on. Without an origin, only the content can show that a file is current.
	origin, recipe string
	write          func(io.Writer) error
}

func fileProduct(file views.File, origin string) product {
	return product{size: file.Size(), modTime: file.ModTime(), origin: origin, write: func(w io.Writer) error { return copyFile(w, file) }}
}

// summing returns p with a write that also sets sum.
func (p product) summing(sum *sumlist.Sum) product {
	write := p.write
	p.write = func(w io.Writer) error {
		hash := sha256.New()
		err := write(io.MultiWriter(w, hash))
		hash.Sum(sum[:0])
		return err
	}
	return p
}

// pathOf returns where a path of the tree is on disk.
func (e *exporter) pathOf(at string) string { return filepath.Join(e.To, at) }

// place makes the file at a path of the tree hold p.
func (e *exporter) place(at string, p product) error {
	var sum sumlist.Sum
	if e.sums != nil {
		p = p.summing(&sum)
	}
	kept, err := e.keepOrWrite(at, p)
	if err != nil {
		return err
	}
	if e.sums.note(at, &sum); kept {
		e.kept.Add(1)
	} else {
		e.files.Add(1)
		e.bytes.Add(p.size)
	}
	return nil
}

func (e *exporter) keepOrWrite(at string, p product) (kept bool, err error) {
	if e.DryRun {
		return false, nil
	}
	path := e.pathOf(at)
	onDisk, err := os.Lstat(path)
	if err == nil && onDisk.Mode().IsRegular() {
		// A checksum has to come from the source, so then a stamp saves nothing.
		if s, ok := readStamp(path); ok && p.origin != "" && e.sums == nil && s == e.stamp(at, p, onDisk) {
			return true, nil
		}
		if onDisk.Size() == p.size && compareFile(path, p) == nil {
			return true, e.finish(path, at, p)
		}
	}
	opts := atomicfile.Options{Mode: 0o644, Finish: func(temp string) error { return e.finish(temp, at, p) }}
	err = atomicfile.Write(path, opts, p.write)
	_, damaged := errors.AsType[sourceError](err)
	switch {
	case damaged && onDisk != nil:
		err = fmt.Errorf("%w; the file from an earlier export is kept, and may be out of date", err)
	case !damaged && errors.Is(err, fs.ErrNotExist):
		// An export on another node took the temporary file for an abandoned one.
		err = atomicfile.Write(path, opts, p.write)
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

var errDiffers = errors.New("content differs")

// compareFile returns nil if the file at path has exactly the content of p,
// errDiffers if it has not, and any other error if that cannot be told.
func compareFile(path string, p product) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return compareContent(file, p)
}

func compareContent(content io.Reader, p product) error {
	if err := p.write(&comparer{want: content}); err != nil {
		return err
	}
	if _, err := io.ReadFull(content, make([]byte, 1)); !errors.Is(err, io.EOF) {
		return errDiffers
	}
	return nil
}

// A comparer is a writer that fails at the first byte that want does not have.
type comparer struct {
	want io.Reader
	buf  []byte
}

func (c *comparer) Write(data []byte) (int, error) {
	c.buf = slices.Grow(c.buf[:0], len(data))[:len(data)]
	_, err := io.ReadFull(c.want, c.buf)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || err == nil && !bytes.Equal(c.buf, data) {
		err = errDiffers
	}
	if err != nil {
		return 0, err
	}
	return len(data), nil
}

func (e *exporter) makeDir(at string) (existed bool, err error) {
	e.folders.Add(1)
	if e.DryRun || os.Mkdir(e.pathOf(at), 0o755) == nil {
		return false, nil
	}
	return true, os.MkdirAll(e.pathOf(at), 0o755)
}

func (e *exporter) setTime(at string, modTime time.Time) error {
	if e.DryRun {
		return nil
	}
	err := os.Chtimes(e.pathOf(at), time.Time{}, modTime)
	if errors.Is(err, fs.ErrPermission) { // a shared folder that someone else made
		return nil
	}
	return err
}
