package zarr

import "github.com/shardfs/shardfs/internal/codec"

// These compressors store their standard stream and nothing else.
func init() {
	for name, s := range map[string]stage{
		"gzip": {decode: codec.Gzip, ratio: codec.DeflateRatio},
		"zlib": {decode: codec.Zlib, ratio: codec.DeflateRatio},
		"bz2":  {decode: codec.Bzip2, ratio: codec.Bzip2Ratio},
		"zstd": {decode: codec.Zstd, declaredSize: codec.ZstdSize, ratio: codec.ZstdRatio},
	} {
		registry[name] = func(b *builder, _ fields) error { return b.addCompressor(s) }
	}
}
