package omol

import (
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/omol/matrix"
	"github.com/shardfs/shardfs/internal/tree"
)

// HasOrbitals reports whether anything is stored of a spin's orbitals.
func (c Calc) HasOrbitals(spin *Spin) (bool, error) {
	rows, err := c.Rows(spin.Coefficients)
	if rows == 0 && err == nil {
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
	return o.orbitals == o.nbas, c.Shard.Vouch(err)
}

// AllOrbitals returns the stored coefficients, with an orbital in each column.
func (c Calc) AllOrbitals(spin *Spin) (Array, error) { return c.transposed(c.storedOrbitals(spin)) }

// OccupiedOrbitals returns the coefficients of the occupied orbitals.
func (c Calc) OccupiedOrbitals(spin *Spin) (Array, error) {
	return c.transposed(c.occupiedOrbitals(spin))
}

// OccupiedOccupations returns the occupations of the occupied orbitals.
func (c Calc) OccupiedOccupations(spin *Spin) (Array, error) {
	nocc, modTime, err := c.nocc(spin)
	if err != nil {
		return Array{}, err
	}
	all, err := c.Array(spin.GBWOccupations)
	if err != nil {
		return Array{}, err
	}
	if nocc < 0 { // as a Python slice does
		nocc = max(all.Shape()[0]+nocc, 0)
	}
	occupied := array.New(all.DType(), []int64{min(nocc, all.Shape()[0])}, all.Read)
	return Array{Array: occupied, ModTime: tree.Newest(modTime, all.ModTime)}, nil
}

func (c Calc) nocc(spin *Spin) (int64, time.Time, error) {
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
	nocc, modTime, err := c.nocc(spin)
	if err == nil && (nocc < 0 || nocc > o.orbitals) {
		err = c.Shard.Damaged(spin.Coefficients.Name, "row %d has %d orbitals, but nocc_%s is %d", c.Row, o.orbitals, spin.Name, nocc)
	}
	o.orbitals, o.modTime = nocc, tree.Newest(o.modTime, modTime)
	return o, err
}

func (c Calc) transposed(o coefficients, err error) (Array, error) {
	if err != nil {
		return Array{}, c.Shard.Vouch(err)
	}
	dtype := o.array.DType()
	a, err := c.vouched(dtype, []int64{o.nbas, o.orbitals}, o.modTime, func(dst []byte, first int64) error {
		band := matrix.NewTransposedBand(dst, int(first), int(o.nbas), int(o.orbitals), dtype.Size)
		from, to := band.Needs()
		return o.visit(c.Shard.env.Cache, int64(from), int64(to), func(orbital int64, rows []byte) error {
			band.Take(rows, int(orbital))
			return nil
		})
	})
	a.WorkingSet = o.orbitals * o.nbas * int64(dtype.Size)
	return a, err
}

// sheafSize is about how many bytes of orbitals are read and cached together.
const sheafSize = 1 << 20

// What the entries derived from an array of coefficients hold.
const (
	sheafOfAll = iota
	sheafOfSome
	densityBand
	derivedKinds
)

// visit hands over sheaves of whole orbitals that cover those in [from, to).
// Every output row draws on every orbital, so the sheaves are cached.
func (o coefficients) visit(c *cache.Cache, from, to int64, take func(first int64, rows []byte) error) error {
	rowSize := o.nbas * int64(o.array.DType().Size)
	perSheaf, kind := max(sheafSize/rowSize, 1), int64(sheafOfSome)
	if o.orbitals*o.nbas == o.count {
		kind = sheafOfAll
	}
	for first := from / perSheaf * perSheaf; first < to; first += perSheaf {
		at, size := o.first+first*o.nbas, min(perSheaf, o.orbitals-first)*rowSize
		sheaf, err := c.Bytes(cache.Key{Owner: o.array.derived, Part: at*derivedKinds + kind}, int(size), func(dst []byte) error {
			return o.array.Read(dst, at)
		})
		if err != nil {
			return err
		}
		err = take(first, sheaf.Bytes())
		sheaf.Release()
		if err != nil {
			return err
		}
	}
	return nil
}
