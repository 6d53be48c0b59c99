package acts

import (
	"bytes"
	"errors"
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

func open(t *testing.T, dir string) (fs.FS, *sourcetest.Log) {
	log := sourcetest.NewLog()
	view, err := Open(log.Log, survey.Start(sourcetest.Open(t, dir, 64<<20)))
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
	if must(t, npyio.Read(bytes.NewReader(data), &got)); !slices.Equal(got, want) {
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
		"width 2":             {func(shard string) { writeShard(t, shard, 2, []uint16{one, one}) }, true, false},
	} {
		dir := t.TempDir()
		writeShard(t, dir+"/m/d/a", 1, []uint16{one})
		writeShard(t, dir+"/m/d/b", 2, []uint16{two})
		c.change(dir + "/m/d/b")
		files, log := open(t, dir)
		expect[float32](t, files, "acts/m/d/a/1.npy", 1)
		_, shardErr := fs.Stat(files, "acts/m/d/b")
		_, joinedErr := fs.Stat(files, "acts/m/1.npy")
		if (shardErr == nil) != c.shard || (joinedErr == nil) != c.joined || !strings.Contains(log.String(), cause) {
			t.Errorf("%s: got %v and %v, and the log %s", cause, shardErr, joinedErr, log)
		}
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
