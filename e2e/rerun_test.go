package e2e

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/omol/storetest"
)

// stampedDir returns a new folder, or skips the test if files in it can have no stamp.
func stampedDir(t *testing.T) string {
	dir := t.TempDir()
	if err := unix.Setxattr(dir, "user.probe", nil, 0); err != nil {
		t.Skipf("no extended attributes: %v", err)
	}
	return dir
}

// stampAsVersion1 gives every file of an export the stamp of the first release:
// digests of its path and the sources, and two that no later export can match.
func stampAsVersion1(t *testing.T, dir string, sources ...string) {
	for path := range snapshotOf(t, dir) {
		var stamp []byte
		for _, value := range []any{path, sources, "an origin with an inode number", "the rest"} {
			sum := sha256.Sum256(fmt.Appendf(nil, "%#v", []any{value}))
			stamp = binary.LittleEndian.AppendUint64(stamp, binary.LittleEndian.Uint64(sum[:]))
		}
		noError(t, unix.Setxattr(filepath.Join(dir, path), "user.shardfs", stamp, 0))
	}
}

func TestARestagedStoreDeletesNothing(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"-R same 1 files", "-R same 2 files", "-a same 1 files", "-a other 2 files", "-R other 1 files", "-R same 1 npz", "-R same 2 npz"} {
		how := strings.Fields(call)
		store, to := copySample(t, "store"), stampedDir(t)
		export(t, to, store, "--density", "--only", "fock_a.npy,density_a.npy,pairs", "--format", how[3])
		if how[2] == "1" {
			stampAsVersion1(t, to, store)
		}
		want := snapshotOf(t, to)
		noError(t, os.Rename(store, store+".old"))
		staged := map[string]string{"same": store, "other": store + ".new"}[how[1]]
		finish(t, command(t, "cp", how[0], store+".old", staged)).succeeded(t)

		again := shardfs(t, "export", "--to", to, staged, "--dataset", "closed_shell", "--only", "occ_b.npy", "--format", how[3])
		if again.succeeded(t); again.stderr != "" {
			t.Errorf("%s: %s", call, again.stderr)
		}
		snapshotOf(t, to).mustEqual(t, want)
	}
}

func TestARecomputedCalculationLeavesNoMix(t *testing.T) {
	t.Parallel()
	for _, version := range []int{1, 2} {
		store, to, fresh := t.TempDir(), stampedDir(t), t.TempDir()
		calc := storetest.Calc{ID: "c", NBas: 4, Atoms: []int16{1}, UHF: true, Orbitals: 2}
		storetest.Shard{Calcs: []storetest.Calc{calc}}.Write(t, store+"/p2/d/s.zarr")
		export(t, to, store, "--density", "--only", "fock_?.npy,density_a.npy")
		if version == 1 {
			stampAsVersion1(t, to, store)
		}
		calc.UHF, calc.Seed = false, 7
		storetest.Shard{Calcs: []storetest.Calc{calc}}.Write(t, store+"/p2/d/s.zarr")

		shardfs(t, "export", "--to", to, store, "--only", "coords.npy").failed(t, 0, "replacing", "fock_a.npy", "removing", "fock_b.npy", "density_a.npy")
		export(t, fresh, store, "--only", "coords.npy,fock_?.npy")
		snapshotOf(t, to).mustEqual(t, snapshotOf(t, fresh))
	}
}

func TestWhatAnExportCannotSettleGetsAWarning(t *testing.T) {
	t.Parallel()
	store, other, to := t.TempDir(), t.TempDir(), stampedDir(t)
	calc := storetest.Calc{ID: "c", NBas: 4, Atoms: []int16{1}, Orbitals: 2}
	storetest.Shard{Calcs: []storetest.Calc{calc}}.Write(t, store+"/p2/d/s.zarr")
	calc.Seed = 7
	storetest.Shard{Calcs: []storetest.Calc{calc}}.Write(t, other+"/p2/d/s.zarr")
	export(t, to, store, "--density", "--only", "coords.npy,density_a.npy")
	want := snapshotOf(t, to)
	shardfs(t, "export", "--to", to, other, "--only", "fock_b.npy").failed(t, 0, "another source", "coords.npy", "cannot compare", "density_a.npy")
	snapshotOf(t, to).mustEqual(t, want)
}

func TestAChunkThatComesLateIsExported(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"files", "npz"} {
		store, to, fresh := copySample(t, "store"), t.TempDir(), t.TempDir()
		finish(t, command(t, "find", store, "-exec", "touch", "-d", "2020-01-01", "{}", "+")).succeeded(t)
		chunks, aside := filepath.Join(store, damagedShard, "pair_mulliken_ovlp_value/c"), t.TempDir()+"/c"
		args := []string{store, "--dataset", "radicals", "--format", format}
		export(t, fresh, args...)
		noError(t, os.Rename(chunks, aside))
		export(t, to, args...)
		if maps.Equal(snapshotOf(t, to), snapshotOf(t, fresh)) {
			t.Fatal("the chunk makes no difference")
		}
		noError(t, os.Rename(aside, chunks))
		export(t, to, args...)
		snapshotOf(t, to).mustEqual(t, snapshotOf(t, fresh))
	}
}

func TestTemporaryFilesOfAKillAreCleared(t *testing.T) {
	t.Parallel()
	to := t.TempDir()
	args := []string{sample("store"), sample("acts"), "--dataset", "radicals", "--only", "coords.npy,0.npy"}
	export(t, to, sample("store"), sample("acts"))
	want := snapshotOf(t, to)
	for _, folders := range [][]string{
		{"p2/radicals", "p2/radicals/OH_0_2", "p2/radicals/OH_0_2/pairs", "acts/toy"},
		{".", "p1/closed_shell"}, // the mark of a killed export, and a folder that only it wrote to
	} {
		for _, folder := range folders {
			noError(t, os.WriteFile(filepath.Join(to, folder, ".shardfs-0123456789abcdef.part"), []byte("half"), 0o644))
		}
		export(t, to, args...)
		snapshotOf(t, to).mustEqual(t, want)
	}
}

func TestTheSummaryCountsWhatWasWritten(t *testing.T) {
	t.Parallel()
	to := t.TempDir()
	export(t, to, sample("store"), "--only", "coords.npy")
	lost := to + "/p2/radicals/Li_0_2/coords.npy"
	size := len(contentOf(t, lost))
	noError(t, os.Remove(lost))
	if got, want := export(t, to, sample("store"), "--only", "coords.npy"), fmt.Sprintf("exported 1 files (%d B) to %s; 8 were there already\n", size, to); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALinkThatLoopsInAShardDoesNotStopAnExport(t *testing.T) {
	t.Parallel()
	store, to, want := copySample(t, "store"), t.TempDir(), t.TempDir()
	export(t, want, store, "--only", "coords.npy")
	noError(t, os.Symlink("loop", filepath.Join(store, damagedShard, "loop")))
	export(t, to, store, "--only", "coords.npy")
	snapshotOf(t, to).mustEqual(t, snapshotOf(t, want))
}
