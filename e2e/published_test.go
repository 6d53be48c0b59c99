package e2e

import (
	"archive/zip"
	"bytes"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/format/sqlite/sqlitetest"
	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

func TestAPublishedDatasetIsTheSameFromEverywhere(t *testing.T) {
	for _, name := range []string{"qh9.db", "qh9_dynamic.db", "nabla.db", "omol_csh.h5"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file, dir := copySample(t, "published/"+name), t.TempDir()
			stem, content := strings.TrimSuffix(name, filepath.Ext(name)), remotetest.Files{name: contentOf(t, file)}
			server := remotetest.NewWeb(t, content)
			served := func(source string) remotetest.Files {
				return newUser(t, server).export("--where", "nbas > 0", "--with", "e3nn", "--only", "scalars.json,*.npy,e3nn/fock_a.npy", source)
			}
			want := served(file)
			calctest.WriteFile(t, dir+"/"+stem+".zip", zipOf(t, content, zip.Deflate))
			packed := pack(t, file)
			for _, source := range []string{dir + "/" + stem + ".zip", server.URL + "/" + name, packed} {
				wantSameFiles(t, source, served(source), want)
			}
			for _, source := range []string{file, packed} {
				if out := shardfs(t, "verify", "--physics", source).succeeded(t); !strings.Contains(out, " 0 unchecked") {
					t.Errorf("verify says %s", out)
				}
			}
			if beside, err := os.ReadDir(filepath.Dir(file)); len(beside) != 1 || !bytes.Equal(contentOf(t, file), content[name]) {
				t.Errorf("the source has changed, or has %v beside it (%v)", beside, err)
			}
		})
	}
}

func TestThePublishedScalarsAndArrays(t *testing.T) {
	t.Parallel()
	point := mount(t, sample("published/qh9_dynamic.db"), sample("published/nabla.db"), sample("published/omol_csh.h5"), sample("store"))
	for calculation, want := range map[string]map[string]any{
		"qh9_dynamic/4711_3":    {"calc_id": "4711_3", "geo_id": 3.0, "time": 150.0, "method": "b3lyp5", "order": "pyscf", "split_mol": "test", "nbas": 10.0},
		"nabla/12_0":            {"moses_id": 12.0, "conformer_id": 0.0, "basis": "def2-svp", "order": "orca", "dataset": "nabla"},
		"omol_csh/omol/OH_-1_1": {"rel_path": "omol/electrolytes/step0/OH_-1_1", "dataset": "omol_csh/omol", "charge": -1.0, "basis": "omol25"},
	} {
		got := scalarsOf(t, point+"/p2/"+calculation)
		for key, value := range want {
			if got[key] != value {
				t.Errorf("%s has %s = %v, want %v", calculation, key, got[key], value)
			}
		}
	}
	if !bytes.Equal(contentOf(t, point+"/p2/omol_csh/ani2x/NH3_0_1/fock_a.npy"), contentOf(t, point+"/p2/closed_shell/NH3_0_1/fock_a.npy")) {
		t.Error("a matrix of OMol_CSH is not that of the store")
	}
	contentOf(t, point+"/arrays/omol_csh/ani2x/NH3_0_1/fock.npy")
	if _, err := os.Stat(point + "/p2/nabla/12_0/forces.npy"); !os.IsNotExist(err) {
		t.Errorf("forces that are NULL: %v", err)
	}
}

func TestOneMatrixOfQH9TakesNoScan(t *testing.T) {
	t.Parallel()
	file := copySample(t, "published/qh9.db")
	sqlitetest.Exec(t, file, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 12) INSERT INTO data SELECT 50 * i + id, N, Z, pos, Ham FROM n, data ORDER BY 1")
	server := remotetest.NewWeb(t, remotetest.Files{"qh9.db": contentOf(t, file)})
	var sent atomic.Int64
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(countingWriter{w, &sent}, r)
	})
	dataset := newUser(t, server).mount("--with", "e3nn", server.URL+"/qh9.db") + "/p2/qh9"
	_, inGap := os.Stat(dataset + "/545")
	before := holdOpen(t, dataset+"/503")
	if got := loadFlat[float64](t, dataset, "503/e3nn/fock_a.npy"); len(got) != 34*34 || !os.IsNotExist(inGap) || sent.Load() > 512<<10 {
		t.Errorf("got %d elements for %d bytes, and %v for a missing id", len(got), sent.Load(), inGap)
	}
	// The listing has only the ids that there are, and the folder that was found is one of it.
	listed, err := os.ReadDir(dataset)
	if _, stale := before.Readdirnames(0); len(listed) != 13*40 || err != nil || stale != nil {
		t.Errorf("%d are listed: %v, %v", len(listed), err, stale)
	}
}

