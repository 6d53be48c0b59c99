package omol

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/zarrv3"
)

// A Shard is one version of a complete shard. It holds what the index knows;
// its arrays are opened on demand and live in the cache.
type Shard struct {
	record
	env   *source.Env
	dir   string
	owner cache.Owner
	// written is broken by a rerun, but not by the pass that adds orbitals;
	// orbitals is broken by that pass.
	written, orbitals seal
	visited           atomic.Bool
}

// Parts of a shard's cache keys, beside those of its arrays.
const (
	labelsPart  = -1
	offsetsPart = 1 << 32 // plus the part of the array that they cut
)

// Len returns the number of calculations.
func (s *Shard) Len() int { return len(s.names.ends) }

// Dir returns the shard's path.
func (s *Shard) Dir() string { return s.dir }

// ModTime returns the time of the shard's attributes.
func (s *Shard) ModTime() time.Time { return s.attributes.ModTime() }

// PackedSize returns the size of the shard's files.
func (s *Shard) PackedSize() (int64, error) { return s.env.Files.Usage(s.dir) }

// FirstVisit reports true once, for callers that warm a cold shard.
func (s *Shard) FirstVisit() bool { return !s.visited.Swap(true) }

// Damaged returns an error that names a file or array of the shard.
func (s *Shard) Damaged(name, format string, args ...any) error {
	return fmt.Errorf("%s: %s", filepath.Join(s.dir, name), fmt.Sprintf(format, args...))
}

// An opened array has passed the checks against its layout.
type opened struct {
	*zarrv3.Array
	// derived names the cache entries that are computed from the array.
	derived cache.Owner
}

// openedSize estimates the memory of an opened array.
const openedSize = 1024

func (s *Shard) open(want *packed) (opened, error) {
	return cache.Value(s.env.Cache, cache.Key{Owner: s.owner, Part: want.part}, func() (opened, int, error) {
		a, err := zarrv3.Open(arrayStore{s, want}, want.name, s.env.Cache)
		if errors.Is(err, fs.ErrNotExist) {
			err = s.Damaged(path.Join(want.name, metadataName), "is missing from a complete shard")
		}
		if err == nil {
			err = s.checkArray(a, want)
		}
		return opened{a, cache.NewOwner()}, openedSize, err
	})
}

func (s *Shard) checkArray(a npy.Array, want *packed) error {
	dtype, shape := a.DType(), a.Shape()
	perCalc := want.offsets == nil && want.width != oneAxis
	switch {
	case want.dtype != anyFloat && dtype != want.dtype:
		return s.Damaged(want.name, "holds %v, want %v", dtype, want.dtype)
	case want.dtype == anyFloat && dtype.Kind != npy.Float && (!perCalc || !array.IsReal(dtype)):
		return s.Damaged(want.name, "holds %v, want floating-point numbers", dtype)
	case want.width == oneAxis && len(shape) != 1:
		return s.Damaged(want.name, "has shape %v, want one axis", shape)
	case want.width != oneAxis && (len(shape) != 2 || shape[1] != int64(want.width)):
		return s.Damaged(want.name, "has shape %v, but the attributes name %d columns", shape, want.width)
	case perCalc && shape[0] != int64(s.Len()):
		return s.Damaged(want.name, "has %d rows for %d calculations", shape[0], s.Len())
	}
	return nil
}

// oneFileSize is the size up to which the writer puts an array into one file.
const oneFileSize = 64 << 20

// openEarly opens an array, and also its data file if there is only one, so
// that this need not wait for the offsets.
func (s *Shard) openEarly(want *packed) (opened, error) {
	a, err := s.open(want)
	if err == nil && array.Count(a.Shape())*int64(a.DType().Size) <= oneFileSize {
		a.ModTime(0, array.Count(a.Shape()))
	}
	return a, err
}

// offsets returns where each calculation starts in an array, and where the last ends.
func (s *Shard) offsets(of *packed) (*cuts, error) {
	return cache.Value(s.env.Cache, cache.Key{Owner: s.owner, Part: offsetsPart + of.part}, func() (*cuts, int, error) {
		var c cuts
		err := parallel.Do(
			func() error { return s.readOffsets(&c, of.offsets) },
			func() (err error) { c.array, err = s.openEarly(of); return err })
		if err != nil {
			return nil, 0, err
		}
		if end, length := c.at[s.Len()], c.array.Shape()[0]; end != length {
			return nil, 0, s.Damaged(of.offsets.name, "ends at %d, but %s has %d rows", end, of.name, length)
		}
		return &c, 8*len(c.at) + openedSize, nil
	})
}

// cuts are the offsets into one opened array, which they keep together with it.
type cuts struct {
	array   opened
	at      []int64
	modTime time.Time
}

func (s *Shard) readOffsets(c *cuts, offsets *packed) error {
	a, err := s.open(offsets)
	if err != nil {
		return err
	}
	count := a.Shape()[0]
	if count != int64(s.Len())+1 {
		return s.Damaged(offsets.name, "has %d offsets for %d calculations", count, s.Len())
	}
	if c.at, err = array.Slice[int64](a, 0, count); err != nil {
		return err
	}
	if c.at[0] != 0 || !slices.IsSorted(c.at) {
		return s.Damaged(offsets.name, "offsets do not rise from 0")
	}
	c.modTime = tree.Newest(s.ModTime(), a.ModTime(0, count))
	return nil
}

// arrayStore is the [zarrv3.Store] of one array of a shard.
type arrayStore struct {
	shard *Shard
	array *packed
}

// Open tells a lost data file from one that Zarr never wrote because it would
// hold only zeros.
func (store arrayStore) Open(key string) (zarrv3.Object, error) {
	s := store.shard
	file, err := s.env.Files.Open(filepath.Join(s.dir, key))
	s.noteOpen(store.array.orbital)
	if err == nil {
		return file, nil
	}
	name := path.Base(key)
	isData := name != metadataName && !strings.HasPrefix(name, ".")
	if errors.Is(err, fs.ErrNotExist) && isData && (store.array.neverZero || s.isEmptyFolder(path.Dir(key))) {
		return nil, s.Damaged(key, "is missing from a complete shard")
	}
	return nil, err
}

// isEmptyFolder is a sign of loss, as Zarr makes a folder only to put a file in it.
func (s *Shard) isEmptyFolder(name string) bool {
	entries, err := s.env.Files.List(filepath.Join(s.dir, name))
	return err == nil && len(entries) == 0
}
