package codec

import (
	"bytes"
	"errors"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

// Slack is spare room to add to the dst of [Zstd]. With it, the decoder can use
// its fast copies, which may write past their end, for the whole output.
const Slack = 64

// maxWindow is the most that libzstd accepts unless it is told otherwise.
const maxWindow = 128 << 20

// zstdDecoders hands out the decoder that was used last, whose tables are still
// in the CPU's cache. A sync.Pool would keep one for each of Go's processors,
// and drop them at each garbage collection.
var zstdDecoders = parallel.Stack[*zstd.Decoder]{Limit: 2 * parallel.Cores, New: func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, // fails only for options out of range
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false), zstd.WithDecodeAllCapLimit(true),
		zstd.WithDecoderMaxWindow(1<<31)) // dst serves as the window, so a large one takes no memory
	return d
}}

// Zstd decodes one or more Zstandard frames and checks any checksums.
func Zstd(dst, src []byte) (int, error) {
	d := zstdDecoders.Get()
	defer zstdDecoders.Put(d)
	out, err := d.DecodeAll(src, slices.Clip(dst)[:0])
	switch {
	case errors.Is(err, zstd.ErrDecoderSizeExceeded), len(out) > len(dst):
		err = ErrTooLong
	case err != nil && ZstdSize(src) == 0:
		// Without a declared size, DecodeAll reports a full dst as damage.
		return streamZstd(dst, src)
	}
	return named("zstd", len(out), err)
}

// ZstdSize returns the decoded size that the first frame declares, or 0.
func ZstdSize(src []byte) uint64 {
	var header zstd.Header
	if header.Decode(src) != nil {
		return 0
	}
	return header.FrameContentSize
}

func streamZstd(dst, src []byte) (int, error) {
	d, err := zstd.NewReader(bytes.NewReader(src), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxWindow))
	if err != nil {
		return named("zstd", 0, err)
	}
	defer d.Close()
	n, err := drain(dst, d)
	return named("zstd", n, err)
}
