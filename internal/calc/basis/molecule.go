package basis

import (
	"fmt"
	"math"
	"sort"
)

const (
	// BohrPerAngstrom is ORCA's value. PySCF's differs in the ninth digit.
	BohrPerAngstrom = 1.8897261339
	// MaxAtoms bounds the work, which grows with the square of the number of
	// atoms. OMol25 has at most 350.
	MaxAtoms = 10_000

	// repulsionTolerance is relative.
	repulsionTolerance = 1e-4
)

// A Geometry is a list of atoms with their positions in both units of length. The positions
// in the unit of the source are exactly the stored numbers.
type Geometry struct {
	Numbers        []int16
	Angstrom, Bohr [][3]float64
}

// NewGeometry returns the geometry of atoms with three coordinates each. OMol25
// does not name its unit of length, so the unit is the one in which the
// coordinates give its nuclear repulsion, in Hartree. If that is NaN, the
// unit is Å.
func NewGeometry(numbers []int16, coords []float64, repulsion float64) (*Geometry, error) {
	if len(numbers) > MaxAtoms {
		return nil, fmt.Errorf("has %d atoms, over the limit of %d", len(numbers), MaxAtoms)
	}
	if len(coords) != 3*len(numbers) {
		return nil, fmt.Errorf("has %d coordinates for %d atoms", len(coords), len(numbers))
	}
	stored := make([][3]float64, len(numbers))
	for i := range stored {
		stored[i] = [3]float64(coords[3*i:])
		if size := squaredLength(stored[i]); math.IsNaN(size) || math.IsInf(size, 0) {
			return nil, fmt.Errorf("has no position for atom %d: its coordinates are %v", i, stored[i])
		}
	}
	inBohr, err := isInBohr(numbers, stored, repulsion)
	if err != nil {
		return nil, err
	}
	g := &Geometry{Numbers: numbers, Angstrom: stored, Bohr: make([][3]float64, len(stored))}
	if inBohr {
		g.Angstrom, g.Bohr = g.Bohr, g.Angstrom
	}
	for i, position := range stored {
		for axis, value := range position {
			if inBohr {
				g.Angstrom[i][axis] = value / BohrPerAngstrom
			} else {
				g.Bohr[i][axis] = value * BohrPerAngstrom
			}
		}
	}
	return g, nil
}

// IsInBohr reports whether the nuclear repulsion shows that coordinates are in bohr.
func IsInBohr(numbers []int16, coords []float64, repulsion float64) bool {
	if len(numbers) > MaxAtoms {
		return false
	}
	positions := make([][3]float64, len(numbers))
	for i := range positions {
		positions[i] = [3]float64(coords[3*i:])
	}
	inBohr, _ := isInBohr(numbers, positions, repulsion) // it is false for a damaged geometry
	return inBohr
}

func isInBohr(numbers []int16, positions [][3]float64, repulsion float64) (bool, error) {
	if math.IsNaN(repulsion) {
		return false, nil
	}
	ifBohr := nuclearRepulsion(numbers, positions)
	ifAngstrom := ifBohr / BohrPerAngstrom
	fits := func(value float64) bool {
		return math.Abs(value-repulsion) <= repulsionTolerance*math.Abs(repulsion) && !math.IsInf(repulsion, 0)
	}
	if !fits(ifAngstrom) && !fits(ifBohr) {
		return false, fmt.Errorf("has a damaged geometry: e_nuc_rep is %.8g, but the coordinates give %.8g as Å and %.8g as bohr", repulsion, ifAngstrom, ifBohr)
	}
	return !fits(ifAngstrom), nil // a single atom fits both
}

// nuclearRepulsion returns Σ ZᵢZⱼ/rᵢⱼ, with each Z less the core electrons of its
// ECP in OMol25.
func nuclearRepulsion(numbers []int16, positions [][3]float64) float64 {
	charges, sum := make([]float64, len(numbers)), 0.0
	for i, number := range numbers {
		charges[i] = float64(number)
		if e, err := BuiltIn(OMol25).Element(number); err == nil {
			charges[i] = float64(e.Charge())
		}
		for j := range i {
			sum += charges[i] * charges[j] / math.Sqrt(squaredLength(difference(positions[i], positions[j])))
		}
	}
	return sum
}

func difference(a, b [3]float64) [3]float64 { return [3]float64{a[0] - b[0], a[1] - b[1], a[2] - b[2]} }
func squaredLength(v [3]float64) float64    { return v[0]*v[0] + v[1]*v[1] + v[2]*v[2] }

// A Set is the basis functions of a list of atoms.
type Set struct {
	Basis    *Basis
	Elements []*Element
	// Offsets has one more entry than there are atoms. Atom i has the functions
	// from Offsets[i] up to Offsets[i+1], in every order.
	Offsets []int
}

// OnStored is like [Basis.On] for atomic numbers as a file stores them. It checks that they
// are whole numbers, and that there are not too many.
func OnStored[T int32 | float64](b *Basis, stored []T) (*Set, error) {
	if len(stored) == 0 || len(stored) > MaxAtoms {
		return nil, fmt.Errorf("has %d atoms, want 1 to %d", len(stored), MaxAtoms)
	}
	numbers := make([]int16, len(stored))
	for i, number := range stored {
		numbers[i] = int16(number)
		if T(numbers[i]) != number {
			return nil, fmt.Errorf("%v is no atomic number", number)
		}
	}
	return b.On(numbers)
}

// On returns the functions that the basis puts on atoms with these atomic numbers.
func (b *Basis) On(numbers []int16) (*Set, error) {
	s := &Set{Basis: b, Elements: make([]*Element, len(numbers)), Offsets: make([]int, len(numbers)+1)}
	for i, number := range numbers {
		e, err := b.Element(number)
		if err != nil {
			return nil, err
		}
		s.Elements[i], s.Offsets[i+1] = e, s.Offsets[i]+e.size
	}
	return s, nil
}

// Len returns the number of functions, which ORCA calls nbas.
func (s *Set) Len() int { return s.Offsets[len(s.Elements)] }

// atomOf returns the index of the atom that a basis function belongs to.
func (s *Set) atomOf(function int) int { return sort.SearchInts(s.Offsets, function+1) - 1 }

// Permutation says how to bring a vector from one order into another: element i
// is its element from[i], times −1 where negated[i] is set.
func (s *Set) Permutation(stored, wanted Order) (from []int32, negated []bool) {
	from, negated = make([]int32, 0, s.Len()), make([]bool, 0, s.Len())
	for atom, e := range s.Elements {
		have := &e.layouts[stored]
		for _, f := range e.Functions(wanted) {
			place := have.places[f.InORCA]
			from, negated = append(from, int32(s.Offsets[atom]+place)), append(negated, f.Negated != have.functions[place].Negated)
		}
	}
	return from, negated
}

// A Molecule is a geometry and the basis functions on its atoms.
type Molecule struct {
	*Geometry
	*Set
}

// At returns the molecule whose atoms have three coordinates each, in Å.
func (s *Set) At(angstrom []float64) (Molecule, error) {
	numbers := make([]int16, len(s.Elements))
	for i, e := range s.Elements {
		numbers[i] = e.Number
	}
	geometry, err := NewGeometry(numbers, angstrom, math.NaN())
	return Molecule{geometry, s}, err
}
