package zarr

import (
	"encoding/binary"
	"fmt"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/codec"
	"github.com/shardfs/shardfs/npy"
)

func init() {
	registry["vlen-utf8"] = func(b *builder, _ fields) error { return addVlen(b, textReference, "text") }
	registry["vlen-bytes"] = func(b *builder, _ fields) error { return addVlen(b, bytesReference, "bytes") }
}

func addVlen(b *builder, reference npy.DType, what string) error {
	if b.dtype != reference {
		return fmt.Errorf("the array's type is not variable-length %s", what)
	}
	if err := b.serialise(); err != nil {
		return err
	}
	count := int(array.Count(b.shape))
	tableSize := count * reference.Size
	b.add(stage{
		declaredSize: func(src []byte) uint64 { return uint64(min(tableSize, 2*len(src)) + len(src)) },
		decode: func(dst, src []byte) (int, error) {
			if len(src) < lengthSize*(1+count) || int(binary.LittleEndian.Uint32(src)) != count {
				return 0, fmt.Errorf("does not hold %d strings", count)
			}
			if tableSize+len(src) > len(dst) {
				return 0, codec.ErrTooLong
			}
			return tableSize + copy(dst[tableSize:], src), indexStrings(array.As[uint32](dst[:tableSize]), src, reference == textReference)
		},
	}, b.size)
	return nil
}

// A chunk starts with the number of its strings, followed by the length and the bytes of
// each. lengthSize is the size of those numbers.
const lengthSize = 4

// indexStrings fills bounds with the start and the end of each string of a chunk.
func indexStrings(bounds []uint32, chunk []byte, isText bool) error {
	end := lengthSize
	for i := range len(bounds) / 2 {
		start := end + lengthSize
		if start <= len(chunk) {
			end = start + int(binary.LittleEndian.Uint32(chunk[end:]))
		}
		if start > len(chunk) || end > len(chunk) {
			return fmt.Errorf("string %d is cut off", i)
		}
		if isText && !utf8.Valid(chunk[start:end]) {
			return fmt.Errorf("string %d is not UTF-8", i)
		}
		bounds[2*i], bounds[2*i+1] = uint32(start), uint32(end)
	}
	return nil
}
