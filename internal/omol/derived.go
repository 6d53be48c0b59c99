package omol

import (
	"errors"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/omol/basis"
	"github.com/shardfs/shardfs/internal/omol/matrix"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// Roundoff returns the largest relative error of rounding to a floating-point type.
func Roundoff(t npy.DType) float64 {
	return map[int]float64{2: 0x1p-11, 4: 0x1p-24, 8: 0x1p-53}[t.Size]
}

// guard makes a's reads wait for [Molecule.CheckOrder].
func (m *Molecule) guard(a Array) Array {
	unguarded := a.Array
	a.Inputs, a.Check = a.Inputs.And(m.Inputs), m.CheckOrder
	a.Array = array.New(a.DType(), a.Shape(), func(dst []byte, first int64) error {
		if err := m.CheckOrder(); err != nil {
			return err
		}
		return unguarded.Read(dst, first)
	})
	return a
}

// ReorderedRows returns orbitals, one in each column, with their rows in an order.
func (m *Molecule) ReorderedRows(stored Array, order basis.Order) Array {
	return m.reordered(stored, order, func(from []int32, negated []bool) *matrix.Permutation {
		return matrix.PermuteRows(from, negated, int(stored.Shape()[1]), stored.DType().Size)
	})
}

// ReorderedSquare returns a matrix of float64 with its rows and its columns in an order.
func (m *Molecule) ReorderedSquare(stored Array, order basis.Order) Array {
	return m.reordered(stored, order, matrix.PermuteSquare)
}

// reordered reads the stored rows that a range needs and moves them. Functions
// move only within their atom, so those rows are little more than the range.
func (m *Molecule) reordered(stored Array, order basis.Order, permute func([]int32, []bool) *matrix.Permutation) Array {
	if order == basis.ORCA {
		return m.guard(stored)
	}
	permutation := sync.OnceValue(func() *matrix.Permutation { return permute(m.Permutation(order)) })
	a, width, size := stored, int(stored.Shape()[1]), stored.DType().Size
	a.Array = array.New(stored.DType(), stored.Shape(), func(dst []byte, first int64) error {
		if len(dst) == 0 {
			return nil
		}
		p := permutation()
		top, bottom := p.Needs(int(first), len(dst)/size)
		rows, err := m.calc.Shard.Cache().Scratch((bottom - top) * width * size)
		if err != nil {
			return err
		}
		defer rows.Release()
		if err := stored.Read(rows.Bytes(), int64(top*width)); err != nil {
			return err
		}
		p.Fill(dst, int(first), rows.Bytes(), top)
		return nil
	})
	return m.guard(a)
}

// OverlapMatrix returns the overlap of the basis functions, in an order.
func (m *Molecule) OverlapMatrix(order basis.Order) Array {
	n := int64(m.Len())
	return m.guard(Array{Array: array.New(array.Float64, []int64{n, n}, func(dst []byte, first int64) error {
		return m.Overlap(array.As[float64](dst), int(first), order)
	})})
}

// FunctionTable returns the atom, the shell's place in the atom, l and m of each
// basis function, in an order.
func (m *Molecule) FunctionTable(order basis.Order) Array {
	table := make([]int32, 0, 4*m.Len())
	for atom, element := range m.Elements {
		for _, f := range element.Functions(order) {
			table = append(table, int32(atom), int32(f.Shell), int32(f.L), int32(f.M))
		}
	}
	return m.guard(Array{Array: array.Of(array.Int32, []int64{int64(m.Len()), 4}, table)})
}

// AtomOffsets returns where each atom's functions start, and where the last end.
func (m *Molecule) AtomOffsets() Array {
	offsets := make([]int64, len(m.Offsets))
	for i, offset := range m.Offsets {
		offsets[i] = int64(offset)
	}
	return m.guard(Array{Array: array.Of(array.Int64, []int64{int64(len(offsets))}, offsets)})
}

// E3NNPositions returns the positions in Å as (y, z, x). e3nn's harmonics have
// their pole on the second axis, so with these they are the usual ones.
func (m *Molecule) E3NNPositions() Array {
	positions := make([]float64, 0, 3*len(m.Angstrom))
	for _, r := range m.Angstrom {
		positions = append(positions, r[1], r[2], r[0])
	}
	return m.guard(Array{Array: array.Of(array.Float64, []int64{int64(len(m.Angstrom)), 3}, positions)})
}

// SpinOrbitals are all stored orbitals of one spin, one at a time.
type SpinOrbitals struct {
	Beta  bool
	Count int
	// DType is that of the stored coefficients.
	DType npy.DType
	// Read fills dst with an orbital's coefficients, in ORCA's order.
	Read func(dst []float64, orbital int) error
	// Level returns an orbital's energy and occupation.
	Level func(orbital int) (energy, occupation float64, err error)
}

// AllSpins returns the orbitals of each spin that has any, and their
// inputs. It reads only their offsets.
func (c Calc) AllSpins() (all []SpinOrbitals, inputs source.Inputs, err error) {
	for i, spin := range c.Shard.Layout.Spins {
		orbitals, spinInputs, err := c.spinOrbitals(spin)
		if i > 0 && errors.Is(err, ErrNotDownloaded) {
			err = c.unlessRestricted(err)
		}
		if err != nil {
			return nil, inputs, c.Shard.UnlessRewritten(err)
		}
		orbitals.Beta = i > 0
		all, inputs = append(all, orbitals), inputs.And(spinInputs)
	}
	return slices.DeleteFunc(all, func(o SpinOrbitals) bool { return o.Count == 0 }), inputs, nil
}

// unlessRestricted returns an error about the beta spin, unless the calculation
// is known to have none.
func (c Calc) unlessRestricted(cause error) error {
	v, err := c.Shard.Values(c.Shard.Layout.Column("hftyp"), c.Row, 1)
	if err != nil || v.Texts[0] == "RHF" {
		return err
	}
	return cause
}

func (c Calc) spinOrbitals(spin *Spin) (SpinOrbitals, source.Inputs, error) {
	stored, err := c.storedOrbitals(spin)
	if err != nil || stored.orbitals == 0 {
		return SpinOrbitals{}, source.Inputs{}, err
	}
	var levels [2]Array
	for i, f := range []Field{spin.GBWEnergies, spin.GBWOccupations} {
		if levels[i], err = c.Array(f); err != nil {
			return SpinOrbitals{}, source.Inputs{}, err
		}
		if count := levels[i].Shape()[0]; count < stored.orbitals {
			return SpinOrbitals{}, source.Inputs{}, c.Shard.Damaged(f.Name, "row %d has %d values for %d orbitals", c.Row, count, stored.orbitals)
		}
	}
	dtype, cache := stored.array.DType(), c.Shard.Cache()
	return SpinOrbitals{
		Count: int(stored.orbitals), DType: dtype,
		Read: func(dst []float64, orbital int) error {
			return c.Shard.UnlessRewritten(stored.visit(cache, int64(orbital), int64(orbital)+1, func(first int64, rows []byte) error {
				size := len(dst) * dtype.Size
				copy(dst, array.Convert[float64](rows[(orbital-int(first))*size:][:size], dtype))
				return nil
			}))
		},
		Level: func(orbital int) (energy, occupation float64, err error) {
			var values [2]float64
			for i := 0; i < len(levels) && err == nil; i++ {
				err = array.ReadAs(cache, levels[i], values[i:i+1], int64(orbital))
			}
			return values[0], values[1], err
		},
	}, stored.inputs.And(levels[0].Inputs, levels[1].Inputs), nil
}
