// Package npy describes arrays in NumPy's terms, and presents any array as the
// file that np.save would write for it.
//
// An [Array] has a [DType], which is the type of its elements, and a shape,
// which is its length along each axis. A flat index counts elements in C order,
// in which the last axis varies fastest. A .npy file is a short text header that
// gives the type and the shape, followed by the elements.
package npy

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// An Array is an N-dimensional array that can be read in parts. It must be safe for
// concurrent use. Zarr, HDF5 and computed arrays all implement it.
type Array interface {
	// DType returns the type of the elements.
	DType() DType
	// Shape returns the length of each axis, and is empty for a scalar. The caller must not
	// change it.
	Shape() []int64
	// Read fills dst with little-endian elements in C order, starting at the flat index
	// first. The length of dst must be a multiple of the element size, and the range must
	// lie within the array.
	Read(dst []byte, first int64) error
}

// A File presents an [Array] as the bytes of a .npy file. It keeps only the header in
// memory, and reads elements from the array on demand.
type File struct {
	array  Array
	header []byte
	size   int64
}

// NewFile returns the .npy file of a. It reads no elements.
func NewFile(a Array) *File {
	f := &File{array: a, header: header(a.DType(), a.Shape()), size: int64(a.DType().Size)}
	for _, length := range a.Shape() {
		f.size *= length
	}
	f.size += int64(len(f.header))
	return f
}

// Size returns the file's length in bytes.
func (f *File) Size() int64 { return f.size }

// ReadAt implements [io.ReaderAt]. It reads only the elements in the range.
func (f *File) ReadAt(dst []byte, off int64) (int, error) {
	if off < 0 {
		return 0, fmt.Errorf("negative offset %d", off)
	}
	n := int(min(int64(len(dst)), max(f.size-off, 0)))
	rest, headerSize := dst[:n], int64(len(f.header))
	if off < headerSize {
		rest, off = rest[copy(rest, f.header[off:]):], headerSize
	}
	if err := f.readData(rest, off-headerSize); err != nil {
		return 0, err
	}
	if n < len(dst) {
		return n, io.EOF
	}
	return n, nil
}

func (f *File) readData(dst []byte, off int64) error {
	size := f.array.DType().Size
	for len(dst) > 0 {
		first, skip := off/int64(size), int(off%int64(size))
		n := len(dst) / size * size
		if skip == 0 && n > 0 {
			if err := f.array.Read(dst[:n], first); err != nil {
				return err
			}
		} else { // the range starts or ends inside an element
			element := make([]byte, size)
			if err := f.array.Read(element, first); err != nil {
				return err
			}
			n = copy(dst, element[skip:])
		}
		dst, off = dst[n:], off+int64(n)
	}
	return nil
}

const (
	magic     = "\x93NUMPY"
	alignment = 64
	// growthDigits is the room that np.save leaves for the first axis to grow.
	growthDigits = 21
)

// header returns what np.save writes before the data. It uses format 1.0 if it can, 2.0 if
// the header is too long for that, and 3.0 if a field's name is not Latin-1.
func header(t DType, shape []int64) []byte {
	text := "{'descr': " + t.descr() + ", 'fortran_order': False, 'shape': " + tuple(shape) + ", }"
	if len(shape) > 0 {
		text += strings.Repeat(" ", growthDigits-len(strconv.FormatInt(shape[0], 10)))
	}
	latin1 := make([]byte, 0, len(text))
	for _, char := range text {
		if char > unicode.MaxLatin1 {
			return wrap(3, 4, []byte(text))
		}
		latin1 = append(latin1, byte(char))
	}
	if short := wrap(1, 2, latin1); len(short)-len(magic)-4 <= math.MaxUint16 {
		return short
	}
	return wrap(2, 4, latin1)
}

// wrap puts the magic string, the version and the length before text, and pads it.
func wrap(version byte, lengthSize int, text []byte) []byte {
	header := append([]byte(magic), version, 0)
	padding := alignment - (len(header)+lengthSize+len(text)+1)%alignment
	length := binary.LittleEndian.AppendUint32(nil, uint32(len(text)+padding+1))
	return slices.Concat(header, length[:lengthSize], text, []byte(strings.Repeat(" ", padding)+"\n"))
}
