package omol

import (
	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/matrix"
)

// hasAllOrbitals reports whether the virtual orbitals are stored too.
func (c member) hasAllOrbitals(spin *spin) (bool, error) {
	if rows, err := c.rows(spin.coefficients); rows == 0 || err != nil {
		return false, err
	}
	o, err := c.storedOrbitals(spin)
	return o.orbitals == o.nbas, c.shard.unlessRewritten(err)
}

// occupiedOccupations returns the occupations of the occupied orbitals.
func (c member) occupiedOccupations(spin *spin) (calc.Array, error) {
	nocc, inputs, err := c.integer(spin.occupiedColumn())
	if err != nil {
		return calc.Array{}, err
	}
	all, err := c.array(spin.gbwOccupations)
	if err != nil {
		return calc.Array{}, err
	}
	occupied := array.New(all.DType(), []int64{occupiedAmong(all.Shape()[0], nocc)}, all.Read)
	return calc.Array{Array: occupied, Inputs: inputs.And(all.Inputs)}, nil
}

// occupiedAmong returns len(x[:nocc]) in Python, where x has one element for each
// orbital.
func occupiedAmong(orbitals, nocc int64) int64 {
	if nocc < 0 {
		return max(orbitals+nocc, 0)
	}
	return min(nocc, orbitals)
}

// coefficients are the first orbitals of a span, in which each orbital is
// contiguous.
type coefficients struct {
	square
	orbitals int64
}

func (c member) storedOrbitals(spin *spin) (coefficients, error) {
	q, err := c.square(spin.coefficients)
	if err != nil {
		return coefficients{}, err
	}
	if q.count%q.nbas != 0 || q.count > q.nbas*q.nbas {
		return coefficients{}, c.shard.damaged(spin.coefficients.name, "row %d has %d elements, which do not make orbitals of nbas %d", c.row, q.count, q.nbas)
	}
	return coefficients{q, q.count / q.nbas}, nil
}

func (c member) occupiedOrbitals(spin *spin) (coefficients, error) {
	o, err := c.storedOrbitals(spin)
	if err != nil || o.orbitals == 0 {
		return o, err
	}
	nocc, inputs, err := c.integer(spin.occupiedColumn())
	if err == nil && (nocc < 0 || nocc > o.orbitals) {
		err = c.shard.damaged(spin.coefficients.name, "row %d has %d orbitals, but nocc_%s is %d", c.row, o.orbitals, spin.name, nocc)
	}
	o.orbitals, o.inputs = nocc, o.inputs.And(inputs)
	return o, err
}

func (o coefficients) read(dst []byte, first int64) error { return o.array.Read(dst, o.first+first) }

// transposed returns the coefficients with an orbital in each column. Each row of
// the result needs every stored orbital, so the orbitals are cached in groups.
func (c member) transposed(o coefficients, err error) (calc.Array, error) {
	if err != nil {
		return calc.Array{}, c.shard.unlessRewritten(err)
	}
	// A matrix with only some of the orbitals may end in a shorter group than the full
	// matrix, so the two need different cache keys.
	dtype, ofSome := o.array.DType(), int64(1)
	if o.orbitals*o.nbas == o.count {
		ofSome = 0
	}
	stored := matrix.Grouped{Array: array.New(dtype, []int64{o.orbitals, o.nbas}, o.read), Cache: c.shard.Cache(), Key: func(orbital int64) cache.Key {
		return cache.Key{Owner: o.array.derived, Part: 2*(o.first+orbital*o.nbas) + ofSome}
	}}
	a, err := c.checkedArray(dtype, []int64{o.nbas, o.orbitals}, o.inputs, stored.ReadTransposed)
	a.WorkingSet = o.orbitals * o.nbas * int64(dtype.Size)
	return a, err
}
