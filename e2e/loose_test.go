package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
	"github.com/shardfs/shardfs/npy"
)

type values = calctest.Values

func inSVP(t *testing.T, order basis.Order) values {
	return calctest.Molecule(t, basis.BuiltIn("def2-svp"), order)
}

func elementsOf(t *testing.T, a any) []float64 {
	elements, err := array.Values[float64](a.(npy.Array))
	noError(t, err)
	return elements
}

func scalarsOf(t *testing.T, calculation string) (scalars map[string]any) {
	noError(t, json.Unmarshal(contentOf(t, calculation+"/scalars.json"), &scalars))
	return scalars
}

// saveOwn writes a calculation in each order and in each way, and returns their folder.
func saveOwn(t *testing.T) string {
	mine := t.TempDir() + "/mine"
	inSVP(t, basis.PySCF).With(values{"basis": "def2SVP", "method": "b3lyp", "e_total": -1.5, "charge": int64(-1)}).Save(t, mine+"/a.npz")
	calctest.WriteFile(t, mine+"/b.npz", inSVP(t, basis.E3NN).With(values{"method": "pbe", "e_total": int64(0), "converged": true}).NPZ(t, zip.Deflate))
	inSVP(t, basis.ORCA).With(values{"order": "ORCA", "notes.txt": []byte("mine"), "more/charges": array.Of(array.Float32, []int64{2}, []float32{1, 2})}).Save(t, mine+"/nested/c")
	calctest.WriteFile(t, mine+"/._a.npz", []byte("\x00\x05\x16\x07 from macOS"))
	return mine
}

func TestAnyStoredOrderLeadsToAnyOther(t *testing.T) {
	t.Parallel()
	top := mount(t, "--with", "orca,pyscf,e3nn", saveOwn(t)) + "/p2/mine/"
	for _, name := range []string{"a", "b", "nested/c"} {
		for _, order := range basis.Orders {
			want := elementsOf(t, inSVP(t, order)["fock_a"])
			overlap := loadFlat[float64](t, top+name, order.String()+"/overlap.npy")
			if got := loadFlat[float64](t, top+name, order.String()+"/fock_a.npy"); !slices.Equal(got, want) || overlap[1]*-8 != want[1] {
				t.Errorf("%s differs in %v's order", name, order)
			}
		}
	}
	want := map[string]any{"basis": "def2-svp", "order": "orca", "calc_id": "c", "dataset": "mine/nested", "n_atoms": 3.0, "nbas": 37.0}
	if got := scalarsOf(t, top+"nested/c"); !maps.Equal(got, want) {
		t.Errorf("the scalars are %v", got)
	}
	// The molecule has 25 electrons, and its anion 26.
	for name, want := range map[string]string{"a": `"charge":-1,"spin":0`, "b": `"charge":0,"spin":1`} {
		if got := string(contentOf(t, top+name+"/pyscf/mol.json")); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s: %.200s", name, want, got)
		}
	}
}

func TestWhatACalculationLacksIsAbsent(t *testing.T) {
	t.Parallel()
	mine := saveOwn(t)
	for where, want := range map[string]string{
		`method == "b3lyp" && "S" in elements`: "p2/mine/a", `charge < 0`: "p2/mine/a", `charge == nil && method != ""`: "p2/mine/b",
		`e_total > -1`: "p2/mine/b", `converged`: "p2/mine/b", `nbas == 37 && method == ""`: "p2/mine/nested/c",
	} {
		if got := shardfs(t, "select", "--where", where+" && calc_id in ['a', 'b', 'c']", sample("store"), mine).succeeded(t); got != want+"\n" {
			t.Errorf("%s chooses %q", where, got)
		}
	}
	const want = "calc_id,charge,e_total,converged\na,-1,-1.5,\nb,,0.0,true\nc,,NaN,\n"
	if got := shardfs(t, "select", "--format", "csv", "--columns", "calc_id,charge,e_total,converged", mine).succeeded(t); got != want {
		t.Errorf("the table is\n%s", got)
	}
	point := mount(t, "--batch-size", "3", mine)
	if got := loadFlat[float64](t, point, "tables/p2/mine/charge.npy"); len(got) != 2 || got[0] != -1 || !math.IsNaN(got[1]) {
		t.Errorf("the charges are %v", got)
	}
	if got := loadFlat[int64](t, point, "batches/mine/ordered/000000/more/charges.offsets.npy"); !slices.Equal(got, []int64{0, 0, 0, 2}) {
		t.Errorf("the offsets are %v", got)
	}
	if _, err := os.Stat(point + "/p2/mine/a/forces.npy"); !os.IsNotExist(err) {
		t.Errorf("the forces give %v", err)
	}
}

