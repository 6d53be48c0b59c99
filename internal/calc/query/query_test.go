package query

import (
	"cmp"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/calc/omol"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

func writeStore(t testing.TB) string {
	root := t.TempDir()
	storetest.Shard{Calcs: []storetest.Calc{
		{ID: "water", NBas: 4, NAux: 9, Energy: -76, Atoms: []int16{1, 8, 1}, Orbitals: 2},
		{ID: "anion", NBas: 2, NAux: -1, Charge: -1, Energy: math.NaN(), Atoms: []int16{17}},
		{ID: "=Fe,/ü", NBas: 6, NAux: 3, Charge: 2, Energy: -1263, Atoms: []int16{26, 6, 8}, UHF: true, Orbitals: 5},
	}}.Write(t, filepath.Join(root, "p2/few/s.zarr"))
	storetest.Shard{Calcs: storetest.Calcs("m", 30, 2), Attributes: map[string]any{"mo_i_cols": nil}}.Write(t, filepath.Join(root, "p2/more/nested/s.zarr"))
	return root
}

type outcome struct {
	names []string
	err   error
	files *source.Source
	log   string
}

func run(t *testing.T, root string, q Query) outcome {
	return runIn(t, root, q, Scope{Tiers: calc.Tiers}, false)
}

// runIn gives a fault of any dataset as the outcome's error, beside the names of the others.
func runIn(t *testing.T, root string, q Query, scope Scope, lenient bool) (o outcome) {
	top, log := sourcetest.Open(t, root, 64<<20), sourcetest.NewLog()
	log.Lenient = lenient
	store := calctest.Store(t, omol.Open, top, log.Log, calc.Options{})
	selection, err := q.Select(store, scope, log.Log)
	o.err, o.files = err, top.Source()
	if err == nil {
		for chosen, err := range store.Listings(selection, scope.Tiers) {
			o.err = cmp.Or(o.err, err)
			for i := 0; err == nil && i < chosen.Listing.Len(); i++ {
				o.names = append(o.names, chosen.Listing.Name(i))
			}
		}
	}
	o.log = log.String()
	return o
}

const iron = "=Fe,%2Fü"

func TestWhere(t *testing.T) {
	root := writeStore(t)
	for where, want := range map[string]string{
		`nbas < 6 && !is_uhf && "O" in elements`: "water",
		`formula == "CFeO"`:                      iron,
		`charge < 0`:                             "anion",
		`naux < 5`:                               iron,
		`5 > abs(naux + 1)`:                      iron,
		`-5 < naux < 5`:                          iron,
		`max([naux, 1]) < 5`:                     iron,
		`int(e_total) < -100`:                    iron,
		`naux in -5..5`:                          iron,
		`let n = naux; n <= 5`:                   iron,
		`!(naux < 5)`:                            "water anion",
		`(naux == -1 ? 0 : naux) < 1`:            "anion",
		`naux == nil && naux == -1`:              "anion",
		`e_total < 0 || e_total >= 0`:            "water " + iron,
		`e_total == nil`:                         "anion",
		`nil != e_total && dipole[0] > -100`:     "water",
		`nbas in [2, 4] && nbas % 4 == 0`:        "water",
		`mo.flags.mo_ok && mo.nocc_a > 1`:        iron,
		`hftyp == "UHF" || rel_path == "raw/anion" && dataset == "few"`: "anion " + iron,
		`any(elements, # startsWith "Cl")`:                              "anion",
	} {
		if got := run(t, root, Query{Where: []string{where}, Datasets: []string{"few"}}); got.err != nil || !slices.Equal(got.names, strings.Fields(want)) {
			t.Errorf("%s: got %q, %v", where, got.names, got.err)
		}
	}
	if got := run(t, root, Query{Where: []string{"mo.nocc_a < 2"}}); !slices.Equal(got.names, []string{"water", "anion"}) {
		t.Errorf("shards without the column give %q, %v", got.names, got.err)
	}
}

func TestWhereReadsOnlyWhatItNames(t *testing.T) {
	const attributes, metadata, data = 1, 1, 1
	got := run(t, writeStore(t), Query{Where: []string{"nbas > 2 && charge == 0"}, Datasets: []string{"few"}})
	if opens := got.files.Counts().Opens; got.err != nil || opens != attributes+metadata+data {
		t.Errorf("opened %d files: %v", opens, got.err)
	}
}

func TestMistakes(t *testing.T) {
	root := writeStore(t)
	for want, q := range map[string]Query{
		`did you mean "nbas"`:        {Where: []string{"nbass < 3"}},
		`did you mean "mo.nocc_a"`:   {Where: []string{"nocc_a < 3"}},
		`did you mean "more/nested"`: {Datasets: []string{"nested"}},
		"text goes in quotes":        {Where: []string{"O in elements"}},
		"keys of a calculation":      {Where: []string{"energy < 0"}},
		"write true":                 {Where: []string{"(nbas < 3) == True"}},
		"Compare with ==":            {Where: []string{"nbas=3"}},
		"join conditions with &&":    {Where: []string{"(nbas > 3) & (nbas < 9)"}},
		"expected bool":              {Where: []string{"nbas"}},
		"mismatched types":           {Where: []string{`nbas < "3"`}},
		"out of range":               {Where: []string{"dipole[5] > 0"}},
		"unexpected token":           {Where: []string{"nbas <"}},
	} {
		if err := run(t, root, q).err; !isMistake(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSamplesAreRepeatableAndNested(t *testing.T) {
	root := writeStore(t)
	draw := func(n int, seed uint64) []string {
		return run(t, root, Query{Sample: n, Seed: seed, Datasets: []string{"more"}}).names
	}
	five, ten := draw(5, 1), draw(10, 1)
	if len(five) != 5 || len(ten) != 10 || len(draw(99, 1)) != 30 || !slices.Equal(five, draw(5, 1)) || slices.Equal(five, draw(5, 2)) ||
		slices.ContainsFunc(five, func(name string) bool { return !slices.Contains(ten, name) }) {
		t.Errorf("drew %q and %q", five, ten)
	}
}
