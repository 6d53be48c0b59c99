package calcs

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// A datasetDir is the directory of a dataset, among the calculations or among the
// tables. Its positions fall into three ranges, of which only the first can be
// known without the dataset's index:
//
//   - the datasets that are nested in it
//   - the calculations of the readable shards, if some other shard has a fault. They
//     can be found by name, but are never listed. Normally this range is empty
//   - its own content, once all its shards are readable
type datasetDir struct {
	modTime time.Time
	parts   [3]func() (views.Dir, error)
	isWhole atomic.Bool // the third range has been loaded
	// byKey, if set, finds one calculation without the index. keyed counts its calls.
	byKey func(name string) (views.Node, error)
	keyed atomic.Int64
}

const (
	nestedPart = iota
	byNamePart
	wholePart
)

// datasetDir returns the directory of d, whose own entries content makes. If byName is set,
// the entries of readable shards can be found by name even if the dataset cannot be listed.
func (v *view) datasetDir(d *calc.Dataset, content func(*calc.Dataset, *calc.Listing) (views.Dir, error), byName bool) *datasetDir {
	dir := &datasetDir{modTime: d.ModTime()}
	dir.parts[nestedPart] = parallel.Once(func() (views.Dir, error) {
		children, err := d.Children()
		folder := tree.NewFolder(d.ModTime())
		for _, child := range children {
			if v.Selection == nil || v.shown[child.TreePath()] {
				folder.Add(child.Name(), v.datasetDir(child, content, byName))
			}
		}
		return folder, err
	})
	dir.parts[byNamePart] = parallel.Once(func() (views.Dir, error) {
		listing, err := v.Selection.Available(d)
		if err != nil || listing.Fault() == nil || !byName {
			return tree.NewFolder(d.ModTime()), err
		}
		return content(d, listing)
	})
	dir.parts[wholePart] = parallel.Once(func() (views.Dir, error) {
		listing, err := v.Selection.Listing(d)
		if err != nil {
			return nil, err
		}
		whole, err := content(d, listing)
		dir.isWhole.Store(err == nil)
		return whole, err
	})
	if byName && v.Selection == nil {
		dir.byKey = func(name string) (views.Node, error) {
			listing, err := d.Find(name)
			if err != nil {
				return nil, notFoundIfAbsent(err)
			}
			one, err := content(d, listing)
			if err != nil {
				return nil, err
			}
			return one.Child(0)
		}
	}
	return dir
}

// Subdir implements [tree.Keyed]. A calculation that is found by key takes more memory than
// one in the index, so after maxKeyed lookups the index is used instead.
func (d *datasetDir) Subdir(name string) (views.Node, error) {
	const maxKeyed = 1 << 14
	if d.byKey == nil || d.isWhole.Load() || d.keyed.Add(1) > maxKeyed {
		return nil, errors.ErrUnsupported
	}
	return d.byKey(name)
}

func (d *datasetDir) ModTime() time.Time { return d.modTime }

// A positions is one range of a datasetDir.
type positions struct {
	part       int
	dir        views.Dir
	first, end int
}

// firstPart loads the ranges in order, and returns the first for which wanted reports true,
// or else the last.
func (d *datasetDir) firstPart(wanted func(positions) bool) (p positions, err error) {
	for part, load := range d.parts {
		p.part, p.first = part, p.end
		if p.dir, err = load(); err != nil {
			return p, err
		}
		n, err := p.dir.Len()
		p.end += n
		if err != nil || wanted(p) {
			return p, err
		}
	}
	return p, nil
}

func (d *datasetDir) whole() (positions, error) {
	return d.firstPart(func(positions) bool { return false })
}

func (d *datasetDir) Len() (int, error) {
	p, err := d.whole()
	return p.end, err
}

func (d *datasetDir) Entry(i int) (views.Entry, bool) {
	p, err := d.firstPart(func(p positions) bool { return i < p.end })
	if err != nil {
		return views.Entry{}, false
	}
	entry, ok := p.dir.Entry(i - p.first)
	return entry, ok && p.part != byNamePart
}

// Find implements [views.Dir]. If a shard has a fault, a name that is not found gives that
// fault instead of [views.ErrNotFound], since the name may be in that shard.
func (d *datasetDir) Find(name string) (int, error) {
	i, notFound := 0, views.ErrNotFound
	p, err := d.firstPart(func(p positions) bool {
		if p.part == byNamePart && d.isWhole.Load() {
			return false
		}
		i, notFound = p.dir.Find(name)
		return notFound == nil
	})
	return p.first + i, cmp.Or(err, notFound)
}

func (d *datasetDir) Child(i int) (views.Node, error) {
	p, err := d.firstPart(func(p positions) bool { return i < p.end })
	if err != nil {
		return nil, err
	}
	return p.dir.Child(i - p.first)
}

// SetVersion makes the tables of a dataset a set.
func (d *datasetDir) SetVersion() source.Digest {
	p, err := d.whole()
	if err != nil {
		return 0
	}
	return tree.SetVersion(p.dir)
}

// Groups implements [tree.Grouped]: a shard's calculations belong together.
func (d *datasetDir) Groups() ([]tree.Group, error) {
	p, err := d.whole()
	calcs, ok := p.dir.(*calculations)
	if !ok || err != nil {
		return nil, err
	}
	var groups []tree.Group
	for _, run := range calcs.listing.Runs(0, calcs.listing.Len()) {
		start := p.first + run.From
		groups = append(groups, tree.Group{
			From: start, To: start + run.Len(),
			Inputs: run.Inputs,
			Files: func() (source.Inputs, error) {
				inputs, _, err := run.Shard.Footprint()
				return inputs, err
			},
			Sizes: func() ([]int64, error) { return roughSizes(run) },
			Measure: func(from, to int) ([]tree.Measured, error) {
				layouts, err := run.Shard.Layouts()
				if err != nil || len(layouts) != 1 {
					return nil, cmp.Or(err, errors.ErrUnsupported)
				}
				return newMeasuring(run.Part(from-start, to-start)).measure(calcs.view.files(layouts[0]), "")
			},
		})
	}
	return groups, nil
}

// roughSizes estimates the size of each calculation as that of one float64 matrix.
func roughSizes(run calc.Run) ([]int64, error) {
	layouts, err := run.Shard.Layouts()
	sizes := make([]int64, run.Len())
	if err != nil || len(layouts) == 0 || !layouts[0].HasBasis || run.Shard.Lacking[calc.NBas.Name] {
		return sizes, err
	}
	values, err := run.Values(calc.NBas)
	for i, n := range values.Ints {
		n = min(max(n, 0), calc.MaxBasis)
		sizes[i] = 8 * n * n
	}
	return sizes, err
}
