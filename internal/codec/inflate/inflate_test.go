package inflate

import (
	"bytes"
	"compress/zlib"
	"errors"
	"hash/adler32"
	"io"
	"math/rand/v2"
	"testing"
)

func compress(t testing.TB, data []byte, level int) []byte {
	var out bytes.Buffer
	w, _ := zlib.NewWriterLevel(&out, level)
	_, err := w.Write(data)
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// sampleData has skewed literals, so some get long words, and copies of all
// lengths and distances.
func sampleData(random *rand.Rand, size int) []byte {
	var data []byte
	for spread := 1 + 40*random.Float64(); len(data) < size; {
		data = append(data, byte(random.ExpFloat64()*spread))
		if random.IntN(20) == 0 {
			distance := 1 + random.IntN(min(len(data), 1<<random.IntN(16)))
			for range random.IntN(1 << random.IntN(10)) {
				data = append(data, data[len(data)-distance])
			}
		}
	}
	return data[:size]
}

func TestRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		want, level := sampleData(random, random.IntN(1<<random.IntN(19))), random.IntN(12)+zlib.HuffmanOnly
		src := compress(t, want, level)
		for _, slack := range []int{0, 20} {
			got := make([]byte, len(want)+slack)
			if n, err := Zlib(got, src); err != nil || !bytes.Equal(got[:n], want) {
				t.Fatalf("%d bytes at level %d differ; error %v", len(want), level, err)
			}
		}
		if _, err := Zlib(make([]byte, len(want)), src[:random.IntN(len(src))]); err == nil {
			t.Fatal("a stream that is cut short passes")
		}
		if _, err := Zlib(make([]byte, len(want)/2), src); len(want) > 0 && !errors.Is(err, ErrTooLong) {
			t.Fatalf("a small buffer gives %v", err)
		}
	}
}

// FuzzZlib compares the decoder with the standard library's, with and without
// a checksum that fits whatever the stream decodes to.
func FuzzZlib(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	for level := zlib.HuffmanOnly; level <= zlib.BestCompression; level++ {
		f.Add(compress(f, sampleData(random, 1<<(level+2)), level))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		const limit = 1 << 16
		input := bytes.NewReader(src)
		r, wantErr := zlib.NewReader(input)
		var want []byte
		if wantErr == nil {
			want, wantErr = io.ReadAll(io.LimitReader(r, limit))
		}
		if errors.Is(wantErr, zlib.ErrChecksum) {
			sum := compress(t, want, zlib.NoCompression)
			src, wantErr = bytes.Clone(src), nil
			copy(src[len(src)-input.Len()-adler32.Size:], sum[len(sum)-adler32.Size:])
		}
		got := make([]byte, limit)
		n, err := Zlib(got, src)
		if len(want) == limit || len(src) > 1 && src[1]&0x20 != 0 { // the library takes an empty dictionary
			return
		}
		if (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(got[:n], want) {
			t.Fatalf("got %d bytes and %v, want %d and %v", n, err, len(want), wantErr)
		}
	})
}
