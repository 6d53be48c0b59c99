package export

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/calc/query"
	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

var anyCalc = rapid.Custom(func(t *rapid.T) storetest.Calc {
	nbas := rapid.IntRange(1, 6).Draw(t, "nbas")
	return storetest.Calc{
		ID:       rapid.SampledFrom([]string{"a", "é<\"", `back\slash`, strings.Repeat("long", 22), strings.Repeat("long", 45)}).Draw(t, "id"),
		Seed:     rapid.SampledFrom([]uint64{0, 7, 999_990, 1e9}).Draw(t, "seed"), // which is also where the atoms are
		NBas:     nbas,
		Charge:   rapid.Int64().Draw(t, "charge"),
		Energy:   rapid.Float64().Draw(t, "energy"),
		Atoms:    rapid.SliceOfN(rapid.Int16Range(1, 120), 1, 12).Draw(t, "atoms"),
		UHF:      rapid.Bool().Draw(t, "uhf"),
		Orbitals: rapid.IntRange(0, nbas).Draw(t, "orbitals"),
	}
})

// anyStore writes a store, and reports whether it is sound and whole.
func anyStore(t *rapid.T, outer *testing.T) (dir string, sound bool) {
	if rapid.IntRange(0, 4).Draw(t, "sample") == 0 {
		return "../../../testdata/store", true
	}
	dir, sound = outer.TempDir(), true
	for k := range rapid.IntRange(1, 2).Draw(t, "shards") {
		path, calcs := fmt.Sprintf("%s/p2/d/s%d.zarr", dir, k), rapid.SliceOfN(anyCalc, 1, 6).Draw(t, "calcs")
		for i := range calcs {
			calcs[i].ID += fmt.Sprint(k, i)
		}
		fault := rapid.SampledFrom([]string{"", "", "", "", "", "", "orbitals", "fock_a", "cmo_a", "atom_f8/c", "atom_z", "scalar_i", "mo_i", "gbw_occ_a_offsets"}).Draw(t, "fault")
		sound = sound && fault == ""
		if fault == "orbitals" {
			calcs[0].Orbitals = calcs[0].NBas + 1
		}
		storetest.Shard{Calcs: calcs}.Write(outer, path)
		if fault != "" && os.RemoveAll(path+"/"+fault) != nil {
			t.Fatal("cannot remove", fault)
		}
	}
	return dir, sound
}

// walkDryRun is a dry run that measures nothing.
func walkDryRun(p *plan.Plan, opts Options) (Totals, bool, error) {
	e := &exporter{Options: opts, part: p.Part}
	if opts.Checksums {
		e.sums = newChecksums()
	}
	export := e.exportTree
	if opts.Format == Tar {
		export = e.exportTar
	}
	err := export(p)
	return Totals{Files: e.files.Load(), Folders: e.folders.Load(), Bytes: e.bytes.Load()}, e.failed.Load() > 0, err
}

// npyBytes walks the .npy files of all calculations.
func npyBytes(root views.Dir) (total int64) {
	_ = tree.Walk("", root, func(at string, node views.Node, _ error) error {
		if file, ok := node.(views.File); ok && strings.HasPrefix(at, "p") && strings.HasSuffix(at, ".npy") {
			total += file.Size()
		}
		return nil
	})
	return total
}

func TestMeasuredSizesAreThoseOfTheWalkedTree(outer *testing.T) {
	quiet := slog.New(slog.DiscardHandler)
	rapid.Check(outer, func(t *rapid.T) {
		dir, sound := anyStore(t, outer)
		shape := catalog.Options{
			Store: calc.Options{Partial: rapid.Bool().Draw(t, "partial")},
			With:  rapid.SampledFrom([][]string{nil, nil, {"density"}, {"density", "pyscf", "molden", "extxyz"}}).Draw(t, "with"),
			Only:  rapid.SampledFrom([][]string{nil, nil, {"fock_b.npy"}, {"C_*", "atoms", "*.xyz"}}).Draw(t, "only"),
			Query: query.Query{Where: rapid.SampledFrom([][]string{nil, {"hash(calc_id) < 0.6"}}).Draw(t, "where")},
		}
		c, err := catalog.Open(quiet, []catalog.Source{{Files: sourcetest.Open(t, dir, 16<<20).Source()}}, &shape)
		if err != nil {
			t.Fatal(err)
		}
		p, err := plan.New(c.Root)
		if err == nil {
			err = p.Keep(rapid.SampledFrom([]parallel.Part{{Count: 1}, {Index: 1, Count: 3}}).Draw(t, "part"))
		}
		if err != nil {
			t.Fatal(err)
		}
		opts := Options{DryRun: true, Log: omission.NewLog(quiet), Format: rapid.SampledFrom([]Format{Files, NPZ, Tar}).Draw(t, "format"), Checksums: rapid.Bool().Draw(t, "checksums")}
		got, gotErr := Run(p, opts)
		want, incomplete, err := walkDryRun(p, opts)
		if err != nil || got != want || incomplete != (gotErr != nil) {
			t.Fatalf("got %+v, %v; a walk gives %+v, %v, and is incomplete: %v", got, gotErr, want, err, incomplete)
		}
		if !sound || incomplete {
			return
		}
		rest, err := p.Measure(func([]string, []tree.Measured) {})
		if err == nil {
			err = rest.Each(1, func(item plan.Item, _ error) error {
				if item.IsCalculation {
					return fmt.Errorf("%s is sound, but was not measured", item.Path)
				}
				return nil
			})
		}
		if err != nil {
			t.Fatal(err)
		}
		if p.Part.Count == 1 {
			checkUnpacked(t, c)
		}
	})
}

func checkUnpacked(t *rapid.T, c *catalog.Catalog) {
	c.Sources[0].Path = c.Sources[0].Files.Root().String()
	summaries, err := c.Summarise()
	if err != nil {
		t.Fatal(err)
	}
	var got int64
	for _, summary := range summaries[0] {
		for _, fact := range summary.Facts {
			if fact.Name == "unpacked_bytes" {
				got += int64(fact.Value.(tree.Size))
			}
		}
	}
	if want := npyBytes(c.Root); got != want {
		t.Fatalf("the summary has %d unpacked bytes, and the tree %d", got, want)
	}
}
