package hdf5

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/simd"
	"github.com/shardfs/shardfs/internal/codec"
)

// The LZ4 and Bitshuffle plugins frame a compressed chunk in the same way. It starts
// with its decoded size (8 bytes) and the decoded size of a block (4 bytes). Each block
// starts with its stored size (4 bytes). All are big-endian.
const frameHeaderSize, blockHeaderSize = 12, 4

var errBlocks = errors.New("its compressed blocks do not fit it")

// parseFrame returns the part of dst that a chunk decodes to, and its stored blocks.
func parseFrame(dst, src []byte) (decoded []byte, blockSize int, blocks []byte, err error) {
	if len(src) < frameHeaderSize {
		return nil, 0, nil, errBlocks
	}
	size := binary.BigEndian.Uint64(src)
	if size > uint64(len(dst)) {
		return nil, 0, nil, codec.ErrTooLong
	}
	return dst[:size], int(binary.BigEndian.Uint32(src[8:])), src[frameHeaderSize:], nil
}

func cutBlock(blocks []byte) (block, rest []byte, err error) {
	if len(blocks) < blockHeaderSize {
		return nil, nil, errBlocks
	}
	end := blockHeaderSize + int(binary.BigEndian.Uint32(blocks))
	if end > len(blocks) {
		return nil, nil, errBlocks
	}
	return blocks[blockHeaderSize:end], blocks[end:], nil
}

func newLZ4(p parameters) filter {
	const defaultBlockSize = 1 << 30
	return filter{undo: decodeLZ4, ratio: codec.LZ4Ratio, overhead: blockHeaderSize / float64(cmp.Or(p.at(0), defaultBlockSize))}
}

func decodeLZ4(dst, src []byte) (int, error) {
	dst, blockSize, src, err := parseFrame(dst, src)
	if err != nil {
		return 0, err
	}
	for rest := dst; len(rest) > 0; {
		var block []byte
		block, src, err = cutBlock(src)
		if err != nil || blockSize == 0 {
			return 0, errBlocks
		}
		size := min(blockSize, len(rest))
		if len(block) == size { // stored as it is, because it did not shrink
			copy(rest, block)
		} else if err := codec.Exact(codec.LZ4, rest[:size], block); err != nil {
			return 0, err
		}
		rest = rest[size:]
	}
	return len(dst), nil
}

// A bitshuffle transposes the bits of each block of elements, and may then compress
// it. A block has a multiple of 8 elements, so the last few are stored as they are.
type bitshuffle struct {
	elementSize int
	blockLength int        // in elements, or 0 for the default
	decompress  codec.Func // nil if blocks are only transposed
	cache       *cache.Cache
}

func newBitshuffle(p parameters, c *cache.Cache) filter {
	const (
		noCompression, withLZ4, withZstd = 0, 2, 3
		// maxBlockOverhead has room for the headers of a Zstandard frame.
		maxBlockOverhead = 32
	)
	b, f := bitshuffle{elementSize: p.at(2), blockLength: p.at(3), cache: c}, filter{ratio: 1}
	switch compression := p.at(4); compression {
	case noCompression:
	case withLZ4:
		b.decompress, f.ratio = codec.LZ4, codec.LZ4Ratio
	case withZstd:
		b.decompress, f.ratio = codec.Zstd, codec.ZstdRatio
	default:
		return filter{unsupported: unsupportedf("the bitshuffle filter with compression %d", compression)}
	}
	f.undo = b.decode
	if b.decompress != nil && b.blockLength > 0 {
		f.overhead = maxBlockOverhead / float64(b.blockLength) / float64(max(b.elementSize, 1))
	}
	return f
}

func (b bitshuffle) decode(dst, src []byte) (_ int, err error) {
	switch {
	case b.elementSize == 0:
		return 0, errors.New("bitshuffle filter has no element size")
	case b.decompress != nil:
		var blockSize int
		if dst, blockSize, src, err = parseFrame(dst, src); err != nil {
			return 0, err
		}
		b.blockLength = blockSize / b.elementSize
	case len(src) > len(dst):
		return 0, codec.ErrTooLong
	default:
		dst = dst[:len(src)]
	}
	const targetBlockSize, minBlockLength = 8192, 128 // the plugin promises never to change them
	length := cmp.Or(b.blockLength, max(targetBlockSize/b.elementSize&^7, minBlockLength))
	if length%8 != 0 || len(dst)%b.elementSize != 0 {
		return 0, fmt.Errorf("cannot be %d bytes of bitshuffled blocks, each of %d elements of %d bytes", len(dst), length, b.elementSize)
	}
	count := len(dst) / b.elementSize &^ 7
	tail := dst[count*b.elementSize:]
	if src, err = b.decodeBlocks(dst[:count*b.elementSize], src, min(length, count)*b.elementSize); err != nil {
		return 0, err
	}
	if copy(tail, src) < len(tail) {
		return 0, errBlocks
	}
	return len(dst), nil
}

// decodeBlocks fills dst, and returns the rest of src.
func (b bitshuffle) decodeBlocks(dst, src []byte, blockSize int) ([]byte, error) {
	scratch, err := b.cache.Scratch(blockSize + codec.Slack)
	if err != nil {
		return nil, err
	}
	defer scratch.Release()
	for len(dst) > 0 {
		size := min(blockSize, len(dst))
		var shuffled []byte
		if b.decompress == nil {
			shuffled, src = src[:size], src[size:]
		} else if shuffled, src, err = b.decompressBlock(scratch.Bytes(), src); err != nil {
			return nil, err
		}
		if len(shuffled) != size {
			return nil, codec.WrongSize(int64(len(shuffled)), int64(size))
		}
		simd.BitUnshuffle(dst[:size], shuffled, b.elementSize)
		dst = dst[size:]
	}
	return src, nil
}

func (b bitshuffle) decompressBlock(scratch, src []byte) (shuffled, rest []byte, err error) {
	block, rest, err := cutBlock(src)
	if err != nil {
		return nil, nil, err
	}
	n, err := b.decompress(scratch, block)
	return scratch[:n], rest, err
}
