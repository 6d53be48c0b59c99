package remote

import (
	"errors"
	"sync"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source/diskcache"
)

// PageSize is the unit of both caches. It arrives in a tenth of the time that a
// request takes to be answered.
const PageSize = 128 << 10

// maxContents bounds the files whose pages an open finds in memory again.
const maxContents = 1 << 15

// A content is the bytes of all files that are equal.
type content struct {
	key    diskcache.Key
	size   int64
	memory *cache.Cache
	owner  cache.Owner

	mu sync.Mutex // guards all below, and the fields of orders
	// coming has the pages that are being fetched, with the reads that wait for each.
	coming    map[int64][]want
	sequences sequences
}

func (c *Connection) contentOf(f File) *content {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.contents[f.Content]
	if found == nil || found.size != f.Size {
		if len(c.contents) >= maxContents {
			clear(c.contents)
		}
		found = &content{key: f.Content, size: f.Size, memory: c.memory, owner: cache.NewOwner()}
		c.contents[f.Content] = found
	}
	return found
}

// An order is one read that waits for pages.
type order struct {
	pending sync.WaitGroup
	err     error
}

// A want is the part of a read that lies in one page. Whoever fetches the page
// copies it there, so a read never depends on the page staying in memory.
type want struct {
	order *order
	dst   []byte
	skip  int64 // in the page
}

func (c *content) pageLength(page int64) int { return int(min(PageSize, c.size-page*PageSize)) }

func (c *content) memoryKey(page int64) cache.Key { return cache.Key{Owner: c.owner, Part: page} }

func (c *content) diskKey(page int64) diskcache.Key {
	return diskcache.KeyOf(string(c.key[:]), c.size, PageSize, page)
}

var errEvicted = errors.New("the page has been evicted")

// copyCached serves a want from memory, and reports whether it could.
func (c *content) copyCached(page int64, w want) bool {
	if !c.memory.Has(c.memoryKey(page)) {
		return false
	}
	entry, err := c.memory.Bytes(c.memoryKey(page), 0, func([]byte) error { return errEvicted })
	if err != nil {
		return false
	}
	defer entry.Release()
	copy(w.dst, entry.Bytes()[w.skip:])
	return true
}

// await arranges for a want to be served. It reports true if the caller has to
// fetch the page for that, and then to [content.settle] it.
func (c *content) await(page int64, w want) (claimed bool) {
	for !c.copyCached(page, w) {
		c.mu.Lock()
		waiting, coming := c.coming[page]
		if coming || c.claim(page) {
			w.order.pending.Add(1)
			c.coming[page] = append(waiting, w)
			c.mu.Unlock()
			return !coming
		}
		c.mu.Unlock() // it has just arrived
	}
	return false
}

// claim reports true if a page is neither in memory nor coming, and then it is
// the caller's to fetch and to settle. It needs c.mu.
func (c *content) claim(page int64) bool {
	if _, coming := c.coming[page]; coming || c.memory.Has(c.memoryKey(page)) {
		return false
	}
	if c.coming == nil {
		c.coming = make(map[int64][]want)
	}
	c.coming[page] = nil
	return true
}

// claimAll adds to claimed those of the pages in [from, to) that it can claim.
func (c *content) claimAll(claimed []int64, from, to int64) []int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	for page := from; page < to; page++ {
		if c.claim(page) {
			claimed = append(claimed, page)
		}
	}
	return claimed
}

// keep puts a page into memory. If that fails, the next read fetches it again.
func (c *content) keep(page int64, data []byte) {
	if entry, err := c.memory.Bytes(c.memoryKey(page), len(data), func(dst []byte) error { copy(dst, data); return nil }); err == nil {
		entry.Release()
	}
}

// settle ends the claim on a page, with its bytes or with an error.
func (c *content) settle(page int64, data []byte, err error) {
	if err == nil {
		c.keep(page, data)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.coming[page] {
		if err != nil {
			w.order.err = err
		} else if copy(w.dst, data[w.skip:]) == PageSize {
			c.memory.Retire(c.memoryKey(page)) // a read that takes whole pages seldom comes back
		}
		w.order.pending.Done()
	}
	if delete(c.coming, page); len(c.coming) == 0 {
		c.coming = nil
	}
}
