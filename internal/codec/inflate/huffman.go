package inflate

import (
	"bytes"
	"math/bits"
	"slices"
)

// A symbol is the meaning of a Huffman code word, packed so that one load gives it all.
// From the low bits up it has the word's length, flags, the number of extra bits and a
// value. 0 means no symbol.
type symbol uint32

const (
	isLiteral  symbol = 1 << (7 + iota)
	isCopy            // the length or the distance of a copy of earlier output
	isLongCopy        // a length in Deflate64 whose extra bits need a refill
	isEnd
)

func newSymbol(flag symbol, value, extraBits int) symbol {
	return flag | symbol(value<<16|extraBits<<11)
}

func (s symbol) length() uint32    { return uint32(s & 0xf) }
func (s symbol) extraBits() uint32 { return uint32(s >> 11 & 0x1f) }
func (s symbol) value() int        { return int(s >> 16) }

// stop returns the error for a symbol at which expand must stop, or nil if s ends the block.
func (s symbol) stop() error {
	switch {
	case s&isEnd != 0:
		return nil
	case s&isLiteral != 0:
		return ErrTooLong
	default:
		return ErrDamaged
	}
}

const (
	maxLength   = 15
	shortLength = 11
	shortCodes  = 1 << shortLength

	maxLiterals, maxDistances = 286, 32
)

// A Format is DEFLATE or Deflate64.
type Format struct {
	window              int // how far back a copy can reach
	distanceCount       int // how many distance symbols are valid
	literals, distances []symbol

	fixedLiterals, fixedDistances *code
}

var (
	// Deflate is the format of RFC 1951.
	Deflate = newFormat(32<<10, newSymbol(isCopy, 258, 0))
	// Deflate64 is method 9 of zip files. It gives a meaning to the last two distance
	// symbols, which doubles the window, and 16 extra bits to the last length.
	Deflate64 = newFormat(64<<10, newSymbol(isLongCopy, 3, 16))
)

func newFormat(window int, lastLength symbol) *Format {
	f := &Format{window: window}
	for value := range 256 {
		f.literals = append(f.literals, newSymbol(isLiteral, value, 0))
	}
	f.literals = append(f.literals, isEnd)
	for i, length := 0, 3; i < 28; i++ {
		extra := max(i/4-1, 0)
		f.literals, length = append(f.literals, newSymbol(isCopy, length, extra)), length+1<<extra
	}
	for distance := 1; distance <= window; f.distanceCount++ {
		extra := max(f.distanceCount/2-1, 0)
		f.distances, distance = append(f.distances, newSymbol(isCopy, distance, extra)), distance+1<<extra
	}
	// The fixed codes also have words for two invalid symbols at the end of each alphabet.
	f.literals, f.distances = append(f.literals, lastLength, 0, 0), append(f.distances, 0, 0)
	f.fixedLiterals = fixedCode(f.literals, slices.Concat(
		bytes.Repeat([]byte{8}, 144), bytes.Repeat([]byte{9}, 112), bytes.Repeat([]byte{7}, 24), bytes.Repeat([]byte{8}, 8)))
	f.fixedDistances = fixedCode(f.distances, bytes.Repeat([]byte{5}, maxDistances))
	return f
}

func fixedCode(alphabet []symbol, lengths []byte) *code {
	c := new(code)
	c.build(alphabet, lengths)
	return c
}

// A code is a canonical Huffman code.
type code struct {
	short  [shortCodes]symbol // indexed by the next bits of input; 0 where a longer word starts
	counts [maxLength + 1]int // the number of words of each length
	sorted [maxLiterals + 2]symbol
}

// build makes the code whose words have the given lengths, and reports whether they are
// valid. As in zlib, the code must be complete, unless it has at most one word.
func (c *code) build(alphabet []symbol, lengths []byte) bool {
	clear(c.counts[:])
	for _, length := range lengths {
		c.counts[length]++
	}
	var starts [maxLength + 2]int
	unused := 1
	for length := 1; length <= maxLength; length++ {
		starts[length+1], unused = starts[length]+c.counts[length], 2*unused-c.counts[length]
	}
	if words := starts[maxLength+1]; unused != 0 && (words > 1 || words != c.counts[1]) {
		return false
	}
	for i, length := range lengths {
		if length > 0 {
			c.sorted[starts[length]] = alphabet[i] | symbol(length)
			starts[length]++
		}
	}
	// Double the lookup table for each length, which copies the entries of the shorter words.
	c.short[0] = 0
	for length, word, rest := 1, uint16(0), c.sorted[:]; length <= shortLength; length, word = length+1, word<<1 {
		copy(c.short[1<<(length-1):], c.short[:1<<(length-1)])
		for _, s := range rest[:c.counts[length]] {
			c.short[bits.Reverse16(word)>>(16-length)] = s
			word++
		}
		rest = rest[c.counts[length]:]
	}
	return true
}

// long decodes the word that input starts with, bit by bit.
func (c *code) long(input uint64) symbol {
	// rank is the word's place among those of its length, which start at sorted[first].
	rank, first := 0, 0
	for _, count := range c.counts[1:] {
		rank, input = rank<<1|int(input&1), input>>1
		if rank < count {
			return c.sorted[first+rank]
		}
		rank, first = rank-count, first+count
	}
	return 0
}

// The lengths of a block's words are themselves coded. Literals 0 to 15 stand
// for themselves, and 16 to 18 for runs of the last length or of zeros.
var (
	lengthOrder    = [...]byte{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}
	repeatLast     = newSymbol(isCopy, 3, 2)
	lengthAlphabet = append(Deflate.literals[:16:16], repeatLast, newSymbol(isCopy, 3, 3), newSymbol(isCopy, 11, 7))
)

// wordLengths define the two codes of a dynamic block.
type wordLengths struct {
	literals, distances int
	all                 [maxLiterals + maxDistances]byte
}

// readCodes reads the codes of a dynamic block, and reports whether they are valid.
func (d *decoder) readCodes() bool {
	literals, distances, listed := d.read(5)+257, d.read(5)+1, d.read(4)+4
	d.lengths = wordLengths{literals: literals, distances: distances}
	room := &d.lengths.all
	for _, i := range lengthOrder[:listed] {
		room[i] = byte(d.read(3))
	}
	lengthCode := &d.distances // borrowed: the real distance code is only built at the end
	if literals > maxLiterals || distances > d.format.distanceCount || !lengthCode.build(lengthAlphabet, room[:len(lengthOrder)]) {
		return false
	}
	lengths := room[:literals+distances]
	for i := 0; i < len(lengths); {
		s := lengthCode.short[d.refill(d.src).bits%shortCodes]
		d.read(s.length())
		length, count := byte(s.value()), 1
		if s&isCopy != 0 {
			length, count = 0, s.value()+d.read(s.extraBits())
		}
		repeats := s&^0xf == repeatLast
		if s == 0 || i+count > len(lengths) || repeats && i == 0 {
			return false
		}
		if repeats {
			length = lengths[i-1]
		}
		for end := i + count; i < end; i++ {
			lengths[i] = length
		}
	}
	return d.buildCodes()
}

func (d *decoder) buildCodes() bool {
	l := &d.lengths
	return d.literals.build(d.format.literals, l.all[:l.literals]) && d.distances.build(d.format.distances, l.all[l.literals:][:l.distances])
}
