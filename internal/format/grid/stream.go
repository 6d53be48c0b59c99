package grid

import (
	"sync"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
)

const (
	// minStreamed is the size of the smallest scratch buffer.
	minStreamed = 32 << 10
	// maxStreamed is the largest block that the reads of a stream decode for
	// themselves. Larger ones have to be prefetched, through the cache.
	maxStreamed = 1 << 20
	// maxStreamedRow bounds a block from each chunk of a row.
	maxStreamedRow = 8 << 20
)

// outgrowsCache reports whether one pass over the array would evict its own
// start. Caching its blocks then gains little, evicts everything else, and
// costs as much in fresh pages as fast codecs do in decoding.
func (g *Grid) outgrowsCache() bool {
	return array.Count(g.Shape)*int64(g.ElementSize) > g.cache.Capacity()/4*3
}

// Stream returns the grid for a reader that goes through it in order, until
// closed is. If the array outgrows the cache, the reader's blocks pass through
// a few buffers of its own instead.
func (g *Grid) Stream(closed <-chan struct{}) *Grid {
	if !g.outgrowsCache() {
		return g
	}
	streaming := *g
	streaming.stream = &stream{blocks: make(map[cache.Key]*streamedBlock)}
	go func() {
		<-closed
		streaming.stream.close()
	}()
	return &streaming
}

// A stream keeps the last blocks of a sequential reader, for the reads that
// share them.
type stream struct {
	mu     sync.Mutex // guards all below
	blocks map[cache.Key]*streamedBlock
	queue  []cache.Key // oldest first
	size   int64
	closed bool
}

type streamedBlock struct {
	buffer *cache.Entry // pinned by the stream, and by each read
	decode func() error // runs once
}

// streamLimit returns how many bytes the grid's stream keeps of chunks like c,
// or 0 if they go through the cache.
func (g *Grid) streamLimit(c *located) int64 {
	size := g.blockSize(c, 0)
	if g.stream == nil || size < minStreamed || size > maxStreamed || g.across > maxStreamedRow/size {
		return 0
	}
	// Two rows meet within a read, and each core has a read of its own.
	limit := 2*g.across*size + int64(parallel.Cores+2)*maxStreamed
	if limit > g.cache.Capacity()/16 {
		return 0
	}
	return limit
}

// streamedBlock is [Grid.block] through the stream.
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

// pin returns the block for key, after making it if need be, or nil.
func (s *stream) pin(key cache.Key, limit int64, create func() *streamedBlock) *streamedBlock {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.blocks[key]
	if b == nil && !s.closed {
		s.trim(limit)
		if b = create(); b != nil {
			s.blocks[key], s.queue, s.size = b, append(s.queue, key), s.size+footprint(b)
		}
	}
	if b != nil {
		b.buffer.Retain()
	}
	return b
}

func footprint(b *streamedBlock) int64 { return int64(cap(b.buffer.Bytes())) }

// trim drops the oldest blocks until limit bytes are left. It needs s.mu.
func (s *stream) trim(limit int64) {
	for ; s.size > limit; s.queue = s.queue[1:] {
		b := s.blocks[s.queue[0]]
		delete(s.blocks, s.queue[0])
		s.size -= footprint(b)
		b.buffer.Release()
	}
}

func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.trim(0)
}
