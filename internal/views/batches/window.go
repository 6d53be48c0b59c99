package batches

import (
	"math/bits"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/ahead"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/anndata"
)

// A window is consecutive batches of one column, gathered at once and cached.
// Its length is a power of two, and its start a multiple of that.
//
// A shuffled batch decodes a block for each row, and uses little of it. Gathering hundreds
// of batches at once decodes each shared block only once. So windows grow for as long as a
// reader opens the batches in sequence.
type window struct{ start, length int64 }

const (
	// maxWindowLength bounds the search for a window, and the wait for one.
	maxWindowLength = 1024
	// One window of every column, or one file of a batch of calculations, may take
	// 1/cacheShare of the cache. Two windows are in use at a time.
	cacheShare = 8
	// unchunkedWindowSize is large enough to hand to another core, and small enough
	// to stay in the processor's cache until it is read.
	unchunkedWindowSize = 1 << 20
	// A batch of unchunked rows that is larger than this gets no window, and is read in bands.
	// The page faults for a new window would cost more than reading its rows.
	maxUnchunkedBatch = 8 << 20
	// slack is how far a batch may be from the last and still continue a run, since
	// the workers of a data loader overtake each other.
	slack = 64
)

// windowLimit returns the length of the column's longest window, given the size of
// one row of all columns.
func (c *column) windowLimit(allRowSize int64) int64 {
	l := c.loader
	room := l.cache.Capacity() / cacheShare / l.opts.Size
	if !l.isUnchunked {
		return floorPowerOfTwo(min(room/allRowSize, maxWindowLength))
	}
	rowSize := max(c.rowSize, 1)
	room = min(room, maxUnchunkedBatch/l.opts.Size)
	return floorPowerOfTwo(min(room/rowSize, max(unchunkedWindowSize/rowSize/l.opts.Size, 1), maxWindowLength))
}

func floorPowerOfTwo(n int64) int64 { return 1 << bits.Len64(uint64(n)) >> 1 }

// windows is a column's readahead state, with a run for each recently read epoch.
type windows struct {
	perEpoch[ahead.Run]
	finished atomic.Pointer[cache.Key] // the window that was last read to its end
}

// A run follows the readers of one epoch, in batches.
type run = epochState[ahead.Run]

func (w window) key(r *run) cache.Key {
	return cache.Key{Owner: r.owner, Part: 2*w.start + w.length} // the window's middle, doubled
}

// extend records that batch b was opened, and returns the run's length less the batches that
// it skipped. That stays near 0 for a reader that skips most batches, as one rank of several
// does.
func (ws *windows) extend(r *run, b int64) int64 {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	r.readers.Note(b, b+1, slack)
	return max(r.readers.Length()-r.readers.Skipped(), 0)
}

// find returns a window that contains batch b and is cached or being loaded. If there is
// none, it returns the window of b alone, and false.
func (c *column) find(r *run, b int64) (w window, found bool) {
	for length := c.maxWindow; length > 0; length /= 2 {
		w = window{b - b%length, length}
		if c.loader.cache.Has(w.key(r)) {
			return w, true
		}
	}
	return w, false
}

// load returns the pinned content of a window. For a sparse matrix it also returns the
// selection of rows, which is needed to read that content.
func (c *column) load(r *run, e epoch, w window) (content *cache.Entry, selection *anndata.Selection, err error) {
	l, key := c.loader, w.key(r)
	from, to := l.even.span(w.start, w.length)
	if c.sparse == nil {
		content, err = l.cache.Bytes(key, int((to-from)*c.rowSize), func(dst []byte) error { return c.gather(dst, e, from) })
		return content, nil, err
	}
	selection, err = cache.Value(l.cache, cache.Key{Owner: key.Owner, Part: -key.Part}, func() (*anndata.Selection, int, error) {
		rows := make([]int64, to-from)
		if err := l.orders.read(rows, e, from); err != nil {
			return nil, 0, err
		}
		// Some rows have far more entries than the mean.
		selection, err := c.sparse.Select(rows, 2*l.cache.Capacity()/cacheShare)
		return selection, len(rows) * anndata.RowFootprint, err
	})
	if err == nil {
		content, err = l.cache.Bytes(key, selection.Size(), selection.Load)
	}
	return content, selection, err
}

// hold pins the window that has batch b of a dense column, and returns the batch's elements.
func (c *column) hold(e epoch, b int64) (*cache.Entry, []byte, error) {
	r := c.windows.of(e)
	w, _ := c.find(r, b)
	content, _, err := c.load(r, e, w)
	if err != nil {
		return nil, nil, err
	}
	start, _ := c.loader.even.span(w.start, w.length)
	from, to := c.loader.even.span(b, 1)
	return content, content.Bytes()[(from-start)*c.rowSize : (to-start)*c.rowSize], nil
}

// readSparse reads from flat index first of batch b of a sparse column.
func (c *column) readSparse(dst []byte, e epoch, b, first int64) error {
	r := c.windows.of(e)
	w, _ := c.find(r, b)
	content, selection, err := c.load(r, e, w)
	if err != nil {
		return err
	}
	defer content.Release()
	return selection.Read(dst, content.Bytes(), first+(b-w.start)*c.loader.opts.Size*c.width)
}

// retireBefore retires the window that ends where batch b starts, so that the next window
// can reuse its buffer. Page faults are a large part of the cost of sparse rows.
func (c *column) retireBefore(r *run, b int64) {
	if w, found := c.find(r, max(b-1, 0)); found && w.start+w.length == b {
		c.loader.cache.Retire(w.key(r))
	}
}

// finish records that batch b has been read. If b is the last of its window, finish retires
// the window that was finished before. The buffer of b's own window may still be pinned by
// the last reply, and then could not be retired.
func (c *column) finish(r *run, b int64) {
	w, found := c.find(r, b)
	if !found || w.start+w.length != b+1 {
		return
	}
	if before := c.windows.finished.Swap(new(w.key(r))); before != nil {
		c.loader.cache.Retire(*before)
	}
}

// readAhead starts to load the window that follows the one with batch b, unless the batches
// are being opened at random.
func (c *column) readAhead(e epoch, b int64) {
	l, r := c.loader, c.windows.of(e)
	inOrder := c.windows.extend(r, b)
	if c.sparse != nil {
		c.retireBefore(r, b-slack/2)
	}
	current, _ := c.find(r, b)
	l.cache.Ahead.Arrive(current.key(r))
	start := current.start + current.length
	if _, found := c.find(r, start); found || start >= l.even.count || inOrder < 2 && b > 0 {
		return
	}
	batchSize := max(l.opts.Size*c.windowRowSize(), 1)
	fitting := min(inOrder/2, c.maxWindow, start&-start, l.cache.Ahead.Room(ahead.Decoded)/batchSize)
	next := window{start, floorPowerOfTwo(max(fitting, 1))}
	l.cache.Work.Speculate(func() error {
		if !l.cache.Ahead.Reserve(next.key(r), next.length*batchSize, (start-b)*int64(len(l.columns))) {
			return nil
		}
		content, _, err := c.load(r, e, next)
		if err == nil {
			content.Release()
		}
		return err
	})
}
