package qh9

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/calc/onefile"
	"github.com/shardfs/shardfs/internal/format/sqlite"
	"github.com/shardfs/shardfs/internal/format/sqlite/sqlitetest"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/source/survey"
)

const (
	stableTable  = "CREATE TABLE data (id INTEGER NOT NULL PRIMARY KEY, N INTEGER, Z BLOB, pos BLOB, Ham BLOB)"
	dynamicTable = "CREATE TABLE data (id INTEGER NOT NULL, geo_id INTEGER NOT NULL, N INTEGER, Z BLOB, pos BLOB, ekin FLOAT, epot FLOAT, etot FLOAT, time FLOAT, Ham BLOB, converged INT)"
)

func open(into *calc.Store, top *survey.Folder) (map[string]calc.Folder, error) {
	at := top.Join("qh9.db")
	db, err := sqlite.Open(at)
	if err != nil {
		return nil, err
	}
	folder, err := Open(&onefile.File{Store: into, At: at, Info: db.File.Info()}, db, "qh9")
	return map[string]calc.Folder{"p2": folder}, err
}

func TestConformance(t *testing.T) {
	for name, table := range map[string]string{"Stable": stableTable, "without a key": strings.Replace(stableTable, "PRIMARY KEY", "", 1), "Dynamic": dynamicTable} {
		t.Run(name, func(t *testing.T) {
			calctest.ConformanceOf(t, open, func(t *testing.T, dir string, seed uint64) (samples []calctest.Sample) {
				_ = os.RemoveAll(dir)
				calctest.WriteFile(t, dir+"/qh9.db", nil)
				sqlitetest.Exec(t, dir+"/qh9.db", table)
				rng := rand.New(rand.NewPCG(seed, 0))
				for i, m := range []struct {
					formula string
					numbers []int16
					nbas    int
				}{{"H2O", []int16{8, 1, 1}, 24}, {"H2", []int16{1, 1}, 10}, {"CF4", []int16{6, 9, 9, 9, 9}, 70}} {
					atoms, id := int64(len(m.numbers)), int64(3+1000*i)
					coords, fock := calctest.Random(rng, 3*len(m.numbers)), calctest.Random(rng, m.nbas*m.nbas)
					row := []any{id, atoms, array.Bytes(array.Convert[int32](array.Bytes(m.numbers), array.Int16)), array.Bytes(coords), array.Bytes(fock)}
					s := calctest.Sample{ID: fmt.Sprint(id), Formula: m.formula, Values: calctest.Values{
						"atomic_numbers": array.Of(array.Int16, []int64{atoms}, m.numbers), "fock_a": calctest.Matrix(fock), "charge": int64(0),
					}}
					if table == dynamicTable {
						row[0] = array.Bytes([]int64{id})
						sqlitetest.Exec(t, dir+"/qh9.db", "INSERT INTO data (id, N, Z, pos, Ham, geo_id, epot) VALUES (?, ?, ?, ?, ?, 5, -76.5)", row)
						s.ID, s.Values["e_total"], coords = s.ID+"_5", -76.5, calctest.InAngstrom(coords)
					} else {
						sqlitetest.Exec(t, dir+"/qh9.db", "INSERT INTO data VALUES (?, ?, ?, ?, ?)", row)
					}
					s.Values["coords"] = array.Of(array.Float64, []int64{atoms, 3}, coords)
					samples = append(samples, s)
				}
				return samples
			})
		})
	}
}

// splitOf returns the first letters of a split in a table of hydrogen atoms.
func splitOf(t *testing.T, table, insert, column string) string {
	dir := t.TempDir()
	sqlitetest.Exec(t, dir+"/qh9.db", table+";"+insert)
	listing, err := calctest.Store(t, open, sourcetest.Open(t, dir, 16<<20), sourcetest.NewLog().Log, calc.Options{}).Tier("p2").Listing()
	if err != nil {
		t.Fatal(err)
	}
	var letters strings.Builder
	for _, run := range listing.Runs(0, listing.Len()) {
		values, err := run.Values(&calc.Column{Name: column, Kind: calc.Text})
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range values.Texts {
			letters.WriteString(map[string]string{"train": ".", "val": "v", "test": "t", "": "-"}[name])
		}
	}
	return letters.String()
}

// The letters are those of NumPy's and Python's own shuffles.
func TestSplitsCountRowsAsTheLoaderDoes(t *testing.T) {
	const upTo = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %d) "
	const hydrogen = "1, x'01000000', zeroblob(24), zeroblob(200)"
	withGaps := fmt.Sprintf(upTo, 2100) + "INSERT INTO data SELECT i * i, " + hydrogen + " FROM n"
	if got := splitOf(t, stableTable, withGaps, "split_random"); got[:30]+" "+got[2070:] != ".....tv......v..t........v.... ....t.t.vt...t..........v....v" {
		t.Errorf("split_random is %s … %s", got[:30], got[2070:])
	}
	steps := fmt.Sprintf(upTo, 1003) + "INSERT INTO data (id, geo_id, N, Z, pos, Ham) SELECT 90 - i / 100, i % 100, " + hydrogen + " FROM n"
	if got := splitOf(t, dynamicTable, steps, "split_geometry"); got[960:] != "..v.t.v..v.vt............v...tvtt....t..---" {
		t.Errorf("split_geometry ends with %s", got[960:])
	}
	var want strings.Builder
	for _, letter := range "t...v....." {
		want.WriteString(strings.Repeat(string(letter), geometries))
	}
	if got := splitOf(t, dynamicTable, steps, "split_mol"); got != want.String()+"---" {
		t.Errorf("split_mol is %s", got)
	}
	for atoms, want := range map[int64]string{20: "train", 21: "val", 22: "val", 23: "test"} {
		if got := splitBySize(atoms); got != want {
			t.Errorf("%d atoms are in %s", atoms, got)
		}
	}
}