// ownBasis has a general contraction, an unsorted shell and an ECP.
const ownBasis = `{"basis": {
	"H": [[0, [3.4, 0.2, 0.0], [0.6, 0.8, 1.0]]],
	"O": [[0, [130.0, 0.2], [6.4, 0.5]], [1, [1.2, 1.0]], [0, [0.4, 1.0]]],
	"S": [[0, [2.0, 1.0]], [1, [0.5, 1.0]], [3, [0.6, 1.0]]]},
	"ecp": {"S": [10, [[-1, [[], [], [[1.0, 0.0]]]]]]}}`

// saveUnusual writes what only pack format 2 holds, and returns the folder.
func saveUnusual(t *testing.T) string {
	mine := saveOwn(t)
	b, err := basis.Parse("own", []byte(ownBasis))
	noError(t, err)
	v := calctest.Molecule(t, b, basis.E3NN)
	bohr, narrow := elementsOf(t, v["coords"]), make([]float32, 18*18)
	for i := range bohr {
		bohr[i] *= basis.BohrPerAngstrom
	}
	narrow[1] = 0.1 // which is not symmetric
	v.With(values{
		"coords": array.Of(array.Float64, []int64{3, 3}, bohr), "length_unit": "Bohr", "gap": math.Inf(1),
		"fock_init": array.Of(array.Float32, []int64{18, 18}, narrow), "labels": array.Text([]int64{2}, func(int64) string { return "größe" }),
		"empty": array.Of(array.Int32, []int64{0, 2}, []int32{}),
	}).Save(t, mine+"/nested/deeper/d.npz")
	calctest.WriteFile(t, mine+"/own.json", []byte(ownBasis))
	return mine
}

func TestOwnCalculationsSurviveEveryKindOfCopy(t *testing.T) {
	t.Parallel()
	mine, dir := saveUnusual(t), t.TempDir()
	served := func(source string) snapshot {
		return snapshotOf(t, mount(t, "--with", "pyscf,extxyz", source))
	}
	want := served(mine)
	d := mount(t, mine) + "/p2/mine/nested/deeper/d"
	if got := loadFlat[float64](t, d, "coords.npy"); math.Abs(got[3]-0.96) > 1e-15 || scalarsOf(t, d)["length_unit"] != "angstrom" || loadFlat[float64](t, d, "fock_init.npy")[1] != float64(float32(0.1)) {
		t.Errorf("the coordinates are %v, with %v", got, scalarsOf(t, d))
	}

	if out := shardfs(t, "pack", "--to", dir+"/packed", mine).succeeded(t); !strings.Contains(out, "format 2") {
		t.Errorf("pack says %s", out)
	}
	shardfs(t, "verify", "--physics", dir+"/packed").succeeded(t)
	calctest.WriteFile(t, dir+"/mine.zip", zipOf(t, remotetest.ReadFiles(t, mine), zip.Deflate))
	for _, source := range []string{dir + "/packed", pack(t, dir+"/packed"), dir + "/mine.zip"} {
		served(source).mustEqual(t, want)
	}
	for _, format := range []string{"files", "npz"} {
		shardfs(t, "export", "--format", format, "--to", t.TempDir(), mine).failed(t, 1, "d.npz has an infinite scalar")
		got := served(exportP2(t, "--lenient", "--format", format, "--with", "pyscf", mine))
		const gap = "tables/p2/mine/nested/deeper/gap.npy" // scalars.json has no infinity
		got[gap] = want[gap]
		got.mustEqual(t, want)
	}
	server := remotetest.NewS3(t, remotetest.ReadFiles(t, filepath.Dir(mine)))
	wantSameFiles(t, "a server", newUser(t, server).export("--lenient", server.URL+"/mine"), newUser(t, server).export("--lenient", mine))
}

