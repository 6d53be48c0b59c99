package basis

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/integrate/quad"
	"pgregory.net/rapid"
)

func molecule(t testing.TB, numbers []int16, angstrom []float64) Molecule {
	t.Helper()
	geometry, err := NewGeometry(numbers, angstrom, math.NaN())
	if err != nil {
		t.Fatal(err)
	}
	set, err := BuiltIn(OMol25).On(numbers)
	if err != nil {
		t.Fatal(err)
	}
	return Molecule{geometry, set}
}

// cluster puts atoms near the points of a cubic lattice, at the density of a liquid.
func cluster(t testing.TB, numbers ...int16) Molecule {
	rng, side := rand.New(rand.NewPCG(3, 4)), int(math.Ceil(math.Cbrt(float64(len(numbers)))))
	var coords []float64
	for i := range numbers {
		for _, step := range []int{i % side, i / side % side, i / side / side} {
			coords = append(coords, 2.1*float64(step)+rng.NormFloat64()/4)
		}
	}
	return molecule(t, numbers, coords)
}

func overlap(t testing.TB, m Molecule, order Order) []float64 {
	t.Helper()
	s := make([]float64, m.Len()*m.Len())
	if err := m.Overlap(s, 0, order); err != nil {
		t.Fatal(err)
	}
	return s
}

// usualHarmonic is the real solid harmonic as textbooks tabulate it, up to a
// positive factor.
func usualHarmonic(l, m int, x, y, z float64) float64 {
	xx, yy, zz := x*x, y*y, z*z
	rr := xx + yy + zz
	return [][]float64{
		{1},
		{y, z, x},
		{x * y, y * z, 3*zz - rr, x * z, xx - yy},
		{y * (3*xx - yy), x * y * z, y * (5*zz - rr), z * (5*zz - 3*rr), x * (5*zz - rr), z * (xx - yy), x * (xx - 3*yy)},
		{
			x * y * (xx - yy), y * z * (3*xx - yy), x * y * (7*zz - rr), y * z * (7*zz - 3*rr), 35*zz*zz - 30*zz*rr + 3*rr*rr,
			x * z * (7*zz - 3*rr), (xx - yy) * (7*zz - rr), x * z * (xx - 3*yy), xx*xx - 6*xx*yy + yy*yy,
		},
	}[l][l+m]
}

// A gaussian is a primitive that is not normalised.
type gaussian struct {
	l, m     int
	exponent float64
	centre   [3]float64
}

// integrate sums the product of two Gaussians over a Gauss-Hermite grid. Five
// points on each axis are exact for polynomials up to degree 9.
func integrate(a, b gaussian) (sum float64) {
	const points = 5
	nodes, weights := make([]float64, points), make([]float64, points)
	quad.Hermite{}.FixedLocations(nodes, weights, math.Inf(-1), math.Inf(1))
	p := a.exponent + b.exponent
	for i := range points * points * points {
		var r [3]float64
		term := 1.0
		for axis, k := range []int{i % points, i / points % points, i / points / points} {
			r[axis] = (a.exponent*a.centre[axis]+b.exponent*b.centre[axis])/p + nodes[k]/math.Sqrt(p)
			term *= weights[k] * math.Exp(nodes[k]*nodes[k]) / math.Sqrt(p)
		}
		for _, g := range []gaussian{a, b} {
			d := difference(r, g.centre)
			term *= usualHarmonic(g.l, g.m, d[0], d[1], d[2]) * math.Exp(-g.exponent*squaredLength(d))
		}
		sum += term
	}
	return sum
}

// A contraction is a basis function, normalised by numerical integration alone.
type contraction struct {
	gaussians []gaussian
	factors   []float64
}

func newContraction(s *Shell, m int, centre [3]float64) contraction {
	var c contraction
	for _, p := range s.Primitives {
		g := gaussian{s.L, m, p.Exponent, centre}
		c.gaussians, c.factors = append(c.gaussians, g), append(c.factors, p.Coefficient/math.Sqrt(integrate(g, g)))
	}
	norm := math.Sqrt(c.overlap(c))
	for i := range c.factors {
		c.factors[i] /= norm
	}
	return c
}

func (c contraction) overlap(other contraction) (sum float64) {
	for i, a := range c.gaussians {
		for j, b := range other.gaussians {
			sum += c.factors[i] * other.factors[j] * integrate(a, b)
		}
	}
	return sum
}

func TestOverlapMatchesNumericalIntegration(t *testing.T) {
	m := molecule(t, []int16{58, 70}, []float64{0.1, -0.2, 0.3, 0.6, 0.5, -0.1}) // Ce and Yb have g functions
	s, n := overlap(t, m, E3NN), m.Len()
	// The last shell of each l, and the first d shell, which is contracted.
	type placed struct {
		contraction
		index, atom, l int
	}
	var chosen []placed
	for atom, e := range m.Elements {
		shells := e.ShellsIn(E3NN)
		for i, f := range e.Functions(E3NN) {
			last := f.Shell+1 == len(shells) || shells[f.Shell+1].L > f.L
			if firstD := f.L == 2 && shells[f.Shell-1].L == 1; last || firstD {
				chosen = append(chosen, placed{newContraction(shells[f.Shell], f.M, m.Bohr[atom]), m.Offsets[atom] + i, atom, f.L})
			}
		}
	}
	var largest [maxL + 1][maxL + 1]float64
	for _, a := range chosen {
		for _, b := range chosen {
			got, want := s[a.index*n+b.index], a.overlap(b.contraction)
			if math.Abs(got-want) > 1e-12 {
				t.Errorf("S[%d][%d] with l = %d and %d is %v, want %v", a.index, b.index, a.l, b.l, got, want)
			}
			if a.atom != b.atom {
				largest[a.l][b.l] = max(largest[a.l][b.l], math.Abs(want))
			}
		}
	}
	for la := range largest {
		if lb := slices.IndexFunc(largest[la][:], func(v float64) bool { return v < 1e-6 }); lb >= 0 {
			t.Errorf("l = %d and %d overlap by only %g, which tests nothing", la, lb, largest[la][lb])
		}
	}
}

