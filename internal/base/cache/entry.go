package cache

import (
	"sync"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/ahead"
)

// An Entry is a buffer or a value in the cache. While a caller holds it, it is pinned, which
// means that it cannot be evicted.
type Entry struct {
	cache *Cache
	key   Key

	loading sync.WaitGroup // buf, value and err are fixed once it is done
	loaded  atomic.Bool    // the load has succeeded, so a hit need not read the clock
	buf     []byte
	value   any
	err     error

	cost       int64 // the bytes that it adds to budget.used
	booked     int64 // the bytes that Spare took from Cache.Ahead
	pins       int
	listed     bool // it is in budget.entries
	reloaded   bool // it was retired, evicted and loaded again, so Retire ignores it
	prev, next *Entry

	// In a checked build, each caller gets its own Entry, which counts only that caller's pins.
	// lender then points to the shared Entry. Otherwise it is nil.
	lender *Entry
}

// lend returns the Entry to give to a caller for whom e has just been pinned.
func (e *Entry) lend() *Entry {
	if !checked {
		return e
	}
	return &Entry{cache: e.cache, buf: e.buf, pins: 1, lender: e}
}

// Bytes returns the content, which is valid until Release.
func (e *Entry) Bytes() []byte { return e.buf }

// Retain adds a pin to an entry that is already pinned. Each pin needs its own Release.
func (e *Entry) Retain() {
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	e.pins++
}

// Release removes a pin.
func (e *Entry) Release() {
	c := e.cache
	c.mu.Lock()
	if e.pins == 0 {
		c.mu.Unlock()
		panic("cache: an entry was released twice")
	}
	e.pins--
	if e.pins == 0 && e.booked > 0 {
		c.Ahead.Give(ahead.Buffers, e.booked)
		e.booked = 0
	}
	if e.pins == 0 && e.lender != nil {
		e = e.lender
		e.pins--
	}
	if e.pins == 0 {
		if e.listed {
			c.link(e, &c.idle)
		} else {
			c.recycle(e)
		}
	}
	_, surplus := c.makeRoom(0, 0)
	c.mu.Unlock()
	unmap(surplus...)
}

// The methods below need c.mu.

func (c *Cache) pin(e *Entry) {
	if e.pins == 0 {
		c.unlink(e)
	}
	e.pins++
}

func (c *Cache) link(e, ring *Entry) {
	e.prev, e.next = ring, ring.next
	e.prev.next, e.next.prev = e, e
	c.idleBytes += e.cost
}

func (c *Cache) evict(e *Entry) {
	c.unlink(e)
	c.unlist(e)
	c.recycle(e)
}

func (c *Cache) unlink(e *Entry) {
	e.prev.next, e.next.prev = e.next, e.prev
	e.prev, e.next = nil, nil
	c.idleBytes -= e.cost
}

func (c *Cache) unlist(e *Entry) {
	if e.listed { // after a Drop, the key may belong to a newer entry
		delete(c.entries, e.key)
	}
	e.listed = false
}

// recycle keeps the buffer of an unlisted, unpinned entry for reuse.
func (c *Cache) recycle(e *Entry) {
	if checked && len(e.buf) > 0 { // so that a use after Release gives wrong bytes at once
		e.buf[0] = 0xDB
		for n := 1; n < len(e.buf); {
			n += copy(e.buf[n:], e.buf[:n])
		}
	}
	if cap(e.buf) < minMapped {
		c.used -= e.cost
		return
	}
	c.free = append(c.free, e)
	c.freeBytes += e.cost
}
