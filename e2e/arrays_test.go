package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbinet/npyio"
)

// The sample has 100 images, whose pixels are within a half of their label.
const (
	trainingRows = 100
	imageSize    = 6 * 5
)

func loadElements[T any](t *testing.T, path ...string) (values []T) {
	t.Helper()
	file, err := os.Open(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := npyio.Read(file, &values); err != nil {
		t.Fatal(err)
	}
	return values
}

func TestZarrArraysAndTheirBatches(t *testing.T) {
	point := mount(t, sample("training.zarr"), "--batch-size", "32", "--epochs", "2", "--seed", "5")
	images, labels := loadElements[float32](t, point, "arrays/training/X.npy"), loadElements[int64](t, point, "arrays/training/y.npy")
	if len(images) != trainingRows*imageSize || len(labels) != trainingRows {
		t.Fatalf("got %d pixels and %d labels", len(images), len(labels))
	}
	for i, pixel := range images {
		if noise := pixel - float32(labels[i/imageSize]); noise < -0.5 || noise > 0.5 {
			t.Fatalf("pixel %d is %g, and its label %d", i, pixel, labels[i/imageSize])
		}
	}
	for epoch, firstRow := range map[string]int64{"ordered": 0, "seed_5": 66, "seed_6": 17} {
		var order []int64
		for _, batch := range []string{"000000", "000001", "000002", "000003"} {
			dir := filepath.Join(point, "batches/training", epoch, batch)
			rows, x, y := loadElements[int64](t, dir, "sample_index.npy"), loadElements[float32](t, dir, "X.npy"), loadElements[int64](t, dir, "y.npy")
			for i, row := range rows {
				if y[i] != labels[row] || !slices.Equal(x[i*imageSize:][:imageSize], images[row*imageSize:][:imageSize]) {
					t.Fatalf("%s: row %d is not row %d of the source", dir, i, row)
				}
			}
			order = append(order, rows...)
		}
		if distinct := slices.Compact(slices.Sorted(slices.Values(order))); len(distinct) != trainingRows || order[0] != firstRow {
			t.Errorf("%s has the order %v", epoch, order)
		}
	}
}

func TestZarrWithoutFUSE(t *testing.T) {
	source, exported := sample("training.zarr"), t.TempDir()
	if got := strings.Fields(shardfs(t, "ls", source, "arrays/training").succeeded(t)); !slices.Equal(got, []string{"attrs.json", "X.npy", "y.npy"}) {
		t.Errorf("ls gives %q", got)
	}
	if got := shardfs(t, "info", "--batch-size", "32", source).succeeded(t); !strings.Contains(got, "<f4") || !strings.Contains(got, "batches/training") {
		t.Errorf("info gives:\n%s", got)
	}
	shardfs(t, "verify", source).succeeded(t)
	flags := []string{"--batch-size", "40", "--drop-remainder", "--batch-arrays", "y"}
	shardfs(t, slices.Concat([]string{"export", "--to", exported, source}, flags)...).succeeded(t)
	const last = "batches/training/ordered/000001/y.npy"
	files, _ := filepath.Glob(filepath.Join(exported, "batches/training/*/*/*"))
	got, err := os.ReadFile(filepath.Join(exported, last))
	if err != nil || len(files) != 4 || string(got) != shardfs(t, slices.Concat([]string{"cat", source, last}, flags)...).succeeded(t) {
		t.Errorf("export gives %q; error %v", files, err)
	}
}

func TestDamagedZarrShard(t *testing.T) {
	source := copySample(t, "training.zarr")
	shard := filepath.Join(source, "X/c/1/0/0")
	if err := os.Truncate(shard, 1000); err != nil {
		t.Fatal(err)
	}
	if r := shardfs(t, "verify", source); r.status != 1 || !strings.Contains(r.stdout+r.stderr, shard) {
		t.Errorf("verify gives %+v", r)
	}
	point := mount(t, source)
	if _, err := os.ReadFile(filepath.Join(point, "arrays/training/X.npy")); !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v, want EIO", err)
	}
	if log := daemonLog(t, point); !strings.Contains(log, shard+": shard index: checksum mismatch") {
		t.Errorf("the log is:\n%s", log)
	}
	loadElements[int64](t, point, "arrays/training/y.npy")
}

func TestRewrittenZarrChunk(t *testing.T) {
	source := copySample(t, "training.zarr")
	point := mount(t, source)
	path := filepath.Join(point, "arrays/training/y.npy")
	if _, err := os.Stat(path); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(filepath.Join(source, "y/c/0"), filepath.Join(source, "y/c/1")); err != nil {
		t.Fatal(err)
	}
	if _, err := os.ReadFile(path); !errors.Is(err, syscall.ESTALE) {
		t.Errorf("got %v, want ESTALE", err)
	}
	shardfs(t, "refresh", point).succeeded(t)
	old := loadElements[int64](t, mount(t, sample("training.zarr")), "arrays/training/y.npy")
	if got := loadElements[int64](t, path); !slices.Equal(got, append(make([]int64, 60), old[:40]...)) {
		t.Errorf("after a refresh: %v", got)
	}
}

func TestBatchRefusals(t *testing.T) {
	source := copySample(t, "training.zarr")
	shardfs(t, "info", "--batch-size", "0", source).failed(t, 2, "--batch-size")
	shardfs(t, "info", "--drop-remainder", source).failed(t, 2, "need --batch-size")
	path := filepath.Join(source, "y/zarr.json")
	metadata, err := os.ReadFile(path)
	if err = errors.Join(err, os.WriteFile(path, []byte(strings.Replace(string(metadata), "100", "99", 1)), 0o644)); err != nil {
		t.Fatal(err)
	}
	shardfs(t, "mount", "--batch-size", "8", source, mountpoint(t)).failed(t, 1, `"X" has 100 rows and "y" has 99`)
}

func TestBatchesNeverLackADamagedArray(t *testing.T) {
	training := copySample(t, "training.zarr")
	noError(t, os.Truncate(training+"/y/zarr.json", 20))
	shardfs(t, "ls", "--batch-size", "08", training, "batches").failed(t, 1, "y/zarr.json")
	if _, err := os.Stat(mount(t, training) + "/arrays/training/y.npy"); !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v", err)
	}
}
