package array

import (
	"math"
	"testing"
)

func TestHalfBitsRoundsToNearestEven(t *testing.T) {
	for bits := range uint64(0x7bff) {
		low, high := FloatValue(bits, 2), FloatValue(bits+1, 2)
		middle := (low + high) / 2
		got := [...]uint64{halfBits(low), halfBits(math.Nextafter(middle, 0)), halfBits(middle), halfBits(math.Nextafter(middle, high)), halfBits(-high)}
		if want := [...]uint64{bits, bits, bits + bits%2, bits + 1, bits + 0x8001}; got != want {
			t.Fatalf("around %g: got %x, want %x", middle, got, want)
		}
	}
}
