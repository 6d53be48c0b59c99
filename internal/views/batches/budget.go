package batches

import (
	"fmt"
	"slices"

	"github.com/shardfs/shardfs/internal/base/cache"
)

// A budget ends each batch of calculations before the sum of its members' nbas² would exceed
// [Options.Budget]. The boundaries depend on the order, so each epoch has its own cut.
type budget struct {
	nbas  []int32 // by row
	cache *cache.Cache
	cuts  *memo[cut]
}

func newBudget(nbas []int32, c *cache.Cache) *budget { return &budget{nbas, c, newMemo[cut](c)} }

// cut computes the boundaries of an epoch's batches, in one pass over its rows.
func (b *budget) cut(s *schedule, e epoch) (cut, error) {
	const pieceLength = 4096
	var (
		bounds                  = []uint32{0}
		piece                   = make([]int64, pieceLength)
		spent, members, largest int64
	)
	for position := range s.rows {
		if position%pieceLength == 0 {
			if err := s.orders.read(piece[:min(pieceLength, s.rows-position)], e, position); err != nil {
				return cut{}, err
			}
		}
		n := int64(b.nbas[piece[position%pieceLength]])
		if members == s.opts.Size || members > 0 && n*n > s.opts.Budget-spent {
			bounds, spent, members = append(bounds, uint32(position)), 0, 0
		}
		spent, members = spent+n*n, members+1
		largest = max(largest, members)
	}
	isShort := members < s.opts.Size && spent < s.opts.Budget
	if members > 0 && (!isShort || !s.opts.DropRemainder) {
		bounds = append(bounds, uint32(s.rows))
	}
	if err := checkMembers(largest, b.cache.Capacity()); err != nil {
		return cut{}, fmt.Errorf("%s: %w", e, err)
	}
	return cut{count: int64(len(bounds) - 1), bounds: slices.Clone(bounds)}, nil
}
