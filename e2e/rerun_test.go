package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/format/record"
)

func TestARestagedStoreDeletesNothing(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"-R same files", "-a same files", "-a other files", "-R other files", "-a same npz"} {
		how := strings.Fields(call)
		store, to := copySample(t, "store"), t.TempDir()
		finish(t, command(t, "find", store, "-exec", "touch", "-d", "2020-01-01", "{}", "+")).succeeded(t)
		export(t, to, store, "--density", "--only", "fock_a.npy,density_a.npy,pairs", "--format", how[2])
		want := snapshotOf(t, to)
		noError(t, os.Rename(store, store+".old"))
		staged := map[string]string{"same": store, "other": store + ".new"}[how[1]]
		finish(t, command(t, "cp", how[0], store+".old", staged)).succeeded(t)

		again := shardfs(t, "export", "--to", to, staged, "--dataset", "closed_shell", "--only", "occ_b.npy", "--format", how[2])
		again.succeeded(t)
		if again.stderr != "" {
			t.Errorf("%s: %s", call, again.stderr)
		}
		snapshotOf(t, to).mustEqual(t, want)
	}
}

// recompute writes the one calculation of a store again, as a later run would.
func recompute(t *testing.T, store string, calc storetest.Calc, when string) {
	storetest.Shard{Calcs: []storetest.Calc{calc}}.Write(t, store+"/p2/d/s.zarr")
	finish(t, command(t, "find", store, "-exec", "touch", "-d", when, "{}", "+")).succeeded(t)
}

func TestARecomputedCalculationLeavesNoMix(t *testing.T) {
	t.Parallel()
	store, to, fresh := t.TempDir(), t.TempDir(), t.TempDir()
	calc := storetest.Calc{ID: "c", NBas: 4, Atoms: []int16{1}, UHF: true, Orbitals: 2}
	recompute(t, store, calc, "2020-01-01")
	export(t, to, store, "--density", "--only", "fock_?.npy,density_a.npy")
	noError(t, os.WriteFile(to+"/p2/d/c/notes.txt", []byte("mine"), 0o644))
	calc.UHF, calc.Seed = false, 7
	recompute(t, store, calc, "2020-01-02")

	if out := export(t, to, store, "--only", "coords.npy"); !strings.Contains(out, "1 outdated ones were removed") {
		t.Errorf("export says %s", out)
	}
	export(t, fresh, store, "--density", "--only", "coords.npy,fock_?.npy,density_a.npy")
	noError(t, os.WriteFile(fresh+"/p2/d/c/notes.txt", []byte("mine"), 0o644))
	snapshotOf(t, to).mustEqual(t, snapshotOf(t, fresh))
}

func TestAnEditedFileIsInTheWayOnlyWhereItMatters(t *testing.T) {
	t.Parallel()
	store, to := t.TempDir(), t.TempDir()
	calc, edited := storetest.Calc{ID: "c", NBas: 4, Atoms: []int16{1}}, to+"/p2/d/c/fock_a.npy"
	recompute(t, store, calc, "2020-01-01")
	export(t, to, store, "--only", "fock_a.npy")
	info, err := os.Stat(edited)
	noError(t, err)
	edit(t, edited, flipping(-1))
	noError(t, os.Chtimes(edited, info.ModTime(), info.ModTime()))
	want := string(contentOf(t, edited))

	export(t, to, store, "--only", "coords.npy")
	shardfs(t, "export", "--to", to, store, "--only", "fock_a.npy").failed(t, 1, edited+" is in the way")
	recompute(t, store, calc, "2020-01-02")
	shardfs(t, "export", "--to", to, store, "--only", "coords.npy").failed(t, 1, edited+" is in the way")
	if string(contentOf(t, edited)) != want {
		t.Error("the edit is lost")
	}
}

