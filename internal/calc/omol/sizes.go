package omol

import (
	"errors"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/calc"
)

// members are consecutive calculations of a shard. Their methods compute the sizes
// of files from the offsets and the columns, without opening each calculation's
// array. They fail wherever a method of [member] would, but with no details: the
// caller then asks each member.
type members struct {
	shard        *shard
	first, count int
}

var errIrregular = errors.New("some of the calculations are damaged")

// span returns the rows of a field that belong to all the members together.
func (r members) span(f field) (span, error) {
	table, err := r.shard.offsets(f.array)
	if err := r.shard.unlessRewritten(err); err != nil {
		return span{}, err
	}
	return span{table, table.at[r.first], table.at[r.first+r.count] - table.at[r.first]}, nil
}

// ints is [member.integer] for each calculation. The sizes of several files need the
// same column, so the result is cached, and the caller must not change it.
func (r members) ints(name string) ([]int64, error) {
	s, column := r.shard, r.shard.layout.columns[name]
	if column == nil || column.Kind != calc.Int || column.derive != nil {
		return nil, errIrregular
	}
	key := cache.Key{Owner: s.owner, Part: intsPart + int64(slices.Index(s.layout.scalars, column))}
	all, err := cache.Value(s.Cache(), key, func() ([]int64, int, error) {
		values, err := s.values(column, 0, s.Len())
		if err == nil {
			_, err = s.columnInputs(column)
		}
		return values.Ints, 8 * s.Len(), err
	})
	if err != nil {
		return nil, err
	}
	return all[r.first:][:r.count], nil
}

// haveRows is [member.hasRows] for each calculation.
func (r members) haveRows(fields ...field) ([]bool, error) {
	has := make([]bool, r.count)
	for _, f := range fields {
		s, err := r.span(f)
		if err != nil {
			return nil, err
		}
		for i := range has {
			has[i] = has[i] || s.at[r.first+i+1] > s.at[r.first+i]
		}
	}
	return has, nil
}

// openRows is [member.rows] for each calculation, with the checks of [member.array].
// It also returns the bytes of a row.
func (r members) openRows(f field) (rows []int64, rowSize int64, err error) {
	s, err := r.span(f)
	if err != nil {
		return nil, 0, err
	}
	if _, err := s.files(); err != nil {
		return nil, 0, err
	}
	rows = make([]int64, r.count)
	for i := range rows {
		rows[i] = s.at[r.first+i+1] - s.at[r.first+i]
	}
	if f.array.offsets == r.shard.layout.coords.array.offsets && slices.Max(rows) > calc.MaxAtoms {
		err = errIrregular
	}
	width := array.Count(s.array.Shape()[1:])
	if f.columns != nil {
		width = int64(len(f.columns))
	}
	return rows, width * int64(s.array.DType().Size), err
}

func (r members) arraySizes(f field) ([]int64, error) {
	rows, rowSize, err := r.openRows(f)
	for i := range rows {
		rows[i] *= rowSize
	}
	return rows, err
}

func isBasisSize(nbas int64) bool { return nbas >= 1 && nbas <= calc.MaxBasis }

func (r members) fockSizes(spin *spin) ([]int64, error) {
	sizes, _, err := r.openRows(spin.fock)
	if err != nil {
		return nil, err
	}
	nbas, err := r.ints("nbas")
	if err != nil {
		return nil, err
	}
	for i, n := range nbas {
		switch {
		case sizes[i] == 0:
			sizes[i] = calc.Absent
		case !isBasisSize(n) || sizes[i] != n*(n+1)/2:
			return nil, errIrregular
		default:
			sizes[i] = 8 * n * n
		}
	}
	return sizes, nil
}

// orbitalSizes has, for each calculation, the bytes of data in the files C, C_occ
// and cocc_occ of one spin.
type orbitalSizes struct{ all, occupied, occupations []int64 }

func (r members) orbitalSizes(spin *spin) (orbitalSizes, error) {
	has, hasErr := r.haveRows(spin.coefficients, spin.gbwEnergies)
	stored, elementSize, storedErr := r.openRows(spin.coefficients)
	occupations, occupationSize, occupationsErr := r.openRows(spin.gbwOccupations)
	nbas, nbasErr := r.ints("nbas")
	nocc, noccErr := r.ints(spin.occupiedColumn())
	if err := errors.Join(hasErr, storedErr, occupationsErr, nbasErr, noccErr); err != nil {
		return orbitalSizes{}, err
	}
	absent := slices.Repeat([]int64{calc.Absent}, r.count)
	sizes := orbitalSizes{absent, slices.Clone(absent), slices.Clone(absent)}
	for i, n := range nbas {
		if !has[i] {
			continue
		}
		if !isBasisSize(n) || stored[i]%n != 0 || stored[i] > n*n || stored[i] > 0 && (nocc[i] < 0 || nocc[i] > stored[i]/n) {
			return orbitalSizes{}, errIrregular
		}
		if stored[i] == n*n {
			sizes.all[i] = n * n * elementSize
		}
		sizes.occupied[i] = min(stored[i], n*max(min(nocc[i], n), 0)) * elementSize
		sizes.occupations[i] = occupiedAmong(occupations[i], nocc[i]) * occupationSize
	}
	return sizes, nil
}
