package zarr

import (
	"math"

	"github.com/shardfs/shardfs/npy"
)

// The quantize codec rounds and then changes the type. Only the latter can be undone, so
// it decodes like astype.
func init() {
	registry["astype"] = func(b *builder, config fields) error {
		return addCast(b, fields{"dtype": config["decode_dtype"], "astype": config["encode_dtype"]})
	}
	registry["quantize"] = addCast
}

func addCast(b *builder, config fields) error { return b.addFilter(config, cast) }

// cast is NumPy's astype. It returns nil if there is nothing to change.
func cast(decoded, encoded number) func(dst, src []byte, count int) {
	if decoded == encoded {
		return nil
	}
	return func(dst, src []byte, count int) {
		for i := range count {
			castElement(decoded, encoded, dst, src, i)
		}
	}
}

func castElement(to, from number, dst, src []byte, i int) {
	switch {
	case from.Kind != npy.Float && to.Kind != npy.Float:
		to.setBits(dst, i, from.bits(src, i))
	// Going through a float64 would round a large integer twice.
	case from.Kind == npy.Int && to.Size == 4:
		to.setBits(dst, i, uint64(math.Float32bits(float32(int64(from.bits(src, i))))))
	case from.Kind == npy.Uint && to.Size == 4:
		to.setBits(dst, i, uint64(math.Float32bits(float32(from.bits(src, i)))))
	default:
		to.setFloat(dst, i, from.float(src, i))
	}
}
