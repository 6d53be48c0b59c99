package grid

import "github.com/shardfs/shardfs/internal/base/cache"

// A route says how a decoded block gets to the reader.
type route int

const (
	// viaCache keeps the block for later reads.
	viaCache route = iota
	// viaScratch decodes into a temporary buffer, so that the block evicts nothing.
	viaScratch
	// viaStream keeps the block only for the next few reads of one sequential reader.
	viaStream
	// direct decodes straight into the reader's buffer.
	direct
)

// route chooses the route for the block at offset. pieces are the wanted parts of it.
func (t *transfer) route(pieces wanted, c *located, offset int64) route {
	g := t.grid
	streamed := g.streamLimit(c) > 0
	if !t.oneOff && !streamed || g.cache.Has(g.blockKey(c, offset)) {
		return viaCache
	}
	if t.oneOff {
		return viaScratch
	}
	if p := pieces[0]; len(pieces) == 1 && len(p.loops) == 0 && p.src <= offset && offset+g.blockSize(c, offset) <= p.end() {
		return direct // this read takes all of the block, so no other needs it
	}
	return viaStream
}

// copyBlock copies the wanted pieces of the block at offset.
func (t *transfer) copyBlock(pieces wanted, c *located, offset int64) (err error) {
	g, size := t.grid, t.grid.blockSize(c, offset)
	var block *cache.Entry
	switch t.route(pieces, c, offset) {
	case direct:
		return g.decodeInto(t.dst[pieces[0].dst+offset-pieces[0].src:][:size], c, offset)
	case viaScratch:
		return t.copyThroughScratch(pieces, c, offset)
	case viaStream:
		block, err = g.streamedBlock(c, offset)
	case viaCache:
		block, err = g.block(c, offset)
	}
	if err != nil {
		return err
	}
	defer block.Release()
	pieces.copyFrom(t.dst, block.Bytes(), offset)
	return nil
}

func (t *transfer) copyThroughScratch(pieces wanted, c *located, offset int64) error {
	g, size := t.grid, t.grid.blockSize(c, offset)
	defer g.cache.Work.EndDecode(g.cache.Work.BeginDecode(size))
	block, err := g.cache.Scratch(int(size))
	if err != nil {
		return err
	}
	defer block.Release()
	if err := c.Decode(block.Bytes(), offset); err != nil {
		return err
	}
	pieces.copyFrom(t.dst, block.Bytes(), offset)
	return nil
}

func (w wanted) copyFrom(dst, block []byte, offset int64) {
	for _, p := range w {
		p.copyFrom(dst, block, offset)
	}
}

// prefetchBlock decodes a block into the cache, unless that would gain nothing:
// the reads of a stream decode their blocks for themselves.
func (g *Grid) prefetchBlock(c *located, offset int64) error {
	if c.Decode == nil || g.streamLimit(c) > 0 || g.cache.Has(g.blockKey(c, offset)) {
		return nil
	}
	block, err := g.block(c, offset)
	if err == nil {
		block.Release()
	}
	return err
}
