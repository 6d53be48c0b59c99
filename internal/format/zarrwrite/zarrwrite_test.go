package zarrwrite

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/codec/blosc"
	"github.com/shardfs/shardfs/internal/format/zarr"
	"github.com/shardfs/shardfs/npy"
)

type memoryObjects map[string][]byte

type memoryObject struct{ *bytes.Reader }

func (memoryObject) Name() string       { return "memory" }
func (memoryObject) ModTime() time.Time { return time.Time{} }

func (s memoryObjects) Open(key string) (zarr.Object, error) {
	if s[key] == nil {
		return nil, fs.ErrNotExist
	}
	return memoryObject{bytes.NewReader(s[key])}, nil
}

func TestWrittenArraysReadBack(t *testing.T) {
	encoder := NewEncoder(3)
	rapid.Check(t, func(t *rapid.T) {
		dtype := rapid.SampledFrom([]npy.DType{array.Bool, array.Int16, array.Float16, array.Int32, array.Uint64, array.Float64}).Draw(t, "type")
		shape := append([]int64{rapid.Int64Range(0, 3000).Draw(t, "rows")}, rapid.SliceOfN(rapid.Int64Range(0, 9), 0, 1).Draw(t, "row shape")...)
		shuffle := rapid.SampledFrom([]blosc.Shuffle{Uncompressed, blosc.ByteShuffle, blosc.BitShuffle}).Draw(t, "shuffle")
		want, random := make([]byte, array.Count(shape)*int64(dtype.Size)), rand.New(rand.NewPCG(0, 0))
		for i := range want {
			want[i] = byte(random.IntN(2))
		}
		a := NewArray(array.Of(dtype, shape, want), shuffle, rapid.Int64Range(1, 100_000).Draw(t, "chunk size"))
		objects := memoryObjects{MetadataName: a.Metadata()}
		if key := a.PackKey(); key != "" {
			if err := encoder.Pack(a, func(data []byte, _ []int) error { objects[key] = append(objects[key], data...); return nil }); err != nil {
				t.Fatal(err)
			}
			if padding := int64(len(objects[key])-len(want)-4) - 16*a.chunks; shuffle == Uncompressed && padding >= a.chunks*a.rowSize {
				t.Fatalf("%d chunks have %d bytes of padding", a.chunks, padding)
			}
		}
		written, err := zarr.Open(objects, "", cache.New(64<<20))
		if err != nil {
			t.Fatal(err)
		}
		got := make([]byte, len(want))
		if err := written.Read(got, 0); err != nil || written.DType() != dtype || !bytes.Equal(got, want) {
			t.Fatalf("%s reads back differently, with error %v", a.Metadata(), err)
		}
	})
}

func TestAFailureEndsThePack(t *testing.T) {
	encoder, failure := NewEncoder(2), errors.New("failure")
	elements := array.New(array.Int8, []int64{800}, func(_ []byte, first int64) error {
		if first == 40 {
			return failure
		}
		return nil
	})
	// Each round would hang if the one before had kept a worker.
	for _, accepted := range []int{100, 2, 0} {
		chunks := 0
		err := encoder.Pack(NewArray(elements, Uncompressed, 8), func([]byte, []int) error {
			if chunks == accepted {
				return failure
			}
			chunks++
			return nil
		})
		if !errors.Is(err, failure) || chunks != min(accepted, 5) {
			t.Errorf("%d chunks were written, with error %v", chunks, err)
		}
	}
}
