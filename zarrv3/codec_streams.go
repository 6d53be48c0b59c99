package zarrv3

import "github.com/shardfs/shardfs/internal/codec"

// These compressors store their standard stream and nothing else.
func init() {
	for name, s := range map[string]stage{
		"gzip": {decode: codec.Gzip},
		"zlib": {decode: codec.Zlib},
		"bz2":  {decode: codec.Bzip2},
		"zstd": {decode: codec.Zstd, measure: codec.ZstdSize},
	} {
		registry[name] = func(b *builder, _ fields) error { return b.addCompressor(s) }
	}
}
