package export

import (
	"archive/tar"
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/job/progress"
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
	// The tasks of a job array are easily given one name for all their archives.
	mine := stamp{Sources: digest(e.Sources), Origin: digest(p.Part.Index), Rest: digest(p.Part.Count)}
	stamped := atomicfile.Options{Mode: 0o644, Finish: func(temp string) error { mine.write(temp); return nil }}
	return atomicfile.Write(e.To, stamped, func(w io.Writer) error {
		if s, ok := readStamp(e.To); ok && s.Sources == mine.Sources && s.Rest == mine.Rest && s != mine {
			return fmt.Errorf("%s holds another part than %v; give each part a file of its own", e.To, p.Part)
		}
		return write(w)
	})
}

// writeTar stops at a file that fails halfway, since a stream cannot take it back.
func (e *exporter) writeTar(to io.Writer, p *plan.Plan, bar *progress.Bar) error {
	buffered := bufio.NewWriterSize(to, 256<<10)
	counted := countingWriter{buffered, e}
	archive := tar.NewWriter(counted)
	add := func(at string, node views.Node, err error) error {
		if err != nil {
			return e.skipDamaged(at, sourceError{err})
		}
		header := &tar.Header{Typeflag: tar.TypeDir, Name: at + "/", Mode: 0o755, ModTime: node.ModTime().Truncate(time.Second)}
		file, isFile := node.(views.File)
		if isFile {
			header.Typeflag, header.Name, header.Mode, header.Size = tar.TypeReg, at, 0o644, file.Size()
		}
		if err := archive.WriteHeader(header); err != nil || !isFile {
			return err
		}
		if e.DryRun {
			return writeZeros(archive, file.Size())
		}
		if err := tree.Copy(archive, file); err != nil {
			return fmt.Errorf("%s: %w", at, err)
		}
		return nil
	}
	for _, dir := range p.Dirs {
		if err := add(dir.Path, dir.Node, nil); err != nil {
			return err
		}
	}
	err := p.Each(1, func(item plan.Item, err error) error {
		defer bar.Add(1)
		if err != nil {
			return add(item.Path, nil, err)
		}
		return tree.Walk(item.Path, item.Node, add)
	})
	if err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

var zeros [4 << 20]byte

func writeZeros(w io.Writer, count int64) (err error) {
	for ; count > 0 && err == nil; count -= int64(len(zeros)) {
		_, err = w.Write(zeros[:min(count, int64(len(zeros)))])
	}
	return err
}

type countingWriter struct {
	w io.Writer
	e *exporter
}

func (c countingWriter) Write(data []byte) (int, error) {
	c.e.bytes.Add(int64(len(data)))
	return c.w.Write(data)
}
