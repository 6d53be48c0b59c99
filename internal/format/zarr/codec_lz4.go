package zarr

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/shardfs/shardfs/internal/codec"
)

// numcodecs stores the decoded size in four bytes, and then one LZ4 block.
func init() {
	registry["lz4"] = func(b *builder, _ fields) error {
		return b.addCompressor(stage{decode: decodeLZ4, declaredSize: lz4Size, ratio: codec.LZ4Ratio})
	}
}

const lz4HeaderSize = 4

func lz4Size(src []byte) uint64 {
	if len(src) < lz4HeaderSize {
		return 0
	}
	return uint64(binary.LittleEndian.Uint32(src))
}

func decodeLZ4(dst, src []byte) (int, error) {
	size := int(lz4Size(src))
	switch {
	case size == 0:
		return 0, errors.New("lz4 data does not start with its size")
	case size > len(dst):
		return 0, fmt.Errorf("lz4 data %w", codec.ErrTooLong)
	case len(src) >= 2*lz4HeaderSize && lz4Size(src[lz4HeaderSize:]) == 0: // no LZ4 block starts with four zeros
		return 0, errors.New("lz4 data has its size in 8 bytes, as ExZarr writes it, where Zarr has 4")
	}
	return size, codec.Exact(codec.LZ4, dst[:size], src[lz4HeaderSize:])
}
