package omol

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/source"
)

// A Listing is the calculations of a dataset, or some of them, in (shard name,
// row) order.
type Listing struct {
	*index
	picked []int32 // positions in the index, unless all are
	all    bool

	fault    error
	findings []finding // for each shard of the dataset; nil in a subset
}

// Fault returns why the listing may lack some calculations, or nil if it is whole.
func (l *Listing) Fault() error { return l.fault }

// WithFault returns the listing with a fault, unless it has one already.
func (l *Listing) WithFault(fault error) *Listing {
	faulty := *l
	faulty.fault = cmp.Or(l.fault, fault)
	return &faulty
}

// HasDuplicates reports whether some calculation of the dataset had to be renamed.
func (l *Listing) HasDuplicates() bool { return len(l.renamed) > 0 }

// Len returns the number of calculations.
func (l *Listing) Len() int {
	if l.all {
		return l.count
	}
	return len(l.picked)
}

func (l *Listing) position(i int) int {
	if l.all {
		return i
	}
	return int(l.picked[i])
}

// Calc returns calculation i.
func (l *Listing) Calc(i int) Calc { return l.calc(l.position(i)) }

// Name returns the directory name of calculation i.
func (l *Listing) Name(i int) string { return l.name(l.position(i)) }

// IsContested reports whether another calculation has the id of calculation i.
// Which of them a name stands for then depends on which shards there are.
func (l *Listing) IsContested(i int) bool { return l.contested[l.position(i)] }

// Inputs returns what decides which calculations the listing has, in which order.
func (l *Listing) Inputs() source.Inputs {
	inputs := source.Shape(l.Len())
	for _, run := range l.Runs(0, l.Len()) {
		inputs = inputs.And(run.Inputs())
	}
	return inputs.And(source.Shape(slices.Sorted(maps.Values(l.renamed))))
}

// Find returns the calculation that has a directory name.
func (l *Listing) Find(name string) (int, bool) {
	position, ok := l.find(name)
	if !ok || l.all {
		return position, ok
	}
	return slices.BinarySearch(l.picked, int32(position))
}

// Subset returns the listing of some calculations of l, given in ascending order.
func (l *Listing) Subset(chosen []int) *Listing {
	picked := make([]int32, len(chosen))
	for k, i := range chosen {
		picked[k] = int32(l.position(i))
	}
	return &Listing{index: l.index, picked: picked, fault: l.fault}
}

// Layouts returns the distinct layouts of the dataset's shards.
func (l *Listing) Layouts() []*Layout { return l.layouts }

// A Run is the calculations From to To of a listing, which are in one shard.
type Run struct {
	Shard    *Shard
	From, To int
	listing  *Listing
	start    int // of the shard in the index
}

// Runs splits the calculations in [from, to) by shard.
func (l *Listing) Runs(from, to int) []Run {
	var runs []Run
	for from < to {
		calc := l.Calc(from)
		start := l.position(from) - calc.Row
		count := sort.Search(to-from, func(k int) bool { return l.position(from+k) >= start+calc.Shard.Len() })
		runs = append(runs, Run{Shard: calc.Shard, From: from, To: from + count, listing: l, start: start})
		from += count
	}
	return runs
}

// Inputs returns what decides which calculations the run has.
func (r Run) Inputs() source.Inputs {
	s := r.Shard
	var rows []int32 // nil for all
	if r.Len() < s.Len() {
		for i := range r.Len() {
			rows = append(rows, int32(r.Calc(i).Row))
		}
	}
	return s.inputs.And(source.Shape(s.name, s.names.text, array.Bytes(rows)))
}

// Name returns the directory name of the run's calculation i.
func (r Run) Name(i int) string { return r.listing.Name(r.From + i) }

// Values returns a column's values for the run's calculations.
func (r Run) Values(column *Column) (Values, error) {
	first := r.listing.position(r.From)
	count := r.listing.position(r.To-1) + 1 - first
	v, err := r.Shard.Values(column, first-r.start, count)
	if err != nil || count == r.To-r.From {
		return v, err
	}
	picked := r.listing.picked[r.From:r.To]
	v.Floats, v.Ints = pick(v.Floats, picked, v.Width), pick(v.Ints, picked, 1)
	v.Texts, v.Lists = pick(v.Texts, picked, 1), pick(v.Lists, picked, 1)
	return v, nil
}

// pick returns the values at the positions, where values start at the first.
func pick[T any](values []T, positions []int32, width int) []T {
	if values == nil {
		return nil
	}
	picked := make([]T, 0, len(positions)*width)
	for _, position := range positions {
		picked = append(picked, values[int(position-positions[0])*width:][:width]...)
	}
	return picked
}

// A Selection holds the chosen calculations of each dataset that has any, or may
// have. The nil Selection chooses everything.
type Selection map[*Dataset]*Listing

// Listing returns all chosen calculations of d, or fails.
func (s Selection) Listing(d *Dataset) (*Listing, error) {
	if s == nil {
		return d.Listing()
	}
	listing, _ := s.Available(d) // only the nil Selection reads anything
	if listing.fault != nil {
		return nil, listing.fault
	}
	return listing, nil
}

// Available is to Listing as [Dataset.Available] is to [Dataset.Listing].
func (s Selection) Available(d *Dataset) (*Listing, error) {
	if s == nil {
		return d.Available()
	}
	return cmp.Or(s[d], NoCalculations), nil
}

// NoCalculations is an empty listing.
var NoCalculations = &Listing{index: &index{}}
