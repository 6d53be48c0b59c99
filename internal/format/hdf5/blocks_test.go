package hdf5

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/codec"
)

func frameOf(size uint64, blockSize uint32, tail string, blocks ...string) []byte {
	frame := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, size), blockSize)
	for _, block := range blocks {
		frame = append(binary.BigEndian.AppendUint32(frame, uint32(len(block))), block...)
	}
	return append(frame, tail...)
}

func bitshuffleOf(elementSize, blockLength, compression uint32) filter {
	return newBitshuffle(array.Bytes([]uint32{0, 5, elementSize, blockLength, compression}), sharedCache)
}

// planes are the bits of the bytes 1, 0, 0, 0, 0, 0, 0, 2, and planesInLZ4 is a block of them.
const planes, planesInLZ4 = "\x01\x80\x00\x00\x00\x00\x00\x00", "\x80" + planes

func TestDamagedBlocksAreRefused(t *testing.T) {
	lz4, bits := newLZ4(nil), bitshuffleOf(1, 0, 2)
	got := make([]byte, 9)
	if err := codec.Exact(bits.undo, got, frameOf(9, 8, "x", planesInLZ4)); err != nil || string(got) != "\x01\x00\x00\x00\x00\x00\x00\x02x" {
		t.Fatalf("got %q, %v", got, err)
	}
	for name, c := range map[string]struct {
		filter
		chunk []byte
	}{
		"no header":         {lz4, []byte("short")},
		"too large":         {lz4, frameOf(1<<63, 9, "", "123456789")},
		"too small":         {lz4, frameOf(8, 8, "", "12345678")},
		"empty blocks":      {lz4, frameOf(9, 0, "", "", "")},
		"a missing block":   {lz4, frameOf(9, 5, "", "12345")},
		"a cut block":       {lz4, frameOf(9, 9, "", "123456789")[:20]},
		"a short block":     {lz4, frameOf(9, 9, "", "\x30abc")},
		"no tail":           {bits, frameOf(9, 8, "", planesInLZ4)},
		"short planes":      {bits, frameOf(9, 8, "x", "\x30abc")},
		"an odd block size": {bits, frameOf(9, 7, "x", planesInLZ4)},
		"half an element":   {bitshuffleOf(2, 0, 0), got},
		"no element size":   {bitshuffleOf(0, 0, 0), got},
	} {
		if err := codec.Exact(c.undo, make([]byte, 9), c.chunk); err == nil {
			t.Errorf("%s passes", name)
		}
	}
	if bitshuffleOf(1, 0, 4).unsupported == nil {
		t.Error("an unknown compression passes")
	}
}

// FuzzBlocks checks that a chunk fills the size that it claims, in a buffer of any size.
func FuzzBlocks(f *testing.F) {
	inZstd := string(must(zstd.NewWriter(nil)).EncodeAll([]byte(planes), nil))
	f.Add(uint8(0), uint8(0), uint8(1), frameOf(11, 8, "", planesInLZ4, "abc"))
	f.Add(uint8(2), uint8(8), uint8(0), slices.Repeat([]byte(planes), 9))
	f.Add(uint8(1), uint8(0), uint8(2), frameOf(17, 8, "x", planesInLZ4, planesInLZ4))
	f.Add(uint8(1), uint8(0), uint8(3), frameOf(17, 8, "x", inZstd, inZstd))
	f.Fuzz(func(t *testing.T, elementSize, blockLength, mode uint8, src []byte) {
		undo := newLZ4(nil).undo
		if mode%4 != 1 {
			undo = bitshuffleOf(uint32(elementSize), uint32(blockLength), uint32(mode%4)).undo
		}
		roomy := make([]byte, 1<<14)
		n, err := undo(roomy, src)
		if err != nil {
			return
		}
		tight := bytes.Repeat([]byte{0xAA}, n)
		if err := codec.Exact(undo, tight, src); err != nil || !bytes.Equal(tight, roomy[:n]) {
			t.Fatalf("the output depends on the room; error %v", err)
		}
	})
}
