package zarr

import (
	"cmp"
	"fmt"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

// parseV2 restates a .zarray document in the terms of format 3: its order, its
// byte order, its filters and its compressor become one list of codecs.
func (m *metadata) parseV2(f fields) error {
	var (
		filters    []fields
		compressor fields
	)
	m.fill, m.keys.separator = f["fill_value"], "."
	err := cmp.Or(f.checkFormat(2), f.required("shape", &m.shape), f.required("chunks", &m.chunkShape),
		f.required("order", new(string)), f.optional("filters", &filters), f.optional("compressor", &compressor),
		m.keys.parseSeparator(f, "dimension_separator"))
	if err != nil {
		return err
	}
	m.keys.maybeNested = f["dimension_separator"] == nil
	m.codecs = []extension{{name: "transpose", config: fields{"order": f["order"]}}}
	if err := m.parseV2DType(f, filters); err != nil {
		return err
	}
	// Older versions of netCDF put the fill value into a list.
	if list, isList := m.fill.([]any); isList && len(list) == 1 && !isVariable(m.dtype) {
		m.fill = list[0]
	}
	if compressor != nil {
		filters = append(filters, compressor)
	}
	for _, filter := range filters {
		next := extension{config: filter}
		if err := filter.required("id", &next.name); err != nil {
			return fmt.Errorf("a codec's %w", err)
		}
		m.codecs = append(m.codecs, next)
	}
	return nil
}

func (m *metadata) parseV2DType(f fields, filters []fields) (err error) {
	serialiser := extension{name: "bytes"}
	if list, isRecord := f["dtype"].([]any); isRecord {
		m.conversion, err = parseV2Record(list, 0)
		// To the codecs the elements are plain bytes, which need no swapping.
		m.dtype, m.codecs = array.StringType(npy.Bytes, m.conversion.StoredSize), append(m.codecs, serialiser)
		return err
	}
	var descr string
	if err := f.required("dtype", &descr); err != nil {
		return err
	}
	if descr == "|O" {
		m.dtype, err = objectType(filters)
		return err
	}
	var bigEndian bool
	if m.dtype, bigEndian, err = parseV2Type(descr); err != nil {
		return err
	}
	if bigEndian {
		serialiser.config = fields{"endian": "big"}
	}
	m.codecs = append(m.codecs, serialiser)
	m.conversion, err = conversionOf(m.dtype)
	return err
}

// parseV2Type reads a type without fields, as NumPy or TensorStore spells it.
func parseV2Type(descr string) (stored npy.DType, bigEndian bool, err error) {
	if descr == "bfloat16" {
		return bfloat16, false, nil
	}
	if stored, bigEndian, err = npy.ParseDType(descr); err != nil {
		err = unsupportedType(descr)
	}
	return stored, bigEndian, err
}

// objectType returns the type of an array of Python objects, which depends on its first filter.
func objectType(filters []fields) (npy.DType, error) {
	if len(filters) == 0 {
		return textReference, nil // the text codec may be given as the compressor
	}
	switch id := filters[0]["id"]; id {
	case "vlen-bytes":
		return bytesReference, nil
	case "pickle":
		return npy.DType{}, errPickled
	case "json2", "msgpack2", "vlen-array", "categorize":
		return npy.DType{}, fmt.Errorf("objects in the codec %q are %w (read them with zarr-python, and store them as numbers or text)", id, errUnsupported)
	}
	return textReference, nil
}
