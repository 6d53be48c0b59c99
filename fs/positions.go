package fs

import (
	"iter"
	"math/bits"
)

// positions is a set of positions in a directory. The zero value is empty. There
// is one for each of millions of small directories, which must not allocate.
type positions struct {
	low  uint64         // a bit for each position under 64
	high map[int]uint64 // the other words that are not zero, by number
}

func (p *positions) add(position int) {
	word, bit := position/64, uint64(1)<<(position%64)
	if word == 0 {
		p.low |= bit
		return
	}
	if p.high == nil {
		p.high = make(map[int]uint64)
	}
	p.high[word] |= bit
}

func (p *positions) remove(position int) {
	word, bit := position/64, uint64(1)<<(position%64)
	switch {
	case word == 0:
		p.low &^= bit
	case p.high[word] == bit:
		delete(p.high, word)
	case p.high[word] != 0:
		p.high[word] &^= bit
	}
}

func (p *positions) has(position int) bool {
	word := p.low
	if position >= 64 {
		word = p.high[position/64]
	}
	return word>>(position%64)&1 != 0
}

func (p *positions) isEmpty() bool { return p.low == 0 && len(p.high) == 0 }

// all yields the positions in no particular order.
func (p *positions) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		yieldWord := func(number int, word uint64) bool {
			for word != 0 && yield(64*number+bits.TrailingZeros64(word)) {
				word &= word - 1
			}
			return word == 0
		}
		if !yieldWord(0, p.low) {
			return
		}
		for number, word := range p.high {
			if !yieldWord(number, word) {
				return
			}
		}
	}
}
