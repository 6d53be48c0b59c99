package catalog

import (
	"testing"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/calc/query"
)

// bareAtom returns a loose calculation with one atom and no matrix.
func bareAtom() calctest.Values {
	return calctest.Values{"atomic_numbers": array.Of(array.Int64, []int64{1}, []int64{1}), "coords": array.Of(array.Float64, []int64{1, 3}, make([]float64, 3))}
}

func where(code string) query.Query { return query.Query{Where: []string{code}} }

func TestAdviceFitsTheSource(t *testing.T) {
	_, err := open(t, sample("acts"), Options{Query: query.Query{Sample: 5}})
	wantError(t, err, "activation cache", "--dataset")

	dir := t.TempDir()
	bareAtom().With(calctest.Values{"converged": true}).Save(t, dir+"/bare.npz")
	_, err = open(t, dir, Options{Query: where("charge == 0")})
	wantError(t, err, `no column "charge"`, "saved with it", "they are calc_id, converged")

	dir = t.TempDir()
	bareAtom().With(calctest.Values{"fock_a": array.Of(array.Float64, []int64{2, 1, 1}, []float64{1, 1})}).Save(t, dir+"/spins.npz")
	_, err = open(t, dir, Options{Query: where("nbas > 0")})
	wantError(t, err, "F[0] as fock_a and F[1] as fock_b")
}
