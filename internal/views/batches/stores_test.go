package batches

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"github.com/sbinet/npyio"
	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/shuffle"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/calc/omol"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/calcs"
	"github.com/shardfs/shardfs/npy"
	"github.com/shardfs/shardfs/views"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeStore puts the first calculation in one dataset, and the rest in another.
func writeStore(t *testing.T, all []storetest.Calc) string {
	dir := t.TempDir()
	storetest.Shard{Calcs: all[:1]}.Write(t, dir+"/p2/d/s.zarr")
	storetest.Shard{Calcs: all[1:]}.Write(t, dir+"/p2/e/s.zarr")
	return dir
}

// cutStore returns the folder of a store's epochs.
func cutStore(t sourcetest.T, root source.Path, partial bool, opts Options) views.Dir {
	store := calctest.Store(t, omol.Open, root, sourcetest.NewLog().Log, calc.Options{Partial: partial})
	view, err := OfCalculations(store, calcs.Options{Tiers: store.TierNames()}, []Store{{"s", []source.Path{root}}}, opts)
	if err != nil {
		t.Fatal(err)
	}
	return view.Grafts[0].Node.(views.Dir)
}

func loadAs[T any](t rapid.TB, files fs.FS, path string) (values []T) {
	t.Helper()
	data, err := fs.ReadFile(files, path)
	must(t, err)
	must(t, npyio.Read(bytes.NewReader(data), &values))
	return values
}

// The caches are such that a file is gathered whole, streamed after a prefetch of
// all its members, and streamed with few or none prefetched.
func TestBatchesAreTheirMembersEndToEnd(t *testing.T) {
	all := storetest.Calcs("c", 7, 3)
	all[1].NBas, all[2].NBas, all[4].NBas = 300, 400, 350
	all[2].UHF, all[3].UHF = true, true
	dir := writeStore(t, all)
	for _, cacheSize := range []int64{1 << 20, 4 << 20, 64 << 20} {
		for _, size := range []int64{1, 3, 100} {
			files := tree.FS(cutStore(t, sourcetest.Open(t, dir, cacheSize), false, Options{Size: size, Epochs: 1, Seed: 5}))
			for b, rows := range slices.Collect(slices.Chunk(shuffle.NumPy(5, 7), int(size))) {
				t.Run(fmt.Sprintf("cache %d, size %d", cacheSize, size), func(t *testing.T) {
					checkBatch(t, files, fmt.Sprintf("seed_5/%06d/", b), all, rows)
				})
			}
		}
	}
}

// checkBatch compares the batch in the folder at with some rows of all.
func checkBatch(t *testing.T, files fs.FS, at string, all []storetest.Calc, rows []uint32) {
	var nbas []int64
	for _, row := range rows {
		nbas = append(nbas, int64(all[row].NBas))
	}
	if got := loadAs[int64](t, files, at+"nbas.npy"); !slices.Equal(got, nbas) {
		t.Errorf("%s has nbas %v, want %v", at, got, nbas)
	}
	for spin, stem := range []string{"fock_a", "fock_b"} {
		want, offsets := []float64{}, []int64{0}
		for _, row := range rows {
			if spin == 0 || all[row].UHF {
				want = append(want, all[row].Fock(uint64(spin))...)
			}
			offsets = append(offsets, int64(len(want)))
		}
		if len(want) > 0 {
			if !slices.Equal(loadAs[float64](t, files, at+stem+".npy"), want) || !slices.Equal(loadAs[int64](t, files, at+stem+".offsets.npy"), offsets) {
				t.Errorf("%s%s differs", at, stem)
			}
		} else if found, err := fs.Glob(files, at+stem+"*"); found != nil || err != nil {
			t.Errorf("no member has %s, but there are %v, %v", stem, found, err)
		}
	}
}

func TestBatchesOfCalculationsAreASoundTree(t *testing.T) {
	all := storetest.Calcs("c", 3, 2)
	all[2].UHF = true
	files := tree.FS(cutStore(t, sourcetest.Open(t, writeStore(t, all), 8<<20), false, Options{Size: 2}))
	must(t, fstest.TestFS(files, "ordered/000000/pairs/bond_index.offsets.npy", "ordered/000001/fock_b.npy"))
	if paths, err := fs.ReadFile(files, "ordered/000000/paths.txt"); string(paths) != "p2/d/c0\np2/e/c1\n" {
		t.Errorf("the paths are %q, %v", paths, err)
	}
	if _, err := fs.Stat(files, "ordered/000000/fock_b.offsets.npy"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a file that no member has gives %v", err)
	}
}

