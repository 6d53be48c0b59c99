package basis

import (
	"sync"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

// A pair holds the elements of two vectors at one index. Processing two vectors costs little
// more than one, since they share the radial factors.
type pair [2]float64

// squaredNorms returns xᵀSx for two vectors in ORCA's order, without forming S.
// It applies the translation to the vectors instead of to the basis functions,
// and visits each pair of atoms once.
func (m Molecule) squaredNorms(x []pair, level precision) (pair, error) {
	// The sums are kept apart so that their rounding does not depend on timing.
	sums := make([]pair, len(m.Elements))
	err := parallel.For(len(sums), min(m.Len()*m.Len()/minParallel+1, parallel.Cores), func(i int) error {
		w := normWorkspaces.Get().(*normWorkspace)
		defer normWorkspaces.Put(w)
		a := len(sums) - 1 - i // the longest rows first
		var sum pair
		for b := range a {
			term := w.product(m, a, b, x, level)
			sum = pair{sum[0] + 2*term[0], sum[1] + 2*term[1]}
		}
		term := w.product(m, a, a, x, level)
		sums[a] = pair{sum[0] + term[0], sum[1] + term[1]}
		return nil
	})
	var total pair
	for _, sum := range sums {
		total = pair{total[0] + sum[0], total[1] + sum[1]}
	}
	return total, err
}

type normWorkspace struct {
	workspace
	// The translated vectors of the two atoms. Each shell has harmonicCount places.
	translated [2][maxShells * harmonicCount]pair
}

var normWorkspaces = sync.Pool{New: func() any { return new(normWorkspace) }}

// product returns the share of xᵀSx from the rows of atom a and the columns of atom b.
func (w *normWorkspace) product(m Molecule, a, b int, x []pair, level precision) pair {
	if !w.start(m, a, b, level, nil) {
		return pair{}
	}
	left, right := &w.translated[0], &w.translated[1]
	w.translate(left[:], w.left, x[m.Offsets[a]:])
	w.translate(right[:], w.right, x[m.Offsets[b]:])
	radial, products, steepest := w.radial, w.table.products, w.steepest
	var sum0, sum1 float64
	for i := 0; i < len(products) && products[i].steepness <= steepest; i++ {
		p := &products[i]
		factor, l, r := radial[p.slot], &left[p.left], &right[p.right]
		sum0 += factor * l[0] * r[0]
		sum1 += factor * l[1] * r[1]
	}
	return pair{sum0, sum1}
}

// translate computes Σ_m x_m·T_lm,kq for some shells of an atom.
func (w *normWorkspace) translate(out []pair, shells []rankedShell, x []pair) {
	for _, s := range shells {
		values, own, translated := x[s.first:][:s.size()], s.L*s.L, out[s.place*harmonicCount:]
		for m, value := range values { // T is the identity where k = l
			translated[own+m] = value
		}
		rows := w.translation[own:][:len(values)]
		for column := range min(own, (w.depth+1)*(w.depth+1)) {
			var sum0, sum1 float64
			for m := range values {
				sum0 += values[m][0] * rows[m][column]
				sum1 += values[m][1] * rows[m][column]
			}
			translated[column] = pair{sum0, sum1}
		}
	}
}
