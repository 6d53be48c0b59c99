// Package shardfs opens packed scientific data as a tree of ordinary files, inside a Go
// program and without FUSE. Start with [Open], which returns an [io/fs.FS].
//
// A source is a file, folder or URL that holds such data. It may hold electronic-structure
// calculations (an OMol25 or packed store, QH9, nablaDFT, OMol_CSH, or a folder of .npz
// files), a cache of language-model activations, a Zarr or HDF5 hierarchy, an scGPT
// feature cache or a Perturb-seq experiment. A store keeps its calculations in shards,
// which are folders of compressed arrays that each hold many calculations.
//
// The tree has the same folders and files that `shardfs mount` would show for the sources,
// and docs/tree.md describes its paths. Most files are in NumPy's .npy format. They are
// decoded when they are read, and nothing is unpacked to disk.
//
// Package [github.com/shardfs/shardfs/zarrv3] reads a single Zarr array, and package
// [github.com/shardfs/shardfs/fs] serves a tree over FUSE.
package shardfs

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/query"
	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/batches"
	"github.com/shardfs/shardfs/views"
)

// [Open] and the reads of an [FS] may return errors that wrap these. Test for them with
// [errors.Is].
var (
	// ErrUnavailable means that the disk or server has failed, or has refused access. The
	// same call may succeed later.
	ErrUnavailable = source.ErrUnavailable
	// ErrStale means that a source has changed since it was first read. Open it
	// again to see the change.
	ErrStale = source.ErrStale
)

// Options say which files the tree has, and how the sources are read. The zero value gives
// the defaults. Every field but Log matches a flag of the command, such as --cache-size
// for CacheSize, and docs/commands.md describes the flags.
type Options struct {
	// CacheSize is how many bytes of decoded data to keep in memory. The default is 512
	// MiB.
	CacheSize int64
	// DiskCache is how many bytes fetched from remote sources to keep in
	// $SHARDFS_CACHE_DIR. The default is 2 GiB, and a negative value turns the disk cache
	// off.
	DiskCache int64
	// StallTimeout is how long a server may send nothing before a read fails. The default
	// is 30 seconds.
	StallTimeout time.Duration
	// Log receives warnings. The default is [slog.Default].
	Log *slog.Logger
	// Lenient skips data that is incomplete, damaged or unsupported, and logs that. By
	// default, any listing or file that needs such data returns an error.
	Lenient bool
	// Strict makes Open look through the whole tree, so that it returns those errors at
	// once rather than when a program reaches the data.
	Strict bool
	// Partial serves shards of which only some arrays were downloaded.
	Partial bool
	// Kind restricts recognition to one kind of source: "calculations", "activations",
	// "features", "cells" or "arrays". By default, all are tried.
	Kind string

	// Tier keeps only the tier "p1" or "p2". Only p2 has matrices.
	Tier string
	// Datasets keeps only the named datasets, and those nested in them.
	Datasets []string
	// Where keeps the calculations for which all of these expressions are true, such as
	// `nbas < 600 && "Fe" in elements`.
	Where []string
	// Sample, if positive, keeps that many of the chosen calculations in each tier,
	// drawn at random.
	Sample int
	// SampleSeed is the seed with which Sample draws. If it is nil, Seed is used.
	SampleSeed *uint32
	// IDs keeps only the listed calculations, and ExcludeIDs drops the listed ones. Each
	// item is a calc id, a rel_path or a path in the tree. A list that is empty but not nil
	// is an error, so that a filter which found nothing cannot select everything.
	IDs, ExcludeIDs []string
	// Only keeps the files that match one of these globs, such as "fock_*.npy".
	Only []string
	// With adds optional files. For calculations the names are "density", "orca", "pyscf",
	// "e3nn", "molden" and "extxyz", which docs/chemistry.md describes. For arrays the name
	// is "decoded", which docs/arrays.md describes.
	With []string
	// Float32 rounds Fock, overlap and density matrices to float32.
	Float32 bool

	// BatchSize adds the folder /batches, with this many rows or calculations in each batch.
	BatchSize int64
	// BatchBudget adds batches of calculations, each of which ends before the sum of its
	// members' nbas² would exceed the budget. nbas is the number of basis functions.
	BatchBudget int64
	// BatchArrays are the paths of the arrays to batch. The default is all arrays at the
	// top of the source.
	BatchArrays []string
	// DropRemainder leaves out a last batch that is not full.
	DropRemainder bool
	// Epochs is how many shuffled epochs /batches has, beside the one in stored order.
	Epochs int
	// Seed is the seed of the first shuffled epoch. Those of the others count up from it.
	Seed uint32

	// TargetStd is the standard deviation that scGPT features are scaled to. The default is
	// 1.
	TargetStd float64
	// AllRoles adds the roles of a Perturb-seq experiment that are held out for validation
	// and testing, which are hidden by default.
	AllRoles bool
}

