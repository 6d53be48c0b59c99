package omol

import (
	"errors"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/omol/matrix"
	"github.com/shardfs/shardfs/internal/source"
)

// HasOrbitals reports whether anything is stored of a spin's orbitals.
func (c Calc) HasOrbitals(spin *Spin) (bool, error) {
	rows, err := c.Rows(spin.Coefficients)
	if rows == 0 && err == nil || errors.Is(err, ErrNotDownloaded) {
		rows, err = c.Rows(spin.GBWEnergies)
	}
	return rows > 0, err
}

// HasAllOrbitals reports whether the virtual orbitals are stored too.
func (c Calc) HasAllOrbitals(spin *Spin) (bool, error) {
	if rows, err := c.Rows(spin.Coefficients); rows == 0 || err != nil {
		return false, err
	}
	o, err := c.storedOrbitals(spin)
	return o.orbitals == o.nbas, c.Shard.UnlessRewritten(err)
}

// AllOrbitals returns the stored coefficients, with an orbital in each column.
func (c Calc) AllOrbitals(spin *Spin) (Array, error) { return c.transposed(c.storedOrbitals(spin)) }

// OccupiedOrbitals returns the coefficients of the occupied orbitals.
func (c Calc) OccupiedOrbitals(spin *Spin) (Array, error) {
	return c.transposed(c.occupiedOrbitals(spin))
}

// OccupiedOccupations returns the occupations of the occupied orbitals.
func (c Calc) OccupiedOccupations(spin *Spin) (Array, error) {
	nocc, inputs, err := c.nocc(spin)
	if err != nil {
		return Array{}, err
	}
	all, err := c.Array(spin.GBWOccupations)
	if err != nil {
		return Array{}, err
	}
	occupied := array.New(all.DType(), []int64{occupiedAmong(all.Shape()[0], nocc)}, all.Read)
	return Array{Array: occupied, Inputs: inputs.And(all.Inputs)}, nil
}

// occupiedAmong returns the length of the Python slice [:nocc] of so many orbitals.
func occupiedAmong(orbitals, nocc int64) int64 {
	if nocc < 0 {
		return max(orbitals+nocc, 0)
	}
	return min(nocc, orbitals)
}

func (c Calc) nocc(spin *Spin) (int64, source.Inputs, error) {
	return c.Int(OrbitalPrefix + "nocc_" + spin.Name)
}

// coefficients are the first orbitals of a span, which stores one after another.
type coefficients struct {
	square
	orbitals int64
}

func (c Calc) storedOrbitals(spin *Spin) (coefficients, error) {
	q, err := c.square(spin.Coefficients)
	if err != nil {
		return coefficients{}, err
	}
	if q.count%q.nbas != 0 || q.count > q.nbas*q.nbas {
		return coefficients{}, c.Shard.Damaged(spin.Coefficients.Name, "row %d has %d elements, which do not make orbitals of nbas %d", c.Row, q.count, q.nbas)
	}
	return coefficients{q, q.count / q.nbas}, nil
}

func (c Calc) occupiedOrbitals(spin *Spin) (coefficients, error) {
	o, err := c.storedOrbitals(spin)
	if err != nil || o.orbitals == 0 {
		return o, err
	}
	nocc, inputs, err := c.nocc(spin)
	if err == nil && (nocc < 0 || nocc > o.orbitals) {
		err = c.Shard.Damaged(spin.Coefficients.Name, "row %d has %d orbitals, but nocc_%s is %d", c.Row, o.orbitals, spin.Name, nocc)
	}
	o.orbitals, o.inputs = nocc, o.inputs.And(inputs)
	return o, err
}

func (c Calc) transposed(o coefficients, err error) (Array, error) {
	if err != nil {
		return Array{}, c.Shard.UnlessRewritten(err)
	}
	dtype := o.array.DType()
	a, err := c.checkedArray(dtype, []int64{o.nbas, o.orbitals}, o.inputs, func(dst []byte, first int64) error {
		part := matrix.NewTransposedPart(dst, int(first), int(o.nbas), int(o.orbitals), dtype.Size)
		from, to := part.Needs()
		return o.visit(c.Shard.Cache(), int64(from), int64(to), func(orbital int64, rows []byte) error {
			part.Take(rows, int(orbital))
			return nil
		})
	})
	a.WorkingSet = o.orbitals * o.nbas * int64(dtype.Size)
	return a, err
}

// groupSize is about how many bytes of orbitals are read and cached together.
const groupSize = 1 << 20

// What the entries derived from an array of coefficients hold.
const (
	groupOfAll = iota
	groupOfSome
	densityBlock
	derivedKinds
)

// visit hands over groups of whole orbitals that cover those in [from, to).
// Every output row draws on every orbital, so the groups are cached.
func (o coefficients) visit(c *cache.Cache, from, to int64, take func(first int64, rows []byte) error) error {
	rowSize := o.nbas * int64(o.array.DType().Size)
	perGroup, kind := max(groupSize/rowSize, 1), int64(groupOfSome)
	if o.orbitals*o.nbas == o.count {
		kind = groupOfAll
	}
	for first := from / perGroup * perGroup; first < to; first += perGroup {
		at, size := o.first+first*o.nbas, min(perGroup, o.orbitals-first)*rowSize
		group, err := c.Bytes(cache.Key{Owner: o.array.derived, Part: at*derivedKinds + kind}, int(size), func(dst []byte) error {
			return o.array.Read(dst, at)
		})
		if err != nil {
			return err
		}
		err = func() error {
			defer group.Release()
			return take(first, group.Bytes())
		}()
		if err != nil {
			return err
		}
	}
	return nil
}
