package array

import "unsafe"

// CopyStrided copies count runs of width bytes. They start dstStride bytes
// apart in dst, and srcStride bytes apart in src.
func CopyStrided(dst, src []byte, count, width, dstStride, srcStride int) {
	if count == 0 {
		return
	}
	dst, src = dst[:(count-1)*dstStride+width], src[:(count-1)*srcStride+width]
	switch width {
	case 1:
		copyValues[uint8](dst, src, count, dstStride, srcStride)
	case 2:
		copyValues[uint16](dst, src, count, dstStride, srcStride)
	case 4:
		copyValues[uint32](dst, src, count, dstStride, srcStride)
	case 8:
		copyValues[uint64](dst, src, count, dstStride, srcStride)
	default:
		for i := range count {
			copy(dst[i*dstStride:][:width], src[i*srcStride:])
		}
	}
}

// copyValues copies each run as one value of type T, which is faster than calling copy.
func copyValues[T Number](dst, src []byte, count, dstStride, srcStride int) {
	for i := range count {
		*(*T)(unsafe.Pointer(&dst[i*dstStride])) = *(*T)(unsafe.Pointer(&src[i*srcStride]))
	}
}

// Strides returns the strides of a C-order array of a shape. The last axis has the stride
// unit.
func Strides(shape []int64, unit int64) []int64 {
	strides := make([]int64, len(shape))
	for axis := len(shape) - 1; axis >= 0; axis-- {
		strides[axis] = unit
		unit *= shape[axis]
	}
	return strides
}
