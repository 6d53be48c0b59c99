package inflate

import (
	"bytes"
	"errors"
	"io"

	"github.com/shardfs/shardfs/internal/base/cache"
)

// A Point is a place in a raw stream, with all that it takes to go on from there.
// It may lie anywhere, also inside a copy. It never changes, so any number of
// readers can share it.
type Point struct {
	format *Format
	offset int64
	bit    int64  // of the input that comes next
	window []byte // the output before it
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
	// maxHeaderSize is above the size of a block's header, and so of any symbol.
	maxHeaderSize = 1 << 10
	// maxInputRatio is how many bytes of input one byte of output can take within
	// a block. The worst is a copy of 3 bytes in 60 bits.
	maxInputRatio = 3
)

// Decode fills dst with the output that follows p, and returns the point after
// that. It fails with [ErrDamaged], or with the error of input or of c, from which
// it borrows scratch.
func (p *Point) Decode(dst []byte, input *io.SectionReader, c *cache.Cache) (*Point, error) {
	// One read is enough, even for data that has not shrunk.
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
		d.buildCodes() // they were sound when they were read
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

// consume decodes from a bit of the first byte of src on, until the output is full
// or more input is needed. It returns the bit at which it has stopped.
func (d *decoder) consume(output, src []byte, bit uint32, isEnd bool) (int, error) {
	d.bitReader, d.src = bitReader{}, src
	if len(src) < wordSize {
		d.src = append(make([]byte, 0, wordSize), src...)[:wordSize]
	}
	for d.read(bit); d.out < len(output); {
		// The decoder does not look for the end of its input. So it gets no more
		// room than the input at hand is sure to fill.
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
