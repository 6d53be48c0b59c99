package omol

import (
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
)

// densityBlockSize is about how many bytes of a density matrix are computed at
// once. The blocks are fixed, so an element's rounding cannot depend on the read.
const densityBlockSize = 1 << 20

type density struct {
	coefficients
	occupations []float64
	cache       *cache.Cache
}

// Density returns C_occ · diag(occupations) · C_occᵀ for a spin.
func (c Calc) Density(spin *Spin) (Array, error) {
	o, err := c.occupiedOrbitals(spin)
	if err != nil {
		return Array{}, c.Shard.UnlessRewritten(err)
	}
	occupations, err := c.OccupiedOccupations(spin)
	if err != nil {
		return Array{}, err
	}
	if count := occupations.Shape()[0]; count != o.orbitals {
		return Array{}, c.Shard.Damaged(spin.Coefficients.Name, "row %d has %d occupied orbitals but %d occupations", c.Row, o.orbitals, count)
	}
	d := density{coefficients: o, cache: c.Shard.Cache()}
	if d.occupations, err = array.Values[float64](occupations); err != nil {
		return Array{}, err
	}
	return c.checkedArray(array.Float64, []int64{o.nbas, o.nbas}, o.inputs.And(occupations.Inputs), d.read)
}

func (d *density) read(dst []byte, first int64) error {
	if d.orbitals == 0 {
		clear(dst)
		return nil
	}
	height := max(densityBlockSize/(8*d.nbas), 1)
	return array.Rows(dst, first, height*d.nbas, 8, func(part []byte, index, skip int64) error {
		top := index * height
		// The span has at least nbas elements, so this key is no other calculation's.
		key := cache.Key{Owner: d.array.derived, Part: (d.first+top)*derivedKinds + densityBlock}
		block, err := d.cache.Bytes(key, int(8*min(height, d.nbas-top)*d.nbas), func(dst []byte) error {
			return d.compute(array.As[float64](dst), int(top))
		})
		if err != nil {
			return err
		}
		defer block.Release()
		copy(part, block.Bytes()[8*skip:])
		return nil
	})
}

// multiplying lets in as many products as there are cores to compute them, since
// each holds scratch. None waits for a source, so all sources can share it.
var multiplying = parallel.Gate{Limit: int64(parallel.Cores)}

// compute fills rows of the matrix from top on, adding one group of orbitals at a time.
func (d *density) compute(rows []float64, top int) error {
	clear(rows)
	return d.visit(d.cache, 0, d.orbitals, func(first int64, stored []byte) error {
		multiplying.Enter(1, nil)
		defer multiplying.Leave(1)
		return d.addGroup(rows, top, stored, d.occupations[first:])
	})
}

// addGroup adds the share of some orbitals to rows of the matrix from top on.
func (d *density) addGroup(rows []float64, top int, stored []byte, occupations []float64) error {
	n, dtype := int(d.nbas), d.array.DType()
	height, orbitals := len(rows)/n, len(stored)/dtype.Size/n
	scratch, err := d.cache.Scratch(8 * (orbitals*n + height*orbitals + height*n))
	if err != nil {
		return err
	}
	defer scratch.Release()
	room := array.As[float64](scratch.Bytes())
	group, weighted, term := room[:orbitals*n], room[orbitals*n:][:height*orbitals], room[orbitals*(n+height):]
	array.ConvertInto(group, stored, dtype)
	for i := range weighted {
		row, orbital := i/orbitals, i%orbitals
		weighted[i] = group[orbital*n+top+row] * occupations[orbital]
	}
	mat.NewDense(height, n, term).Mul(mat.NewDense(height, orbitals, weighted), mat.NewDense(orbitals, n, group))
	floats.Add(rows, term)
	return nil
}
