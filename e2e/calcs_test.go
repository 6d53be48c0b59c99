package e2e

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbinet/npyio"
	"gonum.org/v1/gonum/mat"
)

// readMatrix reads a .npy file of floats with an independent reader. A vector becomes one column.
func readMatrix(t testing.TB, path string) *mat.Dense {
	t.Helper()
	r, err := npyio.NewReader(bytes.NewReader(contentOf(t, path)))
	noError(t, err)
	var values []float64
	if r.Header.Descr.Type == "<f4" {
		var narrow []float32
		noError(t, r.Read(&narrow))
		for _, value := range narrow {
			values = append(values, float64(value))
		}
	} else {
		noError(t, r.Read(&values))
	}
	rows := r.Header.Descr.Shape[0]
	return mat.NewDense(rows, len(values)/rows, values)
}

func TestOrbitalsDiagonaliseTheFockMatrix(t *testing.T) {
	focks, err := filepath.Glob(mount(t, sample("store")) + "/p2/*/*/fock_?.npy")
	if err != nil || len(focks) != 9+4 {
		t.Fatalf("found %d Fock matrices: %v", len(focks), err)
	}
	for _, path := range focks {
		beside := func(stem string) *mat.Dense { return readMatrix(t, strings.Replace(path, "/fock_", "/"+stem+"_", 1)) }
		c, energies := beside("C_occ"), beside("eps")
		var product mat.Dense
		product.Product(c.T(), readMatrix(t, path), c)
		product.Apply(func(i, j int, value float64) float64 {
			if i == j {
				value -= energies.At(i, 0)
			}
			return math.Abs(value)
		}, &product)
		if worst := mat.Max(&product); worst >= 1e-5 || math.IsNaN(mat.Sum(&product)) {
			t.Errorf("%s: max |CᵀFC − diag(ε)| is %g", path, worst)
		}
	}
}

func TestPartsOfAStoreMerge(t *testing.T) {
	store := sample("store")
	parts := mount(t, store+"/p1", store+"/p2/radicals", store+"/p2/closed_shell/shard_0000_00.zarr")
	snapshotOf(t, parts).mustEqual(t, snapshotOf(t, mount(t, store)))
	shardfs(t, "ls", store, store+"/p2/radicals", "/").failed(t, 1, "overlap", "/p2/radicals")
	shardfs(t, "ls", sample("acts"), copySample(t, "acts"), "/").failed(t, 1, "overlap", "/acts/toy")
}

func TestLsAndCatNeedNoMount(t *testing.T) {
	store := sample("store")
	if got := shardfs(t, "ls", store, "/p2/radicals/").succeeded(t); got != "Li_0_2\nOH_0_2\nO2_0_3\nH2O_1_2\n" {
		t.Errorf("ls gives %q", got)
	}
	if got := shardfs(t, "ls", store, "p2/radicals/Li_0_2/fock_a.npy", "-l").succeeded(t); !strings.Contains(got, " 2440 ") {
		t.Errorf("ls -l gives %q", got)
	}
	if got := shardfs(t, "cat", store, "p1/closed_shell/OH_-1_1/scalars.json").succeeded(t); !strings.Contains(got, `"charge": -1,`) {
		t.Errorf("cat gives %q", got)
	}
}

func TestASourceMayHaveAnEqualsSign(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lr=0.1.zarr")
	noError(t, os.Symlink(sample("training.zarr"), path))
	if got := shardfs(t, "ls", path, "run="+path, "arrays").succeeded(t); got != "lr=0.1\nrun\n" {
		t.Errorf("ls gives %q", got)
	}
}

func TestWrongCallsAndFailures(t *testing.T) {
	store := sample("store")
	shardfs(t, "ls", t.TempDir(), "/").failed(t, 1, "no known source", "p1/ or p2/", "acts.npy")
	shardfs(t, "ls", store+"/absent", "/").failed(t, 1, "absent: no such file")
	shardfs(t, "cat", store, "p2/radicals/nobody/coords.npy").failed(t, 1, "nobody")
	shardfs(t, "cat", store, "p2").failed(t, 1, "is a folder")
	shardfs(t, "select", sample("acts")).failed(t, 1, "no source is a calculation store")
	shardfs(t, "export", store, "--only", "fokc*", "--dry-run").failed(t, 2, "fokc*", "matches no file")
	for _, args := range [][]string{
		{}, {"mout"}, {"help", "mout"}, {"cat", store}, {"ls", "--bogus", store}, {"ls", store, "--cache-size"}, {"ls", store, "--cache-size", "lots"},
		{"select", store, "--where", "nbas <"}, {"select", store, "--columns", "nbass"}, {"select", store, "--tier", "p3"},
		{"export", store}, {"export", store, "--dry-run", "--part", "2/2"}, {"verify", store, "--tolerance", "1"},
	} {
		shardfs(t, args...).failed(t, 2, "shardfs: ")
	}
}

func TestInfo(t *testing.T) {
	type bin struct{ Min, Max, Count int }
	var info struct {
		Sources []struct {
			Unpacked int64 `json:"unpacked_bytes"`
			Contents []struct {
				Path         string
				Calculations int
				WithBeta     float64 `json:"with_beta"`
				Atoms        []bin
			}
		}
	}
	radicals, out := sample("store/p2/radicals"), t.TempDir()
	noError(t, json.Unmarshal([]byte(shardfs(t, "info", "--json", radicals, sample("acts")).succeeded(t)), &info))
	shardfs(t, "export", radicals, "--only", "*.npy,*/*", "--to", out).succeeded(t)
	var size int64
	for path := range snapshotOf(t, out) {
		size += int64(len(contentOf(t, filepath.Join(out, path))))
	}
	first := info.Sources[0].Contents[0]
	if info.Sources[0].Unpacked != size || first.Path != "p2/radicals" || first.Calculations != 4 || first.WithBeta != 1 ||
		first.Atoms[1] != (bin{2, 2, 2}) || len(info.Sources[1].Contents) != 2 {
		t.Errorf("got %+v for %d bytes", info, size)
	}
	if text := shardfs(t, "info", radicals).succeeded(t); !strings.Contains(text, "█") {
		t.Errorf("no histogram in %s", text)
	}
}

func TestIndexSavesOneFileForEachDataset(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("SHARDFS_CACHE_DIR", dir)
	out := shardfs(t, "index", sample("store")).succeeded(t)
	if saved, err := os.ReadDir(dir); err != nil || len(saved) != 4 || !strings.Contains(out, "18 calculations") {
		t.Errorf("saved %v, %v, and printed %s", saved, err, out)
	}
	t.Setenv("SHARDFS_CACHE_DIR", executable+"/below")
	shardfs(t, "index", sample("store")).failed(t, 1, "cannot save the index")
	shardfs(t, "ls", sample("store"), "p2/radicals").succeeded(t)
}
