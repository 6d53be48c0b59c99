// Package calctest has the conformance test that every storage format of
// calculations must pass. It also writes loose calculations for other tests.
package calctest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/npy"
)

func must(t sourcetest.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// An Opener returns what a source adds to the tiers of a store.
type Opener func(into *calc.Store, top *survey.Folder) (map[string]calc.Folder, error)

// Store returns the store of one source.
func Store(t sourcetest.T, open Opener, root source.Path, log *omission.Log, opts calc.Options) *calc.Store {
	t.Helper()
	store := calc.NewStore(log, opts)
	tiers, err := open(store, sourcetest.Survey(t, root))
	must(t, err)
	must(t, store.Add(tiers))
	return store
}

// ValuesOf returns the values of c that [Conformance] checks, in the form of a loose
// calculation.
func ValuesOf(c storetest.Calc) Values {
	atoms := int64(len(c.Atoms))
	values := Values{
		"atomic_numbers": array.Of(array.Int16, []int64{atoms}, c.Atoms), "coords": array.Of(array.Float64, []int64{atoms, 3}, coordsOf(c)),
		"fock_a": Matrix(c.Fock(0)), "e_total": c.Energy, "charge": c.Charge,
	}
	if c.UHF {
		values["fock_b"] = Matrix(c.Fock(1))
	}
	return values
}

func coordsOf(c storetest.Calc) (coords []float64) {
	for i := range 3 * len(c.Atoms) {
		coords = append(coords, c.Coordinate(i/3, i%3))
	}
	return coords
}

// A Sample is a calculation that a format has stored. Its values have at least
// atomic_numbers of i2, coords, fock_a and charge.
type Sample struct {
	ID, Formula string
	Values      Values
}

// Conformance tests a format that can hold arbitrary calculations. write must make
// dir a source with one dataset in p2, replacing whatever is there. It must store at
// least the [ValuesOf] each calculation.
func Conformance(t *testing.T, open Opener, write func(t *testing.T, dir string, calcs []storetest.Calc)) {
	ConformanceOf(t, open, func(t *testing.T, dir string, seed uint64) []Sample {
		calcs := []storetest.Calc{
			{ID: "a", Seed: seed, NBas: 5, Charge: -1, Energy: -1.5 * float64(seed), Atoms: []int16{8, 1}},
			{ID: "b", Seed: seed + 1, NBas: 3, Energy: 0.25, Atoms: []int16{6, 1, 17}, UHF: true},
			{ID: "c", Seed: seed + 2, NBas: 40, Charge: 2, Energy: 7, Atoms: []int16{26}},
		}
		write(t, dir, calcs)
		return []Sample{{"a", "HO", ValuesOf(calcs[0])}, {"b", "CHCl", ValuesOf(calcs[1])}, {"c", "Fe", ValuesOf(calcs[2])}}
	})
}

// ConformanceOf is like Conformance, for a format whose test chooses the
// calculations. write returns the three calculations of the first dataset. The first
// of them must depend on the seed.
func ConformanceOf(t *testing.T, open Opener, write func(t *testing.T, dir string, seed uint64) []Sample) {
	s := suite{open, write}
	t.Run("it serves what was stored", s.testContent)
	t.Run("it never mixes two versions", s.testRewrite)
	t.Run("a failure is neither absence nor remembered", s.testFailures)
}

type suite struct {
	open  Opener
	write func(t *testing.T, dir string, seed uint64) []Sample
}

func (s suite) writeAt(t *testing.T, dir string, seed uint64, when int64) []Sample {
	samples := s.write(t, dir, seed)
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chtimes(path, time.Time{}, time.Unix(when, 0)))
	}))
	return samples
}

func (s suite) store(t *testing.T, root source.Path, indexDir string) *calc.Store {
	return Store(t, s.open, root, sourcetest.NewLog().Log, calc.Options{IndexDir: indexDir})
}

func firstDataset(store *calc.Store) (*calc.Dataset, error) {
	for dataset, err := range store.Datasets("p2") {
		return dataset, err
	}
	return nil, wrong("there is no dataset")
}

func listingOf(store *calc.Store) (*calc.Listing, error) {
	dataset, err := firstDataset(store)
	if err != nil {
		return nil, err
	}
	return dataset.Listing()
}

