package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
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

// saveScalars returns the dataset "mine", whose calculations 0, 1 and so on have these scalars.
func saveScalars(t *testing.T, scalars ...string) string {
	mine := t.TempDir() + "/mine"
	for i, text := range scalars {
		folder := mine + "/" + strconv.Itoa(i)
		inSVP(t, basis.PySCF).Save(t, folder)
		calctest.WriteFile(t, folder+"/scalars.json", []byte(text))
	}
	return mine
}

func hasTable(t *testing.T, source, column string) bool {
	return slices.Contains(strings.Fields(shardfs(t, "ls", source, "tables/p2/mine").succeeded(t)), column+".npy")
}

func TestAColumnNeverRoundsAnInteger(t *testing.T) {
	t.Parallel()
	const large, largest = "1152921504606846977", "9007199254740991"
	for value, mine := range map[string]string{
		"18446744073709551613": saveScalars(t, `{"seed": 18446744073709551613}`, `{"seed": 1}`),
		"-" + large:            saveScalars(t, `{"seed": -`+large+`}`, `{"seed": 0.5}`),
		"9007199254740993":     saveScalars(t, `{"seed": [1, 9007199254740993]}`),
	} {
		shardfs(t, "select", "--columns", "seed", mine).failed(t, 1, "seed = "+value, "would round")
		if hasTable(t, mine, "seed") {
			t.Errorf("%s has a table", value)
		}
		if got := shardfs(t, "cat", pack(t, mine), "p2/mine/0/scalars.json").succeeded(t); !strings.Contains(got, value) {
			t.Errorf("the pack has lost %s:\n%s", value, got)
		}
	}
	withGap := saveScalars(t, `{"seed": `+large+`}`, `{}`)
	if hasTable(t, withGap, "seed") || !hasTable(t, saveScalars(t, `{"seed": `+large+`}`, `{"seed": 1}`), "seed") {
		t.Error("a large integer should have a table only without gaps")
	}
	for want, mine := range map[string]string{large: withGap, largest + ".0": saveScalars(t, `{"seed": `+largest+`}`, `{"seed": 1e300}`)} {
		if got := shardfs(t, "select", "--columns", "seed", mine).succeeded(t); !strings.HasPrefix(got, "seed\n"+want+"\n") {
			t.Errorf("got\n%swant %s", got, want)
		}
	}
}

func TestScalarsThatFitNoArrayAreNoDamage(t *testing.T) {
	t.Parallel()
	values := []string{"null", "1", "18446744073709551615", "0.5", "true", `"text"`, "[1, 2]", "[1, 2, 3]"}
	var first, second []string
	for i, a := range values {
		for k, b := range values {
			key := fmt.Sprintf(`"x%d%d": `, i, k)
			first, second = append(first, key+a), append(second, key+b)
		}
	}
	a, b := "{"+strings.Join(first, ",")+"}", "{"+strings.Join(second, ",")+"}"
	for _, mine := range []string{saveScalars(t, a, b), saveScalars(t, a, "{}", b)} {
		for _, source := range []string{mine, pack(t, mine)} {
			shardfs(t, "verify", source).succeeded(t)
			shardfs(t, "export", "--to", t.TempDir(), source).succeeded(t)
			for column, want := range map[string]bool{"x05": true, "x60": true, "x04": true, "x13": true, "x66": true, "x15": false, "x67": false, "x34": false} {
				if hasTable(t, source, column) != want {
					t.Errorf("%s: that %s has a table should be %v", source, column, want)
				}
			}
		}
	}
}

func TestNullFitsAColumnOfAnyType(t *testing.T) {
	t.Parallel()
	const nulls, filled = `{"v": null, "w": null, "i": null, "f": null}`, `{"v": [1.5], "w": "t", "i": 1, "f": true}`
	for _, sources := range [][]string{{saveScalars(t, nulls, filled)}, {"a=" + saveScalars(t, nulls), "b=" + saveScalars(t, filled)}} {
		const want = `{"v":[null],"w":"","i":null,"f":null}` + "\n" + `{"v":[1.5],"w":"t","i":1,"f":true}` + "\n"
		if got := shardfs(t, append([]string{"select", "--columns", "v,w,i,f", "--format", "jsonl"}, sources...)...).succeeded(t); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
		if got := shardfs(t, append([]string{"select", "--where", `w == "t" && f && i == 1 && v[0] > 1`}, sources...)...).succeeded(t); strings.Count(got, "\n") != 1 {
			t.Errorf("the condition keeps %q", got)
		}
	}
}

func TestAnExportDoesNotLoseAnInfiniteScalarUnasked(t *testing.T) {
	t.Parallel()
	saved := t.TempDir() + "/mine"
	inSVP(t, basis.PySCF).With(values{"err": math.Inf(1)}).Save(t, saved+"/0.npz")
	sources := []string{saved, pack(t, saved), saveScalars(t, `{"v": [1.5, -Infinity]}`)}
	for _, added := range []string{`{"err": Infinity,`, `{"v": [1.5, -Infinity],`} {
		edited := exportP2(t, `--where=calc_id == "OH_0_2"`, sample("store"))
		edit(t, edited+"/p2/radicals/OH_0_2/scalars.json", replacing("{", added))
		sources = append(sources, edited, pack(t, edited))
	}
	for _, source := range sources {
		for _, format := range []string{"files", "npz", "tar"} {
			args := []string{"export", "--format", format, source, "--to"}
			shardfs(t, append(args, t.TempDir()+"/copy")...).failed(t, 1, "has an infinite scalar")
			shardfs(t, append(args, t.TempDir()+"/copy", "--lenient")...).succeeded(t)
			shardfs(t, append(args, t.TempDir()+"/copy", "--only", "coords.npy")...).succeeded(t)
		}
	}
	if got := shardfs(t, "select", "--where", "err > 1", pack(t, saved)).succeeded(t); got != "p2/mine/0\n" {
		t.Errorf("the pack gives %q", got)
	}
	export(t, t.TempDir(), saveScalars(t, `{"note": "Infinity", "err": NaN}`))
}

