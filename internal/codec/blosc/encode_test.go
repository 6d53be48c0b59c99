package blosc

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/codec"
)

func TestEncodedFramesDecode(t *testing.T) {
	encoder := NewEncoder()
	rapid.Check(t, func(t *rapid.T) {
		typeSize := rapid.SampledFrom([]int{1, 2, 4, 8}).Draw(t, "type size")
		shuffle := rapid.SampledFrom([]Shuffle{ByteShuffle, BitShuffle}).Draw(t, "shuffle")
		data := make([]byte, rapid.IntRange(0, 2).Draw(t, "whole blocks")*EncodedBlockSize+typeSize*rapid.IntRange(1, 3000).Draw(t, "elements"))
		noise := rapid.SampledFrom([]int{0, len(data) / 2, len(data)}).Draw(t, "bytes that do not compress")
		_, _ = rand.NewChaCha8([32]byte{}).Read(data[:noise])

		frame, _ := encoder.Encode(nil, data, typeSize, shuffle)
		decoded := make([]byte, len(data))
		if err := codec.Exact(Decoder(scratch), decoded, frame); err != nil || !bytes.Equal(decoded, data) {
			t.Fatalf("the frame decodes to other bytes; error %v", err)
		}
		if len(frame) > HeaderSize+len(data) {
			t.Fatalf("%d bytes became %d, which is more than Blosc allows", len(data), len(frame))
		}
	})
}

func smallIntegers(count int) []byte {
	random, values := rand.New(rand.NewPCG(1, 2)), make([]int32, count)
	for i := range values {
		values[i] = int32(random.NormFloat64() * float64(i%97))
	}
	return array.Bytes(values)
}

func TestCutsAreWhereReadsStart(t *testing.T) {
	data := smallIntegers(200_000)
	frame, cuts := NewEncoder().Encode(nil, data, 4, BitShuffle)
	f, err := ReadFrame(bytes.NewReader(frame), int64(len(frame)), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	want := []int{int(firstRead(int64(len(data))))}
	for i := range f.Blocks() {
		start, _ := f.Extent(i)
		want = append(want, start)
	}
	slices.Sort(want)
	if len(want) != 5 || !slices.Equal(cuts, want) {
		t.Errorf("cuts are %v, want %v", cuts, want)
	}
}

func BenchmarkEncode(b *testing.B) {
	data, encoder := smallIntegers(1<<20), NewEncoder()
	b.SetBytes(int64(len(data)))
	var frame []byte
	for b.Loop() {
		frame, _ = encoder.Encode(frame, data, 4, BitShuffle)
	}
}