func TestABadRowOfADatabaseIsNamed(t *testing.T) {
	t.Parallel()
	file := copySample(t, "published/qh9.db")
	reordered := contentOf(t, mount(t, "--with", "e3nn", file)+"/p2/qh9/5/e3nn/fock_a.npy")[128:]
	file = copySample(t, "published/qh9.db")
	sqlitetest.Exec(t, file, "UPDATE data SET Ham = ? WHERE id = 5", []any{reordered})
	sqlitetest.Exec(t, file, `UPDATE data SET Ham = substr(Ham, 9) WHERE id = 0; UPDATE data SET N = 7 WHERE id = 1;
		UPDATE data SET pos = 'none' WHERE id = 2; UPDATE data SET Z = zeroblob(20) WHERE id = 3; UPDATE data SET Ham = NULL WHERE id = 4`)
	for id, cause := range map[string]string{
		"0": "a blob of 4600 bytes in Ham", "1": "N = 7", "2": "text in pos", "3": "atomic number 0", "4": "NULL in Ham", "5": "in e3nn's order",
	} {
		shardfs(t, "cat", "--with", "e3nn", file, "p2/qh9/"+id+"/e3nn/fock_a.npy").failed(t, 1, file, "calculation "+id, cause)
	}
	shardfs(t, "cat", file, "p2/qh9/6/fock_a.npy").succeeded(t)
	shardfs(t, "select", "--where", "nbas > 0", file).failed(t, 1, "calculation 0")

	file = copySample(t, "published/qh9.db")
	sqlitetest.Exec(t, file, `UPDATE data SET Ham = CAST(substr(Ham, 1, 4000) || zeroblob(608) AS BLOB) WHERE id = 0;
		UPDATE data SET Ham = CAST(substr(Ham, 1, 4000) || x'000000000000f87f' || substr(Ham, 4009) AS BLOB) WHERE id = 4`)
	if r := shardfs(t, "verify", "--physics", file); r.status != 1 || !strings.Contains(r.stdout, "0 has 0 as element (21, 21)") || !strings.Contains(r.stdout, "4 has NaN") {
		t.Errorf("verify of a hole and a NaN: %+v", r)
	}

	file = copySample(t, "published/nabla.db")
	sqlitetest.Exec(t, file, "UPDATE data SET S = CAST(substr(S, 1, 1200) || x'0000003f' || substr(S, 1205) AS BLOB) WHERE id = 1")
	if r := shardfs(t, "verify", "--physics", file); r.status != 1 || !strings.Contains(r.stdout, "calculation 7_1 has an overlap that differs") {
		t.Errorf("verify of one wrong element of an overlap: %+v", r)
	}
}

func TestCalculationsWithOneIDKeepTheirOwnScalars(t *testing.T) {
	t.Parallel()
	file, u := copySample(t, "published/nabla.db"), newUser(t, &remotetest.Server{})
	sqlitetest.Exec(t, file, "UPDATE dataset_ids SET MOSES_ID = 7, CONFORMER_ID = 0")
	for range 2 { // the second time from the saved index
		if got := u.shardfs("select", "--where", `formula == "H2S"`, file).succeeded(t); got != "p2/nabla/7_0~0.2\n" {
			t.Errorf("got %q", got)
		}
	}
}

func TestEveryGroupOfOMolCSHIsFoundOnce(t *testing.T) {
	t.Parallel()
	want := "top _.hidden/e a/x a/inner a/unwritten_0_1 alias/x alias/inner alias/unwritten_0_1 b/half b/y"
	got := shardfs(t, "select", sample("published/odd_groups.h5")).succeeded(t)
	got = strings.Join(strings.Fields(strings.ReplaceAll(got, "p2/odd_groups/", "")), " ")
	if !slices.Equal(slices.Sorted(strings.FieldsSeq(got)), slices.Sorted(strings.FieldsSeq(want))) {
		t.Errorf("got %s", got)
	}
}

