package export

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/shardfs/shardfs/internal/base/ahead"
	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/format/sumlist"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

func (e *exporter) exportTar(p *plan.Plan) error {
	e.files.Add(1)
	write := func(w io.Writer) error { return e.writeTar(w, p) }
	switch info, err := os.Stat(e.To); {
	case e.DryRun:
		return write(io.Discard)
	case e.Stream != nil:
		return write(e.Stream)
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; a tar archive goes --to FILE, or --to - for standard output", e.To)
	case err == nil:
		return e.keepArchive(info, write)
	}
	if err := os.MkdirAll(filepath.Dir(e.To), 0o755); err != nil {
		return err
	}
	if _, err := sweep(filepath.Dir(e.To), true); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	err := atomicfile.Write(e.To, atomicfile.Options{Mode: 0o644, Sync: true, KeepExisting: true}, write)
	if errors.Is(err, fs.ErrExist) { // the tasks of a job array are easily given one name
		return e.archiveInTheWay()
	}
	return err
}

// keepArchive succeeds if the archive that is there is the one that write writes.
// It has no record beside it, so nothing else can show that it may be replaced.
func (e *exporter) keepArchive(onDisk fs.FileInfo, write func(io.Writer) error) error {
	err := compareFile(e.To, onDisk, product{size: onDisk.Size(), write: write})
	if errors.Is(err, errDiffers) {
		return e.archiveInTheWay()
	}
	e.files.Store(0)
	e.bytes.Store(0)
	e.kept.Store(1)
	return err
}

func (e *exporter) archiveInTheWay() error {
	return fmt.Errorf("%s is in the way: it has other content, and an archive is never replaced. Remove it, and give each part a file of its own", e.To)
}

// compressors are by the suffix of an archive's name, in lower case.
var compressors = map[string]func(io.Writer) (io.WriteCloser, error){".gz": newGzip, ".tgz": newGzip, ".zst": newZstd, ".tzst": newZstd}

func newGzip(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil }
func newZstd(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) }

var unwritten = strings.Fields(".xz .txz .bz2 .bz .tbz .tbz2 .tb2 .lz .tlz .lzma .lzo .lz4 .z .taz .br .sz .zstd .gzip .bzip2 .zip .7z .rar .sqfs .squashfs")

// CheckName refuses a destination whose suffix promises what the format is not.
func CheckName(to string, format Format) error {
	suffix := strings.ToLower(filepath.Ext(to))
	switch info, err := os.Stat(to); {
	case err == nil && info.IsDir():
	case slices.Contains(unwritten, suffix):
		return fmt.Errorf("export cannot write %s; it writes .tar, .tar.gz and .tar.zst, or with --format tar --to - into a pipe", suffix)
	case format != Tar && (suffix == ".tar" || compressors[suffix] != nil):
		return fmt.Errorf("%s would be a folder; add --format tar", to)
	}
	return nil
}

