package omol

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
)

func readFock(c calc.Calc) ([]float64, error) {
	values, _, err := calc.ReadAll[float64](c, "fock_a.npy")
	return values, err
}

func TestConformance(t *testing.T) {
	calctest.Conformance(t, Open, func(t *testing.T, dir string, calcs []storetest.Calc) {
		storetest.Shard{Calcs: calcs}.Write(t, dir+"/p2/d/s.zarr")
	})
}

func TestOffsetsThatDoNotFit(t *testing.T) {
	for cause, offsets := range map[string][]int64{
		"do not rise":                   {0, 13, 12},
		"ends at 11, but fock_a has 12": {0, 6, 11},
		"has 2 offsets for 2":           {0, 12},
		"the triangle of nbas 3 has 6":  {0, 5, 12},
	} {
		f := newFixture(t)
		storetest.Shard{Calcs: named("a", "b"), FockOffsets: offsets}.Write(t, f.shard(0))
		listing, _, _ := f.open()
		if _, err := readFock(listing.Calc(0)); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "s0.zarr/fock_a") {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestARerunIsNeverMixedWithTheShardBefore(t *testing.T) {
	before, after := storetest.Calcs("a", 2, 30), storetest.Calcs("a", 2, 30)
	after[0].Seed, after[1].Seed = 7, 8
	f := newFixture(t, before)
	listing, _, _ := f.open()
	storetest.Shard{Calcs: after}.Write(t, f.shard(0))
	if _, err := readFock(listing.Calc(0)); !errors.Is(err, source.ErrStale) {
		t.Errorf("got %v", err)
	}
	listing, _, _ = f.open()
	if got, err := readFock(listing.Calc(1)); err != nil || !slices.Equal(got, after[1].Fock(0)) {
		t.Errorf("the new shard reads wrong: %v", err)
	}
}

func TestThePassThatAddsOrbitalsDisturbsNoReader(t *testing.T) {
	f := newFixture(t, named("a", "b"))
	listing, _, _ := f.open()
	path := filepath.Join(f.shard(0), metadataName)
	text, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, []byte(strings.Replace(string(text), `"dataset"`, `"mo_content":"full","dataset"`, 1)), 0o644))
	if values, _, err := listing.Calc(1).Shard.Scalars(1); err != nil || !strings.Contains(string(pyjson.Append(nil, values)), "raw/b") {
		t.Errorf("got %v, %v", values, err)
	}

	listing, _, _ = f.open()
	must(t, os.WriteFile(path, []byte(strings.Replace(string(text), `["a","b"]`, `["b","a"]`, 1)), 0o644))
	if _, _, err := listing.Calc(1).Shard.Scalars(1); !errors.Is(err, source.ErrStale) {
		t.Errorf("swapped ids give %v", err)
	}
}

func TestOrbitalsWrittenAgainAreStale(t *testing.T) {
	f := newFixture(t, named("a", "b"))
	listing, _, _ := f.open()
	c := listing.Calc(0)
	must(t, os.Chtimes(filepath.Join(f.shard(0), "cmo_a", metadataName), time.Time{}, time.Unix(1, 0)))
	_, err := readFock(c)
	must(t, err)
	if _, err := c.Array("C_occ_a.npy"); !errors.Is(err, source.ErrStale) {
		t.Errorf("got %v", err)
	}
}

func TestPlacement(t *testing.T) {
	for _, c := range []struct{ dataset, dir, shardDir, want string }{
		{"a/b", "/copy", "/copy", "a/b"},
		{"a/b", "/x/a", "/x/a/b", "a"},
		{"a/b", "/tier", "/tier/a/b", ""},
		{"a", "/tier", "/tier/renamed", ""},
		{"", "/x/folder", "/x/folder", "folder"},
		{"../../etc", "/x", "/x", "etc"},
	} {
		if got := strings.Join(placement(c.dataset, c.dir, c.shardDir), "/"); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestArraysThatMayBeZeroAreStillServed(t *testing.T) {
	// The columns naux and charge are renamed, and hold nelec and mult.
	calcs := named("H")
	calcs[0].UHF, calcs[0].Charge = true, 2
	for electrons, wantZeros := range map[int64]bool{1: true, 3: false} {
		f := newFixture(t)
		calcs[0].NAux = electrons
		storetest.Shard{Calcs: calcs, Attributes: map[string]any{"scalar_i_cols": []string{"nelec", "nbas", "mult"}}}.Write(t, f.shard(0))
		must(t, os.RemoveAll(f.shard(0)+"/occ_b/c"))
		listing, _, _ := f.open()
		occupations, err := listing.Calc(0).Array("occ_b.npy")
		must(t, err)
		got, err := array.Values[float64](occupations)
		if wantZeros && !slices.Equal(got, []float64{0, 0, 0}) || !wantZeros && !errors.Is(err, errLost) {
			t.Errorf("a doublet of %d electrons has %v, %v", electrons, got, err)
		}
	}
}
