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
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/job/progress"
	"github.com/shardfs/shardfs/internal/job/sumlist"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

func (e *exporter) exportTar(p *plan.Plan, bar *progress.Bar) error {
	e.files.Add(1)
	write := func(w io.Writer) error { return e.writeTar(w, p, bar) }
	switch info, err := os.Stat(e.To); {
	case e.DryRun:
		return write(io.Discard)
	case e.Stream != nil:
		return write(e.Stream)
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; a tar archive goes --to FILE, or --to - for standard output", e.To)
	}
	if err := os.MkdirAll(filepath.Dir(e.To), 0o755); err != nil {
		return err
	}
	if _, err := sweep(filepath.Dir(e.To), true); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// The tasks of a job array are easily given one name for all their archives.
	mine := stamp{Sources: digest(e.Sources), Origin: digest(p.Part.Index), Recipe: digest(p.Part.Count), Version: stampVersion}
	stamped := atomicfile.Options{Mode: 0o644, Finish: func(temp string) error { mine.write(temp); return nil }}
	return atomicfile.Write(e.To, stamped, func(w io.Writer) error {
		if s, ok := readStamp(e.To); ok && s.Sources == mine.Sources && s.Recipe == mine.Recipe && s.Origin != mine.Origin {
			return fmt.Errorf("%s holds another part than %v; give each part a file of its own", e.To, p.Part)
		}
		return write(w)
	})
}

// compressor returns what compresses an archive as its name asks. A dry run
// reads no content, so it cannot tell how well that compresses.
func (e *exporter) compressor(w io.Writer) (io.WriteCloser, error) {
	switch extension := filepath.Ext(e.To); {
	case e.DryRun:
	case extension == ".gz", extension == ".tgz":
		return gzip.NewWriter(w), nil
	case extension == ".zst", extension == ".tzst":
		return zstd.NewWriter(w)
	}
	return nopCloser{w}, nil
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

// writeTar stops at a file that fails halfway, since a stream cannot take it back.
func (e *exporter) writeTar(to io.Writer, p *plan.Plan, bar *progress.Bar) error {
	buffered := bufio.NewWriterSize(to, 256<<10)
	compressed, err := e.compressor(countingWriter{buffered, &e.bytes})
	if err != nil {
		return err
	}
	archive := &tarWriter{Writer: tar.NewWriter(compressed), exporter: e}
	if err := errors.Join(archive.addAll(p, bar), compressed.Close()); err != nil {
		return err
	}
	return buffered.Flush()
}

type tarWriter struct {
	*tar.Writer
	*exporter
	newest time.Time
}

func (t *tarWriter) addAll(p *plan.Plan, bar *progress.Bar) error {
	for _, dir := range p.Dirs {
		if err := t.add(dir.Path, dir.Node, nil); err != nil {
			return err
		}
	}
	add := func(item plan.Item, err error) error {
		defer bar.Add(1)
		if err != nil {
			return t.add(item.Path, nil, err)
		}
		return tree.Walk(item.Path, item.Node, t.add)
	}
	var err error
	if t.Remote {
		err = p.EachInTurn(t.fetch, add)
	} else {
		err = p.Each(1, add)
	}
	if err == nil && t.sums != nil {
		var list bytes.Buffer
		if err = writeList(&list, t.sums.byPath); err == nil {
			err = t.add(sumlist.Name(t.part), tree.BytesFile(list.Bytes(), t.newest), nil)
		}
	}
	if err != nil {
		return err
	}
	return t.Close()
}

// fetch reads the start of an item, so that the caches have it when its turn comes.
func (t *tarWriter) fetch(item plan.Item) {
	left := int64(16 << 20)
	_ = tree.Walk(item.Path, item.Node, func(_ string, node views.Node, err error) error { // add reports the error
		if file, isFile := node.(views.File); isFile && !t.DryRun {
			if left -= file.Size(); left < 0 {
				return fs.SkipAll
			}
			return tree.Copy(io.Discard, file)
		}
		return err
	})
}

// add is a [tree.WalkFunc].
func (t *tarWriter) add(at string, node views.Node, err error) error {
	if err != nil {
		return t.skipDamaged(at, sourceError{err})
	}
	t.newest = source.Newest(t.newest, node.ModTime())
	file, isFile := node.(views.File)
	if !isFile {
		return t.WriteHeader(tarHeader(at, true, 0, node.ModTime()))
	}
	if err := t.WriteHeader(tarHeader(at, false, file.Size(), node.ModTime())); err != nil {
		return err
	}
	content := fileProduct(file, "")
	if t.sums != nil {
		sum := new(sumlist.Sum)
		content = content.summing(sum)
		t.sums.note(at, sum)
	}
	if t.DryRun {
		return writeZeros(t, file.Size())
	}
	if err := content.write(t); err != nil {
		return fmt.Errorf("%s: %w", at, err)
	}
	return nil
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
