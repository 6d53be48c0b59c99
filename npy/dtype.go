package npy

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// A Kind is a family of element types. Its value is the letter that NumPy has in
// dtype.kind.
type Kind byte

// These are the supported kinds. NumPy loads all of them without pickle.
const (
	Bool      Kind = 'b'
	Int       Kind = 'i'
	Uint      Kind = 'u'
	Float     Kind = 'f'
	Complex   Kind = 'c'
	Bytes     Kind = 'S'
	Unicode   Kind = 'U'
	Datetime  Kind = 'M'
	Timedelta Kind = 'm'
	// Structured elements have named fields.
	Structured Kind = 'V'
)

// A DType is the type of an array's elements. They are always little-endian.
type DType struct {
	Kind Kind
	Size int    // of an element in bytes; Unicode takes four for each character
	Unit string // of Datetime and Timedelta, such as "ns" or "10s"
	// Record has the fields of a Structured type, and is set by [StructuredType]. Since it
	// is a pointer, compare structured types by their String rather than with ==.
	Record *Record
}

// maxElementSize is far above any real fixed-width string or record.
const maxElementSize = 16 << 20

// String returns the type as NumPy spells it, such as "<f8" or "[('x', '<f8')]".
func (t DType) String() string {
	if t.Record != nil {
		return t.Record.String()
	}
	order, width, unit := '<', t.Size, ""
	if t.Size == 1 || t.Kind == Bytes {
		order = '|'
	}
	if t.Kind == Unicode {
		width /= 4
	}
	if t.Unit != "" {
		unit = "[" + t.Unit + "]"
	}
	return fmt.Sprintf("%c%c%d%s", order, t.Kind, width, unit)
}

var (
	descrPattern = regexp.MustCompile(`^([<>|])([biufcSUMm])(\d{1,8})(?:\[(\d{0,10})([YMWDhms]|[munpfa]s)\])?$`)
	fixedSizes   = map[Kind][]int{
		Bool: {1}, Int: {1, 2, 4, 8}, Uint: {1, 2, 4, 8}, Float: {2, 4, 8}, Complex: {8, 16},
		Datetime: {8}, Timedelta: {8},
	}
)

// ParseDType parses NumPy's spelling of a type that is not structured, such as "<f8" or
// ">i4". If bigEndian is true, data stored in that type must go through [DType.Swap] to
// become elements of t.
func ParseDType(descr string) (t DType, bigEndian bool, err error) {
	if parts := descrPattern.FindStringSubmatch(descr); parts != nil {
		t.Kind, t.Unit = Kind(parts[2][0]), parts[4]+parts[5]
		t.Size, _ = strconv.Atoi(parts[3]) // the pattern admits only small numbers
		if t.Kind == Unicode {
			t.Size *= 4
		}
		if parts[4] == "1" {
			t.Unit = parts[5]
		}
		if t.valid() {
			return t, parts[1] == ">" && t.word() > 1, nil
		}
	}
	return DType{}, false, fmt.Errorf("unsupported data type %q", descr)
}

func (t DType) valid() bool {
	if t.Unit != "" && t.Kind != Datetime && t.Kind != Timedelta {
		return false
	}
	if sizes, fixed := fixedSizes[t.Kind]; fixed {
		return slices.Contains(sizes, t.Size)
	}
	return t.Size > 0 && t.Size <= maxElementSize
}

// Swap reverses the byte order of the elements in data, in place.
func (t DType) word() int {
	switch t.Kind {
	case Bytes:
		return 1
	case Unicode:
		return 4
	case Complex:
		return t.Size / 2
	default:
		return t.Size
	}
}

// Swap reverses the byte order of the elements in data.
func (t DType) Swap(data []byte) {
	if t.Record != nil {
		for ; len(data) >= t.Size; data = data[t.Size:] {
			t.Record.swap(data)
		}
		return
	}
	for word := t.word(); len(data) >= word && word > 1; data = data[word:] {
		slices.Reverse(data[:word])
	}
}