func TestTheSecondPackFormatStillOpens(t *testing.T) {
	t.Parallel()
	shardfs(t, "verify", "--physics", sample("packed2")).succeeded(t)
	got, want := mount(t, sample("packed2")), mount(t, saveUnusual(t))
	if !slices.Equal(slices.Sorted(maps.Keys(snapshotOf(t, got))), slices.Sorted(maps.Keys(snapshotOf(t, want)))) {
		t.Error("it has other files")
	}
	const d = "/p2/mine/nested/deeper/d"
	for _, file := range []string{"scalars.json", "atomic_numbers.npy", "fock_init.npy", "labels.npy", "empty.npy", "own.json"} {
		if !bytes.Equal(contentOf(t, got+d+"/"+file), contentOf(t, want+d+"/"+file)) {
			t.Errorf("%s differs", file)
		}
	}
}

func TestAnExportShowsTheFilesThatItWasMadeWith(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, {"--with", "density,e3nn,molden,extxyz"}, {"--only", "fock_?.npy,scalars.json"}} {
		args := slices.Concat(flags, []string{"--where", "true", sample("store")})
		want := snapshotOf(t, mount(t, args...)+"/p2")
		for _, format := range []string{"files", "npz"} {
			exported := exportP2(t, append(args, "--format", format)...)
			snapshotOf(t, mount(t, exported)+"/p2").mustEqual(t, want)
			if got := shardfs(t, "select", exported+"/p2/radicals").succeeded(t); !strings.HasPrefix(got, "p2/radicals/H2O_1_2\n") {
				t.Errorf("a dataset of an export has %s", got)
			}
		}
	}
}

func TestAPredictionStandsBesideTheTruth(t *testing.T) {
	t.Parallel()
	const name = "/radicals/OH_0_2"
	exported := exportP2(t, "--dataset", "radicals", sample("store"))
	edit(t, exported+"/p2"+name+"/fock_b.npy", flipping(-8)) // one element, which only reading all of them finds
	want := contentOf(t, exported+"/p2"+name+"/fock_b.npy")
	packed := pack(t, exported)
	if manifest := string(contentOf(t, packed+"/p2/shardfs-pack.json")); !strings.Contains(manifest, `"format": 2`) {
		t.Errorf("an earlier release would take %s", manifest)
	}
	shardfs(t, "select", sample("store"), packed).failed(t, 1, "overlap", "NAME/=PATH")
	point := mount(t, "truth/="+sample("store"), "model/="+exported, "packed/="+packed)
	for source, isEdited := range map[string]bool{"truth": false, "model": true, "packed": true} {
		if bytes.Equal(contentOf(t, point+"/p2/"+source+name+"/fock_b.npy"), want) != isEdited {
			t.Errorf("%s has the wrong matrix", source)
		}
	}
	shardfs(t, "info", "x/="+sample("acts")).failed(t, 2, "NAME=PATH")
}

