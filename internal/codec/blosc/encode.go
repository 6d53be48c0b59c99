package blosc

import (
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/shardfs/shardfs/internal/base/simd"
)

// A Shuffle is the way that a block is rearranged before it is compressed.
type Shuffle byte

// The shuffles group the n-th bytes, or the n-th bits, of all elements together.
const (
	ByteShuffle Shuffle = flagShuffle
	BitShuffle  Shuffle = flagBitShuffle
)

// EncodedBlockSize is the decoded size of the blocks that an [Encoder] makes. A
// block and its shuffled copy fit a core's cache, and larger ones compress no better.
const EncodedBlockSize = 256 << 10

const (
	zstdCompressor    = 4
	zstdFormatVersion = 1
)

// An Encoder makes frames that are compressed with Zstandard. It is not safe
// for concurrent use.
type Encoder struct {
	zstd     *zstd.Encoder
	shuffled []byte
}

// NewEncoder returns an encoder.
func NewEncoder() *Encoder {
	// Shuffled numbers have few long matches, so on Fock matrices the higher
	// levels take up to 15 times as long and give no smaller output.
	z, _ := zstd.NewWriter(nil, // fails only for options out of range
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true),
		zstd.WithWindowSize(EncodedBlockSize), zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(1))
	return &Encoder{zstd: z, shuffled: make([]byte, EncodedBlockSize)}
}

// Encode returns the frame of src, in the memory of buf if it fits. The
// elements of src have typeSize bytes, which is a power of two, and src has
// between one element and 1 GiB.
//
// cuts are the ascending offsets within the frame at which the reads of
// [ReadFrame] and of a block start or end. There are none if src would not
// shrink: then the frame is [Frame.Plain], and can be read at any offset.
func (e *Encoder) Encode(buf, src []byte, typeSize int, shuffle Shuffle) (frame []byte, cuts []int) {
	f := Frame{Size: len(src), BlockSize: min(len(src), EncodedBlockSize), typeSize: typeSize}
	f.flags = byte(shuffle) | flagUnsplit | zstdCompressor<<compressorBit
	frame = slices.Grow(buf[:0], f.headSize())[:f.headSize()]
	for block := range slices.Chunk(src, f.BlockSize) {
		binary.LittleEndian.PutUint32(frame[HeaderSize+4*len(cuts):], uint32(len(frame)))
		cuts = append(cuts, len(frame))
		frame = e.appendBlock(frame, e.shuffle(block, typeSize, shuffle))
	}
	head := int(firstRead(int64(len(src))))
	if len(frame) >= HeaderSize+len(src) {
		f.flags |= flagPlain
		frame, cuts = append(frame[:HeaderSize], src...), nil
	} else if i, found := slices.BinarySearch(cuts, head); !found && head < len(frame) {
		cuts = slices.Insert(cuts, i, head)
	}
	copy(frame, []byte{formatVersion, zstdFormatVersion, f.flags, byte(typeSize)})
	for i, size := range []int{f.Size, f.BlockSize, len(frame)} {
		binary.LittleEndian.PutUint32(frame[4+4*i:], uint32(size))
	}
	return frame, cuts
}

// shuffle returns a block shuffled, or unchanged where [Frame.unshuffler] expects that.
func (e *Encoder) shuffle(block []byte, typeSize int, shuffle Shuffle) []byte {
	switch {
	case shuffle == ByteShuffle && typeSize > 1:
		simd.Shuffle(e.shuffled, block, typeSize)
	case shuffle == BitShuffle && len(block)/typeSize%8 == 0:
		simd.BitShuffle(e.shuffled, block, typeSize)
	default:
		return block
	}
	return e.shuffled[:len(block)]
}

// appendBlock appends a block as one stream, after its length.
func (e *Encoder) appendBlock(frame, block []byte) []byte {
	start := len(frame) + 4
	frame = e.zstd.EncodeAll(block, append(frame, 0, 0, 0, 0))
	if len(frame)-start >= len(block) { // store it uncompressed, which a decoder tells by the length
		frame = append(frame[:start], block...)
	}
	binary.LittleEndian.PutUint32(frame[start-4:], uint32(len(frame)-start))
	return frame
}
