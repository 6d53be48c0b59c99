package basis

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
)

// A precision says which terms are small enough to leave out.
type precision int

const (
	exact precision = iota // leaves out less than 1e-12 of any integral
	rough                  // leaves out terms of up to about 1e-5
)

// cutoff returns the value of μR² from which a pair of primitives is left out.
// Two s primitives overlap by amplitude·exp(−μR²). Higher angular momenta decay
// more slowly, so each unit of the two l adds a twentieth.
func (p precision) cutoff(l int, amplitude float64) float64 {
	base := [...]float64{exact: 32, rough: 12}[p]
	return max(base*(1+float64(l)/20)+math.Log(min(amplitude, 1)), 1)
}

// A radialTable holds everything that is needed to compute the radial factors of two
// elements, except the distance. Factor k of two shells is this sum over their primitives:
//
//	(−1)^lb (−½)^k (2k−1)!! Σ w_a w_b p^(−3/2) μ^(la+lb−k) exp(−μR²)
//
// angular.go explains the symbols, and [weights] is w.
type radialTable struct {
	// terms are sorted by steepness, so those that count at a distance come first.
	terms []radialTerm
	// termsOf has the same terms again, by the place of their left shell.
	termsOf [][]radialTerm
	// slots says where the factors of each pair of shells start, among size factors.
	slots []int32
	size  int
	// products lists the terms of xᵀSx, and left and right the shells of the two
	// elements. Each is sorted by the lowest steepness among its radial terms.
	products    []product
	left, right []rankedShell
}

// A radialTerm adds weight·exp(−mu·R²) to one factor.
type radialTerm struct {
	mu, weight float64
	steepness  float32 // mu over the cutoff, so the term counts while steepness ≤ 1/R²
	slot       int32
}

// A product is a radial factor times one translated element of each atom.
type product struct {
	steepness         float32
	slot, left, right uint16
}

// A rankedShell is a shell with the lowest steepness among its radial terms.
type rankedShell struct {
	*Shell
	steepness float32
}

// oddFactorials holds (2k−1)!!.
var oddFactorials = [maxL + 1]float64{1, 1, 3, 15, 105}

// weights returns the part of a radial factor that depends on one primitive
// alone: its coefficient, its norm, a^−l and π^(3/4).
func weights(s *Shell) []float64 {
	out, l := make([]float64, len(s.Primitives)), float64(s.L)
	for i, p := range s.Primitives {
		out[i] = p.Coefficient / s.norm * math.Pow(2*p.Exponent, 0.75) * math.Pow(4/p.Exponent, l/2) / math.Sqrt(oddFactorials[s.L])
	}
	return out
}

func newRadialTable(ea, eb *Element, level precision) *radialTable {
	t := &radialTable{left: unranked(ea), right: unranked(eb), termsOf: make([][]radialTerm, len(ea.Shells))}
	for _, a := range ea.ShellsIn(ORCA) {
		first := len(t.terms)
		for _, b := range eb.ShellsIn(ORCA) {
			t.slots = append(t.slots, int32(t.size))
			for k := range min(a.L, b.L) + 1 {
				t.addFactor(a, b, k, level)
			}
		}
		t.termsOf[a.place] = slices.SortedFunc(slices.Values(t.terms[first:]), compareTerms)
	}
	slices.SortFunc(t.terms, compareTerms)
	slices.SortStableFunc(t.products, func(x, y product) int { return cmp.Compare(x.steepness, y.steepness) })
	for _, shells := range [][]rankedShell{t.left, t.right} {
		slices.SortFunc(shells, func(x, y rankedShell) int { return cmp.Compare(x.steepness, y.steepness) })
	}
	return t
}

// compareTerms sorts by steepness. It breaks ties so that the tables of (A, B) and (B, A)
// add their terms in the same sequence, which makes the overlap symmetric to the bit.
func compareTerms(x, y radialTerm) int {
	if x.steepness != y.steepness {
		return cmp.Compare(x.steepness, y.steepness)
	}
	return cmp.Or(cmp.Compare(x.mu, y.mu), cmp.Compare(math.Abs(x.weight), math.Abs(y.weight)))
}