func TestSlipsAreRefusedWithWhatWouldFit(t *testing.T) {
	t.Parallel()
	sound, mine := inSVP(t, basis.PySCF), t.TempDir()+"/mine"
	bohr := elementsOf(t, sound["coords"])
	for i := range bohr {
		bohr[i] *= basis.BohrPerAngstrom
	}
	overlapIn := func(order basis.Order) npy.Array {
		overlap := elementsOf(t, inSVP(t, order)["fock_a"])
		for i := range overlap {
			overlap[i] /= -8
		}
		return calctest.Matrix(overlap)
	}
	calctest.WriteFile(t, mine+"/bad.json", []byte(`{"basis": "sto-3g"}`))
	for words, changes := range map[string]values{
		"in pyscf's order":         {"order": "e3nn"},
		"It would fit def2-svp":    {"basis": "def2-tzvp"},
		"Put 6-31g.json":           {"basis": "6-31g"},
		"bad.json: want":           {"basis": "bad"},
		"does not name its basis":  {"basis": nil},
		`its order is "gaussian"`:  {"order": "gaussian"},
		"only if they are in bohr": {"coords": array.Of(array.Float64, []int64{3, 3}, bohr)},
		"overlap in e3nn's order":  {"overlap": overlapIn(basis.E3NN)},
		"fock_init.npy, in e3nn's": {"fock_init": inSVP(t, basis.E3NN)["fock_a"]},
		"an overlap that fits its coordinates only if they are in bohr": {"fock_a": nil, "overlap": overlapIn(basis.PySCF), "coords": array.Of(array.Float64, []int64{3, 3}, bohr)},
		"an overlap that differs by":                                    {"fock_a": nil, "overlap": overlapIn(basis.PySCF), "coords": array.Of(array.Float64, []int64{3, 3}, []float64{0, 0, 0, 0, 1, 0, 0, 0, 2})},
		"To save a prediction":                                          {"orca/fock_a": sound["fock_a"]},
	} {
		sound.With(changes).Save(t, mine+"/a.npz")
		matrix := "fock_a.npy"
		if sound.With(changes)["fock_a"] == nil {
			matrix = "overlap.npy"
		}
		shardfs(t, "cat", "--with", "orca", mine, "p2/mine/a/orca/"+matrix).failed(t, 1, "a.npz", words)
		shardfs(t, "cat", "--with", "orca", mine, "p2/mine/a/"+matrix).succeeded(t)
	}
	sound.With(values{"fock_a": calctest.Matrix(make([]float64, 37*37))}).Save(t, mine+"/a.npz") // which fits nothing
	shardfs(t, "cat", "--with", "orca", mine, "p2/mine/a/orca/fock_a.npy").succeeded(t)
}

// oneValue returns a .npy file without axes.
func oneValue(descr, data string) []byte {
	header := "{'descr': '" + descr + "', 'fortran_order': False, 'shape': (), }\n"
	return slices.Concat([]byte("\x93NUMPY\x01\x00"), []byte{byte(len(header)), 0}, []byte(header+data))
}

func TestAnUnsupportedArrayFailsAlone(t *testing.T) {
	t.Parallel()
	for words, content := range map[string][]byte{
		"pickle": oneValue("|O", ""), "<f16": oneValue("<f16", strings.Repeat("0", 16)), "V2": oneValue("|V2", "00"),
		"UTF-8": oneValue("|S2", "a\xff"), "Unicode": oneValue("<U1", "\x80\xdc\x00\x00"),
	} {
		sound, mine := inSVP(t, basis.PySCF), t.TempDir()+"/mine"
		sound.With(values{"note": "x"}).Save(t, mine+"/a.npz")
		sound.With(values{"note.npy": content}).Save(t, mine+"/b.npz")
		if _, err := os.Stat(mount(t, "--with", "e3nn", mine) + "/p2/mine/b/e3nn/fock_a.npy"); err != nil {
			t.Error(err)
		}
		if listed := shardfs(t, "ls", mine, "p2/mine/b"); !strings.Contains(listed.stdout, "note.npy") {
			t.Errorf("the listing is %v", listed)
		}
		shardfs(t, "select", "--where", "nbas > 0", mine).succeeded(t)
		shardfs(t, "cat", mine, "p2/mine/b/note.npy").failed(t, 1, "b.npz", words)
		shardfs(t, "verify", mine).failed(t, 1)
		for _, args := range [][]string{{"select", "--where", `note != "x"`}, {"export", "--to", t.TempDir()}, {"pack", "--to", t.TempDir()}} {
			shardfs(t, append(args, mine)...).failed(t, 1, "b.npz", words)
		}
	}
}