func TestFilesOfTheUserAreNeverReplaced(t *testing.T) {
	t.Parallel()
	store, to := sample("store"), t.TempDir()
	export(t, to, store, "--dataset", "radicals", "--only", "coords.npy")
	finish(t, command(t, "sh", "-c", `cd "$0" && find p2 -type f | LC_ALL=C sort | xargs sha256sum > SHA256SUMS`, to)).succeeded(t)
	own := string(contentOf(t, to+"/SHA256SUMS"))
	export(t, to, store, "--only", "forces.npy")
	shardfs(t, "export", "--to", to, store, "--checksums").failed(t, 1, "SHA256SUMS is in the way")
	if string(contentOf(t, to+"/SHA256SUMS")) != own {
		t.Error("the user's list has changed")
	}

	to = t.TempDir()
	list := to + "/batches/store/ordered/000000/paths.txt"
	export(t, to, store, "--batch-size", "4", "--only", "coords.npy")
	ids := string(contentOf(t, list))
	shardfs(t, "export", "--to", to, store, "--batch-size", "2", "--only", "coords.npy", "--ids", list).failed(t, 1, list+" is in the way")
	if string(contentOf(t, list)) != ids {
		t.Error("the list of ids has changed")
	}

	archive := []string{"export", "--format", "tar", "--to", to + "/all.tar.gz", store}
	shardfs(t, archive...).succeeded(t)
	shardfs(t, archive...).succeeded(t)
	shardfs(t, append(archive, "--tier", "p1")...).failed(t, 1, "all.tar.gz is in the way")
	shardfs(t, "export", "--format", "tar", "--to", to+"/all.tar.xz", store).failed(t, 2, "cannot write .xz")
}

func TestBatchesOfAnotherSizeAreNotLeft(t *testing.T) {
	t.Parallel()
	for _, source := range []string{sample("store"), sample("training.zarr")} {
		to, fresh := t.TempDir(), t.TempDir()
		only := map[bool]string{true: "coords.npy", false: "y.npy"}[source == sample("store")]
		export(t, to, source, "--only", only, "--batch-size", "2", "--epochs", "2")
		for _, part := range []string{"1/2", "0/2"} {
			export(t, to, source, "--only", only, "--batch-size", "5", "--epochs", "1", "--part", part)
		}
		export(t, to, source, "--only", only, "--batch-size", "5", "--epochs", "1", "--seed", "1") // adds up
		export(t, fresh, source, "--only", only, "--batch-size", "5", "--epochs", "2")
		finish(t, command(t, "diff", "-r", "-x", record.Folder, to, fresh)).succeeded(t)

		noError(t, os.RemoveAll(filepath.Join(to, record.Folder)))
		shardfs(t, "export", "--to", to, source, "--only", only, "--batch-size", "7").failed(t, 1, "is in the way")
	}
}

func TestBatchesOfAnEarlierExportFollowARepairedChunk(t *testing.T) {
	t.Parallel()
	store, repaired, to, fresh := t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()
	calcs := storetest.Calcs("c", 3, 4)
	storetest.Shard{Calcs: calcs}.Write(t, store+"/p2/d/s.zarr")
	export(t, to, store, "--batch-size", "2", "--only", "fock_a.npy")
	calcs[1].Seed = 99
	storetest.Shard{Calcs: calcs}.Write(t, repaired)
	noError(t, os.Rename(repaired+"/fock_a/c/0", store+"/p2/d/s.zarr/fock_a/c/0"))

	export(t, to, store, "--batch-size", "2", "--only", "coords.npy")
	export(t, fresh, store, "--batch-size", "2", "--only", "coords.npy,fock_a.npy")
	snapshotOf(t, to).mustEqual(t, snapshotOf(t, fresh))
}

// After a power failure, a file may have its name and its time but not its data.
func TestAFileThatWasNotSyncedIsNotTakenOnTrust(t *testing.T) {
	t.Parallel()
	to := t.TempDir()
	args := []string{sample("store"), "--only", "fock_a.npy"}
	export(t, to, args...)
	want, victim := snapshotOf(t, to), to+"/p2/radicals/OH_0_2/fock_a.npy"
	logs, err := filepath.Glob(filepath.Join(to, record.Folder, "*"))
	noError(t, err)
	edit(t, logs[0], func(text []byte) []byte { return text[:bytes.Index(text, []byte("\nsync "))+9] })
	info, err := os.Stat(victim)
	noError(t, errors.Join(err, os.WriteFile(victim, make([]byte, info.Size()), 0o644), os.Chtimes(victim, info.ModTime(), info.ModTime())))

	shardfs(t, "pack", "--dry-run", to).failed(t, 1, "was stopped")
	export(t, to, args...)
	snapshotOf(t, to).mustEqual(t, want)
}

