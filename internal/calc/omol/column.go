package omol

import (
	"fmt"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/npy"
)

// A column is a [calc.Column] together with where the shard stores its values.
type column struct {
	calc.Column
	array     *arraySpec // nil if the values are in the attributes
	positions []int      // the columns of array that hold them
	// derive computes the values of a column that is not numeric.
	derive func(s *shard, first, count int) (calc.Values, error)
}

func (l *layout) addColumns() error {
	s := &l.schema
	l.addScalars("", calc.Float, s.Floats, arraySpec{name: "scalar_f8", dtype: array.Float64})
	l.addScalars("", calc.Int, s.Ints, arraySpec{name: "scalar_i", dtype: array.Int64})
	l.addScalars("", calc.Flag, s.Flags, arraySpec{name: "flags", dtype: array.Int8, mayBeZero: withoutResults})
	vectors := l.add(arraySpec{name: "vec", dtype: array.Float64, width: len(s.Vectors)})
	for name, width := range stems(s.Vectors) {
		positions, err := components(s.Vectors, name, numerals(width))
		if err != nil {
			return err
		}
		l.scalars = append(l.scalars, &column{Column: calc.Column{Name: name, Kind: calc.Vector, Width: width}, array: vectors, positions: positions})
	}
	l.scalars = append(l.scalars, textColumns...)
	if l.hasOrbitals {
		// The program that writes these arrays is unknown, so any numeric type is
		// accepted.
		l.addScalars(calc.OrbitalPrefix, calc.Int, s.MOInts, arraySpec{name: "mo_i", mayBeZero: withoutOrbitals})
		l.addScalars(calc.OrbitalPrefix, calc.Float, s.MOFloats, arraySpec{name: "mo_f8", mayBeZero: always, zerosUnconfirmed: true})
		l.addScalars(calc.OrbitalFlagPrefix, calc.Flag, s.MOFlags, arraySpec{name: "mo_flags", mayBeZero: always, zerosUnconfirmed: true})
	}
	for _, column := range l.scalars {
		if l.columns[column.Name] != nil {
			return fmt.Errorf("has two columns named %s", column.Name)
		}
		l.columns[column.Name], l.model.Columns = column, append(l.model.Columns, &column.Column)
	}
	return nil
}

func (l *layout) addScalars(prefix string, kind calc.Kind, names []string, a arraySpec) {
	a.width = len(names)
	stored := l.add(a)
	for i, name := range names {
		l.scalars = append(l.scalars, &column{Column: calc.OMol25Column(calc.Column{Name: prefix + name, Kind: kind}), array: stored, positions: []int{i}})
	}
}

// values reads one of the shard's columns, for count rows from first.
func (s *shard) values(column *column, first, count int) (calc.Values, error) {
	if column.derive != nil {
		return column.derive(s, first, count)
	}
	v, err := s.readNumbers(column, first, count)
	return v, s.unlessRewritten(err)
}

// valuesOrMissing returns a column for the whole shard. If the shard has no such
// column of that kind, all values are missing.
func (s *shard) valuesOrMissing(name string, kind calc.Kind) (calc.Values, error) {
	if column := s.layout.columns[name]; column != nil && column.Kind == kind {
		return s.values(column, 0, s.Len())
	}
	return (&calc.Column{Kind: kind}).Missing(s.Len()), nil
}

// composition returns a column that is computed from the atomic numbers.
func (l *layout) composition(of *calc.Column) *column {
	stored := l.atomicNumbers
	return &column{Column: *of, array: stored.array, derive: func(s *shard, first, count int) (calc.Values, error) {
		table, err := s.offsets(stored.array)
		if err != nil {
			return calc.Values{}, s.unlessRewritten(err)
		}
		var read []int16 // atomic numbers read ahead, starting at the next calculation
		v, err := calc.Derive(of.Name, count, func(i int) (numbers []int16, err error) {
			start, end := table.at[first+i], table.at[first+i+1]
			if end-start > calc.MaxAtoms {
				_, err := member{s, first + i}.array(stored) // returns the error for too many atoms
				return nil, err
			}
			if int64(len(read)) < end-start {
				if read, err = array.Slice[int16](table.array, start, min(table.at[first+count]-start, calc.MaxAtoms)); err != nil {
					return nil, err
				}
			}
			numbers, read = read[:end-start], read[end-start:]
			return numbers, nil
		})
		return v, s.unlessRewritten(err)
	}}
}

func (s *shard) readNumbers(column *column, first, count int) (calc.Values, error) {
	a, err := s.open(column.array)
	if err != nil {
		return calc.Values{}, err
	}
	raw := make([]byte, count*len(column.positions)*a.DType().Size)
	if err := s.gather(raw, a, column.positions, int64(first)); err != nil {
		return calc.Values{}, err
	}
	return column.decode(raw, a.DType()), nil
}

// A rowReader reads the columns of one calculation. Columns that share an array are
// adjacent in a layout, so it keeps the last row and reads each array once.
type rowReader struct {
	member
	stored *arraySpec // the array that raw is from
	raw    []byte
	dtype  npy.DType
}

func (r *rowReader) value(column *column) (any, error) {
	if column.derive != nil {
		v, err := column.derive(r.shard, r.row, 1)
		if err != nil {
			return nil, err
		}
		return v.At(0), nil
	}
	if column.array != r.stored {
		if err := r.read(column.array); err != nil {
			return nil, r.shard.unlessRewritten(err)
		}
	}
	picked := make([]byte, 0, len(column.positions)*r.dtype.Size)
	for _, position := range column.positions {
		picked = append(picked, r.raw[position*r.dtype.Size:][:r.dtype.Size]...)
	}
	v := column.decode(picked, r.dtype)
	return v.At(0), nil
}

func (r *rowReader) read(stored *arraySpec) error {
	a, err := r.shard.open(stored)
	if err != nil {
		return err
	}
	width := a.Shape()[1]
	r.stored, r.dtype, r.raw = stored, a.DType(), make([]byte, width*int64(a.DType().Size))
	return a.Read(r.raw, int64(r.row)*width)
}

// decode returns the values that a column's stored numbers stand for.
func (c *column) decode(raw []byte, dtype npy.DType) calc.Values {
	v := calc.Values{Column: c.Column}
	switch c.Kind {
	case calc.Int:
		v.Ints = array.Convert[int64](raw, dtype)
	case calc.Flag:
		v.Ints = make([]int64, len(raw)/dtype.Size)
		for i, value := range array.Convert[float64](raw, dtype) {
			if value != 0 {
				v.Ints[i] = 1
			}
		}
	default:
		v.Floats = array.Convert[float64](raw, dtype)
	}
	return v
}

// gatherSize bounds the whole rows that are read at once to pick columns from.
const gatherSize = 256 << 10

// gather fills dst with the given columns of a's rows from first on.
func (s *shard) gather(dst []byte, a npy.Array, columns []int, first int64) error {
	size, width := a.DType().Size, a.Shape()[1]
	rowSize, picked := int(width)*size, len(columns)*size
	batch := min(max(gatherSize/rowSize, 1), len(dst)/picked)
	scratch, err := s.Cache().Scratch(batch * rowSize)
	if err != nil {
		return err
	}
	defer scratch.Release()
	for ; len(dst) > 0; first += int64(batch) {
		rows := scratch.Bytes()[:min(batch, len(dst)/picked)*rowSize]
		if err := a.Read(rows, first*width); err != nil {
			return err
		}
		for ; len(rows) > 0; rows = rows[rowSize:] {
			for _, column := range columns {
				dst = dst[copy(dst, rows[column*size:][:size]):]
			}
		}
	}
	return nil
}
