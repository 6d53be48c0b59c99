package e2e

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
)

// withoutOrbitals returns a store of one molecule with only a Fock matrix.
func withoutOrbitals(t *testing.T, order basis.Order) string {
	calc := storetest.Solved(t, "w", []int16{8, 1, 16}, 1, order)
	calc.Orbitals = 0
	return writeStore(t, calc)
}

func TestAFockMatrixInAnotherOrderIsRefused(t *testing.T) {
	store := withoutOrbitals(t, basis.PySCF)
	for _, name := range []string{"e3nn/fock_a.npy", "e3nn/overlap.npy"} {
		shardfs(t, "cat", "--with", "e3nn", store, "p2/d/w/"+name).failed(t, 1, "pyscf's order")
	}
	shardfs(t, "cat", "--with", "e3nn", store, "p2/d/w/fock_a.npy").succeeded(t)
	verifyNames(t, "pyscf's order", "--physics", store)

	store = withoutOrbitals(t, basis.ORCA)
	shardfs(t, "cat", "--with", "e3nn", store, "p2/d/w/e3nn/fock_a.npy").succeeded(t)
	if out := shardfs(t, "verify", "--physics", store).succeeded(t); !strings.Contains(out, "1 for their order alone") {
		t.Errorf("verify prints %s", out)
	}
}

func TestRealFockMatricesShowTheirOrder(t *testing.T) {
	store := copySample(t, "store")
	orbitals, err := filepath.Glob(store + "/p2/*/*.zarr/cmo_*")
	noError(t, err)
	for _, dir := range orbitals {
		noError(t, os.RemoveAll(dir))
	}
	// A single atom shows no order.
	if out := shardfs(t, "verify", "--partial", "--physics", "--tier", "p2", store).succeeded(t); !strings.Contains(out, "0 checked against their orbitals, 8 for their order alone, 1 unchecked") {
		t.Errorf("verify prints %s", out)
	}
}

func TestAFockMatrixThatFitsNothingIsServedButDoesNotVerify(t *testing.T) {
	store := writeStore(t, storetest.Calc{ID: "w", NBas: 58, Atoms: []int16{8, 1, 1}, Scale: 1000})
	shardfs(t, "cat", "--with", "e3nn", store, "p2/d/w/e3nn/fock_a.npy").succeeded(t)
	verifyNames(t, "no known order", "--physics", store)
}

func TestPhysicsFailsIfItCanCheckNothing(t *testing.T) {
	shardfs(t, "verify", "--physics", "--tier", "p1", sample("store")).failed(t, 1, "could check no calculation")
	shardfs(t, "verify", "--physics", sample("acts")).failed(t, 1, "could check no calculation")
}

func TestGeometryIsInAngstrom(t *testing.T) {
	// The atoms are √3·3/8 apart, and the column holds the nuclear repulsion.
	calc := storetest.Calc{ID: "h2", NBas: 2, Atoms: []int16{1, 1}}
	inBohr := 1 / (math.Sqrt(3) * 3 / 8)
	for repulsion, want := range map[float64]string{inBohr: "0.19844145", inBohr / basis.BohrPerAngstrom: "0.37500000", 7: "0.37500000"} {
		store := t.TempDir()
		calc.Energy = repulsion
		storetest.Shard{Calcs: []storetest.Calc{calc}, Attributes: map[string]any{"scalar_f8_cols": []string{"e_nuc_rep"}}}.Write(t, store+"/p2/d/s.zarr")
		if lines := strings.Split(shardfs(t, "cat", store, "p2/d/h2/geometry.xyz").succeeded(t), "\n"); strings.Fields(lines[3])[1] != want {
			t.Errorf("with the repulsion %g, got %q", repulsion, lines)
		}
	}
}
