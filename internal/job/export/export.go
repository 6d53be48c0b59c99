// Package export writes a tree to disk without FUSE.
//
// An export keeps a record of the files that it has written: a folder of logs, one for
// each plan and part, in the format of package record. It follows four rules:
//
//   - A file that already has the right content is kept.
//   - Any other file is replaced or removed only if export wrote it and nobody has
//     changed it since. Otherwise the file is "in the way", which is an error.
//   - A set, which is a folder such as a calculation whose files belong together,
//     never mixes files from different versions of its source.
//   - A command that is repeated leaves nothing that it no longer selects, unless another
//     command asks for that too. It fails until the user has removed such leftovers.
//
// A legacy export is one that has no record, because its release wrote none. Its files
// are recognised by their times and checksum lists instead.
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
	// To is the destination folder, or for Tar the archive. If Stream is set, a Tar export
	// is written there instead.
	To     string
	Stream io.Writer
	Format Format
	// Version is the version of shardfs. Files that another version wrote are compared with
	// the source before they are kept.
	Version string
	// Shape is a digest of the options that decide which files the tree has.
	Shape source.Inputs
	// Command is a digest of the sources' paths and the flags, by which an export recognises
	// its earlier runs.
	Command source.Digest
	// Sources are the paths of the sources, which must not be written into.
	Sources []string
	// Protected are files that the command has read, such as lists of ids. They are never
	// replaced.
	Protected []string
	// Ahead is set if some source is remote. A tar export then reads its next items early,
	// within the memory that this account allows.
	Ahead *ahead.Account
	// Partial says that the sources may lack arrays that were not downloaded.
	Partial bool
	// Checksums asks for a list of SHA-256 sums. If To already has a list that export
	// wrote, that is updated even without this option.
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
	// Unselected is counted only by part 0 of an export into a folder.
	Unselected Unselected
}

type exporter struct {
	Options
	files, folders, bytes, kept, removed, failed atomic.Int64

	bar        *progress.Bar
	part       parallel.Part
	name       record.Name
	release    source.Inputs
	sums       *checksums // nil if no list is written
	log        *logWriter // nil in a dry run and for tar
	known      *ledger
	protected  []fs.FileInfo
	unselected Unselected
	// plannedBatches is /batches, or nil if the tree has none.
	plannedBatches views.Dir
	// listedSums returns the checksums listed in To. It is called only when a legacy file
	// may have to be replaced.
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
	for _, path := range opts.Protected {
		if info, err := os.Stat(path); err == nil {
			e.protected = append(e.protected, info)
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
	return Totals{e.files.Load(), e.folders.Load(), e.bytes.Load(), e.kept.Load(), e.removed.Load(), e.unselected}, err
}

// A fileError affects only one file, so the export can go on with the others. Either the
// file could not be read from the tree, or another file is in its way.
type fileError struct{ error }

func (e fileError) Unwrap() error { return e.error }

// goOnAfter logs a fileError and returns nil, so that the export continues. It returns any
// other error unchanged.
func (e *exporter) goOnAfter(at string, err error) error {
	if _, ok := errors.AsType[fileError](err); ok {
		e.Log.Error("not exported", "path", at, "err", err)
		e.failed.Add(1)
		return nil
	}
	return err
}

// isWhole reports whether no file has failed so far.
func (e *exporter) isWhole() bool { return e.failed.Load() == 0 && e.Log.Err() == nil }

// checkLoss refuses a file that has a [tree.File.Loss], unless the log is lenient.
func (e *exporter) checkLoss(node views.Node) error {
	if file, ok := node.(*tree.File); ok && file.Loss != nil {
		return e.Log.LeaveOut("that value", omission.Unmet(file.Loss))
	}
	return nil
}

// copyFile is [tree.Copy] with read errors marked as a fileError.
func copyFile(w io.Writer, file views.File) error {
	watched := &watchedWriter{w: w}
	err := tree.Copy(watched, file)
	if err != nil && !watched.failed {
		return fileError{err}
	}
	return err
}

// A watchedWriter remembers whether a write has failed, which tells write errors from read
// errors.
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
	if err := cmp.Or(guard.Outside(e.To), destination.NotInExport(e.To)); err != nil || e.Format == Tar {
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
