package inflate

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"errors"
	"io"
	"math/bits"
	"math/rand/v2"
	"testing"

	"github.com/shardfs/shardfs/internal/base/cache"
)

var scratch = cache.New(8 << 20)

// inPieces decodes size bytes, in pieces whose sizes next gives.
func inPieces(format *Format, src []byte, size int, next func() int) (_ []byte, err error) {
	dst, input := make([]byte, size), io.NewSectionReader(bytes.NewReader(src), 0, int64(len(src)))
	for at := format.Start(); err == nil && at.Offset() < int64(size); {
		rest := dst[at.Offset():]
		at, err = at.Decode(rest[:min(next(), len(rest))], input, scratch)
	}
	return dst, err
}

func rawStream(t testing.TB, data []byte, level int) []byte {
	framed := compress(t, data, level)
	return framed[2 : len(framed)-4]
}

// A bitWriter writes blocks with the fixed codes.
type bitWriter struct {
	data  []byte
	count int
}

func (w *bitWriter) write(value, n int) {
	for ; n > 0; n, value, w.count = n-1, value>>1, w.count+1 {
		if w.count%8 == 0 {
			w.data = append(w.data, 0)
		}
		w.data[w.count/8] |= byte(value & 1 << (w.count % 8))
	}
}

func (w *bitWriter) word(value, n int) { w.write(int(bits.Reverse16(uint16(value))>>(16-n)), n) }

// sample64 returns a stream of Deflate64, and its content. Its copies all use the
// length symbol 285, and the largest distances that there is output for.
func sample64(random *rand.Rand, size int) (src, want []byte) {
	var w bitWriter
	for w.write(0b011, 3); len(want) < size; {
		literal := random.IntN(144)
		w.word(0x30+literal, 8)
		want = append(want, byte(literal))
		if len(want) < 5 || random.IntN(3) > 0 {
			continue
		}
		length, reach := 3+random.IntN(1<<random.IntN(17)), 4+random.IntN(min(len(want), 64<<10)-4)
		extra := bits.Len(uint(reach)) - 2
		w.word(0xc5, 8)
		w.write(length-3, 16)
		w.word(2*extra+reach>>extra, 5)
		w.write(reach, extra)
		for range length {
			want = append(want, want[len(want)-reach-1])
		}
	}
	w.word(0, 7)
	return w.data, want
}

func TestAStreamDecodesInAnyPieces(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	next := func() int { return 1 + random.IntN(1<<random.IntN(18)) }
	for i := range 200 {
		format, want := Deflate, sampleData(random, 1+random.IntN(1<<random.IntN(20)))
		src := rawStream(t, want, random.IntN(12)+zlib.HuffmanOnly)
		if i%2 == 0 {
			format = Deflate64
			src, want = sample64(random, 4*len(want))
		}
		if got, err := inPieces(format, src, len(want), next); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("case %d differs; error %v", i, err)
		}
		if _, err := inPieces(format, src, len(want)+1, next); !errors.Is(err, ErrDamaged) {
			t.Fatalf("case %d gives %v past its end", i, err)
		}
		if got, err := inPieces(format, src[:len(src)/2], len(want), next); !errors.Is(err, ErrDamaged) && !bytes.Equal(got, want) {
			t.Fatalf("case %d gives %v when it is cut short", i, err)
		}
	}
}

func TestInputThatIsLargerThanItsOutput(t *testing.T) {
	var src bytes.Buffer
	want := sampleData(rand.New(rand.NewPCG(7, 8)), 5000)
	w, _ := flate.NewWriter(&src, flate.BestSpeed)
	for i := range want {
		if _, err := w.Write(want[i : i+1]); errors.Join(err, w.Flush()) != nil {
			t.Fatal(err)
		}
	}
	if got, err := inPieces(Deflate, src.Bytes(), len(want), func() int { return 3000 }); err != nil || !bytes.Equal(got, want) {
		t.Errorf("differs; error %v", err)
	}
}

// FuzzPoint compares Deflate with the standard library's decoder, and Deflate64 in
// pieces with Deflate64 in one piece.
func FuzzPoint(f *testing.F) {
	random := rand.New(rand.NewPCG(9, 10))
	for level := zlib.HuffmanOnly; level <= zlib.BestCompression; level++ {
		src, _ := sample64(random, 1<<(level+7))
		f.Add(src, uint16(level))
		f.Add(rawStream(f, sampleData(random, 8<<(level+2)), level), uint16(level))
	}
	f.Fuzz(func(t *testing.T, src []byte, piece uint16) {
		const limit = 1 << 17
		want, wantErr := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(src)), limit))
		got, err := inPieces(Deflate, src, len(want), func() int { return len(want)/50 + 1 + int(piece) })
		if err != nil && wantErr == nil && len(want) < limit || err == nil && !bytes.Equal(got, want) {
			t.Fatalf("%d bytes differ; errors %v and %v", len(want), err, wantErr)
		}
		size := 2 * int(piece)
		want, wantErr = inPieces(Deflate64, src, size, func() int { return size })
		got, err = inPieces(Deflate64, src, size, func() int { return size/7 + 1 })
		if (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(got, want) {
			t.Fatalf("%d bytes of Deflate64 differ; errors %v and %v", size, err, wantErr)
		}
	})
}
