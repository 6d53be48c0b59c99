// Package grid reads an N-dimensional array that is stored as a regular grid
// of chunks. A format says where each chunk is and how to decode it; the grid
// does the geometry, the caching and the parallelism.
package grid

import (
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
)

// MaxBlockSize is the limit on what must be decoded in one piece.
const MaxBlockSize = 2 << 30

// A Layout is the geometry of an array.
type Layout struct {
	Shape       []int64
	ChunkShape  []int64
	ElementSize int
	Fill        []byte // the element of absent chunks; nil means zeros
}

// A Chunk says how to read one chunk's elements, which are in C order and padded to the
// whole chunk shape at the array's edges. The zero value is an absent chunk. A Chunk is
// cached, so it should not hold bulk data.
type Chunk struct {
	// Plain is set for a chunk that needs no decoding.
	Plain io.ReaderAt
	// Decode is set for a chunk that needs decoding. It fills dst with the block that
	// starts at offset in the decoded chunk. The grid caches the result.
	Decode func(dst []byte, offset int64) error
	// BlockSize is the size of all blocks but the last. With 0, Decode makes
	// the whole chunk.
	BlockSize int64
	// Footprint is the memory that the fields above hold, if it is more than a
	// few words.
	Footprint int
}

// A Locator finds the chunk at a position, which counts chunks along each
// axis. It is called concurrently, and again after its result was evicted.
type Locator func(position []int64) (Chunk, error)

// A Grid reads a chunked array, and is safe for concurrent use.
type Grid struct {
	Layout
	locate         Locator
	cache          *cache.Cache
	chunks, blocks cache.Owner
	stream         *stream // nil unless it is from [Grid.Stream]

	axes      []axis // a scalar has one axis of length 1
	chunkSize int64  // in bytes
	across    int64  // the number of chunks in a [Row]
}

type axis struct {
	length, chunkLength int64
	stride              int64 // in the array, in elements
	chunkStride         int64 // in a chunk, in bytes
	gridStride          int64 // in the grid, in chunks
}

// New returns the grid of a layout, or refuses one that is past the limits.
func New(layout Layout, c *cache.Cache, locate Locator) (*Grid, error) {
	if err := layout.Check(); err != nil {
		return nil, err
	}
	if c.Work.IsRemote() {
		locate = withRetries(locate)
	}
	g := &Grid{Layout: layout, locate: locate, cache: c, chunks: cache.NewOwner(), blocks: cache.NewOwner()}
	shape, chunkShape := layout.Shape, layout.ChunkShape
	if len(shape) == 0 {
		shape, chunkShape = []int64{1}, []int64{1}
	}
	g.axes, g.chunkSize, g.across = make([]axis, len(shape)), int64(layout.ElementSize), layout.Row().Chunks
	for i, elements, chunks := len(shape)-1, int64(1), int64(1); i >= 0; i-- {
		g.axes[i] = axis{shape[i], chunkShape[i], elements, g.chunkSize, chunks}
		elements *= shape[i]
		chunks *= CountAlong(shape[i], chunkShape[i])
		g.chunkSize *= chunkShape[i]
	}
	return g, nil
}

// Check refuses a layout that is inconsistent or past the limits.
func (l Layout) Check() error {
	if err := array.CheckShape(l.Shape, l.ElementSize); err != nil {
		return err
	}
	if err := array.CheckShape(l.ChunkShape, l.ElementSize); err != nil {
		return fmt.Errorf("chunk %w", err)
	}
	if len(l.ChunkShape) != len(l.Shape) || slices.Contains(l.ChunkShape, 0) {
		return fmt.Errorf("chunks of shape %v cannot tile the shape %v", l.ChunkShape, l.Shape)
	}
	// A block's key is its offset among all chunks laid end to end.
	padded := uint64(l.ElementSize)
	for i, length := range l.ChunkShape {
		var overflow uint64
		overflow, padded = bits.Mul64(padded, uint64(max(CountAlong(l.Shape[i], length), 1)*length))
		if overflow != 0 || padded > 1<<62 {
			return fmt.Errorf("chunks of shape %v pad the shape %v past the limit of 4 EiB", l.ChunkShape, l.Shape)
		}
	}
	return nil
}

