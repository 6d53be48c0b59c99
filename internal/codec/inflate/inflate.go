// Package inflate decodes zlib and gzip data (RFC 1950 to 1952) from one buffer
// into another.
//
// The usual decoders work on streams, so they take their input byte by byte and
// copy their output through a window. Neither is needed when a whole chunk is in
// memory. BenchmarkZlib shows what that gains on arrays of numbers.
package inflate

import (
	"encoding/binary"
	"errors"
	"sync"
)

// ErrTooLong means that the output does not fit its buffer.
var ErrTooLong = errors.New("decodes to more bytes than expected")

var (
	errDamaged  = errors.New("is damaged or cut short")
	errChecksum = errors.New("fails its checksum")
)

// wordSize is how many bytes are loaded at once. No zlib or gzip data is shorter.
const wordSize = 8

// A bitReader is passed by value, so that it stays in registers. Past the end
// of its input it reads zeros.
type bitReader struct {
	bits  uint64 // the next bits of input, lowest first
	count uint32 // how many of them are valid
	next  int    // the first byte of input that count does not include
}

// refill makes at least 56 bits valid, which is enough for a length and a distance.
func (r bitReader) refill(src []byte) bitReader {
	at := min(r.next, len(src)-wordSize)
	word := binary.LittleEndian.Uint64(src[at:]) >> (8 * uint(r.next-at))
	return bitReader{r.bits | word<<(r.count&63), r.count | 56, r.next + int(63-r.count)>>3}
}

func (r bitReader) drop(n uint32) bitReader {
	return bitReader{r.bits >> (n & 63), r.count - n, r.next}
}
func (r bitReader) peek(n uint32) int { return int(r.bits & (1<<(n&63) - 1)) }

// offset returns the first byte of which no bit has been used.
func (r bitReader) offset() int { return r.next - int(r.count/8) }

type decoder struct {
	bitReader
	src, dst            []byte
	out                 int
	literals, distances code
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// inflate decodes the DEFLATE stream at src[start:] into the start of dst. It
// returns the number of bytes that it made, and what follows the stream in src.
func inflate(dst, src []byte, start int) (n int, rest []byte, err error) {
	if len(src) < wordSize {
		return 0, nil, errDamaged
	}
	d := decoders.Get().(*decoder)
	defer func() {
		d.src, d.dst = nil, nil
		decoders.Put(d)
	}()
	d.bitReader, d.src, d.dst, d.out = bitReader{next: start}, src, dst, 0
	for last := false; !last; {
		last = d.read(1) == 1
		err := d.block()
		if d.offset() > len(src) { // the block went on into the zeros past the end
			return 0, nil, errDamaged
		}
		if err != nil {
			return 0, nil, err
		}
	}
	return d.out, src[d.offset():], nil
}

func (d *decoder) read(n uint32) int {
	r := d.refill(d.src)
	d.bitReader = r.drop(n)
	return r.peek(n)
}

func (d *decoder) block() error {
	const stored, fixed, dynamic = 0, 1, 2
	switch kind := d.read(2); {
	case kind == stored:
		return d.copyStored()
	case kind == fixed:
		return d.expand(fixedLiterals, fixedDistances)
	case kind == dynamic && d.readCodes():
		return d.expand(&d.literals, &d.distances)
	default:
		return errDamaged
	}
}

func (d *decoder) copyStored() error {
	d.bitReader = bitReader{next: d.offset()}
	size, complement := d.read(16), d.read(16)
	start := d.offset()
	if size^complement != 0xffff || start+size > len(d.src) {
		return errDamaged
	}
	if d.out+size > len(d.dst) {
		return ErrTooLong
	}
	d.out += copy(d.dst[d.out:], d.src[start:start+size])
	d.bitReader = bitReader{next: start + size}
	return nil
}

// expand decodes the literals and copies of one block.
func (d *decoder) expand(literals, distances *code) error {
	const run = 4 // one refill has the bits for this many short words, and for a look at the next
	r, src, dst, out := d.bitReader, d.src, d.dst, d.out
	for {
		r = r.refill(src)
		s := literals.short[r.bits%shortCodes]
		if s&isLiteral != 0 && out+run <= len(dst) {
			for end := out + run; out < end && s&isLiteral != 0; out++ {
				dst[out], r = byte(s.value()), r.drop(s.length())
				s = literals.short[r.bits%shortCodes]
			}
			if s&isLiteral != 0 {
				continue
			}
			r = r.refill(src)
		}
		if s == 0 {
			s = literals.long(r.bits)
		}
		switch r = r.drop(s.length()); {
		case s&isCopy != 0:
		case s&isLiteral != 0 && out < len(dst):
			dst[out] = byte(s.value())
			out++
			continue
		default:
			d.bitReader, d.out = r, out
			return s.stop()
		}
		end := out + s.value() + r.peek(s.extraBits())
		r = r.drop(s.extraBits())
		if s = distances.short[r.bits%shortCodes]; s == 0 {
			s = distances.long(r.bits)
		}
		r = r.drop(s.length())
		from := out - s.value() - r.peek(s.extraBits())
		r = r.drop(s.extraBits())
		switch {
		case s&isCopy == 0 || from < 0:
			return errDamaged
		case end <= out+wordSize && from+wordSize <= out && out+wordSize <= len(dst):
			// A move of fixed size is inlined; what it overshoots is overwritten later.
			*(*[wordSize]byte)(dst[out:]) = [wordSize]byte(dst[from:])
		case end > len(dst):
			return ErrTooLong
		default:
			repeat(dst[from:end], out-from)
		}
		out = end
	}
}

// repeat fills data with copies of its first period bytes.
func repeat(data []byte, period int) {
	for period < len(data) {
		period += copy(data[period:], data[:period])
	}
}
