// Package simd holds the loops that the codecs spend their time in. Each has a
// portable form, and vector forms that give the same bits: NEON on arm64, and on
// amd64 AVX2 or AVX-512, which are chosen at run time.
package simd

import (
	"math"
	"unsafe"
)

// Unshuffle undoes a byte shuffle: src holds the first byte of every element,
// then the second, and so on. Bytes past the last whole element are copied.
func Unshuffle(dst, src []byte, elementSize int) {
	count := len(src) / elementSize
	unshuffleFrom(dst, src, elementSize, unshuffleVector(dst[:len(src)], src, elementSize))
	copy(dst[count*elementSize:], src[count*elementSize:])
}

func unshuffleFrom(dst, src []byte, elementSize, first int) {
	count := len(src) / elementSize
	for b := range elementSize {
		for i, value := range src[b*count+first : (b+1)*count] {
			dst[(first+i)*elementSize+b] = value
		}
	}
}

// BitUnshuffle undoes a bit shuffle: src holds the lowest bit of every element,
// then the next, and so on. Its length must be a multiple of 8*elementSize.
func BitUnshuffle(dst, src []byte, elementSize int) {
	bitUnshuffleFrom(dst, src, elementSize, bitUnshuffleVector(dst[:len(src)], src, elementSize))
}

// bitUnshuffleFrom starts at byte first of each bit plane.
func bitUnshuffleFrom(dst, src []byte, elementSize, first int) {
	plane := len(src) / elementSize / 8
	for b := range elementSize {
		planes := src[8*b*plane:]
		for i := first; i < plane; i++ {
			var square uint64
			for bit := range 8 {
				square |= uint64(planes[bit*plane+i]) << (8 * bit)
			}
			square = transposeBits(square)
			for k := range 8 {
				dst[(8*i+k)*elementSize+b] = byte(square >> (8 * k))
			}
		}
	}
}

// transposeBits transposes an 8×8 matrix of bits by swapping the off-diagonal
// corners of its 2×2, 4×4 and 8×8 squares.
func transposeBits(x uint64) uint64 {
	t := (x ^ x>>7) & 0x00aa00aa00aa00aa
	x ^= t ^ t<<7
	t = (x ^ x>>14) & 0x0000cccc0000cccc
	x ^= t ^ t<<14
	t = (x ^ x>>28) & 0x00000000f0f0f0f0
	return x ^ t ^ t<<28
}

// A Float is a type that integers are scaled into. The product is always computed in
// float64, and then rounded if the type is float32.
type Float interface{ float32 | float64 }

// Scale sets dst[i] to float64(src[i]) * factor.
func Scale[F Float](dst []F, src []int32, factor float64) {
	done := scaleVector(dst[:len(src)], src, factor)
	scalePortable(dst[done:], src[done:], factor)
}

func scalePortable[F Float](dst []F, src []int32, factor float64) {
	for i, value := range src {
		dst[i] = F(float64(value) * factor)
	}
}

// Tile is the side of the squares that [Mirror] works in: one cache line of float64.
const Tile = 8

// A Triangle is a rectangle within a triangular matrix that is stored row by row.
type Triangle struct {
	// Values starts at the rectangle's first element.
	Values []int32
	// Step is the distance in Values from the first row to the second. The distance shrinks by
	// one with each further row.
	Step          int
	Rows, Columns int
}

func (t Triangle) offset(row int) int { return row*t.Step - row*(row-1)/2 }

// Mirror sets dst[j*stride+i] to element (i, j) of t, times factor.
func Mirror[F Float](dst []F, stride int, t Triangle, factor float64) {
	if !mirrorVector(dst, stride, t, factor) {
		mirrorPortable(dst, stride, t, factor)
	}
}

func mirrorPortable[F Float](dst []F, stride int, t Triangle, factor float64) {
	for j := 0; j < t.Columns && t.Rows > 0; j++ {
		line, at := dst[j*stride:][:t.Rows], j
		for i := range line {
			line[i] = F(float64(t.Values[at]) * factor)
			at += t.Step - i
		}
	}
}

// Normalise sets values[i] to (values[i] - mean[i]) / divisor[i] * factor. A
// reciprocal would be faster, but would round differently.
func Normalise(values, mean, divisor []float32, factor float32) {
	done := normaliseVector(values, mean[:len(values)], divisor[:len(values)], factor)
	normalisePortable(values[done:], mean[done:], divisor[done:], factor)
}

func normalisePortable(values, mean, divisor []float32, factor float32) {
	mean, divisor = mean[:len(values)], divisor[:len(values)]
	for i, value := range values {
		values[i] = (value - mean[i]) / divisor[i] * factor
	}
}

// Prefetch starts to load a value into the processor's cache.
func Prefetch[T any](value *T) { prefetch(unsafe.Pointer(value)) }

// MaxFloat16 is the largest finite float16.
const MaxFloat16 = 65504

// Widen converts float16 to float32. A NaN becomes a quiet NaN with the same payload. Here
// and in WidenFinite, src may be the second half of dst's memory.
func Widen(dst []float32, src []uint16) {
	done := widenVector(dst[:len(src)], src)
	widenPortable(dst[done:], src[done:])
}

func widenPortable(dst []float32, src []uint16) {
	for i, half := range src {
		dst[i] = widen(half)
	}
}

// WidenFinite is Widen with NaN as 0 and the infinities as ±MaxFloat16.
func WidenFinite(dst []float32, src []uint16) {
	done := widenFiniteVector(dst[:len(src)], src)
	widenFinitePortable(dst[done:], src[done:])
}

func widenFinitePortable(dst []float32, src []uint16) {
	const infinity = 0x7c00
	for i, half := range src {
		switch magnitude := half & 0x7fff; {
		case magnitude > infinity:
			half = 0
		case magnitude == infinity:
			half--
		}
		dst[i] = widen(half)
	}
}

func widen(half uint16) float32 {
	sign := uint32(half&0x8000) << 16
	exponent, fraction := uint32(half>>10&0x1f), uint32(half&0x3ff)
	switch {
	case exponent == 0:
		return math.Float32frombits(sign | math.Float32bits(float32(fraction)*0x1p-24))
	case exponent < 0x1f:
		return math.Float32frombits(sign | (exponent+127-15)<<23 | fraction<<13)
	case fraction == 0:
		return math.Float32frombits(sign | 0x7f800000)
	default:
		return math.Float32frombits(sign | 0x7fc00000 | fraction<<13)
	}
}
