package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/calc/basis"
)

// These tests mix calculations of OMol25, which has its own conventions for missing
// values, with those of a user.

func TestALabelThatOMol25DoesNotStoreIsRefused(t *testing.T) {
	t.Parallel()
	mine := t.TempDir() + "/mine"
	inSVP(t, basis.ORCA).With(values{"method": "wb97m-v"}).Save(t, mine+"/a.npz")
	count := func(flags ...string) int {
		return strings.Count(shardfs(t, slices.Concat([]string{"select"}, flags, []string{sample("store"), mine})...).succeeded(t), "\n")
	}
	for _, where := range []string{`method == "wb97m-v"`, `order != "orca"`, `basis in ["def2-svp", "omol25"]`, `method startsWith "wb97"`} {
		shardfs(t, "select", "--where", where, sample("store"), mine).failed(t, 2, "uses but does not store")
	}
	if got, want := count("--where", `method in ["wb97m-v", ""]`), count(); got != want {
		t.Errorf("with the empty text, %d of %d are kept", got, want)
	}
	for _, flags := range [][]string{
		{"--where", `method == "wb97m-v" && method != ""`}, {"--where", `method == "wb97m-v"`, "--dataset", "mine"}, {"--where", `basis == "def2-svp"`},
		{"--where", `method == "wb97m-v"`, "--where", `method != ""`}, {"--where", `method == "wb97m-v" && dataset == "mine"`},
	} {
		if got := count(flags...); got != 1 {
			t.Errorf("%q keeps %d", flags, got)
		}
	}
}

func TestMinusOneIsMissingOnlyInOMol25(t *testing.T) {
	t.Parallel()
	mine := saveScalars(t, `{"naux": -1, "label": -1}`, `{}`, `{"naux": 5, "label": 1}`)
	ofStore := shardfs(t, "select", "--where", "naux == nil", sample("store")).succeeded(t)
	if ofStore == "" {
		t.Fatal("the sample no longer lacks naux")
	}
	for _, name := range []string{"a", "z"} { // the column is found in the first dataset that has it
		for where, want := range map[string]string{
			"naux == -1": ofStore + "p2/X/0\n", "naux in [-1, 5]": ofStore + "p2/X/0\np2/X/2\n", "-1 != naux": "p2/X/2\n",
			"label == -1": "p2/X/0\n", "label in [-1, 1]": "p2/X/0\np2/X/2\n",
		} {
			got := shardfs(t, "select", "--where", where, sample("store"), name+"="+mine).succeeded(t)
			if want := strings.ReplaceAll(want, "/X/", "/"+name+"/"); !slices.Equal(sortedLines(got), sortedLines(want)) {
				t.Errorf("%s keeps\n%swant\n%s", where, got, want)
			}
		}
	}
}

func TestMinusOneFindsOMol25sGapsBesideFloats(t *testing.T) {
	t.Parallel()
	want := shardfs(t, "select", "--where", "naux == nil", sample("store")).succeeded(t)
	for _, where := range []string{"naux == -1", "naux in [-1]", "naux == -1 && !(s2 == -1)"} {
		if got := shardfs(t, "select", "--where", where, sample("store"), "a="+saveScalars(t, `{"naux": 2.5}`, `{}`)).succeeded(t); got != want {
			t.Errorf("%s keeps\n%swant\n%s", where, got, want)
		}
	}
}

func TestOMol25sMethodCountsInAnyCapitals(t *testing.T) {
	t.Parallel()
	mine := saveScalars(t, `{"method": "wB97M-V"}`)
	all := shardfs(t, "select", sample("store"), mine).succeeded(t)
	if got := shardfs(t, "select", "--where", `method in ["wb97m-v", "wB97M-V", ""]`, sample("store"), mine).succeeded(t); got != all {
		t.Errorf("got\n%swant\n%s", got, all)
	}
	for _, where := range []string{`method == "wB97M-V"`, `method startsWith "wB97"`, `!(method matches "M-V$")`} {
		shardfs(t, "select", "--where", where, sample("store"), mine).failed(t, 2, "uses but does not store")
	}
	shardfs(t, "select", "--where", `method in ["wb97m-v", ""]`, sample("store"), mine).failed(t, 2, `Write "wB97M-V"`)
	shardfs(t, "select", "--where", `hftyp == "RHF" && charge == 0 || hftyp == "rhf"`, sample("store")).failed(t, 2, `Write "RHF"`)
}

func TestAConditionMayProvideForOMol25sMethodWithNil(t *testing.T) {
	t.Parallel()
	mine := saveScalars(t, `{"method": "wb97m-v"}`, `{"method": "pbe"}`)
	want := shardfs(t, "select", "--where", `method != "pbe"`, sample("store"), mine).succeeded(t)
	for _, where := range []string{`method == nil || method == "wb97m-v"`, `(method ?? "wb97m-v") == "wb97m-v"`, `len(method) == 0 || method == "wb97m-v"`} {
		if got := shardfs(t, "select", "--where", where, sample("store"), mine).succeeded(t); got != want {
			t.Errorf("%s keeps\n%swant\n%s", where, got, want)
		}
	}
}

