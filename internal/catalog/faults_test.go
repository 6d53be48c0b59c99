package catalog

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/calc/query"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/batches"
)

// A scenario is a source and the way that it is opened.
type scenario struct {
	path string
	opts Options
}

func scenarios(t *testing.T) map[string]scenario {
	dir := t.TempDir()
	calcs := storetest.Calcs("a", 2, 4)
	calcs[1].UHF = true
	storetest.Shard{Calcs: calcs}.Write(t, dir+"/download/store/p2/nested/d/s0.zarr")
	storetest.Shard{Calcs: calcs[:1]}.Write(t, dir+"/partial/s0.zarr")
	must(t, os.RemoveAll(dir+"/partial/s0.zarr/fock_b"))
	copyTo(t, "training.zarr", dir+"/arrays/plain/training.zarr")
	must(t, os.Symlink("plain/training.zarr/y", dir+"/arrays/link"))
	archive, err := zip.OpenReader(sample("decoded.zip"))
	must(t, err)
	must(t, errors.Join(os.CopyFS(dir+"/decoded", archive), archive.Close()))
	must(t, os.Rename(dir+"/decoded/sources/weather.nc", dir+"/decoded/sources/parts/weather.nc"))
	own := calctest.Molecule(t, basis.BuiltIn("def2-svp"), basis.E3NN)
	own.Save(t, dir+"/own/a.npz")
	own.Save(t, dir+"/own/nested/b")
	return map[string]scenario{
		"loose calculations":   {dir + "/own", Options{With: []string{"pyscf"}, Only: []string{"pyscf/fock_a.npy", "scalars.json"}}},
		"nablaDFT":             {sample("published/nabla.db"), Options{With: []string{"pyscf"}, Only: []string{"pyscf/fock_a.npy", "scalars.json"}}},
		"decoded forms":        {dir + "/decoded/sources/parts", Options{With: []string{"decoded"}}},
		"folder above a store": {dir + "/download", Options{With: []string{"density"}}},
		"real shard":           {sample("store/p1/radicals/shard_0000_00.zarr"), Options{}},
		"selection of a tier":  {dir + "/download/store/p2", Options{Query: query.Query{Where: []string{`is_uhf && "O" in elements`}}, Only: []string{"fock_b.npy"}}},
		"partial dataset":      {dir + "/partial", Options{Store: calc.Options{Partial: true}, Only: []string{"fock_*.npy"}}},
		"activations":          {sample("acts"), Options{}},
		"batches":              {sample("training.zarr"), Options{Batches: batches.Options{Size: 40, Epochs: 1}}},
		"batches of a cache":   {sample("acts"), Options{Query: query.Query{Datasets: []string{"sentiment/shifted"}}, Batches: batches.Options{Size: 40, Epochs: 1}}},
		"batches by a budget":  {dir + "/download", Options{Only: []string{"fock_b.npy"}, Batches: batches.Options{Budget: 3000}}},
		"batches of a store":   {dir + "/download", Options{Only: []string{"fock_b.npy", "pairs", "scalars.json"}, Batches: batches.Options{Size: 2}}},
		"folder of arrays":     {dir + "/arrays", Options{}},
		"zip file":             {zipTo(t, dir+"/zipped/store.zip", dir+"/download", ""), Options{}},
		"HDF5":                 {sample("hdf5/types_latest.h5"), Options{}},
		"features":             {sample("scgpt.h5"), Options{TargetStd: 1}},
		"cells":                {sample("replogle"), Options{}},
	}
}

func summarise(c *Catalog) (string, error) {
	summaries, err := c.Summarise()
	for _, parts := range summaries {
		for i := range parts {
			parts[i].Source = nil // its address differs from one catalog to the next
		}
	}
	return fmt.Sprint(summaries, c.Log.Causes()), err
}

