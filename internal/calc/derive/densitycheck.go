package derive

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
)

// checkDensity returns an error if a density matrix clearly fits another order of basis
// functions, or fits only if the coordinates are in bohr.
//
// The density D of one determinant satisfies D S D = k D, where S is the overlap, and k is 1
// for one spin and 2 for both. This is tested on one random vector, so it costs about as
// much as computing S. A matrix that fits nothing passes, since it may be an initial guess
// or a model's output.
func (m *Molecule) checkDensity(path string) error {
	// The first two are relative errors. An alternative is clearly better if its error is
	// clearLead times smaller than that of the claimed order.
	const surelyFits, fits, clearLead = 0.01, 0.1, 5
	stored, err := m.calc.Array(path)
	if calc.IsAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	density := func(dst []float64, first int) error { return stored.Read(array.Bytes(dst), int64(first)) }
	probe, random := make([]float64, m.Len()), rand.New(rand.NewPCG(1, 2))
	for i := range probe {
		probe[i] = random.NormFloat64()
	}
	occupied, err := multiply(density, probe)
	if err != nil {
		return err
	}
	misfit := func(molecule basis.Molecule, order basis.Order) (float64, error) {
		projected, err := multiply(func(dst []float64, first int) error { return molecule.Overlap(dst, first, order) }, occupied)
		if err == nil {
			projected, err = multiply(density, projected)
		}
		ofOneSpin := floats.Distance(projected, occupied, 2)
		floats.Scale(0.5, projected)
		return min(ofOneSpin, floats.Distance(projected, occupied, 2)) / floats.Norm(occupied, 2), err
	}
	claimed, err := misfit(m.Molecule, m.Order)
	if claimed <= surelyFits || err != nil {
		return err
	}
	best, least := m.Order, math.Inf(1)
	for _, order := range basis.Orders {
		molecule := m.Molecule
		if order == m.Order { // this order has failed in Å, so try it in bohr
			molecule = m.takenAsBohr()
		}
		if other, err := misfit(molecule, order); err != nil {
			return err
		} else if other < least {
			best, least = order, other
		}
	}
	isClear := least < min(fits, claimed/clearLead) // false for an all-zero density, whose errors are NaN
	switch {
	case !isClear:
		return nil
	case best == m.Order:
		return m.calc.Errorf("has a density, %s, that %s", path, fitsBohr)
	}
	return m.calc.Errorf("has a density, %s, in %s's order of basis functions, not in %s's. Read the plain file, or save it with its true order", path, best, m.Order)
}

// multiply returns the product of a square matrix and a vector. It reads some rows at a time.
func multiply(read func(dst []float64, first int) error, vector []float64) ([]float64, error) {
	n := len(vector)
	height := min(max(densityBlockSize/(8*n), 1), n)
	product, rows := make([]float64, n), make([]float64, height*n)
	for row := range n {
		if row%height == 0 {
			if err := read(rows[:min(height, n-row)*n], row*n); err != nil {
				return product, err
			}
		}
		product[row] = floats.Dot(rows[row%height*n:][:n], vector)
	}
	return product, nil
}
