package batches

import (
	"math/rand/v2"
	"testing"

	"github.com/shardfs/shardfs/internal/base/cache"
)

const testCapacity = 64 << 20

// follow opens batches that each have a cost. It returns how many had been
// claimed by then, and how many claims were made in all.
func follow(t *testing.T, l *lookahead, opens []int64, cost int64) (hits, claims int) {
	c, s := &collator{schedule: schedule{opts: Options{Size: 1}, rows: 1 << 20}, cache: cache.New(testCapacity)}, &series{}
	for _, number := range opens {
		for _, waiting := range l.waiting {
			if waiting.series == s && waiting.batch.number == number {
				hits++
			}
		}
		near, _ := l.claimNext(s, batch{c, ordered, number}, cost)
		claims += len(near)
		if l.held > testCapacity/aheadShare {
			t.Fatalf("%d bytes are claimed", l.held)
		}
	}
	return hits, claims
}

func opensOf(batch func(i int64) int64) []int64 {
	opens := make([]int64, 1000)
	for i := range opens {
		opens[i] = batch(int64(i))
	}
	return opens
}

func TestLookaheadFollowsLoaders(t *testing.T) {
	for name, batch := range map[string]func(i int64) int64{
		"one reader":               func(i int64) int64 { return i },
		"a resumed epoch":          func(i int64) int64 { return 5000 + i },
		"the same epoch again":     func(i int64) int64 { return i % 250 },
		"workers overtaking":       func(i int64) int64 { return i ^ 3 },
		"one rank of 64":           func(i int64) int64 { return 64*i + 9 },
		"a rank's workers":         func(i int64) int64 { return 8*(i^3) + 1 },
		"four ranks of sixteen":    func(i int64) int64 { return i/4*16 + 4 + i%4 },
		"ranks that are far apart": func(i int64) int64 { return i%2*100_000 + i/2 },
	} {
		if hits, claims := follow(t, &lookahead{}, opensOf(batch), 256<<10); hits < 900 || claims > 1150 {
			t.Errorf("%s: %d of 1000 batches were ready, from %d claims", name, hits, claims)
		}
	}
}

func TestARemoteSourceIsDownloadedFurtherAheadThanDecoded(t *testing.T) {
	const cost = 1 << 20
	l, c := &lookahead{}, &collator{schedule: schedule{opts: Options{Size: 1}, rows: 100}, cache: cache.New(testCapacity).ShareRemote()}
	near, far := l.claimNext(&series{}, batch{c, ordered, 0}, cost)
	other, _ := l.claimNext(&series{}, batch{c, ordered, 0}, cost)
	if len(far) <= len(near) || len(other) == 0 || l.held > testCapacity/aheadShare {
		t.Errorf("%d are decoded and %d downloaded, with %d of another file and %d bytes", len(near), len(far), len(other), l.held)
	}
}

func TestLookaheadLeavesARandomReaderAlone(t *testing.T) {
	order := rand.New(rand.NewPCG(1, 2)).Perm(20_000)
	if _, claims := follow(t, &lookahead{}, opensOf(func(i int64) int64 { return int64(order[i]) }), 1<<20); claims > 100 {
		t.Errorf("1000 opens made %d claims", claims)
	}
}

func TestLookaheadKeepsToItsShareAndGetsItBack(t *testing.T) {
	l, inOrder := &lookahead{}, opensOf(func(i int64) int64 { return i })
	if _, claims := follow(t, l, inOrder, testCapacity/2); claims > 0 {
		t.Errorf("%d batches were claimed that do not fit", claims)
	}
	for range 2 { // the first reader leaves with the whole share claimed
		if hits, _ := follow(t, l, inOrder, testCapacity/aheadShare); hits < 950 {
			t.Errorf("%d of 1000 batches were ready", hits)
		}
	}
	if c := l.waiting[0]; l.settle(c, testCapacity/2) || l.held != 0 {
		t.Errorf("a batch that turned out too large left %d bytes claimed", l.held)
	}
}
