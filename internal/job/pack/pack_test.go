package pack

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/calctest"
	"github.com/shardfs/shardfs/internal/calc/loose"
	"github.com/shardfs/shardfs/internal/calc/omol"
	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
	"github.com/shardfs/shardfs/internal/calc/rowwise"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/source/survey"
)

// A fakeSource is the [rowwise.Format] of calculations of one array, whose bytes all have one value.
type fakeSource struct {
	t    *testing.T
	rows []int64
	// values may change without a new stamp, as when a chunk is repaired.
	values []byte
	stamp  string
	// touched stands for the times of the source files.
	touched int64
	failing map[int]error
	reads   atomic.Int64
}

func newFakeSource(t *testing.T, rows ...int64) *fakeSource {
	return &fakeSource{t: t, rows: rows, values: slices.Repeat([]byte{1}, len(rows))}
}

func (s *fakeSource) Location(row int) string { return fmt.Sprint("c", row) }

func (s *fakeSource) Version(int) (source.Inputs, int64, error) {
	return source.Info{ModTime: time.Unix(1_700_000_000+s.touched, 0)}.Inputs(), 0, nil
}

func (s *fakeSource) Record(row int) (*rowwise.Record, error) {
	r := &rowwise.Record{MayLackAtoms: true, Stamp: func() (calc.Stamp, error) { return calc.Stamp{Text: s.stamp}, nil }}
	r.Inputs, _, _ = s.Version(row)
	r.Set("calc_id", s.Location(row))
	r.Files = []rowwise.File{{Path: "values.npy", Array: array.New(array.Int64, s.rows[row:row+1], func(dst []byte, _ int64) error {
		s.reads.Add(1)
		copy(dst, slices.Repeat(s.values[row:row+1], len(dst)))
		return s.failing[row]
	})}}
	return r, nil
}

func (s *fakeSource) datasets() []Dataset {
	var ids []string
	for row := range s.rows {
		ids = append(ids, s.Location(row))
	}
	dir, store := sourcetest.Open(s.t, "/", 1<<20), calc.NewStore(sourcetest.NewLog().Log, calc.Options{})
	shard := &calc.Shard{Dir: dir, Names: calc.NamesOf(ids)}
	shard.Reader = rowwise.New(s, rowwise.Options{Names: shard.Names, Cache: dir.Cache(), HasBasis: true})
	contents := calc.Contents{Shards: 1, Index: func([]calc.Finding) ([]calc.Finding, error) { return []calc.Finding{{Shard: shard}}, nil }}
	addErr := store.Add(map[string]calc.Folder{"p2": {Dir: dir, List: func() (calc.Contents, error) { return contents, nil }}})
	listing, err := store.Tier("p2").Listing()
	if err := errors.Join(addErr, err); err != nil {
		s.t.Fatal(err)
	}
	return []Dataset{{Path: "d", Listing: listing}}
}

func packInto(to string, datasets []Dataset) (Totals, error) {
	return Run(datasets, Options{To: to, Tier: "p2", ShardSize: MinShardSize, Part: parallel.Part{Count: 1}, Log: sourcetest.NewLog().Log})
}

// pack gives each calculation of 100 rows a shard of its own.
func (s *fakeSource) pack(to string) (Totals, error) {
	s.reads.Store(0)
	return packInto(to, s.datasets())
}

func TestBothFormatsConform(t *testing.T) {
	for name, write := range map[string]func(t *testing.T, dir string, calcs []storetest.Calc) calctest.Opener{
		"format 1": func(t *testing.T, dir string, calcs []storetest.Calc) calctest.Opener {
			storetest.Shard{Calcs: calcs}.Write(t, dir+"/p2/s.zarr")
			return omol.Open
		},
		"format 2": func(t *testing.T, dir string, calcs []storetest.Calc) calctest.Opener {
			for _, c := range calcs {
				calctest.ValuesOf(c).Save(t, dir+"/p2/"+c.ID+".npz")
			}
			return func(into *calc.Store, top *survey.Folder) (map[string]calc.Folder, error) {
				s, err := loose.Open(into, top, loose.Options{})
				return s.Tiers, err
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			calctest.Conformance(t, omol.Open, func(t *testing.T, to string, calcs []storetest.Calc) {
				dir := t.TempDir()
				open := write(t, dir, calcs)
				listing, listErr := calctest.Store(t, open, sourcetest.Open(t, dir, 1<<20), sourcetest.NewLog().Log, calc.Options{}).Tier("p2").Listing()
				if err := errors.Join(listErr, os.RemoveAll(to)); err != nil {
					t.Fatal(err)
				}
				if totals, err := packInto(to, []Dataset{{Path: "d", Listing: listing}}); err != nil || (totals.WhyFormat2 != nil) != (name == "format 2") {
					t.Fatalf("got %+v, %v", totals, err)
				}
			})
		})
	}
}

