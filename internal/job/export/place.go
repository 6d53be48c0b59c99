package export

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/format/sumlist"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// An output is a file that the export has to produce.
type output struct {
	size   int64 // may be an estimate
	inputs source.Inputs
	set    set
	write  func(io.Writer) error
}

func fileOutput(file views.File, in set) output {
	p := output{size: file.Size(), set: in, write: func(w io.Writer) error { return copyFile(w, file) }}
	if made, ok := file.(tree.Made); ok {
		p.inputs = made.Inputs()
	} else {
		p.inputs = source.TimeOnly(file.ModTime()).Unsure()
	}
	return p
}

// digestOf returns the digest of an output's inputs. It includes the version of shardfs,
// since a later one may produce different bytes.
func (e *exporter) digestOf(p output) source.Digest { return p.inputs.And(e.release).Exact() }

// hashes are the running checksums of a file that is being written.
type hashes struct {
	crc hash.Hash32
	sha hash.Hash // nil without checksums
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// withHashes returns p with a write function that also resets and feeds t, and moves the
// progress bar.
func (e *exporter) withHashes(p output, t *hashes) output {
	write := p.write
	p.write = func(w io.Writer) error {
		transfer := e.bar.Transfer(p.size)
		defer transfer.End()
		*t = hashes{crc: crc32.New(castagnoli)}
		if e.sums == nil {
			return write(io.MultiWriter(w, transfer, t.crc))
		}
		t.sha = sha256.New()
		return write(io.MultiWriter(w, transfer, t.crc, t.sha))
	}
	return p
}

func (t *hashes) sum() *sumlist.Sum {
	if t.sha == nil {
		return nil
	}
	return (*sumlist.Sum)(t.sha.Sum(nil))
}

// pathOf returns where a path of the tree is on disk.
func (e *exporter) pathOf(at string) string { return filepath.Join(e.To, at) }

// errRaced means that another process has changed the destination file during the write.
var errRaced = errors.New("changed while it was being exported")

// place makes sure that the file at a path of the tree has the content of p, and counts
// it.
func (e *exporter) place(at string, p output) (err error) {
	var t hashes
	kept := false
	if e.DryRun {
		e.bytes.Add(logLineSize(at))
		e.sums.note(at, new(sumlist.Sum))
	} else {
		p = e.withHashes(p, &t)
		kept, err = e.keepOrWrite(at, p, &t)
		// Try once more after a race. An export on another node may also have removed our
		// temporary file, taking it for abandoned.
		_, isFileError := errors.AsType[fileError](err)
		if errors.Is(err, errRaced) || !isFileError && errors.Is(err, fs.ErrNotExist) {
			kept, err = e.keepOrWrite(at, p, &t)
		}
		if err != nil {
			return err
		}
		e.sums.note(at, t.sum())
	}
	if kept {
		e.kept.Add(1)
	} else {
		e.files.Add(1)
		e.bytes.Add(p.size)
	}
	return nil
}

func (e *exporter) keepOrWrite(at string, p output, t *hashes) (kept bool, err error) {
	onDisk, err := os.Lstat(e.pathOf(at))
	if errors.Is(err, fs.ErrNotExist) {
		return false, e.write(at, p, t, nil)
	}
	if err != nil {
		return false, err
	}
	if !onDisk.Mode().IsRegular() {
		return false, e.inTheWay(at)
	}
	if kept, err := e.keep(at, p, t, onDisk); kept || err != nil {
		return kept, err
	}
	if ours, err := e.isOurs(at, onDisk, p.legacyTime(onDisk)); !ours || err != nil {
		return false, cmp.Or(err, e.inTheWay(at))
	}
	if p.set.removeBatches != nil {
		if err := p.set.removeBatches(); err != nil {
			return false, err
		}
	}
	return false, e.write(at, p, t, onDisk)
}

// keep reports whether the file on disk already has the content of p, and if so makes sure
// that the log has it. If the record shows that neither the file nor its inputs have
// changed, it reads neither.
func (e *exporter) keep(at string, p output, t *hashes, onDisk fs.FileInfo) (bool, error) {
	want := e.describe(p, onDisk, 0)
	isCurrent := func(f fact) bool { return f.describes(onDisk) && f.Inputs == want.Inputs }
	isLogged := slices.ContainsFunc(e.known.own.about(at), func(f fact) bool { return isCurrent(f) && f.Version == want.Version })
	if e.sums == nil { // with checksums, the source has to be read in any case
		if isLogged {
			return true, nil
		}
		known, err := e.known.about(at)
		if err != nil {
			return false, err
		}
		if i := slices.IndexFunc(known, isCurrent); i >= 0 {
			return true, e.logKept(at, p, known[i].CRC, onDisk)
		}
	}
	switch err := compareFile(e.pathOf(at), onDisk, p); {
	case errors.Is(err, errDiffers):
		return false, nil
	case err != nil || isLogged:
		return err == nil, err
	}
	return true, e.logKept(at, p, t.crc.Sum32(), onDisk)
}

func (e *exporter) describe(p output, onDisk fs.FileInfo, crc uint32) record.File {
	return record.File{
		Size: onDisk.Size(), Modified: onDisk.ModTime().Unix(), Inode: inodeOf(onDisk),
		Inputs: e.digestOf(p), Version: p.set.version, Set: p.set.id, CRC: crc,
	}
}

func (e *exporter) logKept(at string, p output, crc uint32, onDisk fs.FileInfo) (err error) {
	if onDisk.ModTime().Unix() != p.inputs.ModTime().Unix() {
		if onDisk, err = setFileTime(e.pathOf(at), p.inputs.ModTime()); err != nil {
			return err
		}
	}
	if err := e.log.add(record.Line{Kind: record.Wrote, Path: at, File: e.describe(p, onDisk, crc)}); err != nil {
		return err
	}
	return e.log.placed(onDisk)
}

func setFileTime(path string, modTime time.Time) (fs.FileInfo, error) {
	if err := os.Chtimes(path, time.Time{}, modTime); err != nil {
		return nil, err
	}
	return os.Lstat(path)
}

// write writes p atomically and logs it. before describes the file that it replaces, or is
// nil if there is none.
func (e *exporter) write(at string, p output, t *hashes, before fs.FileInfo) error {
	path := e.pathOf(at)
	err := atomicfile.Write(path, atomicfile.Options{Mode: 0o644, Finish: func(temp string) error {
		written, err := setFileTime(temp, p.inputs.ModTime())
		if err != nil {
			return err
		}
		if now, _ := os.Lstat(path); (now == nil) != (before == nil) || now != nil && changeTime(now) != changeTime(before) {
			return fmt.Errorf("%s: %w", path, errRaced)
		}
		return e.log.add(record.Line{Kind: record.Wrote, Path: at, File: e.describe(p, written, t.crc.Sum32())})
	}}, p.write)
	if err != nil {
		return err
	}
	onDisk, err := os.Lstat(path)
	if err != nil {
		return err
	}
	return e.log.placed(onDisk)
}

var errDiffers = errors.New("content differs")

// compareFile returns nil if the file at path has exactly the content of p,
// errDiffers if it has not, and any other error if that cannot be told.
func compareFile(path string, onDisk fs.FileInfo, p output) error {
	if p.size != onDisk.Size() && p.size < zip64Size {
		return errDiffers
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := p.write(&comparer{want: file}); err != nil {
		return err
	}
	if _, err := io.ReadFull(file, make([]byte, 1)); !errors.Is(err, io.EOF) {
		return errDiffers
	}
	return nil
}

// A comparer is a writer that fails as soon as its data differs from what it reads from
// want.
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
