package e2e

import (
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