func TestEveryFunctionHasNormOne(t *testing.T) {
	for number := range int16(86) {
		e := lookup(number + 1)
		m := molecule(t, []int16{e.Number}, []float64{1, 2, 3})
		s := overlap(t, m, ORCA)
		for i := range m.Len() {
			if norm := s[i*m.Len()+i]; math.Abs(norm-1) > 1e-12 {
				t.Errorf("function %d of element %d has the squared norm %v", i, e.Number, norm)
			}
		}
	}
}

func TestCutoffLeavesOutOnlyNegligibleIntegrals(t *testing.T) {
	var w workspace
	for _, numbers := range [][]int16{{3, 55}, {58, 71}, {1, 8}, {26, 26}} {
		for distance := 0.5; distance < 40; distance *= 1.1 {
			m := molecule(t, numbers, []float64{0, 0, 0, 0, 0, distance})
			s := overlap(t, m, ORCA)
			w.table = m.Basis.tableOf(m.Elements[0], m.Elements[1], exact)
			w.radial, w.right = make([]float64, w.table.size), w.table.right
			w.translation.compute(&w.harmonics, m.Bohr[1], maxL, maxL)
			clear(w.ready[:])
			for _, term := range w.table.terms {
				w.radial[term.slot] += term.weight * math.Exp(-term.mu*squaredLength(m.Bohr[1]))
			}
			for _, a := range m.Elements[0].ShellsIn(ORCA) {
				w.computeRows(a, m.Elements[1])
				for j, want := range w.rows[0] { // m = 0 points along the bond
					if got := s[a.first*m.Len()+m.Offsets[1]+j]; math.Abs(got-want) > 1e-12 {
						t.Fatalf("elements %v at %.1f Å, functions %d and %d: got %g, want %g", numbers, distance, a.first, j, got, want)
					}
				}
			}
		}
	}
}

func TestDecayMatchesExp(t *testing.T) {
	for x := 0.0; x < maxDecay; x += 0.00317 {
		if got, want := decay(x), math.Exp(-x); math.Abs(got-want) > 1e-15*want {
			t.Fatalf("decay(%v) is %v, want %v", x, got, want)
		}
	}
}

func TestOverlapIsTheSameInEveryOrderAndRange(t *testing.T) {
	m := cluster(t, 8, 1, 64, 26, 8, 1, 53)
	m.Bohr[5][0] += 200 // beyond the reach of the others
	n, stored := m.Len(), overlap(t, m, ORCA)
	for order := range orderCount {
		whole := overlap(t, m, order)
		from, negated := m.Permutation(ORCA, order)
		for i := range n {
			for j := range n {
				want := stored[int(from[j])*n+int(from[i])] // transposed, to test the symmetry too
				if negated[i] != negated[j] {
					want = -want
				}
				if whole[i*n+j] != want {
					t.Fatalf("%v: S[%d][%d] is %v, want %v", order, i, j, whole[i*n+j], want)
				}
			}
		}
		for row, part := 0, make([]float64, n); row < n; row++ { // a single row takes only its shell's terms
			if err := m.Overlap(part, row*n, order); err != nil || !slices.Equal(part, whole[row*n:][:n]) {
				t.Fatalf("%v: row %d differs from the whole matrix, or failed: %v", order, row, err)
			}
		}
		rapid.Check(t, func(t *rapid.T) {
			first := rapid.IntRange(0, n*n).Draw(t, "first")
			part := slices.Repeat([]float64{math.NaN()}, rapid.IntRange(0, n*n-first).Draw(t, "count"))
			if err := m.Overlap(part, first, order); err != nil || !slices.Equal(part, whole[first:][:len(part)]) {
				t.Fatalf("%v: the range differs from the whole matrix, or failed: %v", order, err)
			}
		})
	}
}

func TestSquaredNormsMatchTheMatrix(t *testing.T) {
	m := cluster(t, 1, 8, 64, 1, 26, 3)
	n, s, rng := m.Len(), overlap(t, m, ORCA), newRand()
	x := make([]pair, n)
	for i := range x {
		x[i] = pair{rng.NormFloat64(), rng.NormFloat64()}
	}
	got, err := m.squaredNorms(x, exact)
	for k := range got {
		want := 0.0
		for i, value := range s {
			want += x[i/n][k] * value * x[i%n][k]
		}
		if err != nil || math.Abs(got[k]-want) > 1e-9 {
			t.Errorf("vector %d: got %v, %v; want %v", k, got[k], err, want)
		}
	}
}

// organic returns a cluster in which half of the atoms are hydrogen.
func organic(t testing.TB, atoms int) Molecule {
	return cluster(t, slices.Repeat([]int16{6, 1, 6, 1, 8, 1, 6, 1, 7, 1}, atoms/10)...)
}

func BenchmarkOverlap(b *testing.B) {
	m := organic(b, 100)
	s := make([]float64, m.Len()*m.Len())
	for b.Loop() {
		if err := m.Overlap(s, 0, PySCF); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkSquaredNorms(b *testing.B) {
	for _, atoms := range []int{20, 50, 140} {
		m := organic(b, atoms)
		x := slices.Repeat([]pair{{1, 2}}, m.Len())
		b.Run(fmt.Sprint("nbas=", m.Len()), func(b *testing.B) {
			for b.Loop() {
				if _, err := m.squaredNorms(x, rough); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
