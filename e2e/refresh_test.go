package e2e

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestRefreshTakesInNewShards(t *testing.T) {
	t.Parallel()
	store, aside := copySample(t, "store"), filepath.Join(t.TempDir(), "fock_b")
	last := filepath.Join(store, "p2/radicals/shard_0000_00.zarr/fock_b")
	noError(t, os.Rename(last, aside))
	point := mount(t, "--lenient", store)
	added := filepath.Join(point, "p2/radicals/OH_0_2/fock_b.npy")
	if _, err := os.Stat(added); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(daemonLog(t, point), "level=WARN") {
		t.Errorf("a half-written shard gives %v, and the log:\n%s", err, daemonLog(t, point))
	}
	cwd, err := os.OpenRoot(filepath.Join(point, "p1/radicals/OH_0_2"))
	noError(t, err)
	defer func() { noError(t, cwd.Close()) }()

	noError(t, os.Rename(aside, last))
	shardfs(t, "refresh", point).succeeded(t)

	contentOf(t, added)
	if _, err := cwd.ReadFile("atoms/mulliken_q.npy"); err != nil {
		t.Errorf("a directory held across the refresh: %v", err)
	}
}

func TestOpenFilesNeverMixVersions(t *testing.T) {
	t.Parallel()
	before, after := newBigShard(0), newBigShard(1)
	onBothIOPaths(t, func(t *testing.T, flag string) {
		cache := before.write(t, t.TempDir())
		point := mount(t, flag, cache)
		path := filepath.Join(point, bigLayer)
		file, head := holdOpen(t, path), make([]byte, 4096)
		_, err := io.ReadFull(file, head)
		noError(t, err)

		after.write(t, cache)
		shardfs(t, "refresh", point).succeeded(t)

		if !after.matches(contentOf(t, path)) {
			t.Error("the path does not lead to the new version")
		}
		if info, err := file.Stat(); err != nil || info.Size() != int64(npyHeader+len(before.layer)) {
			t.Errorf("fstat of the open file: %v, %v", info, err)
		}
		rest, err := io.ReadAll(file)
		if !errors.Is(err, syscall.ESTALE) || !bytes.HasPrefix(before.layer, append(head[npyHeader:], rest...)) {
			t.Errorf("the open file gave %d more bytes, and %v", len(rest), err)
		}
	})
}

func TestOpenFilesOutliveARefresh(t *testing.T) {
	t.Parallel()
	shard := newBigShard(0)
	point := mount(t, shard.write(t, t.TempDir()))
	file := holdOpen(t, filepath.Join(point, bigLayer))
	noError(t, syscall.Kill(statusOf(t, point).PID, syscall.SIGHUP))
	eventually(t, "SIGHUP has refreshed", func() bool { return statusOf(t, point).Refreshes == 1 })
	if data, err := io.ReadAll(file); err != nil || !shard.matches(data) {
		t.Errorf("read %d bytes, %v", len(data), err)
	}
}

func TestHeldCalculationNeverBecomesAnother(t *testing.T) {
	t.Parallel()
	store := copySample(t, "store")
	point := mount(t, store)
	path := filepath.Join(point, "p1/radicals/OH_0_2")
	held, err := os.OpenRoot(path)
	noError(t, err)
	defer func() { noError(t, held.Close()) }()

	// A rerun gives the name to the oxygen molecule.
	attrs := filepath.Join(store, "p1/radicals/shard_0000_00.zarr/zarr.json")
	swapped := strings.NewReplacer(`"OH_0_2"`, `"O2_0_3"`, `"O2_0_3"`, `"OH_0_2"`).Replace(string(contentOf(t, attrs)))
	noError(t, os.WriteFile(attrs, []byte(swapped), 0o644))
	shardfs(t, "refresh", point).succeeded(t)

	if _, err := held.ReadFile("scalars.json"); !errors.Is(err, syscall.ESTALE) {
		t.Errorf("through the held directory: %v", err)
	}
	if scalars := contentOf(t, filepath.Join(path, "scalars.json")); !bytes.Contains(scalars, []byte("radicals/O2_0_3")) {
		t.Errorf("by path: %s", scalars)
	}
}

func TestFailedRefreshKeepsTheTree(t *testing.T) {
	t.Parallel()
	cache := copySample(t, "acts")
	point := mount(t, cache)
	noError(t, os.Rename(cache, cache+".moved"))
	shardfs(t, "refresh", point).failed(t, 1, cache, "stays as it was")
	noError(t, os.Rename(cache+".moved", cache))
	contentOf(t, filepath.Join(point, "acts/toy/0.npy"))
}
