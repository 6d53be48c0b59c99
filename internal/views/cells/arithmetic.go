package cells

import "math"

// A float is a type in which NumPy would compute with counts.
type float interface{ float32 | float64 }

func isFinite[T float](x T) bool { return !math.IsNaN(float64(x)) && !math.IsInf(float64(x), 0) }

// logExpression is log1p of a count that is scaled to the library size.
func logExpression[T float](count, scale T) T { return T(math.Log1p(float64(count * scale))) }

// pairwiseSum adds in the order of NumPy's sum, and so rounds as it does: by
// halves down to 128 values, and those in eight interleaved sums.
func pairwiseSum[T float](values []T) T {
	const lanes, leaf = 8, 128
	if len(values) > leaf {
		half := len(values) / 2 / lanes * lanes
		return pairwiseSum(values[:half]) + pairwiseSum(values[half:])
	}
	var a, b, c, d, e, f, g, h T
	for ; len(values) >= lanes; values = values[lanes:] {
		a, b, c, d = a+values[0], b+values[1], c+values[2], d+values[3]
		e, f, g, h = e+values[4], f+values[5], g+values[6], h+values[7]
	}
	sum := ((a + b) + (c + d)) + ((e + f) + (g + h))
	for _, value := range values {
		sum += value
	}
	return sum
}
