// Package inflate decodes zlib and gzip data (RFC 1950 to 1952) from one buffer
// into another, and the raw streams of zip files in pieces.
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

// ErrDamaged means that the input is not a valid stream.
var ErrDamaged = errors.New("is damaged or cut short")

var errChecksum = errors.New("fails its checksum")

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

// offset returns the position of the first input byte that is entirely unread.
func (r bitReader) offset() int { return r.next - int(r.count/8) }

type decoder struct {
	bitReader
	progress
	format              *Format
	src, dst            []byte
	out                 int
	literals, distances code
}

// The kinds of block, by their numbers in the format.
const stored, fixed, dynamic = 0, 1, 2

// progress is how far a block has been decoded.
type progress struct {
	isOpen, isLast bool
	kind           int
	lengths        wordLengths
	// left is how many bytes did not fit into the output. They belong to a stored block,
	// or to a copy from distance bytes back. If distance is 0, the one byte left is
	// literal.
	left, distance int
	literal        byte
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

func (d *decoder) release() {
	d.src, d.dst = nil, nil
	decoders.Put(d)
}

// inflate decodes the DEFLATE stream at src[start:] into the start of dst. It
// returns the number of bytes that it made, and what follows the stream in src.
func inflate(dst, src []byte, start int) (n int, rest []byte, err error) {
	if len(src) < wordSize {
		return 0, nil, ErrDamaged
	}
	d := decoders.Get().(*decoder)
	defer d.release()
	d.bitReader, d.format, d.src, d.dst, d.out = bitReader{next: start}, Deflate, src, dst, 0
	for d.isOpen, d.isLast = false, false; d.isOpen || !d.isLast; {
		err := d.step()
		if d.offset() > len(src) { // the block went on into the zeros past the end
			return 0, nil, ErrDamaged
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

// step reads the header of a block, or else the rest of the open one. After
// ErrTooLong the output is full, and another step can go on with more room.
func (d *decoder) step() (err error) {
	switch {
	case !d.isOpen:
		return d.openBlock()
	case d.kind == stored:
		err = d.copyStored()
	case !d.finishSymbol():
		err = ErrTooLong
	case d.kind == fixed:
		err = d.expand(d.format.fixedLiterals, d.format.fixedDistances)
	default:
		err = d.expand(&d.literals, &d.distances)
	}
	d.isOpen = err != nil
	return err
}

func (d *decoder) openBlock() error {
	d.isOpen, d.isLast, d.kind, d.left = true, d.read(1) == 1, d.read(2), 0
	isValid := d.kind == fixed || d.kind == dynamic && d.readCodes()
	if d.kind == stored {
		d.bitReader = bitReader{next: d.offset()}
		d.left = d.read(16)
		isValid = d.left^d.read(16) == 0xffff
	}
	if !isValid {
		return ErrDamaged
	}
	return nil
}

func (d *decoder) copyStored() error {
	start, size := d.offset(), min(d.left, len(d.dst)-d.out)
	if start+size > len(d.src) {
		return ErrDamaged
	}
	d.out += copy(d.dst[d.out:], d.src[start:start+size])
	d.bitReader, d.left = bitReader{next: start + size}, d.left-size
	if d.left > 0 {
		return ErrTooLong
	}
	return nil
}

// finishSymbol writes as much as fits of the literal or copy that expand could not
// finish. It reports whether it has written all of it.
func (d *decoder) finishSymbol() bool {
	switch size := min(d.left, len(d.dst)-d.out); {
	case size == 0:
	case d.distance == 0:
		d.dst[d.out], d.out, d.left = d.literal, d.out+1, 0
	default:
		repeat(d.dst[d.out-d.distance:d.out+size], d.distance)
		d.out, d.left = d.out+size, d.left-size
	}
	return d.left == 0
}

// expand decodes the literals and copies of one block.
func (d *decoder) expand(literals, distances *code) error {
	const run = 4 // one refill has enough bits for this many short words, and to peek at the next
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
		r = r.drop(s.length())
		switch {
		case s&isCopy != 0:
		case s&isLiteral != 0 && out < len(dst):
			dst[out] = byte(s.value())
			out++
			continue
		case s&isLongCopy != 0:
			r = r.refill(src)
		default:
			d.bitReader, d.out = r, out
			d.left, d.distance, d.literal = 1, 0, byte(s.value())
			return s.stop()
		}
		end := out + s.value() + r.peek(s.extraBits())
		r = r.drop(s.extraBits())
		s = distances.short[r.bits%shortCodes]
		if s == 0 {
			s = distances.long(r.bits)
		}
		r = r.drop(s.length())
		from := out - s.value() - r.peek(s.extraBits())
		r = r.drop(s.extraBits())
		switch {
		case s&isCopy == 0 || from < 0:
			return ErrDamaged
		case end <= out+wordSize && from+wordSize <= out && out+wordSize <= len(dst):
			// A fixed-size move is inlined. The extra bytes that it writes are overwritten later.
			*(*[wordSize]byte)(dst[out:]) = [wordSize]byte(dst[from:])
		case end > len(dst):
			d.bitReader, d.out, d.left, d.distance = r, out, end-out, out-from
			d.finishSymbol()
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
