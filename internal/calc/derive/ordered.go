package derive

import (
	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/matrix"
)

// guard adds the molecule's inputs to a, and makes reads of a fail unless
// [Molecule.CheckOrder] passes.
func (m *Molecule) guard(a calc.Array) calc.Array {
	a.Inputs = a.Inputs.And(m.Inputs)
	return a.WithCheck(m.CheckOrder)
}

// reordered returns a stored matrix in an order.
func (m *Molecule) reordered(stored calc.Array, form calc.Form, order basis.Order) calc.Array {
	if order == m.Order {
		return stored
	}
	a := stored
	a.Array = matrix.Permuted(m.calc.Shard.Cache(), stored.Array, func() *matrix.Permutation {
		from, negated := m.Permutation(m.Order, order)
		if form == calc.Square {
			return matrix.PermuteSquare(from, negated)
		}
		return matrix.PermuteRows(from, negated, int(stored.Shape()[1]))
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
