package zarr

import (
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/codec/blosc"
	"github.com/shardfs/shardfs/internal/format/grid"
)

// A Blosc frame describes itself, so the codec's configuration matters only to writers.
func init() {
	registry["blosc"] = func(b *builder, _ fields) error {
		return b.addCompressor(stage{role: roleBlosc, decode: blosc.Decoder(b.cache), declaredSize: blosc.Size, ratio: blosc.Ratio})
	}
}

// minBlockwise is the size up to which a chunk is decoded whole, because reading
// its block offsets first would cost more than it saves.
const minBlockwise = 64 << 10

// bloscChunk returns a chunk of size bytes that is read and decoded block by block.
func bloscChunk(s section, size int64, c *cache.Cache) (grid.Chunk, error) {
	s = s.cached(c)
	frame, err := blosc.ReadFrame(s, s.size, size)
	if err != nil {
		return grid.Chunk{}, s.damage(err)
	}
	if frame.Plain() {
		return grid.Chunk{Plain: s.part(blosc.HeaderSize, size)}, nil
	}
	decode := func(dst []byte, offset int64) error {
		block := int(offset) / frame.BlockSize
		start, length := frame.Extent(block)
		stored, err := s.part(int64(start), int64(length)).load(c)
		if err != nil {
			return err
		}
		defer stored.Release()
		c.Retire(s.cacheKey) // later reads will want the decoded block, not the stored bytes
		return s.damage(frame.DecodeBlock(dst, stored.Bytes(), block, c))
	}
	return grid.Chunk{Decode: decode, BlockSize: int64(frame.BlockSize), Footprint: 8 * frame.Blocks()}, nil
}
