package derive

import (
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/matrix"
)

// densityBlockSize is about how many bytes of a density matrix are computed at
// once. The blocks are fixed, so an element's rounding cannot depend on the read.
const densityBlockSize = 1 << 20

// A density computes a density matrix from orbitals, and caches it in blocks of rows.
type density struct {
	orbitals    matrix.Grouped // the occupied ones
	nbas        int64
	occupations []float64
	cache       *cache.Cache
	owner       cache.Owner // for the cache keys of the blocks
}

// densityFile returns the file of a spin's density matrix. It reports false if the layout
// lacks the occupied orbitals or their occupations.
func densityFile(l *calc.Layout, spin *calc.Spin) (File, bool) {
	orbitals := l.Quantity(spin.OccupiedOrbitals)
	if orbitals == nil || orbitals.Form != calc.Coefficients || l.Quantity(spin.OccupiedOccupations) == nil {
		return File{}, false
	}
	return File{Path: spin.Density, Form: calc.Square, Present: having(l, orbitals.Path), Array: func(c calc.Calc) (calc.Array, error) {
		return densityOf(c, spin)
	}}, true
}

// densityOf returns C_occ · diag(occupations) · C_occᵀ for a spin.
func densityOf(c calc.Calc, spin *calc.Spin) (calc.Array, error) {
	columns, err := c.Array(spin.OccupiedOrbitals)
	if err != nil {
		return calc.Array{}, err
	}
	occupations, err := c.Array(spin.OccupiedOccupations)
	if err != nil {
		return calc.Array{}, err
	}
	n, occupied := columns.Shape()[0], columns.Shape()[1]
	if count := array.Count(occupations.Shape()); count != occupied || !array.IsReal(occupations.DType()) {
		return calc.Array{}, c.Errorf("has %d occupied orbitals of spin %s, but %d occupations of the type %v", occupied, spin.Name, count, occupations.DType())
	}
	d := density{nbas: n, cache: c.Shard.Cache(), owner: ownerOf(c, spin.Density)}
	if d.occupations, err = array.Values[float64](occupations); err != nil {
		return calc.Array{}, err
	}
	rows := matrix.Transposed(columns)
	if reader, ok := c.Shard.Reader.(calc.OrbitalReader); ok && occupied > 0 {
		if rows, err = reader.Orbitals(c.Row, spin.Name); err != nil {
			return calc.Array{}, err
		}
	}
	d.orbitals = grouped(c, rows, occupied, spin.OccupiedOrbitals)
	return calc.Array{Array: array.New(array.Float64, []int64{n, n}, d.read), Inputs: columns.Inputs.And(occupations.Inputs)}, nil
}

func (d *density) read(dst []byte, first int64) error {
	if len(d.occupations) == 0 {
		clear(dst)
		return nil
	}
	height := max(densityBlockSize/(8*d.nbas), 1)
	return array.Rows(dst, first, height*d.nbas, 8, func(part []byte, index, skip int64) error {
		top := index * height
		block, err := d.cache.Bytes(cache.Key{Owner: d.owner, Part: top}, int(8*min(height, d.nbas-top)*d.nbas), func(dst []byte) error {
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

// multiplying limits the matrix products in progress to one for each core, since each holds
// a scratch buffer. A product never waits for a source, so all sources can share the limit.
var multiplying = parallel.Gate{Limit: int64(parallel.Cores)}

// compute fills rows of the matrix from top on, adding one group of orbitals at a time.
func (d *density) compute(rows []float64, top int) error {
	clear(rows)
	return d.orbitals.Visit(0, int64(len(d.occupations)), func(first int64, stored []byte) error {
		multiplying.Enter(1, nil)
		defer multiplying.Leave(1)
		return d.addGroup(rows, top, stored, d.occupations[first:])
	})
}

// addGroup adds the share of some orbitals to rows of the matrix from top on.
func (d *density) addGroup(rows []float64, top int, stored []byte, occupations []float64) error {
	n, dtype := int(d.nbas), d.orbitals.DType()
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
