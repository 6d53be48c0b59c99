package zarr

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

const (
	maxRecordNesting = 16
	maxRecordSize    = 16 << 20
)

var (
	errRecordNesting = fmt.Errorf("structured types nested past the limit of %d are %w", maxRecordNesting, errUnsupported)
	errRecordSize    = fmt.Errorf("structured elements over the limit of 16 MiB are %w", errUnsupported)
)

// parseStruct reads the fields of a structured type of format 3. They are objects
// in a "struct", and pairs in the older "structured".
func parseStruct(config fields, nesting int) (npy.DType, error) {
	if nesting >= maxRecordNesting {
		return npy.DType{}, errRecordNesting
	}
	list, _ := config["fields"].([]any)
	parsed := make([]npy.Field, len(list))
	for i, item := range list {
		var (
			f        fields
			dataType extension
		)
		if pair, _ := item.([]any); len(pair) == 2 {
			f = fields{"name": pair[0], "data_type": pair[1]}
		} else if !assign(&f, item) {
			return npy.DType{}, fmt.Errorf("a field cannot be %s", excerpt(item))
		}
		err := cmp.Or(f.required("name", &parsed[i].Name), f.required("data_type", &dataType))
		if err == nil {
			parsed[i].Type, err = parseDataType(dataType, nesting+1)
		}
		if err == nil && isVariable(parsed[i].Type) {
			err = unsupportedType(dataType.name)
		}
		if err != nil {
			return npy.DType{}, fmt.Errorf("field %q: %w", parsed[i].Name, err)
		}
	}
	dtype, err := npy.StructuredType(parsed)
	if err != nil {
		return npy.DType{}, fmt.Errorf("a structured type that %w is %w", err, errUnsupported)
	}
	return dtype, nil
}

// conversionOf returns the conversion of a stored type, once it is little-endian.
func conversionOf(stored npy.DType) (_ array.Conversion, err error) {
	if stored == bfloat16 {
		return array.FromBFloat16(false), nil
	}
	if stored.Record == nil {
		return array.AsStored(stored, false), nil
	}
	parts, offset := make([]array.StoredField, len(stored.Record.Fields)), 0
	for i, f := range stored.Record.Fields {
		parts[i], offset = array.StoredField{Name: f.Name, Offset: offset}, offset+f.Type.Size
		if parts[i].Conversion, err = conversionOf(f.Type); err != nil {
			return array.Conversion{}, err
		}
	}
	return array.FromRecords(stored.Size, parts)
}

// parseV2Record reads a structured type of format 2, in which each field has its
// own byte order. It is a list of [name, type] and [name, type, shape].
func parseV2Record(list []any, nesting int) (array.Conversion, error) {
	if nesting >= maxRecordNesting {
		return array.Conversion{}, errRecordNesting
	}
	var (
		parts []array.StoredField
		size  int64
	)
	for _, item := range list {
		f := array.StoredField{Offset: int(size)}
		terms, _ := item.([]any)
		if len(terms) < 2 || len(terms) > 3 || !assign(&f.Name, terms[0]) || len(terms) == 3 && !assign(&f.Shape, terms[2]) {
			return array.Conversion{}, fmt.Errorf("the field %s is %w", excerpt(item), errUnsupported)
		}
		var err error
		f.StoredSize = paddingSize(f.Name, terms[1])
		if f.StoredSize == 0 {
			f.Conversion, err = parseV2Field(terms[1], nesting)
			parts = append(parts, f)
		}
		if err = cmp.Or(err, array.CheckShape(f.Shape, f.StoredSize)); err != nil {
			return array.Conversion{}, fmt.Errorf("field %q: %w", f.Name, err)
		}
		size += array.Count(f.Shape) * int64(f.StoredSize)
		if size > maxRecordSize {
			return array.Conversion{}, errRecordSize
		}
	}
	return array.FromRecords(int(size), parts)
}

// paddingSize returns the size of a gap, which NumPy lists as raw bytes without a
// name. It returns 0 for any other field.
func paddingSize(name string, descr any) int {
	text, _ := descr.(string)
	digits, isRaw := strings.CutPrefix(text, "|V")
	if size, err := strconv.Atoi(digits); name == "" && isRaw && err == nil && size > 0 {
		return size
	}
	return 0
}

func parseV2Field(descr any, nesting int) (array.Conversion, error) {
	switch descr := descr.(type) {
	case []any:
		return parseV2Record(descr, nesting+1)
	case string:
		if descr == "|O" {
			return array.Conversion{}, errPickled
		}
		stored, bigEndian, err := parseV2Type(descr)
		if stored == bfloat16 {
			return array.FromBFloat16(bigEndian), err
		}
		return array.AsStored(stored, bigEndian), err
	}
	return array.Conversion{}, errors.New("has no type")
}
