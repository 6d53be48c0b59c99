// Package cache is the one memory budget of shardfs. It holds decoded bytes
// and parsed metadata, merges concurrent loads of one key, and lends out
// scratch and readahead buffers.
//
// Buffers are reused, so an [Entry] is pinned until it is released, and its bytes must not
// be touched afterwards. An allocation never waits for memory, which rules out deadlock. If
// every entry is pinned, the cache exceeds its budget. The [work.Limits] of each source keep
// that excess small.
package cache

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/base/ahead"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/work"
)

// An Owner is the namespace of one object's entries. Owners are never reused,
// so an object opened on a changed source cannot see the old one's entries.
type Owner uint64

var lastOwner atomic.Uint64

// NewOwner returns an unused Owner.
func NewOwner() Owner { return Owner(lastOwner.Add(1)) }

// A Key names an entry. The meaning of Part is up to the owner.
type Key struct {
	Owner Owner
	Part  int64
}

// Stats describe a cache's use at one moment.
type Stats struct {
	Capacity, Used int64
	Hits, Misses   int64
}

// A Cache is one source's handle on the LRU cache that all sources share, which is bounded
// in bytes. It is safe for concurrent use.
type Cache struct {
	*budget
	// Work limits the reads and decodes of this source, and so the buffers that they pin.
	Work *work.Limits
}

// A budget is the memory that all sources share.
type budget struct {
	// Ahead limits the bytes that are read ahead to half of the capacity.
	Ahead *ahead.Account

	// maxCapacity is the largest capacity that the process's resource limits allow, and limit is
	// the command, such as "ulimit -v", that sets the tightest one.
	maxCapacity int64
	limit       string

	capacity int64
	pages    pages

	mu           sync.Mutex // guards all below, and the pins and links of entries
	entries      map[Key]*Entry
	idle         Entry            // head of the ring of unpinned entries, newest first
	retired      Entry            // head of the ring of retired entries, which are evicted first
	recycled     map[Key]struct{} // keys of retired entries whose buffers were reused
	free         []*Entry         // buffers without content, oldest first
	used         int64            // by all entries and free buffers
	idleBytes    int64
	freeBytes    int64
	hits, misses int64
	closed       bool
}

// New returns a cache that holds up to capacity bytes, or fewer if the limits of
// the process leave no room for those.
func New(capacity int64) *Cache {
	most, limit := affordable()
	b := &budget{capacity: min(capacity, most), maxCapacity: most, limit: limit, entries: make(map[Key]*Entry), recycled: make(map[Key]struct{})}
	if b.capacity < capacity {
		b.pages.close() // the unused rest of a slab would count against the limit too
	}
	b.idle.prev, b.idle.next = &b.idle, &b.idle
	b.retired.prev, b.retired.next = &b.retired, &b.retired
	b.Ahead = ahead.NewAccount(b.capacity / 2)
	return &Cache{b, work.New(false, b.overdrawn)}
}

// Share returns a Cache for another source, with the same entries and budget as
// c, but with its own limits on work.
func (c *Cache) Share(remote bool) *Cache { return &Cache{c.budget, work.New(remote, c.overdrawn)} }

// overdrawn reports whether pinned buffers exceed the capacity by so much that
// work has to be held back.
func (b *budget) overdrawn() bool {
	const maxOverdraft = 48 << 20
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used > b.capacity+maxOverdraft
}

// Capacity returns the budget in bytes.
func (c *Cache) Capacity() int64 { return c.capacity }

// Stats returns the current figures.
func (c *Cache) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Stats{Capacity: c.capacity, Used: c.used, Hits: c.hits, Misses: c.misses}
}

// Bytes returns the entry for key, which the caller must release. On a miss it calls fill,
// which must write all size bytes, since the buffer is not zeroed. Errors are not cached.
func (c *Cache) Bytes(key Key, size int, fill func([]byte) error) (*Entry, error) {
	e, err := c.load(key, func(e *Entry) error {
		if err := c.allocate(e, size); err != nil {
			return err
		}
		return fill(e.buf)
	})
	if err != nil {
		return nil, err
	}
	return e.lend(), nil
}

// Value returns the value for key. On a miss, load makes it and estimates its
// size in bytes. Values belong to the garbage collector and need no release.
func Value[T any](c *Cache, key Key, load func() (T, int, error)) (T, error) {
	e, err := c.load(key, func(e *Entry) error {
		value, size, err := load()
		if err == nil {
			e.value = value
			c.charge(e, heapCost(size), 0)
		}
		return err
	})
	if err != nil {
		var zero T
		return zero, err
	}
	defer e.Release()
	return e.value.(T), nil
}

