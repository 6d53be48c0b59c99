package batches

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/tree/readahead"
	"github.com/shardfs/shardfs/internal/views/calcs"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/views"
)

const (
	// partHeapSize is about how much of the Go heap an open array of a calculation takes.
	partHeapSize = 512
	// A batch's file is streamed if its members' arrays have at least minStreamed bytes on
	// average. Streaming smaller ones would keep a whole decoded block in the cache for each,
	// and use little of it.
	minStreamed = 256 << 10
)

// A part is one member's array.
type part struct {
	calc.Array         // zero if the member has none
	shape      []int64 // as it is concatenated
	member     calcs.Member
	start, end int64 // its elements in the concatenation
}

// A concatenation is np.concatenate of the arrays at one path in the members of a batch.
type concatenation struct {
	cache *cache.Cache
	dtype npy.DType
	shape []int64
	parts []part // of the members that have the array
}

func collateArray(b batch, path string) (*collated, error) {
	parts, err := fromEach(b, func(m calcs.Member) (part, error) { return openPart(m, path) })
	if err != nil {
		return nil, err
	}
	c, made := &concatenation{cache: b.cache}, &collated{offsets: []int64{0}, heapSize: len(parts) * partHeapSize}
	inputs, rows := b.inputs, int64(0)
	for _, p := range parts {
		if p.shape != nil {
			if err := c.add(p); err != nil {
				return nil, fmt.Errorf("%s/%s: %w", p.member.Path(), path, err)
			}
			inputs, rows = inputs.And(p.Inputs), c.shape[0]
		}
		made.offsets = append(made.offsets, rows)
	}
	if c.parts == nil {
		return made, nil
	}
	size := array.Count(c.shape) * int64(c.dtype.Size)
	canPrefetch := slices.ContainsFunc(c.parts, func(p part) bool { return p.Prefetch != nil })
	if size <= c.cache.Capacity()/cacheShare && (!canPrefetch || size < minStreamed*int64(len(c.parts))) {
		c.serveWhole(made, size)
	} else {
		c.serveStreamed(made)
	}
	made.file.From = inputs
	return made, nil
}

func openPart(m calcs.Member, path string) (part, error) {
	a, overBasis, err := m.Array(path)
	switch {
	case errors.Is(err, views.ErrNotFound):
		return part{}, nil
	case err != nil:
		return part{}, err
	case overBasis, len(a.Shape()) == 0:
		return part{Array: a, shape: []int64{array.Count(a.Shape())}, member: m}, nil
	}
	return part{Array: a, shape: a.Shape(), member: m}, nil
}

// add appends a part. Shards may store floats of different widths. As in NumPy, the result
// has the widest.
func (c *concatenation) add(p part) error {
	dtype := p.DType()
	if c.parts == nil {
		c.dtype, c.shape = dtype, withRows(p.shape, 0)
	}
	bothFloats := dtype.Kind == npy.Float && c.dtype.Kind == npy.Float
	if !slices.Equal(p.shape[1:], c.shape[1:]) || dtype != c.dtype && !bothFloats {
		return fmt.Errorf("is %s of shape %v, and cannot follow the batch's other members, which are %s of shape %v", dtype, p.shape, c.dtype, c.shape)
	}
	c.dtype.Size = max(c.dtype.Size, dtype.Size)
	p.start = array.Count(c.shape)
	c.shape[0] += p.shape[0]
	p.end = array.Count(c.shape)
	c.parts = append(c.parts, p)
	return array.CheckShape(c.shape, c.dtype.Size)
}

// readPart fills dst from flat index first of a part.
func (c *concatenation) readPart(dst []byte, p *part, first int64) error {
	switch {
	case len(dst) == 0:
		return nil
	case p.DType() == c.dtype:
		return p.Read(dst, first)
	case c.dtype == array.Float32:
		return array.ReadAs(c.cache, p, array.As[float32](dst), first)
	}
	return array.ReadAs(c.cache, p, array.As[float64](dst), first)
}

