package zarrv3

import (
	"math"

	"github.com/shardfs/shardfs/npy"
)

// Quantize rounds before it changes the type, so only that change can be undone.
func init() {
	registry["astype"] = func(b *builder, config fields) error {
		return addCast(b, fields{"dtype": config["decode_dtype"], "astype": config["encode_dtype"]})
	}
	registry["quantize"] = addCast
}

func addCast(b *builder, config fields) error {
	return b.addFilter(config, func(decoded, encoded number) func(dst, src []byte, count int) {
		if !b.serialised { // only the codec that makes bytes gives them an order
			decoded.bigEndian, encoded.bigEndian = false, false
		}
		return cast(decoded, encoded)
	})
}

// cast is NumPy's astype. It returns nil if there is nothing to change.
func cast(decoded, encoded number) func(dst, src []byte, count int) {
	if decoded == encoded {
		return nil
	}
	return func(dst, src []byte, count int) {
		for i := range count {
			switch {
			case encoded.Kind != npy.Float && decoded.Kind != npy.Float:
				decoded.setBits(dst, i, encoded.bits(src, i))
			// By way of a float64, a large integer would be rounded twice.
			case encoded.Kind == npy.Int && decoded.Size == 4:
				decoded.setBits(dst, i, uint64(math.Float32bits(float32(int64(encoded.bits(src, i))))))
			case encoded.Kind == npy.Uint && decoded.Size == 4:
				decoded.setBits(dst, i, uint64(math.Float32bits(float32(encoded.bits(src, i)))))
			default:
				decoded.setFloat(dst, i, encoded.float(src, i))
			}
		}
	}
}
