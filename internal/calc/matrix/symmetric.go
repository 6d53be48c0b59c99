package matrix

import (
	"math"
	"sort"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/simd"
	"github.com/shardfs/shardfs/npy"
)

// Symmetric returns the n×n float64 matrix whose upper triangle is stored row by row in
// triangle. Each row needs an element from every stored row above it, so the triangle is
// cached, in pieces.
func Symmetric(c *cache.Cache, triangle npy.Array, n int) npy.Array {
	const pieceLength = 1 << 17
	owner, length := cache.NewOwner(), n*(n+1)/2
	return array.New(array.Float64, []int64{int64(n), int64(n)}, func(dst []byte, first int64) error {
		part := NewSymmetricPart[float64](array.As[float64](dst), int(first), n, 1)
		from, to := part.Needs()
		for at := from - from%pieceLength; at < to; at += pieceLength {
			piece, err := c.Bytes(cache.Key{Owner: owner, Part: int64(at)}, 8*min(pieceLength, length-at), func(dst []byte) error {
				return array.ReadAs(c, triangle, array.As[float64](dst), int64(at))
			})
			if err != nil {
				return err
			}
			part.Take(array.As[float64](piece.Bytes()), at)
			piece.Release()
		}
		return nil
	})
}

// An Element is a type in which a triangle is stored.
type Element interface{ int32 | float64 }

// A SymmetricPart is a range of a symmetric matrix whose upper triangle is
// stored row by row.
type SymmetricPart[T Element, F simd.Float] struct {
	dst      []F
	first, n int
	factor   float64
	parts    [3]rectangle
}

// NewSymmetricPart returns the part that fills dst with the elements from flat
// index first of an n×n matrix, each multiplied by factor in float64.
func NewSymmetricPart[T Element, F simd.Float](dst []F, first, n int, factor float64) SymmetricPart[T, F] {
	return SymmetricPart[T, F]{dst: dst, first: first, n: n, factor: factor, parts: split(first, len(dst), n)}
}

// stored returns where element (row, column) is in the triangle, for row ≤ column.
func (m *SymmetricPart[T, F]) stored(row, column int) int { return row*m.n - row*(row+1)/2 + column }

// Needs returns the range of the triangle that must be passed to Take.
func (m *SymmetricPart[T, F]) Needs() (from, to int) {
	from = math.MaxInt
	for _, r := range m.parts {
		if !r.empty() {
			from = min(from, m.stored(min(r.top, r.left), max(r.top, r.left)))
			to = max(to, m.stored(min(r.bottom, r.right)-1, max(r.bottom, r.right)-1)+1)
		}
	}
	return min(from, to), to
}

// A piece is a range of the triangle.
type piece[T Element] struct {
	values     []T
	start, end int
}

// Take writes the elements of the part that come from values, which start at index at of the
// triangle.
func (m *SymmetricPart[T, F]) Take(values []T, at int) {
	p := piece[T]{values, at, at + len(values)}
	top := sort.Search(m.n, func(row int) bool { return m.stored(row, m.n) > p.start })
	bottom := sort.Search(m.n, func(row int) bool { return m.stored(row, row) >= p.end })
	for _, r := range m.parts {
		if r.empty() {
			continue
		}
		for row := max(top, r.top); row < min(bottom, r.bottom); row++ {
			if values, column := m.clip(p, row, max(row, r.left), r.right); len(values) > 0 {
				m.scale(m.dst[row*m.n+column-m.first:], values)
			}
		}
		m.mirror(p, r, max(top, r.left), min(bottom, r.right, r.bottom-1))
	}
}

func (m *SymmetricPart[T, F]) scale(dst []F, values []T) {
	if integers, ok := any(values).([]int32); ok {
		simd.Scale(dst, integers, m.factor)
		return
	}
	for i, value := range values {
		dst[i] = F(float64(value) * m.factor)
	}
}

// clip returns the part of columns [from, to) of a stored row that p holds,
// and the column where it starts.
func (m *SymmetricPart[T, F]) clip(p piece[T], row, from, to int) ([]T, int) {
	base := m.stored(row, 0)
	from, to = max(from, p.start-base), min(to, p.end-base)
	if from >= to {
		return nil, from
	}
	return p.values[base+from-p.start : base+to-p.start], from
}

// mirror turns stored rows [top, bottom) into columns of r, below the diagonal.
func (m *SymmetricPart[T, F]) mirror(p piece[T], r rectangle, top, bottom int) {
	// The piece may hold only a part of its first row, and of its last.
	if top < bottom && m.stored(top, top) < p.start {
		m.mirrorRow(p, top, max(top+1, r.top), r.bottom)
		top++
	}
	if top < bottom && m.stored(bottom-1, m.n) > p.end {
		bottom--
		m.mirrorRow(p, bottom, max(bottom+1, r.top), r.bottom)
	}
	m.mirrorRectangle(p, rectangle{top, min(bottom, r.top), r.top, r.bottom})

	// The other rows start within r's columns, and so form a staircase.
	top = max(top, r.top)
	left := top
	for ; left < bottom; left += simd.Tile {
		right := min(left+simd.Tile, r.bottom)
		m.mirrorRectangle(p, rectangle{top, left, left, right})
		for row := left; row < min(right, bottom); row++ {
			m.mirrorRow(p, row, row+1, right)
		}
	}
	m.mirrorRectangle(p, rectangle{top, bottom, left, r.bottom})
}

// mirrorRectangle mirrors a rectangle of the triangle that p holds whole.
func (m *SymmetricPart[T, F]) mirrorRectangle(p piece[T], r rectangle) {
	if r.empty() {
		return
	}
	if integers, ok := any(p.values).([]int32); ok {
		simd.Mirror(m.dst[r.left*m.n+r.top-m.first:], m.n, simd.Triangle{
			Values: integers[m.stored(r.top, r.left)-p.start:],
			Step:   m.n - r.top - 1, Rows: r.bottom - r.top, Columns: r.right - r.left,
		}, m.factor)
		return
	}
	for row := r.top; row < r.bottom; row++ {
		m.mirrorRow(p, row, r.left, r.right)
	}
}

func (m *SymmetricPart[T, F]) mirrorRow(p piece[T], row, from, to int) {
	values, column := m.clip(p, row, from, to)
	for i, value := range values {
		m.dst[(column+i)*m.n+row-m.first] = F(float64(value) * m.factor)
	}
}