// TestEveryFaultGivesAnErrorAndPasses fails the k-th operation on the storage,
// for every k. A seed decides how it fails, and how many more fail after it.
func TestEveryFaultGivesAnErrorAndPasses(t *testing.T) {
	for name, s := range scenarios(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			healthy := mustOpen(t, s.path, s.opts)
			want := read(healthy.Root)
			wantSummary, err := summarise(healthy)
			must(t, err)
			if len(want.failures) > 0 {
				t.Fatal(want.failures)
			}
			noticed := 0
			for k, reached := int64(1), true; reached && !t.Failed(); k++ {
				var failed bool
				reached, failed = s.tryFault(t, k, want, wantSummary)
				if failed {
					noticed++
				}
			}
			if noticed == 0 {
				t.Error("no fault gave an error")
			}
		})
	}
}

// tryFault reports whether there was a k-th operation, and whether its fault showed.
func (s scenario) tryFault(t *testing.T, k int64, want reading, wantSummary string) (reached, failed bool) {
	src, backend := connect(t, s.path)
	defer backend.CloseIdle()
	defer src.Files.Root().Cache().Close()
	var count atomic.Int64
	rng := rand.New(rand.NewPCG(1, uint64(k)))
	lasts, short := []int64{1, 1, 3, 1 << 40}[rng.IntN(4)], rng.IntN(2) == 0
	backend.Inject(func(op sourcetest.Op) sourcetest.Fault {
		switch n := count.Add(1); {
		case n < k || n >= k+lasts:
			return sourcetest.Fault{}
		case short && op.Kind == "read":
			return sourcetest.Fault{Short: true}
		}
		return sourcetest.Fault{Err: sourcetest.ErrInjected}
	})
	temporary := func(what string, err error) {
		failed = true
		if !source.IsTemporary(err) {
			t.Errorf("k=%d: %s fails with an error that is not temporary: %v", k, what, err)
		}
	}
	c, err := Open(sourcetest.NewLog().Logger, []Source{src}, &s.opts)
	if err != nil {
		temporary("opening", err)
		return true, true
	}
	got := read(c.Root)
	for path, err := range got.failures {
		temporary(path, err)
	}
	for path, content := range got.contents {
		if content != want.contents[path] || content != "folder" && got.times[path] != want.times[path] {
			t.Errorf("k=%d: %s has the wrong content or time", k, path)
		}
	}
	for path := range want.contents {
		if got.contents[path] == "" && !got.failedAt(path) {
			t.Errorf("k=%d: %s is missing, with no error", k, path)
		}
	}
	if summary, err := summarise(c); err != nil {
		temporary("the summary", err)
	} else if summary != wantSummary && len(got.failures) == 0 {
		t.Errorf("k=%d: the summary is %s, want %s", k, summary, wantSummary)
	}

	reached = count.Load() >= k
	backend.Inject(nil)
	if failed {
		again := read(c.Root)
		if summary, _ := summarise(c); len(again.failures) > 0 || !maps.Equal(again.contents, want.contents) || summary != wantSummary {
			t.Errorf("k=%d: once the fault is gone, there are %d entries of %d, and the errors %v", k, len(again.contents), len(want.contents), again.failures)
		}
	}
	return reached, failed
}

func TestReadaheadThatFailsLateFailsNoRead(t *testing.T) {
	const name = "p2/d/a0/fock_a.npy"
	dir, calcs := t.TempDir(), storetest.Calcs("a", 1, 600) // a lookup would read a small chunk whole
	storetest.Shard{Calcs: calcs}.Write(t, dir+"/p2/d/s0.zarr")
	src, backend := connect(t, dir)
	c, err := Open(sourcetest.NewLog().Logger, []Source{src}, &Options{})
	must(t, err)
	files := tree.FS(c.Root)
	_, err = fs.Stat(files, name)
	must(t, err)

	var isFailing atomic.Bool
	fail := make(chan struct{})
	backend.Inject(func(sourcetest.Op) sourcetest.Fault {
		isFailing.Store(true)
		return sourcetest.Fault{Stall: fail, Err: sourcetest.ErrInjected}
	})
	file, err := files.Open(name)
	must(t, err)
	defer file.Close()
	sourcetest.AwaitOthers()
	if !isFailing.Load() {
		t.Fatal("opening the file did not start to read it")
	}
	backend.Inject(nil)
	var (
		reader sync.WaitGroup
		got    []byte
		began  = time.Now()
	)
	reader.Go(func() { got, err = io.ReadAll(file) })
	sourcetest.AwaitOthers()
	close(fail)
	reader.Wait()
	if err != nil && time.Since(began) >= parallel.RetryWithin {
		t.Skip("the machine paused for so long that the read was right to fail")
	}
	if err != nil || !bytes.HasSuffix(got, array.Bytes(calcs[0].Fock(0))) {
		t.Errorf("got %d bytes and %v, want the matrix", len(got), err)
	}
}