func TestAnExportSaysWhetherItIsWhole(t *testing.T) {
	t.Parallel()
	store, to := copySample(t, "store"), t.TempDir()
	part := func(part string) { export(t, to, store, "--tier", "p2", "--checksums", "--part", part) }
	refused := func(cause string) {
		t.Helper()
		verifyNames(t, cause, to)
		for _, source := range []string{to, to + "/p2"} {
			shardfs(t, "pack", "--dry-run", source).failed(t, 1, cause)
		}
	}
	noError(t, os.Rename(store+"/p2/radicals", store+"/late"))
	part("0/2")
	refused("part 1/2 of an export into it has not finished")
	noError(t, os.Rename(store+"/late", store+"/p2/radicals"))
	part("1/2")
	refused("different plans")
	part("0/2")
	mustVerify(t, to)
	shardfs(t, "pack", "--dry-run", to).succeeded(t)
	if logs, err := os.ReadDir(filepath.Join(to, record.Folder)); err != nil || len(logs) != 2 {
		t.Errorf("the record keeps the logs %v, %v", logs, err)
	}
	noError(t, os.RemoveAll(to+"/p2/radicals/OH_0_2"))
	refused("p2/radicals/OH_0_2")

	acts := t.TempDir()
	export(t, acts, sample("acts"), "--part", "0/2")
	shardfs(t, "ls", acts+"/acts", "acts").failed(t, 1, "part 1/2")
}

func TestExportWritesIntoNoStore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	other, zarr, acts := copySample(t, "store"), copySample(t, "training.zarr"), copySample(t, "acts")
	// A source whose model lies elsewhere, and a destination whose tier does.
	noError(t, errors.Join(os.MkdirAll(dir+"/cache", 0o755), os.Symlink(acts+"/toy", dir+"/cache/toy"),
		os.MkdirAll(dir+"/linked", 0o755), os.Symlink(other+"/p2/radicals", dir+"/linked/p2")))
	for _, call := range [][]string{
		{sample("store"), other}, {sample("training.zarr"), other}, {sample("store"), other + "/p2/new"}, {sample("store"), dir + "/linked"},
		{sample("store"), zarr + "/new"}, {dir + "/cache", acts + "/toy/sentiment/new"}, {sample("acts"), filepath.Dir(acts)},
	} {
		list := func() string { return finish(t, command(t, "find", filepath.Dir(dir))).succeeded(t) }
		before := list()
		if r := shardfs(t, "export", call[0], "--to", call[1]); r.status != 1 || list() != before {
			t.Errorf("%q: got %+v", call, r)
		}
	}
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

func TestPartsThatSawDifferentChunksAreNoWhole(t *testing.T) {
	t.Parallel()
	store, repaired, exported, packed := storeOfEight(t), t.TempDir(), t.TempDir(), t.TempDir()
	part := func(part string) {
		export(t, exported, store, "--checksums", "--only", "fock_a.npy", "--part", part)
		shardfs(t, "pack", smallShards, "--to", packed, "--part", part, store).succeeded(t)
	}
	part("0/2")
	calcs := storetest.Calcs("c", 8, 150)
	for i := range calcs {
		calcs[i].Seed += 50
	}
	storetest.Shard{Calcs: calcs}.Write(t, repaired)
	noError(t, os.Rename(repaired+"/fock_a/c/0", store+"/p2/d/s.zarr/fock_a/c/0"))
	finish(t, command(t, "touch", "-d", "next hour", store+"/p2/d/s.zarr/fock_a/c/0")).succeeded(t)
	notes := packed + "/p2/d/shard_0000_00.zarr/NOTES"
	noError(t, os.WriteFile(notes, nil, 0o644))
	shardfs(t, "pack", smallShards, "--to", packed, store, "--part", "1/2").failed(t, 1, notes+" is in the way")
	noError(t, os.Remove(notes))

	part("1/2")
	verifyNames(t, "different plans", exported)
	snapshotOf(t, packed).mustEqual(t, snapshotOf(t, pack(t, smallShards, store)))
}

