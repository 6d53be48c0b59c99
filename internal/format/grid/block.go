package grid

import (
	"errors"
	"fmt"
	"io"

	"github.com/shardfs/shardfs/internal/base/cache"
)

const (
	// A plain chunk is not cached. Only its wanted parts are read, up to plainSpan bytes
	// at a time. But if a [Row] has more than maxPlainAcross chunks, each would give a
	// read only a few bytes, so then they are cached in blocks of plainBlockSize.
	plainSpan      = 4 << 20
	maxPlainAcross = 16
	plainBlockSize = 64 << 10

	chunkFootprint = 256
)

// A located chunk is one that the Locator has found. Its BlockSize is always set.
type located struct {
	Chunk
	number int64
}

func (g *Grid) chunkKey(number int64) cache.Key { return cache.Key{Owner: g.chunks, Part: number} }

func (g *Grid) blockKey(c *located, offset int64) cache.Key {
	return cache.Key{Owner: g.blocks, Part: c.number*g.chunkSize + offset}
}

func (g *Grid) blockSize(c *located, offset int64) int64 { return min(c.BlockSize, g.chunkSize-offset) }

// chunk returns the chunk that has a C-order number, and locates it unless it is cached.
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

// errReshaped means that a chunk was located again and had blocks of another size. That
// happens only if the source has changed without that being detected.
var errReshaped = errors.New("a chunk changed while it was being read")

// block returns the block that starts at offset in a chunk, pinned in the cache. It
// decodes the block if it is not there.
func (g *Grid) block(c *located, offset int64) (*cache.Entry, error) {
	key, size := g.blockKey(c, offset), g.blockSize(c, offset)
	if !g.cache.Has(key) {
		defer g.cache.Work.EndDecode(g.cache.Work.BeginDecode(size))
	}
	block, err := g.cache.Bytes(key, int(size), func(dst []byte) error { return c.Decode(dst, offset) })
	if err == nil && int64(len(block.Bytes())) != size {
		block.Release()
		return nil, errReshaped
	}
	return block, err
}

// decodeInto decodes a block into a buffer that exists already.
func (g *Grid) decodeInto(dst []byte, c *located, offset int64) error {
	defer g.cache.Work.EndDecode(g.cache.Work.BeginDecode(int64(len(dst))))
	return c.Decode(dst, offset)
}

func readFull(r io.ReaderAt, dst []byte, offset int64) error {
	if n, err := r.ReadAt(dst, offset); n < len(dst) {
		return err
	}
	return nil
}