// Peek is like [Value] for a key that is loaded. For any other it neither waits nor loads.
func Peek[T any](c *Cache, key Key) (value T, found bool) {
	c.mu.Lock()
	e := c.entries[key]
	if e == nil || !e.loaded.Load() {
		c.mu.Unlock()
		return value, false
	}
	c.hits++
	c.pin(e) // so that it becomes the most recently used
	c.mu.Unlock()
	defer e.Release()
	return e.value.(T), true
}

// Has reports whether key is loaded or being loaded.
func (c *Cache) Has(key Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[key] != nil
}

// Scratch returns a buffer of size bytes that is not zeroed. The caller must release it.
func (c *Cache) Scratch(size int) (*Entry, error) {
	class := scratchClass(size)
	c.mu.Lock()
	e := c.takeFree(class)
	c.mu.Unlock()
	if e == nil {
		e = &Entry{cache: c}
		if err := c.allocateMapped(e, size, class); err != nil {
			return nil, err
		}
	}
	e.pins, e.buf = 1, e.buf[:size]
	return e.lend(), nil
}

// Spare is like Scratch, but for reading ahead: the buffer counts against c.Ahead until it
// is released. Spare returns nil if c.Ahead has no room, or if over a quarter of the cache
// would be pinned, because concurrent readers need the rest for decoding.
func (c *Cache) Spare(size int) *Entry {
	if !c.mayPin(size) {
		c.Ahead.Reclaim()
	}
	if !c.mayPin(size) || c.Ahead.Take(ahead.Buffers, 1, int64(size)) == 0 {
		return nil
	}
	e, err := c.Scratch(size)
	if err != nil { // reading ahead is optional
		c.Ahead.Give(ahead.Buffers, int64(size))
		return nil
	}
	e.booked = int64(size)
	return e
}

func (c *Cache) mayPin(size int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used-c.idleBytes-c.freeBytes+int64(size) <= c.capacity/4
}

var errAbandoned = errors.New("a concurrent load of the same data panicked")

// load returns the pinned entry for key. The first caller to miss runs fill, and concurrent
// callers wait for its result. If it fails within [parallel.RetryWithin], they try once more
// in the same way.
func (c *Cache) load(key Key, fill func(*Entry) error) (*Entry, error) {
	e, retry, err := c.loadOnce(key, fill)
	if retry {
		e, _, err = c.loadOnce(key, fill)
	}
	return e, err
}

// loadOnce is one try of [Cache.load], and reports whether another is due.
func (c *Cache) loadOnce(key Key, fill func(*Entry) error) (_ *Entry, retry bool, _ error) {
	c.mu.Lock()
	e, found := c.entries[key]
	if found {
		c.hits++
		c.pin(e)
	} else {
		c.misses++
		e = &Entry{cache: c, key: key, pins: 1, listed: true, err: errAbandoned}
		_, e.reloaded = c.recycled[key]
		e.loading.Add(1)
		c.entries[key] = e
	}
	c.mu.Unlock()

	handedOver := false
	defer func() {
		if !handedOver {
			e.Release()
		}
	}()
	if !found {
		c.complete(e, fill)
	} else if !e.loaded.Load() {
		arrived := time.Now()
		e.loading.Wait()
		retry = e.err != nil && time.Since(arrived) < parallel.RetryWithin
	}
	if e.err != nil {
		return nil, retry, e.err
	}
	handedOver = true
	return e, false, nil
}

// complete fills e and wakes its waiters, even if fill panics.
func (c *Cache) complete(e *Entry, fill func(*Entry) error) {
	defer func() {
		if e.err != nil {
			c.mu.Lock()
			c.unlist(e)
			c.mu.Unlock()
		}
		e.loaded.Store(e.err == nil)
		e.loading.Done()
	}()
	e.err = fill(e)
}

// Close frees all entries that are not pinned, and the others as they are released. It is
// needed because the garbage collector does not free buffers outside the Go heap.
func (c *Cache) Close() {
	c.mu.Lock()
	c.closed = true
	_, surplus := c.makeRoom(0, 0)
	c.mu.Unlock()
	unmap(surplus...)
	c.pages.close()
}
