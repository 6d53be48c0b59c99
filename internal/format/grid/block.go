package grid

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
)

const (
	// A plain chunk is read only where it is wanted, up to plainSpan bytes at a
	// time. But past maxPlainAcross chunks side by side, each would give a read
	// only a few bytes, so they are cached in blocks like any other.
	plainSpan      = 4 << 20
	maxPlainAcross = 16
	plainBlockSize = 64 << 10

	chunkFootprint = 256
	// decodeBudget bounds the output of the decodes in flight, and with it
	// their scratch.
	decodeBudget = 128 << 20
)

var decoding = semaphore.NewWeighted(decodeBudget)

// A located chunk has a BlockSize, whatever its kind.
type located struct {
	Chunk
	number int64
}

func (g *Grid) chunkKey(number int64) cache.Key { return cache.Key{Owner: g.chunks, Part: number} }

func (g *Grid) blockKey(c *located, offset int64) cache.Key {
	return cache.Key{Owner: g.blocks, Part: c.number*g.chunkSize + offset}
}

func (g *Grid) blockSize(c *located, offset int64) int64 { return min(c.BlockSize, g.chunkSize-offset) }

func (g *Grid) chunk(number int64) (*located, error) {
	return cache.Value(g.cache, g.chunkKey(number), func() (*located, int, error) {
		c, err := g.locate(g.position(number))
		switch plain := c.Plain; {
		case err != nil:
			return nil, 0, err
		case plain != nil && g.across > maxPlainAcross:
			c.Plain, c.BlockSize = nil, plainBlockSize
			c.Decode = func(dst []byte, offset int64) error { return readFull(plain, dst, offset) }
		case plain != nil:
			c.BlockSize = plainSpan
		case c.BlockSize == 0:
			c.BlockSize = g.chunkSize
		}
		if c.Decode != nil && min(c.BlockSize, g.chunkSize) > MaxBlockSize {
			return nil, 0, fmt.Errorf("compressed chunks of %d bytes are over the limit of 2 GiB", g.chunkSize)
		}
		return &located{c, number}, chunkFootprint + c.Footprint, nil
	})
}

// errReshaped can only come of a source that changed without its store noticing.
var errReshaped = errors.New("a chunk changed while it was being read")

// block returns the pinned block that starts at offset in a chunk.
func (g *Grid) block(c *located, offset int64) (*cache.Entry, error) {
	key, size := g.blockKey(c, offset), g.blockSize(c, offset)
	if !g.cache.Has(key) {
		defer decoding.Release(admit(size))
	}
	block, err := g.cache.Bytes(key, int(size), func(dst []byte) error { return c.Decode(dst, offset) })
	if err == nil && int64(len(block.Bytes())) != size {
		block.Release()
		return nil, errReshaped
	}
	return block, err
}

// passingBlock is block without a place in the cache.
func (g *Grid) passingBlock(c *located, offset int64) (*cache.Entry, error) {
	size := g.blockSize(c, offset)
	defer decoding.Release(admit(size))
	block, err := g.cache.Scratch(int(size))
	if err != nil {
		return nil, err
	}
	if err := c.Decode(block.Bytes(), offset); err != nil {
		block.Release()
		return nil, err
	}
	return block, nil
}

// decodeAdmitted decodes a block into a buffer that exists already.
func decodeAdmitted(c *located, dst []byte, offset int64) error {
	defer decoding.Release(admit(int64(len(dst))))
	return c.Decode(dst, offset)
}

// admit waits until a block may be decoded, and returns the weight to release.
// It lets in twice the cores, since a decode starts by waiting for its input,
// and more of blocks so small that the wait is most of the work.
func admit(size int64) (weight int64) {
	const small = 64 << 10
	atOnce := 2 * parallel.Cores
	if size <= small {
		atOnce = parallel.IO
	}
	weight = min(max(size, decodeBudget/int64(atOnce)), decodeBudget)
	_ = decoding.Acquire(context.Background(), weight) // fails only with its context
	return weight
}

func readFull(r io.ReaderAt, dst []byte, offset int64) error {
	if n, err := r.ReadAt(dst, offset); n < len(dst) {
		return err
	}
	return nil
}
