package array

import (
	"fmt"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/simd"
	"github.com/shardfs/shardfs/npy"
)

// IsReal reports whether a type is of real numbers or of bools.
func IsReal(t npy.DType) bool {
	return t.Kind == npy.Bool || t.Kind == npy.Int || t.Kind == npy.Uint || t.Kind == npy.Float
}

// Convert returns a copy of data, whose type must be real, as numbers of type T.
func Convert[T Number](data []byte, dtype npy.DType) []T {
	values := make([]T, len(data)/dtype.Size)
	ConvertInto(values, data, dtype)
	return values
}

// Values reads all of an array whose type is real, as numbers of type T.
func Values[T Number](a npy.Array) ([]T, error) {
	if err := checkReal(a.DType()); err != nil {
		return nil, err
	}
	data := make([]byte, Count(a.Shape())*int64(a.DType().Size))
	if err := a.Read(data, 0); err != nil {
		return nil, err
	}
	return Convert[T](data, a.DType()), nil
}

func checkReal(t npy.DType) error {
	if !IsReal(t) {
		return fmt.Errorf("%s is not a type of real numbers", t)
	}
	return nil
}

// ReadAs fills dst from flat index first of an array whose type is real,
// converting as NumPy's astype does. It borrows scratch from c.
func ReadAs[T int32 | int64 | float32 | float64](c *cache.Cache, a npy.Array, dst []T, first int64) error {
	dtype := a.DType()
	singles, toSingles := any(dst).([]float32)
	switch {
	case dtype == typeOf[T]():
		return a.Read(Bytes(dst), first)
	case toSingles && dtype == Float16: // read into the second half of dst, and widen in place
		halves := Bytes(dst)[2*len(dst):]
		err := a.Read(halves, first)
		simd.Widen(singles, As[uint16](halves))
		return err
	}
	if err := checkReal(dtype); err != nil {
		return err
	}
	scratch, err := c.Scratch(len(dst) * dtype.Size)
	if err != nil {
		return err
	}
	defer scratch.Release()
	if err := a.Read(scratch.Bytes(), first); err != nil {
		return err
	}
	ConvertInto(dst, scratch.Bytes(), dtype)
	return nil
}

func typeOf[T int32 | int64 | float32 | float64]() npy.DType {
	switch any(T(0)).(type) {
	case int32:
		return Int32
	case int64:
		return Int64
	case float32:
		return Float32
	default:
		return Float64
	}
}

// ConvertInto is like [Convert], but converts len(dst) values into dst.
func ConvertInto[T Number](dst []T, data []byte, dtype npy.DType) {
	switch dtype {
	case Int8:
		Cast(dst, As[int8](data))
	case Int16:
		Cast(dst, As[int16](data))
	case Int32:
		Cast(dst, As[int32](data))
	case Int64:
		Cast(dst, As[int64](data))
	case Bool, npy.DType{Kind: npy.Uint, Size: 1}:
		Cast(dst, data)
	case npy.DType{Kind: npy.Uint, Size: 2}:
		Cast(dst, As[uint16](data))
	case npy.DType{Kind: npy.Uint, Size: 4}:
		Cast(dst, As[uint32](data))
	case Uint64:
		Cast(dst, As[uint64](data))
	case Float16:
		if singles, ok := any(dst).([]float32); ok {
			simd.Widen(singles, As[uint16](data)[:len(dst)])
			return
		}
		singles := make([]float32, len(dst))
		simd.Widen(singles, As[uint16](data)[:len(dst)])
		Cast(dst, singles)
	case Float32:
		Cast(dst, As[float32](data))
	case Float64:
		Cast(dst, As[float64](data))
	default:
		panic(checkReal(dtype))
	}
}

// Cast converts the first len(dst) values of src into dst.
func Cast[T, S Number](dst []T, src []S) {
	for i, value := range src[:len(dst)] {
		dst[i] = T(value)
	}
}
