package omol

import (
	"errors"
	"iter"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
)

// This file gives the sizes of a whole run's arrays from the offsets and the
// columns, without making any array. It succeeds only where each calculation's
// own methods would. After an error, ask those: they tell which fail, and why.

// Absent is the size of an array that a calculation does not have.
const Absent = -1

var errIrregular = errors.New("some calculation of the run is damaged")

// Len returns the number of calculations.
func (r Run) Len() int { return r.To - r.From }

// Calc returns the run's calculation i.
func (r Run) Calc(i int) Calc { return Calc{r.Shard, r.listing.position(r.From+i) - r.start} }

// Part returns the run's calculations from one number up to another.
func (r Run) Part(from, to int) Run {
	r.From, r.To = r.From+from, r.From+to
	return r
}

// Rows is [Calc.Rows] for each calculation.
func (r Run) Rows(f Field) ([]int64, error) {
	cuts, err := r.Shard.offsets(f.array)
	if err := r.Shard.UnlessRewritten(err); err != nil {
		return nil, err
	}
	rows := make([]int64, r.Len())
	for i := range rows {
		row := r.Calc(i).Row
		rows[i] = cuts.at[row+1] - cuts.at[row]
	}
	return rows, nil
}

// Ints is [Calc.Int] for each calculation.
func (r Run) Ints(name string) ([]int64, error) {
	column := r.Shard.Layout.columns[name]
	if column == nil || column.Kind != Int {
		return nil, errIrregular
	}
	values, err := r.Values(column)
	if err == nil {
		_, err = r.Shard.ColumnInputs(column)
	}
	return values.Ints, err
}

// HasOrbitals is [Calc.HasOrbitals] for each calculation.
func (r Run) HasOrbitals(spin *Spin) ([]bool, error) {
	has := make([]bool, r.Len())
	for _, f := range []Field{spin.Coefficients, spin.GBWEnergies} {
		rows, err := r.Rows(f)
		if err != nil {
			return nil, err
		}
		for i := range has {
			has[i] = has[i] || rows[i] > 0
		}
	}
	return has, nil
}

// spans yields the rows of a field that the run has, joining those of neighbours.
func (r Run) spans(cuts *cuts) iter.Seq[span] {
	return func(yield func(span) bool) {
		for i := 0; i < r.Len(); {
			first := r.Calc(i).Row
			end := first
			for ; i < r.Len() && r.Calc(i).Row == end; i++ {
				end++
			}
			if !yield(span{cuts, cuts.at[first], cuts.at[end] - cuts.at[first]}) {
				return
			}
		}
	}
}

// openRows is Rows with the checks of [Calc.Array]. It also returns the bytes of a row.
func (r Run) openRows(f Field) (rows []int64, rowSize int64, err error) {
	cuts, err := r.Shard.offsets(f.array)
	if err != nil {
		return nil, 0, err
	}
	for s := range r.spans(cuts) {
		if _, err := s.files(); err != nil {
			return nil, 0, err
		}
	}
	if rows, err = r.Rows(f); err == nil && f.array.offsets == r.Shard.Layout.Coords.array.offsets && slices.Max(rows) > maxAtoms {
		err = errIrregular
	}
	width := array.Count(cuts.array.Shape()[1:])
	if f.columns != nil {
		width = int64(len(f.columns))
	}
	return rows, width * int64(cuts.array.DType().Size), err
}

// ArraySizes returns the bytes of each calculation's [Calc.Array].
func (r Run) ArraySizes(f Field) ([]int64, error) {
	rows, rowSize, err := r.openRows(f)
	for i := range rows {
		rows[i] *= rowSize
	}
	return rows, err
}

// EachValue hands over the values of a field of all calculations, in order and
// in batches of whole rows.
func EachValue[T array.Number](r Run, f Field, take func(values []T)) error {
	cuts, err := r.Shard.offsets(f.array)
	if err != nil {
		return err
	}
	const batch = 1 << 14
	var values []T
	for s := range r.spans(cuts) {
		for first, end := s.first, s.first+s.count; first < end && err == nil; first += batch {
			count := int(min(batch, end-first))
			if f.columns == nil {
				values = slices.Grow(values[:0], count*int(s.rowWidth()))[:count*int(s.rowWidth())]
				err = s.array.Read(array.Bytes(values), first*s.rowWidth())
			} else {
				values = slices.Grow(values[:0], count*len(f.columns))[:count*len(f.columns)]
				err = r.Shard.gather(array.Bytes(values), s.array, f.columns, first)
			}
			if err == nil {
				take(values)
			}
		}
	}
	return r.Shard.UnlessRewritten(err)
}

func isBasisSize(nbas int64) bool { return nbas >= 1 && nbas <= MaxBasis }

// FockSizes returns the bytes of each calculation's [Calc.Fock], or [Absent].
func (r Run) FockSizes(spin *Spin) ([]int64, error) {
	sizes, _, err := r.openRows(spin.Fock)
	if err != nil {
		return nil, err
	}
	nbas, err := r.Ints("nbas")
	if err != nil {
		return nil, err
	}
	for i, n := range nbas {
		switch {
		case sizes[i] == 0:
			sizes[i] = Absent
		case !isBasisSize(n) || sizes[i] != n*(n+1)/2:
			return nil, errIrregular
		default:
			sizes[i] = 8 * n * n
		}
	}
	return sizes, nil
}

// OrbitalSizes are the bytes of each calculation's arrays of a spin's orbitals, or [Absent].
type OrbitalSizes struct{ All, Occupied, OccupiedOccupations []int64 }

// OrbitalSizes measures [Calc.AllOrbitals] where [Calc.HasAllOrbitals], and
// [Calc.OccupiedOrbitals] and [Calc.OccupiedOccupations] where [Calc.HasOrbitals].
func (r Run) OrbitalSizes(spin *Spin) (OrbitalSizes, error) {
	has, hasErr := r.HasOrbitals(spin)
	stored, elementSize, storedErr := r.openRows(spin.Coefficients)
	occupations, occupationSize, occupationsErr := r.openRows(spin.GBWOccupations)
	nbas, nbasErr := r.Ints("nbas")
	nocc, noccErr := r.Ints(OrbitalPrefix + "nocc_" + spin.Name)
	if err := errors.Join(hasErr, storedErr, occupationsErr, nbasErr, noccErr); err != nil {
		return OrbitalSizes{}, err
	}
	sizes := OrbitalSizes{repeated[int64](Absent, len(has)), repeated[int64](Absent, len(has)), repeated[int64](Absent, len(has))}
	for i, n := range nbas {
		if !has[i] {
			continue
		}
		if !isBasisSize(n) || stored[i]%n != 0 || stored[i] > n*n || stored[i] > 0 && (nocc[i] < 0 || nocc[i] > stored[i]/n) {
			return OrbitalSizes{}, errIrregular
		}
		if stored[i] == n*n {
			sizes.All[i] = n * n * elementSize
		}
		sizes.Occupied[i] = min(stored[i], n*max(min(nocc[i], n), 0)) * elementSize
		sizes.OccupiedOccupations[i] = occupiedAmong(occupations[i], nocc[i]) * occupationSize
	}
	return sizes, nil
}
