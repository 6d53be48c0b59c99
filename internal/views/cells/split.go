package cells

import (
	"cmp"
	"crypto/sha256"
	"slices"
)

// A split has three parts.
const parts = 3

var partNames = [parts]string{"train", "validation", "test"}

// A split divides the perturbed genes, which are called targets.
type split struct {
	seed    seed
	targets [parts][]string
}

// eligibleTargets returns the targets that have at least minCells cells in
// every context that has roles.
func eligibleTargets(screens []*screen, minCells int) []string {
	var required []map[string]int
	seen := make(map[string]bool)
	for _, s := range screens {
		counts := make(map[string]int)
		for row, target := range s.targets.Values {
			if target != controlTarget && !s.targets.Missing(row) {
				counts[target]++
				seen[target] = true
			}
		}
		if _, hasRoles := contextRoles[s.context]; hasRoles {
			required = append(required, counts)
		}
	}
	var eligible []string
	for target := range seen {
		if !slices.ContainsFunc(required, func(counts map[string]int) bool { return counts[target] < minCells }) {
			eligible = append(eligible, target)
		}
	}
	return eligible
}

// newSplit shuffles the targets by their digests, and divides them among the parts.
func newSplit(targets []string, s seed, fractions [parts]float64) *split {
	shuffle(targets, func(target string) [sha256.Size]byte { return s.digest(target) })
	result := &split{seed: s}
	for part, size := range apportion(len(targets), fractions) {
		size = min(size, len(targets))
		result.targets[part], targets = slices.Sorted(slices.Values(targets[:size])), targets[size:]
	}
	return result
}

// apportion rounds each part's share down, and gives what is left to the
// largest remainders, the earlier part first.
func apportion(total int, fractions [parts]float64) (sizes [parts]int) {
	var remainders [parts]float64
	left, order := total, []int{0, 1, 2}
	for part, fraction := range fractions {
		exact := float64(fraction * float64(total)) // the conversion prevents a fused multiply-add below
		sizes[part] = int(exact)
		remainders[part] = exact - float64(sizes[part])
		left -= sizes[part]
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(remainders[b], remainders[a]) })
	for _, part := range order[:sliceEnd(left, parts)] {
		sizes[part]++
	}
	return sizes
}