// serveWhole sets up made so that its file is gathered from all members in parallel, and
// cached in one piece.
func (c *concatenation) serveWhole(made *collated, size int64) {
	key, width := cache.Key{Owner: cache.NewOwner()}, int64(c.dtype.Size)
	gather := func(dst []byte) error {
		defer c.retire()
		return parallel.For(len(c.parts), parallel.IO, func(i int) error {
			p := &c.parts[i]
			return c.readPart(dst[p.start*width:p.end*width], p, 0)
		})
	}
	read := func(dst []byte, first int64) error {
		whole, err := c.cache.Bytes(key, int(size), gather)
		if err != nil {
			return err
		}
		defer whole.Release()
		copy(dst, whole.Bytes()[first*width:])
		return nil
	}
	made.file = &tree.File{Content: npy.NewFile(array.New(c.dtype, c.shape, read)), Cache: c.cache, BandSize: readahead.NoBands}
	made.file.OnFinish = func() { c.cache.Retire(key) }
	load := func() error { return read(nil, 0) } // small arrays take longer to download than to decode
	made.Preparation = readahead.Preparation{Size: size, Download: load, Decode: load}
}

// serveStreamed sets up made so that its file is produced in bands as it is read. Only the
// members' stored form is then decoded ahead, which for a Fock matrix is a quarter of the
// size. If the batch is large, that is done only for the leading members, and
// [concatenation.enter] prepares the others as the reader gets near them.
func (c *concatenation) serveStreamed(made *collated) {
	leading, largest := 0, &c.parts[0]
	for i := range c.parts {
		p := &c.parts[i]
		if i == leading && made.Size+p.WorkingSet <= c.cache.Capacity()/cacheShare {
			leading, made.Size = leading+1, made.Size+p.WorkingSet
		}
		if p.WorkingSet > largest.WorkingSet {
			largest = p
		}
	}
	read := func(dst []byte, first int64) error { return c.stream(dst, first, leading) }
	made.file = &tree.File{Content: npy.NewFile(array.New(c.dtype, c.shape, read)), Cache: c.cache}
	made.file.FitBands(largest, largest.WorkingSet)
	made.file.OnFinish = c.retire
	made.Download = func() error {
		return parallel.For(leading, parallel.IO, func(i int) error {
			if download := c.parts[i].Download; download != nil {
				return download()
			}
			return nil
		})
	}
	made.Decode = func() error {
		return parallel.For(leading, parallel.IO, func(i int) error { return c.parts[i].Prepare() })
	}
}

// stream reads from the members in turn. The leading ones have been prepared.
func (c *concatenation) stream(dst []byte, first int64, leading int) error {
	width := int64(c.dtype.Size)
	for i := sort.Search(len(c.parts), func(i int) bool { return c.parts[i].end > first }); len(dst) > 0; i++ {
		p := &c.parts[i]
		if first == p.start && i+1 >= leading {
			c.enter(i)
		}
		n := min(int64(len(dst)), (p.end-first)*width)
		if err := c.readPart(dst[:n], p, first-p.start); err != nil {
			return err
		}
		dst, first = dst[n:], p.end
	}
	return nil
}

// enter records that a reader has reached part i, and starts to prepare the next part.
func (c *concatenation) enter(i int) {
	c.cache.Ahead.Arrive(&c.parts[i])
	if i+1 == len(c.parts) {
		return
	}
	if next := &c.parts[i+1]; c.cache.Ahead.Reserve(next, next.WorkingSet, 1) {
		c.cache.Work.Speculate(next.Prepare)
	}
}

// retire tells the cache that the members' decoded blocks are no longer needed. It keeps the
// blocks that they share with other calculations, which the epoch will read too.
func (c *concatenation) retire() {
	for _, p := range c.parts {
		if p.Retire != nil {
			p.Retire(true)
		}
	}
}
