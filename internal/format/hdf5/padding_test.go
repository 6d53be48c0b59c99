package hdf5

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/shardfs/shardfs/internal/base/array"
)

type bytesSource struct{ *bytes.Reader }

func (bytesSource) Name() string { return "bytes" }

func TestAnyRangeOfAPaddedDataset(t *testing.T) {
	const fill = 255
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var stored, shape []int64
		for range 1 + random.IntN(3) {
			length := random.Int64N(4)
			stored, shape = append(stored, length), append(shape, max(length+random.Int64N(2), 1))
		}
		var values, want []byte
		strides := array.Strides(shape, 1)
		for i := range array.Count(shape) {
			value := byte(len(values))
			for axis, stride := range strides {
				if i/stride%shape[axis] >= stored[axis] {
					value = fill
				}
			}
			want = append(want, value)
			if value != fill {
				values = append(values, value)
			}
		}
		d := &Dataset{Object: &Object{file: &file{source: bytesSource{bytes.NewReader(values)}}}, shape: stored, element: &datatype{size: 1}}
		padded, err := d.Padded(shape, []byte{fill})
		if err != nil {
			t.Fatal(err)
		}
		first := random.IntN(len(want))
		got := make([]byte, 1+random.IntN(len(want)-first))
		if err := padded.read(got, int64(first)); err != nil || !bytes.HasPrefix(want[first:], got) {
			t.Fatalf("%v padded to %v has %v from %d, want %v; error %v", stored, shape, got, first, want[first:], err)
		}
	}
}
