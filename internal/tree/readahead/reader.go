// Package readahead computes the next bands of a file on other cores while a
// sequential reader is busy with the last ones.
package readahead

import (
	"cmp"
	"io"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
)

const (
	// defaultBandSize is the largest read that FUSE sends.
	defaultBandSize = 1 << 20
	// slack is how far a read may be from the last one and still continue it:
	// the kernel's own readahead arrives out of order, and stdio steps back.
	slack = 512 << 10
	// minRun is how much is read in sequence before readahead starts, so that
	// neither a look at the header nor a stray page fault starts it.
	minRun = 256 << 10
)

// A Reader is an open file with readahead, safe for concurrent use.
type Reader struct {
	content  io.ReaderAt
	size     int64
	bandSize int64
	cache    *cache.Cache
	closed   chan struct{}

	mu     sync.Mutex // guards all below
	next   int64      // where a sequential reader continues
	run    int64      // bytes read in sequence so far
	window []*band    // consecutive
}

// New returns a Reader of content that borrows its bands from c. A bandSize of
// 0 is the default, and a nil c means no readahead.
func New(content io.ReaderAt, size int64, bandSize int, c *cache.Cache) *Reader {
	if bandSize == 0 {
		bandSize = defaultBandSize
	}
	return &Reader{content: content, size: size, bandSize: int64(bandSize), cache: c, closed: make(chan struct{})}
}

// Closed returns a channel that Close closes.
func (r *Reader) Closed() <-chan struct{} { return r.closed }

// Finished reports whether the last reads went through most of the file, to its end.
func (r *Reader) Finished() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.next == r.size && r.run > r.size/2
}

// Close ends the readahead. It must be called once, after the last read.
func (r *Reader) Close() error {
	close(r.closed)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop(len(r.window))
	return nil
}

// ReadAt implements [io.ReaderAt].
func (r *Reader) ReadAt(dst []byte, off int64) (int, error) {
	var loan Loan
	defer loan.Return()
	if err := r.Lend(&loan, dst, off); err != nil {
		return 0, err
	}
	n := 0
	for _, part := range loan.Parts() {
		if &part[0] != &dst[n] {
			copy(dst[n:], part)
		}
		n += len(part)
	}
	if n < len(dst) {
		return n, io.EOF
	}
	return n, nil
}

// Lend is ReadAt without the copy: it fills an empty loan with the bytes from
// off, as many as fit in buf or are left in the file. Its parts are in ready
// bands where there are any, and in buf otherwise. The caller returns the loan
// even after an error.
func (r *Reader) Lend(loan *Loan, buf []byte, off int64) error {
	end := min(off+int64(len(buf)), r.size)
	if off >= end {
		return nil
	}
	r.advance(loan, off, end)
	at := off
	direct := func(upTo int64) error {
		if at >= upTo {
			return nil
		}
		part := buf[at-off : upTo-off]
		loan.add(part)
		if n, err := r.content.ReadAt(part, at); n < len(part) {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		at = upTo
		return nil
	}
	for _, b := range loan.bands[:loan.held] {
		if err := direct(b.start); err != nil {
			return err
		}
		// A band that failed may still be sound where this read wants it.
		if b.fill(r.content) == nil {
			upTo := min(end, b.end)
			loan.add(b.buffer.Bytes()[at-b.start : upTo-b.start])
			at = upTo
		}
	}
	return direct(end)
}

// advance moves the window to a read of [off, end), and puts the bands that
// overlap it into loan.
func (r *Reader) advance(loan *Loan, off, end int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if off < r.next-slack || off > r.next+slack {
		r.run, r.next = 0, off
		r.drop(len(r.window))
	}
	sequential := r.run > 0 || end-off >= defaultBandSize/2
	r.run += max(end-max(off, r.next), 0)
	r.next = max(r.next, end)

	behind := 0
	for behind < len(r.window) && r.window[behind].end+slack/2 <= off {
		behind++
	}
	r.drop(behind)
	if sequential && r.run >= minRun && r.cache != nil {
		r.extend(end)
	}
	for _, b := range r.window {
		if b.start < end && off < b.end && loan.held < len(loan.bands) {
			b.buffer.Retain()
			loan.bands[loan.held] = b
			loan.held++
		}
	}
}

// extend starts bands until enough lie beyond from. It needs r.mu.
func (r *Reader) extend(from int64) {
	limit := min(from+max(int64(parallel.Cores+1)*defaultBandSize, r.bandSize/2), r.size)
	if n := len(r.window); n > 0 {
		from = max(from, r.window[n-1].end)
	}
	for ; from < limit; from += r.bandSize {
		buffer := r.cache.Spare(int(r.bandSize))
		if buffer == nil {
			return
		}
		b := &band{start: from, end: min(from+r.bandSize, r.size), buffer: buffer}
		r.window = append(r.window, b)
		b.fillAhead(r.content)
	}
}

// drop removes the first n bands from the window. It needs r.mu.
func (r *Reader) drop(n int) {
	for _, b := range r.window[:n] {
		b.dropped.Store(true)
		b.buffer.Release()
	}
	r.window = slices.Delete(r.window, 0, n)
}
