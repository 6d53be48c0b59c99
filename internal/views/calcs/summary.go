package calcs

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
)

// summarise describes the datasets that it can, and reports the others to the log.
func (v *view) summarise() (summaries []tree.Summary, err error) {
	// The shards of all datasets are read together, so that one progress bar covers them all.
	var (
		datasets []*datasetTally
		runs     []calc.Run
		owners   []*datasetTally // of each run
	)
	for chosen, err := range v.store.Listings(v.Selection, v.Tiers) {
		if source.IsTemporary(err) {
			return nil, err
		}
		d := &datasetTally{Chosen: chosen, tally: newTally(), err: err}
		datasets = append(datasets, d)
		if err == nil {
			d.runs = chosen.Listing.Runs(0, chosen.Listing.Len())
			runs, owners = append(runs, d.runs...), append(owners, slices.Repeat([]*datasetTally{d}, len(d.runs))...)
		}
	}
	var mu sync.Mutex // guards the tallies and their errors
	err = calc.ForEachRun("describing", runs, parallel.IO, func(i int) error {
		t, err := v.tallyRun(runs[i])
		mu.Lock()
		defer mu.Unlock()
		switch {
		case source.IsTemporary(err):
			return err
		case err != nil:
			owners[i].err = cmp.Or(owners[i].err, v.log.LeaveOut("the figures of this shard", err))
		default:
			owners[i].add(t)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, d := range datasets {
		path := d.Dataset.TreePath()
		if d.err != nil {
			v.log.Fail("cannot describe /"+path, d.err)
			continue
		}
		if d.unsupported != nil {
			v.log.Warn("some files cannot be read, and add nothing to the unpacked size", "dataset", path, "example", d.unsupported)
		}
		summaries = append(summaries, tree.Summary{Path: path, Source: d.Dataset.Source(), Facts: d.facts()})
	}
	return summaries, nil
}

// A tally sums up calculations.
type tally struct {
	packed, unpacked     int64
	fock, orbitals, beta int
	atoms, nbas          map[int64]int64 // how often each value occurs
	labels               labels
	files, columns       map[string]bool // those that some calculation has
	unsupported          error           // why some file cannot be served, or nil
}

func newTally() *tally {
	return &tally{
		atoms: make(map[int64]int64), nbas: make(map[int64]int64),
		labels: make(labels), files: make(map[string]bool), columns: make(map[string]bool),
	}
}

func (t *tally) add(other *tally) {
	t.packed, t.unpacked = t.packed+other.packed, t.unpacked+other.unpacked
	t.fock, t.orbitals, t.beta = t.fock+other.fock, t.orbitals+other.orbitals, t.beta+other.beta
	for value, count := range other.atoms {
		t.atoms[value] += count
	}
	for value, count := range other.nbas {
		t.nbas[value] += count
	}
	t.labels.merge(other.labels)
	t.unsupported = cmp.Or(t.unsupported, other.unsupported)
	maps.Copy(t.files, other.files)
	maps.Copy(t.columns, other.columns)
}

// A datasetTally sums up the chosen calculations of one dataset.
type datasetTally struct {
	calc.Chosen
	*tally
	runs []calc.Run
	err  error // why the dataset cannot be described
}

func (d *datasetTally) facts() []tree.Fact {
	total := d.Listing.Len()
	share := func(count int) tree.Share { return tree.Share(count) / tree.Share(max(total, 1)) }
	facts := []tree.Fact{{Name: "calculations", Value: total}}
	// Only a Zarr store has shards on disk. For other formats they are an internal grouping.
	if len(d.runs) == 0 || isZarr(d.runs[0].Shard) {
		facts = append(facts, tree.Fact{Name: "shards", Value: len(d.runs)})
	}
	facts = append(facts, d.labels.facts(int64(total), d.fock+d.orbitals > 0)...)
	if d.packed > 0 { // a dataset that shares one file with others has no size of its own
		facts = append(facts, tree.Fact{Name: "packed_bytes", Value: tree.Size(d.packed)})
	}
	return append(facts, []tree.Fact{
		{Name: "unpacked_bytes", Value: tree.Size(d.unpacked)},
		{Name: "with_fock", Value: share(d.fock)},
		{Name: "with_orbitals", Value: share(d.orbitals)},
		{Name: "with_beta", Value: share(d.beta)},
		{Name: "files", Value: tree.Names(slices.Sorted(maps.Keys(d.files)))},
		{Name: "columns", Value: tree.Names(slices.Sorted(maps.Keys(d.columns)))},
		{Name: "atoms", Value: histogram(d.atoms)},
		{Name: "nbas", Value: histogram(d.nbas)},
	}...)
}

func isZarr(shard *calc.Shard) bool {
	_, ok := shard.Reader.(calc.Verifier)
	return ok
}

func (v *view) tallyRun(run calc.Run) (t *tally, err error) {
	t = newTally()
	if _, t.packed, err = run.Shard.Footprint(); err != nil {
		return nil, err
	}
	layouts, err := run.Shard.Layouts()
	if err != nil || len(layouts) == 0 {
		return t, err
	}
	served, stored := v.files(layouts[0]), v.unfiltered.files(layouts[0])
	union := calc.Union(layouts)
	if len(layouts) > 1 {
		served, stored = newFolder(union, v.Options), newFolder(union, Options{})
	}
	for from := 0; from < run.Len() && err == nil; from += tree.MaxMeasured {
		m := newMeasuring(run.Part(from, min(from+tree.MaxMeasured, run.Len())))
		err = t.addCounts(m, stored)
		if err == nil {
			err = t.addSizes(m, served)
		}
	}
	if err != nil {
		return nil, err
	}
	for _, column := range slices.Concat(union.Columns, calc.DerivedColumns) {
		if !run.Shard.Lacking[column.Name] && (!calc.IsDerived(column.Name) || union.Quantity(calc.AtomicNumbers) != nil) {
			t.columns[column.Name] = true
		}
	}
	return t, t.labels.addRun(run, layouts)
}

func (t *tally) addCounts(m measuring, f *folder) error {
	if coords := f.At(calc.Coords); coords != nil {
		sizes, err := m.sizes(coords)
		if err != nil {
			return err
		}
		for _, size := range slices.DeleteFunc(slices.Clone(sizes), func(size int64) bool { return size == calc.Absent }) {
			t.atoms[atomsIn(size)]++
		}
	}
	if !m.Shard.Lacking[calc.NBas.Name] {
		nbas, err := m.Values(calc.NBas)
		if err != nil {
			return err
		}
		for i, n := range nbas.Ints {
			if !nbas.IsMissing(i) {
				t.nbas[n]++
			}
		}
	}
	a, b := calc.Spins[0], calc.Spins[1]
	return cmp.Or(
		m.countWithAny(&t.fock, f, a.Fock, b.Fock),
		m.countWithAny(&t.beta, f, b.Fock, b.Energies),
		m.countWithAny(&t.orbitals, f, a.OccupiedOrbitals, b.OccupiedOrbitals, a.AllOrbitals, b.AllOrbitals, a.AllEnergies, b.AllEnergies))
}

// countWithAny adds to count the calculations that have any of some files.
func (m measuring) countWithAny(count *int, f *folder, paths ...string) error {
	counted := make([]bool, m.Len())
	for _, path := range paths {
		if f.At(path) == nil {
			continue
		}
		sizes, err := m.sizes(f.At(path))
		if err != nil {
			return err
		}
		for i, size := range sizes {
			if size != calc.Absent && !counted[i] {
				counted[i] = true
				*count++
			}
		}
	}
	return nil
}

// addSizes records which files exist, and adds up the sizes of the .npy files. It leaves out
// the sizes of text files, since some would have to be generated to be measured.
func (t *tally) addSizes(m measuring, f *folder) error {
	for e := range f.Files {
		if e.Array == nil {
			if present, err := m.anyHas(e); err != nil {
				return err
			} else if present {
				t.files[e.Path] = true
			}
			continue
		}
		sizes, err := m.sizes(e)
		if errors.Is(err, errors.ErrUnsupported) {
			t.unsupported = err
			sizes, err = m.supportedSizes(e)
		}
		if err != nil {
			return err
		}
		for _, size := range sizes {
			t.unpacked += max(size, 0)
		}
		if slices.Max(sizes) != calc.Absent {
			t.files[e.Path] = true
		}
	}
	return nil
}

// supportedSizes is like sizes, but gives 0 for a file that is listed and cannot be
// served, such as a pickle in a user's .npz file.
func (m measuring) supportedSizes(e *entry) (sizes []int64, err error) {
	sizes = make([]int64, m.Len())
	for i := range sizes {
		size, err := e.size(m.Calc(i))
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return nil, err
		}
		if e.isRounded && size > 0 {
			size = headerSize + (size-headerSize)/2
		}
		sizes[i] = size
	}
	return sizes, nil
}

// anyHas reports whether some calculation has a file that is no array.
func (m measuring) anyHas(e *entry) (present bool, err error) {
	if e.IsStored {
		if sizes, err := m.Sizes(e.Path); err == nil { // this avoids opening each calculation
			return slices.Max(sizes) != calc.Absent, nil
		}
	}
	for i := 0; i < m.Len() && !present && err == nil; i++ {
		present, err = e.IsPresent(m.Calc(i))
	}
	return present, err
}

// histogram puts values into at most ten bins of a round width.
func histogram(counts map[int64]int64) tree.Histogram {
	bins := tree.Histogram{}
	values := slices.Sorted(maps.Keys(counts))
	values = slices.DeleteFunc(values, func(value int64) bool { return value < 0 || value > array.MaxBytes })
	if len(values) == 0 {
		return bins
	}
	low, high, width := values[0], values[len(values)-1], int64(1)
	for step := 0; high/width-low/width >= 10; step++ {
		width = width * []int64{4, 5, 4}[step%3] / 2 // 1, 2, 5, 10, 20, …
	}
	for from := low / width * width; from <= high; from += width {
		bins = append(bins, tree.Bin{Min: from, Max: from + width - 1})
	}
	for _, value := range values {
		bins[value/width-low/width].Count += counts[value]
	}
	return bins
}
