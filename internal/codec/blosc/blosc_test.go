package blosc

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pierrec/lz4/v4"
	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/codec"
)

var scratch = cache.New(16 << 20)

// shuffle moves bit by bit, in groups of a byte or of one bit.
func shuffle(block []byte, typeSize, groupBits int) []byte {
	count, groups := len(block)/typeSize, 8*typeSize/groupBits
	out := slices.Concat(make([]byte, count*typeSize), block[count*typeSize:])
	for from := range 8 * count * typeSize {
		element, group := from/groupBits/groups, from/groupBits%groups
		to := (group*count+element)*groupBits + from%groupBits
		out[to/8] |= block[from/8] >> (from % 8) & 1 << (to % 8)
	}
	return out
}

// encode writes an lz4 frame with its blocks in reverse order.
func encode(data []byte, typeSize, blockSize int, flags byte) []byte {
	blocks := slices.Collect(slices.Chunk(data, blockSize))
	frame := make([]byte, HeaderSize+4*len(blocks))
	for i, block := range slices.Backward(blocks) {
		binary.LittleEndian.PutUint32(frame[HeaderSize+4*i:], uint32(len(frame)))
		if flags&flagShuffle != 0 {
			block = shuffle(block, typeSize, 8)
		} else if flags&flagBitShuffle != 0 && len(block)/typeSize%8 == 0 {
			block = shuffle(block, typeSize, 1)
		}
		streamSize := len(block)
		if flags&flagUnsplit == 0 && len(block) == blockSize && typeSize <= 16 && blockSize/typeSize >= 128 {
			streamSize /= typeSize
		}
		for stream := range slices.Chunk(block, streamSize) {
			packed := make([]byte, lz4.CompressBlockBound(len(stream)))
			if n, _ := lz4.CompressBlock(stream, packed, nil); n > 0 && n < len(stream) {
				stream = packed[:n]
			}
			frame = append(binary.LittleEndian.AppendUint32(frame, uint32(len(stream))), stream...)
		}
	}
	if flags&flagPlain != 0 {
		frame = append(frame[:HeaderSize], data...)
	}
	copy(frame, []byte{formatVersion, 1, flags | 1<<compressorBit, byte(typeSize)})
	copy(frame[4:], array.Bytes([]int32{int32(len(data)), int32(blockSize), int32(len(frame))}))
	return frame
}

// decodeBlockwise decodes a frame from its last block to its first.
func decodeBlockwise(frame []byte, size int) ([]byte, error) {
	f, err := ReadFrame(bytes.NewReader(frame), int64(len(frame)), int64(size))
	if err != nil {
		return nil, err
	}
	if f.Plain() {
		return frame[HeaderSize:][:size], nil
	}
	data := make([]byte, size)
	for i := f.Blocks() - 1; i >= 0 && err == nil; i-- {
		offset, length := f.Extent(i)
		err = f.DecodeBlock(data[i*f.BlockSize:], frame[offset:offset+length], i, scratch)
	}
	return data, err
}

func checkFrame(t rapid.TB, name string, frame, want []byte) {
	got := make([]byte, len(want))
	if err := codec.Exact(Decoder(scratch), got, frame); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s differs when decoded whole; error %v", name, err)
	}
	if got, err := decodeBlockwise(frame, len(want)); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s differs when decoded by blocks; error %v", name, err)
	}
}

func TestDecodesWhatAPlainEncoderWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data, random := make([]byte, rapid.IntRange(1, 9000).Draw(t, "size")), rand.New(rand.NewPCG(1, 2))
		variety := rapid.SampledFrom([]int{2, 256}).Draw(t, "variety")
		for i := range data {
			data[i] = byte(random.IntN(variety))
		}
		typeSize := rapid.SampledFrom([]int{1, 2, 3, 4, 8, 17}).Draw(t, "type size")
		blockSize := typeSize * rapid.SampledFrom([]int{1, 8, 127, 128, 260, 512}).Draw(t, "block length")
		flags := rapid.SampledFrom([]byte{0, flagShuffle, flagBitShuffle}).Draw(t, "shuffle") |
			rapid.SampledFrom([]byte{0, flagUnsplit, flagPlain}).Draw(t, "storage")
		checkFrame(t, "the frame", encode(data, typeSize, blockSize, flags), data)
	})
}

func TestRefusesDamage(t *testing.T) {
	const size = 2048
	for want, spoil := range map[string]func(frame []byte) []byte{
		"cut off after 9 bytes": func(f []byte) []byte { return f[:9] },
		"cut off after 30 of":   func(f []byte) []byte { return f[:30] },
		"not a Blosc 1 frame":   func(f []byte) []byte { f[0] = 5; return f },
		"unknown compressor 7":  func(f []byte) []byte { f[2] |= 7 << compressorBit; return f },
		"impossible sizes":      func(f []byte) []byte { f[3] = 0; return f },
		"1792 bytes where 2048": func(f []byte) []byte { f[5]--; return f },
		"outside the frame":     func(f []byte) []byte { f[HeaderSize+2] = 1; return f },
		"streams do not fit":    func(f []byte) []byte { f[HeaderSize+8+1] = 9; return f },
		"lz4 data":              func(f []byte) []byte { f[HeaderSize+8+4] = 0xff; return f },
	} {
		frame := spoil(encode(make([]byte, size), 4, size/2, flagShuffle))
		if _, err := decodeBlockwise(frame, size); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if codec.Exact(Decoder(scratch), make([]byte, size), frame) == nil {
			t.Errorf("%s: accepted whole", want)
		}
	}
}

// publicFiles returns the files of other implementations that match a pattern.
func publicFiles(t *testing.T, pattern string) []string {
	paths, _ := filepath.Glob("../../../../shared/public/" + pattern)
	if len(paths) == 0 {
		t.Skip("the test files of other implementations are not beside the repository")
	}
	return paths
}

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestFramesOfCBlosc(t *testing.T) {
	want := make([]int32, 1_000_000)
	for i := range want {
		want[i] = int32(i)
	}
	for _, path := range publicFiles(t, "c-blosc/compat/*.cdata") {
		checkFrame(t, path, readFile(t, path), array.Bytes(want))
	}
}

func TestFramesOfNumcodecs(t *testing.T) {
	for _, path := range publicFiles(t, "numcodecs/fixture/blosc/codec.*/encoded.*.dat") {
		number := strings.Split(filepath.Base(path), ".")[1]
		saved := readFile(t, filepath.Join(path, fmt.Sprintf("../../array.%s.npy", number)))
		checkFrame(t, path, readFile(t, path), saved[bytes.IndexByte(saved, '\n')+1:])
	}
}

// FuzzFrame checks that both ways to decode a frame agree.
func FuzzFrame(f *testing.F) {
	for _, flags := range []byte{0, flagShuffle, flagBitShuffle | flagUnsplit, flagPlain} {
		f.Add(encode(bytes.Repeat([]byte("blosc"), 250), 4, 512, flags))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		whole := make([]byte, min(Size(frame), 1<<16))
		wholeErr := codec.Exact(Decoder(scratch), whole, frame)
		blockwise, err := decodeBlockwise(frame, len(whole))
		if (err == nil) != (wholeErr == nil) || err == nil && !bytes.Equal(whole, blockwise) {
			t.Errorf("whole: %v; by blocks: %v", wholeErr, err)
		}
	})
}
