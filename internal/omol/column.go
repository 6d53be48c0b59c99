package omol

import (
	"fmt"
	"math"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

// A Kind is the type of a column's values.
type Kind int

// The kinds, whose values are float64, int64, bool, []float64, string and []string.
const (
	Float Kind = iota
	Int
	Flag
	Vector
	Text
	Words
)

// The columns of the orbital pass are named by their path in scalars.json.
const (
	OrbitalPrefix     = "mo."
	OrbitalFlagPrefix = "mo.flags."
)

// MissingInt is what the writer stores for an integer that it does not know.
const MissingInt = -1

// A Column is a value that each calculation has one of.
type Column struct {
	// Name is the key in scalars.json, with dots for nesting: "mo.flags.mo_ok".
	Name  string
	Kind  Kind
	Width int // of a Vector

	array     *packed // nil unless the column is numeric
	positions []int
	// derive computes the values of a column that is not numeric.
	derive func(s *Shard, first, count int) (Values, error)
}

// Column returns the column of that name, the derived ones included, or nil.
func (l *Layout) Column(name string) *Column { return l.columns[name] }

func (l *Layout) addColumns() error {
	s := &l.schema
	l.addScalars("", Float, s.Floats, packed{name: "scalar_f8", dtype: array.Float64})
	l.addScalars("", Int, s.Ints, packed{name: "scalar_i", dtype: array.Int64})
	l.addScalars("", Flag, s.Flags, packed{name: "flags", dtype: array.Int8, mayBeZero: withoutResults})
	vectors := l.add(packed{name: "vec", dtype: array.Float64, width: len(s.Vectors)})
	for name, width := range stems(s.Vectors) {
		positions, err := components(s.Vectors, name, numerals(width))
		if err != nil {
			return err
		}
		l.Columns = append(l.Columns, &Column{Name: name, Kind: Vector, Width: width, array: vectors, positions: positions})
	}
	l.Columns = append(l.Columns, textColumns...)
	if l.HasOrbitals {
		// Their writer is unknown, so they may be of any numeric type.
		l.addScalars(OrbitalPrefix, Int, s.MOInts, packed{name: "mo_i", mayBeZero: withoutOrbitals})
		l.addScalars(OrbitalPrefix, Float, s.MOFloats, packed{name: "mo_f8", mayBeZero: always, unproven: true})
		l.addScalars(OrbitalFlagPrefix, Flag, s.MOFlags, packed{name: "mo_flags", mayBeZero: always, unproven: true})
	}
	for _, column := range l.Columns {
		if l.columns[column.Name] != nil {
			return fmt.Errorf("has two columns named %s", column.Name)
		}
		l.columns[column.Name] = column
	}
	for _, column := range DerivedColumns {
		if l.columns[column.Name] == nil {
			l.columns[column.Name] = column
		}
	}
	return nil
}

func (l *Layout) addScalars(prefix string, kind Kind, names []string, a packed) {
	a.width = len(names)
	stored := l.add(a)
	for i, name := range names {
		l.Columns = append(l.Columns, &Column{Name: prefix + name, Kind: kind, Width: 1, array: stored, positions: []int{i}})
	}
}

// Values are one column's values for consecutive calculations.
type Values struct {
	Kind   Kind
	Width  int
	Floats []float64  // Float and Vector
	Ints   []int64    // Int, and Flag as 0 or 1
	Texts  []string   // Text
	Lists  [][]string // Words

	// absent is set if the shard lacks the column, and signed if -1 is a value of it.
	absent, signed bool
}

// IsMissing reports whether calculation i has no value of an Int or Float column.
func (v *Values) IsMissing(i int) bool {
	switch v.Kind {
	case Int:
		return v.absent || !v.signed && v.Ints[i] == MissingInt
	case Float:
		return math.IsNaN(v.Floats[i])
	}
	return false
}

// IsSigned reports whether -1 is a value of an Int column, rather than [MissingInt].
func (c *Column) IsSigned() bool { return c.Name == "charge" }

// At returns value i, of the type that its Kind stands for.
func (v *Values) At(i int) any {
	switch v.Kind {
	case Float:
		return v.Floats[i]
	case Int:
		return v.Ints[i]
	case Flag:
		return v.Ints[i] != 0
	case Vector:
		return v.Floats[i*v.Width : (i+1)*v.Width]
	case Text:
		return v.Texts[i]
	default:
		return v.Lists[i]
	}
}

// Missing returns count missing values of the column's kind.
func (c *Column) Missing(count int) Values {
	v := Values{Kind: c.Kind, Width: c.Width, absent: true}
	switch c.Kind {
	case Float, Vector:
		v.Floats = repeated(math.NaN(), count*c.Width)
	case Int:
		v.Ints = repeated[int64](MissingInt, count)
	case Flag:
		v.Ints = make([]int64, count)
	case Text:
		v.Texts = make([]string, count)
	case Words:
		v.Lists = make([][]string, count)
	}
	return v
}

func repeated[T any](value T, count int) []T {
	values := make([]T, count)
	for i := range values {
		values[i] = value
	}
	return values
}

// Values reads a column, which may come from another shard's layout, for count
// rows from first. If this shard lacks the column, they are missing values.
func (s *Shard) Values(like *Column, first, count int) (Values, error) {
	column := s.Layout.columns[like.Name]
	switch {
	case column == nil:
		return like.Missing(count), nil
	case column.Kind != like.Kind || column.Width != like.Width:
		return Values{}, s.Damaged(metadataName, "column %s has another type than in other shards", like.Name)
	case column.derive != nil:
		return column.derive(s, first, count)
	}
	v, err := s.readNumbers(column, first, count)
	return v, s.UnlessRewritten(err)
}

func (s *Shard) readNumbers(column *Column, first, count int) (Values, error) {
	a, err := s.open(column.array)
	if err != nil {
		return Values{}, err
	}
	raw := make([]byte, count*column.Width*a.DType().Size)
	if err := s.gather(raw, a, column.positions, int64(first)); err != nil {
		return Values{}, err
	}
	return column.decode(raw, a.DType()), nil
}

// A rowReader reads the columns of one calculation. Those that share an array
// follow each other in a layout, and take one read between them.
type rowReader struct {
	Calc
	stored *packed // the array that raw is from
	raw    []byte
	dtype  npy.DType
}

func (r *rowReader) value(column *Column) (any, error) {
	if column.derive != nil {
		v, err := column.derive(r.Shard, r.Row, 1)
		if err != nil {
			return nil, err
		}
		return v.At(0), nil
	}
	if column.array != r.stored {
		if err := r.read(column.array); err != nil {
			return nil, r.Shard.UnlessRewritten(err)
		}
	}
	picked := make([]byte, 0, len(column.positions)*r.dtype.Size)
	for _, position := range column.positions {
		picked = append(picked, r.raw[position*r.dtype.Size:][:r.dtype.Size]...)
	}
	v := column.decode(picked, r.dtype)
	return v.At(0), nil
}

func (r *rowReader) read(stored *packed) error {
	a, err := r.Shard.open(stored)
	if err != nil {
		return err
	}
	width := a.Shape()[1]
	r.stored, r.dtype, r.raw = stored, a.DType(), make([]byte, width*int64(a.DType().Size))
	return a.Read(r.raw, int64(r.Row)*width)
}

// decode returns the values that a column's stored numbers stand for.
func (c *Column) decode(raw []byte, dtype npy.DType) Values {
	v := Values{Kind: c.Kind, Width: c.Width, signed: c.IsSigned()}
	switch c.Kind {
	case Int:
		v.Ints = array.Convert[int64](raw, dtype)
	case Flag:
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
func (s *Shard) gather(dst []byte, a npy.Array, columns []int, first int64) error {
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
