package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/calc/basis"
)

// checkEpoch compares the named arrays of each batch with the rows of those in whole.
func checkEpoch(t *testing.T, epoch, whole string, names ...string) {
	t.Helper()
	batches, err := filepath.Glob(epoch + "/*")
	noError(t, err)
	for _, name := range names {
		shape, all := rawArray(t, filepath.Join(whole, name))
		rowSize, seen := int64(len(all)/shape[0]), 0
		for _, batch := range batches {
			var want []byte
			for _, row := range loadFlat[int64](t, batch, "sample_index.npy") {
				want, seen = append(want, all[row*rowSize:][:rowSize]...), seen+1
			}
			if _, got := rawArray(t, filepath.Join(batch, name)); !bytes.Equal(got, want) {
				t.Errorf("%s/%s differs", batch, name)
			}
		}
		if seen != shape[0] {
			t.Errorf("%s has %d of the %d rows of %s", epoch, seen, shape[0], name)
		}
	}
}

func TestBatchesOfActivationsFeaturesAndTokens(t *testing.T) {
	t.Parallel()
	point := mount(t, "--batch-size=7", "--epochs=1", sample("acts"), sample("scgpt.h5"), sample("replogle"))
	checkEpoch(t, point+"/batches/toy/seed_0", point+"/acts/toy", "0.npy", "1.npy", "labels.npy", "ids.npy")
	checkEpoch(t, point+"/batches/scgpt/seed_0", point+"/features/scgpt", "features.npy", "cell_names.npy")
	for _, role := range []string{"control_train", "dynamics_train"} {
		checkEpoch(t, point+"/batches/replogle/"+role+"/seed_0", point+"/cells/replogle/"+role,
			"gene_ids.npy", "values.npy", "padding_mask.npy", "cell_id.npy", "target.npy", "source_row.npy")
	}
	wantNames(t, point+"/batches/replogle", "control_inference", "control_train", "dynamics_train")

	unsealed := mount(t, "--batch-size=7", "--all-roles", sample("replogle"))
	checkEpoch(t, unsealed+"/batches/replogle/iid_test/ordered", unsealed+"/cells/replogle/iid_test", "values.npy")
}

func TestDatasetNarrowsTheKindOfSourceThatHasIt(t *testing.T) {
	t.Parallel()
	both := []string{sample("acts"), sample("store")}
	point := mount(t, append([]string{"--dataset=sentiment/train", "--batch-size=7", "--epochs=1"}, both...)...)
	wantNames(t, point+"/acts/toy/sentiment", "train")
	wantNames(t, point+"/p2", "closed_shell", "radicals")
	checkEpoch(t, point+"/batches/toy/seed_0", point+"/acts/toy/sentiment/train", "1.npy", "ids.npy")
	checkEpoch(t, point+"/batches/toy/ordered", point+"/acts/toy", "1.npy")

	point = mount(t, append([]string{"--dataset=radicals"}, both...)...)
	wantNames(t, point+"/acts/toy/sentiment", "shifted", "train")
	wantNames(t, point+"/p2", "radicals")

	exported := t.TempDir()
	export(t, exported, append([]string{"--dataset=radicals,sentiment/shifted"}, both...)...)
	wantNames(t, exported+"/acts/toy/sentiment", "shifted")
	wantNames(t, exported+"/p2", "radicals")

	shardfs(t, "info", "--dataset=sentiment/trian", sample("acts")).failed(t, 2, `did you mean "sentiment/train"`)
	shardfs(t, append([]string{"info", "--dataset=radical"}, both...)...).failed(t, 2, `did you mean "radicals"`)
}

func TestABudgetNeedsEveryNBas(t *testing.T) {
	t.Parallel()
	point := mount(t, "--batch-budget=1", "--epochs=1", sample("store"))
	if batches, err := os.ReadDir(point + "/batches/store/seed_0"); err != nil || len(batches) != 9 {
		t.Errorf("nine calculations that are each over the budget make %d batches: %v", len(batches), err)
	}

	mine := saveOwn(t)
	molecule := inSVP(t, basis.PySCF)
	values{"atomic_numbers": molecule["atomic_numbers"], "coords": molecule["coords"]}.Save(t, mine+"/bare.npz")
	shardfs(t, "info", "--batch-budget=5000", mine).failed(t, 1, "p2/mine/bare has no known nbas")
	if out := shardfs(t, "info", "--batch-budget=5000", "--where=nbas > 0", mine).succeeded(t); !strings.Contains(out, "batches/mine") {
		t.Errorf("with the advice of the error, info says %q", out)
	}
}

func TestBatchesOfOneNameAreAllServed(t *testing.T) {
	t.Parallel()
	sources := []string{sample("acts"), "toy=" + sample("store"), "toy=" + sample("training.zarr")}
	if got := shardfs(t, slices.Concat([]string{"ls", "--batch-size", "4"}, sources, []string{"batches"})...).succeeded(t); len(strings.Fields(got)) != 3 {
		t.Errorf("the batches are %q", got)
	}
	shardfs(t, slices.Concat([]string{"cat", "--batch-size", "4"}, sources, []string{"batches/toy/ordered/000000/X.npy"})...).succeeded(t)
	if got := shardfs(t, slices.Concat([]string{"info", "--json", "--batch-size", "4"}, sources)...).succeeded(t); !strings.Contains(got, "batches/toy~~") {
		t.Errorf("info says %s", got)
	}
}

func TestAnExportLeavesNoBatchesOfTheFilesThatItReplaces(t *testing.T) {
	t.Parallel()
	to := t.TempDir()
	export(t, to, "--batch-size=7", "--checksums", sample("acts"), sample("scgpt.h5"))
	export(t, to, sample("acts"), sample("scgpt.h5"))
	checkEpoch(t, to+"/batches/toy/ordered", to+"/acts/toy", "1.npy")

	export(t, to, "--dataset=sentiment/train", sample("acts"))
	wantNames(t, to+"/batches", "scgpt")
	mustVerify(t, to)

	export(t, to, "--dataset=sentiment/shifted", "--batch-size=7", sample("acts"))
	checkEpoch(t, to+"/batches/toy/ordered", to+"/acts/toy", "1.npy")
	export(t, to, "--target-std=3", sample("scgpt.h5"))
	wantNames(t, to+"/batches", "toy")
	mustVerify(t, to)
}

func TestAShardWhoseFolderAndMetaDisagreeIsNotChosenByEither(t *testing.T) {
	t.Parallel()
	cache := copySample(t, "acts")
	noError(t, os.Rename(cache+"/toy/sentiment/shifted", cache+"/toy/sentiment/val"))
	noError(t, os.Rename(cache+"/toy/sentiment/train", cache+"/toy/sentiment/shifted"))
	for _, name := range []string{"sentiment/val", "sentiment/shifted"} {
		shardfs(t, "ls", "--dataset", name, cache).failed(t, 1, cache+"/toy/sentiment/", "meta.json", "--lenient")
		shardfs(t, "cat", "--lenient", "--dataset", name, cache, "acts/toy/"+name+"/ids.npy").succeeded(t)
	}
	shardfs(t, "cat", "--dataset=sentiment", cache, "acts/toy/ids.npy").succeeded(t)
}
