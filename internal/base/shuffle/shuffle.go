// Package shuffle reproduces the seeded shuffles of NumPy and of Python, so that users get
// the same orders and splits as from their own code.
package shuffle

import (
	"math"
	"math/bits"

	"gonum.org/v1/gonum/mathext/prng"
)

// NumPy is np.random.RandomState(seed).permutation(n): a Fisher-Yates shuffle from
// the end, which draws the low bits of a word and rejects what is too large.
func NumPy(seed uint32, n int64) []uint32 {
	items, twister := upTo(n), prng.NewMT19937()
	twister.Seed(uint64(seed))
	for i := uint32(max(n-1, 0)); i > 0; {
		if j := twister.Uint32() & (math.MaxUint32 >> bits.LeadingZeros32(i)); j <= i {
			items[i], items[j] = items[j], items[i]
			i--
		}
	}
	return items
}

// Python is random.Random(seed).shuffle of list(range(n)). It differs from [NumPy] in
// how it seeds the generator, and in that it draws the high bits.
func Python(seed uint32, n int64) []uint32 {
	items, twister := upTo(n), prng.NewMT19937()
	twister.SeedFromKeys([]uint32{seed})
	for i := uint32(max(n-1, 0)); i > 0; {
		if j := twister.Uint32() >> bits.LeadingZeros32(i+1); j <= i {
			items[i], items[j] = items[j], items[i]
			i--
		}
	}
	return items
}

func upTo(n int64) []uint32 {
	items := make([]uint32, n)
	for i := range items {
		items[i] = uint32(i)
	}
	return items
}
