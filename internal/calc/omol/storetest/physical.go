package storetest

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/shardfs/shardfs/internal/calc/basis"
)

// A solution replaces a calculation's made-up Fock matrix and orbitals.
type solution struct {
	triangle []int32
	orbitals *mat.Dense // one in each row
}

// Solved returns a restricted calculation whose orbitals are orthonormal, and
// solve F C = S C ε, with the basis functions in the given order. Every orbital
// energy is 2, so F is 2S.
func Solved(t testing.TB, id string, atoms []int16, orbitals int, order basis.Order) Calc {
	t.Helper()
	c := Calc{ID: id, Atoms: atoms, Orbitals: orbitals, Energy: -1, solution: &solution{}}
	var coords []float64
	for i := range 3 * len(atoms) {
		coords = append(coords, c.Coordinate(i/3, i%3))
	}
	var m basis.Molecule
	var err error
	m.Geometry, err = basis.NewGeometry(atoms, coords, math.NaN())
	check(t, err)
	m.Set, err = basis.BuiltIn(basis.OMol25).On(atoms)
	check(t, err)
	c.NBas = m.Len()
	overlap := mat.NewDense(c.NBas, c.NBas, nil)
	check(t, m.Overlap(overlap.RawMatrix().Data, 0, order))
	for i := range c.NBas {
		for _, value := range overlap.RawRowView(i)[i:] {
			c.solution.triangle = append(c.solution.triangle, int32(math.Round(2e6*value)))
		}
	}

	// Make random vectors orthonormal by the Gram-Schmidt process.
	rng, rows := rand.New(rand.NewPCG(1, 1)), mat.NewDense(orbitals, c.NBas, nil)
	rows.Apply(func(int, int, float64) float64 { return rng.NormFloat64() }, rows)
	for i := range orbitals {
		v := rows.RowView(i).(*mat.VecDense)
		for j := range i {
			v.AddScaledVec(v, -mat.Inner(rows.RowView(j), overlap, v), rows.RowView(j))
		}
		v.ScaleVec(1/math.Sqrt(mat.Inner(v, overlap, v)), v)
	}
	c.solution.orbitals = rows
	return c
}

// ScaleOrbital multiplies one orbital of a [Solved] calculation by a factor.
func (c Calc) ScaleOrbital(orbital int, factor float64) {
	v := c.solution.orbitals.RowView(orbital).(*mat.VecDense)
	v.ScaleVec(factor, v)
}
