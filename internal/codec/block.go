package codec

import (
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"
)

// LZ4 decodes one raw LZ4 block, without frame or size prefix.
func LZ4(dst, src []byte) (int, error) {
	n, err := lz4.UncompressBlock(src, slices.Clip(dst))
	return named("lz4", n, err)
}

// Snappy decodes one raw Snappy block.
func Snappy(dst, src []byte) (int, error) {
	n, err := s2.DecodedLen(src)
	if err == nil && n > len(dst) {
		err = ErrTooLong
	}
	if err == nil {
		_, err = s2.Decode(dst[:n:n], src)
	}
	return named("snappy", n, err)
}
