package calc

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
)

// A Kind is the type of a column's values.
type Kind int

// The kinds after None have values of float64, int64, bool, []float64, string and []string.
const (
	None Kind = iota
	Float
	Int
	Flag
	Vector
	Text
	Words
)

func (k Kind) String() string {
	return [...]string{"nothing", "a float", "an integer", "a flag", "a vector", "text", "a list of words"}[k]
}

// The columns in the object "mo" of scalars.json are named by their path in it.
const (
	OrbitalPrefix     = "mo."
	OrbitalFlagPrefix = "mo.flags."
)

// MissingInt is what OMol25 stores for an integer that it does not know.
const MissingInt = -1

// A Column describes a value that calculations have at most one of, such as the
// total energy.
type Column struct {
	// Name is the key in scalars.json, with dots for nesting: "mo.flags.mo_ok".
	Name  string
	Kind  Kind
	Width int // of a Vector
	// HasSentinel says that a missing value is stored and shown as [MissingInt],
	// or as false.
	HasSentinel bool
	// IsNull says that the only value is null. Such a column counts as Float, but gives
	// way to any other of its name.
	IsNull bool
	// HasLargeInteger says that some value is or holds an integer that a float would round.
	HasLargeInteger bool
}

// These columns have the same meaning in every format.
var (
	CalcID       = &Column{Name: "calc_id", Kind: Text}
	RelPath      = &Column{Name: "rel_path", Kind: Text}
	DatasetName  = &Column{Name: "dataset", Kind: Text}
	BasisName    = &Column{Name: "basis", Kind: Text}
	OrderName    = &Column{Name: "order", Kind: Text}
	Method       = &Column{Name: "method", Kind: Text}
	HFType       = &Column{Name: "hftyp", Kind: Text}
	NBas         = &Column{Name: "nbas", Kind: Int}
	Charge       = &Column{Name: "charge", Kind: Int}
	Multiplicity = &Column{Name: "mult", Kind: Int}
	TotalEnergy  = &Column{Name: "e_total", Kind: Float}
	Repulsion    = &Column{Name: "e_nuc_rep", Kind: Float}
)

// OMol25Column returns c with OMol25's conventions for missing values: a missing
// flag is false, and a missing integer is -1. The charge is the exception, since -1
// is a valid charge.
func OMol25Column(c Column) Column {
	c.HasSentinel = c.Kind == Flag || c.Kind == Int && c.Name != Charge.Name
	return c
}

// Wider takes two columns of the same name, and returns the one whose type can hold
// the values of both. If neither can, it returns the first, and reading the second
// one's values as that column fails.
func Wider(first, second *Column) *Column {
	if first.IsNull || first.Kind == Int && second.Kind == Float && !second.IsNull {
		return second
	}
	return first
}

// Holds reports whether the type of c can hold all values of another column of its name.
func (c *Column) Holds(other *Column) bool {
	switch {
	case other.IsNull:
		return true
	case other.HasLargeInteger:
		return c.Kind == Int && other.Kind == Int
	case c.Kind == Float && (other.Kind == Int || other.Kind == Flag && other.HasSentinel):
		return true
	}
	return c.Kind == other.Kind && c.Width == other.Width
}

// Values are one column's values for consecutive calculations.
type Values struct {
	Column
	Floats []float64  // Float and Vector, with NaN for what is missing
	Ints   []int64    // Int, and Flag as 0 or 1
	Texts  []string   // Text, which is empty if it is missing
	Lists  [][]string // Words
	// Absent marks the calculations that lack an Int or a Flag. It may be nil.
	Absent []bool
	// IsSentinel marks the integers that are [MissingInt] because they are missing, where
	// the column as a whole has no sentinel. It may be nil.
	IsSentinel []bool
	// LeftOut marks the calculations that are damaged, and whose scalars the log has allowed
	// to be left out. Their values look missing, but are unknown. It may be nil.
	LeftOut []bool
	// Faults has an error for each calculation whose value could not be read. It may
	// be nil, and is always nil in the result of [Run.Values].
	Faults []error
}

// Missing returns count missing values of the column's kind.
func (c *Column) Missing(count int) Values {
	v := Values{Column: *c}
	switch c.Kind {
	case Float, Vector:
		v.Floats = slices.Repeat([]float64{array.NaN()}, count*max(c.Width, 1))
	case Int:
		v.Ints = slices.Repeat([]int64{MissingInt}, count)
	case Flag:
		v.Ints = make([]int64, count)
	case Text:
		v.Texts = make([]string, count)
	case Words:
		v.Lists = make([][]string, count)
	}
	if v.Ints != nil && !c.HasSentinel {
		v.Absent = slices.Repeat([]bool{true}, count)
	}
	return v
}

