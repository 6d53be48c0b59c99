// Package calc is the model of an electronic-structure calculation, independent of
// the format that it is stored in. Views, selections and jobs use only this model.
//
// A calculation has an id, scalars and named arrays. Its scalars "basis" and "order"
// say what the rows of its matrices stand for. A [Store] has up to two tiers, a tier
// is a hierarchy of datasets, and a dataset is a list of shards. A shard is a group
// of calculations that one [Reader] serves.
//
// Each storage format is a package that gives a [Folder] to [Store.Add], and passes
// calctest.Conformance. Package rowwise builds the Readers for a format that can
// describe one calculation at a time.
package calc

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// These limits keep damaged metadata from causing huge allocations. Each is over a
// hundred times what any real calculation has.
const (
	MaxAtoms = 1 << 20
	MaxBasis = 1 << 20
)

var (
	// ErrAbsent means that a calculation does not have a quantity.
	ErrAbsent = errors.New("is not stored")
	// ErrNotDownloaded means that a quantity needs an array that its shard lacks.
	// Only a store with [Options.Partial] returns it.
	ErrNotDownloaded = errors.New("was not downloaded")
)

// IsAbsent reports whether an error is [ErrAbsent] or [ErrNotDownloaded].
func IsAbsent(err error) bool { return errors.Is(err, ErrAbsent) || errors.Is(err, ErrNotDownloaded) }

// A Reader serves one version of a shard's calculations, which it numbers by row. If
// the source has changed, it fails with [source.ErrStale] and never returns data of
// the other version. It is safe for concurrent use.
type Reader interface {
	// Location names a calculation for use in a message.
	Location(row int) string
	// Version returns inputs that change whenever any calculation in the range of rows
	// is rewritten. It reads no data.
	Version(first, count int) (source.Inputs, error)
	// Footprint returns all source files of the shard and their total size. It costs a
	// stat of each file.
	Footprint() (inputs source.Inputs, size int64, err error)
	// Origin identifies one version of one calculation, so that two trees can tell
	// whether they show the same one.
	Origin(row int) string

	// Layout returns the columns and quantities that a calculation may have, and
	// Layouts returns the layouts of all rows.
	Layout(row int) (*Layout, error)
	Layouts() ([]*Layout, error)

	// Scalars returns the content of scalars.json.
	Scalars(row int) (pyjson.Object, source.Inputs, error)
	// Values reads a column for a range of rows. The result has the kind [None] if
	// none of the rows has the column.
	Values(column string, first, count int) (Values, error)
	// ColumnInputs returns the source files that Values reads for that range.
	ColumnInputs(column string, first, count int) (source.Inputs, error)

	// Has reports whether a calculation has the [Quantity] at a path.
	Has(row int, path string) (bool, error)
	// Array opens the quantity at a path, or returns [ErrAbsent]. It reads no bulk
	// data.
	Array(row int, path string) (Array, error)
}

// A Shard is a group of calculations that are stored together.
type Shard struct {
	// Reader may also implement the interfaces in optional.go.
	Reader
	// Name is unique among the shards of a dataset.
	Name string
	// Dir is the shard's location in its source.
	Dir source.Path
	// Names are the directory names of its calculations, before duplicates are
	// renamed.
	Names Names
	// Owner is the cache owner for values that other packages compute from the shard.
	Owner cache.Owner
	// Lacking is nil unless some arrays were not downloaded. It then maps the columns
	// that are missing for that reason to true.
	Lacking map[string]bool
	// Fault, if set, is the reason why the shard must not be read. Such a shard
	// appears only in the listings of [Dataset.Available].
	Fault error

	uses atomic.Uint32
}

// A Use is an operation that needs several round trips to the storage the first time
// that it is done on a shard.
type Use uint32

// The operations that [Shard.IsFirstUse] tracks.
const (
	OfAtoms   Use = 1 << iota // reading a calculation's molecule
	OfListing                 // listing a calculation's files
)

// IsFirstUse reports true only on the first call for each use. The caller then
// fetches all that it needs in parallel. Later that data is cached, and the parallel
// fetch would only add overhead.
func (s *Shard) IsFirstUse(use Use) bool {
	return s.uses.Load()&uint32(use) == 0 && s.uses.Or(uint32(use))&uint32(use) == 0
}

// Len returns the number of calculations.
func (s *Shard) Len() int { return s.Names.Len() }

// Cache returns the cache of the shard's source.
func (s *Shard) Cache() *cache.Cache { return s.Dir.Cache() }

// IsPartial reports whether some of the shard's arrays were not downloaded.
func (s *Shard) IsPartial() bool { return s.Lacking != nil }

// A Calc is one calculation.
type Calc struct {
	Shard *Shard
	Row   int
}

