package omol

import (
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/calc"
)

// A quantity says how a [calc.Quantity] is built from a shard's arrays.
type quantity struct {
	present func(member) (bool, error) // nil if every calculation has it
	open    func(member) (calc.Array, error)
	// sizes returns the bytes of its data in each calculation, or [calc.Absent].
	sizes func(members) ([]int64, error)
	field field // if it is served as it is stored
}

// addQuantities lists the quantities in the order of a calculation's files.
func (l *layout) addQuantities() {
	l.quantities = make(map[string]*quantity)
	for _, f := range []field{l.atomicNumbers, l.coords, l.forces} {
		l.addQuantity(f.name+".npy", calc.Plain, asStored(f))
	}
	for _, f := range l.atoms {
		l.addQuantity(atomsFolder+"/"+filename.Of(f.name)+".npy", calc.Plain, asStored(f))
	}
	for _, f := range l.pairs {
		l.addQuantity(pairsFolder+"/"+filename.Of(f.name)+".npy", calc.Plain, asStored(f))
	}
	for i, spin := range l.spins {
		l.addSpin(spin, calc.Spins[i])
	}
}

// The folders of a calculation that hold stored quantities.
const (
	atomsFolder = "atoms"
	pairsFolder = "pairs"
)

func (l *layout) addQuantity(path string, form calc.Form, q *quantity) {
	if l.quantities[path] == nil {
		l.quantities[path] = q
		l.model.Quantities = append(l.model.Quantities, calc.Quantity{Path: path, Form: form, Optional: q.present != nil})
	}
}

func asStored(f field) *quantity {
	return &quantity{
		field: f,
		open:  func(c member) (calc.Array, error) { return c.array(f) },
		sizes: func(r members) ([]int64, error) { return r.arraySizes(f) },
	}
}

// onlyWith makes q present only in the calculations that have rows of any of the fields.
func (q *quantity) onlyWith(fields ...field) *quantity {
	q.present = func(c member) (bool, error) { return c.hasRows(fields...) }
	all := q.sizes
	q.sizes = func(r members) ([]int64, error) {
		has, err := r.haveRows(fields...)
		if err != nil {
			return nil, err
		}
		sizes, err := all(r)
		for i := range sizes {
			if !has[i] {
				sizes[i] = calc.Absent
			}
		}
		return sizes, err
	}
	return q
}

func (l *layout) addSpin(s *spin, paths *calc.Spin) {
	l.addQuantity(paths.Energies, calc.Plain, asStored(s.energies).onlyWith(s.energies))
	l.addQuantity(s.occupations.name+".npy", calc.Plain, asStored(s.occupations).onlyWith(s.occupations))
	l.addQuantity(paths.Fock, calc.Square, &quantity{
		present: func(c member) (bool, error) { return c.hasRows(s.fock) },
		open:    func(c member) (calc.Array, error) { return c.fock(s) },
		sizes:   func(r members) ([]int64, error) { return r.fockSizes(s) },
	})
	if !l.hasOrbitals {
		return
	}
	ofOrbitals := func(open func(member) (calc.Array, error), pick func(orbitalSizes) []int64) *quantity {
		return &quantity{
			present: func(c member) (bool, error) { return c.hasRows(s.coefficients, s.gbwEnergies) }, open: open,
			sizes: func(r members) ([]int64, error) {
				sizes, err := r.orbitalSizes(s)
				return pick(sizes), err
			},
		}
	}
	l.addQuantity(paths.OccupiedOrbitals, calc.Coefficients, ofOrbitals(
		func(c member) (calc.Array, error) { return c.transposed(c.occupiedOrbitals(s)) },
		func(sizes orbitalSizes) []int64 { return sizes.occupied }))
	l.addQuantity(paths.AllEnergies, calc.Plain, asStored(s.gbwEnergies).onlyWith(s.coefficients, s.gbwEnergies))
	l.addQuantity(paths.AllOccupations, calc.Plain, asStored(s.gbwOccupations).onlyWith(s.coefficients, s.gbwEnergies))
	l.addQuantity(paths.OccupiedOccupations, calc.Plain, ofOrbitals(
		func(c member) (calc.Array, error) { return c.occupiedOccupations(s) },
		func(sizes orbitalSizes) []int64 { return sizes.occupations }))
	all := ofOrbitals(
		func(c member) (calc.Array, error) { return c.transposed(c.storedOrbitals(s)) },
		func(sizes orbitalSizes) []int64 { return sizes.all })
	all.present = func(c member) (bool, error) { return c.hasAllOrbitals(s) }
	l.addQuantity(paths.AllOrbitals, calc.Coefficients, all)
}
