package catalog

import (
	"fmt"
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

func TestANameOfWithThatAddsNoFileIsRefused(t *testing.T) {
	dir, one := t.TempDir(), calctest.Matrix([]float64{1})
	bareAtom().Save(t, dir+"/bare.npz")
	bareAtom().With(calctest.Values{"C_occ_a": one, "cocc_occ_a": array.Of(array.Float64, []int64{1}, []float64{1})}).Save(t, dir+"/orbitals.npz")
	bareAtom().With(calctest.Values{"density_a": one}).Save(t, dir+"/stored.npz")
	density := []string{"density"}

	mustOpen(t, dir, Options{With: density})
	mustOpen(t, dir, Options{With: density, Query: where(`calc_id == "stored"`)})
	mustOpen(t, dir, Options{With: density, Query: where("false")})
	mustOpen(t, dir, Options{With: []string{"molden"}, Lenient: true})
	_, err := open(t, dir, Options{With: density, Query: where(`calc_id == "bare"`)})
	wantError(t, err, "--with density", "cocc_occ_a", "--lenient")
	_, err = open(t, dir, Options{With: []string{"density", "molden"}})
	wantError(t, err, "--with molden", "gbw_eps_a", "gbw_occ_a")

	mustOpen(t, sample("store"), Options{With: Extras()})
	mustOpen(t, sample("store"), Options{With: []string{"extxyz"}, Tier: "p1"})
	_, err = open(t, sample("store"), Options{With: []string{"e3nn"}, Tier: "p1"})
	wantError(t, err, "--with e3nn", "p2")
}

func TestALargeStoreIsSearchedForWithOnlyIfAllWillBeRead(t *testing.T) {
	dir := t.TempDir()
	for i := range 20 {
		bareAtom().Save(t, fmt.Sprintf("%s/set%d/bare.npz", dir, i))
	}
	mustOpen(t, dir, Options{With: []string{"density"}})
	for _, opts := range []Options{{CheckWhole: true}, {Strict: true}} {
		opts.With = []string{"density"}
		_, err := open(t, dir, opts)
		wantError(t, err, "--with density")
	}
}

func TestATextThatItsColumnNeverHasIsRefused(t *testing.T) {
	qh9 := sample("published/qh9.db")
	for _, code := range []string{`split_random == "valid"`, `"valid" != split_random`, `split_random not in ["train", "valid"]`} {
		_, err := open(t, qh9, Options{Query: where(code)})
		wantError(t, err, `split_random with "valid"`, `"test", "train", "val"`, "--lenient")
		mustOpen(t, qh9, Options{Query: where(code), Lenient: true})
	}
	for _, code := range []string{`split_random == "val"`, `split_random == ""`, `split_random[:2] == "tr"`, `upper(split_random) == "VAL"`} {
		mustOpen(t, qh9, Options{Query: where(code)})
	}
	_, err := open(t, qh9, Options{Query: where(`basis == "def2-tzvp"`)})
	wantError(t, err, `Its values are "def2-svp"`)
	// A text that only a calculation outside the selection has is spelt correctly.
	mustOpen(t, sample("store"), Options{Query: query.Query{Datasets: []string{"radicals"}, Where: []string{`calc_id != "H2O_0_1"`}}})
}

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
