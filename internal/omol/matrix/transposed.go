package matrix

import (
	"math"

	"github.com/shardfs/shardfs/internal/base/array"
)

// A TransposedBand is a range of a matrix that is stored column by column.
type TransposedBand struct {
	dst                  []byte
	first, height, width int
	elementSize          int
	parts                [3]rectangle
}

// NewTransposedBand returns the band that fills dst with the elements from flat
// index first of a height×width matrix. Elements have 2, 4 or 8 bytes.
func NewTransposedBand(dst []byte, first, height, width, elementSize int) TransposedBand {
	return TransposedBand{dst, first, height, width, elementSize, split(first, len(dst)/elementSize, width)}
}

// Needs returns the range of columns that the band draws on.
func (b *TransposedBand) Needs() (from, to int) {
	from = math.MaxInt
	for _, r := range b.parts {
		if !r.empty() {
			from, to = min(from, r.left), max(to, r.right)
		}
	}
	return min(from, to), to
}

// Take fills in all that follows from whole columns, the first of which is at.
func (b *TransposedBand) Take(columns []byte, at int) {
	switch b.elementSize {
	case 2:
		transpose[uint16](b, columns, at)
	case 4:
		transpose[uint32](b, columns, at)
	default:
		transpose[uint64](b, columns, at)
	}
}

// tileWidth columns are read side by side, to write whole cache lines.
const tileWidth = 16

func transpose[T array.Number](b *TransposedBand, columns []byte, at int) {
	dst, src := array.As[T](b.dst), array.As[T](columns)
	for _, r := range b.parts {
		end := min(r.right, at+len(src)/b.height)
		for left := max(r.left, at); left < end; left += tileWidth {
			tile := src[(left-at)*b.height:]
			for row := r.top; row < r.bottom; row++ {
				line := dst[row*b.width+left-b.first:][:min(tileWidth, end-left)]
				for k := range line {
					line[k] = tile[k*b.height+row]
				}
			}
		}
	}
}
