package derive

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
)

// CheckOrder makes a quick test that the stored orbitals are orthonormal in the order
// that the calculation claims, and that its matrices are in no other. Only a pass is
// remembered, so a read that failed is tried again.
func (m *Molecule) CheckOrder() error {
	if m.checked.Load() {
		return nil
	}
	m.checking.Lock()
	defer m.checking.Unlock()
	if m.checked.Load() {
		return nil
	}
	_, orbitalsVouch := m.calc.Shard.Reader.(calc.OrbitalReader)
	for _, spin := range calc.Spins {
		hasOrbitals, err := m.checkOrbitals(spin, m.QuickCheck)
		if err == nil && (!hasOrbitals || !orbitalsVouch) {
			_, err = m.CheckFock(spin, false)
		}
		if err != nil {
			return err
		}
	}
	err := m.checkOverlap()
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

// CheckFock refuses a Fock matrix that clearly fits another order or another unit of
// length. With mustFit, it also refuses one that fits nothing. It reports whether
// there is a matrix, and whether the atoms are such that it can show its order.
func (m *Molecule) CheckFock(spin *calc.Spin, mustFit bool) (isTelling bool, err error) {
	c := m.calc
	rows, values, err := m.coreRows(spin.Fock)
	if rows == nil || err != nil {
		return false, err
	}
	fit, err := m.FitFock(rows, values)
	if err != nil {
		return false, err
	}
	unit, err := m.OtherUnit(rows, values, fit)
	switch other, isOther := fit.ClearlyOther(m.Order); {
	case err != nil:
		return false, err
	case unit != "":
		return true, c.Errorf("has a Fock matrix of spin %s that fits its coordinates only if they are in %s. Save them in Å, or in bohr with length_unit=\"bohr\"", spin.Name, unit)
	case isOther:
		return true, c.Errorf("has a Fock matrix of spin %s in %s's order of basis functions, not in %s's (they fit with cosines of %.2f and %.2f). Read the plain file, or save it with its true order",
			spin.Name, other, m.Order, fit.Cosines[other], fit.Cosines[m.Order])
	case mustFit && fit.Telling && !fit.Fits(m.Order):
		return true, c.Errorf("has a Fock matrix of spin %s that fits its geometry in no known order of basis functions (in %s's the cosine is %.2f)", spin.Name, m.Order, fit.Cosines[m.Order])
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
	n := int64(m.Len())
	rows, err = m.TightestS(func(function int) (float64, error) {
		var element [1]float64
		err := fock.Read(array.Bytes(element[:]), int64(function)*(n+1))
		return element[0], err
	})
	values = make([][]float64, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		values[i], err = array.Slice[float64](fock, int64(rows[i])*n, n)
	}
	return rows, values, err
}

// checkOverlap refuses a stored overlap that is the computed one in another order only.
// It compares the last row of the first atom, and that of the last.
func (m *Molecule) checkOverlap() error {
	if !hasForm(m.calc, calc.Overlap, calc.Square) {
		return nil
	}
	stored, err := m.calc.Array(calc.Overlap)
	if err != nil {
		return err
	}
	const tolerance = 1e-4
	n, deviations := m.Len(), make(map[basis.Order]float64)
	for _, row := range []int{m.Offsets[1] - 1, n - 1} {
		found, err := array.Slice[float64](stored, int64(row*n), int64(n))
		want := make([]float64, n)
		for i := 0; i < len(basis.Orders) && err == nil; i++ {
			order := basis.Orders[i]
			err = m.Overlap(want, row*n, order)
			deviations[order] = max(deviations[order], floats.Distance(found, want, math.Inf(1)))
		}
		if err != nil {
			return err
		}
	}
	for _, order := range basis.Orders {
		if deviations[order] < tolerance && deviations[m.Order] > 100*tolerance {
			return m.calc.Errorf("has an overlap in %s's order of basis functions, not in %s's. Read the plain files, or save them with their true order", order, m.Order)
		}
	}
	return nil
}
