package inflate

import (
	"bytes"
	"io"
	"math"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zlib"

	"github.com/shardfs/shardfs/internal/base/array"
)

// BenchmarkZlib compares this package with the fastest streaming decoder in Go,
// on chunks of 1 MiB at h5py's default level. It is the reason to keep the package.
func BenchmarkZlib(b *testing.B) {
	const size, level = 1 << 20, 4
	random := rand.New(rand.NewPCG(1, 2))
	features, counts := make([]float32, size/4), make([]float32, size/4)
	for i := range features {
		features[i] = float32(random.NormFloat64())
		if random.IntN(3) == 0 { // most genes are not seen in a cell
			counts[i] = float32(math.Ceil(3 * random.ExpFloat64()))
		}
	}
	shuffled := make([]byte, size)
	for i, value := range array.Bytes(features) {
		shuffled[i%4*len(features)+i/4] = value
	}
	for _, chunk := range []struct {
		name string
		data []byte
	}{{"floats", array.Bytes(features)}, {"shuffled", shuffled}, {"counts", array.Bytes(counts)}} {
		src, dst := compress(b, chunk.data, level), make([]byte, size)
		b.Run(chunk.name+"/inflate", func(b *testing.B) {
			measure(b, func() error {
				_, err := Zlib(dst, src)
				return err
			})
		})
		b.Run(chunk.name+"/klauspost", func(b *testing.B) {
			r, err := zlib.NewReader(bytes.NewReader(src))
			if err != nil {
				b.Fatal(err)
			}
			measure(b, func() error {
				if err := r.(zlib.Resetter).Reset(bytes.NewReader(src), nil); err != nil {
					return err
				}
				_, err := io.ReadFull(r, dst)
				return err
			})
		})
	}
}

// measure also reports processor time, which other programs disturb less.
func measure(b *testing.B, decode func() error) {
	used := func() int64 {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	before := used()
	for b.Loop() {
		if err := decode(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(used()-before)/float64(b.N), "cpu-ns/op")
}
