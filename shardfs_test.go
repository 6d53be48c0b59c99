package shardfs_test

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/shardfs/shardfs"
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "shardfs-index-")
	if err = errors.Join(err, os.Setenv("SHARDFS_CACHE_DIR", dir)); err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is only a temporary folder
	m.Run()
}

func TestTheTreeIsAnFS(t *testing.T) {
	files, err := shardfs.Open(t.Context(), []string{"testdata/acts", "data=testdata/training.zarr"}, shardfs.Options{BatchSize: 64})
	if err != nil {
		t.Fatal(err)
	}
	if err := fstest.TestFS(files, "acts/toy/0.npy", "arrays/data/X.npy", "batches/data/ordered/000000/y.npy"); err != nil {
		t.Error(err)
	}
	if err := files.Close(); err != nil {
		t.Fatal(err)
	}
}

func TestReadsAfterCloseAreNotWorthRetrying(t *testing.T) {
	files := openStore(t, shardfs.Options{Lenient: true})
	held, err := files.Open("p2/radicals/OH_0_2/coords.npy")
	if err := errors.Join(err, files.Close()); err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	_, ofHeld := io.ReadAll(held)
	_, ofFile := fs.ReadFile(files, "p2/radicals/OH_0_2/fock_a.npy")
	_, ofDir := fs.ReadDir(files, "p2/closed_shell")
	for i, err := range []error{ofHeld, ofFile, ofDir} {
		if !errors.Is(err, fs.ErrClosed) || errors.Is(err, shardfs.ErrUnavailable) {
			t.Errorf("read %d gives %v", i, err)
		}
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for want, opts := range map[string]shardfs.Options{
		"CacheSize":           {CacheSize: -1},
		"--tier":              {Tier: "p3"},
		"--kind":              {Kind: "tables"},
		"--with":              {With: []string{"densty"}},
		"nbas <":              {Where: []string{"nbas <"}},
		"none":                {Datasets: []string{"none"}},
		"float32, not NaN":    {TargetStd: math.NaN()},
		"float32, not 1e+39":  {TargetStd: 1e39},
		"--sample":            {Sample: -1},
		"--epochs":            {Epochs: -1},
		"--batch-size must":   {BatchSize: -1},
		"need --batch-size":   {DropRemainder: true},
		"every epoch's seed":  {BatchSize: 1, Epochs: 2, Seed: math.MaxUint32},
		"lists no ids":        {IDs: []string{}},
		"Options.IDs":         {IDs: []string{"OH_0_2", "unknown"}},
		"Options.ExcludeIDs:": {ExcludeIDs: []string{"\x00"}},
	} {
		if _, err := shardfs.Open(t.Context(), []string{"testdata/store"}, opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want an error with %q", opts, err, want)
		}
	}
}

func openStore(t *testing.T, opts shardfs.Options) *shardfs.FS {
	t.Helper()
	files, err := shardfs.Open(t.Context(), []string{"testdata/store"}, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { files.Close() })
	return files
}

func wantMatches(t *testing.T, files fs.FS, pattern string, want ...string) {
	t.Helper()
	if got, err := fs.Glob(files, pattern); err != nil || !slices.Equal(got, want) {
		t.Errorf("%s matches %q with error %v, want %q", pattern, got, err, want)
	}
}

func TestOnlyTakesTheShellsNegation(t *testing.T) {
	only := []string{"fock_[!a].npy"}
	wantMatches(t, openStore(t, shardfs.Options{Only: only}), "p2/radicals/OH_0_2/*", "p2/radicals/OH_0_2/fock_b.npy")
	if only[0] != "fock_[!a].npy" {
		t.Errorf("the caller's list became %q", only)
	}
}

func TestIDListsChooseCalculations(t *testing.T) {
	const radical = "p2/radicals/OH_0_2"
	all, err := fs.Glob(openStore(t, shardfs.Options{Only: []string{}, Datasets: []string{}}), "p2/*/*")
	if err != nil || len(all) < 2 {
		t.Fatal(all, err)
	}
	wantMatches(t, openStore(t, shardfs.Options{IDs: []string{"OH_0_2"}}), "p2/*/*", radical)
	wantMatches(t, openStore(t, shardfs.Options{IDs: all, ExcludeIDs: []string{"OH_0_2"}}), "p2/*/*",
		slices.DeleteFunc(all, func(path string) bool { return path == radical })...)
}
