package zarrv3

import "github.com/shardfs/shardfs/internal/base/simd"

func init() { registry["shuffle"] = addShuffle }

func addShuffle(b *builder, config fields) error {
	width := b.dtype.Size
	if err := config.optional("elementsize", &width); err != nil || width <= 1 {
		return err
	}
	decode := sameSize(func(dst, src []byte) { simd.Unshuffle(dst, src, min(width, len(src)+1)) })
	return b.addBytes(stage{decode: decode, measure: length}, b.size)
}
