package plan

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCutsAreDisjointCompleteAndBalanced(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		parts, costs := 1+rng.IntN(12), make([][]int64, rng.IntN(20))
		var total int64
		for k := range costs {
			for range 1 + rng.IntN(1<<rng.IntN(9)) {
				cost := 1 + rng.Int64N(100)
				costs[k], total = append(costs[k], cost), total+cost
			}
		}
		loads, next := make([]int64, parts), make([]int, len(costs))
		for _, c := range assign(costs, parts) {
			if c.from != next[c.span] || c.to <= c.from {
				t.Fatalf("%+v does not continue at %d", c, next[c.span])
			}
			next[c.span] = c.to
			for _, cost := range costs[c.span][c.from:c.to] {
				loads[c.part] += cost
			}
		}
		if !slices.EqualFunc(next, costs, func(end int, span []int64) bool { return end == len(span) }) {
			t.Fatalf("the cuts end at %v", next)
		}
		if slices.Max(loads) > 4*total/int64(3*parts)+100 {
			t.Fatalf("%d is shared as %v", total, loads)
		}
	}
}

func TestShardsAreSplitOnlyIfTheyMustBe(t *testing.T) {
	shard := slices.Repeat([]int64{1}, 100)
	for _, c := range []struct{ shards, parts, cuts int }{{12, 4, 12}, {11, 4, 11}, {3, 2, 3}, {1, 4, 4}} {
		if got := assign(slices.Repeat([][]int64{shard}, c.shards), c.parts); len(got) != c.cuts {
			t.Errorf("%d shards in %d parts are cut as %v", c.shards, c.parts, got)
		}
	}
}
