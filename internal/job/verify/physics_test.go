package verify

import (
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/shardfs/shardfs/internal/base/array"
)

// The 1s energy of krypton loses 30 µEh as an f4, and a valence energy next to nothing.
func TestOnlyLargeElementsGainFromTheAllowanceForFloat32(t *testing.T) {
	energies := []float64{-520.00003, -0.5}
	fock := []float64{float64(float32(energies[0])), 0, 0, -0.5}
	product, c := mat.NewDense(2, 2, fock), mat.NewDense(2, 2, []float64{-1, 0, 0, 1})
	plain := roundingBound(c, product, array.Float64)
	widened, err := widenForFloat32(plain, array.Of(array.Float64, []int64{2, 2}, fock), c)
	if err != nil {
		t.Fatal(err)
	}
	var p Physics
	if without, with := p.compare(product, energies, plain), p.compare(product, energies, widened); without == nil || with != nil {
		t.Errorf("rounding gives %v without the allowance, and %v with it", without, with)
	}
	energies[1] += 3e-5
	if p.compare(product, energies, widened) == nil {
		t.Error("the same error passes in a valence orbital")
	}
}
