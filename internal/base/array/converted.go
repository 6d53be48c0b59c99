package array

import (
	"cmp"
	"slices"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/npy"
)

// These are optional interfaces of an [npy.Array] that is stored in chunks.
type (
	// A Gatherer reads scattered rows, which are indexes along the first axis,
	// chunk by chunk.
	Gatherer interface {
		Gather(dst []byte, rows []int64) error
	}
	// A Streamer can read ahead for one sequential reader. Stream returns the array for that
	// reader, who closes the channel when it is done.
	Streamer interface {
		Stream(closed <-chan struct{}) npy.Array
	}
)

// Gather fills dst with the given rows of a. It uses a's own method if a is a [Gatherer],
// and otherwise reads the rows in parallel. c is the cache of a's source.
func Gather(c *cache.Cache, a npy.Array, dst []byte, rows []int64) error {
	if g, ok := a.(Gatherer); ok {
		return g.Gather(dst, rows)
	}
	width := rowWidth(a)
	size := width * int64(a.DType().Size)
	order := InStoredOrder(rows)
	return parallel.For(len(rows), c.Work.Workers(), func(k int) error { return a.Read(dst[int64(order[k])*size:][:size], rows[order[k]]*width) })
}

// InStoredOrder returns the indexes of rows, sorted by row number. In that order the rows of
// one chunk are read together, so the chunk need not stay in the cache for long.
func InStoredOrder(rows []int64) []int {
	order := make([]int, len(rows))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(rows[a], rows[b]) })
	return order
}

// WithGather returns a as a [Gatherer].
func WithGather(a npy.Array, gather func(dst []byte, rows []int64) error) npy.Array {
	return gatherer{a, gather}
}

type gatherer struct {
	npy.Array
	gather func(dst []byte, rows []int64) error
}

func (g gatherer) Gather(dst []byte, rows []int64) error { return g.gather(dst, rows) }

// rowWidth returns the number of elements in a row. A scalar is one row.
func rowWidth(a npy.Array) int64 { return Count(a.Shape()[min(1, len(a.Shape())):]) }

// A Converted array applies a conversion to the elements of Stored. The conversion's Apply
// must not be nil. Gather and Stream use the fast paths of Stored, if it has them.
type Converted struct {
	Stored npy.Array
	Conversion
	// Cache provides scratch buffers for the stored elements.
	Cache *cache.Cache
}

// DType implements [npy.Array].
func (c *Converted) DType() npy.DType { return c.To }

// Shape implements [npy.Array].
func (c *Converted) Shape() []int64 { return c.Stored.Shape() }

// Read implements [npy.Array].
func (c *Converted) Read(dst []byte, first int64) error {
	return c.convert(dst, 1, func(stored []byte, done, _ int) error { return c.Stored.Read(stored, first+int64(done)) })
}

// Gather implements [Gatherer].
func (c *Converted) Gather(dst []byte, rows []int64) (err error) {
	width := int(rowWidth(c))
	dst = dst[:len(rows)*width*c.To.Size]
	if width*c.StoredSize <= scratchLimit(dst) {
		return c.convert(dst, width, func(stored []byte, done, n int) error { return Gather(c.Cache, c.Stored, stored, rows[done:done+n]) })
	}
	for i := 0; i < len(rows) && err == nil; i++ {
		err = c.Read(dst[i*width*c.To.Size:][:width*c.To.Size], rows[i]*int64(width))
	}
	return err
}

// scratchLimit returns how many stored bytes are read at once for dst. Records
// that are mostly padding can be any number of times larger than they are served.
func scratchLimit(dst []byte) int { return max(len(dst), 1<<20) }

// convert fills dst, which holds whole units of width elements, in steps. In each step, read
// must fill stored with the next n units, after the done units of earlier steps.
func (c *Converted) convert(dst []byte, width int, read func(stored []byte, done, n int) error) error {
	if len(dst) == 0 {
		return nil
	}
	size, storedSize := width*c.To.Size, width*c.StoredSize
	total := len(dst) / size
	step := min(max(scratchLimit(dst)/storedSize, 1), total)
	scratch, err := c.Cache.Scratch(step * storedSize)
	if err != nil {
		return err
	}
	defer scratch.Release()
	for done := 0; done < total; done += step {
		n := min(step, total-done)
		stored := scratch.Bytes()[:n*storedSize]
		if err := read(stored, done, n); err != nil {
			return err
		}
		if err := c.Apply(dst[done*size:][:n*size], stored); err != nil {
			return err
		}
	}
	return nil
}

// Stream implements [Streamer].
func (c *Converted) Stream(closed <-chan struct{}) npy.Array {
	if s, ok := c.Stored.(Streamer); ok {
		return &Converted{s.Stream(closed), c.Conversion, c.Cache}
	}
	return c
}
