package npy

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// A Kind is a family of types, by NumPy's letter for it.
type Kind byte

// The kinds that load without pickle.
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

// A DType is a little-endian element type.
type DType struct {
	Kind Kind
	Size int    // in bytes, so four for each character of Unicode
	Unit string // of Datetime and Timedelta, such as "ns" or "10s"
	// Record is set for Structured, by [StructuredType]. Two structured types are
	// the same if their String is, even where == says otherwise.
	Record *Record
}

// maxElementSize is far above any real fixed-width string or record.
const maxElementSize = 16 << 20

// String returns NumPy's spelling, such as "<f8" or "[('x', '<f8')]".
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

// ParseDType parses NumPy's spelling of a type without fields, and reports whether the
// spelling is of big-endian elements.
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

// word returns the size of the parts that byte order applies to.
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
