package e2e

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/format/record"
)

// edit changes the content of a file.
func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	noError(t, os.WriteFile(path, change(contentOf(t, path)), 0o644))
}

func replacing(old, with string) func([]byte) []byte {
	return func(data []byte) []byte { return bytes.Replace(data, []byte(old), []byte(with), 1) }
}

// flipping changes one bit, at an offset that may count from the end.
func flipping(offset int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[(offset+len(data))%len(data)] ^= 1
		return data
	}
}

func verifyNames(t *testing.T, words string, args ...string) {
	t.Helper()
	if r := shardfs(t, append([]string{"verify"}, args...)...); r.status != 1 || !strings.Contains(r.stdout+r.stderr, words) {
		t.Errorf("verify exits with %d, want 1 and %q in:\n%s%s", r.status, words, r.stdout, r.stderr)
	}
}

func TestVerifyFindsAnyDamageToAPackedStore(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	kinds := maps.Clone(damages)
	kinds["flipped"] = func(path string, data []byte) error {
		data = slices.Clone(data)
		data[random.IntN(len(data))] ^= 1 << random.IntN(8)
		return os.WriteFile(path, data, 0o644)
	}
	for name, damage := range kinds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := copySample(t, "packed")
			for _, file := range slices.Sorted(maps.Keys(snapshotOf(t, store))) {
				path := filepath.Join(store, file)
				data := contentOf(t, path)
				noError(t, damage(path, data))
				verifyNames(t, filepath.Base(file), store)
				noError(t, os.WriteFile(path, data, 0o644))
			}
			shardfs(t, "verify", store).succeeded(t)
		})
	}
}

func TestAPackedStoreIsHeldToItsManifest(t *testing.T) {
	store := pack(t, "--shard-size=1KiB", sample("store"))
	first, second := store+"/p2/radicals/shard_0000_00.zarr", store+"/p2/radicals/shard_0001_00.zarr"
	refused := func(cause string, sources ...string) {
		t.Helper()
		for _, source := range sources {
			verifyNames(t, cause, source)
			shardfs(t, "select", source).failed(t, 1, cause, "--lenient")
			shardfs(t, "select", "--lenient", source).failed(t, 0, cause)
		}
	}
	shardfs(t, "index", store).succeeded(t)
	noError(t, os.RemoveAll(first))
	links := t.TempDir()
	noError(t, errors.Join(os.Mkdir(links+"/p2", 0o755), os.Symlink(store+"/p2/closed_shell", links+"/p2/closed_shell")))
	shardfs(t, "verify", links).succeeded(t)
	noError(t, os.Symlink(store+"/p2/radicals", links+"/p2/radicals"))
	refused("radicals/shard_0000_00.zarr, which its manifest lists", store, store+"/p2", store+"/p2/radicals", links)
	shardfs(t, "verify", store+"/p2/closed_shell", second).succeeded(t)

	finish(t, command(t, "cp", "-a", second, first)).succeeded(t)
	refused("is not the shard that the manifest lists", store)
	noError(t, os.Rename(first, store+"/p2/closed_shell/extra.zarr"))
	refused("extra.zarr: is not listed", store+"/p2/closed_shell")
	noError(t, errors.Join(os.RemoveAll(store+"/p2/closed_shell/extra.zarr"), os.RemoveAll(store+"/p2/radicals")))
	refused("lacks "+store+"/p2/radicals", store)
	shardfs(t, "select", "--dataset", "closed_shell", store).succeeded(t)
	noError(t, os.Remove(store+"/p2/shardfs-pack.json"))
	refused("has no shardfs-pack.json", store, store+"/p2/closed_shell")
}