// An Array is one quantity of a calculation.
type Array struct {
	npy.Array
	Inputs source.Inputs
	// WorkingSet is the number of cached bytes that a sequential read needs
	// repeatedly, such as the stored triangle of a symmetric matrix. It may be 0.
	WorkingSet int64
	// Download, if set, fetches the working set from a remote source without decoding
	// it.
	Download func() error
	// Prefetch, if set, decodes the working set until stop is closed.
	Prefetch func(stop <-chan struct{}) error
	// Retire, if set, tells the cache that the working set is no longer needed. With
	// keepShared, the blocks that also hold neighbouring calculations are kept.
	Retire func(keepShared bool)
	// Check, if set, must pass before any of the array is served. Each read calls
	// it too, but a file should call it when it is opened, to fail early.
	Check func() error
}

// WithCheck returns the array with one more check. Every read calls check, so it
// should remember that it has passed.
func (a Array) WithCheck(check func() error) Array {
	unchecked, first := a.Array, a.Check
	checked := func(a npy.Array) npy.Array {
		return array.New(a.DType(), a.Shape(), func(dst []byte, first int64) error {
			if err := check(); err != nil {
				return err
			}
			return a.Read(dst, first)
		})
	}
	a.Array, a.Check = checked(unchecked), check
	if r, ok := unchecked.(array.Rounder); ok {
		a.Array = array.WithRounded(a.Array, func() npy.Array { return checked(r.Rounded()) })
	}
	if first != nil {
		a.Check = func() error { return cmp.Or(first(), check()) }
	}
	return a
}

// Prepare decodes the working set and runs the check, so that a later read of the
// whole array need not wait for them.
func (a Array) Prepare() error {
	if a.Prefetch != nil {
		if err := a.Prefetch(nil); err != nil {
			return err
		}
	}
	if a.Check != nil {
		return a.Check()
	}
	return nil
}

// Bytes adapts an array of bytes to [io.ReaderAt]. It is for quantities that are not
// .npy files.
type Bytes struct{ npy.Array }

// Size returns the number of bytes.
func (b Bytes) Size() int64 { return b.Shape()[0] }

// ReadAt implements [io.ReaderAt].
func (b Bytes) ReadAt(dst []byte, off int64) (int, error) {
	n := min(int64(len(dst)), b.Size()-off)
	if n <= 0 {
		return 0, io.EOF
	}
	if err := b.Read(dst[:n], off); err != nil {
		return 0, err
	}
	if n < int64(len(dst)) {
		return int(n), io.EOF
	}
	return len(dst), nil
}

// Layout returns the columns and quantities that the calculation may have.
func (c Calc) Layout() (*Layout, error) { return c.Shard.Layout(c.Row) }

// Has is [Reader.Has], except that a quantity that was not downloaded counts as
// absent.
func (c Calc) Has(path string) (bool, error) {
	has, err := c.Shard.Has(c.Row, path)
	if IsAbsent(err) {
		return false, nil
	}
	return has, err
}

// Array is [Reader.Array].
func (c Calc) Array(path string) (Array, error) { return c.Shard.Array(c.Row, path) }

// Version returns inputs that change when the calculation is rewritten, or when
// another calculation takes its row.
func (c Calc) Version() (source.Inputs, error) {
	inputs, err := c.Shard.Version(c.Row, 1)
	return inputs.And(source.Shape(c.Shard.Names.At(c.Row))), err
}

// Errorf returns an error that names the calculation, and then says what is wrong with it.
func (c Calc) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s %w", c.Shard.Location(c.Row), fmt.Errorf(format, args...))
}

// Value returns the calculation's value of a column, as [Values] of length 1, and
// the inputs of that value. The value is missing if the calculation has no such
// column.
func (c Calc) Value(like *Column) (Values, source.Inputs, error) {
	v, err := c.Shard.Values(like.Name, c.Row, 1)
	if err == nil {
		v, err = c.Shard.convert(v, like, c.Row, 1)
	}
	if err == nil && v.Kind != like.Kind {
		err = c.Errorf("has %s = %v, which is no integer", like.Name, v.At(0))
	}
	if err != nil {
		return like.Missing(1), source.Inputs{}, err
	}
	inputs, err := c.Shard.ColumnInputs(like.Name, c.Row, 1)
	return v, inputs, err
}

// ReadAll returns all values of a quantity, and their inputs.
func ReadAll[T array.Number](c Calc, path string) ([]T, source.Inputs, error) {
	a, err := c.Array(path)
	if err != nil {
		return nil, source.Inputs{}, err
	}
	if !array.IsReal(a.DType()) {
		return nil, a.Inputs, c.Errorf("has %v in %s, want numbers", a.DType(), path)
	}
	values, err := array.Values[T](a)
	return values, a.Inputs, err
}
