package sqlite

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/format/sqlite/sqlitetest"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/npy"
)

var byteType = npy.DType{Kind: npy.Uint, Size: 1}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func readBlob(s *Selection, key int64, column string, size int) ([]byte, error) {
	row, err := s.Get(key)
	if err != nil {
		return nil, err
	}
	a := row.Array(column, byteType, int64(size))
	if row.Err != nil {
		return nil, row.Err
	}
	return array.Slice[byte](a, 0, int64(size))
}

func TestABlobIsReadInRuns(t *testing.T) {
	const size = 600_000
	for _, c := range []struct {
		before   string
		maxReads int64
	}{
		{"PRAGMA page_size = 4096", 4},
		{"PRAGMA page_size = 512", 4},
		{"PRAGMA page_size = 65536; PRAGMA journal_mode = WAL", 4},
		{"PRAGMA auto_vacuum = FULL", 12},
		// Every other page is free, so the chain jumps at each.
		{"CREATE TABLE holes (b); WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 700) INSERT INTO holes SELECT zeroblob(4000) FROM n; DELETE FROM holes WHERE rowid % 2", 2 * size / 4000},
	} {
		path := t.TempDir() + "/a.db"
		sqlitetest.Exec(t, path, c.before+"; CREATE TABLE data (first, second)")
		sqlitetest.Exec(t, path, "INSERT INTO data VALUES (?, ?)", []any{noise(size + 1), noise(size)})
		at, backend := sourcetest.OpenFaulty(t, path, 64<<20)
		db, err := Open(at)
		must(t, err)
		before := at.Source().Counts().Reads
		got, err := readBlob(db.Tables["data"].Select(nil, []string{"first", "second"}), 1, "second", size)
		if reads := at.Source().Counts().Reads - before; !slices.Equal(got, noise(size)) || reads > c.maxReads {
			t.Errorf("%.30s: %d reads, %v", c.before, reads, err)
		}
		backend.CloseIdle()
	}
}

func TestRetiredBlobsShareTheirBuffers(t *testing.T) {
	const size, rows = 200_000, 40
	path := t.TempDir() + "/a.db"
	sqlitetest.Exec(t, path, "CREATE TABLE data (matrix)")
	sqlitetest.Exec(t, path, "INSERT INTO data VALUES (?)", slices.Repeat([][]any{{noise(size)}}, rows)...)
	at, _ := sourcetest.OpenFaulty(t, path, 64<<20)
	db, err := Open(at)
	must(t, err)
	selection := db.Tables["data"].Select(nil, []string{"matrix"})
	for key := range int64(rows) {
		row, err := selection.Get(key + 1)
		must(t, err)
		blob := row.Array("matrix", byteType, size)
		got, err := array.Slice[byte](blob, 0, size)
		must(t, err)
		if !slices.Equal(got, noise(size)) {
			t.Fatalf("row %d is wrong", key)
		}
		blob.Retire()
	}
	if used := at.Cache().Stats().Used; used > 5*size {
		t.Errorf("the cache holds %d bytes", used)
	}
}

func TestEachVisitsEveryKeyOnce(t *testing.T) {
	path := t.TempDir() + "/a.db"
	want := []int64{math.MinInt64, -5, 0, 1 << 40, math.MaxInt64 - 1, math.MaxInt64}
	sqlitetest.Exec(t, path, `CREATE TABLE "a ""b" (id INTEGER PRIMARY KEY, v); CREATE INDEX by_v ON "a ""b" (v DESC); CREATE TABLE empty (v);
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000) INSERT INTO "a ""b" SELECT i, i FROM n`)
	for _, key := range want {
		sqlitetest.Exec(t, path, `INSERT INTO "a ""b" VALUES (?1, ?1)`, []any{key})
	}
	for key := range int64(20000) {
		want = append(want, key+1)
	}
	slices.Sort(want)
	db, err := Open(sourcetest.Open(t, path, 1<<20))
	must(t, err)
	var got []int64
	for _, name := range []string{`a "b`, "empty"} {
		must(t, db.Tables[name].Select([]string{"v"}, nil).Each(func(row *Row) error {
			got = append(got, row.Int("v"))
			return row.Err
		}))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %d keys, want %d", len(got), len(want))
	}
}

