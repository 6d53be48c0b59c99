package e2e

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/calctest"
)

func TestInfoSaysWhatEachKindOfSourceIs(t *testing.T) {
	t.Parallel()
	exported, own := t.TempDir()+"/it's exported", saveOwn(t)
	shardfs(t, "export", "--to", exported, sample("store")).succeeded(t)
	inSVP(t, basis.PySCF).With(values{"method": int64(3), "split": "val"}).Save(t, own+"/d.npz")
	const omol25 = "basis omol25 order orca method wb97m-v"
	for _, c := range []struct{ args, want []string }{
		{[]string{sample("store")}, []string{"format OMol25 store calculations 9 in p1, 9 in p2 ", "/p2/radicals calculations 4 shards 1 " + omol25, "columns as in /p1/closed_shell", "atoms/, "}},
		{[]string{sample("packed")}, []string{"format packed store, format 1 calculations 1 in p2 ", omol25}},
		{[]string{sample("packed2")}, []string{"format packed store, format 2 calculations 4 in p2 ", "/p2/mine calculations 2 shards 1 basis "}},
		{[]string{exported}, []string{"format export calculations 9 in p1, 9 in p2 ", "/p2/radicals calculations 4 " + omol25}},
		{[]string{own}, []string{
			"format loose calculations calculations 4 in p2 ",
			"/p2/mine calculations 3 basis def2-svp order pyscf (2), e3nn (1) method b3lyp (1), pbe (1), not given (1) split val (1), not given (2) ",
			"files atomic_numbers.npy, coords.npy, fock_a.npy, geometry.xyz, more/, notes.txt, scalars.json columns basis, calc_id, dataset, elements, formula, n_atoms, nbas, order ",
		}},
		{[]string{sample("published/qh9.db")}, []string{
			"format QH9 Stable calculations 40 in p2 ", "basis def2-svp order pyscf method b3lyp5 split_random train (32), test (4), val (4) split_size train ",
			`--where 'split_random == "train"'`,
		}},
		{[]string{"--where", `split_random == "val"`, sample("published/qh9.db")}, []string{"calculations 4 in p2 ", "split_random val "}},
		{[]string{sample("published/qh9_dynamic.db")}, []string{"format QH9 Dynamic calculations 100 in p2 ", "split_geometry train (80), test (10), val (10) split_mol test "}},
		{[]string{sample("published/nabla.db")}, []string{"format nablaDFT calculations 3 in p2 ", "method wb97x-d", "forces.npy, geometry.xyz, matrix_C.npy, overlap.npy"}},
		{[]string{sample("published/omol_csh.h5")}, []string{"format OMol_CSH calculations 4 in p2 packed ", "/p2/omol_csh/ani2x calculations 3 " + omol25 + " unpacked"}},
		{[]string{"--batch-size=5", sample("acts")}, []string{"rows 32 batch size 5 batches 7 "}},
		{[]string{"--batch-size=2", sample("scgpt.h5")}, []string{"rows 5 batch size 2 batches 3 "}},
		{[]string{sample("replogle")}, nil},
		{[]string{sample("training.zarr")}, nil},
	} {
		text := shardfs(t, append([]string{"info"}, c.args...)...).succeeded(t)
		for _, want := range c.want {
			if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
				t.Errorf("%q is not in\n%s", want, text)
			}
		}
		runSuggestions(t, text)
	}
}

// runSuggestions runs the commands that info has printed, except for the mount.
func runSuggestions(t *testing.T, text string) {
	t.Helper()
	_, commands, found := strings.Cut(text, "Try next:\n")
	if !found {
		t.Errorf("no command is suggested in\n%s", text)
	}
	for line := range strings.Lines(commands) {
		if strings.Contains(line, "EMPTY_FOLDER") {
			continue
		}
		r := finish(t, command(t, "sh", "-c", `PATH=$0:$PATH; `+line, filepath.Dir(executable)))
		if r.status != 0 || r.stderr != "" || r.stdout == "" {
			t.Errorf("%s gives %+v", line, r)
		}
	}
}

func TestInfoGivesLabelsAndNamesAsJSON(t *testing.T) {
	t.Parallel()
	type count struct {
		Value *string
		Count int
	}
	var info struct {
		Sources []struct {
			Kind, Format string
			Calculations map[string]int
			Contents     []struct {
				Method         []count
				Files, Columns []string
			}
		}
	}
	own := saveOwn(t)
	inSVP(t, basis.PySCF).Save(t, own+"/d.npz")
	noError(t, json.Unmarshal([]byte(shardfs(t, "info", "--json", own).succeeded(t)), &info))
	s := info.Sources[0]
	if s.Kind != "calculations" || s.Format != "loose calculations" || s.Calculations["p2"] != 4 ||
		!slices.Contains(s.Contents[1].Files, "more/charges.npy") || !slices.Contains(s.Contents[0].Columns, "converged") {
		t.Errorf("got %+v", s)
	}
	if diff := cmp.Diff([]count{{new("b3lyp"), 1}, {new("pbe"), 1}, {nil, 1}}, s.Contents[0].Method); diff != "" {
		t.Error(diff)
	}
}

func TestInfoWarnsOfAPickleAndDescribesTheRest(t *testing.T) {
	t.Parallel()
	const header = "{'descr': '|O', 'fortran_order': False, 'shape': (), }\n"
	mine := t.TempDir()
	inSVP(t, basis.PySCF).Save(t, mine+"/a")
	calctest.WriteFile(t, mine+"/a/meta.npy", []byte("\x93NUMPY\x01\x00"+string(rune(len(header)))+"\x00"+header+"pickled"))
	r := shardfs(t, "info", mine)
	r.failed(t, 0, "holds a pickle")
	if !strings.Contains(r.stdout, "meta.npy") || !strings.Contains(r.stdout, "def2-svp") {
		t.Errorf("got %s", r.stdout)
	}
}

func TestInfoCountsAStoreOnceForEachTimeThatItIsNamed(t *testing.T) {
	t.Parallel()
	text := shardfs(t, "info", "old/="+sample("store"), "new/="+sample("store")).succeeded(t)
	if strings.Count(text, "9 in p1, 9 in p2") != 2 || strings.Count(text, "  /p2/old/radicals\n") != 1 {
		t.Errorf("got %s", text)
	}
}
