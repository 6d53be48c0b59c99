package omol

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/grid"
	"github.com/shardfs/shardfs/internal/format/zarr"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// A shard is one version of a complete shard. It holds what the index knows;
// its arrays are opened on demand and live in the cache.
type shard struct {
	shardRecord
	dir   source.Path
	owner cache.Owner
	// inputs is the version of the shard's zarr.json, and writtenAs is the version of
	// the marker file of written.
	inputs, writtenAs source.Inputs
	// written changes when the writer runs again, and orbitals when the pass
	// that adds orbitals does.
	written, orbitals marker
	absent            []bool // indexed by arraySpec.part; nil if all arrays were downloaded
	// early maps a key to a *source.File that was prefetched before its array was
	// opened. See cold.go.
	early sync.Map
}

// These are the [cache.Key.Part] values of a shard's entries. Its opened arrays use
// arraySpec.part.
const (
	labelsPart    = -1
	checksumsPart = -2
	copiedPart    = -3
	offsetsPart   = 1 << 32 // plus the part of the data array
	warmedPart    = 2 << 32 // plus the part of a matrix's array
	intsPart      = 3 << 32 // plus the number of a column
)

// Len returns the number of calculations.
func (s *shard) Len() int { return s.names.Len() }

// Cache returns the cache of the shard's source.
func (s *shard) Cache() *cache.Cache { return s.dir.Cache() }

// damaged returns an error that names a file or array of the shard.
func (s *shard) damaged(name, format string, args ...any) error {
	return fmt.Errorf("%s: %s", s.dir.Join(name), fmt.Sprintf(format, args...))
}

// An openedArray is a Zarr array that has been checked against its arraySpec.
type openedArray struct {
	*zarr.Array
	// derived owns the cache entries that are computed from the array.
	derived cache.Owner
	dir     source.Path
}

// maxChunks bounds the chunks behind one served file. Listing the file looks at
// each of them, and metadata can claim billions.
const maxChunks = 1 << 18

// chunksIn returns about how many chunks a flat range of whole rows falls in.
func (a openedArray) chunksIn(count int64) int64 {
	if count == 0 {
		return 0
	}
	shape, chunks := slices.Clone(a.Shape()), int64(1)
	shape[0] = count / array.Count(shape[1:])
	for axis, length := range a.ChunkShape() {
		chunks *= grid.CountAlong(shape[axis], length)
	}
	return chunks
}

// inputsOf returns the files behind a flat range. It skips damaged files, so that
// the served file is still listed and fails only when it is read.
func (a openedArray) inputsOf(first, count int64) (source.Inputs, error) {
	if chunks := a.chunksIn(count); chunks > maxChunks {
		return source.Inputs{}, fmt.Errorf("%s: one file would take %d chunks, over the limit of %d", a.dir, chunks, maxChunks)
	}
	written, err := a.Inputs(first, count)
	if !source.IsTemporary(err) {
		err = nil
	}
	return written, err
}

// openedSize estimates the memory of an opened array.
const openedSize = 1024

func (s *shard) open(want *arraySpec) (openedArray, error) {
	if s.lacks(want) {
		return openedArray{}, fmt.Errorf("%s: %w", s.dir.Join(want.name), calc.ErrNotDownloaded)
	}
	return cache.Value(s.Cache(), cache.Key{Owner: s.owner, Part: want.part}, func() (openedArray, int, error) {
		a, err := zarr.Open(s.arrayObjects(want), want.name, s.Cache())
		if errors.Is(err, fs.ErrNotExist) {
			err = s.lost(path.Join(want.name, metadataName))
		}
		if err == nil {
			err = s.checkArray(a, want)
		}
		return openedArray{a, cache.NewOwner(), s.dir.Join(want.name)}, openedSize, err
	})
}

func (s *shard) checkArray(a npy.Array, want *arraySpec) error {
	dtype, shape := a.DType(), a.Shape()
	perCalc := want.offsets == nil && want.width != oneAxis
	switch {
	case want.dtype != anyFloat && dtype != want.dtype:
		return s.damaged(want.name, "holds %v, want %v", dtype, want.dtype)
	case want.dtype == anyFloat && dtype.Kind != npy.Float && (!perCalc || !array.IsReal(dtype)):
		return s.damaged(want.name, "holds %v, want floating-point numbers", dtype)
	case want.width == oneAxis && len(shape) != 1:
		return s.damaged(want.name, "has shape %v, want one axis", shape)
	case want.width != oneAxis && (len(shape) != 2 || shape[1] != int64(want.width)):
		return s.damaged(want.name, "has shape %v, but the attributes name %d columns", shape, want.width)
	case perCalc && shape[0] != int64(s.Len()):
		return s.damaged(want.name, "has %d rows for %d calculations", shape[0], s.Len())
	}
	return nil
}

// oneFileSize is the size up to which the writer puts an array into one file.
const oneFileSize = 64 << 20

// openEarly opens an array. If the array is small enough to have one data file, it
// opens that too, without waiting for the offsets.
func (s *shard) openEarly(want *arraySpec) (openedArray, error) {
	a, err := s.open(want)
	if err != nil {
		return a, err
	}
	if count := array.Count(a.Shape()); count*int64(a.DType().Size) <= oneFileSize && a.chunksIn(count) <= maxChunks {
		_, err = a.inputsOf(0, count)
	}
	return a, err
}

// offsets returns where each calculation starts in an array, and where the last ends.
func (s *shard) offsets(of *arraySpec) (*offsetTable, error) {
	for _, needed := range []*arraySpec{of, of.offsets} {
		if s.lacks(needed) {
			_, err := s.open(needed)
			return nil, err
		}
	}
	return cache.Value(s.Cache(), cache.Key{Owner: s.owner, Part: offsetsPart + of.part}, func() (*offsetTable, int, error) {
		var c offsetTable
		err := parallel.Do(
			func() error { return s.readOffsets(&c, of.offsets) },
			func() (err error) { c.array, err = s.openEarly(of); return err })
		if err != nil {
			return nil, 0, err
		}
		if end, length := c.at[s.Len()], c.array.Shape()[0]; end != length {
			return nil, 0, s.damaged(of.offsets.name, "ends at %d, but %s has %d rows", end, of.name, length)
		}
		return &c, 8*len(c.at) + openedSize, nil
	})
}

// An offsetTable is an opened array with the offsets that divide it among the
// calculations. Calculation i has the rows [at[i], at[i+1]).
type offsetTable struct {
	array  openedArray
	at     []int64
	inputs source.Inputs
}

func (s *shard) readOffsets(c *offsetTable, offsets *arraySpec) error {
	a, err := s.open(offsets)
	if err != nil {
		return err
	}
	count := a.Shape()[0]
	if count != int64(s.Len())+1 {
		return s.damaged(offsets.name, "has %d offsets for %d calculations", count, s.Len())
	}
	if c.at, err = array.Slice[int64](a, 0, count); err != nil {
		return err
	}
	if c.at[0] != 0 || !slices.IsSorted(c.at) {
		return s.damaged(offsets.name, "offsets do not rise from 0")
	}
	written, err := a.inputsOf(0, count)
	c.inputs = s.inputs.And(written)
	return err
}
