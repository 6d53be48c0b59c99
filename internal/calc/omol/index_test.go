package omol

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

// A fixture is a store with the one dataset p2/d.
type fixture struct {
	t              testing.TB
	root, indexDir string
}

func newFixture(t testing.TB, shards ...[]storetest.Calc) fixture {
	f := fixture{t, t.TempDir(), t.TempDir()}
	for i, calcs := range shards {
		storetest.Shard{Calcs: calcs}.Write(t, f.shard(i))
	}
	return f
}

func (f fixture) shard(i int) string {
	return filepath.Join(f.root, "p2/d", fmt.Sprintf("s%d.zarr", i))
}

func (f fixture) open() (*calc.Listing, *source.Source, *sourcetest.Log) {
	f.t.Helper()
	top, log := sourcetest.Open(f.t, f.root, 64<<20), sourcetest.NewLog()
	log.Lenient = true
	store := calctest.Store(f.t, Open, top, log.Log, calc.Options{IndexDir: f.indexDir})
	datasets, err := store.Tier("p2").Children()
	must(f.t, err)
	listing, err := datasets[0].Listing()
	must(f.t, err)
	return listing, top.Source(), log
}

// expect checks the names, and how many shards' attributes it took to list them.
func (f fixture) expect(names string, opens int64) *sourcetest.Log {
	f.t.Helper()
	listing, files, log := f.open()
	var got []string
	for i := range listing.Len() {
		got = append(got, listing.Name(i))
		if found, ok := listing.Find(got[i]); !ok || found != i {
			f.t.Errorf("Find(%q) = %d, %v", got[i], found, ok)
		}
	}
	if !slices.Equal(got, strings.Fields(names)) || opens >= 0 && files.Counts().Opens != opens {
		f.t.Errorf("got %q with %d opens, want %q with %d", got, files.Counts().Opens, names, opens)
	}
	return log
}

