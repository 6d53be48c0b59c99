package derive

import (
	"errors"
	"math"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
)

// CheckOrder quickly tests the order of basis functions that the calculation claims. The
// stored orbitals must be orthonormal in it, and no matrix may clearly fit another order.
// Only success is remembered, so a check whose read failed is tried again.
func (m *Molecule) CheckOrder() error {
	if m.checked.Load() {
		return nil
	}
	m.checking.Lock()
	defer m.checking.Unlock()
	if m.checked.Load() {
		return nil
	}
	// The orbitals of a calc.OrbitalReader come from the same run as its Fock matrices. If they
	// pass, the Fock matrix of their spin needs no check.
	_, orbitalsVouch := m.calc.Shard.Reader.(calc.OrbitalReader)
	vouched, isConfirmed := make(map[string]bool), false
	for _, spin := range calc.Spins {
		hasOrbitals, err := m.checkOrbitals(spin, m.QuickCheck)
		if err != nil {
			return err
		}
		vouched[spin.Fock], isConfirmed = hasOrbitals && orbitalsVouch, isConfirmed || hasOrbitals
	}
	layout, err := m.calc.Layout()
	if err != nil {
		return err
	}
	for _, q := range layout.Quantities {
		if q.Form != calc.Square || !strings.HasPrefix(q.Path, "fock_") || vouched[q.Path] {
			continue
		}
		isConclusive, err := m.CheckFock(q.Path, false)
		if err != nil {
			return err
		}
		isConfirmed = isConfirmed || isConclusive
	}
	err = m.checkOverlap()
	// Checking a density needs the whole overlap matrix, so it is done only if neither orbitals
	// nor a Fock matrix could confirm the order.
	for i := 0; i < len(layout.Quantities) && err == nil && !isConfirmed; i++ {
		if q := layout.Quantities[i]; q.Form == calc.Square && strings.HasPrefix(q.Path, "density_") {
			err = m.checkDensity(q.Path)
		}
	}
	m.checked.Store(err == nil)
	return err
}

// CheckOrthonormal tests all stored orbitals.
func (m *Molecule) CheckOrthonormal() (err error) {
	for i := 0; i < len(calc.Spins) && err == nil; i++ {
		_, err = m.checkOrbitals(calc.Spins[i], m.Check)
	}
	return err
}

func (m *Molecule) checkOrbitals(spin *calc.Spin, check func(*basis.Orbitals) error) (hasAny bool, err error) {
	orbitals, err := m.checkableOrbitals(spin)
	if err != nil || orbitals.Occupied+len(orbitals.Virtual) == 0 {
		return false, err
	}
	err = check(orbitals)
	if _, ok := errors.AsType[*basis.NotOrthonormalError](err); ok {
		err = m.calc.Errorf("has orbitals of spin %s that are not orthonormal in %s's order of the basis %s: %w", spin.Name, m.Order, m.Basis.Name, err)
	}
	return true, err
}

// CheckFock returns an error if a Fock matrix clearly fits another order or another unit of
// length. With mustFit, it also does so if the matrix fits nothing. isConclusive is false if
// there is no matrix, or if the atoms are too few or too far apart to tell.
func (m *Molecule) CheckFock(path string, mustFit bool) (isConclusive bool, err error) {
	c := m.calc
	rows, values, err := m.coreRows(path)
	if rows == nil || err != nil {
		return false, err
	}
	if !mustFit {
		if fits, err := m.ClearlyFits(rows, values, m.Order); fits || err != nil {
			return fits, err
		}
	}
	fit, err := m.FitFock(rows, values)
	if err != nil {
		return false, err
	}
	unit, err := m.OtherUnit(rows, values, fit)
	other, isOther := fit.ClearlyOther(m.Order)
	switch {
	case err != nil:
		return false, err
	case unit == "bohr":
		return true, c.Errorf("has a Fock matrix, %s, that %s", path, fitsBohr)
	case unit != "":
		return true, c.Errorf("has a Fock matrix, %s, that fits only atoms 1.89 times as far apart. Either coordinates in Å were saved as bohr, or the basis is not %s", path, m.Basis.Name)
	case isOther:
		return true, c.Errorf("has a Fock matrix, %s, in %s's order of basis functions, not in %s's (they fit with cosines of %.2f and %.2f). Read the plain file, or save it with its true order",
			path, other, m.Order, fit.Cosines[other], fit.Cosines[m.Order])
	case mustFit && fit.Telling && !fit.Fits(m.Order):
		return true, c.Errorf("has a Fock matrix, %s, that fits its geometry in no known order of basis functions (in %s's the cosine is %.2f)", path, m.Order, fit.Cosines[m.Order])
	}
	return fit.Telling, nil
}

