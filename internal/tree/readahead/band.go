package readahead

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/work"
)

// A band is a range of a file that is read ahead into a buffer. It is filled once, by a
// background goroutine or by the reader that needs it, whichever comes first.
type band struct {
	start, end int64
	buffer     *cache.Entry // pinned by the window, each loan and the background fill
	dropped    atomic.Bool
	once       sync.Once
	err        error
}

func (b *band) fill(content io.ReaderAt) error {
	b.once.Do(func() {
		b.err = io.ErrUnexpectedEOF // stays if ReadAt panics
		dst := b.buffer.Bytes()[:b.end-b.start]
		if n, _ := content.ReadAt(dst, b.start); n == len(dst) {
			b.err = nil
		}
	})
	return b.err
}

func (b *band) fillAhead(content io.ReaderAt, c *cache.Cache) {
	b.buffer.Retain()
	started := c.Work.Speculate(func() error {
		defer b.buffer.Release()
		if b.dropped.Load() {
			return nil
		}
		return b.fill(content)
	})
	if !started {
		b.buffer.Release()
	}
}

const (
	// maxLent is how many bands one loan can hold. The rest of a read bypasses the bands.
	maxLent = 4
	// MaxParts is the most parts that a loan has.
	MaxParts = 2*maxLent + 1
)

// A Loan is the result of [Reader.Lend]. The zero value is empty.
type Loan struct {
	bands [maxLent]*band
	held  int
	parts [MaxParts][]byte
	used  int

	scratch  *cache.Entry // holds the parts that are in no band
	holding  *cache.Entry // from [Reader.Hold]
	admitted *work.Limits // if set, Return calls its EndRead
}

// Parts returns the bytes in order, which are valid until Return.
func (l *Loan) Parts() [][]byte { return l.parts[:l.used] }

// Return gives the buffers back and empties the loan.
func (l *Loan) Return() {
	for _, b := range l.bands[:l.held] {
		b.buffer.Release()
	}
	if l.scratch != nil {
		l.scratch.Release()
	}
	if l.holding != nil {
		l.holding.Release()
	}
	if l.admitted != nil {
		l.admitted.EndRead()
	}
	*l = Loan{}
}

func (l *Loan) add(part []byte) {
	l.parts[l.used] = part
	l.used++
}
