package remote

import (
	"errors"
	"sync"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source/diskcache"
)

// PageSize is the unit of the memory cache and the disk cache. Transferring a page takes
// about a tenth of a request's latency.
const PageSize = 128 << 10

// maxContents bounds [Connection.contents]. When that is cleared, a file that is opened
// again no longer finds its pages in memory.
const maxContents = 1 << 15

// A content tracks the pages of one file, or of several files with equal bytes.
//
// Only one goroutine fetches a page. It calls beginFetch, which enters the page in
// inFlight, and must then call finishFetch. Other reads of the page wait in inFlight.
type content struct {
	key    diskcache.Key
	size   int64
	memory *cache.Cache
	owner  cache.Owner

	mu sync.Mutex // guards all below, and the err of each pendingRead
	// inFlight has the pages that are being fetched, with the reads that wait for each.
	inFlight  map[int64][]pageRead
	sequences sequences
}

// contentOf returns the content that f shares with all files of equal bytes.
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

// A pendingRead is one call of Read that waits for pages.
type pendingRead struct {
	pending sync.WaitGroup
	err     error
}

// A pageRead is the part of a read that lies in one page. The goroutine that fetches the
// page copies it to dst, so a read does not depend on the page staying in memory.
type pageRead struct {
	read *pendingRead
	dst  []byte
	skip int64 // the offset in the page at which dst starts
}

func (c *content) pageLength(page int64) int { return int(min(PageSize, c.size-page*PageSize)) }

func (c *content) memoryKey(page int64) cache.Key { return cache.Key{Owner: c.owner, Part: page} }

func (c *content) diskKey(page int64) diskcache.Key {
	return diskcache.KeyOf(string(c.key[:]), c.size, PageSize, page)
}

var errEvicted = errors.New("the page has been evicted")

// copyCached fills w from the memory cache, and reports whether the page was there.
func (c *content) copyCached(page int64, w pageRead) bool {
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

// request fills w from memory, or else queues it for the page's fetch. If no fetch is
// under way it begins one and returns true. The caller must then get the page and call
// [content.finishFetch].
func (c *content) request(page int64, w pageRead) (mustFetch bool) {
	for !c.copyCached(page, w) {
		c.mu.Lock()
		waiting, isInFlight := c.inFlight[page]
		if isInFlight || c.beginFetch(page) {
			w.read.pending.Add(1)
			c.inFlight[page] = append(waiting, w)
			c.mu.Unlock()
			return !isInFlight
		}
		c.mu.Unlock() // the page has just arrived, so try the cache again
	}
	return false
}

// beginFetch marks a page as in flight and returns true, unless it already is or is in
// memory. After true, the caller must call finishFetch. It requires c.mu.
func (c *content) beginFetch(page int64) bool {
	if _, isInFlight := c.inFlight[page]; isInFlight || c.memory.Has(c.memoryKey(page)) {
		return false
	}
	if c.inFlight == nil {
		c.inFlight = make(map[int64][]pageRead)
	}
	c.inFlight[page] = nil
	return true
}

// beginFetches calls beginFetch for the pages in [from, to), and appends to toFetch
// those for which it returns true.
func (c *content) beginFetches(toFetch []int64, from, to int64) []int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	for page := from; page < to; page++ {
		if c.beginFetch(page) {
			toFetch = append(toFetch, page)
		}
	}
	return toFetch
}

// keep puts a page into memory. If that fails, the next read fetches it again.
func (c *content) keep(page int64, data []byte) {
	if entry, err := c.memory.Bytes(c.memoryKey(page), len(data), func(dst []byte) error { copy(dst, data); return nil }); err == nil {
		entry.Release()
	}
}

// finishFetch ends the fetch of a page. It caches the data and copies it to all waiting
// reads, or else fails them with err.
func (c *content) finishFetch(page int64, data []byte, err error) {
	if err == nil {
		c.keep(page, data)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.inFlight[page] {
		if err != nil {
			w.read.err = err
		} else if copy(w.dst, data[w.skip:]) == PageSize {
			c.memory.Retire(c.memoryKey(page)) // a page that was read whole is seldom read again
		}
		w.read.pending.Done()
	}
	delete(c.inFlight, page)
	if len(c.inFlight) == 0 {
		c.inFlight = nil
	}
}
