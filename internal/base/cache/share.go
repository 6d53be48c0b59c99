package cache

import "github.com/shardfs/shardfs/internal/base/parallel"

const (
	// maxReads is how many reads of one source may hold a reply buffer at once.
	maxReads = 32
	// maxDecoding bounds the output of one source's decodes in flight, and with
	// it their input and scratch.
	maxDecoding = 128 << 20
	// maxOverdraft is how far pinned buffers may exceed the capacity before each
	// source is held to one read and one decode at a time.
	maxOverdraft = 48 << 20
)

// Share returns a Cache for another source. It has the same entries and the
// same budget as c, but its own limits on work in flight. Such work waits for
// its source, so with common limits one hung source would block all the others.
func (c *Cache) Share() *Cache { return newShare(c.budget) }

// ShareRemote is Share for a source on a server. Work on that mostly waits, so
// more of it is let in at once.
func (c *Cache) ShareRemote() *Cache {
	share := newShare(c.budget)
	share.remote, share.speculative = true, make(chan struct{}, max(cap(share.speculative), parallel.IO))
	return share
}

// Remote reports whether c is from [Cache.ShareRemote].
func (c *Cache) Remote() bool { return c.remote }

// Workers returns how many goroutines to give work that reads the source and
// then computes. They are enough for the cores, and on a server for its latency.
func (c *Cache) Workers() int {
	if c.remote {
		return parallel.IO
	}
	return parallel.Cores
}

func newShare(b *budget) *Cache {
	c := &Cache{budget: b, speculative: make(chan struct{}, 4*parallel.Cores)}
	c.reads = parallel.Gate{Limit: maxReads, Scarce: c.overdrawn}
	c.decodes = parallel.Gate{Limit: maxDecoding, Scarce: c.overdrawn}
	return c
}

func (c *Cache) overdrawn() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used > c.capacity+maxOverdraft
}

// BeginRead waits until one more read may take buffers, so that readers who
// queue up behind a slow source hold none. It reports false if cancel is closed
// first. Otherwise the caller must call EndRead.
func (c *Cache) BeginRead(cancel <-chan struct{}) bool { return c.reads.Enter(1, cancel) }

// EndRead ends a read that BeginRead has let in.
func (c *Cache) EndRead() { c.reads.Leave(1) }

// BeginDecode waits until a block of size bytes may be read and decoded, and
// returns the weight to pass to EndDecode. It lets in twice as many blocks as
// there are cores, because a decode starts by waiting for its input, and more
// than that if the blocks are so small, or the source so slow, that the wait is
// most of the work.
func (c *Cache) BeginDecode(size int64) (weight int64) {
	const small = 64 << 10
	atOnce := 2 * parallel.Cores
	// The chunks of a remote source are on their way before their blocks get here.
	if size <= small || c.SourceIsSlow() && !c.remote {
		atOnce = parallel.IO
	}
	weight = max(size, maxDecoding/int64(atOnce))
	c.decodes.Enter(weight, nil)
	return weight
}

// EndDecode ends a decode that BeginDecode has let in.
func (c *Cache) EndDecode(weight int64) { c.decodes.Leave(weight) }

// Ahead starts speculative work unless much is running already, and reports
// whether it did. The work's error is dropped, because the read that needs the
// result will try again and report its own.
func (c *Cache) Ahead(task func() error) bool {
	select {
	case c.speculative <- struct{}{}:
		go func() {
			_ = parallel.Safely(task)
			<-c.speculative
		}()
		return true
	default:
		return false
	}
}
