package zarrv3

import (
	"bytes"
	"time"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/grid"
	"github.com/shardfs/shardfs/npy"
)

// An Array is an open Zarr array: an [npy.Array], safe for concurrent use. It
// is small, since all that it has opened, read and decoded is in its cache.
type Array struct {
	dtype   npy.DType
	modTime time.Time // of the metadata
	locator *locator
	grid    *grid.Grid
	// bigEndian is set if the grid's elements are swapped only once they are
	// read, which keeps it possible to read a part of a chunk.
	bigEndian bool
}

var sharedCache = cache.New(256 << 20)

// Open opens the array whose keys start with path, which may be empty. The
// error wraps [io/fs.ErrNotExist] if there is no metadata of either format.
//
// Open reads only the metadata, except that it reads all of an array of
// variable-length text to find the longest value.
//
// Programs other than shardfs pass a nil c, and share one cache of 256 MiB.
func Open(store Store, path string, c *cache.Cache) (*Array, error) {
	if c == nil {
		c = sharedCache
	}
	doc, err := readDocument(store, path, v3Name, v2ArrayName)
	if err != nil {
		return nil, err
	}
	p, err := doc.plan(c)
	if err != nil {
		return nil, err
	}
	l := &locator{store: store, path: path, keys: p.keys, layout: p.layout, pipeline: p.pipeline, objects: cache.NewOwner()}
	a := &Array{dtype: p.dtype, modTime: doc.modTime, locator: l}
	if p.dtype == textReference {
		a.dtype, a.grid, err = openText(l, p.fillText, doc.name)
		return a, err
	}
	if inner := p.pipeline.innermost(); len(inner.stages) > 0 && inner.stages[0].role == roleByteSwap {
		a.bigEndian, inner.stages = true, inner.stages[1:]
		a.dtype.Swap(p.layout.Fill)
	}
	a.grid, err = grid.New(p.layout, c, l.chunk)
	return a, err
}

// DType implements [npy.Array].
func (a *Array) DType() npy.DType { return a.dtype }

// Shape implements [npy.Array].
func (a *Array) Shape() []int64 { return a.grid.Shape }

// Read implements [npy.Array]. What has to be decoded is decoded in parallel.
func (a *Array) Read(dst []byte, first int64) error {
	defer a.toLittleEndian(dst)
	return a.grid.Read(dst, first)
}

// Gather fills dst with the given rows, which are indexes along the first
// axis. It goes chunk by chunk, and decodes only the blocks that hold them.
func (a *Array) Gather(dst []byte, rows []int64) error {
	defer a.toLittleEndian(dst)
	return a.grid.Gather(dst, rows)
}

func (a *Array) toLittleEndian(data []byte) {
	if a.bigEndian {
		a.dtype.Swap(data)
	}
}

// Visit hands over a flat range in order, in pieces of whole elements that are
// valid during the call and must not be changed. For a compressed,
// little-endian array of one dimension it neither copies nor, where the range
// is cached, allocates.
func (a *Array) Visit(first, count int64, visit func(first int64, data []byte)) error {
	if !a.bigEndian {
		return a.grid.Visit(first, count, visit)
	}
	return a.grid.Visit(first, count, func(first int64, data []byte) {
		data = bytes.Clone(data)
		a.toLittleEndian(data)
		visit(first, data)
	})
}

// Prefetch decodes what a flat range needs into the cache, in order and on all
// cores. It returns once that is done or stop is closed.
func (a *Array) Prefetch(first, count int64, stop <-chan struct{}) error {
	if len(a.locator.pipeline.innermost().stages) == 0 {
		return nil
	}
	return a.grid.Prefetch(first, count, stop)
}

// Retire says that a range of a one-dimensional array has been read and is
// unlikely to be needed again, so that its memory is the first to be reused.
func (a *Array) Retire(first, count int64) { a.grid.Retire(first, count) }

// Stream returns the array for one reader that goes through it in order, until
// closed is. That reader does not fill the cache with an array that outgrows it.
func (a *Array) Stream(closed <-chan struct{}) npy.Array {
	streaming := *a
	streaming.grid = a.grid.Stream(closed)
	return &streaming
}

// ModTime returns the newest time among the metadata and the objects that a
// flat range falls in, leaving out those that fail to open. It reads nothing,
// and a read that follows finds the objects open.
func (a *Array) ModTime(first, count int64) time.Time {
	newest := a.modTime
	a.grid.Touched(first, count, func(position []int64) {
		if object, _ := a.locator.object(a.locator.corner(position)); object != nil && object.modTime.After(newest) {
			newest = object.modTime
		}
	})
	return newest
}
