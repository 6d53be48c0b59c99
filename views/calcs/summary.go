package calcs

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/npy"
)

// summarise describes the datasets that it can, and reports the others to the log.
func (v *view) summarise(progress tree.Progress) (summaries []tree.Summary, err error) {
	for chosen, err := range v.store.Listings(v.Selection, v.Tiers) {
		path := chosen.Dataset.TreePath()
		var facts []tree.Fact
		if err == nil {
			facts, err = v.describe(chosen.Listing, func(done, total int64) { progress(path, done, total) })
		}
		switch {
		case source.IsTemporary(err):
			return nil, err
		case err != nil:
			v.log.Fail("cannot describe /"+path, err)
		default:
			summaries = append(summaries, tree.Summary{Path: path, Source: chosen.Dataset.Source(), Facts: facts})
		}
	}
	return summaries, nil
}

// A tally sums up calculations.
type tally struct {
	packed, unpacked     int64
	fock, orbitals, beta int
	atoms, nbas          map[int64]int64 // how often each value occurs
}

func newTally() *tally { return &tally{atoms: make(map[int64]int64), nbas: make(map[int64]int64)} }

func (t *tally) add(other *tally) {
	t.packed, t.unpacked = t.packed+other.packed, t.unpacked+other.unpacked
	t.fock, t.orbitals, t.beta = t.fock+other.fock, t.orbitals+other.orbitals, t.beta+other.beta
	for value, count := range other.atoms {
		t.atoms[value] += count
	}
	for value, count := range other.nbas {
		t.nbas[value] += count
	}
}

func (v *view) describe(listing *omol.Listing, progress func(done, total int64)) ([]tree.Fact, error) {
	runs, total := listing.Runs(0, listing.Len()), newTally()
	var (
		mu   sync.Mutex // guards total and done
		done int64
	)
	err := parallel.For(len(runs), parallel.IO, func(i int) error {
		t, err := v.tallyRun(runs[i])
		mu.Lock()
		defer mu.Unlock()
		done++
		progress(done, int64(len(runs)))
		if err != nil {
			return v.log.LeaveOut("the figures of this shard", err)
		}
		total.add(t)
		return nil
	})
	share := func(count int) tree.Share { return tree.Share(count) / tree.Share(max(listing.Len(), 1)) }
	return []tree.Fact{
		{Name: "calculations", Value: listing.Len()},
		{Name: "shards", Value: len(runs)},
		{Name: "packed_bytes", Value: tree.Size(total.packed)},
		{Name: "unpacked_bytes", Value: tree.Size(total.unpacked)},
		{Name: "with_fock", Value: share(total.fock)},
		{Name: "with_orbitals", Value: share(total.orbitals)},
		{Name: "with_beta", Value: share(total.beta)},
		{Name: "atoms", Value: histogram(total.atoms)},
		{Name: "nbas", Value: histogram(total.nbas)},
	}, err
}

func (v *view) tallyRun(run omol.Run) (t *tally, err error) {
	t = newTally()
	if t.packed, err = run.Shard.PackedSize(); err != nil {
		return nil, err
	}
	for from := 0; from < run.Len() && err == nil; from += tree.MaxMeasured {
		part := run.Part(from, min(from+tree.MaxMeasured, run.Len()))
		if err = t.addHistograms(part); err == nil {
			err = t.addSpins(part)
		}
		if err == nil {
			err = t.addSizes(part, v.files(run.Shard.Layout))
		}
	}
	return t, err
}

// rowsOf returns each calculation's rows of a field, or nil if that was not downloaded.
func rowsOf(run omol.Run, f omol.Field) ([]int64, error) {
	rows, err := run.Rows(f)
	if errors.Is(err, omol.ErrNotDownloaded) {
		return nil, nil
	}
	return rows, err
}

func (t *tally) addHistograms(run omol.Run) error {
	atoms, err := rowsOf(run, run.Shard.Layout.Coords)
	if err != nil {
		return err
	}
	for _, count := range atoms {
		t.atoms[count]++
	}
	column := run.Shard.Layout.Column("nbas")
	if column == nil || column.Kind != omol.Int || run.Shard.Lacks(column) {
		return nil
	}
	nbas, err := run.Values(column)
	for i, n := range nbas.Ints {
		if !nbas.IsMissing(i) {
			t.nbas[n]++
		}
	}
	return err
}

func (t *tally) addSpins(run omol.Run) error {
	layout := run.Shard.Layout
	var fock, orbitals, beta []omol.Field
	for i, spin := range layout.Spins {
		fock = append(fock, spin.Fock)
		if i == 1 {
			beta = []omol.Field{spin.Fock, spin.Energies}
		}
		if layout.HasOrbitals {
			orbitals = append(orbitals, spin.Coefficients, spin.GBWEnergies)
		}
	}
	return cmp.Or(countWithAny(&t.fock, run, fock), countWithAny(&t.beta, run, beta), countWithAny(&t.orbitals, run, orbitals))
}

// countWithAny adds to count the calculations that have rows of any of the fields.
func countWithAny(count *int, run omol.Run, fields []omol.Field) error {
	counted := make([]bool, run.Len())
	for _, f := range fields {
		rows, err := rowsOf(run, f)
		if err != nil {
			return err
		}
		for i := range rows {
			if rows[i] > 0 && !counted[i] {
				counted[i] = true
				*count++
			}
		}
	}
	return nil
}

// addSizes counts the .npy files. Some text files would have to be written to be measured.
func (t *tally) addSizes(run omol.Run, f *folder) error {
	all, err := f.measure(run, "", func(e *entry) bool { return e.array != nil })
	for _, m := range all {
		for _, size := range m.Sizes {
			t.unpacked += max(size, 0)
		}
	}
	return err
}

// npyHeaderSize holds for every array of up to two axes.
const npyHeaderSize = 128

func dataSize(a npy.Array) int64 { return array.Count(a.Shape()) * int64(a.DType().Size) }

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
