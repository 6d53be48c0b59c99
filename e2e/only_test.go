package e2e

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
)

func TestOnlyPicksTheFilesOfEveryView(t *testing.T) {
	t.Parallel()
	args := []string{"--batch-size", "32", sample("acts"), sample("training.zarr"), sample("scgpt.h5"), sample("replogle")}
	whole := t.TempDir()
	export(t, whole, args...)
	// One file's name from each view.
	want, byView := snapshotOf(t, whole), make(map[string]string)
	for _, file := range slices.Sorted(maps.Keys(want)) {
		byView[strings.Split(file, "/")[0]] = path.Base(file)
	}
	names := slices.Collect(maps.Values(byView))
	isPicked := func(file string) bool { return slices.Contains(names, path.Base(file)) }
	picked := slices.DeleteFunc(slices.Collect(maps.Keys(want)), func(file string) bool { return !isPicked(file) })
	maps.DeleteFunc(want, func(file string, _ [32]byte) bool {
		isBeside := func(other string) bool { return path.Dir(other) == path.Dir(file) }
		return !isPicked(file) && (path.Base(file) != "sample_index.npy" || !slices.ContainsFunc(picked, isBeside))
	})
	if len(byView) != 5 {
		t.Fatalf("the views are %v", byView)
	}

	args = append(args, "--only", strings.Join(names, ","))
	to := t.TempDir()
	export(t, to, args...)
	snapshotOf(t, to).mustEqual(t, want)
	snapshotOf(t, mount(t, args...)).mustEqual(t, want)
	if out := shardfs(t, append([]string{"verify"}, args...)...).succeeded(t); !strings.Contains(out, fmt.Sprintf("read %d files", len(want))) {
		t.Errorf("want %d files, but verify %s", len(want), out)
	}
}

func TestOnlyWithCalculationsAndOtherSources(t *testing.T) {
	t.Parallel()
	for only, want := range map[string]struct {
		listed   string
		exported int
	}{
		"toy/1.npy":            {"acts", 1},
		"toy/1.npy,coords.npy": {"acts p1 tables p2", 1 + 9},
		"coords.npy":           {"acts p1 tables p2", 9},
	} {
		args, to := []string{"--only", only, sample("store"), sample("acts")}, t.TempDir()
		listed := strings.Fields(shardfs(t, slices.Concat([]string{"ls"}, args, []string{"/"})...).succeeded(t))
		export(t, to, args...)
		if strings.Join(listed, " ") != want.listed || len(snapshotOf(t, to)) != want.exported {
			t.Errorf("--only %s lists %q and exports %d files", only, listed, len(snapshotOf(t, to)))
		}
	}
	shardfs(t, "cat", "--only", "coords.npy", sample("store"), sample("acts"), "acts/toy/0.npy").succeeded(t)
	shardfs(t, "ls", "--only", "99.npy", sample("acts")).failed(t, 2, "matches no file")
	shardfs(t, "ls", "--only", "1.npy,99.npy", sample("acts")).failed(t, 2, `"99.npy" in --only`)
}

func TestOnlyPicksAnArrayWithItsBatchesAndTheirRowNumbers(t *testing.T) {
	t.Parallel()
	for only, want := range map[string]string{
		"2.npy,labels.npy": "2.npy labels.npy sample_index.npy",
		"toy/2.npy":        "2.npy sample_index.npy",
		"sample_index.npy": "sample_index.npy",
	} {
		args, to := []string{"--batch-size=10", "--only", only, sample("acts"), sample("training.zarr")}, t.TempDir()
		export(t, to, args...)
		var got []string
		for _, file := range slices.Sorted(maps.Keys(snapshotOf(t, to))) {
			if name, ok := strings.CutPrefix(file, "batches/toy/ordered/000000/"); ok {
				got = append(got, name)
			} else if only == "toy/2.npy" && strings.Contains(file, "training") {
				t.Errorf("--only %s exports %s", only, file)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("--only %s leaves %q in a batch, want %s", only, got, want)
		}
	}
}
