package grid

import (
	"sync"

	"github.com/shardfs/shardfs/internal/base/ahead"
	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
)

const (
	// minStreamed is the size of the smallest scratch buffer.
	minStreamed = 32 << 10
	// maxStreamed is the largest block that a stream's reads decode on demand. Larger
	// blocks are prefetched into the cache.
	maxStreamed = 1 << 20
	// maxStreamedRow bounds the total size of one block from each chunk of a [Row].
	maxStreamedRow = 8 << 20
)

// outgrowsCache reports whether one pass over the array would evict its own
// start. Caching its blocks then gains little, evicts everything else, and
// costs as much in fresh pages as fast codecs do in decoding.
func (g *Grid) outgrowsCache() bool {
	return array.Count(g.Shape)*int64(g.ElementSize) > g.cache.Capacity()/4*3
}

// Stream returns a copy of the grid for one sequential reader, who must close closed
// when done. Large chunks are decoded ahead of that reader. If the array outgrows the
// cache, small blocks bypass it through a few buffers of the stream's own.
func (g *Grid) Stream(closed <-chan struct{}) *Grid {
	streaming := *g
	s := &stream{row: g.Row(), stop: closed, blocks: make(map[cache.Key]*streamedBlock)}
	streaming.stream = s
	go func() {
		<-closed
		s.mu.Lock()
		defer s.mu.Unlock()
		s.closed = true
		s.trim(0)
		g.cache.Ahead.Give(ahead.Decoded, s.rows*s.row.Cost)
	}()
	return &streaming
}

// A stream is the state of one sequential reader.
type stream struct {
	row  Row
	stop <-chan struct{}

	mu     sync.Mutex                   // guards all below
	run    ahead.Run                    // in elements
	rows   int64                        // how many rows it has read-ahead budget for
	blocks map[cache.Key]*streamedBlock // the most recent blocks, which neighbouring reads share
	queue  []cache.Key                  // oldest first
	size   int64
	closed bool
}

// follow records a read of the stream, and starts to decode the next rows of chunks.
// Without that, all reads in flight would wait for the same large chunk.
func (g *Grid) follow(first, end int64) {
	s, cores := g.stream, int64(parallel.Cores)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.row.Cost <= maxStreamed || s.closed {
		return
	}
	s.run.Note(first, end, (cores+2)*maxStreamed) // reads run on all cores, so they arrive out of order
	wanted := CountAlong(cores, s.row.Chunks) + 1 // enough to keep every core busy, and one more
	s.rows += g.cache.Ahead.Take(ahead.Decoded, wanted-s.rows, s.row.Cost)
	from, to := s.run.Frontier(), min((s.run.End()/s.row.Elements+1+s.rows)*s.row.Elements, array.Count(g.Shape))
	if s.rows > 0 && from < to && g.cache.Work.Speculate(func() error { return g.Prefetch(from, to-from, s.stop) }) {
		s.run.Advance(to)
	}
}

type streamedBlock struct {
	buffer *cache.Entry // pinned by the stream, and by each read
	decode func() error // runs once
}

// streamLimit returns how many bytes of blocks the grid's stream keeps for chunks like
// c, or 0 if their blocks go through the cache.
func (g *Grid) streamLimit(c *located) int64 {
	size := g.blockSize(c, 0)
	if g.stream == nil || !g.outgrowsCache() || size < minStreamed || size > maxStreamed || g.across > maxStreamedRow/size {
		return 0
	}
	// A read may span two rows, and each core has a read of its own.
	limit := 2*g.across*size + int64(parallel.Cores+2)*maxStreamed
	if limit > g.cache.Capacity()/16 {
		return 0
	}
	return limit
}

// streamedBlock is like [Grid.block], but keeps the block in the stream if it can.
func (g *Grid) streamedBlock(c *located, offset int64) (*cache.Entry, error) {
	b := g.stream.pin(g.blockKey(c, offset), g.streamLimit(c), func() *streamedBlock {
		buffer := g.cache.Spare(int(g.blockSize(c, offset)))
		if buffer == nil {
			return nil
		}
		return &streamedBlock{buffer, sync.OnceValue(func() error {
			return parallel.Safely(func() error { return g.decodeInto(buffer.Bytes(), c, offset) })
		})}
	})
	if b != nil {
		if b.decode() == nil {
			return b.buffer, nil
		}
		b.buffer.Release() // the failure may be temporary, so try again below
	}
	return g.block(c, offset)
}

// pin returns the pinned block for key, and calls create if there is none. It returns
// nil if create does, or if the stream is closed.
func (s *stream) pin(key cache.Key, limit int64, create func() *streamedBlock) *streamedBlock {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.blocks[key]
	if b == nil && !s.closed {
		s.trim(limit)
		b = create()
		if b != nil {
			s.blocks[key], s.queue, s.size = b, append(s.queue, key), s.size+footprint(b)
		}
	}
	if b != nil {
		b.buffer.Retain()
	}
	return b
}

func footprint(b *streamedBlock) int64 { return int64(cap(b.buffer.Bytes())) }

// trim drops the oldest blocks until at most limit bytes are left. It requires s.mu.
func (s *stream) trim(limit int64) {
	for ; s.size > limit; s.queue = s.queue[1:] {
		b := s.blocks[s.queue[0]]
		delete(s.blocks, s.queue[0])
		s.size -= footprint(b)
		b.buffer.Release()
	}
}
