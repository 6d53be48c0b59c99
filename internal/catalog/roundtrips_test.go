package catalog

import (
	"bytes"
	"errors"
	"io/fs"
	"sync"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/job/pack"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/tree"
)

func packed(t *testing.T, store string) string {
	c, to := mustOpen(t, store, Options{}), t.TempDir()+"/packed"
	var datasets []pack.Dataset
	must(t, c.Store.EachListing(nil, c.Tiers, func(d *calc.Dataset, listing *calc.Listing) error {
		datasets = append(datasets, pack.Dataset{Path: d.Path, Listing: listing})
		return nil
	}))
	_, err := pack.Run(datasets, pack.Options{To: to, Tier: "p2", Part: parallel.Part{Count: 1}, ShardSize: pack.DefaultShardSize, Log: c.Log})
	must(t, err)
	return to
}

func TestAColdMatrixTakesFewRoundTrips(t *testing.T) {
	for name, c := range map[string]struct {
		nbas     int
		shard    storetest.Shard
		isPacked bool
		// The round trips until the shard is indexed, for its first matrix, and for another.
		mount, first, next int
	}{
		"tiny":                          {nbas: 20, mount: 10, first: 2},
		"small chunks":                  {nbas: 430, shard: storetest.Shard{FockChunk: 1 << 16}, mount: 10, first: 3, next: 1},
		"small chunks in several files": {nbas: 430, shard: storetest.Shard{FockChunk: 1 << 16, FockChunksPerFile: 3}, mount: 10, first: 4, next: 2},
		"large chunks":                  {nbas: 1250, shard: storetest.Shard{FockChunk: 1e6}, mount: 10, first: 4, next: 2},
		"large chunks in several files": {nbas: 1250, shard: storetest.Shard{FockChunk: 1e6, FockChunksPerFile: 2}, mount: 10, first: 5, next: 3},
		"huge chunks":                   {nbas: 2600, shard: storetest.Shard{FockChunk: 1 << 22}, mount: 10, first: 4, next: 2},
		"packed small chunks":           {nbas: 430, isPacked: true, mount: 11, first: 3, next: 1},
		"packed large chunks":           {nbas: 1250, isPacked: true, mount: 11, first: 4, next: 2},
	} {
		t.Run(name, func(t *testing.T) {
			dir, calcs := t.TempDir(), storetest.Calcs("a", 5, c.nbas)
			for _, i := range []int{0, 2, 3} { // these only separate the others, and are not read
				calcs[i].NBas = min(c.nbas, 1250)
			}
			c.shard.Calcs = calcs
			c.shard.Write(t, dir+"/p2/d/s0.zarr")
			if c.isPacked {
				dir = packed(t, dir)
			}
			root, backend := sourcetest.OpenFaulty(t, dir, DefaultCacheSize)
			s := Source{Files: root.Source()}
			var files fs.FS
			mount := backend.RoundTrips(func() {
				opened, err := Open(sourcetest.NewLog().Logger, []Source{s}, &Options{})
				if err == nil {
					files = tree.FS(opened.Root)
					_, err = fs.Stat(files, "p2/d/a1")
				}
				if err != nil {
					t.Error(err)
				}
			})
			load := func(calc storetest.Calc) int {
				return backend.RoundTrips(func() {
					if got, err := fs.ReadFile(files, "p2/d/"+calc.ID+"/fock_a.npy"); !bytes.HasSuffix(got, array.Bytes(calc.Fock(0))) {
						t.Errorf("%s: got %d wrong bytes, %v", calc.ID, len(got), err)
					}
				})
			}
			if first, next := load(calcs[1]), load(calcs[4]); mount != c.mount || first != c.first || next != c.next {
				t.Errorf("got %d, %d and %d round trips, want %d, %d and %d", mount, first, next, c.mount, c.first, c.next)
			}
		})
	}
}

// The marker is checked beside the reads rather than after them, which must not
// let the files of two runs of the writer pass for one matrix.
func TestARewriteDuringAColdMatrixIsNoticed(t *testing.T) {
	old, rerun := storetest.Calcs("a", 3, 60), storetest.Calcs("a", 3, 60)
	rerun[1].Seed = 99
	for _, perFile := range []int{0, 1} {
		stale := 0
		for k, reached := int64(1), true; reached; k++ {
			dir := t.TempDir()
			write := func(calcs []storetest.Calc) {
				storetest.Shard{Calcs: calcs, FockChunk: 1000, FockChunksPerFile: perFile}.Write(t, dir+"/p2/d/s0.zarr")
			}
			write(old)
			s, backend := connect(t, dir)
			c, err := Open(sourcetest.NewLog().Logger, []Source{s}, &Options{})
			must(t, err)
			files := tree.FS(c.Root)
			_, err = fs.Stat(files, "p2/d/a1")
			must(t, err)
			var (
				mu    sync.Mutex // guards count, and holds later operations back during the rewrite
				count int64
			)
			backend.Inject(func(sourcetest.Op) sourcetest.Fault {
				mu.Lock()
				defer mu.Unlock()
				count++
				if count == k {
					write(rerun)
				}
				return sourcetest.Fault{Delay: time.Millisecond}
			})
			got, err := fs.ReadFile(files, "p2/d/a1/fock_a.npy")
			mu.Lock()
			reached, count = count >= k, k
			mu.Unlock()
			if errors.Is(err, source.ErrStale) {
				stale++
			} else if !bytes.HasSuffix(got, array.Bytes(old[1].Fock(0))) {
				t.Errorf("before operation %d: got %d bytes that are not the old ones, and %v", k, len(got), err)
			}
		}
		if stale == 0 {
			t.Error("no rewrite was noticed")
		}
	}
}
