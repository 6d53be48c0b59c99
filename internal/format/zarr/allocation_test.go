// Under these tags the cache checks the use of buffers, and allocates for every hit.
//go:build !race && !checkbuffers

package zarr

import "testing"

func TestPrefetchLeavesNothingToRead(t *testing.T) {
	data := noise(1 << 20)
	s := newObjects("zarr.json", v3("[1048576]", "[1048576]", `"uint8"`, "0", `"bytes", "blosc"`), "c/0", frameOf(data, 64<<10))
	a := mustOpen(t, s, "")
	if err := a.Prefetch(100, 900_000, nil); err != nil {
		t.Fatal(err)
	}
	s.cost()
	matching := 0
	allocations := testing.AllocsPerRun(1, func() {
		matching = 0
		_ = a.Visit(100, 900_000, func(first int64, piece []byte) {
			if string(piece) == data[first:][:len(piece)] {
				matching += len(piece)
			}
		})
	})
	if matching != 900_000 || allocations > 0 || s.reads.Load() > 0 {
		t.Errorf("%d bytes match, after %v allocations and %s", matching, allocations, s.cost())
	}
}
