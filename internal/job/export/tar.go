package export

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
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

// keepArchive succeeds if the existing archive has exactly the bytes that write produces.
// An archive has no record that could show who wrote it, so it is never replaced.
func (e *exporter) keepArchive(onDisk fs.FileInfo, write func(io.Writer) error) error {
	err := compareFile(e.To, onDisk, output{size: onDisk.Size(), write: write})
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

// unsupportedSuffixes are those of compressed files and archives that export cannot write.
var unsupportedSuffixes = strings.Fields(".xz .txz .bz2 .bz .tbz .tbz2 .tb2 .lz .tlz .lzma .lzo .lz4 .z .taz .br .sz .zstd .gzip .bzip2 .zip .7z .rar .sqfs .squashfs")

// CheckName refuses a destination whose suffix does not match what would be written there,
// such as a folder named out.tar.
func CheckName(to string, format Format) error {
	suffix := strings.ToLower(filepath.Ext(to))
	switch info, err := os.Stat(to); {
	case err == nil && info.IsDir():
	case slices.Contains(unsupportedSuffixes, suffix):
		return fmt.Errorf("export cannot write %s; it writes .tar, .tar.gz and .tar.zst, or with --format tar --to - into a pipe", suffix)
	case format != Tar && (suffix == ".tar" || compressors[suffix] != nil):
		return fmt.Errorf("%s would be a folder; add --format tar", to)
	}
	return nil
}

// compressor wraps w in the compression that the archive's name asks for. A dry run does
// not compress, since it reads no content.
func (e *exporter) compressor(w io.Writer) (io.WriteCloser, error) {
	if compress := compressors[strings.ToLower(filepath.Ext(e.To))]; compress != nil && !e.DryRun {
		return compress(w)
	}
	return nopCloser{w}, nil
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

// writeTar writes the archive. It stops if a file fails halfway, since bytes cannot be
// taken back out of a stream.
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
	lines  []byte // the lines for the log that addRecord writes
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
		err = p.EachInOrder(t.fetch, add)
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

// addRecord adds a log to an archive that is one of several parts, or is incomplete. Once
// the archive is unpacked, the log shows whether anything is missing.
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

// fetch reads the first files of an item ahead of time, so that they are cached when the
// item is written. Their bytes stay reserved in t.Ahead until done is closed. It stops at
// the first file for which there is no room.
func (t *tarWriter) fetch(item plan.Item, done <-chan struct{}) {
	const maxFetched = 16 << 20
	var reserved int64
	defer func() {
		<-done
		t.Ahead.Give(ahead.Decoded, reserved)
	}()
	_ = tree.Walk(item.Path, item.Node, func(_ string, node views.Node, err error) error { // add reports the error
		if file, isFile := node.(views.File); isFile && !t.DryRun {
			if reserved+file.Size() > maxFetched || t.Ahead.Take(ahead.Decoded, 1, file.Size()) == 0 {
				return fs.SkipAll
			}
			reserved += file.Size()
			return tree.Copy(io.Discard, file)
		}
		return err
	})
}

// add is a [tree.WalkFunc].
func (t *tarWriter) add(at string, node views.Node, err error) error {
	if err := cmp.Or(err, t.checkLoss(node)); err != nil {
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
	var sums hashes
	if err := t.withHashes(fileOutput(file, set{}), &sums).write(t); err != nil {
		return fmt.Errorf("%s: %w", at, err)
	}
	t.sums.note(at, sums.sum())
	t.note(at, record.File{Size: file.Size(), Modified: file.ModTime().Unix(), CRC: sums.crc.Sum32()})
	return nil
}

// note saves a file's line for the log. An archive of a single part gets a log only if it
// is incomplete, and then needs only the first line, by which a later export is recognised
// as having completed it.
func (t *tarWriter) note(at string, file record.File) {
	if t.part.Count > 1 || t.lines == nil {
		t.lines = record.Line{Kind: record.Wrote, Path: at, File: file}.Append(t.lines)
	}
}

func tarHeader(at string, isDir bool, size int64, modTime time.Time) *tar.Header {
	modTime = modTime.Truncate(time.Second)
	if isDir {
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
