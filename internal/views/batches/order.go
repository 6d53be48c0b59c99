package batches

import (
	"fmt"
	"math"
	"strconv"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/shuffle"
)

// An epoch names an order of the rows. It is the seed of a shuffle, or the constant ordered.
type epoch int64

const ordered epoch = -1

// String returns the name of the epoch's directory.
func (e epoch) String() string {
	if e == ordered {
		return orderedName
	}
	return seedPrefix + strconv.FormatInt(int64(e), 10)
}

// A memo caches one value for each epoch, such as its permutation.
type memo[T any] struct {
	cache *cache.Cache
	owner cache.Owner
	// last keeps the latest value even if the cache evicts it. Otherwise the chunks that are
	// read during an epoch could evict that epoch's own value.
	last atomic.Pointer[memoEntry[T]]
}

type memoEntry[T any] struct {
	epoch epoch
	value T
}

func newMemo[T any](c *cache.Cache) *memo[T] { return &memo[T]{cache: c, owner: cache.NewOwner()} }

// of returns the value of an epoch. compute also returns its size in bytes.
func (m *memo[T]) of(e epoch, compute func() (T, int, error)) (T, error) {
	if last := m.last.Load(); last != nil && last.epoch == e {
		return last.value, nil
	}
	value, err := cache.Value(m.cache, cache.Key{Owner: m.owner, Part: int64(e)}, compute)
	if err == nil {
		m.last.Store(&memoEntry[T]{e, value})
	}
	return value, err
}

// orders makes and keeps the permutations of a number of rows.
type orders struct {
	rows         int64
	permutations *memo[[]uint32]
}

const bytesPerRow = 4

// checkShuffle refuses rows whose permutation would strain the memory budget.
func checkShuffle(rows, cacheSize int64) error {
	const alwaysAllowed = 64 << 20
	switch size := rows * bytesPerRow; {
	case rows > math.MaxUint32:
		return fmt.Errorf("%d rows are over the limit of %d for shuffling", rows, math.MaxUint32)
	case size > max(cacheSize/4, alwaysAllowed):
		return fmt.Errorf("shuffling %d rows needs --cache-size %dMiB or more", rows, 4*size>>20+1)
	}
	return nil
}

func newOrders(rows int64, c *cache.Cache) *orders {
	return &orders{rows, newMemo[[]uint32](c)}
}

// read fills dst with the rows that an epoch has from a position on.
func (o *orders) read(dst []int64, e epoch, position int64) error {
	if e == ordered {
		for i := range dst {
			dst[i] = position + int64(i)
		}
		return nil
	}
	rows, err := o.permutations.of(e, func() ([]uint32, int, error) {
		return shuffle.NumPy(uint32(e), o.rows), int(o.rows * bytesPerRow), nil
	})
	if err != nil {
		return err
	}
	for i := range dst {
		dst[i] = int64(rows[position+int64(i)])
	}
	return nil
}
