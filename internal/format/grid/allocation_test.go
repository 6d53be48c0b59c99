// Under these tags the cache checks the use of buffers, and allocates for every hit.
//go:build !race && !checkbuffers

package grid

import "testing"

func TestVisitDoesNotAllocateOnHits(t *testing.T) {
	g := newModel(Layout{Shape: []int64{1000}, ChunkShape: []int64{300}, ElementSize: 4}, 0, 1).grid(t, 1<<20, 400)
	seen := 0
	allocations := testing.AllocsPerRun(5, func() {
		seen = 0
		_ = g.Visit(7, 900, func(_ int64, data []byte) { seen += len(data) })
	})
	if allocations != 0 || seen != 3600 {
		t.Errorf("%v allocations for %d bytes", allocations, seen)
	}
}
