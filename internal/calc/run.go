package calc

import (
	"errors"
	"slices"
	"sort"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/source"
)

// A Run is the range [From, To) of a listing. All its calculations are in one shard.
type Run struct {
	Shard    *Shard
	From, To int
	listing  *Listing
	start    int // the position of the shard's first row in the index
}

// Runs splits the calculations in [from, to) by shard.
func (l *Listing) Runs(from, to int) []Run {
	var runs []Run
	for from < to {
		c := l.Calc(from)
		start := l.position(from) - c.Row
		count := sort.Search(to-from, func(k int) bool { return l.position(from+k) >= start+c.Shard.Len() })
		runs = append(runs, Run{Shard: c.Shard, From: from, To: from + count, listing: l, start: start})
		from += count
	}
	return runs
}

// Len returns the number of calculations.
func (r Run) Len() int { return r.To - r.From }

// Calc returns the run's calculation i.
func (r Run) Calc(i int) Calc { return Calc{r.Shard, r.listing.position(r.From+i) - r.start} }

// Name returns the directory name of the run's calculation i.
func (r Run) Name(i int) string { return r.listing.Name(r.From + i) }

// Part returns the range [from, to) of the run, counted from its start.
func (r Run) Part(from, to int) Run {
	r.From, r.To = r.From+from, r.From+to
	return r
}

// Span returns the smallest range of the shard's rows that covers the run.
func (r Run) Span() (first, count int) {
	first = r.Calc(0).Row
	return first, r.Calc(r.Len()-1).Row + 1 - first
}

// picked returns the calculations' positions in the index, or nil if the run has
// every row of its Span.
func (r Run) picked() []int32 {
	if _, count := r.Span(); count == r.Len() {
		return nil
	}
	return r.listing.picked[r.From:r.To]
}

// Inputs returns the inputs that determine the run's calculations and their
// versions.
func (r Run) Inputs() (source.Inputs, error) {
	s := r.Shard
	var rows []int32 // nil for all
	if r.Len() < s.Len() {
		for i := range r.Len() {
			rows = append(rows, int32(r.Calc(i).Row))
		}
	}
	inputs, err := s.Version(r.Span())
	return inputs.And(source.Shape(s.Name, s.Names.Text, array.Bytes(rows))), err
}

// Values reads the column like, which may come from another shard's layout. A
// calculation that lacks the column has a missing value. Even for an integer column,
// the result holds floats if some values are not whole.
func (r Run) Values(like *Column) (Values, error) {
	first, count := r.Span()
	v, err := r.Shard.Values(like.Name, first, count)
	if err != nil {
		return Values{}, err
	}
	if picked := r.picked(); picked != nil {
		v = v.Pick(picked, picked[0])
	}
	converted, err := r.Shard.convert(v, like, first, r.Len())
	converted.LeftOut = v.LeftOut
	return converted, err
}

// Scalars is [Run.Values] for a column that the user has named. It also fails if a
// calculation has its value in an array of one element, which would look missing.
func (r Run) Scalars(like *Column) (Values, error) {
	layouts, err := r.Shard.Layouts()
	if err != nil || !slices.ContainsFunc(layouts, func(l *Layout) bool { return l.HasArrayFor(like) }) {
		return r.Values(like) // which reports the error if it matters
	}
	for i := range r.Len() {
		a, err := r.Calc(i).Array(like.Name + ".npy")
		if source.IsTemporaryOrStale(err) {
			return Values{}, err
		}
		if err == nil && array.Count(a.Shape()) == 1 {
			return Values{}, r.Calc(i).Errorf("has an array of one element for %s, which is a scalar in other calculations. Save it with .item()", like.Name)
		}
	}
	return r.Values(like)
}

// IsOMol25 returns a function that tells whether the run's calculation i follows the
// conventions of OMol25. It reads a calculation only if the shard has both sorts. A
// calculation that cannot be read counts as another sort, and fails when its values are read.
func (r Run) IsOMol25() func(i int) bool {
	layouts, _ := r.Shard.Layouts()
	count := CountOMol25(layouts)
	return func(i int) bool {
		if count == 0 || count == len(layouts) {
			return count > 0
		}
		layout, err := r.Calc(i).Layout()
		return err == nil && layout.IsOMol25
	}
}

// ColumnInputs returns the source files behind a column's values.
func (r Run) ColumnInputs(column *Column) (source.Inputs, error) {
	first, count := r.Span()
	return r.Shard.ColumnInputs(column.Name, first, count)
}

// Sizes is [Measurer.Sizes] for the run. It returns [errors.ErrUnsupported] if the
// shard's reader is not a Measurer.
func (r Run) Sizes(path string) ([]int64, error) {
	measurer, ok := r.Shard.Reader.(Measurer)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	first, count := r.Span()
	sizes, err := measurer.Sizes(path, first, count)
	if picked := r.picked(); picked != nil && err == nil {
		sizes = pick(sizes, picked, picked[0], 1)
	}
	return sizes, err
}