// An FS is the tree of some sources. It does not follow later changes to them: a read that
// meets a changed source file fails with [ErrStale]. It is safe for concurrent use, and
// its open files also implement [io.ReaderAt] and [io.Seeker].
//
// An error matches [fs.ErrNotExist] only if the tree has no such name. If a source file
// behind a name is lost, the error is a different one, so that damage cannot be mistaken
// for absence.
type FS struct {
	root  views.Dir
	close func()
}

// Open returns the tree of the sources. Each is written as on the command line: PATH, or
// NAME=PATH to give it a name in the tree. PATH may be one of the URLs that docs/remote.md
// describes.
//
// Unless opts select calculations or set Strict, Open reads little, and the rest is read
// as the tree is walked. Once ctx is done, every read that needs a source fails. The
// caller should call [FS.Close].
func Open(ctx context.Context, sources []string, opts Options) (*FS, error) {
	switch {
	case len(sources) == 0:
		return nil, errors.New("shardfs: a source is needed")
	case opts.CacheSize < 0 || opts.StallTimeout < 0:
		return nil, errors.New("shardfs: CacheSize and StallTimeout must not be negative")
	}
	shape, err := opts.catalogOptions()
	if err != nil {
		return nil, err
	}
	parsed := make([]catalog.Source, len(sources))
	for i, arg := range sources {
		parsed[i] = catalog.ParseSource(arg)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	c := cache.New(cmp.Or(opts.CacheSize, catalog.DefaultCacheSize))
	log := cmp.Or(opts.Log, slog.Default())
	err = catalog.Connect(ctx, parsed, c, catalog.RemoteOptions{
		CacheDir: catalog.DefaultCacheDir(), DiskCacheSize: max(cmp.Or(opts.DiskCache, catalog.DefaultDiskCacheSize), 0), StallTimeout: opts.StallTimeout, Log: log,
	})
	if err != nil {
		cancel(err)
		return nil, err
	}
	f := &FS{close: func() {
		cancel(source.ErrClosed)
		for _, s := range parsed {
			s.Files.CloseIdle()
		}
		c.Close()
	}}
	opened, err := catalog.Open(log, parsed, shape)
	if err != nil {
		f.close()
		return nil, err
	}
	f.root = opened.Root
	return f, nil
}

func (o Options) catalogOptions() (*catalog.Options, error) {
	kept, err := idLists("Options.IDs", o.IDs)
	if err != nil {
		return nil, err
	}
	dropped, err := idLists("Options.ExcludeIDs", o.ExcludeIDs)
	if err != nil {
		return nil, err
	}
	return &catalog.Options{
		Store: calc.Options{IndexDir: catalog.DefaultCacheDir(), Partial: o.Partial}, Kind: o.Kind, Lenient: o.Lenient, Strict: o.Strict,
		Tier: o.Tier, Only: o.Only, With: o.With, Float32: o.Float32,
		Query:     query.Query{Datasets: o.Datasets, IDs: kept, ExcludeIDs: dropped, Where: o.Where, Sample: o.Sample, Seed: uint64(*cmp.Or(o.SampleSeed, &o.Seed))},
		TargetStd: cmp.Or(o.TargetStd, 1), AllRoles: o.AllRoles, Epochs: o.Epochs,
		Batches: batches.Options{Size: o.BatchSize, Budget: o.BatchBudget, Arrays: o.BatchArrays, DropRemainder: o.DropRemainder, Epochs: int64(o.Epochs), Seed: int64(o.Seed)},
	}, nil
}

// idLists parses the lines as one list of ids, or returns nil if lines is nil. Error
// messages call the list by name.
func idLists(name string, lines []string) ([]*query.IDList, error) {
	if lines == nil {
		return nil, nil
	}
	list, err := query.ReadIDs(name, strings.NewReader(strings.Join(lines, "\n")))
	return []*query.IDList{list}, err
}

// Open implements [fs.FS]. It may start to decode the file in the background.
func (f *FS) Open(name string) (fs.File, error) { return tree.FS(f.root).Open(name) }

// Stat implements [fs.StatFS]. Unlike Open, it does not start to decode the file.
func (f *FS) Stat(name string) (fs.FileInfo, error) { return fs.Stat(tree.FS(f.root), name) }

// Sub implements [fs.SubFS]. The result also implements [fs.StatFS], as f does.
func (f *FS) Sub(dir string) (fs.FS, error) { return fs.Sub(tree.FS(f.root), dir) }

// Root returns the tree in the form that package [github.com/shardfs/shardfs/fs] serves
// over FUSE.
func (f *FS) Root() views.Dir { return f.root }

// Close closes the source files and frees the cache. Afterwards, reads that need a source
// fail with [fs.ErrClosed].
func (f *FS) Close() error {
	f.close()
	return nil
}
