// Package rowwise builds a [calc.Reader] for a format that describes one calculation
// at a time. It checks each record, converts it to the model's types and units, and
// keeps the scalars of all calculations as columns, with a saved index.
package rowwise

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A Format reads the calculations of one shard as they are stored. It is safe for
// concurrent use.
type Format interface {
	// Location names a calculation in a message.
	Location(row int) string
	// Version returns a calculation's source files and their total size, without
	// reading them.
	Version(row int) (inputs source.Inputs, size int64, err error)
	// Record describes a calculation. It reads only as much as that needs.
	Record(row int) (*Record, error)
}

// Options describe the calculations of a [Reader].
type Options struct {
	Names calc.Names
	Cache *cache.Cache
	// HasBasis becomes [calc.Layout.HasBasis].
	HasBasis bool
	// Layouts, if set, is shared with the other readers of a source.
	Layouts *Layouts
	// Index saves the calculations' scalars between runs. It may be the zero value.
	Index calc.IndexFile
	// BasisFile, if set, returns the inputs of the file that defines a named basis.
	// [Format.Version] cannot include that file, since it does not read the scalars,
	// but the saved index depends on it.
	BasisFile func(name string) (source.Inputs, error)
	// Log, if set, decides whether a damaged calculation's values may be left out of a
	// column.
	Log *omission.Log
}

// A Reader is a [calc.Reader], a [calc.Measurer] and a [calc.Stamper].
type Reader struct {
	Options
	format Format
	owner  cache.Owner
	// seen has a digest of the first version that was seen of each calculation, or 0.
	// A record may be evicted from the cache, and must not be reloaded from a
	// different version.
	seen []atomic.Uint64
	// scanned counts the rows of the latest table that have been read.
	scanned atomic.Int64
}

// New returns the reader of a format's calculations.
func New(format Format, opts Options) *Reader {
	opts.Layouts = cmp.Or(opts.Layouts, new(Layouts))
	return &Reader{Options: opts, format: format, owner: cache.NewOwner(), seen: make([]atomic.Uint64, opts.Names.Len())}
}

// Location implements [calc.Reader].
func (r *Reader) Location(row int) string { return r.format.Location(row) }

func (r *Reader) version(row int) (source.Inputs, int64, error) {
	inputs, size, err := r.format.Version(row)
	if err != nil {
		return inputs, 0, err
	}
	digest := uint64(inputs.Portable()) ^ uint64(inputs.SourceTime().UnixNano()) | 1
	if !r.seen[row].CompareAndSwap(0, digest) && r.seen[row].Load() != digest {
		return inputs, 0, source.Stale(r.Location(row))
	}
	return inputs, size, nil
}

// versions combines the versions of a range of rows. If there are several, it skips
// damaged calculations, which fail when they are read.
func (r *Reader) versions(first, count int) (all source.Inputs, total int64, err error) {
	inputs, sizes := make([]source.Inputs, count), make([]int64, count)
	err = parallel.For(count, r.workers(), func(i int) (err error) {
		inputs[i], sizes[i], err = r.version(first + i)
		if count > 1 && !source.IsTemporaryOrStale(err) {
			return nil
		}
		return err
	})
	for _, size := range sizes {
		total += size
	}
	return all.And(inputs...), total, err
}

// workers returns how many calculations to read in parallel. Callers already process
// several shards at once, so more workers help only on a slow source.
func (r *Reader) workers() int {
	if r.Cache.Work.IsSlow() {
		return parallel.IO
	}
	return 2
}

// Version implements [calc.Reader].
func (r *Reader) Version(first, count int) (source.Inputs, error) {
	inputs, _, err := r.versions(first, count)
	return inputs, err
}

// Footprint implements [calc.Reader].
func (r *Reader) Footprint() (source.Inputs, int64, error) { return r.versions(0, len(r.seen)) }

// Origin implements [calc.Reader].
func (r *Reader) Origin(row int) string {
	if r.seen[row].Load() == 0 {
		_, _, _ = r.version(row) // on failure the digest stays 0, which matches no known version
	}
	return fmt.Sprint(r.Location(row), "\x00", r.seen[row].Load())
}

// checked returns the record of a row, from the cache if possible.
func (r *Reader) checked(row int) (*checkedRecord, error) {
	return cache.Value(r.Cache, cache.Key{Owner: r.owner, Part: int64(row)}, func() (*checkedRecord, int, error) {
		d, err := r.readRecord(row)
		if err != nil {
			return nil, 0, err
		}
		const fixedSize, scalarSize, fileSize = 2048, 128, 768
		return d, fixedSize + scalarSize*len(d.cells) + fileSize*len(d.Files), nil
	})
}

// readRecord reads and checks a record. It checks the version afterwards, so that
// the record cannot come from a later one.
func (r *Reader) readRecord(row int) (*checkedRecord, error) {
	record, err := r.format.Record(row)
	if _, _, changed := r.version(row); source.IsTemporaryOrStale(changed) {
		return nil, changed
	}
	if err != nil {
		return nil, err
	}
	d, err := checkRecord(record, r.Location(row), r.Options)
	if err != nil {
		return nil, fmt.Errorf("%s %w", r.Location(row), err)
	}
	return d, nil
}

// Layout implements [calc.Reader].
func (r *Reader) Layout(row int) (*calc.Layout, error) {
	d, err := r.checked(row)
	if err != nil {
		return nil, err
	}
	return d.layout, nil
}

// Scalars implements [calc.Reader].
func (r *Reader) Scalars(row int) (scalars pyjson.Object, inputs source.Inputs, err error) {
	d, err := r.checked(row)
	if err != nil {
		return nil, inputs, err
	}
	for _, m := range d.Scalars {
		value, err := d.resolve(m.Key, m.Value)
		if err != nil {
			return nil, inputs, err
		}
		if value != "" {
			scalars = append(scalars, pyjson.Member{Key: m.Key, Value: value})
		}
	}
	return scalars, d.Inputs, nil
}

// Has implements [calc.Reader].
func (r *Reader) Has(row int, path string) (bool, error) {
	d, err := r.checked(row)
	return err == nil && d.file(path) != nil, err
}

// Array implements [calc.Reader].
func (r *Reader) Array(row int, path string) (calc.Array, error) {
	d, err := r.checked(row)
	if err != nil {
		return calc.Array{}, err
	}
	file := d.file(path)
	if file == nil {
		return calc.Array{}, calc.ErrAbsent
	}
	a := calc.Array{Array: file.Array, Inputs: file.Inputs, WorkingSet: file.WorkingSet}
	if file.Retire != nil {
		a.Retire = func(bool) { file.Retire() }
	}
	if file.Check != nil {
		a = a.WithCheck(file.Check)
	}
	return a, file.Err
}

// Stamp implements [calc.Stamper].
func (r *Reader) Stamp(row int) (calc.Stamp, error) {
	d, err := r.checked(row)
	if err != nil {
		return calc.Stamp{}, err
	}
	return d.Stamp()
}
