package basis

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

// The order of the basis functions can be told from a Fock matrix F alone, without orbitals.
// An atom's tightest s function c is nearly an orbital, so F[c, j] ≈ F[c, c] S[c, j], where
// S is the overlap. Take both sides as vectors over the functions j with l > 0 on other
// atoms. Their cosine is 0.68 to 1 if S is in the right order, and as a rule under 0.5 otherwise.
// The test detects a wrong order of shells or of p functions, but hardly one of d functions,
// or wrong signs of f functions. In a linear molecule along (1, 1, 1), all orders of p fit.

const (
	// maxProbedAtoms bounds the rows that are compared. More add no certainty.
	maxProbedAtoms = 32
	// leastFit is the lowest cosine at which a matrix may be in an order.
	leastFit = 0.5
	// An order is certain if its cosine is at least clearFit, and exceeds that of the order it
	// is compared with by at least clearLead.
	clearFit, clearLead = 0.6, 0.2
	// leastSignal is the norm in Hartree below which the expected elements are lost in rounding.
	leastSignal = 1e-2
)

// A FockFit says how well a Fock matrix fits each of [Orders].
type FockFit struct {
	// Cosines is indexed by Order.
	Cosines [orderCount]float64
	// Telling is false if the atoms are too few or too far apart to show any order.
	Telling  bool
	compared int // the number of matrix elements that were compared
	// strength is the norm of the actual elements divided by that of the expected ones, in the
	// order that fits best.
	strength float64
}

// Fits reports whether the matrix may be in an order.
func (f FockFit) Fits(order Order) bool {
	_, other := f.ClearlyOther(order)
	return f.Cosines[order] >= leastFit && !other
}

// ClearlyOther returns the order that fits best, and reports whether it fits clearly better
// than the order that the data claims. It reports false if no order fits.
func (f FockFit) ClearlyOther(claimed Order) (Order, bool) { return f.clearlyAbove(f.Cosines[claimed]) }

func (f FockFit) best() Order {
	return slices.MaxFunc(Orders, func(a, b Order) int { return cmp.Compare(f.Cosines[a], f.Cosines[b]) })
}

// clearlyAbove returns the order that fits best, and reports whether its cosine is both high
// and clearly above the given one.
func (f FockFit) clearlyAbove(cosine float64) (Order, bool) {
	// The cosine of n random numbers scatters by 1/√n, which matters for a tiny molecule.
	needed, best := min(max(3.5/math.Sqrt(float64(f.compared)), clearFit), 0.9), f.best()
	return best, f.Telling && f.Cosines[best] >= needed && f.Cosines[best]-cosine >= clearLead
}

// OtherUnit detects coordinates in the wrong unit. It returns "bohr" if the matrix fits
// clearly better when m's positions in Å are read as bohr, "Å" for the reverse, and
// otherwise "". fit is the result of [Molecule.FitFock] for the same rows.
//
// If there is only one bond, its length hardly changes the cosine, but it does change
// fit.strength. In the right unit the strength is 0.85 to 1.4, provided that some atom has a
// core orbital.
func (m Molecule) OtherUnit(rows []int, fock [][]float64, fit FockFit) (string, error) {
	cosine := fit.Cosines[fit.best()]
	hasCore := slices.ContainsFunc(rows, func(row int) bool { return m.Elements[m.atomOf(row)].Number > 2 })
	isStrengthOff := hasCore && (fit.strength < 0.55 || fit.strength > 2)
	if cosine+clearLead > 1 && !isStrengthOff {
		return "", nil
	}
	for _, unit := range []string{"bohr", "Å"} {
		other := &Geometry{Numbers: m.Numbers, Bohr: slices.Clone(m.Angstrom)}
		for i := 0; i < len(other.Bohr) && unit == "Å"; i++ {
			floats.ScaleTo(other.Bohr[i][:], BohrPerAngstrom, m.Bohr[i][:])
		}
		fit, err := Molecule{other, m.Set}.FitFock(rows, fock)
		if err != nil {
			return "", err
		}
		_, fitsBetter := fit.clearlyAbove(cosine)
		_, fitsAsWell := fit.clearlyAbove(cosine - clearLead - 0.01)
		// If the atoms are far apart, the elements are rounding noise, whose cosine may be high by
		// chance. So the strength must be plausible too.
		if fitsBetter && fit.strength > 0.1 || fitsAsWell && isStrengthOff && fit.strength > 0.8 && fit.strength < 1.5 {
			return unit, nil
		}
	}
	return "", nil
}

