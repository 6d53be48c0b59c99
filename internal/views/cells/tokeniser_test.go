package cells

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// plainTokens is the definition: sort all values that are not zero.
func plainTokens(counts []float32, columns []int32, width int) (t tokens, ok bool) {
	scale, values := 10_000/pairwiseSum(counts), make([]float32, len(columns))
	for gene, column := range columns {
		values[gene] = logExpression(counts[column], scale)
		if !isFinite(values[gene]) {
			return t, false
		}
		if values[gene] != 0 {
			t.genes = append(t.genes, int32(gene))
		}
	}
	ok = len(t.genes) > 0
	slices.SortStableFunc(t.genes, func(a, b int32) int { return cmp.Compare(values[b], values[a]) })
	t.genes = append(t.genes, slices.Repeat([]int32{int32(len(columns))}, width)...)[:width]
	for _, gene := range t.genes {
		t.values = append(t.values, append(values, 0)[gene])
	}
	return t, ok
}

func TestTokeniserAgreesWithASort(t *testing.T) {
	count := rapid.OneOf(
		rapid.Map(rapid.IntRange(0, 5), func(n int) float32 { return float32(n) }),
		rapid.Map(rapid.IntRange(0, 9), func(n int) float32 { return float32(1<<23 + n) }), // these round to ties
		rapid.SampledFrom([]float32{1e-45, -1e-3, float32(math.Copysign(0, -1)), 0.5}),
	)
	rapid.Check(t, func(t *rapid.T) {
		columns := rapid.SliceOfN(rapid.Int32Range(0, 29), 1, 40).Draw(t, "columns")
		width, reused := rapid.IntRange(1, 45).Draw(t, "width"), newTokeniser(len(columns), 10_000)
		for range 3 {
			counts := rapid.SliceOfN(count, 30, 30).Draw(t, "counts")
			want, ok := plainTokens(counts, columns, width)
			got := tokens{make([]int32, width), make([]float32, width)}
			err := reused.tokenise(got, counts, columns)
			if ok != (err == nil) || ok && (!slices.Equal(got.genes, want.genes) || !slices.Equal(got.values, want.values)) {
				t.Fatalf("got %v and error %v, want %v and %v", got, err, want, ok)
			}
		}
	})
}

func TestCellsThatCannotBeTokenised(t *testing.T) {
	for _, c := range []struct {
		counts []float32
		want   error
	}{
		{[]float32{0, 0}, errNoCounts},
		{[]float32{0, 3}, errNoGenes},
		{[]float32{-1, 3}, errNotFinite},
		{[]float32{1, float32(math.NaN())}, errNotFinite},
		{[]float32{1, float32(math.Inf(1))}, errNotFinite},
	} {
		if err := newTokeniser(1, 10_000).tokenise(tokens{}, c.counts, []int32{0}); !errors.Is(err, c.want) {
			t.Errorf("%v gives %v, want %v", c.counts, err, c.want)
		}
	}
}

func TestSumRoundsAsNumPyDoes(t *testing.T) {
	for n, want := range map[int]float32{7: 2.5928573608398438, 100: 5.187378406524658, 1000: 7.485471725463867} {
		values := make([]float32, n)
		for i := range values {
			values[i] = 1 / float32(i+1)
		}
		if got := pairwiseSum(values); got != want {
			t.Errorf("the first %d reciprocals sum to %v, want %v", n, got, want)
		}
	}
}

func BenchmarkTokenise(b *testing.B) {
	const genes, vocabulary, width = 8563, 3000, 512
	random := rand.New(rand.NewPCG(1, 2))
	cells, columns := make([]float32, 64*genes), make([]int32, vocabulary)
	for i := range cells {
		cells[i] = float32(int(2 * random.ExpFloat64() * random.ExpFloat64()))
	}
	for i := range columns {
		columns[i] = random.Int32N(genes)
	}
	t, dst := newTokeniser(vocabulary, 10_000), tokens{make([]int32, width), make([]float32, width)}
	for i := 0; b.Loop(); i++ {
		if err := t.tokenise(dst, cells[i%64*genes:][:genes], columns); err != nil {
			b.Fatal(err)
		}
	}
}
