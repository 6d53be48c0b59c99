package matrix

import (
	"math"

	"github.com/shardfs/shardfs/internal/base/array"
)

// A TransposedPart is a range of a matrix that is stored column by column.
type TransposedPart struct {
	dst                  []byte
	first, height, width int
	elementSize          int
	parts                [3]rectangle
}

// NewTransposedPart returns the part that fills dst with the elements from flat
// index first of a height×width matrix. Elements have 2, 4 or 8 bytes.
func NewTransposedPart(dst []byte, first, height, width, elementSize int) TransposedPart {
	return TransposedPart{dst, first, height, width, elementSize, split(first, len(dst)/elementSize, width)}
}

// Needs returns the range of columns that must be passed to Take.
func (m *TransposedPart) Needs() (from, to int) {
	from = math.MaxInt
	for _, r := range m.parts {
		if !r.empty() {
			from, to = min(from, r.left), max(to, r.right)
		}
	}
	return min(from, to), to
}

// Take writes the elements of the part that come from columns, which holds whole columns
// from index at on.
func (m *TransposedPart) Take(columns []byte, at int) {
	switch m.elementSize {
	case 2:
		transpose[uint16](m, columns, at)
	case 4:
		transpose[uint32](m, columns, at)
	default:
		transpose[uint64](m, columns, at)
	}
}

// tileWidth columns are read side by side, to write whole cache lines.
const tileWidth = 16

func transpose[T array.Number](m *TransposedPart, columns []byte, at int) {
	dst, src := array.As[T](m.dst), array.As[T](columns)
	for _, r := range m.parts {
		end := min(r.right, at+len(src)/m.height)
		for left := max(r.left, at); left < end; left += tileWidth {
			tile := src[(left-at)*m.height:]
			for row := r.top; row < r.bottom; row++ {
				line := dst[row*m.width+left-m.first:][:min(tileWidth, end-left)]
				for k := range line {
					line[k] = tile[k*m.height+row]
				}
			}
		}
	}
}