// checkFind compares a calculation that is found by its key with the one of the listing.
func checkFind(store *calc.Store, listed calc.Calc, want Sample) error {
	dataset, err := firstDataset(store)
	if err != nil {
		return err
	}
	one, err := dataset.Find(want.ID)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	if err != nil {
		return err
	}
	if c := one.Calc(0); one.Len() != 1 || c.Shard.Origin(c.Row) != listed.Shard.Origin(listed.Row) {
		return wrong("%s is another calculation when it is found by its key", want.ID)
	}
	switch _, err := dataset.Find("0" + want.ID); {
	case err == nil:
		return wrong("%s is also found under another name", want.ID)
	case !errors.Is(err, calc.ErrAbsent):
		return err
	}
	return checkArrays(one.Calc(0), want)
}

// A wrongError is a result that is not what was stored, as opposed to a failure.
type wrongError struct{ error }

func wrong(format string, args ...any) error { return wrongError{fmt.Errorf(format, args...)} }

func isWrong(err error) bool {
	_, ok := errors.AsType[wrongError](err)
	return ok
}

// check reads the whole store through each method of the model, and compares it with
// want.
func check(store *calc.Store, want []Sample) error {
	listing, err := listingOf(store)
	if err != nil {
		return err
	}
	if listing.Len() != len(want) {
		return wrong("the listing is %+v", listing)
	}
	for i, c := range want {
		if position, found := listing.Find(c.ID); !found || position != i || listing.Name(i) != c.ID {
			return wrong("%s is not calculation %d", c.ID, i)
		}
		if err := cmp.Or(checkArrays(listing.Calc(i), c), checkFind(store, listing.Calc(i), c)); err != nil {
			return fmt.Errorf("%s: %w", c.ID, err)
		}
	}
	for _, subset := range []*calc.Listing{listing, listing.Subset([]int{0, 2}), listing.Subset([]int{1})} {
		for _, run := range subset.Runs(0, subset.Len()) {
			if err := checkRun(run, want); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkArrays(c calc.Calc, want Sample) error {
	layout, err := c.Layout()
	if err != nil {
		return err
	}
	for _, key := range []string{"atomic_numbers", "coords", "fock_a", "fock_b", "no such array"} {
		path := key + ".npy"
		has, hasErr := c.Has(path)
		got, err := c.Array(path)
		stored, isStored := want.Values[key].(npy.Array)
		switch {
		case hasErr != nil:
			return hasErr
		case has != isStored || errors.Is(err, calc.ErrAbsent) == isStored:
			return wrong("%s is there: %v, and opens with %v", path, has, err)
		case !isStored && !errors.Is(err, calc.ErrAbsent), isStored && err != nil:
			return err
		case isStored:
			if err := checkArray(got, stored, layout.Quantity(path)); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return nil
}

func checkArray(got calc.Array, want npy.Array, listed *calc.Quantity) error {
	if listed == nil || (listed.Form == calc.Square) != strings.HasPrefix(listed.Path, "fock_") || got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) {
		return wrong("it is %v of shape %v, and is listed as %+v", got.DType(), got.Shape(), listed)
	}
	if got.Inputs.SourceTime().IsZero() {
		return wrong("it has no inputs")
	}
	count, size := array.Count(want.Shape()), int64(want.DType().Size)
	for _, first := range []int64{0, count / 3, count - 1} {
		a, b := make([]byte, (count-first+1)/2*size), make([]byte, (count-first+1)/2*size)
		if err := errors.Join(got.Read(a, first), want.Read(b, first)); err != nil {
			return err
		}
		if !slices.Equal(a, b) {
			return wrong("the elements from %d differ", first)
		}
	}
	return nil
}

func checkRun(run calc.Run, all []Sample) error {
	for _, column := range []*calc.Column{calc.CalcID, calc.NBas, calc.Charge, calc.TotalEnergy, calc.Formula, {Name: "no such column", Kind: calc.Int}} {
		values, err := run.Values(column)
		if err != nil {
			return err
		}
		for i := range run.Len() {
			c := all[slices.IndexFunc(all, func(c Sample) bool { return c.ID == run.Name(i) })]
			want := c.Values.With(Values{"calc_id": c.ID, "nbas": c.Values["fock_a"].(npy.Array).Shape()[0], "formula": c.Formula})[column.Name]
			if want != nil && values.At(i) != want || values.IsMissing(i) != (want == nil) {
				return wrong("%s has %s = %v, want %v", c.ID, column.Name, values.At(i), want)
			}
			if err := checkScalar(run.Calc(i), column, want); err != nil {
				return err
			}
		}
	}
	return checkSizes(run)
}

func checkScalar(c calc.Calc, column *calc.Column, want any) error {
	scalars, _, err := c.Shard.Scalars(c.Row)
	if err != nil || want == nil || calc.IsDerived(column.Name) {
		return err
	}
	if !slices.ContainsFunc(scalars, func(m pyjson.Member) bool {
		return m.Key == column.Name && string(pyjson.Append(nil, m.Value)) == string(pyjson.Append(nil, want))
	}) {
		return wrong("the scalars %v lack %s = %v", scalars, column.Name, want)
	}
	return nil
}

func checkSizes(run calc.Run) error {
	sizes, err := run.Sizes("fock_b.npy")
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	for i := 0; i < len(sizes) && err == nil; i++ {
		a, openErr := run.Calc(i).Array("fock_b.npy")
		switch {
		case errors.Is(openErr, calc.ErrAbsent) && sizes[i] == calc.Absent:
		case openErr != nil && !errors.Is(openErr, calc.ErrAbsent):
			err = openErr
		case openErr != nil || sizes[i] != npy.NewFile(a).Size():
			err = wrong("%s is measured with %d bytes", run.Name(i), sizes[i])
		}
	}
	return err
}

func (s suite) testContent(t *testing.T) {
	dir, indexDir := filepath.Join(t.TempDir(), "d"), t.TempDir()
	samples := s.writeAt(t, dir, 1, 1e9)
	// The second pass uses the saved index, and the third a cache too small to keep
	// anything.
	for _, cacheSize := range []int64{16 << 20, 16 << 20, 1} {
		must(t, check(s.store(t, sourcetest.Open(t, dir, cacheSize), indexDir), samples))
	}
}

func (s suite) testRewrite(t *testing.T) {
	dir, indexDir := filepath.Join(t.TempDir(), "d"), t.TempDir()
	versionOf := func(store *calc.Store) string {
		listing, err := listingOf(store)
		must(t, err)
		c := listing.Calc(0)
		version, err := c.Version()
		must(t, err)
		return fmt.Sprint(version.Portable(), c.Shard.Origin(c.Row))
	}
	samples := s.writeAt(t, dir, 1, 1e9)
	old := s.store(t, sourcetest.Open(t, dir, 1), indexDir)
	must(t, check(old, samples))
	before := versionOf(old)
	if again := versionOf(s.store(t, sourcetest.Open(t, dir, 1<<20), indexDir)); again != before {
		t.Errorf("one version is %q and %q", before, again)
	}

	later := s.writeAt(t, dir, 7, 1e9+1)
	if err := check(old, samples); err != nil && (isWrong(err) || !errors.Is(err, source.ErrStale)) {
		t.Errorf("the old store gives %v", err)
	}
	fresh := s.store(t, sourcetest.Open(t, dir, 1<<20), indexDir)
	must(t, check(fresh, later))
	if versionOf(fresh) == before {
		t.Error("the version has not changed")
	}
}

func (s suite) testFailures(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "d")
	samples := s.writeAt(t, dir, 1, 1e9)
	for k, reached := int64(1), true; reached; k++ {
		root, backend := sourcetest.OpenFaulty(t, dir, 16<<20)
		store, count := s.store(t, root, ""), new(atomic.Int64)
		backend.Inject(func(sourcetest.Op) sourcetest.Fault {
			if count.Add(1) == k {
				return sourcetest.Fault{Err: sourcetest.ErrInjected}
			}
			return sourcetest.Fault{}
		})
		if err := check(store, samples); err != nil && (isWrong(err) || !source.IsTemporary(err)) {
			t.Fatalf("with operation %d failing: %v", k, err)
		}
		reached = count.Swap(k) >= k
		if err := check(store, samples); err != nil {
			t.Fatalf("after operation %d has failed: %v", k, err)
		}
		root.Source().CloseIdle()
	}
}