func TestABadCalculationIsNamedAndCanBeExcluded(t *testing.T) {
	t.Parallel()
	sound, mine, ids := inSVP(t, basis.PySCF), t.TempDir()+"/mine", t.TempDir()+"/ids"
	sound.Save(t, mine+"/a.npz")
	calctest.WriteFile(t, ids, []byte("b\n"))
	many := values{}
	for i := range 4096 {
		many[strings.Repeat("x", i%64)+string(rune('A'+i/64+256))] = true
	}
	cut := sound.NPZ(t, zip.Store)
	for words, content := range map[string][]byte{
		"pickle":                            sound.With(values{"charge.npy": oneValue("|O", "")}).NPZ(t, zip.Store),
		"needs fock_b.npy":                  sound.With(values{"fock_b.npy": oneValue("<f16", "")}).NPZ(t, zip.Store),
		"no valid UTF-8":                    sound.With(values{"scalars.json": []byte("{\"by\": \"\xe9\"}")}).NPZ(t, zip.Store),
		"has no coords":                     sound.With(values{"coords": nil}).NPZ(t, zip.Store),
		"three numbers for each of 3 atoms": sound.With(values{"forces": calctest.Matrix(make([]float64, 4))}).NPZ(t, zip.Store),
		"37 basis functions in fock_a.npy":  sound.With(values{"fock_b": calctest.Matrix(make([]float64, 4))}).NPZ(t, zip.Store),
		"a square matrix":                   sound.With(values{"fock_a": array.Of(array.Float64, []int64{2}, []float64{1, 2})}).NPZ(t, zip.Store),
		"has nbas = 5":                      sound.With(values{"nbas": int64(5)}).NPZ(t, zip.Store),
		"is no atomic number":               sound.With(values{"atomic_numbers": array.Of(array.Float64, []int64{3}, []float64{8, 1, 0.5})}).NPZ(t, zip.Store),
		`length_unit = "nm"`:                sound.With(values{"length_unit": "nm"}).NPZ(t, zip.Store),
		"limit of 4096 files":               sound.With(many).NPZ(t, zip.Store),
		"zip":                               cut[:len(cut)/2],
	} {
		calctest.WriteFile(t, mine+"/b.npz", content)
		shardfs(t, "select", "--where", "nbas > 0", mine).failed(t, 1, "b.npz", words)
		shardfs(t, "pack", "--to", t.TempDir(), mine).failed(t, 1, "b.npz", words)
		if got := shardfs(t, "select", "--exclude-ids", ids, "--where", "nbas > 0", mine).succeeded(t); got != "p2/mine/a\n" {
			t.Errorf("without the one that has %q, the selection is %q", words, got)
		}
	}
}

func TestAnExportThatIsNotWholeIsNoSource(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	export(t, dir+"/outer/half", sample("store"), "--dataset", "closed_shell", "--part", "0/2")
	noError(t, os.Mkdir(dir+"/linked", 0o755))
	noError(t, os.Symlink(dir+"/outer/half/p2", dir+"/linked/p2"))
	for _, source := range []string{"outer", "outer/half", "outer/half/p2/closed_shell", "linked"} {
		shardfs(t, "select", dir+"/"+source).failed(t, 1, "part 1/2")
	}

	exported := exportP2(t, sample("store"))
	forces := exported + "/p2/radicals/OH_0_2/forces.npy"
	info, err := os.Stat(forces)
	noError(t, err)
	edit(t, forces, flipping(-1))
	noError(t, os.Chtimes(forces, info.ModTime(), info.ModTime()))
	shardfs(t, "pack", "--to", t.TempDir(), exported).failed(t, 1, forces, "checksum")
	noError(t, os.Remove(forces))
	shardfs(t, "ls", exported, "p2/radicals/OH_0_2").failed(t, 1, "lacks p2/radicals/OH_0_2/forces.npy")
	noError(t, os.RemoveAll(filepath.Join(exported, record.Folder)))
	noError(t, os.Remove(exported+"/p2/radicals/OH_0_2/scalars.json"))
	shardfs(t, "select", exported).failed(t, 1, "OH_0_2", "no scalars.json")
}

