package matrix

import (
	"math"
	"sort"

	"github.com/shardfs/shardfs/internal/base/simd"
)

// A SymmetricPart is a range of a symmetric matrix whose upper triangle is
// stored row by row, as integers.
type SymmetricPart struct {
	dst      []float64
	first, n int
	factor   float64
	parts    [3]rectangle
}

// NewSymmetricPart returns the part that fills dst with the elements from flat
// index first of an n×n matrix, each multiplied by factor.
func NewSymmetricPart(dst []float64, first, n int, factor float64) SymmetricPart {
	return SymmetricPart{dst: dst, first: first, n: n, factor: factor, parts: split(first, len(dst), n)}
}

// stored returns where element (row, column) is in the triangle, for row ≤ column.
func (m *SymmetricPart) stored(row, column int) int { return row*m.n - row*(row+1)/2 + column }

// Needs returns the range of the triangle that the part draws on.
func (m *SymmetricPart) Needs() (from, to int) {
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
type piece struct {
	values     []int32
	start, end int
}

// Take fills in all that follows from values, which start at index at of the triangle.
func (m *SymmetricPart) Take(values []int32, at int) {
	p := piece{values, at, at + len(values)}
	top := sort.Search(m.n, func(row int) bool { return m.stored(row, m.n) > p.start })
	bottom := sort.Search(m.n, func(row int) bool { return m.stored(row, row) >= p.end })
	for _, r := range m.parts {
		if r.empty() {
			continue
		}
		for row := max(top, r.top); row < min(bottom, r.bottom); row++ {
			if values, column := m.clip(p, row, max(row, r.left), r.right); len(values) > 0 {
				simd.Scale(m.dst[row*m.n+column-m.first:], values, m.factor)
			}
		}
		m.mirror(p, r, max(top, r.left), min(bottom, r.right, r.bottom-1))
	}
}

// clip returns the part of columns [from, to) of a stored row that p holds,
// and the column where it starts.
func (m *SymmetricPart) clip(p piece, row, from, to int) ([]int32, int) {
	base := m.stored(row, 0)
	from, to = max(from, p.start-base), min(to, p.end-base)
	if from >= to {
		return nil, from
	}
	return p.values[base+from-p.start : base+to-p.start], from
}

// mirror turns stored rows [row, end) into columns of r, below the diagonal.
func (m *SymmetricPart) mirror(p piece, r rectangle, row, end int) {
	for row < end {
		// Rows go in groups from the first column that all of them have.
		shared := max(row+simd.Lanes, r.top)
		last := row + simd.Lanes - 1
		if last >= end || shared >= r.bottom || m.stored(row, shared) < p.start || m.stored(last, r.bottom) > p.end {
			m.mirrorRow(p, row, max(row+1, r.top), r.bottom)
			row++
			continue
		}
		var group [simd.Lanes][]int32
		for k := range group {
			group[k] = p.values[m.stored(row+k, shared)-p.start:][:r.bottom-shared]
			// Short runs, far apart, defeat the processor's own prefetcher.
			if next := m.stored(row+k+2*simd.Lanes, shared) - p.start; next >= 0 && next < len(p.values) {
				simd.Prefetch(p.values[next:min(next+min(len(group[k]), 128), len(p.values))])
			}
			if shared > r.top {
				m.mirrorRow(p, row+k, max(row+k+1, r.top), shared)
			}
		}
		simd.ScaleTransposed(m.dst[shared*m.n+row-m.first:], m.n, &group, m.factor)
		row += simd.Lanes
	}
}

func (m *SymmetricPart) mirrorRow(p piece, row, from, to int) {
	values, column := m.clip(p, row, from, to)
	for i, value := range values {
		m.dst[(column+i)*m.n+row-m.first] = float64(value) * m.factor
	}
}
