package simd

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestShufflesAreUndone(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for _, size := range []int{1, 2, 3, 4, 8, 16} {
		for _, count := range []int{0, 1, 7, 8, 24, 32, 40, 2047, 2048, 2056, 10_000} {
			src := make([]byte, size*count+size/2)
			_, _ = random.Read(src)
			shuffled, back := make([]byte, len(src)), make([]byte, len(src))
			Shuffle(shuffled, src, size)
			if Unshuffle(back, shuffled, size); !bytes.Equal(back, src) {
				t.Errorf("Shuffle of %d elements of %d bytes is not undone", count, size)
			}
			n := size * (count &^ 7)
			BitShuffle(shuffled[:n], src[:n], size)
			if BitUnshuffle(back[:n], shuffled[:n], size); !bytes.Equal(back, src) {
				t.Errorf("BitShuffle of %d elements of %d bytes is not undone", count&^7, size)
			}
		}
	}
}

func BenchmarkShuffles(b *testing.B) {
	dst, src := make([]byte, 256<<10), make([]byte, 256<<10)
	for name, shuffle := range map[string]func(){
		"bytes of 8": func() { Shuffle(dst, src, 8) },
		"bits of 4":  func() { BitShuffle(dst, src, 4) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(src)))
			for b.Loop() {
				shuffle()
			}
		})
	}
}
