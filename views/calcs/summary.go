package calcs

import (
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

func (v *view) summarise(progress tree.Progress) (summaries []tree.Summary, err error) {
	err = v.store.EachListing(v.Selection, v.Tiers, func(dataset *omol.Dataset, listing *omol.Listing) error {
		facts, err := v.describe(listing, func(done, total int64) { progress(dataset.TreePath(), done, total) })
		summaries = append(summaries, tree.Summary{Path: dataset.TreePath(), Source: dataset.Source(), Facts: facts})
		return err
	})
	return summaries, err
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
		t, err := v.tallyRun(listing, runs[i])
		mu.Lock()
		defer mu.Unlock()
		done++
		progress(done, int64(len(runs)))
		if err != nil {
			return v.log.LeaveOut("the figures of a shard", err)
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

func (v *view) tallyRun(listing *omol.Listing, run omol.Run) (*tally, error) {
	t, layout := newTally(), run.Shard.Layout
	var err error
	if t.packed, err = run.Shard.PackedSize(); err != nil {
		return nil, err
	}
	for i := run.From; i < run.To; i++ {
		calc := listing.Calc(i)
		if atoms, err := calc.Rows(layout.Coords); err == nil {
			t.atoms[atoms]++
		} else if !errors.Is(err, omol.ErrNotDownloaded) {
			return nil, err
		}
		if nbas, _, err := calc.Int("nbas"); source.IsTemporary(err) {
			return nil, err
		} else if err == nil && nbas != omol.MissingInt {
			t.nbas[nbas]++
		}
		if err := t.addSpins(calc); err != nil {
			return nil, err
		}
		size, err := unpackedSize(calc, v.files(layout))
		if err != nil {
			return nil, err
		}
		t.unpacked += size
	}
	return t, nil
}

func (t *tally) addSpins(calc omol.Calc) error {
	var fock, orbitals, beta int
	failed := func(err error) bool { return err != nil && !errors.Is(err, omol.ErrNotDownloaded) }
	for i, spin := range calc.Shard.Layout.Spins {
		elements, err := calc.Rows(spin.Fock)
		if failed(err) {
			return err
		}
		energies, err := calc.Rows(spin.Energies)
		if failed(err) {
			return err
		}
		if elements > 0 {
			fock = 1
		}
		if i == 1 && elements+energies > 0 {
			beta = 1
		}
		if calc.Shard.Layout.HasOrbitals {
			if has, err := calc.HasOrbitals(spin); failed(err) {
				return err
			} else if has {
				orbitals = 1
			}
		}
	}
	t.fock, t.orbitals, t.beta = t.fock+fock, t.orbitals+orbitals, t.beta+beta
	return nil
}

// unpackedSize is the size of a calculation's .npy files. Most text files
// would have to be written to be measured.
func unpackedSize(calc omol.Calc, f *folder) (int64, error) {
	var total int64
	for i := range f.entries {
		var size int64
		e := &f.entries[i]
		present, err := e.isPresent(calc)
		switch {
		case err != nil:
		case e.folder != nil:
			size, err = unpackedSize(calc, e.folder)
		case present && e.array != nil:
			var a omol.Array
			if a, err = e.array(calc); err == nil {
				size = npyHeaderSize + dataSize(a)
			}
		}
		if err != nil {
			return 0, err
		}
		total += size
	}
	return total, nil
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
