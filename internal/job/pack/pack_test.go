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
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

// A fakeSource has calculations of one array, whose bytes all have one value.
type fakeSource struct {
	rows []int64
	// values may change without a new version, as when a chunk is repaired.
	values  []byte
	version string
	// touched stands for the times of the source files.
	touched int64
	failing map[int]error
	reads   atomic.Int64
}

func newFakeSource(rows ...int64) *fakeSource {
	return &fakeSource{rows: rows, values: slices.Repeat([]byte{1}, len(rows))}
}

var fakeTemplate = new(Templates).Get(Template{
	Labels: []string{"calc_id"},
	Arrays: []omol.StoredArray{{Name: "values", DType: array.Int64, Offsets: "values_offsets"}},
})

func (s *fakeSource) datasets() []*Dataset {
	return []*Dataset{{Path: "d", Source: "fake", Len: len(s.rows), Open: func(i int) (*Calculation, error) {
		name := fmt.Sprint("c", i)
		return &Calculation{
			Name: name, Template: fakeTemplate, Labels: []pyjson.Raw{pyjson.Raw(`"` + name + `"`)}, Rows: s.rows[i : i+1],
			Version: s.version, Inputs: source.Info{ModTime: time.Unix(1_700_000_000+s.touched, 0)}.Inputs(),
			Read: func(_ int, dst []byte, _ int64) error {
				s.reads.Add(1)
				copy(dst, slices.Repeat(s.values[i:i+1], len(dst)))
				return s.failing[i]
			},
		}, nil
	}}}
}

// pack gives each calculation of 100 rows a shard of its own.
func (s *fakeSource) pack(to string) (Totals, error) {
	s.reads.Store(0)
	return Run(s.datasets(), Options{To: to, Tier: "p2", ShardSize: MinShardSize, Part: plan.Part{Count: 1}, Log: omission.NewLog(sourcetest.NewLog().Logger)})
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
	s, to := newFakeSource(100, 100, 100), t.TempDir()
	s.mustPack(t, to, 0, 0)
	if s.mustPack(t, to, 3, 0); s.reads.Load() > 0 {
		t.Error("an unchanged source was read again")
	}
	s.touched++
	s.values[1]++
	s.mustPack(t, to, 2, 0)
	if s.mustPack(t, to, 3, 0); s.reads.Load() > 0 {
		t.Error("the shards were compared twice")
	}
	s.mustEqualAFreshPack(t, to)
}

func TestARerunRefusesASourceThatWasWrittenAgain(t *testing.T) {
	s, to := newFakeSource(100, 100), t.TempDir()
	s.mustPack(t, to, 0, 0)
	want := filesIn(t, to)
	s.version = "later"
	if _, err := s.pack(to); err == nil || !strings.Contains(err.Error(), "have changed") || !maps.Equal(filesIn(t, to), want) {
		t.Errorf("got %v", err)
	}
}

func TestDamageCostsOneShardUntilItIsMended(t *testing.T) {
	s, to := newFakeSource(100, 100, 100), t.TempDir()
	s.failing = map[int]error{1: errors.New("damaged")}
	s.mustPack(t, to, 0, 1)
	s.failing = nil
	s.mustPack(t, to, 2, 0)
	s.mustEqualAFreshPack(t, to)
}

func TestAShardThatWasCopiedInPartIsNotKept(t *testing.T) {
	s, to := newFakeSource(100), t.TempDir()
	s.mustPack(t, to, 0, 0)
	if err := os.Truncate(to+"/p2/d/shard_0000_00.zarr/values/c/0", 1); err != nil {
		t.Fatal(err)
	}
	if _, err := s.pack(to); err == nil || !strings.Contains(err.Error(), "values/c/0 has 1 bytes") {
		t.Errorf("got %v", err)
	}
}

func TestNamesThatAStoreCannotHoldAreRefused(t *testing.T) {
	for _, paths := range [][]string{{"caf\xe9"}, {"a/._b"}, {"a.zarr/b"}, {"a", "a"}} {
		var datasets []*Dataset
		for _, path := range paths {
			datasets = append(datasets, &Dataset{Path: path})
		}
		if checkPaths(datasets) == nil {
			t.Errorf("%q were accepted", paths)
		}
	}
}

func TestPartsPackEachCalculationOnceInShardsOfTheSizeAskedFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newFakeSource(rapid.SliceOfN(rapid.Int64Range(0, 200), 1, 30).Draw(t, "rows")...)
		shards, err := planShards(s.datasets(), MinShardSize, nil)
		if err != nil {
			t.Fatal(err)
		}
		parts, packed := rapid.IntRange(1, 5).Draw(t, "parts"), make([]int, len(s.rows))
		for index := range parts {
			for _, shard := range share(shards, plan.Part{Index: index, Count: parts}) {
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

func TestComputedTextsMayDifferOnlyInRounding(t *testing.T) {
	const want = "2\nwater\nH 0.529177210903 0 0\n"
	for found, isSame := range map[string]bool{
		"2\r\nwater\r\nH  0.52917721 0.0 0\r\n": true,
		"2\nwater\nH 0.53 0 0\n":                false,
		"2\nwater\nO 0.529177210903 0 0\n":      false,
		"2\nwater\n":                            false,
		want + "H 0 0 0\n":                      false,
	} {
		if err := compareTexts("geometry.extxyz", strings.NewReader(want), strings.NewReader(found)); (err == nil) != isSame {
			t.Errorf("%q: got %v", found, err)
		}
	}
}