func TestAPartIsNotDoneOnceAnotherExportHasChangedItsFiles(t *testing.T) {
	t.Parallel()
	to := t.TempDir()
	part := func(part string) {
		export(t, to, "--checksums", "--batch-size", "10", "--part", part, sample("training.zarr"), sample("acts"))
	}
	part("0/2")
	part("1/2")
	export(t, to, "--batch-size", "20", sample("training.zarr"))
	mustVerify(t, to)
	part("1/2")
	verifyNames(t, "part 0/2", to)
	part("0/2")
	mustVerify(t, to)
}

func TestAJobArrayMayBeFinishedWithOtherParts(t *testing.T) {
	t.Parallel()
	for _, parts := range [][]string{{"0/2", "0/1"}, {"0/3", "0/2", "1/2"}} {
		to := t.TempDir()
		for _, part := range parts {
			export(t, to, sample("store"), "--checksums", "--only", "coords.npy", "--part", part)
		}
		mustVerify(t, to)
	}
}

func TestAnotherExportDoesNotHideAMissingPart(t *testing.T) {
	t.Parallel()
	half := []string{sample("store"), "--dataset", "closed_shell", "--checksums", "--part", "0/2"}
	unpacked, earlier, archive := t.TempDir(), t.TempDir(), t.TempDir()+"/half.tar"
	export(t, archive, append(half, "--format", "tar")...)
	finish(t, command(t, "tar", "-xf", archive, "-C", unpacked)).succeeded(t)
	export(t, earlier, half...)
	noError(t, os.RemoveAll(filepath.Join(earlier, record.Folder))) // as an earlier release leaves it
	for _, to := range []string{unpacked, earlier} {
		export(t, to, sample("store"), "--dataset", "radicals")
		verifyNames(t, "part 1/2", to)
		link := t.TempDir() + "/link"
		noError(t, os.Symlink(to+"/p2/closed_shell", link))
		shardfs(t, "pack", "--dry-run", link).failed(t, 1, "part 1/2")
		export(t, to, sample("store"), "--dataset", "closed_shell")
		mustVerify(t, to)
	}
}

func TestAnExportWithoutARecordKeepsNoOutdatedFile(t *testing.T) {
	t.Parallel()
	store, to := t.TempDir(), t.TempDir()
	calc := storetest.Calc{ID: "c", NBas: 4, Atoms: []int16{1}}
	recompute(t, store, calc, "2020-01-01")
	export(t, to, store, "--only", "fock_a.npy")
	noError(t, os.RemoveAll(filepath.Join(to, record.Folder)))
	finish(t, command(t, "sh", "-c", `cd "$0" && echo mine > p2/notes && sha256sum p2/d/c/fock_a.npy > SHA256SUMS`, to)).succeeded(t)
	own := string(contentOf(t, to+"/SHA256SUMS"))
	calc.Seed = 7
	recompute(t, store, calc, "2020-01-02")
	shardfs(t, "export", "--to", to, store, "--only", "coords.npy").failed(t, 1, "fock_a.npy is in the way")
	if string(contentOf(t, to+"/SHA256SUMS")) != own {
		t.Error("the user's list has changed")
	}
}

func TestAListDoesNotVouchForADamagedFile(t *testing.T) {
	t.Parallel()
	to := t.TempDir()
	export(t, to, sample("store"), "--dataset", "radicals")
	noError(t, os.Truncate(to+"/p2/radicals/OH_0_2/fock_a.npy", 100))
	shardfs(t, "export", "--to", to, sample("store"), "--dataset", "closed_shell", "--checksums").failed(t, 1, "OH_0_2/fock_a.npy is in the way")
}

func TestTheTiersOfAPackFollowOneListOfIDs(t *testing.T) {
	t.Parallel()
	ids, to := t.TempDir()+"/ids", t.TempDir()
	noError(t, os.WriteFile(ids, []byte("OH_0_2\n"), 0o644))
	shardfs(t, "pack", "--to", to, "--ids", ids, sample("store")).succeeded(t)
	noError(t, os.WriteFile(ids, []byte("H2O_0_1\n"), 0o644))
	shardfs(t, "pack", "--to", to, "--ids", ids, "--tier", "p1", sample("store")).failed(t, 1, "a list of ids")
}
