package omol

import (
	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/simd"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/matrix"
	"github.com/shardfs/shardfs/npy"
)

// microHartree is the unit of stored Fock elements. Multiplying by it and
// dividing by 1e6 differ in the last bit, and the reference reader multiplies.
const microHartree = 1e-6

// triangle returns where a spin's Fock matrix is stored.
func (c member) triangle(spin *spin) (square, error) {
	q, err := c.square(spin.fock)
	if want := q.nbas * (q.nbas + 1) / 2; err == nil && q.count != want {
		err = c.shard.damaged(spin.fock.name, "row %d has %d elements, but the triangle of nbas %d has %d", c.row, q.count, q.nbas, want)
	}
	if err != nil {
		return q, c.shard.unlessRewritten(err)
	}
	return q, nil
}

// fock returns the symmetric Fock matrix of a spin, in Hartree.
func (c member) fock(spin *spin) (calc.Array, error) {
	q, err := c.triangle(spin)
	if err != nil {
		return calc.Array{}, err
	}
	shape := []int64{q.nbas, q.nbas}
	fock, err := c.checkedArray(array.Float64, shape, q.inputs, func(dst []byte, first int64) error { return scatter(q, array.As[float64](dst), first) })
	fock.Array = array.WithRounded(fock.Array, func() npy.Array {
		return c.checkedReads(array.Float32, shape, func(dst []byte, first int64) error { return scatter(q, array.As[float32](dst), first) })
	})
	fock.WorkingSet = 4 * q.count
	fock.Download = func() error { return q.array.Download(q.first, q.count) }
	fock.Prefetch = func(stop <-chan struct{}) error { return q.array.Prefetch(q.first, q.count, stop) }
	fock.Retire = func(keepShared bool) { q.array.Retire(q.first, q.count, keepShared) }
	return fock, err
}

// scatter fills dst with the elements of the symmetric matrix from the flat index
// first on. q is the matrix's stored triangle.
func scatter[F simd.Float](q square, dst []F, first int64) error {
	part := matrix.NewSymmetricPart[int32](dst, int(first), int(q.nbas), microHartree)
	from, to := part.Needs()
	return q.array.Visit(q.first+int64(from), int64(to-from), func(at int64, piece []byte) { part.Take(array.As[int32](piece), int(at-q.first)) })
}