func TestOMol25LacksAnAddedKeyInItsOwnWayInAnyShard(t *testing.T) {
	t.Parallel()
	const others = "calc_id\nH2O_1_2\nLi_0_2\nO2_0_3\n"
	for _, name := range []string{"A", "z"} {
		exported := exportP2(t, "--dataset", "radicals", sample("store"))
		edit(t, exported+"/p2/radicals/OH_0_2/scalars.json", replacing("{", `{"good": true, "n": 3,`))
		inSVP(t, basis.PySCF).With(values{"good": true, "n": int64(3)}).Save(t, exported+"/p2/radicals/"+name+"1")
		inSVP(t, basis.PySCF).Save(t, exported+"/p2/radicals/"+name+"2")
		for _, source := range []string{exported, pack(t, exported), pack(t, "--shard-size", "1KiB", exported)} {
			for where, want := range map[string]string{"good == false": others, "n == -1": others, "good == nil": "calc_id\n" + name + "2\n"} {
				if got := shardfs(t, "select", "--where", where, "--columns", "calc_id", source).succeeded(t); got != want {
					t.Errorf("%s: %s keeps %q", source, where, got)
				}
			}
		}
	}
}

func TestEachCalculationOfAMixedDatasetKeepsItsOwnConventions(t *testing.T) {
	t.Parallel()
	const ofOMol25 = "H2O_1_2 Li_0_2 O2_0_3 OH_0_2"
	for _, name := range []string{"A", "z"} { // the first calculation of a shard must not decide for the rest
		exported := exportP2(t, "--format", "npz", "--dataset", "radicals", sample("store"))
		sound := inSVP(t, basis.PySCF)
		sound.With(values{"naux": int64(-1), "mult": int64(1), "scf_converged": false}).Save(t, exported+"/p2/radicals/"+name+"1.npz")
		sound.Save(t, exported+"/p2/radicals/"+name+"2.npz")
		for _, source := range []string{exported, pack(t, exported)} {
			for where, want := range map[string]string{
				"scf_converged == false": "X1", "scf_converged == nil": "X2",
				"naux < 0": "X1", "naux == -1": ofOMol25 + " X1", "naux == nil": ofOMol25 + " X2",
			} {
				got := strings.Fields(shardfs(t, "select", "--where", where, "--columns", "calc_id", source).succeeded(t))[1:]
				want := strings.Fields(strings.ReplaceAll(want, "X", name))
				if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
					t.Errorf("%s: %s keeps %q, want %q", source, where, got, want)
				}
			}
			table := shardfs(t, "select", "--columns", "calc_id,naux,scf_converged", "--format", "jsonl", source).succeeded(t)
			for _, row := range []string{`Li_0_2","naux":-1,"scf_converged":true`, `1","naux":-1,"scf_converged":false`, `2","naux":null,"scf_converged":null`} {
				if !strings.Contains(table, row) {
					t.Errorf("%s lacks %s:\n%s", source, row, table)
				}
			}
			copied := t.TempDir()
			export(t, copied, source)
			mult := loadElements[float64](t, copied, "tables/p2/radicals/mult.npy")
			if got := fmt.Sprint(slices.Sorted(slices.Values(mult))); got != "[NaN 1 2 2 2 3]" {
				t.Errorf("%s has the multiplicities %s", source, got)
			}
		}
	}
}

func TestKeysThatWereAddedToAnExportSurviveAPack(t *testing.T) {
	t.Parallel()
	const large = "1152921504606846977"
	exported := exportP2(t, "--dataset", "radicals", sample("store"))
	edit(t, exported+"/p2/radicals/Li_0_2/scalars.json", replacing("{", `{"note": null, "good": null, "n": null, "seed": null, "mixed": 0.5,`))
	edit(t, exported+"/p2/radicals/OH_0_2/scalars.json", replacing("{", `{"note": "hi", "good": true, "n": 3, "seed": `+large+`, "mixed": true,`))
	packed := pack(t, exported)
	shardfs(t, "verify", packed).succeeded(t)
	for _, source := range []string{exported, packed} {
		if got := shardfs(t, "select", "--where", `note == "hi" && good && seed == `+large, source).succeeded(t); got != "p2/radicals/OH_0_2\n" {
			t.Errorf("%s gives %q", source, got)
		}
		if got := shardfs(t, "select", "--where", "n == nil", "--columns", "good,n", source).succeeded(t); got != "good,n\n"+strings.Repeat("false,-1\n", 3) {
			t.Errorf("%s shows the missing values as %q", source, got)
		}
		copied := t.TempDir()
		export(t, copied, source)
		for column, dtype := range map[string]string{"note": "<U2", "good": "|b1", "n": "<i8", "seed": "<i8", "mixed": "<f8"} {
			if table := string(contentOf(t, copied+"/tables/p2/radicals/"+column+".npy")); !strings.Contains(table, "'"+dtype+"'") {
				t.Errorf("%s: %s is not of type %s: %q", source, column, dtype, table)
			}
		}
	}
}
