// Package readahead prepares data on other cores before a tree's readers ask for it. Within
// a file, a [Reader] computes the next bands, which are ranges of bytes. Across files, a
// [Lookahead] decodes the files that are about to be opened.
package readahead

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/ahead"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
)

// NoBands is the band size that turns readahead off.
const NoBands = -1

const (
	// defaultBandSize is the largest read that FUSE sends.
	defaultBandSize = 1 << 20
	// slack is how far a read may be from the last one and still continue it:
	// the kernel's own readahead arrives out of order, and stdio steps back.
	slack = 512 << 10
	// minRun is how much is read in sequence before readahead starts, so that
	// neither a look at the header nor a stray page fault starts it.
	minRun = 256 << 10
	// minStreamed is the same for [Reader.Stream], which may start far more work.
	minStreamed = 1 << 20
)

// A Reader is an open file with readahead, safe for concurrent use.
type Reader struct {
	// Stream, if set before the first read, returns a faster reader of the content for
	// sequential access. When the channel is closed, that reader must free its buffers, but stay
	// usable. Stream is called again if sequential reading resumes.
	Stream func(closed <-chan struct{}) io.ReaderAt
	// Hold, if set before the first read, pins a buffer and returns the part of it that holds
	// the last bytes of the content. Reads of those bytes then need no copy. If Hold fails, they
	// are read as usual.
	Hold func() (buffer *cache.Entry, last []byte, err error)

	content  io.ReaderAt
	size     int64
	bandSize int64
	cache    *cache.Cache
	closed   chan struct{}
	holder   ahead.Holder

	mu           sync.Mutex // guards all below
	run          ahead.Run
	window       []*band     // consecutive bands near the reader's position
	stream       io.ReaderAt // nil until there has been a long run
	streamClosed chan struct{}
	reading      int // reads in progress
}

// New returns a Reader of content that borrows its buffers from c. A bandSize
// of 0 stands for the default.
func New(content io.ReaderAt, size int64, bandSize int, c *cache.Cache) *Reader {
	if bandSize == 0 {
		bandSize = defaultBandSize
	}
	r := &Reader{content: content, size: size, bandSize: int64(bandSize), cache: c, closed: make(chan struct{})}
	r.holder.Yield = r.yield
	return r
}

// Closed returns a channel that Close closes.
func (r *Reader) Closed() <-chan struct{} { return r.closed }

// Finished reports whether the latest run of sequential reads covered over half of the file,
// and reached its end.
func (r *Reader) Finished() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.run.End() == r.size && r.run.Length() > r.size/2
}

// Close stops the readahead. Later calls of Close and ReadAt return [fs.ErrClosed].
func (r *Reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isClosed() {
		return fs.ErrClosed
	}
	close(r.closed)
	r.release()
	return nil
}

func (r *Reader) isClosed() bool {
	select {
	case <-r.closed:
		return true
	default:
		return false
	}
}