func unranked(e *Element) (shells []rankedShell) {
	for _, s := range e.ShellsIn(ORCA) {
		shells = append(shells, rankedShell{s, math.MaxFloat32})
	}
	return shells
}

// within returns the shells that have a term which is not cut off, and their highest l.
func within(shells []rankedShell, steepest float32) (_ []rankedShell, l int) {
	count := 0
	for ; count < len(shells) && shells[count].steepness <= steepest; count++ {
		l = max(l, shells[count].L)
	}
	return shells[:count], l
}

func (t *radialTable) addFactor(a, b *Shell, k int, level precision) {
	l, constant := a.L+b.L, minusOneTo(b.L)*math.Pow(-0.5, float64(k))*oddFactorials[k]
	lowest := float32(math.MaxFloat32)
	for i, left := range a.Primitives {
		for j, right := range b.Primitives {
			p := left.Exponent + right.Exponent
			mu := left.Exponent * right.Exponent / p
			weight := a.weights[i] * b.weights[j] * constant / (p * math.Sqrt(p))
			for range l - k {
				weight *= mu
			}
			similarity := 2 * math.Sqrt(left.Exponent*right.Exponent) / p
			amplitude := math.Abs(left.Coefficient*right.Coefficient) / (a.norm * b.norm) * similarity * math.Sqrt(similarity)
			steepness := float32(mu / level.cutoff(l, amplitude))
			t.terms, lowest = append(t.terms, radialTerm{mu, weight, steepness, int32(t.size)}), min(lowest, steepness)
		}
	}
	for _, s := range []*rankedShell{&t.left[a.place], &t.right[b.place]} {
		s.steepness = min(s.steepness, lowest)
	}
	for q := k * k; q < (k+1)*(k+1); q++ {
		t.products = append(t.products, product{lowest, uint16(t.size), uint16(a.place*harmonicCount + q), uint16(b.place*harmonicCount + q)})
	}
	t.size++
}

// evaluate returns the factors at a distance, from those of the sorted terms whose
// steepness is at most steepest. It reuses the memory of factors.
func (t *radialTable) evaluate(factors []float64, terms []radialTerm, squaredDistance float64, steepest float32) []float64 {
	factors = append(factors[:0], make([]float64, t.size)...)
	for i := 0; i < len(terms) && terms[i].steepness <= steepest; i++ {
		term := &terms[i]
		factors[term.slot] += term.weight * decay(term.mu*squaredDistance)
	}
	return factors
}

// maxTerms bounds the tables that a basis keeps, to about 25 MB. A table has from
// a hundred to a few thousand terms.
const maxTerms = 1 << 19

// radialTables caches the tables of one basis, by precision and by the two atomic numbers.
type radialTables struct {
	byNumbers [2][MaxNumber][MaxNumber]atomic.Pointer[radialTable]
	terms     atomic.Int64
}

// tableOf returns the table of two of the basis's elements. Callers that miss at
// the same time each make it, which does no harm.
func (b *Basis) tableOf(left, right *Element, level precision) *radialTable {
	tables := b.tables.Load()
	if tables == nil || tables.terms.Load() > maxTerms {
		tables = new(radialTables)
		b.tables.Store(tables)
	}
	place := &tables.byNumbers[level][left.Number-1][right.Number-1]
	t := place.Load()
	if t == nil {
		t = newRadialTable(left, right, level)
		tables.terms.Add(int64(len(t.terms)))
		place.Store(t)
	}
	return t
}

const (
	// maxDecay is above the largest μR² that the exact cutoff lets through.
	maxDecay   = 46
	decaySteps = 64 // in each unit
)

var decayTable = func() (table [maxDecay*decaySteps + 1]float64) {
	for i := range table {
		table[i] = math.Exp(-float64(i) / decaySteps)
	}
	return table
}()

// decay returns exp(−x) for x from 0 to maxDecay, from the nearest entry of a
// table and a Taylor series. Unlike math.Exp it is inlined, so the processor
// works on several terms at once.
func decay(x float64) float64 {
	step := int(x*decaySteps + 0.5)
	r := float64(step)/decaySteps - x
	return decayTable[step] * (1 + r*(1+r*(1./2+r*(1./6+r*(1./24+r*(1./120))))))
}
