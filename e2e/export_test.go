package e2e

import (
	"archive/zip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
)

func export(t testing.TB, to string, args ...string) string {
	t.Helper()
	return shardfs(t, append([]string{"export", "--to", to}, args...)...).succeeded(t)
}

func TestExportEqualsTheMountInAnyForm(t *testing.T) {
	args, dir := []string{"--density", sample("store"), sample("acts")}, t.TempDir()
	want := snapshotOf(t, mount(t, args...))
	export(t, dir+"/files", args...)
	snapshotOf(t, dir+"/files").mustEqual(t, want)

	export(t, dir+"/all.tar", append(args, "--format", "tar")...)
	noError(t, os.Mkdir(dir+"/tar", 0o755))
	finish(t, command(t, "tar", "-xf", dir+"/all.tar", "-C", dir+"/tar")).succeeded(t)
	snapshotOf(t, dir+"/tar").mustEqual(t, want)
	for path := range want {
		unpacked, err := os.Stat(filepath.Join(dir, "tar", filepath.Dir(path)))
		noError(t, err)
		exported, err := os.Stat(filepath.Join(dir, "files", filepath.Dir(path)))
		noError(t, err)
		if unpacked.ModTime().Unix() != exported.ModTime().Unix() {
			t.Fatalf("tar gives the folder of %s the time %v, want %v", path, unpacked.ModTime(), exported.ModTime())
		}
	}

	export(t, dir+"/npz", append(args, "--format", "npz")...)
	got := snapshotOf(t, dir+"/npz")
	for path := range maps.Clone(got) {
		if calc, ok := strings.CutSuffix(path, ".npz"); ok {
			delete(got, path)
			archive, err := zip.OpenReader(filepath.Join(dir, "npz", path))
			noError(t, err)
			for _, member := range archive.File {
				data, err := fs.ReadFile(archive, member.Name)
				noError(t, err)
				got[calc+"/"+member.Name] = sha256.Sum256(data)
			}
			noError(t, archive.Close())
		}
	}
	got.mustEqual(t, want)
}

func TestDryRunIsExact(t *testing.T) {
	for _, format := range []string{"files", "npz", "tar"} {
		to, args := filepath.Join(t.TempDir(), "out"), []string{sample("store"), "--dataset", "radicals", "--format", format}
		forecast := export(t, to, append(args, "--dry-run")...)
		if _, err := os.Stat(to); err == nil {
			t.Fatal("a dry run wrote")
		}
		export(t, to, args...)
		var size, inodes int64
		noError(t, filepath.Walk(to, func(_ string, info fs.FileInfo, err error) error {
			if inodes++; err == nil && !info.IsDir() {
				size += info.Size()
			}
			return err
		}))
		if !strings.Contains(forecast, fmt.Sprintf(" %d bytes", size)) || !strings.Contains(forecast, fmt.Sprintf(" %d inodes", inodes)) {
			t.Errorf("%s took %d bytes and %d inodes, but %s", format, size, inodes, forecast)
		}
	}
}

func TestPartsAreDisjointAndComplete(t *testing.T) {
	whole, union := t.TempDir(), make(snapshot)
	export(t, whole, sample("store"), sample("acts"))
	for name, value := range map[string]string{"COUNT": "3", "MIN": "2", "MAX": "6", "STEP": "2"} {
		t.Setenv("SLURM_ARRAY_TASK_"+name, value)
	}
	files := 0
	for _, part := range []string{"0/3", "slurm", "2/3"} {
		t.Setenv("SLURM_ARRAY_TASK_ID", "4")
		to := t.TempDir()
		export(t, to, sample("store"), sample("acts"), "--part", part)
		mine := snapshotOf(t, to)
		maps.Copy(union, mine)
		files += len(mine)
		if out := shardfs(t, "verify", sample("store"), sample("acts"), "--part", part).succeeded(t); !strings.Contains(out, fmt.Sprintf("read %d files", len(mine))) {
			t.Errorf("part %s has %d files, but verify %s", part, len(mine), out)
		}
	}
	union.mustEqual(t, snapshotOf(t, whole))
	if files != len(union) {
		t.Errorf("the parts have %d files, and their union %d", files, len(union))
	}
	t.Setenv("SLURM_ARRAY_TASK_MAX", "9")
	shardfs(t, "verify", sample("store"), "--part", "slurm").failed(t, 2, "evenly spaced")
}

func TestAKilledExportResumes(t *testing.T) {
	store, whole, to := t.TempDir(), t.TempDir(), t.TempDir()
	storetest.Shard{Calcs: storetest.Calcs("c", 100, 100)}.Write(t, store+"/p2/d/s.zarr")
	export(t, whole, store)
	want := snapshotOf(t, whole)

	cmd := command(t, executable, "export", "--to", to, store)
	noError(t, cmd.Start())
	eventually(t, "the export is under way", func() bool { _, err := os.Stat(to + "/p2/d/c5/fock_a.npy"); return err == nil })
	noError(t, cmd.Process.Kill())
	_ = cmd.Wait()
	for path, digest := range snapshotOf(t, to) {
		if digest != want[path] && !strings.HasSuffix(path, ".part") {
			t.Errorf("%s is there but not whole", path)
		}
	}
	before, err := os.Stat(to + "/p2/d/c5/fock_a.npy")
	noError(t, err)
	export(t, to, store)
	snapshotOf(t, to).mustEqual(t, want)
	if after, err := os.Stat(to + "/p2/d/c5/fock_a.npy"); err != nil || !os.SameFile(before, after) {
		t.Errorf("a finished file was written again: %v", err)
	}
}

