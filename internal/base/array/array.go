// Package array makes and reads values of [npy.Array].
package array

import (
	"fmt"
	"unsafe"

	"github.com/shardfs/shardfs/npy"
)

// The types that views produce.
var (
	Bool    = npy.DType{Kind: npy.Bool, Size: 1}
	Int8    = npy.DType{Kind: npy.Int, Size: 1}
	Int16   = npy.DType{Kind: npy.Int, Size: 2}
	Int32   = npy.DType{Kind: npy.Int, Size: 4}
	Int64   = npy.DType{Kind: npy.Int, Size: 8}
	Uint64  = npy.DType{Kind: npy.Uint, Size: 8}
	Float16 = npy.DType{Kind: npy.Float, Size: 2}
	Float32 = npy.DType{Kind: npy.Float, Size: 4}
	Float64 = npy.DType{Kind: npy.Float, Size: 8}
)

// Limits on any array that a source describes.
const (
	MaxAxes  = 32
	MaxBytes = 1 << 50
)

// CheckShape returns an error if a shape has a negative length or exceeds the limits.
// Products of the lengths of a shape that passes cannot overflow.
func CheckShape(shape []int64, elementSize int) error {
	if len(shape) > MaxAxes {
		return fmt.Errorf("has %d axes, over the limit of %d", len(shape), MaxAxes)
	}
	size := int64(max(elementSize, 1))
	for _, length := range shape {
		if length < 0 {
			return fmt.Errorf("shape %v is negative", shape)
		}
		if length > MaxBytes/size {
			return fmt.Errorf("shape %v is over the limit of 1 PiB", shape)
		}
		size *= max(length, 1)
	}
	return nil
}

// Count returns the number of elements in a shape.
func Count(shape []int64) int64 {
	count := int64(1)
	for _, length := range shape {
		count *= length
	}
	return count
}

type computed struct {
	dtype npy.DType
	shape []int64
	read  func(dst []byte, first int64) error
}

func (a *computed) DType() npy.DType                   { return a.dtype }
func (a *computed) Shape() []int64                     { return a.shape }
func (a *computed) Read(dst []byte, first int64) error { return a.read(dst, first) }

// New returns the array whose Read method is read.
func New(dtype npy.DType, shape []int64, read func(dst []byte, first int64) error) npy.Array {
	return &computed{dtype, shape, read}
}

// Of returns the array that holds values.
func Of[T Number](dtype npy.DType, shape []int64, values []T) npy.Array {
	return New(dtype, shape, func(dst []byte, first int64) error {
		copy(dst, Bytes(values)[first*int64(dtype.Size):])
		return nil
	})
}

// A Number is a Go type that shares its layout with a NumPy type.
type Number interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// As views data as numbers, without copying. shardfs builds only for
// little-endian machines that allow unaligned access.
func As[T Number](data []byte) []T {
	size := int(unsafe.Sizeof(T(0)))
	if len(data) < size {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), len(data)/size)
}

// Bytes views numbers as bytes, without copying.
func Bytes[T Number](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(T(0))))
}

// Slice reads count elements of a, whose type must have the layout of T.
func Slice[T Number](a npy.Array, first, count int64) ([]T, error) {
	values := make([]T, count)
	return values, a.Read(Bytes(values), first)
}

// Rows splits a read of dst, from flat index first of an array whose rows have
// width elements, and calls read with the part that falls in each row.
func Rows(dst []byte, first, width int64, elementSize int, read func(part []byte, row, column int64) error) error {
	for len(dst) > 0 {
		row, column := first/width, first%width
		count := min(width-column, int64(len(dst)/elementSize))
		size := count * int64(elementSize)
		if err := read(dst[:size], row, column); err != nil {
			return err
		}
		dst, first = dst[size:], first+count
	}
	return nil
}
