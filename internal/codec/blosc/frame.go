// Package blosc encodes Blosc 1 frames, and decodes them whole or one block at
// a time.
//
// A frame is a 16-byte header, the offset of each block, and the blocks. Each
// block is shuffled and compressed by itself. Nothing in it is checksummed.
package blosc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/shardfs/shardfs/internal/codec"
)

// HeaderSize is where the data of a [Frame.Plain] frame starts.
const HeaderSize = 16

const (
	formatVersion = 2

	flagShuffle    = 1 << 0
	flagPlain      = 1 << 1
	flagBitShuffle = 1 << 2
	flagReserved   = 1 << 3
	flagUnsplit    = 1 << 4
	compressorBit  = 5 // the flags from here up choose the compressor
)

// compressors is indexed by a frame's compressor bits. lz4hc is stored as lz4.
var compressors = []struct {
	decode codec.Func
	ratio  codec.Ratio
}{
	{codec.BloscLZ, codec.BloscLZRatio}, {codec.LZ4, codec.LZ4Ratio}, {codec.Snappy, codec.SnappyRatio},
	{codec.Zlib, codec.DeflateRatio}, {codec.Zstd, codec.ZstdRatio},
}

// Ratio is the highest ratio of the compressors that a frame can have.
const Ratio = codec.ZstdRatio

// A Frame is the header and the block offsets of a frame.
type Frame struct {
	Size      int // the decoded size
	BlockSize int // the decoded size of every block but the last

	flags    byte
	typeSize int
	stored   int      // the length of the frame
	starts   []uint32 // the offset of each block; not sorted, since threads write blocks in any order
	bounds   []uint32 // the starts in ascending order, and then the frame's end
}

// ReadFrame reads the header and block offsets of a frame that is stored bytes long and
// must decode to size bytes. It takes one read unless the blocks are unusually small.
func ReadFrame(r io.ReaderAt, stored, size int64) (*Frame, error) {
	head := make([]byte, min(stored, firstRead(size)))
	if n, err := r.ReadAt(head, 0); n < len(head) {
		return nil, err
	}
	f, err := parseHeader(head, stored)
	if err != nil {
		return nil, err
	}
	if int64(f.Size) != size {
		return nil, fmt.Errorf("blosc frame %w", codec.WrongSize(int64(f.Size), size))
	}
	if f.headSize() > len(head) {
		head = make([]byte, f.headSize())
		if n, err := r.ReadAt(head, 0); n < len(head) {
			return nil, err
		}
	}
	return f, f.parseStarts(head)
}

// firstRead returns how much [ReadFrame] reads of a frame that decodes to size
// bytes, before it knows the number of blocks.
func firstRead(size int64) int64 {
	const usualMinBlock = 8 << 10
	return HeaderSize + 4*(min(size, 1<<31)/usualMinBlock+64)
}

// Size returns the decoded size that a frame declares, or 0.
func Size(frame []byte) uint64 {
	f, err := parseHeader(frame, int64(len(frame)))
	if err != nil {
		return 0
	}
	return uint64(f.Size)
}

func parseHeader(head []byte, stored int64) (*Frame, error) {
	if len(head) < HeaderSize {
		return nil, fmt.Errorf("blosc frame is cut off after %d bytes", len(head))
	}
	field := func(at int) int { return int(int32(binary.LittleEndian.Uint32(head[at:]))) }
	f := &Frame{flags: head[2], typeSize: int(head[3]), Size: field(4), BlockSize: field(8), stored: field(12)}
	switch {
	case head[0] != formatVersion || f.flags&flagReserved != 0:
		return nil, fmt.Errorf("not a Blosc 1 frame: format version %d, flags %#x", head[0], f.flags)
	case int64(f.stored) > stored:
		return nil, fmt.Errorf("blosc frame is cut off after %d of %d bytes", stored, f.stored)
	case f.Size < 0 || f.BlockSize <= 0 || f.typeSize == 0 || f.headSize() > f.stored,
		f.Plain() && f.stored != HeaderSize+f.Size:
		return nil, errors.New("blosc header has impossible sizes")
	case f.Plain():
		return f, nil
	case int(f.flags>>compressorBit) >= len(compressors):
		return nil, fmt.Errorf("blosc frame has the unknown compressor %d", f.flags>>compressorBit)
	}
	if err := compressors[f.flags>>compressorBit].ratio.Check(int64(f.stored), int64(f.Size)); err != nil {
		return nil, fmt.Errorf("blosc frame: %w", err)
	}
	return f, nil
}

func (f *Frame) parseStarts(head []byte) error {
	f.starts = make([]uint32, f.Blocks())
	for i := range f.starts {
		f.starts[i] = binary.LittleEndian.Uint32(head[HeaderSize+4*i:])
		if start := int(f.starts[i]); start < f.headSize() || start >= f.stored {
			return fmt.Errorf("blosc block %d starts at byte %d, outside the frame's data", i, start)
		}
	}
	f.bounds = append(slices.Clone(f.starts), uint32(f.stored))
	slices.Sort(f.bounds)
	return nil
}

// Plain reports whether the data follows the header as it is: neither
// compressed nor shuffled, whatever the other flags say.
func (f *Frame) Plain() bool { return f.flags&flagPlain != 0 }

// Blocks returns the number of blocks. A plain frame has none.
func (f *Frame) Blocks() int {
	if f.Plain() {
		return 0
	}
	return (f.Size + f.BlockSize - 1) / f.BlockSize
}

func (f *Frame) headSize() int { return HeaderSize + 4*f.Blocks() }

// Extent returns where block i lies in the frame.
func (f *Frame) Extent(i int) (offset, size int) {
	next, _ := slices.BinarySearch(f.bounds, f.starts[i]+1)
	return int(f.starts[i]), int(f.bounds[next] - f.starts[i])
}