func TestAStalledSourceDelaysNoOther(t *testing.T) {
	const readers = 200 // more than any limit on work in flight
	dir := t.TempDir()
	storetest.Shard{Calcs: storetest.Calcs("a", readers, 200)}.Write(t, dir+"/p2/slow/s0.zarr")
	slow, backend := connect(t, dir)
	other := ParseSource(sample("store"))
	others := []Source{other, ParseSource(sample("training.zarr"))}
	must(t, Connect(t.Context(), others, slow.Files.Root().Cache(), RemoteOptions{}))
	c, err := Open(sourcetest.NewLog().Logger, append(others, slow), &Options{})
	must(t, err)
	files := tree.FS(c.Root)
	opened := make([]fs.File, readers)
	for i := range opened {
		opened[i], err = files.Open(fmt.Sprintf("p2/slow/a%d/C_occ_a.npy", i))
		must(t, err)
		defer opened[i].Close()
	}

	release, stalled := make(chan struct{}), make(chan struct{}, 1<<16)
	backend.Inject(func(sourcetest.Op) sourcetest.Fault {
		stalled <- struct{}{}
		return sourcetest.Fault{Stall: release}
	})
	var group sync.WaitGroup
	for i := range readers {
		group.Go(func() {
			_, err := fs.ReadFile(files, fmt.Sprintf("p2/slow/a%d/fock_a.npy", i))
			if _, second := opened[i].Read(make([]byte, 1000)); err != nil || second != nil {
				t.Errorf("after the stall: %v, %v", err, second)
			}
		})
	}
	<-stalled
	for _, name := range []string{"p2/radicals/OH_0_2/fock_a.npy", "arrays/training/X.npy"} {
		if data, err := fs.ReadFile(files, name); err != nil || len(data) == 0 { // a shared lock would hang here
			t.Errorf("%s: %v", name, err)
		}
	}
	if op, ok := slow.Files.Oldest(); !ok || !filepath.IsAbs(op.Path.String()) {
		t.Errorf("the stall is recorded as %+v, %v", op, ok)
	}
	close(release)
	group.Wait()
}

func TestALockedFolderFailsOnlyWhatDependsOnIt(t *testing.T) {
	dir := t.TempDir()
	copyTo(t, "acts/toy", dir+"/acts/other")
	copyTo(t, "acts/toy", dir+"/acts/toy")
	for _, c := range []struct{ path, locked, fails, works string }{
		{dir + "/acts", "toy/sentiment/shifted", "acts/toy/0.npy", "acts/other/0.npy"},
		{sample("store"), "p2", "p2/radicals/OH_0_2/coords.npy", "p1/radicals/OH_0_2/coords.npy"},
		{sample("store"), "p2/radicals", "tables/p2/radicals/nbas.npy", "tables/p2/closed_shell/nbas.npy"},
		{sample("training.zarr"), "X", "arrays/training/X.npy", "arrays/training/y.npy"},
	} {
		s, backend := connect(t, c.path)
		backend.Inject(func(op sourcetest.Op) (fault sourcetest.Fault) {
			if op.Name == c.locked && op.Kind == "list" || strings.HasPrefix(op.Name, c.locked+"/") {
				fault.Err = fs.ErrPermission
			}
			return fault
		})
		opened, err := Open(sourcetest.NewLog().Logger, []Source{s}, &Options{})
		must(t, err)
		files := tree.FS(opened.Root)
		_, failure := fs.ReadFile(files, c.fails)
		if _, err := fs.ReadFile(files, c.works); err != nil || !source.IsTemporary(failure) {
			t.Errorf("%s is locked: got %v, and %v for the rest", c.locked, failure, err)
		}
		backend.Inject(nil)
		wantSame(t, read(opened.Root), read(mustOpen(t, c.path, Options{}).Root))
	}
}