func TestADatabaseInAFolderCountsOnlyWhereNothingElseIsFound(t *testing.T) {
	t.Parallel()
	dir, qh9 := t.TempDir(), contentOf(t, sample("published/qh9.db"))
	tops := func() string { return strings.Join(strings.Fields(shardfs(t, "ls", dir, "p2").succeeded(t)), " ") }
	sqlitetest.Exec(t, dir+"/runs.db", "CREATE TABLE systems (numbers, positions)")
	shardfs(t, "ls", dir+"/runs.db", "/").failed(t, 1, "SQLite", "ASE")
	calctest.WriteFile(t, dir+"/raw/QH9Stable.db", qh9)
	calctest.WriteFile(t, dir+"/raw/QH9Stable.zip", zipOf(t, remotetest.Files{"QH9Stable.db": qh9}, zip.Store))
	if got := tops(); got != "QH9Stable" {
		t.Errorf("a download has %s", got)
	}
	calctest.WriteFile(t, dir+"/next.db", make([]byte, 4096))
	shardfs(t, "ls", dir, "/").failed(t, 1, "next.db", "has not finished")
	noError(t, os.Remove(dir+"/next.db"))
	inSVP(t, basis.PySCF).Save(t, dir+"/predicted/0.npz")
	shardfs(t, "ls", dir, "/").failed(t, 1, "several sources", "QH9Stable.db")
	noError(t, os.CopyFS(dir+"/packed", os.DirFS(sample("store"))))
	if got := tops(); got != "closed_shell radicals" {
		t.Errorf("beside a store there are %s", got)
	}
	if got := shardfs(t, "ls", filepath.Dir(copySample(t, "published/omol_csh.h5")), "/").succeeded(t); got != "arrays\n" {
		t.Errorf("a folder of HDF5 files has %q", got)
	}
}

func TestPackRoundsOnlyFockMatricesAndOnlyOnRequest(t *testing.T) {
	t.Parallel()
	file, dir := sample("published/nabla.db"), t.TempDir()
	shardfs(t, "pack", "--round-fock", "--to", dir, file).succeeded(t)
	shardfs(t, "pack", "--to", dir, file).failed(t, 1, dir)
	exact, rounded := mount(t, file)+"/p2/nabla/7_0", mount(t, dir)+"/p2/nabla/7_0"
	isRounded := func(exact, got float64) bool { return got == math.RoundToEven(exact*1e6)*1e-6 }
	if !slices.EqualFunc(loadFlat[float64](t, exact, "fock_a.npy"), loadFlat[float64](t, rounded, "fock_a.npy"), isRounded) {
		t.Error("the Fock matrix is not rounded")
	}
	if !bytes.Equal(contentOf(t, exact+"/overlap.npy"), contentOf(t, rounded+"/overlap.npy")) {
		t.Error("the overlap has changed")
	}
}

func TestAJournalBesideADatabaseOnAServerIsSeen(t *testing.T) {
	t.Parallel()
	db := contentOf(t, sample("published/qh9.db"))
	files := remotetest.Files{"whole.db": db, "a.db": db, "a.db-wal": []byte("frames"), "b.db": db, "b.db-journal": []byte("pages")}
	web := remotetest.NewWeb(t, files)
	for _, server := range []*remotetest.Server{web, remotetest.NewS3(t, files), remotetest.NewHub(t, files).Server} {
		u := newUser(t, server)
		u.shardfs("ls", server.URL+"/whole.db").succeeded(t)
		u.shardfs("ls", server.URL+"/a.db").failed(t, 1, "may be incomplete", "a.db-wal")
		u.shardfs("ls", server.URL+"/b.db").failed(t, 1, "may be incomplete", "b.db-journal")
	}
	// A signed URL is valid for one file only.
	web.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, ".db") {
			next.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	newUser(t, web).shardfs("ls", web.URL+"/whole.db").succeeded(t)
}