func TestLooseCalculationsCountOnlyWhereNothingElseIsFound(t *testing.T) {
	t.Parallel()
	top := filepath.Dir(copySample(t, "store"))
	inSVP(t, basis.PySCF).Save(t, top+"/notes/try.npz")
	if got, want := shardfs(t, "select", top).succeeded(t), shardfs(t, "select", sample("store")).succeeded(t); got != want {
		t.Errorf("got %s", got)
	}
	if got := shardfs(t, "select", top+"/notes/try.npz").succeeded(t); got != "p2/try/try\n" {
		t.Errorf("one file is %s", got)
	}
	values{"weights": 1.0}.Save(t, top+"/other/model.npz")
	shardfs(t, "ls", top+"/other").failed(t, 1, "is no known source")
}

func TestNoFolderOrStrayFileHidesCalculations(t *testing.T) {
	t.Parallel()
	for want, names := range map[string][]string{
		"p2/mine/p1\np2/mine/p2\n":       {"p1", "p2"},
		"p2/radicals/c\n":                {"p2/radicals/c.npz"},
		"p2/mine/run/b\np2/mine/run/c\n": {"run/b.npz", "run/c.npz", "run/scalars.json"},
		"p2/mine/b\n":                    {"b.npz", "scalars.json"},
	} {
		mine := t.TempDir() + "/mine"
		for _, name := range names {
			if filepath.Ext(name) == ".json" {
				calctest.WriteFile(t, mine+"/"+name, []byte(`{"learning_rate": 0.1}`))
			} else {
				inSVP(t, basis.PySCF).Save(t, mine+"/"+name)
			}
		}
		if got := shardfs(t, "select", mine).succeeded(t); got != want {
			t.Errorf("%v are served as %q", names, got)
		}
	}
}

func TestAUsersScalarsAreNeitherLostNorMisread(t *testing.T) {
	t.Parallel()
	sound, mine := inSVP(t, basis.PySCF), t.TempDir()+"/mine"
	sound.With(values{"dataset": "train", "calc_id": "QM9-17", "formula": "SOH", "charge": array.Of(array.Int64, []int64{1}, []int64{1})}).Save(t, mine+"/a.npz")
	sound.Save(t, mine+"/b.npz")
	const want = "calc_id,saved_calc_id,saved_dataset,formula,charge\na,QM9-17,train,HOS,1\nb,,,HOS,\n"
	if got := shardfs(t, "select", "--columns", "calc_id,saved_calc_id,saved_dataset,formula,charge", mine).succeeded(t); got != want {
		t.Errorf("the table is\n%s", got)
	}
	packed := t.TempDir()
	shardfs(t, "pack", "--to", packed, mine).succeeded(t)
	if got := scalarsOf(t, mount(t, packed)+"/p2/mine/a"); got["formula"] != "SOH" || got["saved_dataset"] != "train" {
		t.Errorf("the packed scalars are %v", got)
	}
	sound.With(values{"C_occ_a": array.Of(array.Float64, []int64{37, 2}, make([]float64, 74))}).Save(t, mine+"/b.npz")
	shardfs(t, "cat", "--with", "pyscf", mine, "p2/mine/b/pyscf/mol.json").failed(t, 1, "b.npz", "2 orbitals", "13 alpha electrons")
	sound.With(values{"atomic_numbers": array.Of(array.Int16, []int64{3}, []int16{300, 1, 1})}).Save(t, mine+"/b.npz")
	shardfs(t, "select", "--columns", "formula", mine).failed(t, 1, "b.npz", "is no atomic number")
}