func TestNilFindsMissingTextAndVectors(t *testing.T) {
	t.Parallel()
	mine := saveScalars(t, `{"w": "t", "v": [1.5, null]}`, `{}`)
	for where, want := range map[string]string{
		"w != nil": "0", "nil == w": "1", `(w ?? "none") == "none"`: "1",
		"v != nil": "0", "v == nil": "1", "(v ?? [2, 2])[0] == 2": "1",
	} {
		if got := shardfs(t, "select", "--where", where, mine).succeeded(t); got != "p2/mine/"+want+"\n" {
			t.Errorf("%s keeps %q", where, got)
		}
	}
}

func TestATablesTimeChangesWithItsType(t *testing.T) {
	t.Parallel()
	mine := saveScalars(t, `{"keep": 1, "n": 3}`, `{"keep": 0, "n": 5}`)
	timeOfTable := func() time.Time {
		info, err := os.Stat(mount(t, "--where", "keep == 1", mine) + "/tables/p2/mine/n.npy")
		noError(t, err)
		return info.ModTime()
	}
	before := timeOfTable()
	edit(t, mine+"/1/scalars.json", replacing("5", "5.5"))
	if timeOfTable().Equal(before) {
		t.Error("the table holds floats now, but has its old time")
	}
}

func TestAnArrayOfOneElementIsNoMissingScalar(t *testing.T) {
	t.Parallel()
	sound, mine := inSVP(t, basis.PySCF), t.TempDir()+"/mine"
	sound.With(values{"gap": 0.4, "q": 1.0}).Save(t, mine+"/a.npz")
	sound.With(values{"gap": array.Of(array.Float64, []int64{1}, []float64{0.3}), "q": array.Of(array.Float64, []int64{2}, []float64{1, 2})}).Save(t, mine+"/b.npz")
	shardfs(t, "select", "--where", "gap > 0.1", mine).failed(t, 1, "b.npz has an array of one element for gap")
	shardfs(t, "select", "--columns", "gap", mine).failed(t, 1, "b.npz has an array of one element for gap")
	if got := shardfs(t, "select", "--where", "q > 0", mine).succeeded(t); got != "p2/mine/a\n" || hasTable(t, mine, "gap") {
		t.Errorf("got %q, or a table of gap", got)
	}
}

func TestARepeatedExportRemovesATableThatIsGone(t *testing.T) {
	t.Parallel()
	mine, to := saveScalars(t, `{"gap": 1.0}`, `{"gap": 2.0}`), t.TempDir()
	scalars, second := mine+"/1/scalars.json", time.Now().Add(-time.Hour).Truncate(time.Second)
	noError(t, os.Chtimes(scalars, second, second))
	shardfs(t, "export", "--to", to, mine).succeeded(t)
	contentOf(t, to+"/tables/p2/mine/gap.npy")
	edit(t, scalars, replacing("2.0", `"x"`))
	noError(t, os.Chtimes(scalars, second, second.Add(time.Second/2)))
	shardfs(t, "export", "--to", to, mine).succeeded(t)
	if _, err := os.Stat(to + "/tables/p2/mine/gap.npy"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the old table gives %v", err)
	}
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func TestTextInOtherCapitalsIsRefusedOnlyIfNoCalculationHasIt(t *testing.T) {
	t.Parallel()
	mine := saveScalars(t, `{"method": "wB97X-D", "hftyp": "rks"}`)
	shardfs(t, "select", "--where", `method != "wb97x-d"`, mine).failed(t, 2, `Write "wB97X-D"`)
	shardfs(t, "select", "--where", `hftyp != "uks"`, mine).failed(t, 2, `Write "UKS"`)
	if got := shardfs(t, "select", "--where", `hftyp == "rks" && method in ["wB97X-D", "pbe"]`, mine).succeeded(t); got != "p2/mine/0\n" {
		t.Errorf("got %q", got)
	}
}

func TestCalculationsBesideAStoreAreNotPassedOverSilently(t *testing.T) {
	t.Parallel()
	for _, to := range []string{"", "/packed"} {
		mine := t.TempDir() + "/mine"
		inSVP(t, basis.PySCF).Save(t, mine+"/a.npz")
		shardfs(t, "pack", "--to", mine+to, sample("store")).succeeded(t)
		if got := shardfs(t, "select", mine); got.status != 0 || !strings.Contains(got.stderr, "are not served") {
			t.Errorf("with a store at %q: status %d and\n%s", to, got.status, got.stderr)
		}
		noError(t, os.Remove(mine+"/a.npz"))
		if got := shardfs(t, "select", mine); got.stderr != "" {
			t.Errorf("with only a store at %q:\n%s", to, got.stderr)
		}
	}
}
