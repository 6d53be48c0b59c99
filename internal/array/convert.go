package array

import (
	"fmt"

	"github.com/shardfs/shardfs/internal/cache"
	"github.com/shardfs/shardfs/internal/simd"
	"github.com/shardfs/shardfs/npy"
)

// ReadAs fills dst from flat index first of an array of real numbers or bools,
// converting as NumPy's astype does. It borrows scratch from c.
func ReadAs[T int64 | float32 | float64](c *cache.Cache, a npy.Array, dst []T, first int64) error {
	dtype := a.DType()
	singles, toSingles := any(dst).([]float32)
	switch {
	case toSingles && dtype == Float32:
		return a.Read(Bytes(dst), first)
	case toSingles && dtype == Float16:
		return readHalves(a, singles, first)
	}
	scratch, err := c.Scratch(len(dst) * max(dtype.Size, Float32.Size))
	if err != nil {
		return err
	}
	defer scratch.Release()
	data := scratch.Bytes()
	if dtype == Float16 {
		dtype, err = Float32, readHalves(a, As[float32](data), first)
	} else {
		err = a.Read(data[:len(dst)*dtype.Size], first)
	}
	if err != nil {
		return err
	}
	return convertFrom(dst, data, dtype)
}

// readHalves reads float16 into the second half of dst, and widens it in place.
func readHalves(a npy.Array, dst []float32, first int64) error {
	halves := Bytes(dst)[2*len(dst):]
	err := a.Read(halves, first)
	simd.Widen(dst, As[uint16](halves))
	return err
}

func convertFrom[T Number](dst []T, data []byte, dtype npy.DType) error {
	switch dtype {
	case Int8:
		Convert(dst, As[int8](data))
	case Int16:
		Convert(dst, As[int16](data))
	case Int32:
		Convert(dst, As[int32](data))
	case Int64:
		Convert(dst, As[int64](data))
	case Bool, npy.DType{Kind: npy.Uint, Size: 1}:
		Convert(dst, data)
	case npy.DType{Kind: npy.Uint, Size: 2}:
		Convert(dst, As[uint16](data))
	case npy.DType{Kind: npy.Uint, Size: 4}:
		Convert(dst, As[uint32](data))
	case Uint64:
		Convert(dst, As[uint64](data))
	case Float32:
		Convert(dst, As[float32](data))
	case Float64:
		Convert(dst, As[float64](data))
	default:
		return fmt.Errorf("%s is not a type of real numbers", dtype)
	}
	return nil
}

// Convert fills dst from the start of src.
func Convert[T, S Number](dst []T, src []S) {
	for i, value := range src[:len(dst)] {
		dst[i] = T(value)
	}
}