func TestTheSavedIndexFollowsABasisFile(t *testing.T) {
	t.Parallel()
	mine := t.TempDir() + "/mine"
	inSVP(t, basis.PySCF).With(values{"basis": "own"}).Save(t, mine+"/nested/a.npz")
	seen := make(map[string]bool)
	for _, content := range []string{"", ownBasis, ownBasis + strings.Repeat(" ", 1<<20)} {
		if content != "" {
			calctest.WriteFile(t, mine+"/own.json", []byte(content))
		}
		size := shardfs(t, "export", "--dry-run", mine).succeeded(t)
		if seen[size] {
			t.Errorf("with a basis file of %d bytes, the export is still %s", len(content), size)
		}
		seen[size] = true
	}
}

func TestADensityAloneShowsItsOrder(t *testing.T) {
	t.Parallel()
	top, mine := mount(t, "--with", "density,pyscf", sample("store"))+"/p2/", t.TempDir()+"/mine"
	for _, name := range []string{"closed_shell/H2O_0_1", "radicals/OH_0_2"} { // of both spins, and of one
		density, coords := loadFlat[float64](t, top+name, "pyscf/density_a.npy"), loadFlat[float64](t, top+name, "coords.npy")
		sound := values{"basis": "omol25", "order": "pyscf", "density_a": calctest.Matrix(density)}
		for _, file := range []string{"atomic_numbers.npy", "coords.npy"} {
			sound[file] = contentOf(t, top+name+"/"+file)
		}
		read := func(changes values) result {
			sound.With(changes).Save(t, mine+"/a.npz")
			return shardfs(t, "cat", "--with", "e3nn", mine, "p2/mine/a/e3nn/density_a.npy")
		}
		read(nil).succeeded(t)
		read(values{"order": "orca"}).failed(t, 1, "density_a.npy, in pyscf's order")
		read(values{"order": "e3nn"}).failed(t, 1, "density_a.npy, in pyscf's order")
		floats.Scale(basis.BohrPerAngstrom, coords)
		read(values{"coords.npy": nil, "coords": array.Of(array.Float64, []int64{int64(len(coords) / 3), 3}, coords)}).failed(t, 1, "in bohr")
		read(values{"density_a": calctest.Matrix(make([]float64, len(density)))}).succeeded(t) // which fits nothing
	}
}

func TestAGeometryOfTheUserIsNoPrediction(t *testing.T) {
	t.Parallel()
	mine := t.TempDir() + "/mine"
	inSVP(t, basis.PySCF).With(values{"geometry.xyz": []byte("1\nmine\nH 0 0 0\n")}).Save(t, mine+"/a")
	shardfs(t, "cat", mine, "p2/mine/a/geometry.xyz").failed(t, 1, "a/geometry.xyz", "another name")
}

func TestNoConditionChoosesByValuesThatCouldNotBeRead(t *testing.T) {
	t.Parallel()
	mine := t.TempDir() + "/mine"
	inSVP(t, basis.PySCF).Save(t, mine+"/a.npz")
	calctest.WriteFile(t, mine+"/b.npz", []byte("PK\x03\x04"))
	for where, want := range map[string]string{
		`"Fe" not in elements`: "p2/mine/a\n",
		`formula != "CH4"`:     "p2/mine/a\n",
		`not (nbas > 500)`:     "p2/mine/a\n",
		`calc_id == "b"`:       "p2/mine/b\n",
	} {
		if r := shardfs(t, "select", "--lenient", "--where", where, mine); r.stdout != want || r.status != 1 {
			t.Errorf("%s gives %+v", where, r)
		}
	}
}
