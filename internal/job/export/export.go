// Package export writes a tree to disk without FUSE.
package export

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/job/progress"
	"github.com/shardfs/shardfs/internal/source/local"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// A Format is the form that an export takes.
type Format string

// The formats.
const (
	Files Format = "files" // the tree as it is
	NPZ   Format = "npz"   // each calculation as one file
	Tar   Format = "tar"   // all as one stream
)

// Options say where an export goes, and how.
type Options struct {
	// To is a folder, or for Tar a file. Under Tar, Stream replaces it if set.
	To     string
	Stream io.Writer
	Format Format
	// Version is that of the program. Files of another are not taken on trust.
	Version string
	// Sources must not be written into.
	Sources []string
	// Remote says that some source is slow to answer, and so worth reading ahead of.
	Remote bool
	// Partial says that the sources may lack arrays that were not downloaded.
	Partial bool
	// Checksums asks for a list of them. One that is in To is kept up in any case.
	Checksums bool
	DryRun    bool
	// Log gets what cannot be read, which the export goes on without.
	Log *slog.Logger
}

// Totals say what an export did, or would do.
type Totals struct {
	// Files and Bytes count what was written.
	Files, Folders, Bytes int64
	// Kept is how many files were there already.
	Kept int64
}

type exporter struct {
	Options
	files, folders, bytes, kept, failed atomic.Int64

	part       plan.Part
	sums       *checksums // nil if no list is written
	shardSizes sync.Map   // *omol.Shard to a function that returns its size
	// unchecked counts the earlier files that could not be compared with the source.
	unchecked      atomic.Int64
	firstUnchecked atomic.Pointer[string]
}

// ErrIncomplete means that an export has run to its end, but lacks what it could not read.
var ErrIncomplete = errors.New("the export is incomplete")

// Run exports the items of a plan.
func Run(p *plan.Plan, opts Options) (Totals, error) {
	e := &exporter{Options: opts, part: p.Part}
	if opts.Checksums {
		e.sums = newChecksums()
	}
	err := e.refuseSources(p)
	if err == nil {
		bar := progress.New("exporting", int64(p.Len()))
		if opts.DryRun {
			p, err = e.countCalculations(p, bar)
		}
		if err == nil && opts.Format == Tar {
			err = e.exportTar(p, bar)
		} else if err == nil {
			err = e.exportTree(p, bar)
		}
		bar.Finish()
	}
	if first := e.firstUnchecked.Load(); first != nil {
		e.Log.Warn("kept earlier files that may be from another version of their calculation, since this export cannot compare them; export them again to be sure",
			"count", e.unchecked.Load(), "example", e.pathOf(*first))
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		err = fmt.Errorf("the disk or quota is full: %w\nFinished files are whole. Make room and run the same command again; --dry-run shows the need", err)
	}
	if n := e.failed.Load(); err == nil && n > 0 {
		err = fmt.Errorf("%w: %d of its files or folders could not be read", ErrIncomplete, n)
	}
	return Totals{e.files.Load(), e.folders.Load(), e.bytes.Load(), e.kept.Load()}, err
}

// A sourceError is a failure to read the tree, as opposed to one to write it.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// skipDamaged logs a sourceError, and returns any other.
func (e *exporter) skipDamaged(at string, err error) error {
	if _, ok := errors.AsType[sourceError](err); ok {
		e.Log.Error("not exported", "path", at, "err", err)
		e.failed.Add(1)
		return nil
	}
	return err
}

// copyFile is [tree.Copy] with read errors marked as a sourceError.
func copyFile(w io.Writer, file views.File) error {
	watched := &watchedWriter{w: w}
	err := tree.Copy(watched, file)
	if err != nil && !watched.failed {
		return sourceError{err}
	}
	return err
}

type watchedWriter struct {
	w      io.Writer
	failed bool
}

func (w *watchedWriter) Write(data []byte) (int, error) {
	n, err := w.w.Write(data)
	w.failed = w.failed || err != nil
	return n, err
}

// refuseSources fails if the export would write into a source. That happens
// also where a source lies inside the destination, at a path of the tree.
func (e *exporter) refuseSources(p *plan.Plan) error {
	if e.Stream != nil || e.To == "" {
		return nil
	}
	targets := []string{e.To}
	for i := 0; i < len(p.Dirs) && e.Format != Tar; i++ {
		targets = append(targets, filepath.Join(e.To, p.Dirs[i].Path))
	}
	for _, src := range e.Sources {
		for _, target := range targets {
			if local.Contains(src, target) {
				return fmt.Errorf("%s is inside the source %s, and sources are never written to", target, src)
			}
			// Folders beside a shard would become part of its dataset.
			if parent := filepath.Dir(src); target != e.To && local.Contains(parent, target) && local.Contains(target, parent) {
				return fmt.Errorf("%s is the folder of the source %s, and sources are never written to", target, src)
			}
		}
	}
	return nil
}
