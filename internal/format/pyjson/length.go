package pyjson

import (
	"math"
	"math/bits"
)

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19}

// FloatLength returns how many bytes [AppendFloat] appends. For floats of the
// usual sizes it takes a fraction of the time, as it need not find their digits.
func FloatLength(f float64) int {
	// The magnitude is mantissa / 2^shift.
	const fractionBits, bias = 52, 1023
	raw := math.Float64bits(f)
	fraction, shift := raw&(1<<fractionBits-1), bias+fractionBits-int(raw>>fractionBits&0x7ff)
	// Take the slow path for very large and very small floats, and for a power of two,
	// whose two neighbours are not equally far away.
	if fraction == 0 || shift < 20 || shift > 62 {
		var room [32]byte
		return len(AppendFloat(room[:0], f))
	}
	mantissa := fraction | 1<<fractionBits

	// Any decimal between the midpoints to f's two neighbours reads back as f. With this
	// many places such a decimal exists, and neither midpoint is exactly representable.
	places := shift*1233>>12 + 1 // 1233/4096 is log10(2)
	scaled := func(halves uint64) uint64 {
		high, low := bits.Mul64(halves, powersOfTen[places])
		return high<<(63-shift) | low>>(shift+1)
	}
	below, above := scaled(2*mantissa-1), scaled(2*mantissa+1)
	for ; places > 1 && below/10 < above/10; places-- {
		below, above = below/10, above/10
	}
	whole := 1
	for mantissa>>shift >= powersOfTen[whole] {
		whole++
	}
	return int(raw>>63) + whole + len(".") + places
}
