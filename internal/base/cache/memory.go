package cache

import (
	"math/bits"
	"os"
	"slices"
)

const (
	// minMapped is the size from which buffers live outside the Go heap, where
	// the collector's headroom would double their footprint.
	minMapped = 32 << 10
	// maxFree limits the total size of the empty buffers that are kept for reuse.
	maxFree = 32 << 20
	// entryOverhead is about the size of an Entry and of its slot in the map.
	entryOverhead = 192
)

// heapCost is what size bytes on the Go heap cost with the collector's headroom.
func heapCost(size int) int64 { return 2 * int64(size+entryOverhead) }

var pageSize = os.Getpagesize()

// sizeClass rounds size up to whole pages and by up to an eighth, so that buffers can be reused.
func sizeClass(size int) int {
	size = max(size, minMapped)
	step := max(1<<(bits.Len(uint(size))-4), pageSize)
	return (size + step - 1) / step * step
}

// scratchClass is like sizeClass, but rounds sizes of up to 1 MiB to a power of two. Small
// scratch buffers vary so much in size that they would rarely be reused otherwise.
func scratchClass(size int) int {
	if size > 1<<20 {
		return sizeClass(size)
	}
	return max(1<<bits.Len(uint(max(size, 1)-1)), sizeClass(0))
}

// allocate gives e a buffer of size bytes.
func (c *Cache) allocate(e *Entry, size int) error {
	if size < minMapped {
		c.charge(e, heapCost(size), 0)
		e.buf = make([]byte, size)
		return nil
	}
	return c.allocateMapped(e, size, sizeClass(size))
}

func (c *Cache) allocateMapped(e *Entry, size, class int) error {
	buf := c.charge(e, int64(class), class)
	if buf == nil {
		var err error
		if buf, err = c.pages.get(class, size); err != nil {
			c.evictAll()
			buf, err = c.pages.get(class, size)
		}
		if err != nil {
			c.charge(e, 0, 0)
			return noMemory(class)
		}
	}
	e.buf = buf[:size]
	return nil
}

// evictAll evicts every entry that is not pinned, and returns its memory to the kernel.
func (c *Cache) evictAll() {
	c.mu.Lock()
	_, surplus := c.makeRoom(c.capacity, 0)
	c.mu.Unlock()
	unmap(surplus...)
}

// charge sets the cost of e, and evicts other entries to stay within the budget. If a buffer
// of the size class is free, or is freed by that, it returns the buffer for reuse.
func (c *Cache) charge(e *Entry, cost int64, class int) []byte {
	c.mu.Lock()
	reused, surplus := c.makeRoom(cost-e.cost, class)
	c.used += cost - e.cost
	e.cost = cost
	c.mu.Unlock()
	unmap(surplus...)
	return reused
}

// makeRoom evicts until need more bytes fit, a buffer of the class is free, or
// only pinned entries are left. The caller unmaps surplus after unlocking c.mu.
func (c *Cache) makeRoom(need int64, class int) (reused []byte, surplus [][]byte) {
	for {
		if e := c.takeFree(class); e != nil {
			c.used -= e.cost
			return e.buf, surplus
		}
		over, oldest := c.used+need > c.capacity || c.closed, c.oldest()
		switch {
		case class > 0 && c.recycleRetired(class):
		case c.freeBytes > maxFree, over && len(c.free) > 0 && (oldest == nil || c.freeBytes > c.capacity/8):
			e := c.removeFree(0)
			c.used -= e.cost
			surplus = append(surplus, e.buf)
		case over && oldest != nil:
			c.evict(oldest)
		default:
			return nil, surplus
		}
	}
}

// takeFree returns the most recently freed buffer of a class, which is the
// likeliest to be in the processor's cache, or nil. It needs c.mu.
func (c *Cache) takeFree(class int) *Entry {
	for i := len(c.free) - 1; i >= 0 && class > 0; i-- {
		if cap(c.free[i].buf) == class {
			return c.removeFree(i)
		}
	}
	return nil
}

func (c *Cache) removeFree(i int) *Entry {
	e := c.free[i]
	c.free = slices.Delete(c.free, i, i+1)
	c.freeBytes -= e.cost
	return e
}
