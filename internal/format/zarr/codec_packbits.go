package zarr

import (
	"fmt"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

func init() {
	registry["numcodecs.packbits"] = addPackBits
	registry["packbits"] = func(b *builder, config fields) error {
		if !b.serialised { // format 3 has another codec of this name, which takes elements
			return fmt.Errorf("is %w, unlike numcodecs.packbits", errUnsupported)
		}
		return addPackBits(b, config)
	}
}

// addPackBits adds numcodecs' PackBits. Its first byte is the number of padding bits at
// the end. Then come eight bools to a byte, the first in the highest bit.
func addPackBits(b *builder, _ fields) error {
	if !b.size.exact || !b.serialised && b.dtype != array.Bool {
		return fmt.Errorf("its input is not made of %q", array.Bool)
	}
	count := int(b.size.bytes)
	packedSize := int64(1 + (count+7)/8)
	b.add(stage{decode: func(dst, src []byte) (int, error) {
		if padding := -count & 7; int(src[0]) != padding {
			return 0, fmt.Errorf("packed bits have %d bits of padding where %d are expected", src[0], padding)
		}
		for i := range dst[:count] {
			dst[i] = src[1+i/8] >> (7 - i%8) & 1
		}
		return count, nil
	}}, exactly(packedSize))
	b.shape, b.order, b.dtype = []int64{packedSize}, inOrder(1), npy.DType{Kind: npy.Uint, Size: 1}
	return nil
}
