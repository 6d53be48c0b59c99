package zarrv3

import (
	"cmp"
	"fmt"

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
	if err := m.parseV2DType(f); err != nil {
		return err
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

func (m *metadata) parseV2DType(f fields) error {
	var descr string
	if err := f.required("dtype", &descr); err != nil {
		if _, isList := f["dtype"].([]any); isList {
			return fmt.Errorf("a structured data type is %w", errUnsupported)
		}
		return err
	}
	if descr == "|O" { // the first filter says what the objects are
		m.dtype = textReference
		return nil
	}
	dtype, bigEndian, err := npy.ParseDType(descr)
	if err != nil {
		return unsupportedType(descr)
	}
	serialiser := extension{name: "bytes"}
	if bigEndian {
		serialiser.config = fields{"endian": "big"}
	}
	m.dtype, m.codecs = dtype, append(m.codecs, serialiser)
	return nil
}
