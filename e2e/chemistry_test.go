package e2e

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbinet/npyio"
	"gonum.org/v1/gonum/mat"

	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
)

const withEverything = "--with=density,orca,pyscf,e3nn,molden,extxyz"

// largestDifference is NaN if any element is.
func largestDifference(a, b mat.Matrix) (largest float64) {
	var difference mat.Dense
	difference.Sub(a, b)
	for _, value := range difference.RawMatrix().Data {
		largest = max(largest, math.Abs(value))
	}
	return largest
}

func TestOrbitalsSolveTheFockEquationsInEveryOrder(t *testing.T) {
	focks, err := filepath.Glob(mount(t, withEverything, sample("store")) + "/p2/*/*/*/fock_?.npy")
	if err != nil || len(focks) != 3*(9+4) {
		t.Fatalf("found %d Fock matrices: %v", len(focks), err)
	}
	for _, path := range focks {
		folder, spin := filepath.Dir(path), strings.TrimPrefix(filepath.Base(path), "fock")
		f, s, c := readMatrix(t, path), readMatrix(t, folder+"/overlap.npy"), readMatrix(t, folder+"/C_occ"+spin)
		_, nocc := c.Dims()
		diagonal := func(stem string) mat.Matrix {
			return mat.NewDiagDense(nocc, readMatrix(t, folder+"/../"+stem+spin).RawMatrix().Data[:nocc])
		}
		var csc, fc, sce, density mat.Dense
		csc.Product(c.T(), s, c)
		fc.Mul(f, c)
		sce.Product(s, c, diagonal("eps"))
		density.Product(c, diagonal("cocc_occ"), c.T())
		for what, test := range map[string]struct{ off, tolerance float64 }{
			"CᵀSC = I":   {largestDifference(&csc, mat.NewDiagDense(nocc, slices.Repeat([]float64{1}, nocc))), 1e-6},
			"FC = SCε":   {largestDifference(&fc, &sce), 1e-5},
			"P = C n Cᵀ": {largestDifference(&density, readMatrix(t, folder+"/density"+spin)), 1e-12},
		} {
			if math.IsNaN(test.off) || test.off > test.tolerance {
				t.Errorf("%s: %s is off by %g", path, what, test.off)
			}
		}
	}
}

func TestTheTablesDescribeWater(t *testing.T) {
	calc := mount(t, withEverything, sample("store")) + "/p2/closed_shell/H2O_0_1/"
	var offsets []int64
	noError(t, npyio.Read(bytes.NewReader(contentOf(t, calc+"e3nn/atom_offsets.npy")), &offsets))
	if !slices.Equal(offsets, []int64{0, 40, 49, 58}) {
		t.Errorf("the offsets are %v", offsets)
	}
	// The first p shell of the first hydrogen.
	for order, m := range map[string][3]int32{"orca": {0, 1, -1}, "pyscf": {1, -1, 0}, "e3nn": {-1, 0, 1}} {
		var table []int32
		noError(t, npyio.Read(bytes.NewReader(contentOf(t, calc+order+"/ao.npy")), &table))
		if got := table[4*43 : 4*46]; !slices.Equal(got, []int32{1, 3, 1, m[0], 1, 3, 1, m[1], 1, 3, 1, m[2]}) {
			t.Errorf("%s: got %v", order, got)
		}
	}
	coords, positions := readMatrix(t, calc+"coords.npy"), readMatrix(t, calc+"e3nn/positions.npy")
	if got, r := positions.RawRowView(1), coords.RawRowView(1); !slices.Equal(got, []float64{r[1], r[2], r[0]}) {
		t.Errorf("the position is %v for the coordinates %v", got, r)
	}
}

func TestWithAddsOnlyWhatIsAskedFor(t *testing.T) {
	store := sample("store")
	list := func(path string, flags ...string) []string {
		return strings.Fields(shardfs(t, slices.Concat([]string{"ls", store, path}, flags)...).succeeded(t))
	}
	for _, c := range []struct {
		tier, want string
		flags      []string
	}{
		{"p2", "density_a.npy", []string{"--density"}},
		{"p2", "density_a.npy", []string{"--with", "density", "--density"}},
		{"p2", "pyscf orbitals.molden", []string{"--with", "molden", "--with", "pyscf"}},
		{"p1", "structure.extxyz", []string{withEverything}},
	} {
		calc := c.tier + "/closed_shell/H2O_0_1"
		if got, want := list(calc, c.flags...), append(list(calc), strings.Fields(c.want)...); !slices.Equal(got, want) {
			t.Errorf("%v: got %v, want %v", c.flags, got, want)
		}
	}
	if got := strings.Join(list("p2/closed_shell/H2O_0_1/pyscf", "--with=pyscf"), " "); got != "fock_a.npy C_occ_a.npy overlap.npy ao.npy atom_offsets.npy mol.json" {
		t.Errorf("got %s", got)
	}
	shardfs(t, "ls", "--with", "psycf", store, "/").failed(t, 2, "psycf", "pyscf")
	shardfs(t, "ls", "--only", "e3nn", store, "/").failed(t, 2, "--with")
	got := shardfs(t, "select", withEverything, "--where", "nbas == 17", "--only", "e3nn/fock_*,*.molden", store).succeeded(t)
	if want := "p2/radicals/Li_0_2/e3nn/fock_a.npy\np2/radicals/Li_0_2/e3nn/fock_b.npy\np2/radicals/Li_0_2/orbitals.molden\n"; got != want {
		t.Errorf("select gives %q", got)
	}
}

