package blosc

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/simd"
	"github.com/shardfs/shardfs/internal/codec"
)

// Decoder returns the decoder of whole frames. It borrows scratch from c.
func Decoder(c *cache.Cache) codec.Func {
	return func(dst, src []byte) (int, error) {
		f, err := parseHeader(src, int64(len(src)))
		switch {
		case err != nil:
			return 0, err
		case f.Size > len(dst):
			return 0, fmt.Errorf("blosc frame %w", codec.ErrTooLong)
		case f.Plain():
			return copy(dst, src[HeaderSize:f.stored]), nil
		}
		err = f.parseStarts(src)
		for i := 0; i < f.Blocks() && err == nil; i++ {
			offset, size := f.Extent(i)
			err = f.DecodeBlock(dst[i*f.BlockSize:], src[offset:offset+size], i, c)
		}
		return f.Size, err
	}
}

// DecodeBlock decodes block i, whose [Frame.Extent] is src, into the start of
// dst. It borrows scratch from c.
func (f *Frame) DecodeBlock(dst, src []byte, i int, c *cache.Cache) error {
	size := min(f.BlockSize, f.Size-i*f.BlockSize)
	shuffled := dst[:size]
	unshuffle := f.unshuffler(size)
	if unshuffle != nil {
		scratch, err := c.Scratch(size + codec.Slack)
		if err != nil {
			return err
		}
		defer scratch.Release()
		shuffled = scratch.Bytes()
	}
	if err := f.decompress(shuffled, src, size); err != nil {
		return fmt.Errorf("blosc block %d: %w", i, err)
	}
	if unshuffle != nil {
		whole := size - size%f.typeSize
		unshuffle(dst[:whole], shuffled[:whole], f.typeSize)
		copy(dst[whole:], shuffled[whole:size])
	}
	return nil
}

// unshuffler returns what undoes the shuffle of a block of size bytes, or nil.
func (f *Frame) unshuffler(size int) func(dst, src []byte, typeSize int) {
	switch {
	case f.flags&flagShuffle != 0 && f.typeSize > 1:
		return simd.Unshuffle
	case f.flags&flagBitShuffle != 0 && size/f.typeSize%8 == 0: // Blosc bit-shuffles only multiples of 8 elements
		return simd.BitUnshuffle
	default:
		return nil
	}
}

// streams returns how many streams a block of size bytes was split into. Old frames have
// no flagUnsplit, so the other conditions repeat Blosc's rule for splitting.
func (f *Frame) streams(size int) int {
	const maxStreams, minStreamSize = 16, 128
	if f.flags&flagUnsplit != 0 || size < f.BlockSize || f.typeSize > maxStreams || size/f.typeSize < minStreamSize {
		return 1
	}
	return f.typeSize
}

var errStream = errors.New("its streams do not fit it")

// decompress decodes the streams in src to the first size bytes of dst.
func (f *Frame) decompress(dst, src []byte, size int) error {
	streams := f.streams(size)
	if size%streams != 0 {
		return errStream
	}
	size /= streams
	for range streams {
		if len(src) < 4 {
			return errStream
		}
		end := 4 + int(binary.LittleEndian.Uint32(src))
		if end > len(src) {
			return errStream
		}
		if stream := src[4:end]; len(stream) == size { // stored as it is, because it did not compress
			copy(dst, stream)
		} else if n, err := compressors[f.flags>>compressorBit].decode(dst, stream); err != nil {
			return err
		} else if n != size {
			return codec.WrongSize(int64(n), int64(size))
		}
		dst, src = dst[size:], src[end:]
	}
	return nil
}
