package hdf5

import (
	"errors"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

// maxRecordSize bounds a stored compound, which may be mostly padding.
const maxRecordSize = 16 << 20

// A textConverter returns the conversion of one variable-length string type.
type textConverter func(t *datatype) array.Conversion

// conversion returns the conversion from stored elements of t to NumPy's form.
func (t *datatype) conversion(text textConverter) (array.Conversion, error) {
	switch {
	case t.form == textForm:
		return text(t), nil
	case t.form == compoundForm:
		return t.records(text)
	case t.form == bfloat16Form:
		return array.FromBFloat16(t.convertInPlace != nil), nil
	case t.form != plainForm:
		return array.Conversion{}, unsupportedf("datasets of %s", formNames[t.form])
	case t.size != t.dtype.Size:
		return array.Conversion{To: array.Bool, StoredSize: t.size, Apply: t.narrowBools}, nil
	}
	return array.InPlace(t.dtype, t.convertInPlace), nil
}

// narrowBools converts an enum of FALSE and TRUE that is wider than NumPy's bool.
func (t *datatype) narrowBools(dst, stored []byte) error {
	if t.convertInPlace != nil {
		stored = slices.Clone(stored)
		t.convertInPlace(stored)
	}
	array.CopyStrided(dst, stored, len(dst), 1, 1, t.size)
	return nil
}

// items returns the type of the items of an array type, and their shape. Any
// other type is its own item.
func (t *datatype) items() (item *datatype, shape []int64) {
	for item = t; item.form == arrayForm; item = item.base {
		shape = append(shape, item.shape...)
	}
	return item, shape
}

func (t *datatype) records(text textConverter) (c array.Conversion, err error) {
	if t.size > maxRecordSize {
		return c, unsupportedf("compound elements of %d bytes, over the limit of %d", t.size, maxRecordSize)
	}
	fields := make([]array.StoredField, len(t.fields))
	for i, f := range t.fields {
		item, shape := f.items()
		fields[i] = array.StoredField{Name: f.name, Offset: f.offset, Shape: shape}
		if fields[i].Conversion, err = item.conversion(text); err != nil {
			return c, inField(f.name, err)
		}
	}
	c, err = array.FromRecords(t.size, fields)
	if err == nil && isMATLABComplex(c.To.Record.Fields) {
		c.To = npy.DType{Kind: npy.Complex, Size: c.To.Size}
	}
	return c, err
}

func inField(name string, err error) error {
	if unsupported, ok := errors.AsType[unsupportedError](err); ok {
		return unsupportedf("%s, in the field %q", string(unsupported), name)
	}
	return err
}

func isMATLABComplex(fields []npy.Field) bool {
	if len(fields) != 2 {
		return false
	}
	re, im := fields[0], fields[1]
	return re.Name == "real" && im.Name == "imag" && len(re.Shape)+len(im.Shape) == 0 &&
		re.Type == im.Type && (re.Type == array.Float32 || re.Type == array.Float64)
}

// applyTypeAttributes reads the attributes with which Keras and PyTables mark types that
// HDF5 does not have.
func (d *Dataset) applyTypeAttributes() error {
	switch t := d.element; {
	case t.form == opaqueForm && t.size == 2: // from Keras
		attributes, err := d.Pick("dtype")
		if attributes["dtype"] == "bfloat16" {
			d.element = &datatype{form: bfloat16Form, size: t.size}
		}
		return err
	case t.form == sequenceForm: // from PyTables, and so from pandas
		attributes, err := d.Pick("PSEUDOATOM")
		if attributes["PSEUDOATOM"] == "object" {
			return unsupportedf("pickled Python objects (read them with pandas or PyTables, and store them as numbers or text)")
		}
		return err
	}
	return nil
}
