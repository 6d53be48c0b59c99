package calc

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
)

// A Listing is the calculations of a dataset, or some of them, in the order of
// their shards and rows.
type Listing struct {
	*index
	picked []int32 // the chosen positions in the index; unused if all is set
	all    bool

	fault    error
	findings []Finding // for each shard of the dataset; nil in a subset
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

// HasNameClash reports whether calculation i shares its name with another
// calculation or a nested dataset. Which calculation keeps the name then depends on
// which shards are present.
func (l *Listing) HasNameClash(i int) bool { return l.contested[l.position(i)] }

// Inputs returns the inputs that determine the listing's calculations and their
// order.
func (l *Listing) Inputs() (source.Inputs, error) {
	runs := l.Runs(0, l.Len())
	parts := make([]source.Inputs, len(runs))
	err := ForEachRun("checking versions", runs, 2*parallel.Cores, func(i int) (err error) {
		parts[i], err = runs[i].Inputs()
		return err
	})
	return source.Shape(l.Len()).And(parts...).And(source.Shape(slices.Sorted(maps.Values(l.renamed)))), err
}

// Find returns the number of the calculation with that directory name.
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

// Layouts returns the distinct layouts of the dataset's calculations, chosen or not.
// It may have to read each of them, or the saved index.
func (l *Listing) Layouts() ([]*Layout, error) {
	if l.count == 0 {
		return nil, nil
	}
	return l.layouts()
}

// Lacks reports whether a column cannot be read for some of the dataset's
// calculations, because only some of their arrays were downloaded or exported.
func (l *Listing) Lacks(column *Column) bool {
	if slices.ContainsFunc(l.shards, func(s *Shard) bool { return s.Lacking[column.Name] }) {
		return true
	}
	if !IsDerived(column.Name) {
		return false
	}
	layouts, _ := l.Layouts() // any error comes up again when the column is read
	return slices.ContainsFunc(layouts, func(layout *Layout) bool { return layout.Quantity(AtomicNumbers) == nil })
}

// A Selection maps each dataset to its chosen calculations. A dataset without any is
// left out, unless a fault makes that uncertain. The nil Selection chooses
// everything.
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

// Available is like [Selection.Listing], but returns a listing with a fault instead
// of failing on it, as [Dataset.Available] does.
func (s Selection) Available(d *Dataset) (*Listing, error) {
	if s == nil {
		return d.Available()
	}
	return cmp.Or(s[d], NoCalculations), nil
}

// NoCalculations is an empty listing.
var NoCalculations = &Listing{index: &index{}}
