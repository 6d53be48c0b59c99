package zip

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/codec/inflate"
)

// A deflated entry can be decoded only from its start, or from a checkpoint: the
// state of the decoder, with the 32 or 64 KiB of output before it. A pass over a
// large entry leaves checkpoints, so that a later read anywhere in it costs about
// their spacing. Each read also leaves one where it ends, so that a reader who goes
// on from there decodes nothing twice.
//
// They are not in the cache, where the pages of one long pass would push them all
// out. So that any number of zip files take bounded memory, all share one store.
var checkpoints = checkpointStore{limit: 32 << 20}

const (
	minSpacing = 4 * pageSize
	// maxPaused is how many readers can go on where they have stopped.
	maxPaused = 128
)

type checkpoint struct {
	*inflate.Point
	owner     cache.Owner
	entrySize int64
}

type checkpointStore struct {
	limit int // on the size of spaced

	mu     sync.Mutex   // guards all below
	spaced []checkpoint // by owner and offset
	size   int
	paused []checkpoint // where the last reads have ended, oldest first
}

// search returns the position of the first spaced checkpoint from an offset on.
func (s *checkpointStore) search(owner cache.Owner, offset int64) (int, bool) {
	return slices.BinarySearchFunc(s.spaced, offset, func(c checkpoint, offset int64) int {
		return cmp.Or(cmp.Compare(c.owner, owner), cmp.Compare(c.Offset(), offset))
	})
}

// before returns the last point of an entry up to an offset, or nil.
func (s *checkpointStore) before(owner cache.Owner, offset int64) (last *inflate.Point) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i, _ := s.search(owner, offset+1); i > 0 && s.spaced[i-1].owner == owner {
		last = s.spaced[i-1].Point
	}
	for _, c := range s.paused {
		if c.owner == owner && c.Offset() <= offset && (last == nil || c.Offset() > last.Offset()) {
			last = c.Point
		}
	}
	return last
}

// pause notes that a reader has come from one point to another.
func (s *checkpointStore) pause(owner cache.Owner, from, to *inflate.Point) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paused = slices.DeleteFunc(s.paused, func(c checkpoint) bool { return c.Point == from })
	if len(s.paused) == maxPaused {
		s.paused = slices.Delete(s.paused, 0, 1)
	}
	s.paused = append(s.paused, checkpoint{Point: to, owner: owner})
}

// add makes room by dropping the checkpoints that leave the smallest gaps, which
// keeps the rest about evenly spread over all that has been inflated.
func (s *checkpointStore) add(owner cache.Owner, entrySize int64, point *inflate.Point) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i, found := s.search(owner, point.Offset()); !found {
		s.spaced, s.size = slices.Insert(s.spaced, i, checkpoint{point, owner, entrySize}), s.size+point.Size()
	}
	for s.size > s.limit {
		least, leastGap := 0, int64(math.MaxInt64)
		for i := range s.spaced {
			if gap := s.gapWithout(i); gap < leastGap {
				least, leastGap = i, gap
			}
		}
		s.remove(least, least+1)
	}
}

func (s *checkpointStore) gapWithout(i int) int64 {
	owner, start, end := s.spaced[i].owner, int64(0), s.spaced[i].entrySize
	if i > 0 && s.spaced[i-1].owner == owner {
		start = s.spaced[i-1].Offset()
	}
	if i+1 < len(s.spaced) && s.spaced[i+1].owner == owner {
		end = s.spaced[i+1].Offset()
	}
	return end - start
}

// forget frees the share of an entry that will not be read under that owner again.
func (s *checkpointStore) forget(owner cache.Owner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, _ := s.search(owner, 0)
	end, _ := s.search(owner, math.MaxInt64)
	s.remove(first, end)
}

func (s *checkpointStore) remove(first, end int) {
	for _, c := range s.spaced[first:end] {
		s.size -= c.Size()
	}
	s.spaced = slices.Delete(s.spaced, first, end)
}
