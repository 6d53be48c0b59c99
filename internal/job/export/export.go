// Package export writes a tree to disk without FUSE.
//
// An export keeps a record of the files that it has written, and follows three rules:
//
//   - A file that has the right content is kept.
//   - Any other is replaced or removed only if export has written it, and it has
//     not changed since. Otherwise it is in the way, which is an error.
//   - A set, such as a calculation, keeps no file of another version.
package export

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/shardfs/shardfs/internal/base/ahead"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/format/sumlist"
	"github.com/shardfs/shardfs/internal/job/destination"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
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
	// Shape is of the options that decide which files the tree has.
	Shape source.Inputs
	// Sources are the places that must not be written into.
	Sources []string
	// Spared are files that the command has read, and that are never replaced.
	Spared []string
	// Ahead is set if some source is slow to answer. An archive's next items are then
	// read early, as far as it has room.
	Ahead *ahead.Account
	// Partial says that the sources may lack arrays that were not downloaded.
	Partial bool
	// Checksums asks for a list of them. One that is in To is kept up in any case.
	Checksums bool
	DryRun    bool
	// Log gets each file that cannot be read or is in the way. The export goes on
	// with the rest, and does not count as finished.
	Log *omission.Log
}

// Totals say what an export did, or would do.
type Totals struct {
	// Files and Bytes count what was written.
	Files, Folders, Bytes int64
	// Kept is how many files were there already, and Removed how many were outdated.
	Kept, Removed int64
}

type exporter struct {
	Options
	files, folders, bytes, kept, removed, failed atomic.Int64

	bar     *progress.Bar
	part    parallel.Part
	name    record.Name
	release source.Inputs
	sums    *checksums // nil if no list is written
	log     *logWriter // nil in a dry run and for tar
	known   *ledger
	spared  []fs.FileInfo
	// listedSums are read only if a file of an earlier release is to be replaced.
	listedSums func() (map[uint64]sumlist.Sum, error)
}

// ErrIncomplete means that an export has run to its end, but lacks some files.
var ErrIncomplete = errors.New("the export is incomplete")

// Run exports the items of a plan.
func Run(p *plan.Plan, opts Options) (Totals, error) {
	e := &exporter{Options: opts, part: p.Part, release: source.Shape(opts.Version)}
	e.listedSums = sync.OnceValues(e.readListedSums)
	if opts.Checksums {
		e.sums = newChecksums()
	}
	e.name = record.Name{Plan: p.Inputs.And(opts.Shape, source.Shape(opts.Format)).Portable(), Part: p.Part.Index, Parts: p.Part.Count}
	for _, path := range opts.Spared {
		if info, err := os.Stat(path); err == nil {
			e.spared = append(e.spared, info)
		}
	}
	err := e.refuseStores(p)
	if err == nil {
		label := "exporting"
		if opts.DryRun {
			label = "measuring"
		}
		e.bar = progress.New(label, "items", int64(p.Len()))
		if opts.DryRun {
			p, err = e.countCalculations(p)
		}
		if err == nil && opts.Format == Tar {
			err = e.exportTar(p)
		} else if err == nil {
			err = e.exportTree(p)
		}
		e.bar.Finish()
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		err = fmt.Errorf("the disk or quota is full: %w\nFinished files are whole. Make room and run the same command again; --dry-run shows the need", err)
	}
	if n := e.failed.Load(); err == nil && n > 0 {
		err = fmt.Errorf("%w: %d of its files or folders could not be read, or were in the way", ErrIncomplete, n)
	}
	return Totals{e.files.Load(), e.folders.Load(), e.bytes.Load(), e.kept.Load(), e.removed.Load()}, err
}

// A fileError costs one file, so the export can go on with the others. It is a
// failure to read the tree, or a file that is in the way.
type fileError struct{ error }

func (e fileError) Unwrap() error { return e.error }

// goOnAfter logs a fileError, and returns any other.
func (e *exporter) goOnAfter(at string, err error) error {
	if _, ok := errors.AsType[fileError](err); ok {
		e.Log.Error("not exported", "path", at, "err", err)
		e.failed.Add(1)
		return nil
	}
	return err
}

// isWhole reports whether the export has all of its part so far.
func (e *exporter) isWhole() bool { return e.failed.Load() == 0 && e.Log.Err() == nil }

// copyFile is [tree.Copy] with read errors marked as a fileError.
func copyFile(w io.Writer, file views.File) error {
	watched := &watchedWriter{w: w}
	err := tree.Copy(watched, file)
	if err != nil && !watched.failed {
		return fileError{err}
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

// refuseStores fails if the export would write into a source or another store.
func (e *exporter) refuseStores(p *plan.Plan) error {
	if e.Stream != nil || e.To == "" {
		return nil
	}
	guard := destination.NewGuard(e.Sources...)
	if err := guard.Outside(e.To); err != nil || e.Format == Tar {
		return err
	}
	for _, tier := range calc.Tiers {
		if err := guard.Outside(e.pathOf(tier)); err != nil {
			return err
		}
	}
	for _, dir := range p.Dirs {
		if err := cmp.Or(guard.Outside(e.pathOf(dir.Path)), destination.NotBesideShards(e.pathOf(dir.Path))); err != nil {
			return err
		}
		if dir.Path == "acts" && !e.hasRecord() && destination.HoldsActivations(e.pathOf(dir.Path)) {
			return destination.InStore(e.To, e.pathOf(dir.Path))
		}
	}
	return nil
}

func (e *exporter) hasRecord() bool {
	_, err := os.Stat(e.pathOf(record.Folder))
	return err == nil
}