func TestOnlyStoredColumnsAreKnown(t *testing.T) {
	path := t.TempDir() + "/a.db"
	sqlitetest.Exec(t, path, `CREATE TABLE Keyed (ID INTEGER PRIMARY KEY, v, computed AS (v + 1)); CREATE TABLE indexed (id INT PRIMARY KEY);
		CREATE VIEW endless AS WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id FROM n) SELECT id FROM n`)
	db, err := Open(sourcetest.Open(t, path, 1<<20))
	must(t, err)
	if keyed := db.Tables["keyed"]; !keyed.Has("id", "V") || keyed.Has("computed") || !keyed.IsKey("id") || db.Tables["indexed"].IsKey("id") || db.Tables["endless"].Has("id") {
		t.Errorf("the tables are %+v", db.Tables)
	}
}

func TestAFileThatIsNotWholeIsRefused(t *testing.T) {
	for cause, spoil := range map[string]func(path string) error{
		"has only 8192 of them":      func(path string) error { return os.Truncate(path, 8192) },
		"has only 20 of them":        func(path string) error { return os.Truncate(path, 20) },
		"the journal DIR/a.db-wal":   func(path string) error { return os.WriteFile(path+"-wal", []byte("\x37\x7f\x06\x82"), 0o600) },
		"the journal DIR/a.db-journ": func(path string) error { return os.WriteFile(path+"-journal", []byte("\xd9\xd5"), 0o600) },
		"the journal DIR/b.db-wal": func(path string) error {
			target := strings.Replace(path, "a.db", "b.db", 1)
			return errors.Join(os.Rename(path, target), os.Symlink(target, path), os.WriteFile(target+"-wal", []byte("x"), 0o600))
		},
		"": func(path string) error { // as SQLite leaves them after a commit
			return errors.Join(os.WriteFile(path+"-wal", nil, 0o600), os.WriteFile(path+"-journal", make([]byte, 512), 0o600))
		},
	} {
		dir := t.TempDir()
		sqlitetest.Exec(t, dir+"/a.db", "CREATE TABLE data AS SELECT zeroblob(20000)")
		must(t, spoil(dir+"/a.db"))
		_, err := Open(sourcetest.Open(t, dir+"/a.db", 1<<20))
		if (err == nil) != (cause == "") || !strings.Contains(fmt.Sprint(err), strings.Replace(cause, "DIR", dir, 1)) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

// FuzzDatabase changes single bytes, since SQLite refuses nearly any other file at once.
func FuzzDatabase(f *testing.F) {
	seed := f.TempDir() + "/seed.db"
	sqlitetest.Exec(f, seed, `PRAGMA page_size = 512; CREATE TABLE data (id INTEGER PRIMARY KEY, n, b);
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 8) INSERT INTO data SELECT i, i, zeroblob(1200) FROM n`)
	sound, err := os.ReadFile(seed)
	must(f, err)
	f.Add([]byte{})
	f.Add([]byte{2, 0, 5, 0, 17, 1})
	f.Fuzz(func(t *testing.T, changes []byte) {
		path, data := t.TempDir()+"/a.db", slices.Clone(sound)
		for ; len(changes) >= 3; changes = changes[3:] {
			data[(int(changes[0])<<8|int(changes[1]))%len(data)] = changes[2]
		}
		must(t, os.WriteFile(path, data, 0o600))
		at := sourcetest.Open(t, path, 1<<20)
		defer at.Source().CloseIdle()
		db, err := Open(at)
		if err == nil && db.Tables["data"].Has("n", "b") {
			s := db.Tables["data"].Select([]string{"n"}, []string{"b"})
			err = s.Each(func(row *Row) error {
				_, err := readBlob(s, row.Key, "b", 1200)
				return err
			})
		}
		if strings.Contains(fmt.Sprint(err), "runtime error") || err != nil && slices.Equal(data, sound) {
			t.Fatal(err)
		}
	})
}