func (v *Values) isAbsent(i int) bool { return v.Absent != nil && v.Absent[i] }

// IsMissing reports whether calculation i has no value of an Int, Float or Flag column.
func (v *Values) IsMissing(i int) bool {
	switch v.Kind {
	case Int:
		return v.isAbsent(i) || v.HasSentinel && v.Ints[i] == MissingInt || v.IsSentinel != nil && v.IsSentinel[i]
	case Float:
		return math.IsNaN(v.Floats[i])
	case Flag:
		return v.isAbsent(i)
	}
	return false
}

// At returns value i, of the type that its Kind stands for, or nil if it is absent.
func (v *Values) At(i int) any {
	if v.isAbsent(i) {
		return nil
	}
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

// Pick returns the values at the indexes positions[i]-offset.
func (v *Values) Pick(positions []int32, offset int32) Values {
	return Values{
		Column: v.Column, Floats: pick(v.Floats, positions, offset, max(v.Width, 1)), Ints: pick(v.Ints, positions, offset, 1),
		Texts: pick(v.Texts, positions, offset, 1), Lists: pick(v.Lists, positions, offset, 1),
		Absent: pick(v.Absent, positions, offset, 1), IsSentinel: pick(v.IsSentinel, positions, offset, 1),
		LeftOut: pick(v.LeftOut, positions, offset, 1), Faults: pick(v.Faults, positions, offset, 1),
	}
}

func pick[T any](values []T, positions []int32, offset int32, width int) []T {
	if values == nil {
		return nil
	}
	picked := make([]T, 0, len(positions)*width)
	for _, position := range positions {
		picked = append(picked, values[int(position-offset)*width:][:width]...)
	}
	return picked
}

// convert converts the values of count calculations to the type of the column like,
// which may come from another shard's layout. If like is an integer column and some
// floats are not whole, all stay floats. It fails if any value has a fault.
func (s *Shard) convert(v Values, like *Column, firstRow, count int) (Values, error) {
	if fault := cmp.Or(v.Faults...); fault != nil {
		return Values{}, fault
	}
	v.Faults = nil
	switch {
	case v.Kind == None:
		return like.Missing(count), nil
	case v.Kind == like.Kind && v.Width == like.Width:
		return v, nil
	case like.Kind == Float && (v.Kind == Int || v.Kind == Flag):
		if i := slices.IndexFunc(v.Ints, func(value int64) bool { return !FitsFloat(float64(value)) }); i >= 0 {
			return Values{}, Calc{s, firstRow}.Errorf("or one after it %w", Rounded(like.Name, v.Ints[i]))
		}
		return v.asFloats(), nil
	case like.Kind == Int && v.Kind == Float:
		return v.asInts(), nil
	}
	if count == 1 {
		return Values{}, Calc{s, firstRow}.Errorf("has %v for %s, want %v", v.Kind, like.Name, like.Kind)
	}
	return Values{}, Calc{s, firstRow}.Errorf("or one after it has %v for %s, which has another type or length in other calculations", v.Kind, like.Name)
}

// FitsFloat reports whether an integer is certain to be unchanged after conversion to
// float64, given the result of that conversion.
func FitsFloat(converted float64) bool { return math.Abs(converted) < 1<<53 }

// Rounded returns the error for an integer that is too large for a column of floats. The
// place of the calculation goes before it.
func Rounded(column string, value any) error {
	return fmt.Errorf("has %s = %v, which a column of floats would round. Read it from %s, or save it as text", column, value, ScalarsName)
}

func (v *Values) asFloats() Values {
	floats := (&Column{Name: v.Name, Kind: Float}).Missing(len(v.Ints))
	for i, value := range v.Ints {
		if !v.IsMissing(i) {
			floats.Floats[i] = float64(value)
		}
	}
	return floats
}

func (v *Values) asInts() Values {
	ints := (&Column{Name: v.Name, Kind: Int}).Missing(len(v.Floats))
	for i, value := range v.Floats {
		if math.IsNaN(value) {
			continue
		}
		if value != math.Trunc(value) || !FitsFloat(value) {
			return *v
		}
		ints.Ints[i], ints.Absent[i] = int64(value), false
	}
	return ints
}
