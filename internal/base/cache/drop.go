package cache

// Drop removes an entry whose content has turned out to be wrong, so that the next use of
// its key loads it again. Callers that have pinned it can use it until they release it.
func (c *Cache) Drop(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch e := c.entries[key]; {
	case e == nil:
	case e.pins == 0:
		c.evict(e)
	default:
		c.unlist(e)
	}
}
