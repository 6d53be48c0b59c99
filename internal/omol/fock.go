package omol

import (
	"math"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/omol/matrix"
)

// MicroHartree is the unit of stored Fock elements. Multiplying by it and
// dividing by 1e6 differ in the last bit, and the reference reader multiplies.
const MicroHartree = 1e-6

// triangle returns where a spin's Fock matrix is stored.
func (c Calc) triangle(spin *Spin) (square, error) {
	q, err := c.square(spin.Fock)
	if want := q.nbas * (q.nbas + 1) / 2; err == nil && q.count != want {
		err = c.Shard.Damaged(spin.Fock.Name, "row %d has %d elements, but the triangle of nbas %d has %d", c.Row, q.count, q.nbas, want)
	}
	if err != nil {
		return q, c.Shard.UnlessRewritten(err)
	}
	return q, nil
}

// readSymmetric fills parts of a matrix in one pass over its triangle.
func (q square) readSymmetric(parts ...matrix.SymmetricPart) error {
	first, end := math.MaxInt, 0
	for i := range parts {
		from, to := parts[i].Needs()
		first, end = min(first, from), max(end, to)
	}
	return q.array.Visit(q.first+int64(first), int64(end-first), func(at int64, piece []byte) {
		for i := range parts {
			parts[i].Take(array.As[int32](piece), int(at-q.first))
		}
	})
}

// Fock returns the symmetric Fock matrix of a spin, in Hartree.
func (c Calc) Fock(spin *Spin) (Array, error) {
	q, err := c.triangle(spin)
	if err != nil {
		return Array{}, err
	}
	fock, err := c.checkedArray(array.Float64, []int64{q.nbas, q.nbas}, q.inputs, func(dst []byte, first int64) error {
		return q.readSymmetric(matrix.NewSymmetricPart(array.As[float64](dst), int(first), int(q.nbas), MicroHartree))
	})
	fock.WorkingSet = 4 * q.count
	fock.Prefetch = func(stop <-chan struct{}) error { return q.array.Prefetch(q.first, q.count, stop) }
	fock.Fetch = func() error { return q.array.Fetch(q.first, q.count) }
	fock.Retire = func() { q.array.Retire(q.first, q.count) }
	fock.RetireInner = func() { q.array.RetireInner(q.first, q.count) }
	return fock, err
}
