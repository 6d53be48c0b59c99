package derive

import (
	"cmp"
	"sync"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/matrix"
)

// guard makes a's reads wait for [Molecule.CheckOrder].
func (m *Molecule) guard(a calc.Array) calc.Array {
	a.Inputs = a.Inputs.And(m.Inputs)
	return withCheck(a, m.CheckOrder)
}

// withCheck adds to a's check another, which must remember that it has passed.
func withCheck(a calc.Array, check func() error) calc.Array {
	unchecked, first := a.Array, a.Check
	a.Array = array.New(a.DType(), a.Shape(), func(dst []byte, first int64) error {
		if err := check(); err != nil {
			return err
		}
		return unchecked.Read(dst, first)
	})
	a.Check = check
	if first != nil {
		a.Check = func() error { return cmp.Or(first(), check()) }
	}
	return a
}

// reordered reads the stored rows that a range needs and moves them. Functions
// move only within their atom, so those rows are little more than the range.
func (m *Molecule) reordered(stored calc.Array, form calc.Form, order basis.Order) calc.Array {
	if order == m.Order {
		return stored
	}
	a, width, size := stored, int(stored.Shape()[1]), stored.DType().Size
	permutation := sync.OnceValue(func() *matrix.Permutation {
		from, negated := m.Permutation(m.Order, order)
		if form == calc.Square {
			return matrix.PermuteSquare(from, negated)
		}
		return matrix.PermuteRows(from, negated, width, size)
	})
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
	return a
}

// overlapMatrix returns the overlap of the basis functions, in an order.
func (m *Molecule) overlapMatrix(order basis.Order) calc.Array {
	n := int64(m.Len())
	return calc.Array{Array: array.New(array.Float64, []int64{n, n}, func(dst []byte, first int64) error {
		return m.Overlap(array.As[float64](dst), int(first), order)
	})}
}

// functionTable returns the atom, the shell's place in the atom, l and m of each
// basis function, in an order.
func (m *Molecule) functionTable(order basis.Order) calc.Array {
	table := make([]int32, 0, 4*m.Len())
	for atom, element := range m.Elements {
		for _, f := range element.Functions(order) {
			table = append(table, int32(atom), int32(f.Shell), int32(f.L), int32(f.M))
		}
	}
	return calc.Array{Array: array.Of(array.Int32, []int64{int64(m.Len()), 4}, table)}
}

// atomOffsets returns where each atom's functions start, and where the last end.
func (m *Molecule) atomOffsets() calc.Array {
	offsets := make([]int64, len(m.Offsets))
	for i, offset := range m.Offsets {
		offsets[i] = int64(offset)
	}
	return calc.Array{Array: array.Of(array.Int64, []int64{int64(len(offsets))}, offsets)}
}

// e3nnPositions returns the positions in Å as (y, z, x). e3nn's harmonics have
// their pole on the second axis, so with these they are the usual ones.
func (m *Molecule) e3nnPositions() calc.Array {
	positions := make([]float64, 0, 3*len(m.Angstrom))
	for _, r := range m.Angstrom {
		positions = append(positions, r[1], r[2], r[0])
	}
	return calc.Array{Array: array.Of(array.Float64, []int64{int64(len(m.Angstrom)), 3}, positions)}
}