func TestDerivedFilesAreExported(t *testing.T) {
	store, to := sample("store"), t.TempDir()
	shardfs(t, "export", withEverything, "--to", to, store).succeeded(t)
	snapshotOf(t, to).mustEqual(t, snapshotOf(t, mount(t, withEverything, store)))
}

// writeStore writes a store with one shard in the dataset d.
func writeStore(t *testing.T, calcs ...storetest.Calc) string {
	store := t.TempDir()
	storetest.Shard{Calcs: calcs}.Write(t, store+"/p2/d/s.zarr")
	return store
}

var water = []int16{8, 1, 1}

func TestNothingIsScrambled(t *testing.T) {
	point := mount(t, withEverything, writeStore(t,
		storetest.Solved(t, "sound", water, 10, basis.ORCA),
		storetest.Solved(t, "other_order", water, 10, basis.PySCF),
		storetest.Calcs("other_basis", 1, 24)[0]))
	derived := []string{"orca/fock_a.npy", "pyscf/C_occ_a.npy", "e3nn/density_a.npy", "e3nn/overlap.npy", "e3nn/ao.npy", "orbitals.molden"}
	for _, calc := range []string{"sound", "other_order", "other_basis0"} {
		for _, name := range derived {
			_, err := os.ReadFile(filepath.Join(point, "p2/d", calc, name))
			if calc == "sound" && err != nil || calc != "sound" && !errors.Is(err, syscall.EIO) {
				t.Errorf("%s/%s: got %v", calc, name, err)
			}
		}
		for _, name := range []string{"fock_a.npy", "C_occ_a.npy", "density_a.npy", "structure.extxyz"} {
			contentOf(t, filepath.Join(point, "p2/d", calc, name))
		}
	}
	log := daemonLog(t, point)
	for _, cause := range []string{"s.zarr: row 1 has orbitals of spin a that are not orthonormal", "nbas is 24, but that basis has 58"} {
		if !strings.Contains(log, cause) {
			t.Errorf("the log lacks %q:\n%s", cause, log)
		}
	}
}

func TestVerifyFailsEachCalculationInAnotherOrder(t *testing.T) {
	sound, other := storetest.Solved(t, "sound", water, 10, basis.ORCA), storetest.Solved(t, "other", water, 10, basis.PySCF)
	atom := storetest.Solved(t, "atom", []int16{1}, 2, basis.ORCA) // which says nothing of the order
	virtual := storetest.Solved(t, "virtual", water, 10, basis.ORCA)
	virtual.ScaleOrbital(8, 1.01)
	for name, c := range map[string]struct {
		stores  []string
		damaged string
	}{
		"the samples":          {stores: []string{sample("store")}},
		"another order":        {stores: []string{writeStore(t, other, atom)}, damaged: "other"},
		"beside a sound store": {stores: []string{sample("store"), writeStore(t, other)}, damaged: "other"},
		"before a sound one":   {stores: []string{writeStore(t, other, sound)}, damaged: "other"},
		"after a sound one":    {stores: []string{writeStore(t, sound, other)}, damaged: "other"},
		"in a virtual orbital": {stores: []string{writeStore(t, virtual)}, damaged: "virtual"},
	} {
		r := shardfs(t, append([]string{"verify", "--physics"}, c.stores...)...)
		isDamaged := strings.Contains(r.stdout, "damaged: p2/d/"+c.damaged+": ") && strings.Contains(r.stdout, " 1 damaged")
		if want := c.damaged != ""; isDamaged != want || (r.status == 1) != want {
			t.Errorf("%s: got status %d\n%s%s", name, r.status, r.stdout, r.stderr)
		}
	}
}

func TestAPartialShardListsWhatCanBeDerived(t *testing.T) {
	for lost, want := range map[string]string{
		"cmo_a":     "fock_a.npy overlap.npy ao.npy atom_offsets.npy positions.npy | structure.extxyz",
		"fock_a":    "C_occ_a.npy density_a.npy overlap.npy ao.npy atom_offsets.npy positions.npy | orbitals.molden structure.extxyz",
		"gbw_occ_a": "fock_a.npy C_occ_a.npy overlap.npy ao.npy atom_offsets.npy positions.npy | structure.extxyz",
		"atom_f8":   "|",
		"scalar_f8": "|",
	} {
		store := copySample(t, "store")
		noError(t, os.RemoveAll(store+"/p2/closed_shell/shard_0000_00.zarr/"+lost))
		var got []string
		for _, only := range []string{"e3nn", "*.molden,*.extxyz"} {
			paths := shardfs(t, "select", "--partial", withEverything, "--where", `calc_id == "H2O_0_1"`, "--only", only, store).succeeded(t)
			for path := range strings.FieldsSeq(paths) {
				got = append(got, filepath.Base(path))
				shardfs(t, "cat", "--partial", withEverything, store, path).succeeded(t)
			}
			got = append(got, "|")
		}
		if got := strings.Join(got[:len(got)-1], " "); got != want {
			t.Errorf("without %s: got %q, want %q", lost, got, want)
		}
	}
}
