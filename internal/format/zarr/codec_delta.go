package zarr

import (
	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

func init() {
	registry["delta"] = func(b *builder, config fields) error { return b.addFilter(config, runningSum) }
}

// runningSum is np.cumsum, which adds in the common type of its input and output.
func runningSum(decoded, encoded number) func(dst, src []byte, count int) {
	precision := commonFloatSize(decoded.DType, encoded.DType)
	if precision == 0 {
		return func(dst, src []byte, count int) {
			var sum uint64
			for i := range count {
				sum += encoded.bits(src, i)
				decoded.setBits(dst, i, sum)
			}
		}
	}
	return func(dst, src []byte, count int) {
		var sum float64
		for i := range count {
			step := encoded.float(src, i)
			if i == 0 {
				sum = step // adding it to 0 would lose the sign of -0
			} else {
				sum = array.Round(sum+step, precision)
			}
			decoded.setFloat(dst, i, sum)
		}
	}
}

// commonFloatSize returns the size of the float that NumPy promotes two types
// to, or 0 if it promotes them to an integer.
func commonFloatSize(a, b npy.DType) int {
	if a.Kind != npy.Float && b.Kind != npy.Float {
		unsigned := npy.DType{Kind: npy.Uint, Size: 8}
		if a.Kind != b.Kind && (a == unsigned || b == unsigned) {
			return 8
		}
		return 0
	}
	holding := func(t npy.DType) int {
		if t.Kind == npy.Float {
			return t.Size
		}
		return min(2*t.Size, 8)
	}
	return max(holding(a), holding(b))
}
