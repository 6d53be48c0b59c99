package hdf5

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

const (
	// maxValueBytes bounds the memory of one object's attributes. The size of the file
	// is no bound, since values can share stored bytes.
	maxValueBytes = 128 << 20
	// valueCost estimates the memory of one decoded value.
	valueCost = 32
)

// A valueDecoder turns stored elements into the values of an [Attribute].
type valueDecoder struct {
	heap heapReader
	left int64
}

func newValueDecoder(f *file) *valueDecoder {
	return &valueDecoder{heap: heapReader{file: f}, left: maxValueBytes}
}

func (d *valueDecoder) spend(size int64) error {
	d.left -= size
	if d.left < 0 {
		return unsupportedf("attributes over the limit of %d bytes", maxValueBytes)
	}
	return nil
}

// array decodes data, which holds exactly the elements of shape.
func (d *valueDecoder) array(t *datatype, shape []int64, data []byte) (any, error) {
	if len(shape) == 0 {
		return d.element(t, data)
	}
	if err := d.spend(shape[0] * valueCost); err != nil {
		return nil, err
	}
	items := make([]any, shape[0])
	for i := range items {
		var err error
		size := len(data) / len(items)
		if items[i], err = d.array(t, shape[1:], data[i*size:][:size]); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (d *valueDecoder) element(t *datatype, data []byte) (any, error) {
	switch t.form {
	case textForm:
		text, err := d.heap.text(data)
		if err != nil {
			return nil, err
		}
		return text, d.spend(int64(len(text)))
	case sequenceForm:
		items, err := d.heap.value(data, t.base.size)
		if err == nil {
			err = d.spend(int64(len(items)))
		}
		if err != nil {
			return nil, err
		}
		return d.array(t.base, []int64{int64(len(items) / t.base.size)}, []byte(items))
	case arrayForm:
		return d.array(t.base, t.shape, data)
	case compoundForm:
		return d.compound(t, data)
	case referenceForm:
		return Reference(littleEndian(data[:d.heap.file.addressSize])), nil
	case opaqueForm:
		return nil, unsupportedf("%s", formNames[t.form])
	case bfloat16Form:
		single := make([]byte, 4)
		err := array.FromBFloat16(t.convertInPlace != nil).Apply(single, data)
		return float(single), err
	}
	if t.convertInPlace != nil {
		data = slices.Clone(data)
		t.convertInPlace(data)
	}
	value, err := scalar(t.dtype, data)
	if err != nil {
		return nil, err
	}
	return value, d.spend(int64(len(data)))
}

func (d *valueDecoder) compound(t *datatype, data []byte) (any, error) {
	fields := make([]Attribute, len(t.fields))
	for i, f := range t.fields {
		value, err := d.element(f.datatype, data[f.offset:][:f.size])
		if err == nil {
			err = d.spend(int64(2*valueCost + len(f.name)))
		}
		if err != nil {
			return nil, err
		}
		fields[i] = Attribute{Name: f.name, Value: value}
	}
	return fields, nil
}

func scalar(dtype npy.DType, data []byte) (any, error) {
	switch dtype.Kind {
	case npy.Bool:
		return littleEndian(data) != 0, nil
	case npy.Uint:
		return littleEndian(data), nil
	case npy.Int:
		unused := 64 - 8*dtype.Size
		return int64(littleEndian(data)<<unused) >> unused, nil
	case npy.Float:
		return float(data), nil
	case npy.Complex:
		return []any{float(data[:dtype.Size/2]), float(data[dtype.Size/2:])}, nil
	case npy.Bytes:
		return fixedText(data), nil
	default:
		return nil, unsupportedf("values of type %s", dtype)
	}
}

func float(data []byte) float64 { return array.FloatValue(littleEndian(data), len(data)) }