func TestAMountChecksEachBlockOfAPackedStore(t *testing.T) {
	// Each triangle takes more than a block, and a chunk has two.
	source, calcs := t.TempDir(), storetest.Calcs("c", 3, 600)
	calcs[0].NBas = 40
	storetest.Shard{Calcs: calcs}.Write(t, source+"/p2/d/s.zarr")
	want := snapshotOf(t, exportP2(t, source)+"/p2/d")
	for _, damage := range []struct {
		file   string
		change func([]byte) []byte
		broken []string
	}{
		{"fock_a/c/0", flipping(150_000), []string{"c1/fock_a.npy"}}, // the second block of the first chunk
		{"cmo_a/c/0", flipping(-100), []string{"c0/C_occ_a.npy", "c1/C_occ_a.npy", "c2/C_occ_a.npy"}},
		{"eps_a/zarr.json", replacing(`"fill_value":0`, `"fill_value":1`), []string{"c0/eps_a.npy", "c1/eps_a.npy", "c2/eps_a.npy"}},
	} {
		store := pack(t, source)
		edit(t, filepath.Join(shardsOf(t, store)[0], damage.file), damage.change)
		point := mount(t, store)
		got, failures := takeSnapshot(point + "/p2/d")
		for path := range want {
			if broken := slices.Contains(damage.broken, path); broken != errors.Is(failures[path], syscall.EIO) || !broken && got[path] != want[path] {
				t.Errorf("with %s changed, %s gives %v", damage.file, path, failures[path])
			}
		}
		if log := daemonLog(t, point); !strings.Contains(log, damage.file+": checksum mismatch") {
			t.Errorf("the log is %s", log)
		}
	}
}

func TestAMountServesNoChangedAttribute(t *testing.T) {
	store := copySample(t, "packed")
	edit(t, shardsOf(t, store)[0]+"/zarr.json", replacing("homo_a", "homo_c"))
	shardfs(t, "cat", store, "p2/radicals/Li_0_2/scalars.json").failed(t, 1, "zarr.json: checksum mismatch")
}

func TestALaterPackFormatIsRefused(t *testing.T) {
	store := copySample(t, "packed")
	edit(t, shardsOf(t, store)[0]+"/zarr.json", replacing(`"format":1`, `"format":3`))
	verifyNames(t, "pack format 3", store)
	edit(t, store+"/p2/shardfs-pack.json", replacing(`"format": 1`, `"format": 3`))
	shardfs(t, "ls", store, "/").failed(t, 1, "pack format 3", "later version")
	shardfs(t, "pack", "--to", store, sample("store")).failed(t, 1, "pack format 3")
}

func TestPackRefusesAnExportThatHasLostSomething(t *testing.T) {
	const where, data = `--where=calc_id == "OH_0_2"`, 128 // where the numbers of a .npy file start
	for _, harm := range []struct {
		file   string
		change func([]byte) []byte // nil removes it
		words  string
	}{
		{"scalars.json", nil, "no scalars.json"},
		{"atoms/npa_q.npy", nil, "has no atoms/npa_q.npy"},
		{"pairs/mayer_bo_value.npy", nil, "has no pairs/mayer_bo_value.npy"},
		{"fock_a.npy", nil, "has no fock_a.npy"},
		{"occ_b.npy", nil, "has no occ_b.npy"},
		{"C_occ_b.npy", nil, "has no C_occ_b.npy"},
		{"coords.npy", flipping(-1), "geometry.xyz is not what shardfs computes"},
		{"eps_a.npy", func(data []byte) []byte { return data[:len(data)-1] }, "eps_a.npy: is truncated"},
	} {
		exported, to := exportP2(t, where, sample("store")), t.TempDir()
		if path := exported + "/p2/radicals/OH_0_2/" + harm.file; harm.change == nil {
			noError(t, os.Remove(path))
			shardfs(t, "pack", "--to", to, exported).failed(t, 1, "lacks p2/radicals/OH_0_2/"+harm.file)
			noError(t, os.RemoveAll(filepath.Join(exported, record.Folder))) // as in a copy made with rsync
		} else {
			edit(t, path, harm.change)
		}
		shardfs(t, "pack", "--to", to, exported).failed(t, 1, "OH_0_2", harm.words)
		if shards := shardsOf(t, to); shards != nil {
			t.Errorf("%q was written", shards)
		}
	}

	exported := exportP2(t, where, "--format", "npz", sample("store"))
	edit(t, exported+"/p2/radicals/OH_0_2.npz", func(archive []byte) []byte {
		member := bytes.Index(archive, []byte("coords.npy"))
		return flipping(member + bytes.Index(archive[member:], []byte("NUMPY")) + data)(archive)
	})
	shardfs(t, "pack", "--to", t.TempDir(), exported).failed(t, 1, "OH_0_2.npz/coords.npy", "CRC-32")
}

