package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/format/record"
)

func TestAnExportKeepsItsTiersWithoutMarksAndWhenWrapped(t *testing.T) {
	t.Parallel()
	const prefixed = "truth/="
	selected := func(source string) []string {
		return slices.Sorted(strings.Lines(shardfs(t, "select", source).succeeded(t)))
	}
	want := selected(prefixed + sample("store"))
	for _, hasRecord := range []bool{true, false} {
		wrapper := t.TempDir()
		exported := wrapper + "/e"
		export(t, exported, prefixed+sample("store"))
		if !hasRecord {
			noError(t, os.RemoveAll(filepath.Join(exported, record.Folder)))
		}
		for _, source := range []string{exported, exported + "/p2", wrapper} {
			if got := selected(source); !slices.Equal(got, want) {
				t.Errorf("%s has %s", source, got)
			}
		}
		shardfs(t, "pack", "--to", t.TempDir(), wrapper).succeeded(t)
		inSVP(t, basis.PySCF).Save(t, wrapper+"/mine.npz")
		shardfs(t, "select", wrapper).failed(t, 1, exported+" has tiers")
	}
}

func TestACalculationBesideTiersIsRefused(t *testing.T) {
	t.Parallel()
	for _, beside := range []string{"/a.npz", "/p3/d", "/features/e"} {
		mine := t.TempDir()
		inSVP(t, basis.PySCF).Save(t, mine+"/p2/c.npz")
		inSVP(t, basis.PySCF).Save(t, mine+beside)
		shardfs(t, "select", mine).failed(t, 1, mine+beside+" lies beside the tiers")
	}
}

func TestAFolderNamedAfterItsDatasetIsNoExport(t *testing.T) {
	t.Parallel()
	mine, saved := t.TempDir()+"/mine", inSVP(t, basis.PySCF).With(values{"dataset": "train"})
	saved.Save(t, mine+"/train/a.npz")
	saved.Save(t, mine+"/val/b.npz")
	if got := shardfs(t, "select", mine).succeeded(t); got != "p2/mine/train/a\np2/mine/val/b\n" {
		t.Errorf("got %s", got)
	}
	delete(saved, "coords")
	saved.Save(t, mine+"/val/c.npz")
	shardfs(t, "pack", "--to", t.TempDir(), mine).failed(t, 1, "c.npz", "coords")
}

func TestThePathOfADatasetIsNoSlipForItsScalar(t *testing.T) {
	t.Parallel()
	shardfs(t, "select", "--where", `dataset != "truth/radicals"`, "truth/="+sample("store")).failed(t, 2, "use --dataset")
}

func TestACalculationBesideTheTiersOfAnExportIsRefused(t *testing.T) {
	t.Parallel()
	for _, hasRecord := range []bool{true, false} {
		exported := t.TempDir()
		export(t, exported, "--batch-size=4", sample("store"), sample("published/omol_csh.h5"))
		if !hasRecord {
			noError(t, os.RemoveAll(filepath.Join(exported, record.Folder)))
		}
		shardfs(t, "select", exported).succeeded(t)
		inSVP(t, basis.PySCF).Save(t, exported+"/mine.npz")
		shardfs(t, "select", exported).failed(t, 1, "mine.npz lies beside the tiers")
		shardfs(t, "select", "--lenient", exported).succeeded(t)
	}
}