// compressor returns what compresses an archive as its name asks. A dry run
// reads no content, so it cannot tell how well that compresses.
func (e *exporter) compressor(w io.Writer) (io.WriteCloser, error) {
	if compress := compressors[strings.ToLower(filepath.Ext(e.To))]; compress != nil && !e.DryRun {
		return compress(w)
	}
	return nopCloser{w}, nil
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

// writeTar stops at a file that fails halfway, since a stream cannot take it back.
func (e *exporter) writeTar(to io.Writer, p *plan.Plan) error {
	buffered := bufio.NewWriterSize(to, 256<<10)
	compressed, err := e.compressor(countingWriter{buffered, &e.bytes})
	if err != nil {
		return err
	}
	archive := &tarWriter{Writer: tar.NewWriter(compressed), exporter: e}
	if err := errors.Join(archive.addAll(p), compressed.Close()); err != nil {
		return err
	}
	return buffered.Flush()
}

type tarWriter struct {
	*tar.Writer
	*exporter
	newest time.Time
	lines  []byte // of the record, for a part
}

func (t *tarWriter) addAll(p *plan.Plan) error {
	add := func(item plan.Item, err error) error {
		defer t.bar.Add(1)
		if err != nil {
			return t.add(item.Path, nil, err)
		}
		return tree.Walk(item.Path, item.Node, t.add)
	}
	var err error
	if t.Ahead != nil {
		err = p.EachInTurn(t.fetch, add)
	} else {
		err = p.Each(1, add)
	}
	// GNU tar sets a folder's time as soon as an entry outside it follows, so the
	// folders that are left and entered again come after all that is in them.
	for i := 0; i < len(p.Dirs) && err == nil; i++ {
		err = t.add(p.Dirs[i].Path, p.Dirs[i].Node, nil)
	}
	if err == nil && t.sums != nil {
		var list bytes.Buffer
		if err = writeList(&list, t.sums.byPath); err == nil {
			err = t.add(sumlist.Name(t.part), tree.BytesFile(list.Bytes(), source.TimeOnly(t.newest)), nil)
		}
	}
	if err == nil && (t.part.Count > 1 || !t.isWhole()) {
		err = t.addRecord()
	}
	if err != nil {
		return err
	}
	return t.Close()
}

// addRecord tells the folder that the archive is unpacked in what else it needs.
func (t *tarWriter) addRecord() error {
	text := record.Line{Kind: record.Start}.Append([]byte(record.Header))
	text = append(text, t.lines...)
	if t.isWhole() {
		text = record.Line{Kind: record.Done}.Append(text)
	}
	if err := t.WriteHeader(tarHeader(path.Join(record.Folder, t.name.String()), false, int64(len(text)), t.newest)); err != nil {
		return err
	}
	_, err := t.Write(text)
	return err
}

// fetch reads the start of an item, so that the caches have it when its turn comes.
// That stays booked until the turn is over, and what finds no room is read then.
func (t *tarWriter) fetch(item plan.Item, over <-chan struct{}) {
	const maxFetched = 16 << 20
	var booked int64
	defer func() {
		<-over
		t.Ahead.Give(ahead.Decoded, booked)
	}()
	_ = tree.Walk(item.Path, item.Node, func(_ string, node views.Node, err error) error { // add reports the error
		if file, isFile := node.(views.File); isFile && !t.DryRun {
			if booked+file.Size() > maxFetched || t.Ahead.Take(ahead.Decoded, 1, file.Size()) == 0 {
				return fs.SkipAll
			}
			booked += file.Size()
			return tree.Copy(io.Discard, file)
		}
		return err
	})
}

// add is a [tree.WalkFunc].
func (t *tarWriter) add(at string, node views.Node, err error) error {
	if err != nil {
		return t.goOnAfter(at, fileError{err})
	}
	t.newest = source.Newest(t.newest, node.ModTime())
	file, isFile := node.(views.File)
	if !isFile {
		return t.WriteHeader(tarHeader(at, true, 0, node.ModTime()))
	}
	if err := t.WriteHeader(tarHeader(at, false, file.Size(), node.ModTime())); err != nil {
		return err
	}
	if t.DryRun {
		t.sums.note(at, new(sumlist.Sum))
		t.note(at, record.File{})
		return writeZeros(t, file.Size())
	}
	var sums tally
	if err := t.tallied(fileProduct(file, set{}), &sums).write(t); err != nil {
		return fmt.Errorf("%s: %w", at, err)
	}
	t.sums.note(at, sums.sum())
	t.note(at, record.File{Size: file.Size(), Modified: file.ModTime().Unix(), CRC: sums.crc.Sum32()})
	return nil
}

// note keeps a file's line for the record. A whole archive needs none, so it keeps
// only its first, by which a later export can be seen to make up for a failure.
func (t *tarWriter) note(at string, file record.File) {
	if t.part.Count > 1 || t.lines == nil {
		t.lines = record.Line{Kind: record.Wrote, Path: at, File: file}.Append(t.lines)
	}
}

func tarHeader(at string, isDir bool, size int64, modTime time.Time) *tar.Header {
	if modTime = modTime.Truncate(time.Second); isDir {
		return &tar.Header{Typeflag: tar.TypeDir, Name: at + "/", Mode: 0o755, ModTime: modTime}
	}
	return &tar.Header{Typeflag: tar.TypeReg, Name: at, Mode: 0o644, Size: size, ModTime: modTime}
}

var zeros [4 << 20]byte

func writeZeros(w io.Writer, count int64) (err error) {
	for ; count > 0 && err == nil; count -= int64(len(zeros)) {
		_, err = w.Write(zeros[:min(count, int64(len(zeros)))])
	}
	return err
}

type countingWriter struct {
	w     io.Writer
	count *atomic.Int64
}

func (c countingWriter) Write(data []byte) (int, error) {
	c.count.Add(int64(len(data)))
	return c.w.Write(data)
}