// CoreRows returns the indexes and values of the rows of a float64 Fock matrix that reveal
// its order. It picks one row for each of the first maxProbedAtoms atoms: that of the s
// function with the lowest diagonal element. Only an atom's leading s functions are
// considered, since they have the same index in every order.
func (m Molecule) CoreRows(fock npy.Array) (rows []int, values [][]float64, err error) {
	n := int64(m.Len())
	for atom, element := range m.Elements[:min(len(m.Elements), maxProbedAtoms)] {
		row, lowest := m.Offsets[atom], math.Inf(1)
		for i, f := range element.Functions(ORCA) {
			if f.L > 0 {
				break
			}
			diagonal, err := array.Slice[float64](fock, int64(m.Offsets[atom]+i)*(n+1), 1)
			if err != nil {
				return nil, nil, err
			}
			if diagonal[0] < lowest {
				row, lowest = m.Offsets[atom]+i, diagonal[0]
			}
		}
		whole, err := array.Slice[float64](fock, int64(row)*n, n)
		if err != nil {
			return nil, nil, err
		}
		rows, values = append(rows, row), append(values, whole)
	}
	return rows, values, nil
}

// ClearlyFits is a quick test on the two rows from [Molecule.CoreRows] with the lowest
// diagonal elements. It reports whether they show beyond doubt that the matrix is in order,
// and that m has the right unit. That decides the usual case in a fraction of the time that
// all rows take.
func (m Molecule) ClearlyFits(rows []int, fock [][]float64, order Order) (bool, error) {
	const deepest, surest = 2, 0.9
	if len(rows) <= deepest {
		return false, nil
	}
	byDepth := make([]int, len(rows))
	for i := range byDepth {
		byDepth[i] = i
	}
	slices.SortStableFunc(byDepth, func(a, b int) int { return cmp.Compare(fock[a][rows[a]], fock[b][rows[b]]) })
	first, second := byDepth[0], byDepth[1]
	rows, fock = []int{rows[first], rows[second]}, [][]float64{fock[first], fock[second]}
	fit, err := m.FitFock(rows, fock)
	isClear := fit.Telling && fit.Cosines[order] >= surest &&
		!slices.ContainsFunc(Orders, func(other Order) bool { return other != order && fit.Cosines[order]-fit.Cosines[other] < clearLead })
	if !isClear || err != nil {
		return false, err
	}
	unit, err := m.OtherUnit(rows, fock, fit)
	return unit == "" && err == nil, err
}

// FitFock compares the rows of a Fock matrix that [Molecule.CoreRows] has named
// with those of the overlap. fock has one slice for each.
func (m Molecule) FitFock(rows []int, fock [][]float64) (fit FockFit, err error) {
	var sums [orderCount]fitSums
	overlap := make([]float64, m.Len())
	for i, row := range rows {
		atom := m.atomOf(row)
		if err := m.Overlap(overlap, row*m.Len(), ORCA); err != nil {
			return fit, err
		}
		for other, element := range m.Elements {
			if other == atom {
				continue
			}
			first := m.Offsets[other]
			for _, order := range Orders {
				sums[order].add(element.Functions(order), fock[i][first:], fock[i][row], overlap[first:])
			}
		}
	}
	// What is expected is the same in every order.
	fit.compared, fit.Telling = sums[ORCA].count, sums[ORCA].expectedSquares >= leastSignal*leastSignal
	for _, order := range Orders {
		if s := sums[order]; s.foundSquares*s.expectedSquares > 0 {
			fit.Cosines[order] = s.products / math.Sqrt(s.foundSquares*s.expectedSquares)
		}
	}
	best := sums[fit.best()]
	fit.strength = math.Sqrt(best.foundSquares / best.expectedSquares)
	return fit, nil
}

// fitSums give the cosine between the Fock elements that were found and those expected.
type fitSums struct {
	products, foundSquares, expectedSquares float64
	count                                   int
}

// add adds the elements of one atom's functions with l > 0. They are from the row of a core
// function whose diagonal element is energy.
func (s *fitSums) add(functions []Function, fock []float64, energy float64, overlap []float64) {
	for i, f := range functions {
		if f.L == 0 {
			continue
		}
		found, expected := fock[i], energy*overlap[f.InORCA]
		if f.Negated {
			expected = -expected
		}
		s.products += found * expected
		s.foundSquares += found * found
		s.expectedSquares += expected * expected
		s.count++
	}
}
