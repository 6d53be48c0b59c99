package matrix

import (
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/simd"
	"github.com/shardfs/shardfs/npy"
)

// Permuted returns stored with a permutation applied. It calls permutation once, at the
// first read. Each read fetches the span of stored rows that it needs. Basis functions move
// only within their atom, so that span is little larger than the read.
//
// The result is an [array.Rounder], which rounds to float32 first and then permutes.
func Permuted(c *cache.Cache, stored npy.Array, permutation func() *Permutation) npy.Array {
	permutation = sync.OnceValue(permutation)
	return array.WithRounded(permuted(c, stored, permutation), func() npy.Array { return permuted(c, array.Rounded(c, stored), permutation) })
}

func permuted(c *cache.Cache, stored npy.Array, permutation func() *Permutation) npy.Array {
	width, size := int(stored.Shape()[1]), stored.DType().Size
	return array.New(stored.DType(), stored.Shape(), func(dst []byte, first int64) error {
		if len(dst) == 0 {
			return nil
		}
		p := permutation()
		top, bottom := p.Needs(int(first), len(dst)/size)
		rows, err := c.Scratch((bottom - top) * width * size)
		if err != nil {
			return err
		}
		defer rows.Release()
		if err := stored.Read(rows.Bytes(), int64(top*width)); err != nil {
			return err
		}
		p.Fill(dst, int(first), rows.Bytes(), top, size)
		return nil
	})
}

// A Permutation moves the rows of a floating-point matrix and changes the signs
// of some. For a square matrix it may do the same to the columns.
type Permutation struct {
	from    []int32
	negated []bool
	columns *simd.Gather // nil if the columns are not permuted
	width   int
}

// PermuteRows returns the permutation in which row i is the source's row from[i],
// times −1 where negated[i] is set.
func PermuteRows(from []int32, negated []bool, width int) *Permutation {
	return &Permutation{from: from, negated: negated, width: width}
}

// PermuteSquare is [PermuteRows] for the rows and the columns of a matrix of f4 or f8.
func PermuteSquare(from []int32, negated []bool) *Permutation {
	p := PermuteRows(from, negated, len(from))
	p.columns = new(simd.NewGather(from, negated))
	return p
}

// Needs returns the range of source rows that is needed for count elements from flat index
// first. count must be positive.
func (p *Permutation) Needs(first, count int) (top, bottom int) {
	rows := p.from[first/p.width : (first+count-1)/p.width+1]
	return int(slices.Min(rows)), int(slices.Max(rows)) + 1
}

// Fill fills dst with the permuted matrix from flat index first. rows holds the source's
// rows from top on, and an element has size bytes.
func (p *Permutation) Fill(dst []byte, first int, rows []byte, top, size int) {
	for row, left := first/p.width, first%p.width; len(dst) > 0; row, left = row+1, 0 {
		line := dst[:min(len(dst), (p.width-left)*size)]
		source := rows[(int(p.from[row])-top)*p.width*size:][:p.width*size]
		dst = dst[len(line):]
		switch {
		case p.columns == nil:
			copy(line, source[left*size:])
			for i := size - 1; i < len(line) && p.negated[row]; i += size {
				line[i] ^= 0x80 // the sign is the top bit of the last byte
			}
		case size == array.Float32.Size:
			simd.GatherRow(*p.columns, array.As[uint32](line), array.As[uint32](source), left, p.negated[row])
		default:
			simd.GatherRow(*p.columns, array.As[uint64](line), array.As[uint64](source), left, p.negated[row])
		}
	}
}
