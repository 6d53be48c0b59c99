// Package work limits the reads and decodes that run at once on one source. Each source has
// its own limits, because with shared ones a source that hangs would block the others.
package work

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

const (
	// maxReads is how many reads may hold a reply buffer at once.
	maxReads = 32
	// maxDecoding bounds the output of the decodes in flight, and with it their
	// input and scratch.
	maxDecoding = 128 << 20
)

// Limits bound the concurrent work on one source. They allow more of it when the source is
// slow. They are safe for concurrent use.
type Limits struct {
	reads, decodes parallel.Gate
	speculative    chan struct{}
	remote         bool
	lateAnswers    atomic.Uint32 // bit i is set if the i-th most recent operation was slow
}

// New returns the limits of a source, which is remote if it is on a server. While
// scarce reports true, they let in one read and one decode at a time.
func New(remote bool, scarce func() bool) *Limits {
	l := &Limits{remote: remote}
	l.reads = parallel.Gate{Limit: maxReads, Scarce: scarce}
	l.decodes = parallel.Gate{Limit: maxDecoding, Scarce: scarce}
	l.speculative = make(chan struct{}, max(4*parallel.Cores, l.Workers()))
	return l
}

// IsRemote reports whether the source is on a server.
func (l *Limits) IsRemote() bool { return l.remote }

// NoteAnswer records the duration of one operation on the source, and the number of bytes
// that it read, for [Limits.IsSlow].
func (l *Limits) NoteAnswer(took time.Duration, bytes int) {
	// The page cache answers in microseconds, and copies a byte in well under a nanosecond.
	const patience = 500 * time.Microsecond
	history := l.lateAnswers.Load() << 1
	if took > patience+time.Duration(bytes)*time.Nanosecond {
		history |= 1
	}
	l.lateAnswers.Store(history) // a race may lose an update, which is harmless
}

// IsSlow reports whether the source is on a server, or half of its last eight
// answers were late. Work on it then mostly waits, and gains from being started
// all at once. On a fast source that would only take cores from the reader.
func (l *Limits) IsSlow() bool {
	return l.remote || bits.OnesCount8(uint8(l.lateAnswers.Load())) >= 4
}

// Workers returns how many goroutines to use for work that reads the source and then
// computes: one for each core, or on a server enough to hide its latency.
func (l *Limits) Workers() int {
	if l.remote {
		return parallel.IO
	}
	return parallel.Cores
}

// BeginRead waits until one more read may take buffers, so that readers who
// queue up behind a slow source hold none. It reports false if cancel is closed
// first. Otherwise the caller must call EndRead.
func (l *Limits) BeginRead(cancel <-chan struct{}) bool { return l.reads.Enter(1, cancel) }

// EndRead ends a read that BeginRead has let in.
func (l *Limits) EndRead() { l.reads.Leave(1) }

// BeginDecode waits until a block of size bytes may be read and decoded, and returns the
// weight to pass to EndDecode. It allows twice as many blocks as there are cores, because a
// decode first waits for its input. It allows parallel.IO blocks if they are small or the
// filesystem is slow, since waiting then takes most of the time.
func (l *Limits) BeginDecode(size int64) (weight int64) {
	const small = 64 << 10
	atOnce := 2 * parallel.Cores
	// A remote source needs no more, because its chunks are requested before their blocks are
	// decoded.
	if size <= small || l.IsSlow() && !l.remote {
		atOnce = parallel.IO
	}
	weight = max(size, maxDecoding/int64(atOnce))
	l.decodes.Enter(weight, nil)
	return weight
}

// EndDecode ends a decode that BeginDecode has let in.
func (l *Limits) EndDecode(weight int64) { l.decodes.Leave(weight) }

// Speculate starts a readahead task in the background, and reports whether it did. It does
// not if too many are running. The task's error is dropped, because the read that needs the
// result will try again and report its own.
func (l *Limits) Speculate(task func() error) bool {
	select {
	case l.speculative <- struct{}{}:
		go func() {
			_ = parallel.Safely(task)
			<-l.speculative
		}()
		return true
	default:
		return false
	}
}
