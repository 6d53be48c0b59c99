package e2e

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/calctest"
)

func TestAMissingFlagSatisfiesNoComparison(t *testing.T) {
	t.Parallel()
	sound, mine := inSVP(t, basis.PySCF), t.TempDir()+"/mine"
	sound.With(values{"ok": true, "scf_converged": true}).Save(t, mine+"/yes.npz")
	sound.With(values{"ok": false, "scf_converged": false}).Save(t, mine+"/no.npz")
	sound.Save(t, mine+"/unknown.npz")
	sound.Save(t, mine+"/sub/apart.npz")
	for where, want := range map[string]string{
		"X": "yes", "X == true": "yes", "X == false": "no", "true != X": "no", "X in [false]": "no",
		"X == nil": "unknown apart", "X != nil": "no yes", "X ?? true": "unknown yes apart",
		"!X": "no unknown apart", "X || nbas < 0": "yes", "(X ? 1 : 2) == 1": "yes",
	} {
		for _, column := range []string{"ok", "scf_converged"} { // the store has only the second
			where := strings.ReplaceAll(where, "X", column)
			got := shardfs(t, "select", "--where", where, "--dataset", "mine", "--columns", "calc_id", sample("store"), mine).succeeded(t)
			if strings.Join(strings.Fields(got)[1:], " ") != want {
				t.Errorf("%s chooses %q", where, got)
			}
		}
	}
}

func TestABasisOrOrderInAnotherSpellingIsRefused(t *testing.T) {
	t.Parallel()
	mine := saveOwn(t)
	shardfs(t, "select", "--where", `basis != "def2SVP"`, mine).failed(t, 2, `Write "def2-svp"`)
	shardfs(t, "select", "--where", `order in ["ORCA", "pyscf"]`, mine).failed(t, 2, `Write "orca"`)
	shardfs(t, "select", "--where", `basis != "cc-pVDZ" && order != "Psi4"`, mine).succeeded(t)
}

func TestATableHasNoTwoColumnsOfOneName(t *testing.T) {
	t.Parallel()
	mine := t.TempDir() + "/mine"
	inSVP(t, basis.PySCF).Save(t, mine+"/a")
	calctest.WriteFile(t, mine+"/a/scalars.json", []byte(`{"path": "/raw/a.out", "v": [1, 2], "v_0": 3}`))
	const want = "path,path~,v_0,v_1,v_0~,"
	if got := shardfs(t, "select", "--format", "csv", mine).succeeded(t); !strings.HasPrefix(got, want) {
		t.Errorf("the table is\n%s", got)
	}
	const both = `{"path":"p2/mine/a","path~":"/raw/a.out"`
	for _, flags := range [][]string{nil, {"--columns", "path,path~"}} {
		if got := shardfs(t, append([]string{"select", "--format", "jsonl", mine}, flags...)...).succeeded(t); !strings.HasPrefix(got, both) {
			t.Errorf("with %q, the table is\n%s", flags, got)
		}
	}
	shardfs(t, "select", "--format", "parquet", mine).succeeded(t)
}

func TestASplitThatNoCalculationHasIsRefused(t *testing.T) {
	t.Parallel()
	sound, usual, other := inSVP(t, basis.PySCF), t.TempDir()+"/usual", t.TempDir()+"/other"
	sound.With(values{"split": "train", "split_size": "val"}).Save(t, usual+"/a.npz")
	sound.Save(t, usual+"/in_none.npz")
	sound.With(values{"split": "train"}).Save(t, other+"/a.npz")
	sound.With(values{"split": "valid"}).Save(t, other+"/sub/b.npz")
	shardfs(t, "select", "--where", `split != "Train"`, usual).failed(t, 2, `split with "Train"`, `["train"]`)
	shardfs(t, "select", "--where", `split_size in ["train", "validation"]`, usual).failed(t, 2, `split_size with "validation"`, `["val"]`)
	shardfs(t, "select", "--where", `split in ["train", "val"]`, other).failed(t, 2, `split with "val"`, `["train" "valid"]`)
	if got := shardfs(t, "select", "--where", `split in ["train", "val", "test"]`, usual).succeeded(t); got != "p2/usual/a\n" {
		t.Errorf("a subset that lacks two parts gives %q", got)
	}
	if got := shardfs(t, "select", "--where", `split == "valid"`, other).succeeded(t); got != "p2/other/sub/b\n" {
		t.Errorf("a part of another name gives %q", got)
	}
}

func TestALabelThatOMol25DoesNotStoreIsRefused(t *testing.T) {
	t.Parallel()
	mine := t.TempDir() + "/mine"
	inSVP(t, basis.ORCA).With(values{"method": "wb97m-v"}).Save(t, mine+"/a.npz")
	count := func(flags ...string) int {
		return strings.Count(shardfs(t, slices.Concat([]string{"select"}, flags, []string{sample("store"), mine})...).succeeded(t), "\n")
	}
	for _, where := range []string{`method == "wb97m-v"`, `order != "orca"`, `basis in ["def2-svp", "omol25"]`} {
		shardfs(t, "select", "--where", where, sample("store"), mine).failed(t, 2, "uses but does not store")
	}
	if got, want := count("--where", `method in ["wb97m-v", ""]`), count(); got != want {
		t.Errorf("with the empty text, %d of %d are kept", got, want)
	}
	for _, flags := range [][]string{
		{"--where", `method == "wb97m-v" && method != ""`}, {"--where", `method == "wb97m-v"`, "--dataset", "mine"}, {"--where", `basis == "def2-svp"`},
	} {
		if got := count(flags...); got != 1 {
			t.Errorf("%q keeps %d", flags, got)
		}
	}
}

func TestAColumnNeverRoundsAnInteger(t *testing.T) {
	t.Parallel()
	const large, largest = "1152921504606846977", "9007199254740991"
	save := func(scalars ...string) string {
		mine := t.TempDir() + "/mine"
		for i, text := range scalars {
			folder := mine + "/" + strconv.Itoa(i)
			inSVP(t, basis.PySCF).Save(t, folder)
			calctest.WriteFile(t, folder+"/scalars.json", []byte(text))
		}
		return mine
	}
	for value, mine := range map[string]string{
		"18446744073709551613": save(`{"seed": 18446744073709551613}`, `{"seed": 1}`),
		"-" + large:            save(`{"seed": -`+large+`}`, `{"seed": 0.5}`),
		"9007199254740993":     save(`{"seed": [1, 9007199254740993]}`),
	} {
		shardfs(t, "select", "--columns", "seed", mine).failed(t, 1, "seed = "+value, "would round")
		shardfs(t, "cat", mine, "tables/p2/mine/seed.npy").failed(t, 1, "seed = "+value)
		shardfs(t, "info", mine).succeeded(t)
		packed := t.TempDir() + "/packed"
		shardfs(t, "pack", mine, "--to", packed).succeeded(t)
		if got := shardfs(t, "cat", packed, "p2/mine/0/scalars.json").succeeded(t); !strings.Contains(got, value) {
			t.Errorf("the pack has lost %s:\n%s", value, got)
		}
	}
	withGap := save(`{"seed": `+large+`}`, `{}`)
	shardfs(t, "cat", withGap, "tables/p2/mine/seed.npy").failed(t, 1, "seed = "+large)
	for want, mine := range map[string]string{large: withGap, largest + ".0": save(`{"seed": `+largest+`}`, `{"seed": 1e300}`)} {
		if got := shardfs(t, "select", "--columns", "seed", mine).succeeded(t); !strings.HasPrefix(got, "seed\n"+want+"\n") {
			t.Errorf("got\n%swant %s", got, want)
		}
	}
}
