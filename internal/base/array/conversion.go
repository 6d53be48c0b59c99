package array

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/shardfs/shardfs/npy"
)

// A Conversion turns elements as a file stores them into elements of a NumPy type.
type Conversion struct {
	To         npy.DType
	StoredSize int
	// Apply converts the elements in stored into the same number of elements in dst. It is nil
	// if the stored elements already have the type To. It is called concurrently.
	Apply func(dst, stored []byte) error
}

// AsStored returns the conversion of elements that at most need their bytes swapped.
func AsStored(t npy.DType, bigEndian bool) Conversion {
	if bigEndian {
		return InPlace(t, t.Swap)
	}
	return InPlace(t, nil)
}

// InPlace returns a conversion that copies the elements and then calls change on the copy.
// If change is nil, the elements are served as they are stored.
func InPlace(t npy.DType, change func(elements []byte)) Conversion {
	c := Conversion{To: t, StoredSize: t.Size}
	if change != nil {
		c.Apply = func(dst, stored []byte) error {
			copy(dst, stored)
			change(dst)
			return nil
		}
	}
	return c
}

// FromBFloat16 returns the conversion of bfloat16, which is the upper half of a float32.
func FromBFloat16(bigEndian bool) Conversion {
	return Conversion{To: Float32, StoredSize: 2, Apply: func(dst, stored []byte) error {
		singles := As[uint32](dst)
		for i, half := range As[uint16](stored)[:len(singles)] {
			if bigEndian {
				half = binary.BigEndian.Uint16(stored[2*i:])
			}
			singles[i] = uint32(half) << 16
		}
		return nil
	}}
}

// A StoredField is a part of a stored record.
type StoredField struct {
	Name   string
	Offset int     // in the stored record
	Shape  []int64 // empty unless the field is an array
	Conversion
}

// FromRecords returns the conversion of records of size bytes, which may have
// gaps between their fields, into a structured type, which has none. If NumPy has
// no such type, the error wraps [errors.ErrUnsupported].
func FromRecords(size int, fields []StoredField) (Conversion, error) {
	served := make([]npy.Field, len(fields))
	for i, f := range fields {
		served[i] = npy.Field{Name: f.Name, Type: f.To, Shape: f.Shape}
	}
	to, err := npy.StructuredType(served)
	if err != nil {
		return Conversion{}, fmt.Errorf("a structured type that %w: %w", err, errors.ErrUnsupported)
	}
	c, same, offset := Conversion{To: to, StoredSize: size}, size == to.Size, 0
	for i, f := range fields {
		if f.Offset+served[i].Count()*f.StoredSize > size {
			return Conversion{}, fmt.Errorf("the field %q lies outside its record", f.Name)
		}
		same = same && f.Apply == nil && f.Offset == offset
		offset += served[i].Count() * f.To.Size
	}
	if !same {
		c.Apply = func(dst, stored []byte) error { return c.convertFields(dst, stored, fields) }
	}
	return c, nil
}

// convertFields converts records one field at a time. It works on runs of records that are
// small enough to stay in the processor's cache.
func (c Conversion) convertFields(dst, stored []byte, fields []StoredField) error {
	const runSize = 64 << 10
	run := min(max(runSize/max(c.To.Size, c.StoredSize), 1), len(dst)/c.To.Size)
	before, after := make([]byte, run*c.StoredSize), make([]byte, run*c.To.Size)
	for len(dst) > 0 {
		n, offset := min(run, len(dst)/c.To.Size), 0
		for _, f := range fields {
			count := int(Count(f.Shape))
			width, storedWidth := count*f.To.Size, count*f.StoredSize
			values, stride := stored[f.Offset:], c.StoredSize
			if f.Apply != nil {
				CopyStrided(before, values, n, storedWidth, storedWidth, stride)
				if err := f.Apply(after[:n*width], before[:n*storedWidth]); err != nil {
					return err
				}
				values, stride = after, width
			}
			CopyStrided(dst[offset:], values, n, width, c.To.Size, stride)
			offset += width
		}
		dst, stored = dst[n*c.To.Size:], stored[n*c.StoredSize:]
	}
	return nil
}
