package query

import (
	"crypto/sha256"
	"encoding/binary"
	"log/slog"
	"slices"

	"github.com/shardfs/shardfs/internal/calc"
)

// sample keeps the n calculations of a tier that have the lowest ranks. A rank
// depends only on the seed and the path, so both tiers draw the same ones and a
// larger sample contains a smaller.
func sample(selection calc.Selection, tier string, n int, seed uint64, log *slog.Logger) {
	var all []uint64
	ranks := make(map[*calc.Dataset][]uint64)
	for dataset, listing := range selection {
		if dataset.Tier == tier {
			ranks[dataset] = rank(dataset, listing, seed)
			all = append(all, ranks[dataset]...)
		}
	}
	if len(all) <= n {
		if len(all) < n {
			log.Warn("fewer calculations match than --sample asks for", "tier", tier, "matches", len(all))
		}
		return
	}
	slices.Sort(all)
	for dataset, mine := range ranks {
		var chosen []int
		for i, rank := range mine {
			if rank < all[n] {
				chosen = append(chosen, i)
			}
		}
		selection[dataset] = selection[dataset].Subset(chosen)
		if chosen == nil {
			delete(selection, dataset)
		}
	}
}

func rank(dataset *calc.Dataset, listing *calc.Listing, seed uint64) []uint64 {
	text := append(binary.LittleEndian.AppendUint64(nil, seed), dataset.Path+"/"...)
	ranks, prefix := make([]uint64, listing.Len()), len(text)
	for i := range ranks {
		text = append(text[:prefix], listing.Name(i)...)
		digest := sha256.Sum256(text)
		ranks[i] = binary.BigEndian.Uint64(digest[:])
	}
	return ranks
}
