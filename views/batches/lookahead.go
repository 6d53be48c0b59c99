package batches

import (
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

const (
	// The files that were prepared and have not been opened yet may take
	// 1/aheadShare of the cache.
	aheadShare = 4
	// A reader's next batches are prepared up to aheadPerCore bytes for each core,
	// and up to maxDepth batches. More would only keep more pages in use.
	aheadPerCore = 4 << 20
	maxDepth     = 8
	// maxFetchDepth is how many batches of a remote source are downloaded ahead.
	maxFetchDepth = 32
	// A prepared file is given up if nobody comes for it while others are opened:
	// twice as many as are waiting, and patience more.
	patience = 16
)

// A lookahead decodes the batches of calculations that are about to be read. It
// follows each file on its own, so a file that nobody reads is never decoded.
type lookahead struct {
	mu      sync.Mutex // guards all below, and the pace of every series
	opens   int64
	waiting []*claim // oldest first
	held    int64    // the cost of those waiting
}

// A claim is a file that is prepared, or being prepared, for a reader to come.
type claim struct {
	series *series
	batch  batch
	cost   int64
	madeAt int64 // the count of opens at that time
	// near is set once the file is to be decoded. Until then it is only downloaded.
	near bool
}

// opened prepares a file that was just opened, and those that its readers will open next.
func (l *lookahead) opened(s *series, b batch, made *collated) {
	claims, far := l.claimNext(s, b, made.footprint())
	if far != nil {
		b.cache.Ahead(func() error {
			return parallel.For(len(far), len(far), func(i int) error { return l.fetch(far[i]) })
		})
	}
	started := b.cache.Ahead(func() error {
		if made.prepare != nil {
			_ = made.prepare() // the reader will meet the error, and the next batches may be sound
		}
		return parallel.For(len(claims), len(claims), func(i int) error {
			_ = l.prepare(claims[i]) // likewise
			return nil
		})
	})
	if !started {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.drop(func(c *claim) bool { return slices.Contains(claims, c) })
	}
}

func (c *collated) footprint() int64 { return c.cost + int64(c.heapSize) }

// claimNext notes an open, and reserves room for the next batches. Until they are
// collated, they are taken to cost as much as this one. It returns those to
// decode, and those to download, which of a remote source reach further.
func (l *lookahead) claimNext(s *series, b batch, cost int64) (near, far []*claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.opens++
	readers := &s.epochs.of(b.epoch).readers
	stride, expected := readers.step(b.number)
	expected = l.drop(func(c *claim) bool { return c.series == s && c.batch == b }) || expected
	overdue := l.opens - patience - 2*int64(len(l.waiting))
	l.drop(func(c *claim) bool { return c.madeAt < overdue })
	if !expected {
		return nil, nil
	}
	nearDepth := min(max(int64(parallel.Cores)*aheadPerCore/max(cost, 1), 1), maxDepth)
	depth := nearDepth
	if b.cache.Remote() {
		depth = maxFetchDepth
	}
	for ahead := range depth {
		if b.number += stride; b.number >= b.batches() {
			break
		}
		room := b.cache.Capacity() / aheadShare
		if ahead >= nearDepth {
			room -= room / 4 // which is left for the next batch of the reader's other files
		}
		c, isNew := l.claim(s, b, cost, room, readers)
		if isNew && b.cache.Remote() {
			far = append(far, c)
		}
		if c != nil && !c.near && ahead < nearDepth {
			c.near, near = true, append(near, c)
		}
	}
	return near, far
}

// claim returns the claim on a file, or nil if that is open or has no room. It needs l.mu.
func (l *lookahead) claim(s *series, b batch, cost, room int64, readers *pace) (c *claim, isNew bool) {
	if i := slices.IndexFunc(l.waiting, func(c *claim) bool { return c.series == s && c.batch == b }); i >= 0 {
		return l.waiting[i], false
	}
	if readers.justOpened(b.number) || l.held+cost > room {
		return nil, false
	}
	c = &claim{series: s, batch: b, cost: cost, madeAt: l.opens}
	l.waiting, l.held = append(l.waiting, c), l.held+cost
	return c, true
}

func (l *lookahead) fetch(c *claim) error {
	made, err := c.series.get(c.batch)
	if err != nil || made.fetch == nil || !l.settle(c, made.footprint()) {
		return err
	}
	return made.fetch()
}

func (l *lookahead) prepare(c *claim) error {
	made, err := c.series.get(c.batch)
	if err != nil || made.prepare == nil || !l.settle(c, made.footprint()) {
		return err
	}
	return made.prepare()
}

// settle gives a claim its true cost, and reports whether it is still waiting and fits.
func (l *lookahead) settle(c *claim, cost int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.waiting, c) {
		return false
	}
	l.held, c.cost = l.held+cost-c.cost, cost
	return l.held <= c.batch.cache.Capacity()/aheadShare || !l.drop(func(other *claim) bool { return other == c })
}

// drop ends the claims that match, and reports whether there were any. It needs l.mu.
func (l *lookahead) drop(matches func(*claim) bool) (found bool) {
	l.waiting = slices.DeleteFunc(l.waiting, func(c *claim) bool {
		if !matches(c) {
			return false
		}
		l.held, found = l.held-c.cost, true
		return true
	})
	return found
}
