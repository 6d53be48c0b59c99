package zarr

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/codec"
	"github.com/shardfs/shardfs/internal/format/grid"
)

// A pipeline decodes a chunk, or unwraps a chunk pack.
type pipeline struct {
	cache      *cache.Cache // provides scratch buffers between stages
	chunkShape []int64      // along the array's own axes
	stages     []stage      // in the order of encoding
	stored     size
	packing    *packing // if set, the stages give a chunk pack rather than elements
}

// A stage undoes one codec. Where the metadata fixes the size of the codec's
// output, decode is only called with input of that size.
type stage struct {
	decode codec.Func
	// declaredSize, if set, returns the decoded size that the input declares, or 0.
	declaredSize func(src []byte) uint64
	// ratio is set for a compressor.
	ratio   codec.Ratio
	decoded size
	role    role
}

// tooLarge reports whether the stage needs more than can be decoded at once.
func (s stage) tooLarge() bool {
	return s.decoded.exact && s.decoded.bytes > grid.MaxBlockSize && s.role != roleByteSwap
}

// A role marks the stages that a reader can undo for a part of a chunk.
type role int

const (
	roleByteSwap role = iota + 1
	roleBlosc
)

// A size is a number of bytes, or a limit on it.
type size struct {
	bytes int64
	exact bool
}

func exactly(bytes int64) size { return size{bytes, true} }
func atMost(bytes int64) size  { return size{bytes, false} }

// check refuses stored data of n bytes that cannot be of this size.
func (s size) check(n int64) error {
	switch {
	case s.exact && n != s.bytes:
		return fmt.Errorf("has %d bytes where %d are expected", n, s.bytes)
	case n > s.bytes:
		return fmt.Errorf("has %d bytes where at most %d are expected", n, s.bytes)
	case n == 0:
		return errors.New("is empty")
	}
	return nil
}

// checkStored refuses stored data that is too large or too small to decode to a
// chunk. It runs before any memory is set aside for the chunk.
func (p *pipeline) checkStored(s section) error {
	if err := p.stored.check(s.size); err != nil || p.stored.exact {
		return s.damage(err)
	}
	ratio := codec.Ratio(1)
	for _, stage := range slices.Backward(p.stages) {
		ratio *= max(stage.ratio, 1)
		if stage.decoded.exact {
			return s.damage(ratio.Check(s.size, stage.decoded.bytes))
		}
	}
	return nil // the size will come from a header, which stage.run checks
}

// innermost returns the pipeline of the chunks that hold elements.
func (p *pipeline) innermost() *pipeline {
	for p.packing != nil {
		p = p.packing.inner
	}
	return p
}

// decodeInto fills dst with the decoded content of s.
func (p *pipeline) decodeInto(dst []byte, s section) error {
	if len(p.stages) == 0 {
		_, err := s.ReadAt(dst, 0)
		return err
	}
	return p.run(s, p.stages[1:], func(data []byte) error { return codec.Exact(p.stages[0].decode, dst, data) })
}

// decodeCached returns the decoded content of s, whose size is not known
// beforehand, from the cache if it is there under key.
func (p *pipeline) decodeCached(key cache.Key, s section) ([]byte, error) {
	return cache.Value(p.cache, key, func() (content []byte, size int, err error) {
		err = p.run(s, p.stages, func(data []byte) error {
			content = bytes.Clone(data)
			return nil
		})
		return content, len(content), err
	})
}

// run reads s, undoes the stages from last to first, and calls use with the result,
// which is valid only during the call.
func (p *pipeline) run(s section, stages []stage, use func(data []byte) error) error {
	scratch, err := s.load(p.cache)
	if err != nil {
		return err
	}
	defer func() { scratch.Release() }()
	data := scratch.Bytes()
	for _, stage := range slices.Backward(stages) {
		output, n, err := stage.run(data, p.cache)
		if err != nil {
			return s.damage(err)
		}
		scratch.Release()
		scratch, data = output, output.Bytes()[:n]
	}
	return s.damage(use(data))
}

// run decodes src into scratch. If the decoded size is not known, it starts with
// a guess, and tries again with more room for as long as that is too small.
func (s stage) run(src []byte, c *cache.Cache) (*cache.Entry, int, error) {
	if s.ratio > 0 {
		if err := s.ratio.Check(int64(len(src)), int64(min(s.declared(src), math.MaxInt64))); err != nil {
			return nil, 0, err
		}
	}
	limit := min(s.decoded.bytes, grid.MaxBlockSize)
	for room := min(s.guess(src), limit); ; room = min(4*room, limit) {
		scratch, err := c.Scratch(int(room))
		if err != nil {
			return nil, 0, err
		}
		var n int
		err = parallel.Safely(func() (err error) { // so that a panic cannot leak the scratch
			n, err = s.decode(scratch.Bytes(), src)
			return err
		})
		if err == nil && s.decoded.exact && int64(n) != s.decoded.bytes {
			err = codec.WrongSize(int64(n), s.decoded.bytes)
		}
		if err == nil {
			return scratch, n, nil
		}
		scratch.Release()
		if !errors.Is(err, codec.ErrTooLong) {
			return nil, 0, err
		}
		if room == limit || s.declared(src) > uint64(limit) {
			return nil, 0, fmt.Errorf("%w: over %d", err, limit)
		}
	}
}

func (s stage) declared(src []byte) uint64 {
	if s.declaredSize == nil {
		return 0
	}
	return s.declaredSize(src)
}

// guess returns the first size of buffer to try for decoding src.
func (s stage) guess(src []byte) int64 {
	if s.decoded.exact {
		return s.decoded.bytes
	}
	if declared := s.declared(src); declared > 0 && declared <= uint64(s.decoded.bytes) {
		return int64(declared)
	}
	return int64(4*len(src) + 1024)
}