func TestARerunKeepsNothingOutdated(t *testing.T) {
	store, to := t.TempDir(), t.TempDir()
	calcs := storetest.Calcs("c", 2, 5)
	again := func(args ...string) {
		t.Helper()
		fresh := t.TempDir()
		export(t, fresh, append(args, store)...)
		export(t, to, append(args, store)...)
		snapshotOf(t, to).mustEqual(t, snapshotOf(t, fresh))
	}
	calcs[0].UHF = true
	storetest.Shard{Calcs: calcs}.Write(t, store+"/p2/d/s.zarr")
	again()

	calcs[0].UHF, calcs[1].Seed = false, 9
	storetest.Shard{Calcs: calcs}.Write(t, store+"/p2/d/s.zarr")
	again()

	to = t.TempDir()
	again("--format", "npz", "--only", "eps_a.npy")
	again("--format", "npz", "--only", "occ_a.npy") // of the same size and time
}

func TestARerunSeesAnotherOrderOfShards(t *testing.T) {
	acts, to, fresh := copySample(t, "acts"), t.TempDir(), t.TempDir()
	export(t, to, acts)
	noError(t, os.Rename(acts+"/toy/sentiment/shifted", acts+"/toy/sentiment/validation"))
	shardfs(t, "export", "--to", to, acts).failed(t, 1, "left over", "sentiment/shifted")
	noError(t, os.RemoveAll(to+"/acts/toy/sentiment/shifted"))
	export(t, to, acts)
	export(t, fresh, acts)
	if snapshotOf(t, to)["acts/toy/1.npy"] != snapshotOf(t, fresh)["acts/toy/1.npy"] {
		t.Error("the concatenation kept its old order")
	}
}

func TestAnExportFromACopyRemovesNothing(t *testing.T) {
	to := t.TempDir()
	export(t, to, sample("store"), "--tier", "p2")
	calc := to + "/p2/radicals/Li_0_2/"
	finish(t, command(t, "cp", "-a", calc+"fock_a.npy", calc+"mine.npy")).succeeded(t)
	want := snapshotOf(t, to)
	export(t, to, copySample(t, "store"), "--only", "coords.npy")
	snapshotOf(t, to).mustEqual(t, want)
}

func TestTwoExportsMayShareADestination(t *testing.T) {
	whole, to := t.TempDir(), t.TempDir()
	export(t, whole, sample("store"))
	other := command(t, executable, "export", "--to", to, sample("store"))
	noError(t, other.Start())
	export(t, to, sample("store"))
	noError(t, other.Wait())
	snapshotOf(t, to).mustEqual(t, snapshotOf(t, whole))

	export(t, to+"/parts.tar", sample("store"), "--format", "tar", "--part", "0/2")
	shardfs(t, "export", "--to", to+"/parts.tar", sample("store"), "--format", "tar", "--part", "1/2").failed(t, 1, "is in the way")
}

func TestExportNeverWritesIntoASource(t *testing.T) {
	store, link := copySample(t, "store"), filepath.Join(t.TempDir(), "link")
	before := snapshotOf(t, store)
	noError(t, os.Symlink(store+"/p1", link))
	shardfs(t, "export", "--to", link+"/new/deeper", store).failed(t, 1, "inside the source")
	shardfs(t, "export", "--to", store, store+"/p2/radicals").failed(t, 1, "would change", "store")
	shardfs(t, "export", "--to", store+"/all.tar", "--format", "tar", store).failed(t, 1, "inside the source")
	shardfs(t, "export", "--to", store, store+"/"+damagedShard).failed(t, 1, "would change", "store")
	snapshotOf(t, store).mustEqual(t, before)
}

func TestExportGoesOnPastDamage(t *testing.T) {
	store, to := copySample(t, "store"), t.TempDir()
	noError(t, os.Truncate(filepath.Join(store, damagedShard, "fock_a/c/0"), 100))
	shardfs(t, "export", "--to", to, "--only", "fock_?.npy", store).failed(t, 1, "Li_0_2/fock_a.npy", "fock_a/c/0")
	if got := snapshotOf(t, to); len(got) != 5+4 {
		t.Errorf("exported %d files", len(got))
	}
}

func TestAFullDiskStopsTheExport(t *testing.T) {
	whole, to := t.TempDir(), t.TempDir()
	if err := unix.Mount("tmpfs", to, "tmpfs", 0, "size=200k"); err != nil {
		t.Skipf("cannot make a small disk: %v", err)
	}
	t.Cleanup(func() { noError(t, unix.Unmount(to, 0)) })
	shardfs(t, "export", "--to", to, sample("store")).failed(t, 1, "full", to)
	export(t, whole, sample("store"))
	want := snapshotOf(t, whole)
	for path, digest := range snapshotOf(t, to) {
		if digest != want[path] {
			t.Errorf("%s is there but not whole", path)
		}
	}
}
