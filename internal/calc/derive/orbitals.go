package derive

import (
	"errors"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/matrix"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// Roundoff returns the largest relative error of rounding to a floating-point type.
func Roundoff(t npy.DType) float64 {
	return map[int]float64{2: 0x1p-11, 4: 0x1p-24, 8: 0x1p-53}[t.Size]
}

// OrbitalsOf returns all stored orbitals of a spin. Its error matches [calc.IsAbsent] if
// there are none.
func OrbitalsOf(c calc.Calc, spin *calc.Spin) (calc.Orbitals, error) {
	if reader, ok := c.Shard.Reader.(calc.OrbitalReader); ok {
		return reader.Orbitals(c.Row, spin.Name)
	}
	columns, err := c.Array(spin.AllOrbitals)
	if errors.Is(err, calc.ErrAbsent) {
		columns, err = c.Array(spin.OccupiedOrbitals)
	}
	if err != nil {
		return calc.Orbitals{}, err
	}
	if !hasForm(c, spin.AllOrbitals, calc.Coefficients) && !hasForm(c, spin.OccupiedOrbitals, calc.Coefficients) || array.Count(columns.Shape()) == 0 {
		return calc.Orbitals{}, calc.ErrAbsent
	}
	return calc.Orbitals{Array: calc.Array{Array: matrix.Transposed(columns), Inputs: columns.Inputs}, Occupied: func() (int64, source.Inputs, error) {
		occupied, err := c.Array(spin.OccupiedOrbitals)
		if err != nil {
			return 0, source.Inputs{}, err
		}
		return min(occupied.Shape()[1], columns.Shape()[1]), occupied.Inputs, nil
	}}, nil
}

func hasForm(c calc.Calc, path string, form calc.Form) bool {
	layout, err := c.Layout()
	return err == nil && layout.Quantity(path) != nil && layout.Quantity(path).Form == form
}

// grouped returns the first count orbitals as a matrix that caches its rows, for a caller
// that reads them repeatedly.
func grouped(c calc.Calc, orbitals npy.Array, count int64, purpose string) matrix.Grouped {
	owner := ownerOf(c, purpose)
	return matrix.Grouped{
		Array: array.New(orbitals.DType(), []int64{count, orbitals.Shape()[1]}, orbitals.Read), Cache: c.Shard.Cache(),
		Key: func(row int64) cache.Key { return cache.Key{Owner: owner, Part: row} },
	}
}

// checkableOrbitals returns the stored orbitals that must be orthonormal, in ORCA's order.
// That excludes those dropped for linear dependence. If the arrays that identify them are
// missing, it returns only the orbitals that cannot have been dropped.
func (m *Molecule) checkableOrbitals(spin *calc.Spin) (*basis.Orbitals, error) {
	c := m.calc
	stored, err := OrbitalsOf(c, spin)
	if calc.IsAbsent(err) {
		return &basis.Orbitals{}, nil
	}
	if err != nil {
		return nil, err
	}
	count := int(stored.Shape()[0])
	orbitals := &basis.Orbitals{Roundoff: Roundoff(stored.DType()), Read: m.inORCAOrder(stored)}
	switch occupied, _, err := stored.Occupied(); {
	case calc.IsAbsent(err):
		orbitals.Occupied = 1 // the lowest is never dropped
	case err != nil:
		return nil, err
	default:
		orbitals.Occupied = int(occupied)
	}
	if orbitals.Occupied == count {
		return orbitals, nil
	}
	// ORCA gives the energy 0 to the orbitals that it has dropped.
	energies, _, err := calc.ReadAll[float64](c, spin.AllEnergies)
	if calc.IsAbsent(err) {
		return orbitals, nil
	}
	for i := orbitals.Occupied; i < min(count, len(energies)); i++ {
		if energies[i] != 0 {
			orbitals.Virtual = append(orbitals.Virtual, i)
		}
	}
	return orbitals, err
}

// inORCAOrder returns a [basis.Orbitals.Read] that converts orbitals to ORCA's order.
func (m *Molecule) inORCAOrder(orbitals npy.Array) func(dst []float64, first int) error {
	n := m.Len()
	return func(dst []float64, first int) error {
		err := array.ReadAs(m.calc.Shard.Cache(), orbitals, dst, int64(first*n))
		if err != nil || m.Order == basis.ORCA {
			return err
		}
		from, negated := m.Permutation(m.Order, basis.ORCA)
		stored := make([]float64, n)
		for ; len(dst) > 0; dst = dst[n:] {
			copy(stored, dst)
			for i := range stored {
				dst[i] = stored[from[i]]
				if negated[i] {
					dst[i] = -dst[i]
				}
			}
		}
		return nil
	}
}
