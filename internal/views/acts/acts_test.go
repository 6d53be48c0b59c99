package acts

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/sbinet/npyio"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/npy"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Each example has two layers: zeros, then the float16 values given.
func writeShard(t *testing.T, dir string, id int64, examples ...[]uint16) {
	must(t, os.MkdirAll(dir, 0o755))
	var values []uint16
	for _, example := range examples {
		values = slices.Concat(values, make([]uint16, len(example)), example)
	}
	n := int64(len(examples))
	ids := array.Of(array.Int64, []int64{n}, slices.Repeat([]int64{id}, len(examples)))
	for name, a := range map[string]npy.Array{actsName: array.Of(array.Float16, []int64{n, 2, int64(len(examples[0]))}, values), labelsName: ids, idsName: ids} {
		file := npy.NewFile(a)
		data, err := io.ReadAll(io.NewSectionReader(file, 0, file.Size()))
		must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o644)))
	}
	must(t, os.WriteFile(filepath.Join(dir, metaName), []byte(`{"pooling": "mean"}`), 0o644))
}

func open(t *testing.T, dir string) (fs.FS, *sourcetest.Log) { return openWith(t, dir, false) }

func openWith(t *testing.T, dir string, lenient bool) (fs.FS, *sourcetest.Log) {
	return openView(t, dir, lenient, Options{})
}

func openView(t *testing.T, dir string, lenient bool, opts Options) (fs.FS, *sourcetest.Log) {
	log := sourcetest.NewLog()
	log.Lenient = lenient
	cache, err := Open(log.Log, survey.Start(sourcetest.Open(t, dir, 64<<20)))
	must(t, err)
	view, err := cache.View(opts)
	must(t, err)
	root := tree.NewFolder(time.Time{})
	for _, graft := range view.Grafts {
		must(t, root.Graft(graft))
	}
	return tree.FS(root), log
}

func expect[T comparable](t *testing.T, files fs.FS, name string, want ...T) {
	t.Helper()
	data, err := fs.ReadFile(files, name)
	must(t, err)
	var got []T
	must(t, npyio.Read(bytes.NewReader(data), &got))
	if !slices.Equal(got, want) {
		t.Errorf("%s holds %v, want %v", name, got, want)
	}
}

const one, two, infinity, nan, negative = 0x3c00, 0x4000, 0x7c00, 0x7e00, 0x8000

func TestLayersAreFiniteAndConcatenatedInOrder(t *testing.T) {
	dir := t.TempDir()
	writeShard(t, dir+"/org/model/a-b/train", 2, []uint16{two, two, two})
	writeShard(t, dir+"/org/model/a/train", 1, []uint16{one, nan, infinity}, []uint16{negative | infinity, negative | two, one})
	writeShard(t, dir+"/org/x/test", 3, []uint16{one})
	files, _ := open(t, dir)
	expect[float32](t, files, "acts/org/model/1.npy", 1, 0, 65504, -65504, -2, 1, 2, 2, 2)
	expect[int64](t, files, "acts/org/model/ids.npy", 1, 1, 2)
	expect[float32](t, files, "acts/org/0.npy", 0)
	must(t, fstest.TestFS(files, "acts/org/model/a/train/acts.npy", "acts/org/model/meta.json", "acts/org/x/test/1.npy"))
}

func TestWhatIsLeftOut(t *testing.T) {
	for cause, c := range map[string]struct {
		change        func(shard string)
		shard, joined bool
	}{
		"still being written": {func(shard string) { must(t, os.Remove(shard+"/meta.json")) }, false, true},
		"is truncated":        {func(shard string) { must(t, os.Truncate(shard+"/acts.npy", 129)) }, false, false},
		"ids.npy: no such":    {func(shard string) { must(t, os.Remove(shard+"/ids.npy")) }, false, false},
		"no whole shard":      {func(shard string) { must(t, errors.Join(os.RemoveAll(shard), os.Mkdir(shard, 0o755))) }, false, true},
		"holds no whole": {func(shard string) {
			must(t, errors.Join(os.RemoveAll(shard), os.Mkdir(shard, 0o755), os.WriteFile(shard+"/.acts.npy.Xa12bc", nil, 0o644)))
		}, false, true},
		"width 2": {func(shard string) { writeShard(t, shard, 2, []uint16{one, one}) }, true, false},
	} {
		dir := t.TempDir()
		writeShard(t, dir+"/m/d/a", 1, []uint16{one})
		writeShard(t, dir+"/m/d/b", 2, []uint16{two})
		c.change(dir + "/m/d/b")
		files, _ := open(t, dir)
		expect[float32](t, files, "acts/m/d/a/1.npy", 1)
		for _, name := range []string{"1.npy", labelsName, metaName} {
			if _, err := fs.ReadFile(files, "acts/m/"+name); err == nil || !strings.Contains(err.Error(), cause) || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s: %s gives %v", cause, name, err)
			}
		}

		files, log := openWith(t, dir, true)
		expect[float32](t, files, "acts/m/d/a/1.npy", 1)
		_, shardErr := fs.Stat(files, "acts/m/d/b")
		_, joinedErr := fs.Stat(files, "acts/m/1.npy")
		if (shardErr == nil) != c.shard || (joinedErr == nil) != c.joined || !strings.Contains(log.String(), cause) {
			t.Errorf("%s: got %v and %v, and the log %s", cause, shardErr, joinedErr, log)
		}
	}
}

