package e2e

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const damagedShard = "p2/radicals/shard_0000_00.zarr"

var damages = map[string]func(path string, data []byte) error{
	"truncated": func(path string, data []byte) error { return os.Truncate(path, int64(len(data)/2)) },
	"deleted":   func(path string, _ []byte) error { return os.Remove(path) },
	// A data file ends with its index and a checksum; metadata with the braces that close it.
	"flipped": func(path string, data []byte) error {
		at := len(data) - 1
		if filepath.Base(path) != "zarr.json" {
			at -= 15
		}
		data = slices.Clone(data)
		data[at] ^= 1
		return os.WriteFile(path, data, 0o644)
	},
}

// radicalsAndWater keeps the test quick: one calculation reads every array of
// the damaged shard, and one stands for the other shards.
const radicalsAndWater = "p2/radicals/O2_0_3 p2/closed_shell/H2O_0_1"

func TestEveryDamageGivesRightBytesOrAnError(t *testing.T) {
	sound, want := mount(t, sample("store")), make(map[string]snapshot)
	for calc := range strings.FieldsSeq(radicalsAndWater) {
		want[calc] = snapshotOf(t, filepath.Join(sound, calc))
	}
	files := slices.Sorted(maps.Keys(snapshotOf(t, sample("store/"+damagedShard))))
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := copySample(t, "store")
			for _, file := range files {
				path := filepath.Join(store, damagedShard, file)
				data := contentOf(t, path)
				noError(t, damage(path, data))
				t.Run(file, func(t *testing.T) { checkDamage(t, store, file, want) })
				noError(t, os.WriteFile(path, data, 0o644))
			}
		})
	}
}

func checkDamage(t *testing.T, store, file string, want map[string]snapshot) {
	point, noticed := mount(t, store), false
	for calc, sound := range want {
		got, failures := takeSnapshot(filepath.Join(point, calc))
		if !strings.Contains(calc, "radicals") {
			got.mustEqual(t, sound)
			continue
		}
		wholeFails := errors.Is(failures["."], syscall.EIO)
		for path, digest := range sound {
			if got[path] != digest && !wholeFails && !errors.Is(failures[path], syscall.EIO) {
				t.Errorf("%s is neither right nor EIO: %v", path, failures[path])
			}
		}
		noticed = len(failures) > 0
	}
	array, _, _ := strings.Cut(file, "/")
	if log := daemonLog(t, point); !noticed || !strings.Contains(log, damagedShard) || !strings.Contains(log, array) {
		t.Errorf("noticed: %v, with the log %s", noticed, log)
	}
	r := shardfs(t, "verify", store+"/p2/radicals", store+"/p1/closed_shell")
	if said := r.stdout + r.stderr; r.status != 1 || !strings.Contains(said, damagedShard) || strings.Contains(said, "closed_shell") {
		t.Errorf("verify exits with %d: %s", r.status, said)
	}
}

func TestPhysicsFindsWhatDecodesWithoutError(t *testing.T) {
	store := copySample(t, "store")
	if out := shardfs(t, "verify", "--physics", store).succeeded(t); !strings.Contains(out, "9 checked against their orbitals") {
		t.Errorf("got %s", out)
	}
	if r := shardfs(t, "verify", "--physics", "--tolerance", "1e-9", store); r.status != 1 {
		t.Errorf("a tolerance below the stored precision passes: %s", r.stdout)
	}
	path := filepath.Join(store, damagedShard, "cmo_a/c/0")
	data := contentOf(t, path)
	data[2] ^= 0x40 // in the mantissa of the first coefficient
	noError(t, os.WriteFile(path, data, 0o644))
	shardfs(t, "verify", store).succeeded(t)
	if r := shardfs(t, "verify", "--physics", store); r.status != 1 || strings.Count(r.stdout, "damaged: ") != 1 || !strings.Contains(r.stdout, "p2/radicals/Li_0_2") {
		t.Errorf("verify exits with %d: %s", r.status, r.stdout)
	}
}
