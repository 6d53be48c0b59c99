package grid

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"sort"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
)

const (
	// maxPieces bounds the memory that planning takes when chunks are tiny.
	maxPieces = 8192
	// taskSpan is how much of a chunk one task covers.
	taskSpan = 256 << 10
)

// A transfer collects the pieces of one call, and copies them chunk by chunk.
type transfer struct {
	grid   *Grid
	dst    []byte // nil to decode without copying
	stop   <-chan struct{}
	pieces []piece
	err    error
	// oneOff is set if no later read is likely to want these blocks.
	oneOff bool
	// assisting is set for a prefetch that leaves one core, and the first block, to the reader.
	assisting bool
	// allAtOnce is set to ask a slow source for all blocks together.
	allAtOnce bool
}

// A task is the unit of parallel work: a span of one chunk. Tasks are planned before the
// chunk's block size is known, so each serves the blocks whose first wanted byte lies in
// its span.
type task struct {
	pieces   wanted
	from, to int64
}

// wanted is the pieces of one chunk, in ascending order.
type wanted []piece

// after returns the pieces that end after offset.
func (w wanted) after(offset int64) wanted {
	return w[sort.Search(len(w), func(i int) bool { return w[i].end() > offset }):]
}

// within returns the pieces that reach into a span of the chunk.
func (w wanted) within(from, to int64) wanted {
	w = w.after(from)
	return w[:sort.Search(len(w), func(i int) bool { return w[i].src >= to })]
}

// next returns the first wanted byte from offset on, if there is one.
func (w wanted) next(offset int64) (int64, bool) {
	w = w.after(offset)
	if len(w) == 0 {
		return 0, false
	}
	return w[0].next(offset), true
}

// blocks yields the offsets of the blocks that the task serves.
func (k task) blocks(blockSize int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for at, ok := k.pieces.next(k.from - k.from%blockSize); ok && at < k.to; {
			start := at - at%blockSize
			if at >= k.from && !yield(start) {
				return
			}
			at, ok = k.pieces.next(start + blockSize)
		}
	}
}

// add adds a flat range of elements to the transfer. dst is its offset in the output.
func (t *transfer) add(first, count, dst int64) {
	t.grid.split(first, count, dst, func(p piece) bool {
		t.pieces = append(t.pieces, p)
		if len(t.pieces) >= maxPieces {
			t.flush()
		}
		return t.err == nil
	})
}

var errStopped = errors.New("stopped")

func (t *transfer) finish() error {
	t.flush()
	if errors.Is(t.err, errStopped) {
		return nil
	}
	return t.err
}

// flush serves the pieces collected so far: first those that are cached, and then the
// rest in parallel.
func (t *transfer) flush() {
	var slow []task
	for k := range t.tasks {
		if t.err != nil {
			break
		}
		if c := t.ready(k); c != nil {
			t.err = t.serve(k, c)
		} else {
			slow = append(slow, k)
		}
	}
	// A read's tasks may all be waiting for the source, so allow many. Decoding has its own limit.
	limit := parallel.IO
	switch {
	case t.allAtOnce:
		limit = 4 * parallel.IO // a block of a megabyte has four tasks, of which one reads
	case t.assisting && len(slow) > 0:
		limit, slow = max(parallel.Cores-1, 1), append(slow[1:], slow[0])
	case t.dst == nil:
		limit = parallel.Cores
	}
	if t.err == nil && len(slow) > 0 {
		t.err = parallel.For(len(slow), limit, func(i int) error {
			c, err := t.grid.chunk(slow[i].pieces[0].chunk)
			if err != nil {
				return err
			}
			return t.serve(slow[i], c)
		})
	}
	t.pieces = t.pieces[:0]
}

// tasks sorts the pieces, and yields the tasks that cover them.
func (t *transfer) tasks(yield func(task) bool) {
	slices.SortFunc(t.pieces, func(a, b piece) int { return cmp.Or(cmp.Compare(a.chunk, b.chunk), cmp.Compare(a.src, b.src)) })
	for rest := t.pieces; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].chunk == rest[0].chunk {
			n++
		}
		pieces := wanted(rest[:n])
		for at, ok := pieces[0].src, true; ok; {
			end := at + taskSpan
			if t.allAtOnce { // align the task, or it might read two blocks one after the other
				end -= at % taskSpan
			}
			if !yield(task{pieces, at, end}) {
				return
			}
			at, ok = pieces.next(end)
		}
		rest = rest[n:]
	}
}

// ready returns the task's chunk if the task needs nothing from the source.
func (t *transfer) ready(k task) *located {
	g := t.grid
	c, found := cache.Peek[*located](g.cache, g.chunkKey(k.pieces[0].chunk))
	if !found {
		return nil
	}
	for offset := range k.blocks(c.BlockSize) {
		if c.Plain != nil || c.Decode != nil && !g.cache.Has(g.blockKey(c, offset)) {
			return nil
		}
	}
	return c
}

// serve copies or prefetches the task's blocks of the chunk c.
func (t *transfer) serve(k task, c *located) error {
	for offset := range k.blocks(c.BlockSize) {
		select {
		case <-t.stop:
			return errStopped
		default:
		}
		var err error
		pieces := k.pieces.within(offset, offset+c.BlockSize)
		switch {
		case t.dst == nil:
			err = t.grid.prefetchBlock(c, offset)
		case c.Decode != nil:
			err = t.copyBlock(pieces, c, offset)
		case c.Plain != nil:
			for i := 0; i < len(pieces) && err == nil; i++ {
				err = t.readPlain(pieces[i], c, offset)
			}
		default:
			for _, p := range pieces {
				p.fill(t.dst, t.grid.Fill)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readPlain reads the part of a piece that lies in the block at offset.
func (t *transfer) readPlain(p piece, c *located, offset int64) error {
	from, to := p.next(offset), min(p.end(), offset+c.BlockSize)
	if len(p.loops) == 0 {
		return readFull(c.Plain, t.dst[p.dst+from-p.src:][:to-from], from)
	}
	scratch, err := t.grid.cache.Scratch(int(to - from))
	if err != nil {
		return err
	}
	defer scratch.Release()
	if err := readFull(c.Plain, scratch.Bytes(), from); err != nil {
		return err
	}
	p.copyFrom(t.dst, scratch.Bytes(), from)
	return nil
}
