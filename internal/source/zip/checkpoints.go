package zip

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/codec/inflate"
)

// A deflated entry can be decoded only from its start, or from a checkpoint: the state
// of the decoder, with the 32 or 64 KiB of output before it. There are two kinds. A pass
// over a large entry leaves spaced checkpoints, so that a later read anywhere in it
// decodes at most about one spacing. Each read also leaves a paused checkpoint where it
// ends, so that a sequential reader decodes nothing twice.
//
// Checkpoints are not in the cache, where the pages of one long pass would push them all
// out. All zip files share one table, which bounds their memory.
var checkpoints = checkpointTable{limit: 32 << 20}

const (
	minSpacing = 4 * pageSize
	// maxPaused is how many paused checkpoints are kept, one for each sequential reader.
	maxPaused = 128
)

type checkpoint struct {
	*inflate.Point
	owner     cache.Owner
	entrySize int64
}

type checkpointTable struct {
	limit int // the most bytes that spaced may take

	mu     sync.Mutex   // guards all below
	spaced []checkpoint // sorted by owner and offset
	size   int
	paused []checkpoint // where the last reads have ended, oldest first
}

// search returns the position of the first spaced checkpoint from an offset on.
func (t *checkpointTable) search(owner cache.Owner, offset int64) (int, bool) {
	return slices.BinarySearchFunc(t.spaced, offset, func(c checkpoint, offset int64) int {
		return cmp.Or(cmp.Compare(c.owner, owner), cmp.Compare(c.Offset(), offset))
	})
}

// before returns an entry's last checkpoint at or before offset, or nil.
func (t *checkpointTable) before(owner cache.Owner, offset int64) (last *inflate.Point) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i, _ := t.search(owner, offset+1); i > 0 && t.spaced[i-1].owner == owner {
		last = t.spaced[i-1].Point
	}
	for _, c := range t.paused {
		if c.owner == owner && c.Offset() <= offset && (last == nil || c.Offset() > last.Offset()) {
			last = c.Point
		}
	}
	return last
}

// pause records that a read has ended at to, and drops the paused checkpoint that it started from.
func (t *checkpointTable) pause(owner cache.Owner, from, to *inflate.Point) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.paused = slices.DeleteFunc(t.paused, func(c checkpoint) bool { return c.Point == from })
	if len(t.paused) == maxPaused {
		t.paused = slices.Delete(t.paused, 0, 1)
	}
	t.paused = append(t.paused, checkpoint{Point: to, owner: owner})
}

// add inserts a spaced checkpoint. Over the limit, it drops those whose removal leaves
// the smallest gaps, which keeps the rest about evenly spread.
func (t *checkpointTable) add(owner cache.Owner, entrySize int64, point *inflate.Point) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i, found := t.search(owner, point.Offset()); !found {
		t.spaced, t.size = slices.Insert(t.spaced, i, checkpoint{point, owner, entrySize}), t.size+point.Size()
	}
	for t.size > t.limit {
		least, leastGap := 0, int64(math.MaxInt64)
		for i := range t.spaced {
			if gap := t.gapWithout(i); gap < leastGap {
				least, leastGap = i, gap
			}
		}
		t.remove(least, least+1)
	}
}

// gapWithout returns the gap that removing the i-th spaced checkpoint would leave.
func (t *checkpointTable) gapWithout(i int) int64 {
	owner, start, end := t.spaced[i].owner, int64(0), t.spaced[i].entrySize
	if i > 0 && t.spaced[i-1].owner == owner {
		start = t.spaced[i-1].Offset()
	}
	if i+1 < len(t.spaced) && t.spaced[i+1].owner == owner {
		end = t.spaced[i+1].Offset()
	}
	return end - start
}

// forget drops the spaced checkpoints of an owner that will not be used again.
func (t *checkpointTable) forget(owner cache.Owner) {
	t.mu.Lock()
	defer t.mu.Unlock()
	first, _ := t.search(owner, 0)
	end, _ := t.search(owner, math.MaxInt64)
	t.remove(first, end)
}

func (t *checkpointTable) remove(first, end int) {
	for _, c := range t.spaced[first:end] {
		t.size -= c.Size()
	}
	t.spaced = slices.Delete(t.spaced, first, end)
}
