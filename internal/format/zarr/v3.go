package zarr

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// An extension is a name and its settings: a codec, a data type, a chunk grid.
type extension struct {
	name   string
	config fields
}

// assign sets e from a bare name, or from an object with a name and a configuration.
func (e *extension) assign(value any) bool {
	var f fields
	return assign(&e.name, value) || assign(&f, value) && cmp.Or(f.required("name", &e.name), f.optional("configuration", &e.config)) == nil
}

var v3Fields = []string{
	"zarr_format", "node_type", "shape", "data_type", "chunk_grid", "chunk_key_encoding", "fill_value", "codecs",
	"storage_transformers", "dimension_names",
}

func (m *metadata) parseV3(f fields) error {
	var (
		nodeType                  string
		dataType, chunkGrid, keys extension
		transformers              []extension
	)
	if err := cmp.Or(f.checkFormat(3), f.required("node_type", &nodeType)); err != nil {
		return err
	}
	if nodeType == "group" {
		return errGroup
	}
	if nodeType != "array" {
		return fmt.Errorf("node_type %q is %w", nodeType, errUnsupported)
	}
	err := cmp.Or(checkUnderstood(f), f.required("shape", &m.shape), f.required("data_type", &dataType),
		f.required("chunk_grid", &chunkGrid), f.required("chunk_key_encoding", &keys),
		f.required("codecs", &m.codecs), f.optional("storage_transformers", &transformers))
	switch {
	case err != nil:
		return err
	case chunkGrid.name != "regular":
		return fmt.Errorf("chunk grid %q is %w", chunkGrid.name, errUnsupported)
	case len(transformers) > 0:
		return fmt.Errorf("storage transformer %q is %w", transformers[0].name, errUnsupported)
	}
	m.fill = f["fill_value"]
	if m.dtype, err = parseDataType(dataType, 0); err != nil {
		return err
	}
	if m.conversion, err = conversionOf(m.dtype); err != nil {
		return err
	}
	return cmp.Or(chunkGrid.config.required("chunk_shape", &m.chunkShape), m.keys.parse(keys))
}

// checkUnderstood refuses unknown members, as the format demands, unless they
// say that they can be ignored.
func checkUnderstood(f fields) error {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if slices.Contains(v3Fields, name) {
			continue
		}
		var member fields
		if !assign(&member, f[name]) || member["must_understand"] != false {
			return fmt.Errorf("the extension %q is %w", name, errUnsupported)
		}
	}
	return nil
}

func (e *keyEncoding) parse(keys extension) error {
	switch keys.name {
	case "default":
		*e = keyEncoding{prefix: "c", separator: "/"}
	case "v2":
		*e = keyEncoding{separator: "."}
	default:
		return fmt.Errorf("chunk key encoding %q is %w", keys.name, errUnsupported)
	}
	return e.parseSeparator(keys.config, "separator")
}

func (e *keyEncoding) parseSeparator(f fields, name string) error {
	err := f.optional(name, &e.separator)
	if err == nil && e.separator != "." && e.separator != "/" {
		return errors.New(name + ` is neither "." nor "/"`)
	}
	return err
}