// CountAlong returns how many chunks cover an axis.
func CountAlong(length, chunkLength int64) int64 { return (length + chunkLength - 1) / chunkLength }

// Read fills dst with whole elements in C order, from flat index first. What
// is not cached yet is loaded in parallel.
func (g *Grid) Read(dst []byte, first int64) error {
	if g.stream != nil {
		g.follow(first, first+int64(len(dst)/g.ElementSize))
	}
	// Fast path for a short range in one plain chunk, such as a row of a sparse matrix.
	// Planning a transfer would cost as much as the read.
	if at, size := first*int64(g.ElementSize), int64(len(dst)); len(g.axes) == 1 && size > 0 && size <= taskSpan && at%g.chunkSize+size <= g.chunkSize {
		c, err := g.chunk(at / g.chunkSize)
		if err != nil {
			return err
		}
		if c.Plain != nil {
			return readFull(c.Plain, dst, at%g.chunkSize)
		}
	}
	t := transfer{grid: g, dst: dst}
	t.add(first, int64(len(dst)/g.ElementSize), 0)
	return t.finish()
}

// Gather fills dst with the given rows, which are indexes along the first
// axis. It goes chunk by chunk, and decodes only the blocks that hold them.
// It caches those only if the cache could hold them all.
func (g *Grid) Gather(dst []byte, rows []int64) error {
	order := make([]int, len(rows))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return int(rows[a] - rows[b]) })
	t, width := transfer{grid: g, dst: dst}, g.axes[0].stride
	// With more chunks in a row, one flush may use only a part of a block, and a later
	// flush needs the block again.
	t.oneOff = g.outgrowsCache() && g.across <= maxPlainAcross
	for _, i := range order {
		t.add(rows[i]*width, width, int64(i)*width*int64(g.ElementSize))
	}
	return t.finish()
}

// Prefetch decodes what a flat range needs into the cache, in order and on all
// cores. It returns once that is done or stop is closed.
func (g *Grid) Prefetch(first, count int64, stop <-chan struct{}) error {
	// A short range is about to be read. Its reader gets there sooner if it decodes the
	// first block itself, so leave that block and one core to it.
	const shortRange = 6 << 20
	t := transfer{grid: g, stop: stop, assisting: count*int64(g.ElementSize) <= shortRange, allAtOnce: g.cache.Work.IsSlow()}
	t.add(first, count, 0)
	return t.finish()
}

// Locate finds all chunks of a flat range at once, and decodes nothing. That
// starts their download if the source is remote.
func (g *Grid) Locate(first, count int64) error {
	var numbers []int64
	g.split(first, count, 0, func(p piece) bool {
		numbers = append(numbers, p.chunk)
		return len(numbers) < maxPieces
	})
	numbers = slices.Compact(numbers)
	return parallel.For(len(numbers), parallel.IO, func(i int) error {
		_, err := g.chunk(numbers[i])
		return err
	})
}

// Retire marks the blocks of a flat range of a one-dimensional array as the first that
// the cache should reuse. See [cache.Cache.Retire]. With keepShared it skips the blocks
// at the ends that also hold other elements.
func (g *Grid) Retire(first, count int64, keepShared bool) {
	size := int64(g.ElementSize)
	for at, end := first*size, (first+count)*size; at < end && len(g.axes) == 1; {
		number, offset := at/g.chunkSize, at%g.chunkSize
		c, found := cache.Peek[*located](g.cache, g.chunkKey(number))
		if !found {
			at += g.chunkSize - offset
			continue
		}
		start := offset - offset%c.BlockSize
		at += start + g.blockSize(c, start) - offset
		if shared := start < offset || at > end; !shared || !keepShared {
			g.cache.Retire(g.blockKey(c, start))
		}
	}
}

// Touched calls visit with the position of each chunk that a flat range falls
// in, possibly more than once. It locates nothing.
func (g *Grid) Touched(first, count int64, visit func(position []int64)) {
	g.split(first, count, 0, func(p piece) bool {
		visit(g.position(p.chunk))
		return true
	})
}

// position returns the position of the chunk that has the given C-order number.
func (g *Grid) position(number int64) []int64 {
	position := make([]int64, len(g.Shape))
	for i := range position {
		position[i], number = number/g.axes[i].gridStride, number%g.axes[i].gridStride
	}
	return position
}
