package readahead

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/shardfs/shardfs/internal/base/cache"
)

const testCapacity = 64 << 20

// A testList records which of its files are prepared and not yet opened.
type testList struct {
	List
	lookahead Lookahead
	size      int64

	mu           sync.Mutex
	ready        map[int64]bool
	hits, starts int
	downloads    atomic.Int64
}

func newEpoch(c *cache.Cache, size int64) *testList {
	l := &testList{size: size, ready: map[int64]bool{}}
	l.List = List{Cache: c, Len: 1 << 20, IsEpoch: true, Preparation: func(position int64) (Preparation, error) {
		download := func() error { l.downloads.Add(1); return nil }
		return Preparation{l.size, download, func() error {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.ready[position] = true
			l.starts++
			return nil
		}}, nil
	}}
	return l
}

// open opens a file, and waits for all that this starts.
func (l *testList) open(position int64) {
	if l.ready[position] {
		l.hits++
	}
	delete(l.ready, position)
	l.lookahead.Opened(l.List, position, Preparation{Size: l.size})
	synctest.Wait()
}

func (l *testList) open1000(position func(i int64) int64) *testList {
	for i := range int64(1000) {
		l.open(position(i))
	}
	return l
}

func inOrder(i int64) int64 { return i }

func TestLookaheadFollowsLoaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, position := range map[string]func(i int64) int64{
			"one reader":               inOrder,
			"a resumed epoch":          func(i int64) int64 { return 5000 + i },
			"the same epoch again":     func(i int64) int64 { return i % 250 },
			"workers overtaking":       func(i int64) int64 { return i ^ 3 },
			"one rank of 64":           func(i int64) int64 { return 64*i + 9 },
			"a rank's workers":         func(i int64) int64 { return 8*(i^3) + 1 },
			"four ranks of sixteen":    func(i int64) int64 { return i/4*16 + 4 + i%4 },
			"ranks that are far apart": func(i int64) int64 { return i%2*100_000 + i/2 },
		} {
			if l := newEpoch(cache.New(testCapacity), 256<<10).open1000(position); l.hits < 900 || l.starts > 1150 {
				t.Errorf("%s: %d of 1000 files were ready, and %d were prepared", name, l.hits, l.starts)
			}
		}
	})
}

func TestOutsideAnEpochOneFileIsPreparedFromTheSecondOpenOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newEpoch(cache.New(testCapacity).Share(true), 1)
		l.IsEpoch = false
		for position := range 5 {
			l.open(int64(position))
			if l.starts != position {
				t.Fatalf("%d files were prepared after file %d", l.starts, position)
			}
		}
	})
}

func TestARemoteEpochIsDownloadedFarAheadButLeavesRoomForOtherFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := cache.New(testCapacity).Share(true)
		lists := []*testList{newEpoch(c, 1<<20), newEpoch(c, 1<<20), newEpoch(c, 1<<20)}
		for position := range int64(100) {
			for _, l := range lists {
				l.open(position)
			}
			if l := lists[0]; position == 0 && (l.starts > maxDepth || l.downloads.Load() <= maxDepth) {
				t.Errorf("at first %d files were decoded and %d downloaded", l.starts, l.downloads.Load())
			}
		}
		for i, l := range lists {
			if l.hits < 90 {
				t.Errorf("%d of 100 files of list %d were ready", l.hits, i)
			}
		}
	})
}

func TestLookaheadLeavesARandomReaderAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		order := rand.New(rand.NewPCG(1, 2)).Perm(20_000)
		if l := newEpoch(cache.New(testCapacity), 1<<20).open1000(func(i int64) int64 { return int64(order[i]) }); l.starts > 100 {
			t.Errorf("1000 opens prepared %d files", l.starts)
		}
	})
}

func TestLookaheadKeepsToTheAccountAndGetsItsRoomBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := cache.New(testCapacity)
		large := newEpoch(c, testCapacity/2)
		large.lookahead.Opened(large.List, 0, Preparation{Size: 1}) // the next ones turn out larger
		synctest.Wait()
		if large.open1000(inOrder).starts > 0 {
			t.Errorf("%d files were prepared that do not fit", large.starts)
		}
		for range 2 { // the first reader leaves with all the room reserved
			if l := newEpoch(c, testCapacity/4).open1000(inOrder); l.hits < 950 {
				t.Errorf("%d of 1000 files were ready", l.hits)
			}
		}
	})
}