func (f fixture) indexPath() string {
	paths, err := filepath.Glob(filepath.Join(f.indexDir, "*"))
	if err != nil || len(paths) != 1 {
		f.t.Fatalf("the index folder holds %q: %v", paths, err)
	}
	return paths[0]
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func named(ids ...string) []storetest.Calc {
	calcs := storetest.Calcs("", len(ids), 3)
	for i, id := range ids {
		calcs[i].ID = id
	}
	return calcs
}

func TestDuplicateNames(t *testing.T) {
	f := newFixture(t, named("x", "x~s1.0", "a/b", "x"), named("x", "a%2Fb", "nested"))
	must(t, os.Mkdir(filepath.Join(f.root, "p2/d/nested"), 0o755))
	log := f.expect("x x~s1.0 a%2Fb x~s0.3 x~s1.0~ a%2Fb~s1.1 nested~s1.2", 2)
	if !strings.Contains(log.String(), "duplicate") {
		t.Errorf("the log has no warning: %s", log)
	}
}

func TestTheSavedIndexFollowsTheShards(t *testing.T) {
	f := newFixture(t, named("a", "b"), named("c"))
	f.expect("a b c", 2)
	f.expect("a b c", 0)

	storetest.Shard{Calcs: named("d")}.Write(t, f.shard(1))
	f.expect("a b d", 1)

	storetest.Shard{Calcs: named("e")}.Write(t, f.shard(2))
	must(t, os.Rename(f.shard(2)+"/fock_b", f.shard(2)+"/later"))
	for range 2 { // an incomplete shard is never saved
		if log := f.expect("a b d", 1); !strings.Contains(log.String(), "s2.zarr is incomplete") {
			t.Errorf("the log has no warning: %s", log)
		}
	}
	must(t, os.Rename(f.shard(2)+"/later", f.shard(2)+"/fock_b"))
	must(t, os.RemoveAll(f.shard(0)))
	f.expect("d e", 1)

	must(t, os.RemoveAll(f.shard(1)+"/fock_b"))
	f.expect("e", 0)
}

func TestTheSavedIndexNoticesAnotherFileWithTheSameSizeAndTimes(t *testing.T) {
	f := newFixture(t, named("a"))
	f.expect("a", 1)
	// As if this record had been made of another store's shard, written in the same tick.
	info, err := os.Stat(f.shard(0) + "/zarr.json")
	must(t, err)
	stat := info.Sys().(*syscall.Stat_t)
	listing, _, _ := f.open()
	other := &shard{shardRecord: listing.Calc(0).Shard.Reader.(reader).shardRecord}
	other.names = calc.NamesOf([]string{"b"})
	for inode, want := range map[uint64]string{stat.Ino: "b", stat.Ino + 1: "a"} {
		version := source.FileVersion(info.Size(), info.ModTime(), time.Unix(stat.Ctim.Unix()), inode)
		other.version = source.Info{Size: info.Size(), ModTime: info.ModTime(), Version: version}.Inputs().Exact()
		var saved bytes.Buffer
		must(t, errors.Join(writeRecords(&saved, []*shard{other}), os.WriteFile(f.indexPath(), saved.Bytes(), 0o600)))
		f.expect(want, -1)
	}
}

func TestADamagedIndexCostsOnlyTime(t *testing.T) {
	f := newFixture(t, named("a", "b"), named("c"))
	f.expect("a b c", 2)
	sound, err := os.ReadFile(f.indexPath())
	must(t, err)
	for at := 0; at < len(sound); at += 7 {
		flipped := slices.Clone(sound)
		flipped[at] ^= 1
		for _, damaged := range [][]byte{flipped, sound[:at]} {
			must(t, os.WriteFile(f.indexPath(), damaged, 0o600))
			f.expect("a b c", -1)
		}
	}
	f.expect("a b c", 0)

	f.indexDir = filepath.Join(f.indexPath(), "below a file")
	if log := f.expect("a b c", 2); !strings.Contains(log.String(), "cannot save the index") {
		t.Errorf("the log has no warning: %s", log)
	}
}

func TestManyNodesSaveAtOnce(t *testing.T) {
	f := newFixture(t, named("a", "b"), named("c"))
	must(t, parallel.For(100, 100, func(int) error { f.expect("a b c", -1); return nil }))
	f.indexPath()
	f.expect("a b c", 0)
}

func TestBadAttributesLeaveOneShardOut(t *testing.T) {
	for cause, attributes := range map[string]map[string]any{
		`unknown schema \"omol_elec/pass_a/3\"`: {"schema": "omol_elec/pass_a/3"},
		"n_calc 1152921504606846976":            {"n_calc": 1 << 60},
		"no column coords_x":                    {"atom_f8_cols": []string{"q"}},
		"two columns named nbas":                {"flag_cols": []string{"nbas"}},
		"bad attributes":                        {"calc_id": 7},
	} {
		f := newFixture(t, named("a"))
		storetest.Shard{Calcs: named("b"), Attributes: attributes}.Write(t, f.shard(1))
		if log := f.expect("a", 2).String(); !strings.Contains(log, cause) || !strings.Contains(log, "s1.zarr/zarr.json") {
			t.Errorf("want %q in the log: %s", cause, log)
		}
	}
}

func FuzzAttributes(f *testing.F) {
	text, err := os.ReadFile(filepath.Join(newFixture(f, named("a", "b/c")).shard(0), metadataName))
	must(f, err)
	f.Add(text)
	f.Fuzz(func(t *testing.T, text []byte) {
		attrs, err := parseGroup[attributes](text)
		if err != nil {
			return
		}
		if layout, err := new(layoutSet).get(&attrs.schema); err == nil && (layout.last == nil || !layout.isGeneral() && len(layout.coords.columns) != 3) {
			t.Errorf("accepted %+v", attrs.schema)
		}
		names := calc.NamesOf(attrs.CalcIDs)
		for i := range names.Ends {
			if name := names.At(i); name == "" || len(name) > 220 || strings.ContainsAny(name, "/\x00") {
				t.Errorf("%q is named %q", attrs.CalcIDs[i], name)
			}
		}
	})
}

func FuzzSavedIndex(f *testing.F) {
	store := newFixture(f, named("a", "b"), named("c"))
	store.open()
	saved, err := os.ReadFile(store.indexPath())
	must(f, err)
	f.Add(saved)
	f.Fuzz(func(t *testing.T, saved []byte) {
		for _, r := range readRecords(bufio.NewReader(bytes.NewReader(saved)), new(layoutSet)) {
			size := 0
			for i := range r.names.Ends {
				size += len(r.names.At(i))
			}
			if r.layout == nil || size > len(saved) {
				t.Errorf("accepted %+v", r)
			}
		}
	})
}
