//go:build !race && !checkbuffers

package derive

import (
	"runtime"
	"testing"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/calc/omol"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

// The heap is outside the cache's budget, and many readers would multiply what one takes.
func TestADensityIsComputedOutsideTheHeap(t *testing.T) {
	const n, occupied = 800, 400 // which makes several blocks of rows, and two groups of orbitals
	calcs := storetest.Calcs("a", 1, n)
	calcs[0].Orbitals = 2 * occupied
	dir := t.TempDir()
	storetest.Shard{Calcs: calcs}.Write(t, dir+"/p2/s.zarr")
	listing, err := calctest.Store(t, omol.Open, sourcetest.Open(t, dir, 64<<20), sourcetest.NewLog().Log, calc.Options{}).Tier("p2").Listing()
	if err != nil {
		t.Fatal(err)
	}
	density, err := densityOf(listing.Calc(0), calc.Spins[0])
	if err != nil {
		t.Fatal(err)
	}
	got := make([]float64, n*n)
	if err := density.Read(array.Bytes(got[:1]), 0); err != nil { // which loads the orbitals
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err = density.Read(array.Bytes(got), 0)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || allocated > 1<<20 {
		t.Errorf("allocated %d bytes; error %v", allocated, err)
	}
	for at := 0; at < len(got); at += 997 {
		var want float64
		for orbital := range occupied {
			want += 2 * float64(calcs[0].Coefficient(at/n, orbital)) * float64(calcs[0].Coefficient(at%n, orbital))
		}
		if got[at] != want {
			t.Fatalf("element %d is %v, want %v", at, got[at], want)
		}
	}
}