func TestAHugeBatchNeedsACacheToMatch(t *testing.T) {
	for _, c := range []struct {
		members, cacheSize int64
		refusal            string
	}{
		{4096, 1 << 20, ""}, {4097, 16 << 20, "--cache-size 17MiB"}, {4097, 17 << 20, ""},
		{maxMembers, 255 << 20, "--cache-size 256MiB"}, {maxMembers, 256 << 20, ""}, {maxMembers + 1, 1 << 40, "lower --batch-size"},
	} {
		if err := checkMembers(c.members, c.cacheSize); (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}

func TestAStreamedBatchReadsAlikeInAnyRange(t *testing.T) {
	// A batch that is over an eighth of the cache is streamed, however small.
	files := tree.FS(cutStore(t, sourcetest.Open(t, writeStore(t, storetest.Calcs("c", 3, 5)), 4<<10), false, Options{Size: 3}))
	want, err := fs.ReadFile(files, "ordered/000000/fock_a.npy")
	must(t, err)
	file, err := files.Open("ordered/000000/fock_a.npy")
	must(t, err)
	defer file.Close()
	must(t, iotest.TestReader(file, want))
}

func TestFloatsWidenAndOtherMismatchesAreRefused(t *testing.T) {
	partOf := func(a npy.Array) part { return part{Array: calc.Array{Array: a}, shape: a.Shape()} }
	c := &concatenation{cache: sourcetest.Open(t, t.TempDir(), 1<<20).Cache()}
	must(t, c.add(partOf(array.Of(array.Float32, []int64{2}, []float32{1.5, 2.5}))))
	must(t, c.add(partOf(array.Of(array.Float32, []int64{0}, []float32{}))))
	must(t, c.add(partOf(array.Of(array.Float64, []int64{1}, []float64{0.1}))))
	got := make([]float64, 2)
	if err := c.stream(array.Bytes(got), 1, len(c.parts)); err != nil || c.dtype != array.Float64 || !slices.Equal(got, []float64{2.5, 0.1}) {
		t.Errorf("got %v of %s, %v", got, c.dtype, err)
	}
	for _, other := range []npy.Array{array.Of(array.Int64, []int64{1}, []int64{1}), array.Of(array.Float64, []int64{1, 2}, []float64{1, 2})} {
		if c.add(partOf(other)) == nil {
			t.Errorf("%s of shape %v was added to a vector of floats", other.DType(), other.Shape())
		}
	}
}

func TestADamagedMemberFailsOnlyItsOwnBatch(t *testing.T) {
	dir := writeStore(t, storetest.Calcs("c", 4, 3))
	must(t, os.WriteFile(dir+"/p2/d/s.zarr/fock_a/zarr.json", []byte("{"), 0o644))
	files := tree.FS(cutStore(t, sourcetest.Open(t, dir, 8<<20), false, Options{Size: 2}))
	if _, err := fs.ReadFile(files, "ordered/000000/fock_a.npy"); err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "d/s.zarr/fock_a") {
		t.Errorf("the damaged batch gives %v", err)
	}
	if len(loadAs[float64](t, files, "ordered/000001/fock_a.npy")) != 18 || len(loadAs[float64](t, files, "ordered/000000/coords.npy")) != 18 {
		t.Error("a sound file has the wrong length")
	}
}

func TestAPartialMemberHasNoRowsOfWhatItLacks(t *testing.T) {
	dir := writeStore(t, storetest.Calcs("c", 2, 3))
	must(t, errors.Join(os.RemoveAll(dir+"/p2/d/s.zarr/atom_f8"), os.RemoveAll(dir+"/p2/d/s.zarr/scalar_i")))
	files := tree.FS(cutStore(t, sourcetest.Open(t, dir, 8<<20), true, Options{Size: 2}))
	for name, want := range map[string][]int64{"coords.offsets.npy": {0, 0, 3}, "fock_a.offsets.npy": {0, 9, 18}, "nbas.npy": {3, 3}} {
		if got := loadAs[int64](t, files, "ordered/000000/"+name); !slices.Equal(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
}

func TestOpeningABatchFetchesTheSameFileOfTheNext(t *testing.T) {
	dir := writeStore(t, storetest.Calcs("c", 2, 200))
	root, backend := sourcetest.OpenFaulty(t, dir, 64<<20)
	files := tree.FS(cutStore(t, root, false, Options{Size: 1}))
	_, err := fs.ReadDir(files, "ordered")
	must(t, err)
	var fetched atomic.Bool
	backend.Inject(func(op sourcetest.Op) (none sourcetest.Fault) {
		if strings.Contains(op.Name, "cmo_a/c") {
			t.Errorf("%s was fetched, though nobody reads orbitals", op.Name)
		}
		if op.Kind == "read" && strings.Contains(op.Name, "e/s.zarr/fock_a/c") {
			fetched.Store(true)
		}
		return none
	})
	loadAs[float64](t, files, "ordered/000000/fock_a.npy")
	sourcetest.AwaitOthers()
	if !fetched.Load() {
		t.Error("the next batch was not fetched")
	}
}