// coreRows returns the rows of a Fock matrix that show its order, or nil if there is no matrix.
func (m *Molecule) coreRows(path string) (rows []int, values [][]float64, err error) {
	if has, err := m.calc.Has(path); !has || err != nil {
		return nil, nil, err
	}
	fock, err := m.calc.Array(path)
	if err != nil {
		return nil, nil, err
	}
	return m.CoreRows(fock)
}

const fitsBohr = `fits its coordinates only if they are in bohr. Save them in Å, or with length_unit="bohr"`

// takenAsBohr returns the molecule with its coordinates in Å reinterpreted as bohr.
func (m *Molecule) takenAsBohr() basis.Molecule {
	return basis.Molecule{Geometry: &basis.Geometry{Numbers: m.Numbers, Bohr: m.Angstrom}, Set: m.Set}
}

// checkOverlap compares two rows of the stored overlap with the computed one: the last rows
// of the first atom and of the last atom. A matrix that fits no order passes only if its
// diagonal is not 1. It is then not a true overlap, and is assumed to be a model's output.
func (m *Molecule) checkOverlap() error {
	if !hasForm(m.calc, calc.Overlap, calc.Square) {
		return nil
	}
	stored, err := m.calc.Array(calc.Overlap)
	if err != nil {
		return err
	}
	const same, different = basis.SameOverlap, 1e-2
	n, isNormalised := m.Len(), true
	rows := map[int][]float64{m.Offsets[1] - 1: nil, n - 1: nil}
	for row := range rows {
		if rows[row], err = array.Slice[float64](stored, int64(row*n), int64(n)); err != nil {
			return err
		}
		isNormalised = isNormalised && math.Abs(rows[row][row]-1) < 1e-6
	}
	claimed, err := deviation(rows, m.Molecule, m.Order)
	if claimed <= different || err != nil {
		return err
	}
	for _, order := range basis.Orders {
		asSaved, savedErr := deviation(rows, m.Molecule, order)
		asBohr, err := deviation(rows, m.takenAsBohr(), order)
		switch err := errors.Join(savedErr, err); {
		case err != nil:
			return err
		case asSaved < same:
			return m.calc.Errorf("has an overlap in %s's order of basis functions, not in %s's. Read the plain files, or save them with their true order", order, m.Order)
		case asBohr < same:
			return m.calc.Errorf("has an overlap that %s", fitsBohr)
		}
	}
	if isNormalised {
		return m.calc.Errorf("has an overlap that differs by %.2g from what its atoms give in the basis %s, and fits no other order. Read the plain files, or save them with their true basis", claimed, m.Basis.Name)
	}
	return nil
}

// deviation returns the largest difference between some rows and those of a molecule's overlap.
func deviation(rows map[int][]float64, m basis.Molecule, order basis.Order) (largest float64, err error) {
	for row, found := range rows {
		ofRow, err := m.OverlapDeviation(found, row*m.Len(), order)
		if err != nil {
			return 0, err
		}
		largest = max(largest, ofRow)
	}
	return largest, nil
}