func TestPackCarriesInFormat2WhatFormat1CannotHold(t *testing.T) {
	t.Parallel()
	const where, data = `--where=calc_id == "OH_0_2"`, 128
	for file, change := range map[string]func([]byte) []byte{
		"fock_a.npy":     flipping(data), // which is then no whole micro-Hartree
		"fock_b.npy":     flipping(-16),  // which is then not symmetric
		"C_occ_a.npy":    flipping(-1),
		"cocc_occ_a.npy": flipping(data),
		"eps_a.npy":      replacing("<f8", "<i8"),
		"scalars.json":   replacing("{", `{"note": "mine",`),
		"notes.txt":      nil,
		"atoms/deep/x":   nil,
	} {
		exported, to := exportP2(t, where, sample("store")), t.TempDir()
		if path := exported + "/p2/radicals/OH_0_2/" + file; change == nil {
			calctest.WriteFile(t, path, []byte("mine"))
		} else {
			edit(t, path, change)
		}
		if out := shardfs(t, "pack", "--to", to, exported).succeeded(t); !strings.Contains(out, "format 2") {
			t.Errorf("%s: pack says %s", file, out)
		}
		snapshotOf(t, exportP2(t, to)).mustEqual(t, snapshotOf(t, exportP2(t, exported)))
	}
}

func TestPackKeepsTheIntegersOfAVector(t *testing.T) {
	t.Parallel()
	const scalars = "p2/radicals/OH_0_2/scalars.json"
	exported := exportP2(t, `--where=calc_id == "OH_0_2"`, sample("store"))
	edit(t, exported+"/"+scalars, replacing("{", `{"seeds": [9007199254740993, 0],`))
	if got, want := shardfs(t, "cat", pack(t, exported), scalars).succeeded(t), shardfs(t, "cat", exported, scalars).succeeded(t); got != want {
		t.Errorf("the pack has\n%swant\n%s", got, want)
	}
}

func TestPackRefusesAnEditedComputedFile(t *testing.T) {
	t.Parallel()
	args := []string{"--with", "e3nn,density,molden", "--where", `calc_id == "OH_0_2"`, sample("store")}
	pack(t, exportP2(t, args...))
	for _, file := range []string{"e3nn/fock_a.npy", "density_a.npy", "orbitals.molden"} {
		exported, to := exportP2(t, args...), t.TempDir()
		calc := exported + "/p2/radicals/OH_0_2/"
		noError(t, os.WriteFile(calc+file, contentOf(t, calc+"fock_b.npy"), 0o644))
		shardfs(t, "pack", "--to", to, exported).failed(t, 1, file, "is not what shardfs computes")
		if shards := shardsOf(t, to); shards != nil {
			t.Errorf("%q was written", shards)
		}
	}
}

func TestPackChecksAnExportAgainstItsList(t *testing.T) {
	exported := exportP2(t, "--checksums", "--dataset", "radicals", sample("store"))
	pack(t, exported)
	edit(t, exported+"/p2/radicals/OH_0_2/forces.npy", flipping(-8))
	shardfs(t, "pack", "--to", t.TempDir(), exported).failed(t, 1, "OH_0_2/forces.npy", "SHA-256")
	noError(t, os.Remove(exported+"/SHA256SUMS"))
	pack(t, exported)
}
