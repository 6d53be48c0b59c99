package simd

// A Gather picks floats from a row and changes the signs of some. It
// works on their bits.
type Gather struct {
	from  []int32
	signs []int8 // −1 where the sign changes, and otherwise 0
}

// NewGather returns the Gather in which element i is element from[i] of a row,
// times −1 where negated[i] is set. Rows have len(from) elements.
func NewGather(from []int32, negated []bool) Gather {
	g := Gather{make([]int32, len(from)), make([]int8, len(from))}
	for i, index := range from {
		_ = from[index] // the assembly checks no bounds
		g.from[i] = index
		if negated[i] {
			g.signs[i] = -1
		}
	}
	return g
}

// Bits is a type that holds the bits of a float.
type Bits interface{ uint32 | uint64 }

// GatherRow applies g to row, and fills dst with the result from element first on. If negate
// is set, it also flips the sign of every element.
func GatherRow[B Bits](g Gather, dst, row []B, first int, negate bool) {
	signBit, flip := ^(^B(0) >> 1), B(0)
	if negate {
		flip = signBit
	}
	row, from, signs := row[:len(g.from)], g.from[first:][:len(dst)], g.signs[first:][:len(dst)]
	for i := gatherVector(dst, row, from, signs, flip); i < len(dst); i++ {
		dst[i] = row[from[i]] ^ B(signs[i])&signBit ^ flip
	}
}