func (s *fakeSource) mustPack(t *testing.T, to string, kept, failed int64) {
	t.Helper()
	if got, err := s.pack(to); err != nil || got.Kept != kept || got.Failed != failed {
		t.Fatalf("got %+v, %v; want %d kept and %d failed", got, err, kept, failed)
	}
}

func filesIn(t *testing.T, dir string) map[string]string {
	files := make(map[string]string)
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, path))
		files[path] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func (s *fakeSource) mustEqualAFreshPack(t *testing.T, dir string) {
	t.Helper()
	fresh := t.TempDir()
	s.mustPack(t, fresh, 0, 0)
	if !maps.Equal(filesIn(t, dir), filesIn(t, fresh)) {
		t.Error("the store differs from a fresh one")
	}
}

func TestARerunReadsOnlyWhatMayHaveChanged(t *testing.T) {
	s, to := newFakeSource(t, 100, 100, 100), t.TempDir()
	s.mustPack(t, to, 0, 0)
	s.mustPack(t, to, 3, 0)
	if s.reads.Load() > 0 {
		t.Error("an unchanged source was read again")
	}
	s.touched++
	s.values[1]++
	s.mustPack(t, to, 2, 0)
	s.mustPack(t, to, 3, 0)
	if s.reads.Load() > 0 {
		t.Error("the shards were compared twice")
	}
	s.mustEqualAFreshPack(t, to)
}

func TestARerunRefusesASourceThatWasWrittenAgain(t *testing.T) {
	s, to := newFakeSource(t, 100, 100), t.TempDir()
	s.mustPack(t, to, 0, 0)
	want := filesIn(t, to)
	s.stamp = "later"
	if _, err := s.pack(to); err == nil || !strings.Contains(err.Error(), "have changed") || !maps.Equal(filesIn(t, to), want) {
		t.Errorf("got %v", err)
	}
}

func TestDamageCostsOneShardUntilItIsMended(t *testing.T) {
	s, to := newFakeSource(t, 100, 100, 100), t.TempDir()
	s.failing = map[int]error{1: errors.New("damaged")}
	s.mustPack(t, to, 0, 1)
	s.failing = nil
	s.mustPack(t, to, 2, 0)
	s.mustEqualAFreshPack(t, to)
}

func TestAShardThatWasCopiedInPartIsNotKept(t *testing.T) {
	s, to := newFakeSource(t, 100), t.TempDir()
	s.mustPack(t, to, 0, 0)
	if err := os.Truncate(to+"/p2/d/shard_0000_00.zarr/shardfs_bytes/c/0", 1); err != nil {
		t.Fatal(err)
	}
	if _, err := s.pack(to); err == nil || !strings.Contains(err.Error(), "shardfs_bytes/c/0 has 1 bytes") {
		t.Errorf("got %v", err)
	}
}

func TestNamesThatAStoreCannotHoldAreRefused(t *testing.T) {
	for _, paths := range [][]string{{"caf\xe9"}, {"a/._b"}, {"a.zarr/b"}} {
		var datasets []Dataset
		for _, path := range paths {
			datasets = append(datasets, Dataset{Path: path})
		}
		if checkPaths(datasets) == nil {
			t.Errorf("%q were accepted", paths)
		}
	}
}

func TestPartsPackEachCalculationOnceInShardsOfTheSizeAskedFor(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		s := newFakeSource(outer, rapid.SliceOfN(rapid.Int64Range(0, 200), 1, 30).Draw(t, "rows")...)
		shards, err := planShards(s.datasets(), MinShardSize, new(encoder))
		if err != nil {
			t.Fatal(err)
		}
		parts, packed := rapid.IntRange(1, 5).Draw(t, "parts"), make([]int, len(s.rows))
		for index := range parts {
			for _, shard := range share(shards, parallel.Part{Index: index, Count: parts}) {
				if shard.size > MinShardSize && len(shard.members) > 1 {
					t.Errorf("%s has %d bytes", shard.Path, shard.size)
				}
				for _, i := range shard.members {
					packed[i]++
				}
			}
		}
		if slices.Min(packed) != 1 || slices.Max(packed) != 1 {
			t.Errorf("the calculations are packed %v times", packed)
		}
	})
}
