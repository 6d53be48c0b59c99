package npyfile

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/base/array"
)

func sample(t testing.TB) []byte {
	data, err := os.ReadFile("../../../testdata/acts/toy/sentiment/shifted/acts.npy")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func read(data []byte) (Header, error) { return ReadHeader(bytes.NewReader(data), int64(len(data))) }

func TestEveryTruncationIsRefused(t *testing.T) {
	data := sample(t)
	if h, err := read(data); err != nil || h.DType != array.Float16 || !slices.Equal(h.Shape, []int64{8, 4, 16}) || h.DataOffset != 128 {
		t.Fatalf("got %+v, %v", h, err)
	}
	for size := range data {
		if _, err := read(data[:size]); err == nil || !strings.Contains(err.Error(), "truncated") {
			t.Fatalf("%d bytes give %v", size, err)
		}
	}
}

func TestAnAbsurdShapeIsRefused(t *testing.T) {
	data := bytes.Replace(sample(t), []byte("(8, 4, 16), }"+strings.Repeat(" ", 18)), []byte("(1152921504606846976, 4, 16), }"), 1)
	if _, err := read(data); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
}

func FuzzReadHeader(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, err := read(data); err == nil && h.DataOffset+array.Count(h.Shape)*int64(h.DType.Size) > int64(len(data)) {
			t.Errorf("%+v does not fit in %d bytes", h, len(data))
		}
	})
}
