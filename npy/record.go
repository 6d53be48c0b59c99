package npy

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Record lists the fields of a structured type. In an element they lie one after
// another, with no padding.
type Record struct{ Fields []Field }

// A Field is a named part of a structured type.
type Field struct {
	Name  string
	Type  DType
	Shape []int64 // empty unless the field is an array of Type
}

// Count returns how many values of f.Type the field holds: 1, or the product of its shape.
func (f Field) Count() int {
	count := 1
	for _, length := range f.Shape {
		count *= int(length)
	}
	return count
}

// maxFieldAxes is the most axes that NumPy 1 allows a field.
const maxFieldAxes = 32

// StructuredType returns the type that has the given fields. It fails if there are none,
// if a field has no name, no bytes or the name of another, or if an element would take
// over 16 MiB. The error's text is worded to follow the name of an array, as in "has no
// fields".
func StructuredType(fields []Field) (DType, error) {
	if len(fields) == 0 {
		return DType{}, errors.New("has no fields")
	}
	t, taken := DType{Kind: Structured, Record: &Record{fields}}, make(map[string]bool)
	for _, f := range fields {
		switch {
		case f.Name == "" || !utf8.ValidString(f.Name):
			return DType{}, fmt.Errorf("has a field whose name %q is empty or is not UTF-8", f.Name)
		case taken[f.Name]:
			return DType{}, fmt.Errorf("has two fields called %q", f.Name)
		case f.Type.Size < 1 || len(f.Shape) > maxFieldAxes || slices.ContainsFunc(f.Shape, func(length int64) bool { return length < 1 }):
			return DType{}, fmt.Errorf("has a field %q that is empty or has over %d axes", f.Name, maxFieldAxes)
		}
		const tooLarge = maxElementSize + 1
		size := int64(min(f.Type.Size, tooLarge))
		for _, length := range f.Shape {
			size = min(size*min(length, tooLarge), tooLarge)
		}
		taken[f.Name] = true
		t.Size += int(size)
		if t.Size > maxElementSize {
			return DType{}, errors.New("has elements over the limit of 16 MiB")
		}
	}
	return t, nil
}

// String returns the list of fields as NumPy spells it.
func (r *Record) String() string {
	fields := make([]string, len(r.Fields))
	for i, f := range r.Fields {
		fields[i] = "(" + quote(f.Name) + ", " + f.Type.descr()
		if len(f.Shape) > 0 {
			fields[i] += ", " + tuple(f.Shape)
		}
		fields[i] += ")"
	}
	return "[" + strings.Join(fields, ", ") + "]"
}

func (r *Record) swap(element []byte) {
	for _, f := range r.Fields {
		size := f.Count() * f.Type.Size
		f.Type.Swap(element[:size])
		element = element[size:]
	}
}

// descr returns the Python expression for the type in a header.
func (t DType) descr() string {
	if t.Record != nil {
		return t.Record.String()
	}
	return quote(t.String())
}

// tuple is Python's repr of a tuple of integers.
func tuple(shape []int64) string {
	lengths := make([]string, len(shape))
	for i, length := range shape {
		lengths[i] = strconv.FormatInt(length, 10)
	}
	if len(shape) == 1 {
		return "(" + lengths[0] + ",)"
	}
	return "(" + strings.Join(lengths, ", ") + ")"
}

// quote is Python's repr of a string.
func quote(text string) string {
	mark := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		mark = '"'
	}
	quoted := []byte{byte(mark)}
	for _, char := range text {
		switch control := strings.IndexRune("\t\n\r", char); {
		case char == mark || char == '\\':
			quoted = append(quoted, '\\', byte(char))
		case control >= 0:
			quoted = append(quoted, '\\', "tnr"[control])
		case unicode.IsPrint(char):
			quoted = utf8.AppendRune(quoted, char)
		case char <= 0xff:
			quoted = fmt.Appendf(quoted, `\x%02x`, char)
		case char <= 0xffff:
			quoted = fmt.Appendf(quoted, `\u%04x`, char)
		default:
			quoted = fmt.Appendf(quoted, `\U%08x`, char)
		}
	}
	return string(append(quoted, byte(mark)))
}