func TestAModelWithoutASoundShardFails(t *testing.T) {
	dir := t.TempDir()
	writeShard(t, dir+"/m/d/a", 1, []uint16{one})
	must(t, os.MkdirAll(dir+"/other/d/a", 0o755))
	files, _ := open(t, dir)
	expect[float32](t, files, "acts/m/1.npy", 1)
	if _, err := fs.ReadFile(files, "acts/other/1.npy"); !errors.Is(err, omission.ErrIncomplete) {
		t.Errorf("got %v", err)
	}
}

func TestKeysMayHoldSlashes(t *testing.T) {
	dir := t.TempDir()
	for i, k := range []keys{{"org/m", "imdb", "train"}, {"org/m", "nlp/sst2", "shift/a"}, {"org/m", "nlp/sst2", "train"}} {
		shard := filepath.Join(dir, "cache", k.Model, k.Dataset, k.Distribution)
		writeShard(t, shard, int64(i), []uint16{one})
		must(t, os.WriteFile(shard+"/"+metaName, fmt.Appendf(nil, `{"model": %q, "dataset": %q, "distribution": %q}`, k.Model, k.Dataset, k.Distribution), 0o644))
	}
	for top, model := range map[string]string{"/cache": "org/m", "/cache/org/m": "m"} {
		files, _ := open(t, dir+top)
		expect[int64](t, files, "acts/"+model+"/ids.npy", 0, 1, 2)
		expect[int64](t, files, "acts/"+model+"/nlp/sst2/shift/a/ids.npy", 1)
	}
	must(t, os.Rename(dir+"/cache/org/m/nlp/sst2", dir+"/cache/org/m/nlp/old"))
	for top, model := range map[string]string{"/cache": "org/m", "/cache/org/m": "m"} {
		files, _ := open(t, dir+top)
		expect[int64](t, files, "acts/"+model+"/ids.npy", 0, 1, 2)
	}
	must(t, errors.Join(os.Rename(dir+"/cache/org/m/nlp/old", dir+"/cache/org/m/nlp/sst2"), os.RemoveAll(dir+"/cache/org/m/imdb")))
	if found, err := Find(survey.Start(sourcetest.Open(t, dir, 1<<20))); err != nil || len(found) != 1 || found[0].Name != "cache" {
		t.Errorf("found the cache at %v, %v", found, err)
	}
	must(t, os.Remove(dir+"/cache/org/m/nlp/sst2/train/"+metaName))
	files, _ := open(t, dir+"/cache")
	if _, err := fs.ReadFile(files, "acts/org/m/ids.npy"); !errors.Is(err, omission.ErrIncomplete) {
		t.Errorf("without a meta.json, got %v", err)
	}
}

func TestAShardSavedAgainIsStale(t *testing.T) {
	dir := t.TempDir()
	writeShard(t, dir+"/m/d/a", 1, slices.Repeat([]uint16{one}, 1000))
	files, _ := open(t, dir)
	writeShard(t, dir+"/m/d/a", 1, slices.Repeat([]uint16{two}, 1000))
	if _, err := fs.ReadFile(files, "acts/m/1.npy"); !errors.Is(err, source.ErrStale) {
		t.Errorf("got %v", err)
	}
}

func TestWiderFloatsAreNarrowedAndMadeFinite(t *testing.T) {
	dir := t.TempDir()
	writeShard(t, dir+"/m/d/a", 1, []uint16{one, one, one, one})
	file := npy.NewFile(array.Of(array.Float64, []int64{1, 1, 4}, []float64{1e6 + 0.01, math.NaN(), -1e300, math.Inf(1)}))
	data, err := io.ReadAll(io.NewSectionReader(file, 0, file.Size()))
	must(t, errors.Join(err, os.WriteFile(dir+"/m/d/a/"+actsName, data, 0o644)))
	files, _ := open(t, dir)
	expect[float32](t, files, "acts/m/0.npy", 1e6, 0, -65504, 65504)
}
