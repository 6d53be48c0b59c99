package zip

import (
	"hash/crc32"
	"slices"
	"sort"
)

// A checksum is the CRC-32 of an entry whose pieces come in any order.
//
// A CRC is the remainder of a polynomial division, and so is linear: that of the
// whole is the sum of those of its pieces, each times x to the power of the number
// of bits that follow it.
type checksum struct {
	size  int64
	seen  []span // sorted; no two touch
	value uint32 // of the pieces in seen
}

type span struct{ start, end int64 }

// maxSpans bounds the memory that random reads take. Once there are that many spans, add
// ignores a piece that touches none of them.
const maxSpans = 1024

func (c *checksum) isComplete() bool { return len(c.seen) == 1 && c.seen[0] == span{0, c.size} }

// add includes data, which starts at off, in the checksum. It skips bytes that it has seen.
func (c *checksum) add(off int64, data []byte) {
	end := off + int64(len(data))
	first := sort.Search(len(c.seen), func(i int) bool { return c.seen[i].end >= off })
	last := sort.Search(len(c.seen), func(i int) bool { return c.seen[i].start > end })
	if len(data) == 0 || first == last && len(c.seen) == maxSpans {
		return
	}
	sum := func(from, to int64) {
		if from < to {
			c.value ^= shift(crc32.ChecksumIEEE(data[from-off:to-off]), c.size-to)
		}
	}
	merged, next := span{off, end}, off
	for _, s := range c.seen[first:last] {
		sum(next, s.start)
		merged, next = span{min(merged.start, s.start), max(merged.end, s.end)}, s.end
	}
	sum(next, end)
	c.seen = slices.Replace(c.seen, first, last, merged)
}

// powers[i] is x to the power of the number of bits in 2^i bytes. As in the CRC itself,
// the top bit stands for 1 and the lowest for x³¹.
var powers = func() (powers [63]uint32) {
	powers[0] = 1 << (31 - 8)
	for i := 1; i < len(powers); i++ {
		powers[i] = multiply(powers[i-1], powers[i-1])
	}
	return powers
}()

// shift returns the contribution of a piece's CRC to the whole, given how many bytes
// follow the piece.
func shift(crc uint32, bytes int64) uint32 {
	for i := 0; bytes > 0; i, bytes = i+1, bytes>>1 {
		if bytes&1 != 0 {
			crc = multiply(crc, powers[i])
		}
	}
	return crc
}

// multiply returns the product of two polynomials, modulo that of the CRC.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= a >> 31 * b
		b = b>>1 ^ b&1*crc32.IEEE
	}
	return product
}
