package inflate

import (
	"bytes"
	"errors"
	"io"

	"github.com/shardfs/shardfs/internal/base/cache"
)

// A Point is a position in a raw stream, with the decoder state that is needed to resume
// there. It may lie anywhere, even inside a copy. It never changes, so any number of
// readers can share it.
type Point struct {
	format *Format
	offset int64
	bit    int64  // the position of the next bit of input
	window []byte // the last output, to which copies may refer
	progress
}

// Start returns the point at which every stream of the format begins.
func (f *Format) Start() *Point { return &Point{format: f} }

// Offset returns how many bytes of output come before p.
func (p *Point) Offset() int64 { return p.offset }

// InputOffset returns how many bytes of input come before p.
func (p *Point) InputOffset() int64 { return p.bit / 8 }

// Size returns about how much memory p takes.
func (p *Point) Size() int { return len(p.window) + 512 }

const (
	// maxHeaderSize is an upper bound on the size of a block's header, and so of any symbol.
	maxHeaderSize = 1 << 10
	// maxInputRatio is how many bytes of input one byte of output can take within
	// a block. The worst is a copy of 3 bytes in 60 bits.
	maxInputRatio = 3
)

// Decode fills dst with the output that follows p, and returns the point after
// that. It fails with [ErrDamaged], or with the error of input or of c, from which
// it borrows scratch.
func (p *Point) Decode(dst []byte, input *io.SectionReader, c *cache.Cache) (*Point, error) {
	// The input buffer is large enough for one read, even of incompressible data.
	outputSize, inputSize := len(p.window)+len(dst), len(dst)+len(dst)/64+4*maxHeaderSize
	scratch, err := c.Scratch(outputSize + inputSize)
	if err != nil {
		return nil, err
	}
	defer scratch.Release()
	output := scratch.Bytes()[:outputSize]
	d := decoders.Get().(*decoder)
	defer d.release()
	d.format, d.progress, d.out = p.format, p.progress, copy(output, p.window)
	if d.isOpen && d.kind == dynamic {
		d.buildCodes() // cannot fail, since readCodes has accepted these lengths
	}
	bit := p.bit
	for d.out < len(output) {
		start := bit / 8
		src := scratch.Bytes()[outputSize:][:min(int64(inputSize), input.Size()-start)]
		if n, err := input.ReadAt(src, start); n < len(src) {
			return nil, err
		}
		used, err := d.consume(output, src, uint32(bit%8), start+int64(len(src)) == input.Size())
		if err != nil {
			return nil, err
		}
		bit = 8*start + int64(used)
	}
	copy(dst, output[len(p.window):])
	window := bytes.Clone(output[max(len(output)-p.format.window, 0):])
	return &Point{p.format, p.offset + int64(len(dst)), bit, window, d.progress}, nil
}

// consume decodes src, starting at the given bit of its first byte, until the output is
// full or more input is needed. isEnd says that src is the end of the stream. It returns
// the position in src, in bits, at which it stopped.
func (d *decoder) consume(output, src []byte, bit uint32, isEnd bool) (int, error) {
	d.bitReader, d.src = bitReader{}, src
	if len(src) < wordSize {
		d.src = append(make([]byte, 0, wordSize), src...)[:wordSize]
	}
	for d.read(bit); d.out < len(output); {
		// The decoder does not check for the end of its input, so limit the output to
		// what the input in src is sure to fill.
		room := len(output) - d.out
		if !isEnd {
			room = min(room, (len(src)-d.offset()-maxHeaderSize)/maxInputRatio)
		}
		if room <= 0 {
			break
		}
		if d.isLast && !d.isOpen {
			return 0, ErrDamaged
		}
		d.dst = output[:d.out+room]
		if err := d.step(); err != nil && !errors.Is(err, ErrTooLong) || d.offset() > len(src) {
			return 0, ErrDamaged
		}
	}
	return 8*d.next - int(d.count), nil
}
