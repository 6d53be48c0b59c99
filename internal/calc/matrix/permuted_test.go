package matrix

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/array"
)

func checkPermutation[T float32 | float64](t *rapid.T, elementSize int) {
	height, square := rapid.IntRange(1, 30).Draw(t, "height"), rapid.Bool().Draw(t, "square")
	from := make([]int32, height)
	for i := range from {
		from[i] = int32(i)
	}
	from, negated := rapid.Permutation(from).Draw(t, "from"), rapid.SliceOfN(rapid.Bool(), height, height).Draw(t, "negated")
	width, p := height, PermuteSquare(from, negated)
	if !square {
		width = rapid.IntRange(1, 30).Draw(t, "width")
		p = PermuteRows(from, negated, width)
	}
	source, want := make([]T, height*width), make([]T, height*width)
	for i := range source {
		source[i] = T(i) - 7.5
	}
	for i := range want {
		row, column, negate := i/width, i%width, negated[i/width]
		if square {
			column, negate = int(from[column]), negate != negated[column]
		}
		want[i] = source[int(from[row])*width+column]
		if negate {
			want[i] = -want[i]
		}
	}
	first := rapid.IntRange(0, len(want)-1).Draw(t, "first")
	got := make([]T, rapid.IntRange(1, len(want)-first).Draw(t, "count"))
	top, bottom := p.Needs(first, len(got))
	p.Fill(array.Bytes(got), first, array.Bytes(source[top*width:bottom*width]), top, elementSize)
	if !slices.Equal(got, want[first:][:len(got)]) {
		t.Fatalf("got %v, want %v", got, want[first:][:len(got)])
	}
}

func TestPermutationGivesAnyRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkPermutation[float32](t, 4) })
	rapid.Check(t, func(t *rapid.T) { checkPermutation[float64](t, 8) })
}

func TestPermutationNegatesFloat16(t *testing.T) {
	const one, two, minusOne = 0x3c00, 0x4000, 0xbc00
	got := make([]uint16, 2)
	PermuteRows([]int32{1, 0}, []bool{false, true}, 1).Fill(array.Bytes(got), 0, array.Bytes([]uint16{one, two}), 0, 2)
	if !slices.Equal(got, []uint16{two, minusOne}) {
		t.Errorf("got %#x", got)
	}
}