// ReadAt implements [io.ReaderAt]. If the source has many reads in progress, it
// first waits for its turn.
func (r *Reader) ReadAt(dst []byte, off int64) (int, error) {
	if off < 0 {
		return 0, fmt.Errorf("negative offset %d", off)
	}
	if r.isClosed() || !r.cache.Work.BeginRead(r.closed) {
		return 0, fs.ErrClosed
	}
	loan := Loan{admitted: r.cache.Work}
	defer loan.Return()
	if err := r.fill(&loan, dst, off, min(off+int64(len(dst)), r.size)); err != nil {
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

// ErrCancelled means that a read was given up before it had started.
var ErrCancelled = errors.New("the read was cancelled")

// Lend is like ReadAt, but avoids a copy by lending the Reader's own buffers. It fills an
// empty loan with size bytes from off, or with as many as the file has left. If the source
// has many reads in progress, it first waits for its turn or for cancel to be closed. The
// caller must call loan.Return, even after an error.
func (r *Reader) Lend(loan *Loan, off int64, size int, cancel <-chan struct{}) error {
	if !r.cache.Work.BeginRead(cancel) {
		return ErrCancelled
	}
	loan.admitted = r.cache.Work
	return r.fill(loan, nil, off, min(off+int64(size), r.size))
}

// fill puts the bytes [off, end) into loan. Bytes that no band holds are read into buf, or
// into a scratch buffer if buf is nil.
func (r *Reader) fill(loan *Loan, buf []byte, off, end int64) error {
	if off >= end {
		return nil
	}
	content, at := r.advance(loan, off, end), off
	defer r.endRead(end - off)
	direct := func(upTo int64) (err error) {
		if at >= upTo {
			return nil
		}
		if buf == nil {
			if loan.scratch, err = r.cache.Scratch(int(end - off)); err != nil {
				return err
			}
			buf = loan.scratch.Bytes()
		}
		part := buf[at-off : upTo-off]
		loan.add(part)
		if n, err := content.ReadAt(part, at); n < len(part) {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		at = upTo
		return nil
	}
	if r.Hold != nil {
		if buffer, last, err := r.Hold(); err == nil {
			loan.holding = buffer
			start := r.size - int64(len(last))
			if err := direct(min(start, end)); err != nil || at == end {
				return err
			}
			loan.add(last[at-start : end-start])
			return nil
		}
	}
	for _, b := range loan.bands[:loan.held] {
		if err := direct(b.start); err != nil {
			return err
		}
		// If a band failed, read its range directly: the damage may lie outside this read.
		if b.fill(content) == nil {
			upTo := min(end, b.end)
			loan.add(b.buffer.Bytes()[at-b.start : upTo-b.start])
			at = upTo
		}
	}
	return direct(end)
}

// advance moves the window to a read of [off, end), and puts the bands that overlap the read
// into loan. It returns what to read from: r.stream during a long run, and otherwise
// r.content.
func (r *Reader) advance(loan *Loan, off, end int64) (content io.ReaderAt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	continues := r.run.Note(off, end, slack)
	sequential := continues || end-off >= defaultBandSize/2
	if !sequential {
		r.release()
	} else if !continues {
		r.drop(len(r.window))
	}
	r.reading++
	content = r.content
	if r.Stream != nil && sequential && r.run.Length() > minStreamed && !r.isClosed() {
		if r.stream == nil {
			r.streamClosed = make(chan struct{})
			r.stream = r.Stream(r.streamClosed)
		}
		content = r.stream
	}

	behind := 0
	for behind < len(r.window) && r.window[behind].end+slack/2 <= off {
		behind++
	}
	r.drop(behind)
	if sequential && r.run.Length() >= minRun && r.bandSize != NoBands && r.run.End() < r.size && !r.isClosed() {
		r.extend(content, end)
	}
	for _, b := range r.window {
		if b.start < end && off < b.end && loan.held < len(loan.bands) {
			b.buffer.Retain()
			loan.bands[loan.held] = b
			loan.held++
		}
	}
	return content
}

// endRead ends a read of size bytes that advance began.
func (r *Reader) endRead(size int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reading--
	r.cache.Ahead.NoteRead(&r.holder, size)
	// A gap in the run may be a read that is arriving late, and still needs its band.
	atEnd := r.run.End() == r.size && r.run.Skipped() == 0 && r.reading == 0
	if atEnd || len(r.window) == 0 && r.stream == nil {
		r.release()
	}
}

// yield is [ahead.Holder.Yield].
func (r *Reader) yield() {
	if !r.mu.TryLock() {
		return
	}
	defer r.mu.Unlock()
	if r.reading == 0 {
		r.release()
	}
}

// release gives back the bands and the stream. It needs r.mu.
func (r *Reader) release() {
	r.drop(len(r.window))
	if r.stream != nil {
		close(r.streamClosed)
		r.stream = nil
	}
	r.cache.Ahead.Forget(&r.holder)
}

// extend adds bands to the window until it reaches far enough past from, or the cache has no
// room. It needs r.mu.
func (r *Reader) extend(content io.ReaderAt, from int64) {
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
		b.fillAhead(content, r.cache)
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
