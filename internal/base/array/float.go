package array

import (
	"math"

	"github.com/shardfs/shardfs/internal/base/simd"
)

// NaN returns the NaN that NumPy writes, whose bits differ from those of [math.NaN].
func NaN() float64 { return math.Float64frombits(0x7ff8 << 48) }

// FloatValue returns the float of size bytes that has the given bits.
func FloatValue(bits uint64, size int) float64 {
	switch size {
	case 2:
		var wide [1]float32
		simd.Widen(wide[:], []uint16{uint16(bits)})
		return float64(wide[0])
	case 4:
		return float64(math.Float32frombits(uint32(bits)))
	default:
		return math.Float64frombits(bits)
	}
}

// FloatBits returns the bits of the nearest float of size bytes.
func FloatBits(f float64, size int) uint64 {
	switch size {
	case 2:
		return halfBits(f)
	case 4:
		return uint64(math.Float32bits(float32(f)))
	default:
		return math.Float64bits(f)
	}
}

// Round rounds f to the nearest float of size bytes. Doing one arithmetic operation in
// float64 and rounding it gives the same result as doing it in the narrower type.
func Round(f float64, size int) float64 { return FloatValue(FloatBits(f, size), size) }

// halfBits returns the bits of the float16 that is nearest to f.
func halfBits(f float64) uint64 {
	const fractionBits, minExponent, infinity, quiet = 10, -14, 0x7c00, 0x200
	sign, magnitude := math.Float64bits(f)>>48&0x8000, math.Abs(f)
	switch {
	case math.IsNaN(f):
		return sign | infinity | quiet | math.Float64bits(f)>>(52-fractionBits)&(1<<fractionBits-1)
	case magnitude >= 1<<16:
		return sign | infinity
	}
	// The leading 1 of a normal number, or a carry, adds itself to the exponent.
	exponent := max(math.Ilogb(magnitude), minExponent)
	steps := math.RoundToEven(math.Ldexp(magnitude, fractionBits-exponent))
	return sign | (uint64(exponent-minExponent)<<fractionBits + uint64(steps))
}
