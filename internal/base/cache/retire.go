package cache

// maxRecycled bounds the keys that the cache remembers having recycled.
const maxRecycled = 1 << 14

// Retire tells the cache that an entry will probably not be read again. The next load that
// needs a buffer of its size evicts it and reuses the buffer. One pass over many files thus
// reuses a few buffers, and avoids page faults, which can cost as much as decoding. If the
// entry has to be loaded again after that, later calls ignore it.
func (c *Cache) Retire(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil && e.pins == 0 && !e.reloaded && cap(e.buf) >= minMapped {
		c.unlink(e)
		c.link(e, &c.retired)
	}
}

// The methods below need c.mu.

// recycleRetired frees the oldest retired buffer of a class, if there is one.
func (c *Cache) recycleRetired(class int) bool {
	const maxSearched = 64
	e := c.retired.prev
	for n := 0; e != &c.retired && n < maxSearched; e, n = e.prev, n+1 {
		if cap(e.buf) == class {
			if len(c.recycled) == maxRecycled {
				clear(c.recycled)
			}
			c.recycled[e.key] = struct{}{}
			c.evict(e)
			return true
		}
	}
	return false
}

// oldest returns the entry to evict first, or nil if all are pinned.
func (c *Cache) oldest() *Entry {
	for _, ring := range []*Entry{&c.retired, &c.idle} {
		if ring.prev != ring {
			return ring.prev
		}
	}
	return nil
}
