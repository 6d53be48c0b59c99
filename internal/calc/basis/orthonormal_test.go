package basis

import (
	"errors"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
)

// orthonormalOrbitals returns the eigenvectors of a random symmetric matrix in
// the metric S, one in each row. Like real ones, the last have large coefficients.
func orthonormalOrbitals(t *testing.T, m Molecule) *mat.Dense {
	n, rng := m.Len(), newRand()
	s := mat.NewSymDense(n, overlap(t, m, ORCA))
	var cholesky mat.Cholesky
	var root, inverse mat.TriDense
	if !cholesky.Factorize(s) {
		t.Fatal("the overlap is not positive definite")
	}
	cholesky.UTo(&root)
	if err := inverse.InverseTri(&root); err != nil {
		t.Fatal(err)
	}
	// With this matrix, orbitals rise in energy with the size of their coefficients.
	var energy mat.SymDense
	energy.SymOuterK(1, inverse.T())
	for i := range n {
		energy.SetSym(i, i, energy.At(i, i)+rng.Float64())
	}
	var eigen mat.EigenSym
	var vectors, orbitals mat.Dense
	eigen.Factorize(&energy, true)
	eigen.VectorsTo(&vectors)
	orbitals.Mul(vectors.T(), inverse.T())
	return &orbitals
}

// stored returns the rows of c as orbitals that were rounded to float32.
func stored(c *mat.Dense, occupied, total int) *Orbitals {
	o := &Orbitals{Occupied: occupied, Roundoff: 0x1p-24, Read: func(dst []float64, first int) error {
		for i, value := range c.RawMatrix().Data[first*c.RawMatrix().Stride:][:len(dst)] {
			dst[i] = float64(float32(value))
		}
		return nil
	}}
	for i := occupied; i < total; i++ {
		o.Virtual = append(o.Virtual, i)
	}
	return o
}

func TestChecksTellORCAsOrderFromOthers(t *testing.T) {
	m := cluster(t, 8, 1, 26, 6, 1, 7)
	n, c := m.Len(), orthonormalOrbitals(t, m)
	changed := func(change func(orbital, function int) float64) *mat.Dense {
		var out mat.Dense
		out.Apply(func(i, j int, _ float64) float64 { return change(i, j) }, c)
		return &out
	}
	from, negated := m.Permutation(ORCA, PySCF)
	wrong := map[string]*mat.Dense{
		"PySCF's order": changed(func(i, j int) float64 { return c.At(i, int(from[j])) }),
		"the usual signs": changed(func(i, j int) float64 {
			if negated[slices.Index(from, int32(j))] {
				return -c.At(i, j)
			}
			return c.At(i, j)
		}),
		"zeros":    changed(func(int, int) float64 { return 0 }),
		"NaN":      changed(func(int, int) float64 { return math.NaN() }),
		"infinity": changed(func(int, int) float64 { return math.Inf(1) }),
	}
	// ORCA prints coordinates with six decimals.
	var printed []float64
	for _, position := range m.Angstrom {
		for _, value := range position {
			printed = append(printed, math.Round(value*1e6)/1e6)
		}
	}
	m = molecule(t, m.Numbers, printed)
	for name, check := range map[string]func(*Orbitals) error{"QuickCheck": m.QuickCheck, "Check": m.Check} {
		for _, counts := range [][2]int{{30, 30}, {30, n}, {0, n}, {1, 1}, {0, 0}} {
			if err := check(stored(c, counts[0], counts[1])); err != nil {
				t.Errorf("%s of %v sound orbitals: %v", name, counts, err)
			}
		}
		for what, c := range wrong {
			for _, total := range []int{30, n} {
				if refusal, ok := errors.AsType[*NotOrthonormalError](check(stored(c, 30, total))); !ok || refusal.OnlyVirtual {
					t.Errorf("%s of %d orbitals with %s: got %v", name, total, what, refusal)
				}
			}
		}
		unreadable, failure := stored(c, 30, n), errors.New("cannot read")
		unreadable.Read = func([]float64, int) error { return failure }
		if err := check(unreadable); !errors.Is(err, failure) {
			t.Errorf("%s of unreadable orbitals: got %v", name, err)
		}
	}
}

func TestCheckFindsOneChangedCoefficient(t *testing.T) {
	m := cluster(t, 8, 1, 6, 1)
	n, sound := m.Len(), orthonormalOrbitals(t, m)
	for orbital, change := range map[int]float64{0: 1e-3, 9: 1e-3, 10: 1e-2, n / 2: 1e-2, n - 1: 0.5} {
		c := mat.DenseCopyOf(sound)
		c.Set(orbital, 20, c.At(orbital, 20)+change)
		refusal, ok := errors.AsType[*NotOrthonormalError](m.Check(stored(c, 10, n)))
		if !ok || refusal.OnlyVirtual != (orbital >= 10) {
			t.Errorf("orbital %d: got %v", orbital, refusal)
		}
	}
}
